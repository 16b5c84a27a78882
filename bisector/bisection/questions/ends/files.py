"""Compares the files of two locks, which may differ under one version."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from bisector.model import Indexes
from bisector.packages.compatibility import file_support
from bisector.packages.hashes import disputed, hash_line, hashes_of
from bisector.packages.index import Listings, find_release
from bisector.packages.lock import Lock, Pin
from bisector.text import names


def told_apart(
    ends: Sequence[Lock], pythons: Sequence[str | None], own: Indexes, listings: Listings
) -> list[Lock]:
    """Return the ends, naming a package by its file where two indexes have one version in two."""
    ends = list(ends)
    for name in disputed(ends[0].hashes, ends[1].hashes):
        if any(name not in end.pins for end in ends):
            continue
        places = [_indexes_of(name, end, own) for end in ends]
        urls = [_address(*each, name, listings) for each in zip(ends, places, pythons, strict=True)]
        if places[0] != places[1] and all(urls) and urls[0] != urls[1]:
            ends = [_from(end, name, str(url)) for end, url in zip(ends, urls, strict=True)]
    return ends


def file_notes(ends: Sequence[Lock]) -> Iterator[str]:
    if differing := disputed(ends[0].hashes, ends[1].hashes):
        yield (
            f"The two locks have different hashes for one version of {names(differing)}. Both "
            "ends get the file that the index has now, so that difference is not tested."
        )
    if unchecked := sorted({name for end in ends for name in end.unhashed}):
        yield f"No hash is checked where a lock has no file for this machine: {names(unchecked)}."


def _indexes_of(name: str, end: Lock, own: Indexes) -> Indexes:
    return replace(own, assigned=tuple(e for e in end.indexes.assigned if e.package == name))


def _address(
    end: Lock, indexes: Indexes, python: str | None, name: str, listings: Listings
) -> str | None:
    """Return the address of the file that an end installs of a package."""
    version = end.pins[name].version
    if not version or not python:
        return None
    release = find_release(listings.current(name, indexes, [version]), version)
    minor = Version(python).minor
    files = [file for file in release.files if file_support(file, minor)] if release else []
    best = max(files, key=lambda file: file_support(file, minor), default=None)
    return best.url.partition("#")[0] if best else None


def _from(end: Lock, name: str, url: str) -> Lock:
    pin, before = Pin.parse(f"{name} @ {url}"), end.pins[name].requirement
    others = (line for line in end.hashes if not line.startswith(f"{before} "))
    hashes = (*others, hash_line(pin.line, hashes_of(before, end.hashes)))
    return replace(end.plus([pin]), hashes=hashes)
