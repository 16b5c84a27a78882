"""This oracle hunts one hang or crash."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from bisector.bisection.boundary import Boundary
from bisector.bisection.evidence import Observation, Reading, Record, Taint, Verdict
from bisector.bisection.symptoms.base import Oracle
from bisector.bisection.symptoms.matching import telling_part
from bisector.bisection.symptoms.pace import Pace
from bisector.identity import NOISY_VALUES, Identity, by_bug, same_place
from bisector.model import Case
from bisector.outcomes import Outcome, Signature, Trial, signature_of
from bisector.trials.diagnosis.tested import test_key
from bisector.trials.executor import Limits

_MOST_AT_THE_END = 8


class FailureOracle(Oracle):
    """The failure is the one that the user describes, or else the one at the bad end."""

    def __init__(self, symptom: str | None = None, pattern: re.Pattern[str] | None = None) -> None:
        self._symptom = symptom
        self._pattern = pattern
        self.installs = symptom == Outcome.BROKEN
        # Installs fail in many ways, so the bad end says which one is hunted.
        self.described = bool((symptom and not self.installs) or pattern)
        self._settled = self.described
        self._target: Signature | None = None
        self._rewordings: dict[Signature, list[Signature]] = defaultdict(list)  # by target
        self._pace: Pace | None = None
        self._identity = Identity()
        self._fitting: set[Observation] = set()  # the failures that fit the user's description
        self._matching_tests: set[str] = set()
        self._repeats: dict[object, list[Signature]] = {}

    # Judging trials

    def notice(self, seen: Observation) -> None:
        trial = seen.trial
        if trial.untested:
            return
        if trial.outcome is Outcome.PASS:
            self._pace = (self._pace or Pace()).including(trial)
        elif trial.signature:
            repeats = self._repeats.setdefault((trial.environment, trial.cut_short), [])
            repeats.append(trial.signature)
            self._identity.learn(repeats[-20:])
            if self._symptom in (None, trial.outcome.value) and self._matches(seen):
                self._fitting.add(seen)

    def judge(self, seen: Observation) -> Verdict:
        trial, tests = seen.trial, self._hunted_tests()
        if trial.outcome is Outcome.PASS:
            return Verdict.SKIP if self._skipped(trial) else Verdict.GOOD
        if not self._still_counts(trial):
            return Verdict.UNDECIDED
        if self._is_hunted(seen):
            return Verdict.BAD if self._is_final(trial) else Verdict.LIKELY_BAD
        # Another failure may hide the hunted one, unless the test that shows it ran and passed.
        moved = self._target and same_place(self._target, signature_of(trial))
        if tests and not moved and all(test_key(test) in trial.passed_tests for test in tests):
            return Verdict.GOOD
        return Verdict.SKIP if self._is_final(trial) else Verdict.UNDECIDED

    def title(self, trial: Trial) -> str:
        hunted = (
            s
            for s in _signatures(trial)
            if self._is_target(s) or (self._pattern and self._pattern.search(s.title))
        )
        return next(hunted, signature_of(trial)).title

    def contrast(self, trial: Trial) -> str:
        if not trial.signature:
            return f"{' and '.join(self._skipped(trial))} is skipped"
        parts = [trial.signature.title]
        if self._target and self._target.title == trial.signature.title:
            parts += self._identity.differences(self._target, trial.signature)
        return ", ".join(parts)

    def _matches(self, seen: Observation) -> bool:
        if not (pattern := self._pattern):
            return True
        trial = seen.trial
        named = [s for s in _signatures(trial) if pattern.search(s.title) or pattern.search(s.test)]
        texts = (telling_part(text, trial) for text in (seen.read_log(), trial.stack or ""))
        if matches := bool(named) or any(map(pattern.search, texts)):
            self._matching_tests.update(s.test for s in named or _signatures(trial))
        return matches

    def _wordings(self) -> list[Signature]:
        return [self._target, *self._rewordings[self._target]] if self._target else []

    def _is_target(self, signature: Signature) -> bool:
        return any(self._identity.same(known, signature) for known in self._wordings())

    def _is_hunted(self, seen: Observation) -> bool:
        if self._target:
            return any(map(self._is_target, _signatures(seen.trial)))
        return self.described and seen in self._fitting

    def _hunted_tests(self) -> set[str]:
        """Return the tests that the failure belongs to, if it belongs to certain tests."""
        target = self._target
        if target and self._identity.is_noisy(target, "test"):
            return set()
        tests = {target.test} if target else self._matching_tests
        return set() if "" in tests else tests

    def _skipped(self, trial: Trial) -> list[str]:
        tests = sorted(self._hunted_tests()) if trial.skipped_tests else []
        places = {test: (test, test.partition("::")[0]) for test in tests}
        return [t for t in tests if any(test_key(p) in trial.skipped_tests for p in places[t])]

    def _still_counts(self, trial: Trial) -> bool:
        """Say whether the trial is still evidence.

        A trial that was stopped counts only while no pass has come near its time.
        """
        pace = self._pace
        if trial.cut_short:
            return bool(pace and pace.outlasted_by(trial))
        return trial.outcome is not Outcome.HANG or trial.stuck or not pace or pace.passed_by(trial)

    def _is_final(self, trial: Trial) -> bool:
        """Say whether the trial's verdict is final.

        A trial is not known to hang if healthy trials come near the limit that it reached.
        """
        pace = self._pace
        slow = trial.outcome is Outcome.HANG and pace and not pace.outlasted_by(trial)
        return not trial.cut_short and not (slow and not trial.stuck)

    # Running trials

    def limits(self, record: Record, full: bool) -> Limits | None:
        if not self._pace or not record.cell:
            return None
        may_hang = self._target.kind == "hang" if self._target else self._symptom != "crash"
        unfinished = [
            s for s in record.seen if self._still_counts(s.trial) and not self._is_final(s.trial)
        ]
        # A trial that was cut short somewhere else has not shown how it would end.
        elsewhere = (self._target or self.described) and not all(map(self._is_hunted, unfinished))
        return self._pace.limits(record.cell.case, full or not may_hang or bool(elsewhere))

    def bad_seconds(self, case: Case) -> float:
        if not self._target or self._target.kind != "hang":
            return 0.0
        limits = self._pace and self._pace.limits(case, full=False)
        return limits.timeout if limits else case.timeout

    # During a search

    def study(self, records: Mapping[int, Record], last: int) -> int | None:
        ran = [i for i, record in records.items() if any(not t.untested for t in record.trials)]
        top = max(ran, default=0)
        if not self._settled:
            blocked = all(index in records for index in range(top, last + 1))
            # Until the bad end has been tried, a failure at the good end is not the hunted one.
            learning = top > 0 and (blocked or top > min(ran) or last in records)
            self._target = self._commonest(self.sightings(records[top])) if learning else None
        if self._target and ran:
            trials = [trial for record in records.values() for trial in record.trials]
            if self.needs_repeat(records[top], trials) or self._needs_second_failure(records, top):
                return top
        return None

    def _commonest(self, failed: list[Trial]) -> Signature | None:
        """Return the commonest failure. Another takes the target's place only with a clear lead."""
        # What a trial does in the end outweighs where it was when it was cut short.
        final = [trial for trial in failed if self._is_final(trial)]
        groups = by_bug(final or failed, self._identity.same)
        if not groups:
            return None
        leader = max(groups, key=lambda known: len(groups[known]))
        held = sum(len(same) for known, same in groups.items() if self._is_target(known))
        return self._target if held and len(groups[leader]) <= held + 1 else leader

    def _needs_second_failure(self, records: Mapping[int, Record], top: int) -> bool:
        """Say whether the bad end must fail again before its failure is trusted.

        One failure at the bad end may be an outage, so it must recur after a pass elsewhere.
        """
        end = self.read(records[top])
        if self._settled or end.passes or end.record.obstacle:
            return False
        hunted = [seen for seen, verdict in end.judged if verdict.is_bad]
        stored_twice = any(Taint.EARLIER_RUN in seen.taints for seen in hunted[1:])
        if not hunted or stored_twice or len(end.judged) >= _MOST_AT_THE_END:
            return False
        later_passes = [
            seen.order
            for record in records.values()
            for seen in record.seen
            if seen.trial.outcome is Outcome.PASS and seen.order > hunted[0].order
        ]
        return bool(later_passes) and hunted[-1].order < min(later_passes)

    def follow_rewording(self, records: Mapping[int, Record]) -> int | None:
        """Learn other wordings of the failure. Return an index if that takes another trial.

        A failure that differs only in its message is the hunted one if nothing passes between. So
        the search looks for the two neighbours between which the message changed. If it meets a
        pass instead, the other wording is an older bug, and stays no evidence.
        """
        while self._target:
            readings = {index: self.read(record) for index, record in records.items()}
            edge = min((index for index, r in readings.items() if r.failures), default=0)
            below = [index for index in sorted(readings, reverse=True) if index < edge]
            nearest = next(
                (i for i in below if readings[i].passes or self._reworded(readings[i])), None
            )
            if nearest is None or readings[nearest].passes:
                break
            if untried := [index for index in range(nearest + 1, edge) if index not in records]:
                return untried[len(untried) // 2]
            self._rewordings[self._target] += self._reworded(readings[nearest])
        return None

    def _reworded(self, reading: Reading) -> list[Signature]:
        """Return the reading's failures that differ from the hunted one only in their message."""
        return [
            signature
            for seen, verdict in reading.judged
            if verdict is Verdict.SKIP and seen in self._fitting
            for signature in _signatures(seen.trial)
            if any(self._identity.differs_only_in_wording(w, signature) for w in self._wordings())
        ]

    def conclude(self, boundary: Boundary) -> Boundary:
        if boundary.located:
            self._settled = True
        elif self._matches_only_passes(list(boundary.readings.values())[-1:]):
            return boundary.noting(
                "--match matches only trials that pass, and a pass is never the failure. To hunt a "
                "warning, make it fail: add --env PYTHONWARNINGS=error, or give pytest -W error."
            )
        return boundary

    def _matches_only_passes(self, readings: Iterable[Reading]) -> bool:
        if not self._pattern or self._fitting:
            return False
        passes = [seen for r in readings for seen, verdict in r.judged if verdict is Verdict.GOOD]
        return any(self._pattern.search(telling_part(s.read_log(), s.trial)) for s in passes[:3])

    # During a scan

    def sightings(self, record: Record) -> list[Trial]:
        """Return the failures that fit the user's description, whichever bug they are."""
        return [s.trial for s in record.seen if s in self._fitting and self._still_counts(s.trial)]

    def targets(self, sightings: Sequence[Trial]) -> dict[Hashable, list[Trial]]:
        return dict(by_bug(sightings, self._identity.same).items())

    def is_severe(self, target: Signature) -> bool:
        return target.kind == "hang" or target.kind.startswith("SIG")

    def hunt(self, target: Signature) -> bool:
        reworded = [each for own in self._rewordings.values() for each in own]
        if not self._rewordings[target] and any(self._identity.same(r, target) for r in reworded):
            return False
        self._target, self._settled = target, True
        return True

    def needs_repeat(self, record: Record, sightings: Sequence[Trial]) -> bool:
        """Say whether repeats of this record may show that two failures are one.

        Similar failures may differ only in a part that varies from trial to trial.
        """
        own = [signature_of(trial) for trial in self.sightings(record)]
        if record.obstacle or not 0 < len(own) < NOISY_VALUES or len(record.seen) > 20 * len(own):
            return False
        if len(own) > 1 and self._identity.same(own[0], own[1]):
            return False
        others = (trial.signature for trial in sightings if trial.signature and not trial.untested)
        return any(
            same_place(own[0], other) and not self._identity.same(own[0], other) for other in others
        )

    def looks_bad(self, record: Record) -> bool:
        return super().looks_bad(record) if self._settled else bool(self.sightings(record))


def _signatures(trial: Trial) -> tuple[Signature, ...]:
    return signature_of(trial), *trial.later_failures
