"""Tell which of a confined trial's changes to files would reach the user's own.

The trial's folder and its HOME stand for the user's, since a script that is handed over runs there.
"""

import errno
import os
import stat
import struct

from .sandbox import SHARED
from .seccomp import WRITING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .seccomp import Call
    from .workspace import Workspace

_OPEN, _REPLACE, _MAKE, _MAKE_FOLDER, _DELETE, _CHANGE = range(6)
# What each call does to each of its paths, with the positions of the path's folder and name.
CALLS: "dict[str, list[tuple[int, int | None, int]]]" = {
    "open": [(_OPEN, None, 0)],
    "creat": [(_OPEN, None, 0)],
    "truncate": [(_OPEN, None, 0)],
    "openat": [(_OPEN, 0, 1)],
    "openat2": [(_OPEN, 0, 1)],
    "unlink": [(_DELETE, None, 0)],
    "rmdir": [(_DELETE, None, 0)],
    "unlinkat": [(_DELETE, 0, 1)],
    "rename": [(_DELETE, None, 0), (_REPLACE, None, 1)],
    "renameat": [(_DELETE, 0, 1), (_REPLACE, 2, 3)],
    "renameat2": [(_DELETE, 0, 1), (_REPLACE, 2, 3)],
    "mkdir": [(_MAKE_FOLDER, None, 0)],
    "mkdirat": [(_MAKE_FOLDER, 0, 1)],
    "link": [(_MAKE, None, 1)],
    "linkat": [(_MAKE, 2, 3)],
    "symlink": [(_MAKE, None, 1)],
    "symlinkat": [(_MAKE, 1, 2)],
    "mknod": [(_MAKE, None, 0)],
    "mknodat": [(_MAKE, 0, 1)],
    "chmod": [(_CHANGE, None, 0)],
    "chown": [(_CHANGE, None, 0)],
    "lchown": [(_CHANGE, None, 0)],
    "fchmodat": [(_CHANGE, 0, 1)],
    "fchmodat2": [(_CHANGE, 0, 1)],
    "fchownat": [(_CHANGE, 0, 1)],
}
_AT_CWD = -100
# Writing to these changes nothing that lasts: a process's own handles, and accelerators.
_HARMLESS = (
    *("/proc/self/", "/proc/thread-self/", "/dev/fd/", "/dev/std", "/dev/pts/", "/dev/ptmx"),
    *("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/char/"),
    *("/dev/nvidia", "/dev/nvhost", "/dev/nvmap", "/dev/nvgpu", "/dev/gdrdrv", "/dev/dxg"),
    *("/dev/kfd", "/dev/dri/", "/dev/accel", "/dev/neuron", "/dev/infiniband/"),
)


def is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def absolute(call: "Call", name: str, folder: int = _AT_CWD) -> str:
    if name.startswith("/"):
        return name
    link = "cwd" if folder == _AT_CWD else "fd/%d" % folder
    return os.path.join(os.readlink("/proc/%d/%s" % (call.thread, link)), name)


def _flags(call: "Call") -> int:
    if call.name == "openat2":
        return int(struct.unpack("Q", call.memory(call.arguments[2], 8))[0])
    if call.name in ("open", "openat"):
        return call.integer(1 if call.name == "open" else 2)
    return os.O_WRONLY | (os.O_CREAT if call.name == "creat" else 0)


class FileAttempts:
    def __init__(
        self, request: "dict[str, Any]", space: "Workspace", note: "Callable[[str], None]"
    ) -> None:
        self._note, self._allowed = note, request["allowed"]
        # A container cannot mount, and so cannot make the other trials' caches read-only itself.
        self._others = request["writable"] if request["contained"] else None
        own = [request["cache"], request["environment"], space.root, *request["caches"].values()]
        labels: dict[str, str | None] = dict.fromkeys(own)
        labels.update({path: "./" + name for name, path in request["data"].items()})
        labels.update({space.top: ".", space.home: "~"})
        if self._others:
            labels[self._others] = self._others
        self._labels = {os.path.realpath(path): label for path, label in labels.items()}
        self._stand_ins = os.path.realpath(space.top), space.home
        self._created: set[str] = set()
        self._temporary: set[str] = set()  # no run anywhere can find the user's file in their place
        self._folders: set[str] = set()

    def spelled(self, path: str) -> "str | None":
        """Return the path as every trial spells it, or None if it is the trial's own."""
        place = max((p for p in self._labels if is_within(path, p)), key=len, default=None)
        if place is None:
            return path
        label = self._labels[place]
        return label and label + path[len(place) :]

    def decide(self, call: "Call") -> int:
        refusal = 0
        for action, folder, position in CALLS[call.name]:
            name, flags = call.text(position), _flags(call) if action == _OPEN else 0
            if action == _OPEN and (flags & os.O_DIRECTORY or not flags & WRITING):
                if name.rstrip("/") == "/proc":
                    self._note("list the machine's processes")
                continue
            path = absolute(call, name, _AT_CWD if folder is None else call.integer(folder))
            if not name or path.startswith(_HARMLESS) or path == "/dev/tty":
                continue
            if action in (_OPEN, _CHANGE):
                path = os.path.realpath(path)
            else:
                parent, last = os.path.split(path.rstrip("/"))
                path = os.path.normpath(os.path.join(os.path.realpath(parent), last))
            is_of_process = path.startswith("/proc/") and path[6:7].isdigit()
            if self.spelled(path) and not (is_of_process or path.startswith(_HARMLESS)):
                is_exclusive = action == _OPEN and flags & os.O_CREAT and flags & os.O_EXCL
                if action == _MAKE_FOLDER and self._is_mkdtemp(path, call.integer(position + 1)):
                    self._temporary.add(path)
                self._record(_MAKE if is_exclusive else action, path, bool(flags & os.O_CREAT))
                refusal = refusal or self._refusal(action, path)
        return refusal

    def _is_mkdtemp(self, path: str, mode: int) -> bool:
        is_private = mode == 0o700 and not os.path.lexists(path)
        return is_private and self._is_scratch(os.path.dirname(path))

    def _is_temporary(self, path: str) -> bool:
        while path not in self._temporary and path != "/":
            path = os.path.dirname(path)
        return path != "/"

    def _record(self, action: int, path: str, may_create: bool) -> None:
        if self._is_temporary(path) or "__pycache__" in path.split("/"):
            return
        # The supervisor does not see what the case has put in the folders whose changes vanish.
        is_new = path in self._created or not os.path.lexists(path)
        if is_new and is_within(path, "/dev/shm"):
            return
        if action in (_MAKE, _MAKE_FOLDER):
            if not is_new:
                return  # the call fails, and changes nothing
            (self._temporary if action == _MAKE else self._folders).add(path)
            if self._is_scratch(os.path.dirname(path)):
                return
            verb = "create"
        elif is_new and (may_create or action == _REPLACE):
            self._created.add(path)
            verb = "create"
        else:
            verb = {_DELETE: "delete", _CHANGE: "change"}.get(action, "write")
        self._note("%s %s" % (verb, self.spelled(self._shortened(path))))

    def _is_scratch(self, folder: str) -> bool:
        if folder in SHARED or folder in self._folders:
            return True
        return any(is_within(folder, stand_in) for stand_in in self._stand_ins)

    def _shortened(self, path: str) -> str:
        """Give one name to everything in a folder that the trial made."""
        name, folder = path, os.path.dirname(path)
        while folder != "/":
            if folder in self._folders:
                name = folder + "/*"
            folder = os.path.dirname(folder)
        return name

    def _refusal(self, action: int, path: str) -> int:
        """Refuse what a read-only mount lets through: devices, and pipes to other processes."""
        if self._others and is_within(self.spelled(path) or "", self._others):
            is_there = action == _MAKE_FOLDER and os.path.isdir(path)
            return errno.EEXIST if is_there else errno.EROFS
        if action != _OPEN or path in self._temporary or not os.path.exists(path):
            return 0
        mode = os.stat(path).st_mode
        if stat.S_ISFIFO(mode) and not any(is_within(path, own) for own in self._stand_ins):
            return 0 if "processes" in self._allowed else errno.EACCES
        if stat.S_ISCHR(mode) or stat.S_ISBLK(mode):
            return 0 if "files" in self._allowed else errno.EACCES
        return 0
