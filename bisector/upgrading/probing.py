"""Holds what both ways of narrowing share: the axes, the next probe, and the hold at the end."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.version import Version

from bisector.bisection.factors.packages import exact_pins
from bisector.packages.lock import Lock
from bisector.packages.requirement import name_of
from bisector.text import names
from bisector.upgrading.bench import Attempt, Bench
from bisector.upgrading.clues import suspicion
from bisector.upgrading.holds import Hold
from bisector.upgrading.regressions import Regression, judge
from bisector.upgrading.space import Space, failed_release, versions_of
from bisector.upgrading.suspects import Axis, Range, Suspects, design


class Prober:
    def __init__(self, space: Space, bench: Bench, held_before: Collection[str] = ()) -> None:
        self.space = space
        self.bench = bench
        self._held_before = held_before

    def attempt(self, lock: Lock, label: str) -> Attempt:
        return self.bench.attempt(lock, self.space.cell(lock), label)

    def forced(self, lock: Lock, label: str) -> Attempt:
        """Return an attempt that installs the lock even if its packages exclude each other."""
        cell = self.space.cell(lock)
        cell = replace(cell, recipe=replace(cell.recipe, forced=exact_pins(lock)))
        return self.bench.attempt(lock, cell, label, is_forced=True)

    def axes(self, low: Lock, high: Lock) -> list[Axis]:
        """Return an axis for each package that `high` has at another version than `low`."""
        lows = versions_of(low)
        return [
            Axis(name, lows.get(name), tuple(self.space.releases(name, lows.get(name), version)))
            for name, version in versions_of(high).items()
            if version != lows.get(name)
        ]

    def weights(
        self, regression: Regression, failing: Attempt, axes: Sequence[Axis]
    ) -> dict[str, float]:
        return suspicion(regression, failing, [axis.name for axis in axes], self._held_before)

    def splitting(
        self,
        questions: Sequence[Suspects],
        low: Lock,
        high: Lock,
        is_new: Callable[[Attempt], bool],
    ) -> Attempt | None:
        """Return a new environment that tells some suspects apart, if one can be resolved."""

        def proposals() -> Iterator[dict[str, Version]]:
            yield design(questions)
            for suspects in questions:
                yield design([suspects])
                yield from suspects.single_caps()

        for caps in proposals():
            attempt = self.capped(low, high, caps)
            versions = versions_of(attempt.lock) if attempt and is_new(attempt) else None
            if versions and any(each.is_split_by(versions) for each in questions):
                return attempt
        return None

    def capped(self, low: Lock, high: Lock, caps: Mapping[str, Version]) -> Attempt | None:
        if not caps or not (lock := self.space.between(low, high, caps)):
            return None
        return self.attempt(lock, names([f"{n} {lock.label(n) or 'absent'}" for n in caps], 4))

    def judge(self, attempt: Attempt, regressions: Sequence[Regression]) -> None:
        """Try an environment. If a release of it does not install, later probes leave that out."""
        judge(self.bench, attempt, regressions)
        if pin := failed_release(attempt.obstacle or ""):
            self.space.uninstallable[pin] = None


def leader(suspects: Suspects, failing: Attempt) -> Range:
    """Return the package to hold, of those that no environment tells apart.

    That is the one that chooses the others' versions, as pydantic does for its core.
    """
    requires = failing.environment.requires if failing.environment else {}
    asked = {name_of(line) for name in suspects.ranges for line in requires.get(name, ())}
    ranges = suspects.ranges.values()
    return min(ranges, key=lambda e: (not e.axis.version(e.passed), e.axis.name in asked))


def hold_for(found: Range, regression: Regression) -> Hold:
    bad = found.axis.version(found.failed)
    assert bad
    return Hold(found.axis.name, found.axis.version(found.passed), bad, [regression])
