"""Keep a local trial's writes out of its environment.

Environments are hard links into one cache, so a single edit in place would reach them all.
"""

import ctypes
import os

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
# A user namespace must repeat these flags of a mount. The bits are those of statvfs.
O_PATH = 0o10000000  # a Python that was built on an old system lacks `os.O_PATH`
_KEPT_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC
_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE = 442, -100, 0x8000
# Programs count on writing to these, whatever TMPDIR says.
SHARED = "/tmp", "/var/tmp", "/dev/shm"
_KERNEL_SETTINGS = "/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"
libc = ctypes.CDLL(None, use_errno=True)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    names = [os.fsencode(text) or None for text in (source, target, kind)]
    if libc.mount(*names, ctypes.c_ulong(flags), os.fsencode(options) or None):
        raise OSError(ctypes.get_errno(), "cannot mount", target)


def bind(source: str, target: str) -> None:
    mount(source, target, flags=_BIND | _RECURSIVE)


def leave_shared_mounts() -> None:
    """Give this process mounts of its own, as an ordinary user too."""
    user, group = os.geteuid(), os.getegid()
    if libc.unshare(_NEW_MOUNTS):
        if libc.unshare(_NEW_MOUNTS | _NEW_USERS):
            raise OSError(ctypes.get_errno(), "no mount namespace")
        maps = ("setgroups", "deny"), ("uid_map", "%d %d 1" % (user, user))
        for name, text in (*maps, ("gid_map", "%d %d 1" % (group, group))):
            with open("/proc/self/" + name, "wb") as file:
                file.write(text.encode())
    mount("", "/", flags=_RECURSIVE | _PRIVATE)


def enter(
    environment: str,
    read_only: "list[str]",
    scratch: str,
    writable: str = "",
    only: "list[str] | None" = None,
) -> None:
    """Give this process a view in which writes to the environment vanish with it.

    With `only`, a write anywhere but in those folders vanishes too, or fails.
    """
    leave_shared_mounts()
    if only:
        _confine(only, [*SHARED, writable], scratch)
    if os.path.isdir(writable):
        # A mount of its own keeps its own flags.
        bind(writable, writable)
    for path in read_only:
        protect(path)
    try:
        mount("tmpfs", scratch, "tmpfs")
        os.chdir(scratch)
        overlay(environment, "environment")
    except OSError:
        protect(environment)


def overlay(folder: str, name: str, more_options: str = "") -> None:
    """Mount an overlay on `folder`, so that its writes go to the current folder under `name`."""
    os.mkdir(name + "-upper")
    os.chmod(name + "-upper", os.stat(folder).st_mode)
    os.mkdir(name + "-work")
    os.symlink(folder, name)  # the options have no quoting for odd paths
    options = "lowerdir={0},upperdir={0}-upper,workdir={0}-work".format(name)
    mount("overlay", folder, "overlay", 0, options + more_options)


def _set_read_only(path: str, on: bool, flags: int = 0) -> None:
    """Make a mount read-only or writable.

    mount_setattr, of Linux 5.12, is the one call that can reach every mount below a path.
    """
    change = (ctypes.c_uint64 * 4)(on, not on, 0, 0)
    arguments = _AT_CWD, os.fsencode(path), flags, change, ctypes.c_size_t(ctypes.sizeof(change))
    if libc.syscall(ctypes.c_long(_MOUNT_SETATTR), *arguments):
        raise OSError(ctypes.get_errno(), "cannot change the mount", path)


def _confine(kept: "list[str]", vanishing: "list[str]", scratch: str) -> None:
    with open("/proc/self/mounts") as file:
        mounts = [line.split()[1] for line in file]
    handles = [os.open(folder, O_PATH) for folder in kept]
    _set_read_only("/", True, _AT_RECURSIVE)
    _set_read_only("/proc", False)
    for path in filter(os.path.exists, _KERNEL_SETTINGS):
        bind(path, path)
        _set_read_only(path, True)
    mount("tmpfs", scratch, "tmpfs")
    os.chdir(scratch)
    for number, folder in enumerate(vanishing):
        try:
            # An overlay would hide what is mounted inside it.
            if not any(mount.startswith(folder + "/") for mount in mounts):
                overlay(folder, str(number))
        except OSError:
            pass  # it stays read-only
    for folder, handle in zip(kept, handles):
        mount("/proc/self/fd/%d" % handle, folder, flags=_BIND)
        _set_read_only(folder, False)
        os.close(handle)


def protect(path: str) -> None:
    kept = os.statvfs(path).f_flag & _KEPT_FLAGS
    bind(path, path)
    mount("", path, flags=_BIND | _REMOUNT | _READ_ONLY | kept)


def fingerprint(folder: str) -> int:
    """Return a number that changes with any file below the folder.

    It takes the sandbox's place where namespaces are forbidden.
    """
    import zlib

    total = 0
    for parent, folders, files in os.walk(folder):
        for name in files + folders:
            path = os.path.join(parent, name)
            status = os.lstat(path)
            facts = (path, status.st_size, status.st_mtime_ns) if name in files else (path,)
            total += zlib.crc32(ascii(facts).encode())
    return total
