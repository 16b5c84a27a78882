"""Keeps a cache within a size by removing the least recently used entries."""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from bisector.environments.cache import Cache, CacheEntry
from bisector.environments.uv import Uv
from bisector.packages.conda.specs import is_conda
from bisector.progress import Listener
from bisector.text import size_text


def usage(cache: Cache) -> int:
    """Return the bytes on disk, uv's cache included. `du` counts a hard-linked file once."""
    words = cache.backend.run(["du", "-sk", cache.backend.root]).stdout.split()
    return int(words[0]) * 1024 if words else 0


def evict(uv: Uv, chosen: Callable[[CacheEntry], bool], enough: Callable[[], bool]) -> int:
    """Remove chosen entries that nothing uses, oldest first, until `enough`. Return how many."""
    cache, removed = uv.cache, 0
    cache.remove_strays()
    while not enough():
        entries = cache.entries()
        needed = {name for entry in entries for name in entry.data.get("uses", ())}
        free = (entry for entry in entries if entry.name not in needed and chosen(entry))
        if not (gone := next((entry for entry in free if cache.remove(entry.name)), None)):
            break
        removed += 1
        # uv's cache holds the other link to each file, so nothing is freed until that goes.
        kept = {pin for entry in entries if entry is not gone for pin in _pins(entry)}
        forget(uv, _pins(gone), kept)
    return removed


def forget(uv: Uv, pins: Collection[tuple[str, str]], but: Collection[tuple[str, str]]) -> None:
    """Remove the downloads of these packages, each of which is given with its version."""
    gone = [pin for pin in pins if pin not in but]
    uv.forget(sorted({name for name, _ in gone if not is_conda(name)}))
    if builds := [pin for pin in gone if is_conda(pin[0])]:
        from bisector.environments.conda.prefixes import forget_downloads

        forget_downloads(builds)


def drop_caches(uv: Uv) -> None:
    """Remove what only makes builds faster."""
    uv.forget(None)
    uv.cache.delete(*(f"{uv.backend.root}/{name}" for name in ("ccache", "conda", "uv-other")))


def _pins(entry: CacheEntry) -> set[tuple[str, str]]:
    return set(
        entry.data.get("environment", {}).get("packages", entry.data.get("conda", {})).items()
    )


class Budget:
    def __init__(self, uv: Uv, limit: int | None, listener: Listener) -> None:
        self._uv = uv
        self._limit = limit
        self._listener = listener
        self._largest = 0
        self._warned = False
        self._lock = threading.RLock()
        self._leases: set[object] = set()  # this process's, each of which ends with its trial

    @contextmanager
    def leased(self) -> Iterator[None]:
        self._leases.add(token := object())
        try:
            yield
        finally:
            self._leases.remove(token)

    @contextmanager
    def room(self) -> Iterator[None]:
        """Run one build at a time, after freeing as much room as the largest so far has taken."""
        if self._limit is None:
            yield
            return
        with self._lock:
            before = self._shrink(self._limit - self._largest)
            try:
                yield
            finally:
                after = usage(self._uv.cache)
                self._largest = max(self._largest, after - before)
                if after > self._limit and (after := self._shrink(self._limit)) > self._limit:
                    self._warn(after)

    def _shrink(self, size: int) -> int:
        cache = self._uv.cache
        while (used := usage(cache)) > size:
            waiting = set(self._leases)
            if evict(self._uv, lambda entry: True, lambda: usage(cache) <= size):
                continue
            if not waiting:
                drop_caches(self._uv)
                return usage(cache)
            while waiting <= self._leases:
                time.sleep(0.05)
        return used

    def _warn(self, used: int) -> None:
        if not self._warned:
            self._warned = True
            self._listener.note(
                f"What is in use takes {size_text(used)}, more than the disk budget. It is kept."
            )
