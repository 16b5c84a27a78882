"""A trial runs in a fresh folder, which is removed afterwards."""

import os
import sys
import time

from .logins import Logins
from .processes import listing, read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .covers import Covers

_MOST_RECORDS = 200
_RECORD_BYTES = 16 * 2**20  # a suite may have thousands of failures
_NOTE_BYTES = 16 * 2**20
ARTIFACT_BYTES = 64 * 2**20


def _vacant(path: str) -> str:
    """Clear a path for a new file, and return it.

    A working tree may have something there, even a link into the environment.
    """
    if not os.path.lexists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
    elif os.path.islink(path) or not os.path.isdir(path):
        os.unlink(path)
    else:
        import shutil

        shutil.rmtree(path)
    return path


class Workspace:
    def __init__(self, parent: str) -> None:
        # Short, since the path of a Unix socket in it may have 108 bytes at most.
        self.root = os.path.join(os.path.realpath(parent), "bisector-" + os.urandom(5).hex())
        os.mkdir(self.root, 0o700)
        self.work, self.home, self.temp, self.records, self.layer = folders = [
            os.path.join(self.root, name) for name in ("case", "home", "tmp", "records", "layer")
        ]
        for folder in folders:
            os.mkdir(folder)
        self._covers: Covers | None = None
        self._logins: Logins | None = None

    def fill(self, request: "dict[str, Any]") -> None:
        """Lay out the case's files, and the caches in its home.

        The tasks of a Slurm job work in one folder. The first fills it, and is given a `shared` one
        for that. The others are given it as `joined`.
        """
        self._logins = Logins(request)
        is_filled = False
        if request["covered"]:
            from . import covers

            kept = [self.root, request["cache"]]
            self._covers = covers.Covers(request["covered"], kept, self.root + "/covers")
        if request["tree"] and request["tree"]["origin"] in request["covered"]:
            self.work = request["tree"]["origin"]
        elif request.get("joined"):
            self.work, is_filled = request["joined"], True
        elif request["tree"]:
            from . import worktree

            site = "%s/lib/python%d.%d/site-packages" % (
                request["environment"],
                *sys.version_info[:2],
            )
            self.work = worktree.take(request["tree"], site)
            self._logins.watch_own(self.work)
        elif request.get("shared"):
            self.work = os.path.join(request["shared"], "case")
            os.makedirs(self.work)
        self.top = self.work
        self.work = os.path.normpath(os.path.join(self.top, request["workdir"]))
        if not is_filled:
            self._write_files(request)
        self._caches: list[str] = list(request["caches"].values())
        for name, target in request["caches"].items():
            if not os.path.isdir(target):
                os.makedirs(target, exist_ok=True)
            self._logins.watch_shared(target)
            os.symlink(target, _vacant(os.path.join(self.home, name)))

    def _write_files(self, request: "dict[str, Any]") -> None:
        for name, content, executable in request["files"]:
            path = _vacant(os.path.join(self.top, name))
            with open(path, "wb") as file:
                file.write(content)
            if executable:
                os.chmod(path, 0o755)
        os.makedirs(self.work, exist_ok=True)
        for name, target in request["data"].items():
            os.symlink(target, _vacant(os.path.join(self.work, name)))

    def is_cached(self) -> bool:
        return any(map(listing, self._caches))

    def was_filling_caches(self, seconds: float) -> bool:
        """Return True if a file in the caches was written in the last `seconds`."""
        since = time.time() - seconds
        for parent, _, names in (found for cache in self._caches for found in os.walk(cache)):
            for name in names:
                try:
                    if os.lstat(os.path.join(parent, name)).st_mtime > since:
                        return True
                except OSError:
                    pass
        return False

    def read_records(self) -> "list[tuple[str, bytes]]":
        """Return what the hook wrote in each process, in the order it was last written."""
        written = []
        for name in listing(self.records):
            status = os.stat(os.path.join(self.records, name))
            if status.st_size and not name.startswith("all."):
                written.append((status.st_mtime_ns, name))
        names = [name for _, name in sorted(written)]
        if len(names) > _MOST_RECORDS:
            names = names[: _MOST_RECORDS // 2] + names[-_MOST_RECORDS // 2 :]
        return [(name, read(os.path.join(self.records, name), _RECORD_BYTES)) for name in names]

    def read_notes(self) -> "dict[str, bytes]":
        """Return the files that all processes wrote to, by their kind."""
        names = [name for name in listing(self.records) if name.startswith("all.")]
        return {name[4:]: read(os.path.join(self.records, name), _NOTE_BYTES) for name in names}

    def read_artifacts(self, patterns: "list[str]") -> "tuple[dict[str, bytes], list[str]]":
        """Return the matching files, and the names of those past the size limit."""
        if not patterns:
            return {}, []
        import glob

        kept, left, room = {}, [], ARTIFACT_BYTES
        for pattern in patterns:
            for match in sorted(glob.glob(os.path.join(self.work, pattern), recursive=True)):
                below = [
                    os.path.join(at, name) for at, _, names in os.walk(match) for name in names
                ]
                for path in below or [match]:
                    name = os.path.relpath(os.path.realpath(path), self.work)
                    if name in kept or name.startswith("../") or not os.path.isfile(path):
                        continue
                    if os.path.getsize(path) > room:
                        left.append(name)
                    else:
                        kept[name] = read(path)
                        room -= len(kept[name])
        return kept, left

    def has_lost_folders(self) -> bool:
        return not all(map(os.path.isdir, self._caches))

    def free_bytes(self) -> int:
        """Return the free space on the fullest disk that the case writes to.

        A disk with no inode left has no space.
        """
        free = []
        for place in (self.root, self.work, *self._caches[:1]):
            try:
                status = os.statvfs(place)
            except OSError:
                continue
            if status.f_blocks:
                spent = status.f_files and not status.f_favail
                free.append(0 if spent else status.f_bavail * status.f_frsize)
        return min(free, default=2**62)

    def remove(self) -> None:
        if self._logins:
            self._logins.remove()
        if self._covers:
            self._covers.remove()
        folders = [self.root]
        for folder in folders:
            try:
                os.chmod(folder, 0o700)
                for entry in os.scandir(folder):
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    else:
                        os.unlink(entry.path)
            except OSError:
                pass
        for folder in reversed(folders):
            try:
                os.rmdir(folder)
            except OSError:
                pass
