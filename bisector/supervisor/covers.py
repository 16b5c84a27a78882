"""Cover folders of the user's own, so that a trial sees them in place and its writes vanish."""

import os
import re
import sys

from . import sandbox

_DETACH = 2
# Folders can be renamed with the first. An ordinary user may ask only for the second.
_OPTIONS = ",redirect_dir=on", ",userxattr", ""


class Covers:
    """Holds an overlay on each folder, which only this process and its children see."""

    def __init__(self, folders: "list[str]", kept: "list[str]", scratch: str) -> None:
        """Cover the folders. Those in `kept` stay as they are, even inside a covered one."""
        self._mounted: list[str] = []
        sandbox.leave_shared_mounts()
        for number, folder in enumerate(folders):
            if not any(_is_below(folder, other) for other in folders):
                self._cover(folder, kept, os.path.join(scratch, str(number)))
        os.chdir("/")

    def _cover(self, folder: str, kept: "list[str]", scratch: str) -> None:
        # An overlay hides what is mounted inside it, such as a disk of data.
        mounts = [path for path in _mount_points() if _is_below(path, folder)]
        inside = sorted({*mounts, *(path for path in kept if _is_below(path, folder))})
        handles = [os.open(path, sandbox.O_PATH) for path in inside]
        os.makedirs(scratch)
        try:
            self._overlay(folder, scratch)
        except OSError:
            # Not every file system can hold the writes. Memory can.
            sandbox.mount("tmpfs", scratch, "tmpfs")
            self._mounted.append(scratch)
            self._overlay(folder, scratch)
        for path, handle in zip(inside, handles):
            sandbox.bind("/proc/self/fd/%d" % handle, path)
            if not any(path == own or _is_below(path, own) for own in kept):
                sandbox.protect(path)
            os.close(handle)

    def _overlay(self, folder: str, scratch: str) -> None:
        os.chdir(scratch)
        for number, options in enumerate(_OPTIONS):
            try:
                sandbox.overlay(folder, str(number), options)
            except OSError:
                if not options:
                    raise
            else:
                self._mounted.append(folder)
                return

    def remove(self) -> None:
        for path in reversed(self._mounted):
            sandbox.libc.umount2(os.fsencode(path), _DETACH)


def _is_below(path: str, folder: str) -> bool:
    return path != folder and path.startswith(folder.rstrip("/") + "/")


def _mount_points() -> "list[str]":
    with open("/proc/self/mounts", "rb") as file:
        escaped = [line.split()[1] for line in file]
    return [
        os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code.group(1), 8)]), path))
        for path in escaped
    ]


def main() -> None:
    """Fail unless the first argument can be covered. The second is an empty folder."""
    Covers([sys.argv[1]], [sys.argv[2]], sys.argv[2])
