"""Sorts the tests that fail into those that the upgrade breaks, red ones and flaky ones."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import chain, zip_longest

from bisector.identity import Identity
from bisector.outcomes import Signature
from bisector.results.compare import fisher
from bisector.upgrading.bench import WHOLE, Attempt, Bench, Undecided
from bisector.upgrading.readings import COMMAND, Reading, State
from bisector.upgrading.regressions import ALWAYS, NEVER, Regression

# One failure may take thousands of tests with it. These many stand for the rest, round by round.
MOST_TESTS = 40
_REPEATS = 3  # on each side, for a test that always does the same
_MOST_TRIES_APART = 20  # to see a test do the same without the suite, while that is the quicker
_SIGNIFICANT, _UNREMARKABLE = 0.002, 0.1
# The most trials on each side of a test that fails now and then, by the seconds that one takes.
_MOST_REPEATS = {5.0: 60, 30.0: 30, float("inf"): 12}


class Sort(Enum):
    BROKEN = "the upgrade breaks it"
    RED = "it failed before the upgrade"
    FLAKY = "it fails now and then, and no more often than before"
    DOUBTFUL = "it fails now and then, and was not seen to before"


@dataclass(frozen=True)
class _Side:
    """Counts what one test did in one environment."""

    failed: int
    ran: int

    @staticmethod
    def of(readings: Iterable[Reading], test: Signature, hidden_fails: bool) -> "_Side":
        states = [reading.state(test) for reading in readings]
        hidden = states.count(State.HIDDEN)
        failed = states.count(State.FAILED)
        return (
            _Side(failed + hidden, len(states))
            if hidden_fails
            else _Side(failed, len(states) - hidden)
        )

    @property
    def results(self) -> set[bool]:
        return {*([True] if self.failed else ()), *([False] if self.failed < self.ran else ())}


class _Case:
    """Holds what is known of one test that has failed at either end."""

    def __init__(self, test: Signature, good: Attempt, new: Attempt) -> None:
        self.test = test
        ends = [(good.readings, True), (new.readings, False)]
        apart = [[r for r in readings if test.test in r.selection] for readings, _ in ends]
        whole = [[r for r in readings if not r.selection] for readings, _ in ends]
        spent, saved = (sum(r.trial.seconds for r in each) for each in (apart[1], whole[1][:1]))
        self._has_tried_apart = len(apart[1]) >= (2 if spent > saved else _MOST_TRIES_APART)
        # A test may depend on those before it, so its trials apart count only if they agree.
        self.can_run_apart = test.test != COMMAND and all(
            _Side.of(own, test, hides).results >= _Side.of(among, test, hides).results
            for own, among, (_, hides) in zip(apart, whole, ends, strict=True)
        )
        counted = [[*w, *a] if self.can_run_apart else w for w, a in zip(whole, apart, strict=True)]
        self.readings = counted[1]
        self.before, self.after = (
            _Side.of(counted[0], test, True),
            _Side.of(counted[1], test, False),
        )
        self.is_rechecked = any(reading.is_fresh for reading in counted[0])
        self.tried = min(map(len, counted))

    @property
    def needs_suite(self) -> bool:
        return self.test.test == COMMAND or (not self.can_run_apart and self._has_tried_apart)

    def sort(self) -> Sort | None:
        """Return None if it takes more trials to tell."""
        before, after = self.before, self.after
        if self.tried < _REPEATS:
            return Sort.FLAKY if len(before.results) == len(after.results) == 2 else None
        if not before.failed and after.failed == after.ran:
            return Sort.BROKEN
        chance = fisher(after.failed, after.ran, before.failed, before.ran)
        if chance <= _SIGNIFICANT:
            return Sort.BROKEN
        if after.failed and not self.is_rechecked:
            return None  # an earlier run's trials excuse no failure
        if before.failed == before.ran:
            return Sort.FLAKY if len(after.results) == 2 else Sort.RED
        if before.failed and after.failed < after.ran and chance > _UNREMARKABLE:
            return Sort.FLAKY
        seconds = self.readings[-1].trial.seconds
        most = next(n for limit, n in _MOST_REPEATS.items() if seconds < limit)
        if after.failed <= 1 and self.tried >= most / 3:
            return Sort.FLAKY
        if self.tried < most:
            return None
        is_suspect = (not before.failed and after.failed >= _REPEATS) or after.failed == after.ran
        return Sort.DOUBTFUL if is_suspect else Sort.FLAKY

    def regression(self) -> Regression:
        failures = [(r, own) for r in self.readings if (own := r.failure(self.test))]
        identity = Identity()
        identity.learn(own for _, own in failures)
        reading, signature = failures[0]
        signature = replace(signature, stack=signature.stack or reading.trial.stack or "")
        before, after = self.before, self.after
        # The search may rely on no more failures than these few trials make likely.
        rate = ALWAYS if after.failed == after.ran else 0.8 * after.failed / after.ran
        rate_before = min(before.failed / before.ran, rate / 2) or NEVER
        return Regression(signature, identity, rate, rate_before, self.can_run_apart)


class Triage:
    def __init__(self, bench: Bench, good: Attempt) -> None:
        self.sorted: dict[str, Sort] = {}  # of the tests that blame nobody, and the doubtful ones
        self._bench = bench
        self._good = good

    def regressions(self, new: Attempt) -> list[Regression]:
        """Return tests that the upgrade breaks there, after as many repeats as that takes.

        If there are none, every failure at both ends has been sorted.
        """
        self._bench.ensure(self._good)
        while True:
            cases = [_Case(test, self._good, new) for test in self._failed(new)]
            sorts = {case: case.sort() for case in cases}
            self.sorted |= {c.test.test: s for c, s in sorts.items() if s and s is not Sort.BROKEN}
            broken = [case for case, sort in sorts.items() if sort is Sort.BROKEN]
            unsorted = [case for case, sort in sorts.items() if not sort]
            # What only fails now and then can wait, since a hold may well end it.
            if broken and not any(case.tried < _REPEATS for case in unsorted):
                return [case.regression() for case in _varied(broken)]
            if not unsorted:
                return []
            self._repeat(new, unsorted)

    def _failed(self, new: Attempt) -> list[Signature]:
        readings = [*self._good.whole, *new.whole]
        return list({t: own for r in readings for t, own in r.failures.items()}.values())

    def _repeat(self, new: Attempt, unsorted: Sequence[_Case]) -> None:
        """Run these tests once more at each end."""
        tests = frozenset(case.test.test for case in unsorted)
        if len(tests) > 25 * MOST_TESTS or any(case.needs_suite for case in unsorted):
            tests = WHOLE
        for attempt in (self._good, new):
            self._bench.run(attempt, tests)
            if attempt.obstacle:
                raise Undecided(
                    f"With {attempt.label}, the command cannot run: {attempt.obstacle}."
                )


def _varied(cases: Sequence[_Case]) -> list[_Case]:
    """Choose the tests that stand for all, so that each kind of failure has some."""
    groups = defaultdict(list)
    for case in cases:
        groups[case.test.kind, case.test.place, case.test.owner].append(case)
    return [case for case in chain(*zip_longest(*groups.values())) if case][:MOST_TESTS]
