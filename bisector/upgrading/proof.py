"""Proves each hold in fresh, alternating trials of its last good and its first bad release.

Both sides are the final environment with only that package moved, and with whatever its metadata
moves too. Most often the good side is the final environment itself, so its closing trials serve
every proof.
"""

import math
from collections.abc import Collection
from dataclasses import replace

from bisector.errors import CannotRun
from bisector.outcomes import Signature
from bisector.packages.lock import Pin
from bisector.results.compare import fisher
from bisector.upgrading.bench import WHOLE, Attempt
from bisector.upgrading.holds import Hold
from bisector.upgrading.probing import Prober
from bisector.upgrading.readings import COMMAND, Reading, named
from bisector.upgrading.regressions import Regression, Verdict, selection_for
from bisector.upgrading.space import failed_release

PAIRS = 3  # for a test that always does the same
_SIGNIFICANT = 0.005
_MOST_PAIRS = 150
_MOST_SELECTED = 1000


class Proof:
    def __init__(self, prober: Prober, final: Attempt, hold: Hold) -> None:
        self.hold = hold
        self.holds: bool | None = None  # None until it is decided
        self.pairs: list[tuple[Reading, Reading]] = []  # the good side's trial, then the bad's
        self._prober, self._bench, self._final = prober, prober.bench, final
        self._pin = Pin.parse(f"{hold.name}=={hold.bad}")
        self.good, self.bad = hold.sides or self._resolved_sides()

    def _resolved_sides(self) -> tuple[Attempt, Attempt | None]:
        hold, final = self.hold, self._final
        bad = self._side(final, self._pin)
        if bad and hold.good and not hold.obstacle:
            return self._side(bad, self._pin.at(hold.good)) or final, bad
        return final, bad

    def _side(self, near: Attempt, pin: Pin) -> Attempt | None:
        lock = self._prober.space.near(near.lock, pin)
        return self._prober.attempt(lock, f"{pin.name} {pin.version}") if lock else None

    def step(self, closing: Reading) -> None:
        """Take one more pair of trials. `closing` is the final environment's latest."""
        if self.hold.obstacle:
            self.holds = self._fails_to_install()
            return
        tests = self._selection()
        good = closing if self.good is self._final else self._bench.fresh(self.good, tests)
        bad = good and self.bad and self._bench.fresh(self.bad, tests)
        if not good or not bad:
            self.holds = False
            return
        self.pairs.append((good, bad))
        decisions = [self._decide(each) for each in self.hold.regressions]
        self.holds = True if True in decisions else None if None in decisions else False

    @property
    def regression(self) -> Regression:
        """Return the regression that the proof rests on."""
        return next(each for each in self.hold.regressions if self._decide(each))

    def counts(self, regression: Regression) -> tuple[int, int]:
        """Count the trials in which the test did not pass, on the good side and on the bad."""
        good, bad = (
            sum(regression.read(reading) is not Verdict.GOOD for reading in side)
            for side in zip(*self.pairs, strict=True)
        )
        return good, bad

    def failure(self) -> tuple[Reading, Signature]:
        """Return a trial of the bad side that shows the failure, a whole one if any does."""
        regression = self.regression
        shown = next(bad for _, bad in self.pairs if regression.read(bad) is not Verdict.GOOD)
        own = shown.failure(regression.signature) or next(iter(shown.failures.values()), None)
        return shown, own or regression.signature

    def tests(self, blameless: Collection[str]) -> tuple[str, ...]:
        """Return the tests that the release breaks, but none that has failed only once."""
        readings = [r for attempt in self._bench.attempts.values() for r in attempt.readings]
        repeated = (
            test
            for test in self._newly_failing()
            if test not in blameless and sum(test in reading.failures for reading in readings) > 1
        )
        return named([*repeated, self.failure()[1].test])

    def _newly_failing(self) -> set[str]:
        before = {test for good, _ in self.pairs for test in good.failures}
        return {test for _, bad in self.pairs for test in bad.failures} - before

    def _selection(self) -> frozenset[str]:
        """Choose the whole suite at first, which shows all that the release breaks."""
        own = selection_for(self.hold.regressions)
        if not self.pairs or not own:
            return WHOLE
        return own.union(sorted(self._newly_failing() - {COMMAND})[:_MOST_SELECTED])

    def _decide(self, regression: Regression) -> bool | None:
        (good, bad), pairs = self.counts(regression), len(self.pairs)
        if regression.is_steady and (good, bad) == (0, pairs) and pairs >= PAIRS:
            return True
        if fisher(bad, pairs, good, pairs) <= _SIGNIFICANT:
            return True
        never_fails = not bad and pairs * math.log(1 - regression.rate) < math.log(_SIGNIFICANT)
        always_fails = good == pairs and regression.rate_before**pairs < _SIGNIFICANT**2
        return False if never_fails or always_fails or pairs >= _MOST_PAIRS else None

    def _fails_to_install(self) -> bool:
        """Install the release again, alone and with nothing cached, or else try its whole side."""
        if failed_release(self.hold.obstacle or "") != self._pin:
            return not self.bad or not self._bench.fresh(self.bad)
        base = self._prober.space.base
        recipe = replace(base.recipe, pins=(self._pin.line,), requirements=(), tools=())
        recipe = replace(recipe, projects=(), worktree=None, constraints=(), deps="frozen")
        try:
            return self._bench.log.executor.install(replace(base, recipe=recipe)).trial.failed
        except CannotRun:
            return True
