"""Resolves the environments that an upgrade may try. None of them overrides anyone's metadata."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from bisector.bisection.factors.packages import without_listed
from bisector.errors import Broken
from bisector.model import Cell
from bisector.packages.compatibility import support
from bisector.packages.conda.specs import PREFIX, has_build
from bisector.packages.index import Listings, Release, of_the_kind
from bisector.packages.lock import Lock, Origin, Pin
from bisector.packages.requirement import name_of
from bisector.trials.executor import Executor

# A package that the good end lacks has no version to start from, so this many are looked at.
_RELEASES_OF_A_NEW_PACKAGE = 12
_FAILED_RELEASE = re.compile(r"(?:Failed to|the file of) [^=]*?([\w.-]+==[\w.+!]*\w)")


def versions_of(lock: Lock) -> dict[str, Version]:
    """Return the packages that come from an index or a channel, and so can be held."""
    origins = Origin.INDEX, Origin.BUILT, Origin.CONDA
    pins = (pin for pin in lock.pins.values() if pin.origin in origins)
    return {pin.name: pin.version for pin in pins if pin.version}


def failed_release(reason: str) -> Pin | None:
    """Return the release that uv could not build or install, if its message names one."""
    found = _FAILED_RELEASE.search(reason)
    pin = Pin.parse(found[1]) if found else None
    return pin.at(pin.version) if pin and pin.version else None


class Space:
    """Holds all the environments that a project's requirements allow."""

    def __init__(self, executor: Executor, listings: Listings, base: Cell, good: Lock) -> None:
        """`base` asks for what the project needs, and pins nothing that is free to move."""
        self.base = base
        self.good = good
        self.uninstallable: dict[Pin, None] = {}
        self._executor = executor
        self._listings = listings
        self._resolved: dict[tuple[str, ...], Lock | Broken] = {}
        self._yanked: set[tuple[str, Version]] = set()

    def cell(self, lock: Lock) -> Cell:
        """Return the cell that installs exactly this lock."""
        recipe = without_listed(self.base.recipe, lock.pins)
        recipe = replace(recipe, requirements=(*recipe.requirements, *lock.requirements))
        return replace(self.base, recipe=recipe)

    def completed(self, lock: Lock) -> Lock:
        """Return the lock with what the case needs beside it, such as a test runner."""
        return self._released(self._executor.resolve(self.cell(lock)))

    def newest(self, limits: Iterable[str]) -> Lock:
        """Return the newest lock within the limits. Raise `Broken` if there is none."""
        key = tuple(sorted(limits))
        if key not in self._resolved:
            recipe = replace(self.base.recipe, constraints=(*self.base.recipe.constraints, *key))
            try:
                resolved = self._executor.resolve(replace(self.base, recipe=recipe))
                self._resolved[key] = self._released(resolved)
            except Broken as error:
                self._resolved[key] = error
        if isinstance(found := self._resolved[key], Broken):
            raise found
        return found

    def between(self, low: Lock, high: Lock, caps: Mapping[str, Version]) -> Lock | None:
        """Return the lock nearest to `high` in which no package is past its cap, if there is one.

        No package goes back beyond `low`, which keeps the resolver's work small.
        """
        lows, highs = versions_of(low), versions_of(high)
        for keeps_downgrades in (True, False):
            limits = [
                self._range(name, lows.get(name), highs.get(name), caps.get(name), keeps_downgrades)
                for name in {*lows, *highs}
            ]
            if lock := self._installable(limits):
                return lock
        return None

    def near(self, lock: Lock, pin: Pin | None = None) -> Lock | None:
        """Return the lock with this pin, in which as few other packages move as it allows."""
        fixed = [pin.requirement] if pin else []
        others = [f"{n}=={v}" for n, v in versions_of(lock).items() if not pin or n != pin.name]
        try:
            return self.newest([*fixed, *others])
        except Broken as error:
            words = re.findall(r"[\w.-]+", error.log or error.reason)
            named = {name_of(prefix + word) for word in words for prefix in ("", PREFIX)}

        def fits(limits: Sequence[str]) -> bool:
            with suppress(Broken):
                return bool(self.newest(limits))
            return False

        if not fits(fixed):
            return None
        kept = _as_many_as_fit(fixed, [o for o in others if name_of(o) not in named], fits)
        kept = _as_many_as_fit(kept, [o for o in others if name_of(o) in named], fits)
        # Where a build has to give way, the nearest is another of that version, or an older one.
        rebuilt = [
            f"{name}<={version.public}"
            for name, version in versions_of(lock).items()
            if has_build(version) and f"{name}=={version}" in set(others) - set(kept)
        ]
        return self.newest(_as_many_as_fit(kept, rebuilt, fits))

    def releases(self, name: str, start: Version | None, end: Version) -> list[Version]:
        """Return the versions after `start` up to `end`, in that order, which may be downward."""
        low, high = sorted([start or Version("0.dev0"), end])
        minor = Version(self.good.python or "3.11").minor

        def is_inside(release: Release) -> bool:
            version = release.version
            return (
                low < version < high
                and (end.is_prerelease or not version.is_prerelease)
                and bool(support(release, minor))
            )

        listed = self._listings.releases(name, self.base.recipe.indexes)
        inside = list(filter(is_inside, of_the_kind(listed, start or end, end)))
        self._yanked.update((name, release.version) for release in inside if release.yanked)
        versions = [release.version for release in inside]
        if not start:
            return [*versions, end][-_RELEASES_OF_A_NEW_PACKAGE:]
        return [*(versions if start < end else reversed(versions)), end]

    def _range(
        self,
        name: str,
        low: Version | None,
        high: Version | None,
        cap: Version | None,
        keeps_downgrades: bool,
    ) -> str:
        if not high:
            return f"{name}>={low and low.public}"
        is_downgrade = low and high < low
        # A resolver takes a yanked release, or an earlier build, only if it is asked for by name.
        if cap and (is_downgrade or (name, cap) in self._yanked or has_build(cap)):
            return f"{name}=={cap}"
        if low and is_downgrade:
            return f"{name}=={high}" if keeps_downgrades else f"{name}>={high.public}"
        if (cap or high) == low:
            return f"{name}=={low}"
        return f"{name}<={(cap or high).public}" + (f",>={low.public}" if low else "")

    def _installable(self, limits: Sequence[str]) -> Lock | None:
        """Resolve without the releases that fail to build, which uv does not pass over itself."""
        while True:
            without = [f"{pin.name}!={pin.version}" for pin in self.uninstallable]
            try:
                return self.newest([*limits, *without])
            except Broken as error:
                if not (pin := failed_release(error.reason)) or pin in self.uninstallable:
                    return None
                self.uninstallable[pin] = None

    def _released(self, resolved: Lock) -> Lock:
        """Keep what a cell must name. The recipe supplies the project and the system's packages."""
        addressed = (pin for pin in self.good.pins.values() if pin.origin is Origin.ADDRESS)
        return resolved.released().plus(pin for pin in addressed if pin.name in resolved.pins)


def _as_many_as_fit(
    kept: list[str], rest: list[str], fits: Callable[[Sequence[str]], bool]
) -> list[str]:
    """Add to the `kept` limits all of the `rest` that still resolve with them."""
    if not rest or fits([*kept, *rest]):
        return [*kept, *rest]
    if len(rest) == 1:
        return kept
    half = len(rest) // 2
    return _as_many_as_fit(_as_many_as_fit(kept, rest[:half], fits), rest[half:], fits)
