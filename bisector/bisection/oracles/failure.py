"""The oracle that hunts one hang or crash."""

import re
from collections.abc import Mapping

from bisector.bisection.evidence import Observation, Record, Verdict
from bisector.bisection.oracles.base import Oracle
from bisector.bisection.oracles.pace import Pace
from bisector.model import Case, Outcome, Signature, Trial, by_bug, signature_of
from bisector.trials.executor import Cut


class FailureOracle(Oracle):
    """The failure is the one that the user describes, or else the one at the bad end."""

    def __init__(self, symptom: str | None = None, pattern: re.Pattern[str] | None = None) -> None:
        self._symptom = symptom
        self._pattern = pattern
        self.described = self._settled = bool(symptom or pattern)
        self._target: Signature | None = None
        self._pace: Pace | None = None
        self._fitting: set[Observation] = set()

    def hunt(self, signature: Signature) -> None:
        self._target, self._settled = signature, True

    def settle(self) -> None:
        self._settled = True

    def notice(self, seen: Observation) -> None:
        trial = seen.trial
        if trial.outcome is Outcome.PASS:
            self._pace = (self._pace or Pace()).including(trial)
        elif trial.signature and self._symptom in (None, trial.outcome.value):
            texts = (
                (trial.signature.title, seen.read_log(), trial.stack or "") if self._pattern else ()
            )
            if not self._pattern or any(map(self._pattern.search, texts)):
                self._fitting.add(seen)

    def failures(self, record: Record) -> list[Trial]:
        """Those that fit the user's description, whichever bug they are."""
        return [s.trial for s in record.seen if s in self._fitting and self._stands(s.trial)]

    def judge(self, seen: Observation) -> Verdict:
        trial = seen.trial
        if trial.outcome is Outcome.PASS:
            return Verdict.GOOD
        if not self._stands(trial):
            return Verdict.UNDECIDED
        if self._is_ours(seen):
            return Verdict.LIKELY_BAD if trial.cut_short else Verdict.BAD
        # Another failure may hide ours, so it is evidence for neither side.
        return Verdict.UNDECIDED if trial.cut_short else Verdict.SKIP

    def looks_bad(self, record: Record) -> bool:
        return super().looks_bad(record) if self._settled else bool(self.failures(record))

    def study(self, records: Mapping[int, Record], last: int) -> int | None:
        if self._settled:
            return None
        ran = [index for index, record in records.items() if record.trials]
        top = max(ran, default=0)
        blocked = all(index in records for index in range(top, last + 1))
        # Until the bad end has had its say, a failure at the good end is not the one we hunt.
        learning = top > 0 and (blocked or top > min(ran) or last in records)
        self._target = self._commonest(self.failures(records[top])) if learning else None
        # Only the bad end can say whether a failure at the good end is the one we hunt.
        return (
            last if 0 in records and last not in records and self.read(records[0]).others else None
        )

    def limits(self, case: Case, record: Record) -> Cut | None:
        may_hang = self._target.kind == "hang" if self._target else self._symptom != "crash"
        cut = [s for s in record.seen if s.trial.cut_short and self._stands(s.trial)]
        # A trial that was cut short somewhere else has not shown how it would end.
        elsewhere = (self._target or self.described) and not all(map(self._is_ours, cut))
        return self._pace.cut(case) if self._pace and may_hang and not elsewhere else None

    def bad_seconds(self, case: Case) -> float:
        cut = self._pace and self._pace.cut(case)
        hangs = self._target and self._target.kind == "hang"
        return (cut.timeout if cut else case.timeout) if hangs else 0.0

    def _is_ours(self, seen: Observation) -> bool:
        if self._target:
            return self._target.matches(signature_of(seen.trial))
        return self.described and seen in self._fitting

    def _stands(self, trial: Trial) -> bool:
        """A trial that was cut short counts only while no pass has come near its time."""
        return not trial.cut_short or bool(self._pace and self._pace.outlasted_by(trial))

    def _commonest(self, failed: list[Trial]) -> Signature | None:
        """It takes a clear lead to change our mind."""
        # What a trial does in the end outweighs where it was when it was cut short.
        groups = by_bug([trial for trial in failed if not trial.cut_short] or failed)
        if not groups:
            return None
        leader, before = max(groups, key=lambda known: len(groups[known])), self._target
        held = sum(len(same) for known, same in groups.items() if before and before.matches(known))
        return before if held and len(groups[leader]) <= held + 1 else leader
