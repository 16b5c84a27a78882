"""Tells a suite's new failures from those that it has anyway."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum

from bisector.bisection.evidence import Record
from bisector.identity import Identity
from bisector.outcomes import Signature, Trial, signatures_of
from bisector.trials.diagnosis.suites import has_passed, test_key

Failures = Callable[[Trial], Iterable[Signature]]


class Age(IntEnum):
    """Says how a failure of the bad end compares with the candidates before it."""

    NEW = 0  # its test passes there, or passes more often
    UNKNOWN = 1  # its test has neither passed nor failed like this there
    OLD = 2


class TestHistory:
    """Remembers which tests have passed, and which have failed, in any trial."""

    __test__ = False  # pytest would take it for a class of tests

    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._passed: set[str] = set()
        self._failed: dict[str, Signature] = {}
        self._by_test: dict[str, dict[str, Signature]] = {}  # by the trial's id

    def add(self, trial: Trial) -> None:
        self._passed.update(f"{key} " for key in trial.passed_tests.split())
        self._failed |= {own.test: own for own in signatures_of(trial) if own.test}

    def has_ever_passed(self, failure: Signature) -> bool:
        return any(test_key(name) in self._passed for name in (failure.test, failure.position))

    def has_only_old_failures(self, trial: Trial) -> bool:
        """Say whether the trial fails only tests that never pass, and passes one that can fail."""
        if any(not own.test or self.has_ever_passed(own) for own in signatures_of(trial)):
            return False
        return any(has_passed(trial, failure) for failure in self._failed.values())

    def like(self, trial: Trial, failure: Signature) -> Signature | None:
        """Return the trial's failure that is the same bug as this one."""
        candidates: Sequence[Signature] = signatures_of(trial)
        if len(candidates) > 1 and (names := self._names(failure)):
            if trial.id not in self._by_test:
                named = ((name, own) for own in candidates for name in (own.position, own.test))
                self._by_test[trial.id] = dict(named)
            known = self._by_test[trial.id]
            candidates = [known[name] for name in names if name in known]
        return next((own for own in candidates if self._identity.same(failure, own)), None)

    def by_bug(self, trials: Iterable[Trial], failures: Failures) -> dict[Signature, list[Trial]]:
        """Group trials under the first signature of each bug. A trial may show several."""
        groups: dict[Signature, list[Trial]] = {}
        buckets: dict[str, list[Signature]] = defaultdict(list)
        for trial in trials:
            for failure in failures(trial):
                names = self._names(failure) or [""]
                near = [known for name in names for known in buckets[name]]
                known = next((k for k in near if self._identity.same(k, failure)), None)
                for name in () if known else names:
                    buckets[name].append(failure)
                group = groups.setdefault(known or failure, [])
                if not group or group[-1] is not trial:
                    group.append(trial)
        return groups

    def _names(self, failure: Signature) -> list[str]:
        """Return the id and position of the failure's test, unless it strikes in any test."""
        is_noisy = self._identity.is_noisy(failure, "test")
        return [] if is_noisy else list(filter(None, (failure.test, failure.position)))

    def earlier_rate(self, failure: Signature, earlier: Iterable[Record]) -> float | None:
        """Return how often the failure shows in the first record that says, if any does."""
        for record in earlier:
            trials = [trial for trial in record.trials if not trial.untested]
            if self._names(failure):
                telling = [t for t in trials if has_passed(t, failure) or self.like(t, failure)]
            else:
                telling = [trial for trial in trials if trial.passed_tests]
            if telling:
                return sum(bool(self.like(trial, failure)) for trial in telling) / len(telling)
        return None

    def rank(
        self, failure: Signature, times: int, trials: int, earlier: Iterable[Record]
    ) -> tuple[Age, float]:
        """Return a failure's age, and by how many trials it exceeds its earlier rate."""
        rate = self.earlier_rate(failure, earlier)
        if rate is None:
            return Age.UNKNOWN, times
        return (Age.NEW, times - rate * trials) if times > rate * trials else (Age.OLD, times)

    def distinct(self, groups: dict[Signature, list[Trial]]) -> dict[Signature, list[Trial]]:
        """Keep one of the tests that fail together, and none that never passes if another does."""
        any_passes = any(map(self.has_ever_passed, groups))
        kept: dict[object, Signature] = {}
        for failure, trials in groups.items():
            if not failure.test:
                kept[failure] = failure
            elif self.has_ever_passed(failure) or not any_passes:
                kept.setdefault(frozenset(trial.environment for trial in trials), failure)
        return {failure: groups[failure] for failure in kept.values()}
