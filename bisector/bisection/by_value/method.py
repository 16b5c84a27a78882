"""Turns trials into answers by the values that they measure."""

from typing import TYPE_CHECKING

from bisector.bisection.boundary import Boundary, Episode, Query
from bisector.bisection.by_rate.method import RateMethod
from bisector.bisection.by_value.measurements import (
    NothingToMeasure,
    PairedMeasurements,
    PathMeasurements,
    StartAgain,
)
from bisector.bisection.by_value.search import ValueSearch
from bisector.bisection.candidates import Candidate
from bisector.bisection.loop import OutOfTrials, Search
from bisector.bisection.search.stalls import Stalls
from bisector.bisection.symptoms.measures import Measure
from bisector.outcomes import Trial

if TYPE_CHECKING:
    from bisector.bisection.bisector import Bisector

_LEAD, _MOST_VOTES = 3, 15
# A pair that is this many times the noise away from the middle of the step counts twice.
_CLEAR = 3


class ValueMethod:
    def __init__(self, bisector: "Bisector") -> None:
        assert isinstance(bisector.oracle, Measure)
        self.bisector = bisector
        self.measure = bisector.oracle
        self.shared = PairedMeasurements(self.measure)
        self.first_step: float | None = None  # the size of the first that was found
        self._latest_step: tuple[Candidate, float] | None = None  # its good side, and its size
        self._by_rate: RateMethod | None = None  # takes over once the change is known to be stalls

    def found(self, good_side: Candidate, size: float) -> None:
        self.first_step = self.first_step or size
        self._latest_step = good_side, size

    def boundary(self, query: Query) -> Search[Boundary]:
        if not self._by_rate and (found := (yield from ValueSearch(self, query).between_ends())):
            return found
        assert self._by_rate
        return (yield from self._by_rate.boundary(query))

    def hunt_stalls(self, usual: float, stalls: Stalls) -> None:
        """Count a trial as failed from now on if it is nearer to a stall than to `usual`."""
        scale, sign = self.shared.scale, stalls.sign
        self.measure.sign = sign
        limit = scale.height(usual) * sign + stalls.size / 2
        self.measure.hunt_stalls(lambda value: scale.height(value) * sign > limit, usual)
        self._by_rate = RateMethod(self.bisector)

    def all_boundaries(self, query: Query) -> list[Episode]:
        try:
            episode = self.bisector.loop.run(ValueSearch(self, query).everywhere())
        except OutOfTrials:
            return [Episode(self.bisector.best_so_far())]
        if not episode:
            assert self._by_rate
            return self._by_rate.all_boundaries(query)
        self.bisector.add_stage(episode.came.stage)
        return [episode]

    def looks_bad(self, candidate: Candidate) -> Search[bool]:
        if self._by_rate:
            return (yield from self._by_rate.looks_bad(candidate))
        return bool((yield from self._is_nearer_to_bad(candidate)))

    def remaining_failures(self, candidate: Candidate) -> Search[list[Trial] | None]:
        if self._by_rate:
            return (yield from self._by_rate.remaining_failures(candidate))
        is_bad = yield from self._is_nearer_to_bad(candidate)
        reading = self.bisector.read(candidate)
        if is_bad is None:
            return [trial for trial in reading.others if trial.failed] or None
        return reading.passed[-1:] if is_bad else []

    def _is_nearer_to_bad(self, candidate: Candidate) -> Search[bool | None]:
        """Compare a candidate with the good side of the latest step. Return None if that fails."""
        if not self._latest_step:
            return None
        good, size = self._latest_step
        if self.bisector.record(good) is self.bisector.record(candidate):
            return False
        path, span = [good, candidate], (0, 1)
        measured = PathMeasurements(self.bisector, self.shared, path, False, lambda doing: None)
        try:
            while (yield from measured.usable(0)) and (yield from measured.usable(1)):
                if (exact := measured.exact_change(span)) is not None:
                    return self.measure.sign * exact > size / 2
                margins = [self.measure.sign * v - size / 2 for v in measured.pairs.get(span, ())]
                lead = sum(self._vote(margin) for margin in margins)
                if abs(lead) >= _LEAD or len(margins) >= _MOST_VOTES:
                    return lead > 0
                yield from measured.take(span)
        except (StartAgain, NothingToMeasure):
            pass
        return None

    def _vote(self, margin: float) -> int:
        weight = 2 if abs(margin) > _CLEAR * self.shared.noise else 1
        return weight if margin > 0 else -weight
