"""Give a confined local trial its own processes and its own loopback, as a container has.

The supervisor moves in too, as process 1, so that it and the case number processes alike.
"""

import _socket
import ctypes
import os

from . import sandbox
from .processes import listing, read
from .sandbox import libc

_NEW_IPC, _NEW_PIDS, _NEW_NETWORK = 0x8000000, 0x20000000, 0x40000000
_PROC_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC
_SET_INTERFACE_FLAGS, _UP_AND_RUNNING = 0x8914, 0x41
_DROP_CAPABILITY = 24
# Root keeps what it needs for files and for its own processes, and nothing that acts on the
# machine: CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, NET_BIND_SERVICE, IPC_LOCK,
# SYS_CHROOT, SYS_NICE and SYS_RESOURCE.
_KEPT_CAPABILITIES = 0, 1, 3, 4, 5, 6, 7, 10, 14, 18, 23, 24
RESERVED_PIDS = range(2, 300)  # the kernel gives these out only once, when a system starts


def enter(allowed: "list[str]") -> range:
    """Go on in a new process, inside the namespaces, while this one waits and then exits.

    Return the process ids that only the trial has. An `OSError` leaves this process as it was.
    """
    reader, writer = os.pipe()
    child = os.fork()
    if child:
        os.close(writer)
        refusal = os.read(reader, 1000)
        os.close(reader)
        if not refusal:
            _exit_with(child)
        os.waitpid(child, 0)
        raise OSError(0, refusal.decode())
    os.close(reader)
    try:
        own = _move_in(allowed, writer)
    except OSError as error:
        os.write(writer, ascii(error.strerror).strip("'").encode())
        os._exit(1)
    os.close(writer)
    return own


def _exit_with(child: int) -> None:
    os._exit(1 if os.waitpid(child, 0)[1] else 0)


def _move_in(allowed: "list[str]", writer: int) -> range:
    sandbox.leave_shared_mounts()
    if "network" not in allowed:
        _unshare(_NEW_NETWORK, "no network namespace")
        _start_loopback()
    if "processes" in allowed:
        return range(0)
    unused = _unused_pids()
    _unshare(_NEW_PIDS | _NEW_IPC, "no process namespace")
    first = os.fork()
    if first:
        os.close(writer)
        _exit_with(first)
    sandbox.mount("proc", "/proc", "proc", _PROC_FLAGS)
    try:
        # The user's terminals are other processes too.
        sandbox.mount("devpts", "/dev/pts", "devpts", 0, "newinstance,ptmxmode=0666")
    except OSError:
        pass
    try:
        with open("/proc/sys/kernel/ns_last_pid", "wb", 0) as file:
            file.write(b"%d" % (unused.start - 1))
    except OSError:
        return RESERVED_PIDS
    return unused


def _unshare(flags: int, refusal: str) -> None:
    if libc.unshare(flags):
        raise OSError(ctypes.get_errno(), refusal)


def _start_loopback() -> None:
    interface = b"lo".ljust(16, b"\0") + bytes(ctypes.c_short(_UP_AND_RUNNING))
    request = ctypes.create_string_buffer(interface, 40)
    handle = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
    failed = libc.ioctl(handle.fileno(), ctypes.c_ulong(_SET_INTERFACE_FLAGS), request)
    handle.close()
    if failed:
        raise OSError(ctypes.get_errno(), "no loopback of its own")


def _unused_pids() -> range:
    """Return the widest range of ids that no process has.

    The trial's processes take these, so a signal that is meant for another cannot hit one of them.
    """
    taken = sorted(int(name) for name in listing("/proc") if name.isdigit())
    ends = [1, *taken, int(read("/proc/sys/kernel/pid_max") or 2**15)]
    return max((range(low + 1, high) for low, high in zip(ends, ends[1:])), key=len)


def name_loopback(folder: str) -> None:
    """Make the machine's name mean the trial's loopback. Launchers look it up."""
    path = os.path.join(folder, "hosts")
    name = os.fsencode(os.uname().nodename)
    others = [line for line in read("/etc/hosts").splitlines() if name not in line.split()]
    with open(path, "wb") as file:
        file.write(b"\n".join([b"127.0.0.1 localhost", b"127.0.0.1 " + name, *others, b""]))
    try:
        sandbox.bind(path, "/etc/hosts")
    except OSError:
        pass


def drop_capabilities() -> None:
    """Keep what this process executes from mounting, rebooting or setting the clock."""
    for number in range(64):
        if number not in _KEPT_CAPABILITIES:
            libc.prctl(_DROP_CAPABILITY, ctypes.c_ulong(number), 0, 0, 0)
