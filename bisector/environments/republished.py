"""Detects files that change under one name, as nightlies and rebuilt wheels do."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from bisector.errors import InfrastructureError
from bisector.model import Indexes, Recipe
from bisector.packages import web
from bisector.packages.compatibility import usable_here
from bisector.packages.index import Listings, find_release
from bisector.packages.lock import Lock, Origin, Pin
from bisector.packages.pages import File
from bisector.packages.requirement import name_of
from bisector.packages.settings import user_settings, without_logins
from bisector.paths import cache_dir, content_stamp, write_whole
from bisector.text import digest
from bisector.threads import run_all

# A wheel ends with the checksums of its files.
_TAIL = "bytes=-262144"
_AT_ONCE = 8


class Republished:
    """Checks releases for replaced files. One command looks at each release once."""

    def __init__(self, listings: Listings) -> None:
        self._listings = listings
        self._seen: dict[tuple[str, Indexes], str] = {}

    def stamps(self, recipe: Recipe, lines: Iterable[str]) -> dict[str, str]:
        """Return a stamp for each package whose version alone does not identify its file."""
        used = user_settings().apply(recipe.indexes)
        pins = [p for p in Lock.of(lines).pins.values() if p.version and p.origin is Origin.INDEX]
        asked = set(map(name_of, (*recipe.pins, *recipe.requirements)))
        # The public index never replaces a file. To ask another after every package would slow
        # each run, so a dated dependency is left alone unless it is a pre-release or a build.
        private = bool(used.index_url or used.extra_index_urls or used.assigned)
        watched = [
            pin
            for pin in pins
            if (pin.line, used) not in self._seen
            and (
                self._is_linked(pin, used)
                or (private and (_is_fleeting(pin) or pin.name in asked or recipe.deps == "latest"))
            )
        ]
        run_all([partial(self._look, pin, used) for pin in watched], _AT_ONCE)
        stamps = {pin.name: self._seen.get((pin.line, used)) or "" for pin in pins}
        for pin in pins if private else ():
            if (pin.line, used) not in self._seen:
                stamps[pin.name] = _changed(pin, used, {})
        return {name: stamp for name, stamp in stamps.items() if stamp}

    def replaced(self, recipe: Recipe, lines: Iterable[str]) -> list[str]:
        """Return the lines whose file was replaced, so that uv's cache may hold the earlier one.

        uv never asks again for a file that is marked immutable.
        """
        used, stamps = user_settings().apply(recipe.indexes), self.stamps(recipe, lines)
        pins = Lock.of(lines).pins
        return [pins[name].line for name in stamps if _changed(pins[name], used, {})]

    def _is_linked(self, pin: Pin, used: Indexes) -> bool:
        with suppress(InfrastructureError):
            return bool(self._listings.linked(pin.name, used))
        return False

    def _look(self, pin: Pin, used: Indexes) -> None:
        assert pin.version
        try:
            listed = self._listings.current(pin.name, used, [pin.version])
        except InfrastructureError:
            if pin.version.is_prerelease:
                raise
            listed = []  # what is built runs with no index
        release = find_release(listed, pin.version)
        files = [file for file in release.files if usable_here(file)] if release else []
        fleeting = _is_fleeting(pin) or any(web.local_path(file.url) for file in files)
        now = {file.name: _stamp(file, pin.version.is_prerelease) for file in files}
        changed = _changed(pin, used, now)
        self._seen[pin.line, used] = digest(now) if fleeting and now else changed


def _is_fleeting(pin: Pin) -> bool:
    return bool(pin.version and (pin.version.is_prerelease or pin.version.local))


def _stamp(file: File, read: bool) -> str:
    if path := web.local_path(file.url.partition("#")[0]):
        return content_stamp(path) if path.exists() else ""
    if read and not file.sha256 and (tail := web.get(file.url, Range=_TAIL)) is not None:
        return hashlib.sha256(tail.content).hexdigest()
    return file.sha256 or file.uploaded or "unknown"


def _changed(pin: Pin, used: Indexes, now: dict[str, str]) -> str:
    """Return a stamp of the release's last change, or "" if its files are those first seen."""
    path = cache_dir() / "listings" / "files" / f"{digest(pin.line, without_logins(used))}.json"
    known: dict[str, Any] = {"files": {}, "changed": ""}
    with suppress(OSError, ValueError):
        known = json.loads(path.read_bytes())
    before = known["files"]
    if not now.items() <= before.items():
        # A wheel that was added for another Python replaces nothing.
        replaced = any(before.get(name, stamp) != stamp for name, stamp in now.items())
        known = {"files": before | now, "changed": digest(now) if replaced else known["changed"]}
        write_whole(path, json.dumps(known))
    return str(known["changed"])
