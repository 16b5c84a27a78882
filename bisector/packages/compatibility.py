"""Works out which Pythons can install a release, and so which one `python: auto` takes."""

import platform
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from bisector.packages.index import Release
from bisector.packages.pages import File

OLDEST = 6
_OWN = sys.version_info.minor
# Newer ones are taken only when a wheel's name calls for them.
_USUAL = range(OLDEST, max(_OWN, 13) + 1)
WHEEL, SDIST = 2, 1


def support(release: Release, minor: int) -> int:
    """Return how Python 3.`minor` can install the release: WHEEL, SDIST, or 0 if it cannot."""
    return max(file_support(file, minor) for file in release.files)


def file_support(file: File, minor: int) -> int:
    return _file_support(file.name, file.requires_python, minor)


def installable(release: Release) -> bool:
    """Say whether the release has any file for this kind of machine."""
    return any(map(usable_here, release.files))


def usable_here(file: File) -> bool:
    return not file.name.endswith(".whl") or bool(_tags(file.name))


@cache
def allows(requires_python: str | None, minor: int) -> bool:
    return any(_contains(requires_python or "", f"3.{minor}.{patch}") for patch in (0, 99))


def rank_pythons(axes: Sequence[Sequence[Release]], requires: str | None = None) -> list[int]:
    """Return minor versions, best first: by the releases they cover, then by being installed."""
    names = " ".join(file.name for axis in axes for release in axis for file in release.files)
    minors = {*_USUAL, *(int(n) for n in re.findall(r"-cp3(\d+)-", names) if int(n) >= OLDEST)}

    def merit(minor: int) -> tuple[object, ...]:
        levels = [[support(release, minor) for release in axis] for axis in axes if axis]
        usable = wheels = 1.0
        for axis in levels:
            usable *= sum(map(bool, axis)) / len(axis)
            wheels *= (1 + axis.count(WHEEL)) / len(axis)
        return bool(usable), wheels, usable, minor == _OWN, _installed(minor), -abs(minor - _OWN)

    return sorted((m for m in sorted(minors) if allows(requires, m)), key=merit, reverse=True)


@cache
def _installed(minor: int) -> bool:
    # A version manager's shims exist for Pythons that are not active.
    return "/shims/" not in (shutil.which(f"python3.{minor}") or "/shims/")


@cache
def _contains(specifiers: str, version: str) -> bool:
    try:
        return SpecifierSet(specifiers).contains(version)
    except InvalidSpecifier:
        return True


def _tags(wheel: str) -> frozenset[tags.Tag]:
    return _tags_here("-".join(wheel.removesuffix(".whl").split("-")[2:][-3:]))


@cache
def _tags_here(text: str) -> frozenset[tags.Tag]:
    """Return the tags for this processor, whatever their glibc: an image may have a newer one."""
    here = rf"any|(many)?linux\w*_{re.escape(platform.machine())}"
    with suppress(ValueError):
        fitting = (tag for tag in tags.parse_tag(text) if re.fullmatch(here, tag.platform))
        return frozenset(tags.Tag(tag.interpreter, tag.abi, "any") for tag in fitting)
    return frozenset()


@cache
def _supported(minor: int) -> set[tags.Tag]:
    own = tags.cpython_tags((3, minor), [f"cp3{minor}", f"cp3{minor}m"], ["any"])
    return {*own, *tags.compatible_tags((3, minor), f"cp3{minor}", ["any"])}


@lru_cache(maxsize=2**16)
def _file_support(name: str, requires_python: str | None, minor: int) -> int:
    if not allows(requires_python, minor):
        return 0
    if not name.endswith(".whl"):
        return WHEEL if name.endswith(".conda") else SDIST
    return 0 if _supported(minor).isdisjoint(_tags(name)) else WHEEL
