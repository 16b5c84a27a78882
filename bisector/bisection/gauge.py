"""Fresh pairs of trials, as relative changes of a measured value."""

import math
from collections.abc import Callable, Collection, Sequence

from bisector.bisection.candidates import Candidate
from bisector.bisection.evidence import Observation, Record, Verdict
from bisector.bisection.oracles.measures import Measure, Pair
from bisector.bisection.sampler import Sampler
from bisector.bisection.search.changes import Span
from bisector.model import Outcome

# Far beyond any change between two finite values.
_OFF_THE_SCALE = 1e6
_COSTLY_SECONDS = 300
_TRIES = 3  # of a candidate that has not given a value yet
_MOST_UNUSABLE = 12  # before any has given one


class Stopped(Exception):
    """No more trials may run, or no more are worth running."""


class Lost(Exception):
    """A candidate that gave values no longer does."""


class Scale:
    """Ratios where the ends are positive, and else differences as shares of the larger end."""

    def __init__(self, ends: Sequence[float]) -> None:
        finite = [value for value in ends if math.isfinite(value)]
        self.is_ratio = all(value > 0 for value in finite)
        self._unit = max(map(abs, finite), default=0.0) or 1.0

    def height(self, value: float) -> float:
        if not math.isfinite(value):
            return _OFF_THE_SCALE * (1 if math.isnan(value) else math.copysign(2, value))
        if not self.is_ratio:
            return value / self._unit
        if value <= 0:
            return -_OFF_THE_SCALE
        near = 0.5 < value / self._unit < 2  # where the last digit may be all that differs
        return (
            math.log1p((value - self._unit) / self._unit)
            if near
            else math.log(value) - math.log(self._unit)
        )

    def moved(self, value: float, change: float) -> float:
        return value * math.exp(min(change, 700)) if self.is_ratio else value + change * self._unit

    def relative(self, change: float) -> float:
        return math.expm1(min(change, 700)) if self.is_ratio else change


class PairGauge:
    def __init__(
        self,
        sampler: Sampler,
        measure: Measure,
        path: Sequence[Candidate],
        learning: bool,
        tell: Callable[[Span], None],
    ) -> None:
        """While `learning`, the first pair's candidates decide how to measure."""
        self.taken: dict[Span, list[Pair]] = {}
        self.pairs: dict[Span, list[float]] = {}
        self.tried: dict[int, Record] = {}
        self.scale = Scale(())
        self._sampler = sampler
        self._measure = measure
        self._path = path
        self._learning = learning
        self._tell = tell

    def value(self, seen: Observation) -> float:
        value = self._measure.value(seen)
        assert value is not None
        return value

    def typical(self, index: int) -> float:
        """A value that it really gave."""
        paired = [
            p[span.index(index)] for span, own in self.taken.items() if index in span for p in own
        ]
        return sorted(map(self.value, paired), key=self.scale.height)[len(paired) // 2]

    def usable(self, index: int) -> bool:
        """Its first trial warms the caches, and is never measured."""
        record = self.tried[index] = self._sampler.record(self._path[index])
        while not self._is_spent(record) and not self._measure.read(record).passes:
            self._run(record)
        if not any(self._measure.read(r).passes for r in self._sampler.records.values()):
            ran = [
                s for r in self.tried.values() for s in r.seen if s.trial.outcome is Outcome.PASS
            ]
            if len({s.trial.environment for s in ran}) > 1 and (
                error := self._measure.lacking(ran[-1])
            ):
                raise error
            if sum(bool(r.trials) for r in self.tried.values()) >= _MOST_UNUSABLE:
                raise Stopped
        return not self._is_spent(record)

    def _is_spent(self, record: Record) -> bool:
        reading = self._measure.read(record)
        hangs = sum(trial.outcome is Outcome.HANG for trial in reading.others)
        misses = len(reading.others) + (_TRIES - 1) * hangs
        return bool(record.obstacle) or misses >= _TRIES + 4 * reading.passes

    def _run(self, record: Record) -> Observation | None:
        if not self._sampler.trials_left:
            raise Stopped
        before = len(record.seen)
        self._sampler.take([record])
        seen = record.seen[-1] if len(record.seen) > before else None
        good = seen and not seen.trial.untested and self._measure.judge(seen) is Verdict.GOOD
        return seen if good else None

    def take(self, span: Span) -> None:
        """Each pair runs in the other order from the last, so that a trend favours neither."""
        own, records = self.taken.setdefault(span, []), [self.tried[index] for index in span]
        self._tell(span)
        order = -1 if len(own) % 2 else 1
        one, other = [self._run(record) for record in records[::order]][::order]
        if not one or not other:
            if any(map(self._is_spent, records)):
                raise Lost
            return
        own.append((one, other))
        if len(self.taken) == 1:
            if self._learning:
                self._measure.learn(own)
            self.scale = Scale([self.value(seen) for pair in own for seen in pair])
        heights = ([self.scale.height(self.value(seen)) for seen in pair] for pair in own)
        self.pairs[span] = [after - before for before, after in heights]

    def forget(self, records: Collection[Record]) -> None:
        """Their pairs, since they have been built again."""
        for span in [s for s in self.pairs if any(self.tried[index] in records for index in s)]:
            del self.pairs[span], self.taken[span]
        for record in records:
            record.seen.clear()

    def is_costly(self, span: Span) -> bool:
        return (
            sum(seen.trial.seconds for pair in self.taken[span] for seen in pair) > _COSTLY_SECONDS
        )
