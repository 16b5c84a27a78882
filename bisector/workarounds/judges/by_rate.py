"""Judges a symptom that each trial either shows or does not."""

from abc import abstractmethod

from bisector.bisection.by_rate.proof import passes_needed
from bisector.bisection.evidence import Observation, Record
from bisector.bisection.loop import Search
from bisector.trials.executor import Limits
from bisector.workarounds.judges.base import Judge, Look
from bisector.workarounds.luck import RateTest, cured_goes_first
from bisector.workarounds.record import Tally

_FAILURES_TO_LEARN = 3
_CHEAP_SECONDS = 15  # trials that add only comfort are taken up to this
_LUCKY_LOOK = 0.15  # how often a useless remedy may get past its first look
_VANISHED = 1e-4  # a run of passes this unlikely means that the failure has gone
# A remedy may only make a steady failure flaky, so a cheap one passes at least this often.
_LEAST_PASSES = 12
_HIDDEN = 0.002  # how often chance may make it seem that a control does not show the symptom
_MOST_PAIRS = 100
_MOST_OTHERS = 5  # of uncured trials in a row that fail in another way


class RateJudge(Judge):
    @abstractmethod
    def classify(self, seen: Observation) -> Look | None:
        """Judge one trial. Return None if it was cut too short to tell."""

    def proof_limits(self, record: Record, cured: Record) -> Limits:
        """Return the limits for a side of the proof of `cured`."""
        return self.limits(record)

    def looks(self, record: Record) -> list[Look]:
        judged = (self.classify(seen) for seen in record.seen if seen.trial.ran)
        return [look for look in judged if look]

    def _failure_rate(self, control: Record) -> float:
        looks = self.looks(control)
        if Look.SAME not in looks:
            return self._failure_rate(self.bench.uncured) if control != self.bench.uncured else 1
        return looks.count(Look.SAME) / len(looks)

    def learn(self, most_trials: int) -> Search[bool]:
        record = self.bench.uncured
        if not (yield from self._until_it_shows(record, most_trials)):
            return False
        for _ in range(most_trials):
            is_costly = sum(trial.seconds for trial in record.trials) > _CHEAP_SECONDS
            if is_costly or self.looks(record).count(Look.SAME) >= _FAILURES_TO_LEARN:
                break
            yield from self.bench.trial(record, self.limits(record))
        return True

    def shows(self, control: Record) -> Search[bool]:
        """Passes count against it only beside failures of the uncured case, which may be flaky."""
        uncured, earlier = self.bench.uncured, self.looks(self.bench.uncured)
        test = RateTest(earlier.count(Look.SAME), len(earlier))
        while not test.is_proven(_HIDDEN) and test.pairs < _MOST_PAIRS:
            before = len(self.looks(control))
            if (yield from self._until_it_shows(control, before + 1)):
                return True
            if len(looks := self.looks(control)) == before:
                return False  # it cannot run, or keeps failing in another way
            if looks[-1] is Look.WORKS:
                seen = yield from self.bench.trial(uncured, self.limits(uncured))
                test.add(bool(seen and self.classify(seen) is Look.SAME))
        return False

    def _until_it_shows(self, record: Record, most_trials: int) -> Search[bool]:
        while Look.SAME not in (looks := self.looks(record)):
            is_hopeless = looks[-_MOST_OTHERS:] == [Look.OTHER] * _MOST_OTHERS
            if record.obstacle or is_hopeless or len(looks) >= most_trials:
                return False
            yield from self.bench.trial(record, self.limits(record))
        return True

    def look(self, record: Record) -> Search[Look]:
        enough = passes_needed(self._failure_rate(self.bench.control(record)), _LUCKY_LOOK)
        while not record.obstacle:
            looks = self.looks(record)
            if failed := [look for look in looks if look is not Look.WORKS]:
                return failed[0]
            if len(looks) >= enough:
                return Look.WORKS
            yield from self.bench.trial(record, self.limits(record))
        return Look.OTHER

    def prove(self, record: Record, error_rate: float) -> Search[Tally | None]:
        control = self.bench.control(record)
        earlier, start = self.looks(control), len(record.trials)
        test = RateTest(earlier.count(Look.SAME), len(earlier))
        rate = min(0.5, self._failure_rate(control) / 2)
        patience, without_failure = passes_needed(rate, _VANISHED), 0
        while not test.is_proven(error_rate):
            looks = {}
            for side in (record, control) if cured_goes_first(test.pairs) else (control, record):
                looks[side] = yield from self._fresh(side, record)
                if side is record and looks[side] is not Look.WORKS:
                    return None
            test.add(looks[control] is Look.SAME)
            without_failure = 0 if looks[control] is Look.SAME else without_failure + 1
            if without_failure >= patience:
                return None
        while len(fresh := record.trials[start:]) < _LEAST_PASSES:
            if sum(trial.seconds for trial in fresh) > _CHEAP_SECONDS:
                break
            if (yield from self._fresh(record, record)) is not Look.WORKS:
                return None
        return Tally(len(fresh), test.pairs, test.failures)

    def _fresh(self, side: Record, cured: Record) -> Search[Look | None]:
        seen = yield from self.bench.trial(side, self.proof_limits(side, cured), proves=True)
        return self.classify(seen) if seen else None
