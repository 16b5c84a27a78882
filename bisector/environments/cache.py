"""The cache holds things that are built once, published only when whole, and leased in use.

Each entry is a folder on the backend and a manifest on this machine. The manifest is written last,
so a build that was killed leaves only a folder that nothing names. Several processes may share
the cache: a lease is a shared lock on the entry, and removal needs the exclusive one.
"""

import errno
import fcntl
import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bisector.backends.base import Backend
from bisector.errors import Broken, InfrastructureError, TransientError
from bisector.paths import write_whole

Data = dict[str, Any]
WRITABLE = "writable"  # the one kind that trials may write to
KINDS = ("environments", "wheels", "trees", "shared", "pythons", "scratch", WRITABLE)


@dataclass(frozen=True)
class CacheEntry:
    name: str  # "kind/key"
    folder: str
    data: Data  # its "uses" names the entries that it cannot do without
    used: float

    @property
    def kind(self) -> str:
        return self.name.partition("/")[0]


@contextmanager
def locked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    # NFS gives a shared lock only to a reader, and an exclusive one only to a writer.
    try:
        file = path.open("a+")
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+")
    with file:
        try:
            fcntl.flock(file, mode)
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            raise InfrastructureError(
                f"the file system of {path.parent} has no file locks, which the cache needs. Set "
                "BISECTOR_CACHE_DIR to a folder on another, or have it mounted with `flock`."
            ) from error
        yield


class Cache:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def peek(self, name: str) -> CacheEntry | None:
        path = self._path(name, "json")
        try:
            manifest = json.loads(path.read_bytes())
            entry = CacheEntry(name, manifest["folder"], manifest["data"], path.stat().st_mtime)
        except (OSError, ValueError, KeyError):
            return None
        # Users may delete any part of the local cache.
        if self.backend.runs_here:
            needed = map(self.peek, entry.data.get("uses", ()))
            if not os.path.isdir(entry.folder) or not all(needed):
                return None
        return entry

    def lease(self, name: str, leases: ExitStack) -> CacheEntry | None:
        """Return the entry, if it is there. Nothing removes it until `leases` closes."""
        leases.enter_context(locked(self._path(name, "lease"), fcntl.LOCK_SH))
        if entry := self.peek(name):
            with suppress(FileNotFoundError):
                os.utime(self._path(name, "json"))
        return entry

    def obtain(self, name: str, leases: ExitStack, make: Callable[[str], Data]) -> CacheEntry:
        """Lease the entry. If it is missing, `make` fills a new folder and describes it."""
        if entry := self.lease(name, leases):
            return entry
        with self.exclusively(name):
            if entry := self.peek(name):
                return entry
            folder = self._new_folder(name)
            try:
                return self.publish(name, folder, make(folder))
            except Exception:
                with suppress(Exception):
                    self.delete(folder)
                raise

    @contextmanager
    def exclusively(self, name: str) -> Iterator[None]:
        with locked(self._path(name, "build")):
            yield

    def publish(self, name: str, folder: str, data: Data) -> CacheEntry:
        write_whole(self._path(name, "json"), json.dumps({"folder": folder, "data": data}))
        return CacheEntry(name, folder, data, 0.0)

    @contextmanager
    def unless_deleted(self) -> Iterator[None]:
        """Turn a build's failure into a transient error if the cache was deleted during it.

        Such a failure says nothing about the recipe.
        """
        folders = [self.backend.catalog]
        if self.backend.runs_here:
            folders.append(Path(self.backend.root, "uv"))
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            handles = [os.open(folder, os.O_RDONLY) for folder in folders]
            for handle in handles:
                held.callback(os.close, handle)
            try:
                yield
            except (Broken, FileNotFoundError) as error:
                if all(os.fstat(handle).st_nlink for handle in handles):
                    raise
                raise TransientError(
                    "the cache was deleted during a build. Run the command again."
                ) from error

    def scratch(self, leases: ExitStack) -> str:
        """Return a temporary folder for the small files of one build."""
        self.lease("scratch/all", leases)
        folder = self._new_folder("scratch/all")
        leases.callback(self.delete, folder)
        return folder

    def writable(self, key: str, label: str, leases: ExitStack) -> str:
        """Return a folder that trials fill.

        The first trial makes it, as the user that it runs as.
        """

        def make(folder: str) -> Data:
            if self.backend.runs_here:
                os.makedirs(folder)
            else:
                self.backend.run(["chmod", "1777", os.path.dirname(folder)])
            return {"label": label}

        return self.obtain(f"{WRITABLE}/{key}", leases, make).folder

    def entries(self) -> list[CacheEntry]:
        """Return the entries, least recently used first."""
        paths = [p for kind in KINDS for p in self.backend.catalog.glob(f"{kind}/[!.]*.json")]
        found = (self.peek(f"{path.parent.name}/{path.stem}") for path in paths)
        return sorted(filter(None, found), key=lambda entry: entry.used)

    def forget(self, name: str) -> None:
        """Stop offering an entry. Its folder goes with the next `remove_strays`."""
        self._path(name, "json").unlink(missing_ok=True)

    def remove(self, name: str) -> bool:
        """Remove an entry. Return False if it is in use."""
        with suppress(BlockingIOError), self._unleased(name):
            entry = self.peek(name)
            self.forget(name)
            if entry:
                self.delete(entry.folder)
            return True
        return False

    def remove_strays(self) -> None:
        """Remove the folders of builds that were killed, and of forgotten entries."""
        folders = [f"{self.backend.root}/{kind}" for kind in KINDS]
        listing = self.backend.run(["find", *folders, "-mindepth", "1", "-maxdepth", "1"])
        for folder in listing.stdout.splitlines():
            name = folder.removeprefix(f"{self.backend.root}/").rpartition("-")[0]
            with suppress(BlockingIOError), self._unleased(name):
                if not (entry := self.peek(name)) or entry.folder != folder:
                    self.delete(folder)

    def delete(self, *folders: str) -> None:
        self.backend.remove(folders)

    def alias(self, key: str) -> Data | None:
        """Return what a recipe last resolved to."""
        with suppress(OSError, ValueError):
            return dict(json.loads(self._path(f"recipes/{key}", "json").read_bytes()))
        return None

    def set_alias(self, key: str, data: Data) -> None:
        write_whole(self._path(f"recipes/{key}", "json"), json.dumps(data))

    @contextmanager
    def _unleased(self, name: str) -> Iterator[None]:
        with locked(self._path(name, "lease"), fcntl.LOCK_EX | fcntl.LOCK_NB):
            yield

    def _new_folder(self, name: str) -> str:
        return f"{self.backend.root}/{name}-{os.urandom(3).hex()}"

    def _path(self, name: str, suffix: str) -> Path:
        return self.backend.catalog / f"{name}.{suffix}"
