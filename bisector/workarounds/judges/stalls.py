"""Judges a slowdown or a growth that only some runs show."""

from bisector.bisection.evidence import Observation, Record
from bisector.bisection.loop import Search
from bisector.bisection.symptoms.measures import Measure
from bisector.findings import Finding
from bisector.trials.executor import Limits
from bisector.workarounds.bench import Bench
from bisector.workarounds.judges.base import Look, has_passed_wholly
from bisector.workarounds.judges.by_rate import RateJudge


class StallJudge(RateJudge):
    def __init__(self, bench: Bench, good: Record, measure: Measure, finding: Finding) -> None:
        super().__init__(bench)
        assert finding.symptom
        self.good, self.kind = good, finding.symptom.kind
        self._measure, self._finding = measure, finding

    def limits(self, record: Record) -> Limits:
        return self._measure.limits(record, full=True)

    def learn(self, most_trials: int) -> Search[bool]:
        if not (yield from super().learn(most_trials)):
            return False
        stalled = (s for s in self.bench.uncured.seen if self.classify(s) is Look.SAME)
        self.title, self.example = self._finding.signature, next(stalled).trial
        return True

    def classify(self, seen: Observation) -> Look | None:
        trial = seen.trial
        value = self._measure.value(seen)
        if self._finding.measure == "wall time":
            value = trial.seconds - trial.starved_seconds
        if not has_passed_wholly(trial) or value is None:
            return Look.OTHER
        step = self._finding.steps[0]
        if abs(value - float(step.before)) < abs(value - float(step.after)):
            return Look.WORKS
        # An environment's first trial may only have been filling its caches.
        return None if self.bench.is_first_in_its_environment(trial) else Look.SAME
