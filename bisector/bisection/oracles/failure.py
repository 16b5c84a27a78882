"""The oracle that hunts one hang or crash."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from bisector.bisection.evidence import Doubt, Observation, Reading, Record, Verdict
from bisector.bisection.oracles.base import Oracle
from bisector.bisection.oracles.identity import NOISY_VALUES, Identity, is_near
from bisector.bisection.oracles.matching import telling_part
from bisector.bisection.oracles.pace import Pace
from bisector.model import Case, Outcome, Signature, Trial, by_bug, signature_of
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
        self.described = self._settled = bool((symptom and not self.installs) or pattern)
        self._target: Signature | None = None
        self._pace: Pace | None = None
        self._identity = Identity()
        self._fitting: set[Observation] = set()
        self._matching_tests: set[str] = set()
        self._repeats: dict[object, list[Signature]] = {}

    def hunt(self, signature: Signature) -> None:
        self._target, self._settled = signature, True

    def settle(self) -> None:
        self._settled = True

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

    def _matches(self, seen: Observation) -> bool:
        if not (pattern := self._pattern):
            return True
        trial = seen.trial
        named = [s for s in _signatures(trial) if pattern.search(s.title) or pattern.search(s.test)]
        texts = (telling_part(text, trial) for text in (seen.read_log(), trial.stack or ""))
        if matches := bool(named) or any(map(pattern.search, texts)):
            self._matching_tests.update(s.test for s in named or _signatures(trial))
        return matches

    def failures(self, record: Record) -> list[Trial]:
        """Those that fit the user's description, whichever bug they are."""
        return [s.trial for s in record.seen if s in self._fitting and self._stands(s.trial)]

    def by_bug(self, trials: Iterable[Trial]) -> dict[Signature, list[Trial]]:
        return by_bug(trials, self._identity.same)

    def judge(self, seen: Observation) -> Verdict:
        trial, tests = seen.trial, self._hunted_tests()
        if trial.outcome is Outcome.PASS:
            return Verdict.SKIP if self._skipped(trial) else Verdict.GOOD
        if not self._stands(trial):
            return Verdict.UNDECIDED
        if self._is_ours(seen):
            return Verdict.BAD if self._is_final(trial) else Verdict.LIKELY_BAD
        # Another failure may hide ours, unless the test that shows ours ran and passed.
        moved = self._target and is_near(self._target, signature_of(trial))
        if tests and not moved and all(test_key(test) in trial.passed_tests for test in tests):
            return Verdict.GOOD
        return Verdict.SKIP if self._is_final(trial) else Verdict.UNDECIDED

    def title(self, trial: Trial) -> str:
        ours = (
            s
            for s in _signatures(trial)
            if self._is_target(s) or (self._pattern and self._pattern.search(s.title))
        )
        return next(ours, signature_of(trial)).title

    def contrast(self, trial: Trial) -> str:
        if not trial.signature:
            return f"{' and '.join(self._skipped(trial))} is skipped"
        near = self._target and self._target.title == trial.signature.title
        marks = (
            self._identity.differences(self._target, trial.signature)
            if self._target and near
            else ()
        )
        return ", ".join([trial.signature.title, *marks])

    def looks_bad(self, record: Record) -> bool:
        return super().looks_bad(record) if self._settled else bool(self.failures(record))

    def study(self, records: Mapping[int, Record], last: int) -> int | None:
        ran = [i for i, record in records.items() if any(not t.untested for t in record.trials)]
        top = max(ran, default=0)
        if not self._settled:
            blocked = all(index in records for index in range(top, last + 1))
            # Until the bad end has had its say, a failure at the good end is not the one we hunt.
            learning = top > 0 and (blocked or top > min(ran) or last in records)
            self._target = self._commonest(self.failures(records[top])) if learning else None
        if self._target and ran:
            failed = (trial for record in records.values() for trial in record.trials)
            if self.needs_repeat(records[top], failed) or self._is_hearsay(records, top):
                return top
        return None

    def _is_hearsay(self, records: Mapping[int, Record], top: int) -> bool:
        """What the bad end did once may have been an outage. It must do it again, after a pass."""
        end = self.read(records[top])
        if (
            self._settled
            or end.passes
            or end.record.obstacle
            or len(end.judged) >= _MOST_AT_THE_END
        ):
            return False
        ours = [seen for seen, verdict in end.judged if verdict.is_bad]
        if any(Doubt.EARLIER_RUN in seen.doubts for seen in ours[1:]):
            return False
        passes = [
            s.order for r in records.values() for s in r.seen if s.trial.outcome is Outcome.PASS
        ]
        since = min((order for order in passes if ours and order > ours[0].order), default=None)
        return since is not None and ours[-1].order < since

    def needs_repeat(self, record: Record, elsewhere: Iterable[Trial]) -> bool:
        """Whether like failures differ in a part that repeats of this record may show to vary."""
        own = [signature_of(trial) for trial in self.failures(record)]
        if (
            record.obstacle
            or not own
            or len(own) >= NOISY_VALUES
            or len(record.seen) > 20 * len(own)
        ):
            return False
        if own[1:] and self._identity.same(*own[:2]):
            return False
        others = (trial.signature for trial in elsewhere if trial.signature and not trial.untested)
        return any(
            is_near(own[0], other) and not self._identity.same(own[0], other) for other in others
        )

    def remarks(self, readings: Sequence[Reading]) -> Iterator[str]:
        passes = [
            seen for r in readings[-1:] for seen, verdict in r.judged if verdict is Verdict.GOOD
        ]
        pattern = self._pattern
        if (
            pattern
            and not self._fitting
            and any(pattern.search(telling_part(s.read_log(), s.trial)) for s in passes[:3])
        ):
            yield (
                "--match matches only trials that pass, and a pass is never the failure. To hunt a "
                "warning, make it fail: add --env PYTHONWARNINGS=error, or give pytest -W error."
            )

    def limits(self, case: Case, record: Record, full: bool) -> Limits | None:
        may_hang = self._target.kind == "hang" if self._target else self._symptom != "crash"
        unfinished = [
            s for s in record.seen if self._stands(s.trial) and not self._is_final(s.trial)
        ]
        # A trial that was cut short somewhere else has not shown how it would end.
        elsewhere = (self._target or self.described) and not all(map(self._is_ours, unfinished))
        full = full or not may_hang or bool(elsewhere)
        return self._pace.limits(case, full) if self._pace else None

    def bad_seconds(self, case: Case) -> float:
        limits = self._pace and self._pace.limits(case, full=False)
        hangs = self._target and self._target.kind == "hang"
        return (limits.timeout if limits else case.timeout) if hangs else 0.0

    def _is_target(self, signature: Signature) -> bool:
        return bool(self._target and self._identity.same(self._target, signature))

    def _is_ours(self, seen: Observation) -> bool:
        if self._target:
            return any(map(self._is_target, _signatures(seen.trial)))
        return self.described and seen in self._fitting

    def _hunted_tests(self) -> set[str]:
        """Empty unless the failure belongs to certain tests."""
        target = self._target
        if target and self._identity.is_noisy(target, "test"):
            return set()
        tests = {target.test} if target else self._matching_tests
        return set() if "" in tests else tests

    def _skipped(self, trial: Trial) -> list[str]:
        tests = sorted(self._hunted_tests()) if trial.skipped_tests else []
        places = {test: (test, test.partition("::")[0]) for test in tests}
        return [t for t in tests if any(test_key(p) in trial.skipped_tests for p in places[t])]

    def _stands(self, trial: Trial) -> bool:
        """A trial that was stopped counts only while no pass has come near its time."""
        pace = self._pace
        if trial.cut_short:
            return bool(pace and pace.outlasted_by(trial))
        return trial.outcome is not Outcome.HANG or trial.stuck or not pace or pace.passed_by(trial)

    def _is_final(self, trial: Trial) -> bool:
        """Slow is not hung: reaching a limit that healthy trials come near shows too little."""
        pace = self._pace
        slow = trial.outcome is Outcome.HANG and pace and not pace.outlasted_by(trial)
        return not trial.cut_short and not (slow and not trial.stuck)

    def _commonest(self, failed: list[Trial]) -> Signature | None:
        """It takes a clear lead to change our mind."""
        # What a trial does in the end outweighs where it was when it was cut short.
        groups = self.by_bug([trial for trial in failed if self._is_final(trial)] or failed)
        if not groups:
            return None
        leader = max(groups, key=lambda known: len(groups[known]))
        held = sum(len(same) for known, same in groups.items() if self._is_target(known))
        return self._target if held and len(groups[leader]) <= held + 1 else leader


def _signatures(trial: Trial) -> tuple[Signature, ...]:
    return signature_of(trial), *trial.later_failures
