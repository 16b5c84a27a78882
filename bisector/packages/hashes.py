"""Keeps the hashes of locked files, as lines such as `name==1.0 --hash=sha256:...`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from packaging.version import Version

from bisector.packages.requirement import exact_version, name_of, parse

_FLAG = " --hash="
_HASH = re.compile(r"(?:md5|sha256|sha384|sha512|blake2b):(?:[0-9a-fA-F]{32})+")
_Key = tuple[str, Version | str | None]


def is_hash(text: str | None) -> bool:
    """Say whether a text is a whole hash. One that was cut short in pasting names no file."""
    return bool(text and _HASH.fullmatch(text))


def hash_line(requirement: str, hashes: Iterable[str]) -> str:
    return requirement + "".join(_FLAG + each for each in dict.fromkeys(hashes))


def with_hashes(requirements: Sequence[str], hashes: Sequence[str]) -> list[str]:
    """Return the requirements, each with the hashes that are known for its version or address."""
    if not hashes:
        return list(requirements)
    known = _by_release(hashes)
    return [hash_line(line, known.get(_key(line), ())) for line in requirements]


def hashes_of(requirement: str, hashes: Sequence[str]) -> list[str]:
    return _by_release(hashes).get(_key(requirement), [])


def disputed(one: Sequence[str], other: Sequence[str]) -> list[str]:
    """List the packages that two locks have at one version, and with no file in common."""
    first, second = _by_release(one), _by_release(other)
    differing = (key for key in first if key in second and set(first[key]).isdisjoint(second[key]))
    return [name for name, _ in differing]


def _by_release(hashes: Sequence[str]) -> dict[_Key, list[str]]:
    known: dict[_Key, list[str]] = defaultdict(list)
    for line in hashes:
        requirement, *own = line.split(_FLAG)
        known[_key(requirement)] += own
    return dict(known)


def _key(requirement: str) -> _Key:
    parsed = parse(requirement)
    address = parsed and parsed.url and parsed.url.rpartition("@")[2].rpartition("://")[2]
    return name_of(requirement), exact_version(requirement) or address or None
