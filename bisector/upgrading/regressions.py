"""Defines a test that the upgrade breaks, and judges other environments by it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

from bisector.identity import Identity, same_place, same_title
from bisector.outcomes import Signature
from bisector.upgrading.bench import WHOLE, Attempt, Bench
from bisector.upgrading.readings import Reading, State

ALWAYS, NEVER = 0.99, 0.005  # no trial is quite sure
# An environment is judged once one side explains its trials this many times better.
_ODDS = 50
_MOST_TRIALS = 100


class Verdict(Enum):
    GOOD = "the test does not fail"
    BAD = "it fails in the same way"
    OTHER = "it fails in another way"
    HIDDEN = "it could not run"


@dataclass(frozen=True, eq=False)
class Regression:
    signature: Signature  # it names the test
    identity: Identity
    rate: float = ALWAYS  # at which it fails where the cause is
    rate_before: float = NEVER
    can_run_apart: bool = False  # it was seen to do the same without the rest of the suite

    @property
    def test(self) -> str:
        return self.signature.test

    @property
    def is_steady(self) -> bool:
        return (self.rate, self.rate_before) == (ALWAYS, NEVER)

    def is_same(self, other: Signature) -> bool:
        """Say whether a failure of the test is this one. Releases often reword a message."""
        own = self.signature
        alike = same_title(own, other) or same_place(own, other)
        return alike and not any(self.identity.differences(own, other))

    def counts(self, reading: Reading) -> bool:
        return not reading.selection or (self.can_run_apart and self.test in reading.selection)

    def read(self, reading: Reading) -> Verdict:
        if failure := reading.failure(self.signature):
            return Verdict.BAD if self.is_same(failure) else Verdict.OTHER
        return Verdict.HIDDEN if reading.state(self.signature) is State.HIDDEN else Verdict.GOOD

    def verdict(self, attempt: Attempt) -> Verdict | None:
        """Judge an environment by its trials so far. Return None if it needs more."""
        if attempt.obstacle:
            return Verdict.HIDDEN
        seen = [self.read(reading) for reading in attempt.readings if self.counts(reading)]
        passes, same, other = map(seen.count, (Verdict.GOOD, Verdict.BAD, Verdict.OTHER))
        if not passes + same + other:
            return Verdict.HIDDEN if seen else None
        evidence = (same + other) * math.log(self.rate / self.rate_before)
        evidence += passes * math.log((1 - self.rate) / (1 - self.rate_before))
        if abs(evidence) < math.log(_ODDS) and len(seen) < _MOST_TRIALS:
            return None
        return Verdict.GOOD if evidence < 0 else Verdict.BAD if same else Verdict.OTHER


class Obstacle(Regression):
    """Stands for an environment that cannot be installed or started, for no reason it names."""

    def verdict(self, attempt: Attempt) -> Verdict | None:
        return Verdict.BAD if attempt.obstacle else Verdict.GOOD if attempt.readings else None


def selection_for(regressions: Iterable[Regression]) -> frozenset[str]:
    """Return the tests to run for these regressions, or `WHOLE` if one needs the whole suite."""
    listed = list(regressions)
    is_enough = all(each.can_run_apart for each in listed)
    return frozenset(each.test for each in listed) if is_enough else WHOLE


def judge(bench: Bench, attempt: Attempt, regressions: Sequence[Regression]) -> None:
    """Run trials there until each of the regressions has a verdict."""
    while open_ones := [each for each in regressions if not each.verdict(attempt)]:
        bench.run(attempt, selection_for(open_ones))
