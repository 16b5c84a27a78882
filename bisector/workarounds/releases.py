"""Chooses the packages whose other releases are tried, and the order of those releases."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from packaging.version import Version

from bisector.bisection.factors.demands import conflicts, demands_of
from bisector.model import Environment, Recipe
from bisector.outcomes import Trial, signature_of
from bisector.packages.compatibility import SDIST, WHEEL, support
from bisector.packages.conda.specs import PREFIX, has_build, is_conda
from bisector.packages.index import Release, find_release, of_the_kind
from bisector.packages.lock import Origin, lock_of
from bisector.packages.requirement import name_of
from bisector.workarounds.judges.base import Look
from bisector.workarounds.record import Cure, Setting

# Two older releases in a row that fail in another way, this far back, end the search of a side.
_TOO_OLD = 16
_INSTALLERS = {"pip", "wheel", "uv"}


@dataclass(frozen=True)
class Suspects:
    named: list[str]  # by the failure, or by the user
    needed: list[str]  # by those, or by the case
    others: list[str]


def suspects(
    example: Trial, environment: Environment, recipe: Recipe, blamed: Iterable[str]
) -> Suspects:
    """Order the installed packages. `blamed` are those that a search or the user has named."""
    origins = Origin.INDEX, Origin.BUILT, Origin.SYSTEM, Origin.CONDA
    pins = lock_of(environment).pins
    there = [name for name, pin in pins.items() if pin.version and pin.origin in origins]
    said = re.findall(r"[A-Za-z][\w-]*", signature_of(example).detail)
    words = {name_of(prefix + word) for word in said for prefix in ("", PREFIX)}
    tools = set(_with_dependencies(map(name_of, recipe.tools), environment))
    used = [name for name in example.imported if name not in tools]
    named = [*blamed, *example.implicated, *(name for name in there if name in words)]
    named = [name for name in named if name in there] or used or list(map(name_of, recipe.pins))
    # A requirement with no limit on the version is not recorded, but its import is.
    needed = [*_with_dependencies(named, environment), *_with_dependencies(used, environment)]
    others = [name for name in there if name not in tools | _INSTALLERS]
    tiers: list[list[str]] = []
    for tier in named, needed, others:
        earlier = {name for each in tiers for name in each}
        tiers.append([n for n in dict.fromkeys(tier) if n in there and n not in earlier])
    return Suspects(*tiers)


def _with_dependencies(packages: Iterable[str], environment: Environment) -> list[str]:
    found = list(dict.fromkeys(packages))
    for package in found:
        needs = dict.fromkeys(map(name_of, environment.requires.get(package, ())))
        found += [name for name in needs if name not in found]
    return found


def sides_of(
    package: str, releases: Collection[Release], environment: Environment
) -> Iterator[list[Setting]]:
    """Yield the newer releases and then the older ones that can be offered, the nearest first."""
    own = lock_of(environment).pins[package].version
    assert own
    minor, installed = Version(environment.python).minor, find_release(list(releases), own)
    # Compiling can take the whole budget, so it is left to those who compile the package anyway.
    compiles = installed and support(installed, minor) == SDIST
    is_pure = all(
        file.name.endswith("-any.whl") or not file.name.endswith(".whl")
        for release in releases
        for file in release.files
    )
    fit = [
        release.version
        for release in of_the_kind(list(releases), installed.version if installed else own)
        if support(release, minor) >= (SDIST if compiles or is_pure else WHEEL)
        and not release.yanked
        and (own.is_prerelease or not release.version.is_prerelease)
        and (release.version.public != own.public or has_build(own))
    ]
    newer = [Setting("upgrade", package, str(each)) for each in sorted(fit) if each > own]
    older = [Setting("downgrade", package, str(each)) for each in sorted(fit) if each < own]
    yield from filter(None, [newer, older[::-1]])


def nearest_working(looks: Mapping[int, Look]) -> int | None:
    return min((at for at, look in looks.items() if look is Look.WORKS), default=None)


def next_probe(looks: Mapping[int, Look], size: int, goes_back: bool) -> int | None:
    """Return the index of the next release to try on one side, or None if that is done.

    The steps double until a release works. Wherever two tried releases behave differently, the
    change between them is bisected, since a release that works may lie just there.
    """
    end = nearest_working(looks)
    known = {-1: Look.SAME} | {at: looks[at] for at in sorted(looks) if end is None or at <= end}
    for near, far in pairwise(known):
        if far - near > 1 and known[near] is not known[far]:
            return (near + far) // 2
    farthest = max(known)
    is_too_old = farthest + 1 >= _TOO_OLD and list(known.values())[-2:] == [Look.OTHER] * 2
    if end is not None or farthest == size - 1 or (goes_back and is_too_old):
        return None
    return min(max(0, 2 * farthest + 1), size - 1)


def takes(cure: Cure, other: Cure) -> bool:
    """Say whether a cure moves the package of a smaller one, which then deserves the credit."""
    is_smaller = other.settings[0].is_release and len(other.also_moves) < len(cure.also_moves)
    return is_smaller and other.settings[0].name in map(name_of, cure.also_moves)


def with_install_line(cure: Cure, before: Environment, after: Environment) -> Cure:
    """Add the command that makes `after` of `before`, and what else that changes."""
    [release] = cure.settings
    old, new = lock_of(before), lock_of(after)
    moved = [name for name in old.diff(new) if name != release.name and name in new.pins]
    also = tuple(line for line in new.without(new.pins.keys() - moved).requirements)
    broken = [
        str(demand)
        for demand in conflicts(demands_of(after), new)
        if demand.requirement.name == release.name
    ]
    own = (
        new.pins[release.name].line
        if is_conda(release.name)
        else f"{release.name}=={release.value}"
    )
    commands = [
        shlex.join([tool, "install", *(["--no-deps"] if broken else []), *lines])
        for tool in ("conda", "pip")
        if (lines := [line for line in (own, *also) if is_conda(line) == (tool == "conda")])
    ]
    return replace(cure, line=" && ".join(commands), also_moves=also, overrides=tuple(broken))
