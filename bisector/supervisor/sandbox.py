"""Keeping a local trial's writes out of its environment.

Environments are hard links into one cache, so a single edit in place would reach them all.
"""

import ctypes
import os

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
# A user namespace must repeat these flags of a mount. The bits are those of statvfs.
_KEPT_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC
_libc = ctypes.CDLL(None, use_errno=True)


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    names = [os.fsencode(text) or None for text in (source, target, kind)]
    if _libc.mount(*names, ctypes.c_ulong(flags), os.fsencode(options) or None):
        raise OSError(ctypes.get_errno(), "cannot mount", target)


def enter(environment: str, read_only: "list[str]", scratch: str, writable: str = "") -> None:
    """Give this process a view in which writes to the environment vanish with it."""
    user, group = os.geteuid(), os.getegid()
    if _libc.unshare(_NEW_MOUNTS):
        if _libc.unshare(_NEW_MOUNTS | _NEW_USERS):
            raise OSError(ctypes.get_errno(), "no mount namespace")
        maps = ("setgroups", "deny"), ("uid_map", "%d %d 1" % (user, user))
        for name, text in (*maps, ("gid_map", "%d %d 1" % (group, group))):
            with open("/proc/self/" + name, "wb") as file:
                file.write(text.encode())
    _mount("", "/", flags=_RECURSIVE | _PRIVATE)
    if os.path.isdir(writable):
        _mount(writable, writable, flags=_BIND)  # a mount of its own keeps its own flags
    for path in read_only:
        _protect(path)
    try:
        _mount("tmpfs", scratch, "tmpfs")
        os.chdir(scratch)
        os.mkdir("upper")
        os.mkdir("work")
        os.symlink(environment, "lower")  # the options have no quoting for odd paths
        _mount("overlay", environment, "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work")
    except OSError:
        _protect(environment)


def _protect(path: str) -> None:
    kept = os.statvfs(path).f_flag & _KEPT_FLAGS
    _mount(path, path, flags=_BIND | _RECURSIVE)
    _mount("", path, flags=_BIND | _REMOUNT | _READ_ONLY | kept)


def fingerprint(folder: str) -> int:
    """Changes with any file below the folder. It stands in where namespaces are forbidden."""
    import zlib

    total = 0
    for parent, folders, files in os.walk(folder):
        for name in files + folders:
            path = os.path.join(parent, name)
            status = os.lstat(path)
            facts = (path, status.st_size, status.st_mtime_ns) if name in files else (path,)
            total += zlib.crc32(ascii(facts).encode())
    return total
