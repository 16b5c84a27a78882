"""Judges a time, a memory peak or a printed number. A cure comes back to near the good side."""

import math

from bisector.bisection.by_value.scale import Scale
from bisector.bisection.evidence import Observation, Record
from bisector.bisection.loop import Search
from bisector.bisection.search.paired import center, evidence
from bisector.bisection.symptoms.measures import Measure, Pair
from bisector.trials.executor import Limits
from bisector.workarounds.bench import Bench
from bisector.workarounds.judges.base import Judge, Look, has_passed_wholly
from bisector.workarounds.luck import cured_goes_first
from bisector.workarounds.record import Tally

# As shares of the gap between the two sides: what a cure wins back, and what its proof must show.
_WON_BACK, _PROVEN = 0.75, 0.5
_LEAST_PAIRS, _MOST_PAIRS = 5, 60
_GAP_EVIDENCE = 20


class ValueJudge(Judge):
    good: Record

    def __init__(self, bench: Bench, good: Record, measure: Measure, kind: str) -> None:
        super().__init__(bench)
        self.good, self.kind = good, kind
        self._measure = measure
        self._scale = Scale(())
        self._gap = 0.0  # from the good side to the uncured one
        self._looks: dict[Record, Look] = {}

    def limits(self, record: Record) -> Limits:
        return self._measure.limits(record, full=True)

    def learn(self, most_trials: int) -> Search[bool]:
        measure, uncured = self._measure, self.bench.uncured
        pairs: list[Pair] = []
        while len(pairs) < _MOST_PAIRS:
            if not (pair := (yield from self._pair(self.good, uncured, len(pairs)))):
                return False
            pairs.append(pair)
            measure.learn(pairs)
            self._scale = Scale([self._value(seen) for each in pairs for seen in each])
            rises = list(map(self._rise, pairs))
            self._gap = center(rises)
            sign = measure.sign or int(math.copysign(1, self._gap))
            shows = evidence([sign * rise for rise in rises], measure.floor) >= _GAP_EVIDENCE
            if shows and len(pairs) >= _LEAST_PAIRS:
                measure.sign = sign
                self.title, self.example = measure.bad_title, pair[1].trial
                return True
        return False

    def shows(self, control: Record) -> Search[bool]:
        """Say whether the control still differs from the good side."""
        return (yield from self._vote(self.good, control)) is Look.WORKS

    def look(self, record: Record) -> Search[Look]:
        if record not in self._looks:
            self._looks[record] = yield from self._vote(record, self.bench.control(record))
        return self._looks[record]

    def _vote(self, record: Record, control: Record) -> Search[Look]:
        """Take pairs until one answer leads. Missing a cure is worse than trying to prove none."""
        votes = 0
        for number in range(_MOST_PAIRS):
            if not (pair := (yield from self._pair(record, control, number))):
                return Look.OTHER
            share = self._rise(pair) / self._gap
            if self._is_exact and share > 2 - _WON_BACK:
                return Look.OTHER  # it is yet another result
            votes += 1 if share > _PROVEN else -1
            if abs(votes) >= (1 if self._is_exact else 2):
                break
        return Look.WORKS if votes > 0 else Look.SAME

    def prove(self, record: Record, error_rate: float) -> Search[Tally | None]:
        control, shares = self.bench.control(record), list[float]()
        while len(shares) < _MOST_PAIRS:
            if not (pair := (yield from self._pair(record, control, len(shares), proves=True))):
                return None
            shares.append(self._rise(pair) / self._gap)
            if len(shares) < _LEAST_PAIRS:
                continue
            if center(shares) >= _WON_BACK and evidence(shares, _PROVEN) * error_rate >= 1:
                return Tally(len(shares), len(shares), sum(share > 0 for share in shares))
            if center(shares) < _PROVEN or evidence([-s for s in shares], -_WON_BACK) > 20:
                break
        return None

    @property
    def _is_exact(self) -> bool:
        return self._measure.may_be_exact and not self._measure.floor

    def _pair(
        self, better: Record, worse: Record, number: int, proves: bool = False
    ) -> Search[Pair | None]:
        """Run both back to back. Return None if either gives no value."""
        seen = {}
        for side in (better, worse) if cured_goes_first(number) else (worse, better):
            own = yield from self._measured(side, proves)
            if own and self.bench.is_first_in_its_environment(own.trial):
                own = yield from self._measured(side, proves)  # the first one warmed the caches
            if not own:
                return None
            seen[side] = own
        return seen[better], seen[worse]

    def _measured(self, record: Record, proves: bool) -> Search[Observation | None]:
        seen = yield from self.bench.trial(record, self.limits(record), proves)
        if not seen or not has_passed_wholly(seen.trial):
            return None
        self._measure.notice(seen)
        return None if self._measure.value(seen) is None else seen

    def _value(self, seen: Observation) -> float:
        value = self._measure.value(seen)
        assert value is not None
        return value

    def _rise(self, pair: Pair) -> float:
        before, after = (self._scale.height(self._value(seen)) for seen in pair)
        return after - before
