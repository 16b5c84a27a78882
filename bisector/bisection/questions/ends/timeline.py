"""Makes an environment as it would have been at another time, from wheels alone."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

from packaging.version import Version

from bisector.bisection.bisector import Bisector
from bisector.bisection.candidates import Candidate, Kind
from bisector.bisection.factors.packages import exact_pins, package_values, without_listed
from bisector.bisection.factors.pythons import PYTHON, python_of
from bisector.errors import CannotRun
from bisector.model import Cell
from bisector.packages.compatibility import WHEEL, support
from bisector.packages.conda.specs import PYTHON as CONDA_PYTHON
from bisector.packages.index import Release, find_release, of_the_kind, timestamp
from bisector.packages.lock import Origin
from bisector.packages.requirement import name_of
from bisector.threads import run_all

BEFORE = "the packages from before "  # how the label of a past candidate starts
_LOOKUPS = 8  # at once


class Timeline:
    """Moves some packages of a built candidate in time. The others follow only if they must."""

    def __init__(self, bisector: Bisector, end: Candidate, moving: Collection[str]) -> None:
        cell, environment = bisector.record(end).cell, bisector.record(end).environment
        assert cell and environment
        self._bisector = bisector
        self._end = end
        self._cell = cell
        self.python = Version(environment.python.rstrip("+"))
        self._releases: dict[str, list[Release]] = {}  # up to the installed one, oldest first
        pins = (end.lock.pins.get(name) for name in moving)
        self._moving = {
            pin.name: pin.version
            for pin in pins
            if pin and pin.version and pin.origin in (Origin.INDEX, Origin.CONDA)
            if pin.name != CONDA_PYTHON
        }
        with bisector.listener.working("looking up older releases"):
            run_all([partial(self._look_up, name) for name in self._moving], _LOOKUPS)
        # Just before each of these, some package was a release older.
        self.moments = sorted({r.uploads[0] for own in self._releases.values() for r in own[1:]})

    def _look_up(self, name: str) -> None:
        installed = self._moving[name]
        package, indexes = self._end.lock.pins[name].package, self._cell.recipe.indexes
        listed = self._bisector.subject.listings.releases(package, indexes)
        own = find_release(listed, installed)
        listed = of_the_kind(listed, installed) or list(filter(None, [own]))
        # A later release on an older line is no part of this environment's past.
        latest = own.uploads[0] if own and own.uploads else datetime.now(UTC)
        self._releases[name] = [
            release
            for release in listed
            if release.uploads
            and release.uploads[0] <= latest
            and release.version <= installed
            and (release.version == installed or self._is_easy(release))
        ]

    def _is_easy(self, release: Release) -> bool:
        """Say whether a release is an ordinary one, and needs no compiler."""
        version = release.version
        is_ordinary = not release.yanked and not version.is_prerelease
        has_wheel = support(release, self.python.minor) == WHEEL
        return is_ordinary and has_wheel

    def nearest(self, back: timedelta) -> datetime:
        """Return the moment that stands for this long before the newest release."""
        due = self.moments[-1] - back
        return min(moment for moment in self.moments if moment >= due)

    def before(self, moment: datetime) -> Candidate | None:
        """Return the candidate of just before a moment, or None if it does not resolve."""
        limits, unchanged = [], []
        for name, releases in self._releases.items():
            old_enough = [release for release in releases if release.uploads[0] < moment]
            newest = (old_enough or releases[:1])[-1:]
            if not newest or newest[0].version == self._moving[name]:
                unchanged.append(name)
            elif not old_enough:
                limits.append(f"{name}=={newest[0].version}")  # the oldest that has a wheel
            else:
                limits.append(f"{name}>={releases[0].plain},<={newest[0].plain}")
        label = BEFORE + timestamp(moment)[:10]
        moved = self._moving.keys() - unchanged
        return self._resolved(self._cell, moved, limits, timestamp(moment), label)

    def newest(self) -> Candidate | None:
        return self._resolved(self._cell, self._moving, (), None, "the newest packages")

    def on_python(self, version: str) -> Candidate | None:
        if CONDA_PYTHON in self._end.lock.pins:
            limit = f"{CONDA_PYTHON}={version}"
            return self._resolved(self._cell, [CONDA_PYTHON], [limit], None, f"Python {version}")
        recipe = replace(self._cell.recipe, python=(version,), python_provider=None)
        cell = replace(self._cell, recipe=recipe, python=version)
        return self._resolved(cell, (), (), None, f"Python {version}")

    def _resolved(
        self,
        cell: Cell,
        moved: Collection[str],
        limits: Sequence[str],
        cutoff: str | None,
        label: str,
    ) -> Candidate | None:
        end = self._end
        own = end.lock.without(end.of_kind(Kind.RELEASE))
        exact = exact_pins(own)
        recipe = without_listed(cell.recipe, own.pins)
        wanted = [name_of(line) if line in exact else line for line in own.requirements]
        recipe = replace(
            recipe,
            deps="release-date" if cutoff else "latest",
            cutoff=cutoff,
            requirements=(*recipe.requirements, *wanted, *limits),
            constraints=tuple(line for line in recipe.constraints if name_of(line) not in moved),
            preferred=exact_pins(own.without(moved)),
            forced=tuple(line for line in recipe.forced if name_of(line) not in moved),
        )
        # Where the other packages leave no room, the limits hold against theirs.
        for forced in (recipe.forced, (*recipe.forced, *limits)):
            try:
                with self._bisector.listener.working(f"resolving {label}"):
                    asked = replace(cell, recipe=replace(recipe, forced=forced))
                    lock = self._bisector.executor.resolve(asked)
            except CannotRun:
                continue
            packages = lock.released().without(end.of_kind(Kind.RELEASE))
            self._bisector.factors.packages.remember(packages)
            if forced != recipe.forced:
                self._bisector.factors.packages.ends_conflict = True
            released = package_values(own.released())
            candidate = end.having({**dict.fromkeys(released), **package_values(packages)})
            if cell is not self._cell and lock.python:
                candidate = candidate.having({PYTHON: python_of(cell, lock.python)})
            return candidate.labelled(label, label)
        return None
