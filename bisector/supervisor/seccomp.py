"""Hold a trial's system calls that could reach outside it, until the supervisor has seen each.

This is seccomp's user notification, of Linux 5.5. It sees programs in any language, and needs no
privilege, so it works in a container too.
"""

import _socket
import ctypes
import errno
import os
import select
import struct

from .sandbox import libc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Instruction = tuple[int, int, int, int]

_PROCESSORS = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # column, and audit's name
_NUMBERS: "dict[str, tuple[int, int | None]]" = {
    "seccomp": (317, 277),
    "io_uring_setup": (425, 425),
    "open": (2, None),
    "creat": (85, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "truncate": (76, 45),
    "unlink": (87, None),
    "rmdir": (84, None),
    "unlinkat": (263, 35),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "link": (86, None),
    "linkat": (265, 37),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "chmod": (90, None),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "bind": (49, 200),
    "connect": (42, 203),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    "kill": (62, 129),
    "pidfd_open": (434, 434),
}
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _HOLD = (_RETURN, 0, 0, 0x7FFF0000), (_RETURN, 0, 0, 0x7FC00000)
_LACKING = _RETURN, 0, 0, 0x50000 | errno.ENOSYS
_NO_NEW_PRIVILEGES, _SET_FILTER, _NEW_LISTENER, _HOLD_THROUGH_SIGNALS = 38, 1, 8, 32
_RECEIVE, _ANSWER, _SET_FLAGS, _SAME_CORE = 0xC0502100, 0xC0182101, 0x40082104, 1
_CONTINUE = 1
# The flags of the one message that is sent before anything listens. No program combines these.
_HANDING_OVER = _socket.MSG_EOR | _socket.MSG_DONTROUTE


class Call:
    """This is one held system call, with access to its caller's memory."""

    def __init__(self, name: str, thread: int, arguments: "tuple[int, ...]") -> None:
        self.name, self.thread, self.arguments = name, thread, arguments

    def integer(self, position: int) -> int:
        return ctypes.c_int(self.arguments[position]).value

    def memory(self, address: int, size: int) -> bytes:
        handle = os.open("/proc/%d/mem" % self.thread, os.O_RDONLY)
        try:
            return os.pread(handle, size, address)
        finally:
            os.close(handle)

    def text(self, position: int) -> str:
        raw = self.memory(self.arguments[position], 4096).partition(b"\0")[0]
        return os.fsdecode(raw)


def _numbers() -> "dict[str, int]":
    column = _PROCESSORS[os.uname().machine][0]
    return {name: both[column] or 0 for name, both in _NUMBERS.items() if both[column]}


def is_supported() -> bool:
    version = os.uname().release.replace("-", ".").split(".")[:2]
    is_recent = [int(part) for part in version if part.isdigit()] >= [5, 5]
    return is_recent and os.uname().machine in _PROCESSORS and struct.calcsize("P") == 8


def _rule(name: str, own_pids: range) -> "list[Instruction]":
    """Return the filter for one call. What is surely harmless goes ahead, at no cost."""

    def load(position: int, half: int = 0) -> "Instruction":
        return _LOAD, 0, 0, 16 + 8 * position + 4 * half

    if name == "io_uring_setup":
        return [_LACKING]  # no filter sees what a ring does. Docker turns it off too.
    if name in ("open", "openat"):
        flags = load(1 if name == "open" else 2)
        return [flags, (_IF_ANY_BIT, 0, 1, WRITING | os.O_DIRECTORY), _HOLD, _ALLOW]
    if name in ("kill", "pidfd_open"):
        within = [(_IF_AT_LEAST, 0, 1, own_pids.start), (_IF_AT_LEAST, 0, 1, own_pids.stop)]
        return [load(0), *within, _HOLD, _ALLOW]
    if name == "sendto":
        return [load(5), (_IF_EQUAL, 1, 0, 0), _HOLD, _ALLOW]  # the length of its address
    if name == "sendmsg":
        return [load(2), (_IF_EQUAL, 1, 0, _HANDING_OVER), _HOLD, _ALLOW]
    return [_HOLD]


def install(channel: "_socket.socket", own_pids: range) -> None:
    """Filter this process and all that it starts, and send the listener through the channel."""
    numbers, processor = _numbers(), _PROCESSORS[os.uname().machine][1]
    seccomp = ctypes.c_long(numbers.pop("seccomp"))
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, processor), _ALLOW, (_LOAD, 0, 0, 0)]
    for name, number in numbers.items():
        rule = _rule(name, own_pids)
        program += [(_IF_EQUAL, 0, len(rule), number), *rule]
    program.append(_ALLOW)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    # Linux has had the first flag since 5.19.
    for flags in (_HOLD_THROUGH_SIGNALS | _NEW_LISTENER, _NEW_LISTENER):
        listener = libc.syscall(seccomp, _SET_FILTER, flags, described)
        if listener >= 0:
            rights = _socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener)
            channel.sendmsg([b"."], [rights], _HANDING_OVER)
            os.close(listener)
            return
    raise OSError(ctypes.get_errno(), "no seccomp listener")


def receive(channel: "_socket.socket") -> "int | None":
    """Return the listener that `install` sent, or None if it sent none."""
    extras = channel.recvmsg(1, _socket.CMSG_SPACE(4), _socket.MSG_CMSG_CLOEXEC)[1]
    return int(struct.unpack("i", extras[0][2])[0]) if extras else None


def serve(listener: int, decide: "Callable[[Call], int]") -> None:
    """Answer each held call until the trial ends. `decide` returns an errno, or 0 to go ahead."""
    names = {number: name for name, number in _numbers().items()}
    libc.ioctl(listener, ctypes.c_ulong(_SET_FLAGS), ctypes.c_ulong(_SAME_CORE))
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    while waiting.poll()[0][1] & select.POLLIN:
        notice = ctypes.create_string_buffer(80)
        if libc.ioctl(listener, ctypes.c_ulong(_RECEIVE), notice):
            continue  # a signal reached the caller first
        key, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice.raw)
        try:
            refusal = decide(Call(names[number], thread, tuple(arguments)))
        except (OSError, ValueError, OverflowError, struct.error):
            refusal = 0  # the caller is gone, or its arguments are bad and the kernel says so
        answer = struct.pack("QqiI", key, 0, -refusal, 0 if refusal else _CONTINUE)
        libc.ioctl(listener, ctypes.c_ulong(_ANSWER), answer)
