"""Judges a change of output. A cure prints what the good side does."""

from bisector.bisection.evidence import Observation, Record
from bisector.bisection.loop import Search
from bisector.bisection.symptoms.output import OutputOracle, printed_output
from bisector.bisection.symptoms.texts import PrintedOutput, Reference
from bisector.trials.executor import Limits
from bisector.workarounds.bench import Bench
from bisector.workarounds.judges.base import Look, has_passed_wholly
from bisector.workarounds.judges.by_rate import RateJudge

_GOOD_RUNS = 3


class OutputJudge(RateJudge):
    kind = "output"
    good: Record

    def __init__(self, bench: Bench, good: Record, tolerance: float) -> None:
        super().__init__(bench)
        self.good = good
        self._tolerance = tolerance
        self._reference: Reference | None = None
        self._looks: dict[Observation, Look] = {}

    def limits(self, record: Record) -> Limits:
        return Limits(self.bench.cell.case.timeout, stdout_apart=True)

    def learn(self, most_trials: int) -> Search[bool]:
        runs, uncured = [], self.bench.uncured
        for _ in range(_GOOD_RUNS):
            seen = yield from self.bench.trial(self.good, self.limits(self.good))
            if not seen or not has_passed_wholly(seen.trial):
                return False
            runs.append(self._printed(seen))
            # Time passes between the good runs, so that a clock in the output is seen to vary.
            yield from self.bench.trial(uncured, self.limits(uncured))
        self._reference = Reference(runs, self._tolerance)
        if not (yield from super().learn(most_trials)):
            return False
        self.title = OutputOracle.bad_title
        self.example = next(s.trial for s in uncured.seen if self.classify(s) is Look.SAME)
        return True

    def classify(self, seen: Observation) -> Look:
        assert self._reference
        if not has_passed_wholly(seen.trial):
            return Look.OTHER
        if seen not in self._looks:
            self._reference.learn_versions(printed := self._printed(seen))
            self._looks[seen] = Look.SAME if self._reference.differences(printed) else Look.WORKS
        return self._looks[seen]

    def _printed(self, seen: Observation) -> PrintedOutput:
        return printed_output(seen.read_log(), self.bench.environment_of(seen.trial))
