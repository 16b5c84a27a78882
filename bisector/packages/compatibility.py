"""Which Pythons can install a release, and so which one `python: auto` takes."""

import platform
import re
import shutil
import sys
from collections.abc import Sequence
from functools import cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from bisector.packages.index import File, Release

OLDEST = 6
_OWN = sys.version_info.minor
# Newer ones are taken only when a wheel's name calls for them.
_USUAL = range(OLDEST, max(_OWN, 13) + 1)
WHEEL, SDIST = 2, 1


def support(release: Release, minor: int) -> int:
    """WHEEL, SDIST or 0."""
    return max(_file_support(file, minor) for file in release.files)


def installable(release: Release) -> bool:
    """Whether it has any file for this kind of machine."""
    return any(not f.name.endswith(".whl") or _fits_machine(f.name) for f in release.files)


def allows(requires_python: str | None, minor: int) -> bool:
    return any(_contains(requires_python or "", f"3.{minor}.{patch}") for patch in (0, 99))


def rank_pythons(axes: Sequence[Sequence[Release]], requires: str | None = None) -> list[int]:
    """Minor versions, best first: by the releases they cover, then by being at hand."""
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


def _fits_machine(wheel: str) -> bool:
    return _platform_fits(wheel[:-4].rpartition("-")[2])


@cache
def _platform_fits(tags: str) -> bool:
    pattern = rf"any|(many)?linux\w*_{re.escape(platform.machine())}"
    return any(re.fullmatch(pattern, tag) for tag in tags.split("."))


def _file_support(file: File, minor: int) -> int:
    if not allows(file.requires_python, minor):
        return 0
    if not file.name.endswith(".whl"):
        return SDIST
    parts = file.name.split("-")
    fits = len(parts) >= 5 and _fits_machine(file.name) and _python_fits(*parts[-3:-1], minor)
    return WHEEL if fits else 0


@cache
def _python_fits(pythons: str, abi: str, minor: int) -> bool:
    for tag in pythons.split("."):
        if found := re.fullmatch(r"(py|cp)3(\d*)", tag):
            floor = int(found[2] or 0)
            open_ended = found[1] == "py" or abi == "abi3" or not found[2]
            if floor <= minor if open_ended else floor == minor and not abi.endswith("t"):
                return True
    return False
