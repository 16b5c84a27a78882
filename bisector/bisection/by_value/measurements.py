"""A timing means nothing alone, so two candidates are run back to back and compared."""

from collections.abc import Callable, Collection, Sequence
from itertools import permutations
from typing import TYPE_CHECKING

from bisector.bisection.by_value.scale import Scale
from bisector.bisection.candidates import Candidate
from bisector.bisection.evidence import Observation, Record, Verdict
from bisector.bisection.loop import Progress, Search
from bisector.bisection.search.changes import Span
from bisector.bisection.search.paired import noise
from bisector.bisection.symptoms.measures import Measure, Pair
from bisector.outcomes import Outcome
from bisector.packages.lock import lock_of

if TYPE_CHECKING:
    from bisector.bisection.bisector import Bisector

Sides = tuple[Record, Record]
_COSTLY_SECONDS = 300
_PATIENCE = 2  # with a candidate that has not given a value yet
_MOST_UNUSABLE = 12  # candidates, before any has given a value
_REPEATS_FOR_EXACT = 3  # at each of two candidates


class StartAgain(Exception):
    """What a search relied on no longer holds: a candidate gives no value, or a value varies."""


class NothingToMeasure(Exception):
    """So many candidates gave no value that the rest will not either."""


class PairedMeasurements:
    """Holds all the pairs of one bisection.

    Searches that compare the same two records share them.
    """

    def __init__(self, measure: Measure) -> None:
        self.measure = measure
        self.scale = Scale(())
        self.taken: dict[Sides, list[Pair]] = {}
        self.changes: dict[Sides, list[float]] = {}  # from the first side to the second
        self.proof_starts: dict[Sides, int] = {}
        self.noise = 0.0
        self.is_exact = False  # every repeat of every record has given the same value
        self._records: dict[Record, None] = {}

    def value(self, seen: Observation) -> float:
        value = self.measure.value(seen)
        assert value is not None
        return value

    def values(self, record: Record) -> list[float]:
        judged = self.measure.read(record).judged
        return [self.value(seen) for seen, verdict in judged if verdict is Verdict.GOOD]

    def add(self, sides: Sides, pair: Pair, learn: bool) -> None:
        """Add a pair. With `learn`, the pairs of these sides decide how to measure."""
        own = self.taken.setdefault(sides, [])
        own.append(pair)
        self._records |= dict.fromkeys(sides)
        if learn:
            self.measure.learn(own)
            self.scale = Scale([self.value(seen) for each in own for seen in each])
        for each in self.taken if learn else [sides]:
            heights = ([self.scale.height(self.value(s)) for s in p] for p in self.taken[each])
            self.changes[each] = [after - before for before, after in heights]
        self.noise = noise(self.changes.values())
        if self.measure.may_be_exact and not self.noise:
            repeats = [list(map(repr, self.values(record))) for record in self._records]
            repeated = sum(len(values) >= _REPEATS_FOR_EXACT for values in repeats)
            self.is_exact = repeated >= 2 and all(len(set(values)) <= 1 for values in repeats)
        else:
            self.is_exact = False

    def forget(self, records: Collection[Record]) -> None:
        """Drop the pairs and trials of records that have been built again."""
        for sides in [sides for sides in self.taken if any(side in records for side in sides)]:
            del self.taken[sides], self.changes[sides]
            self.proof_starts.pop(sides, None)
        for record in records:
            record.seen.clear()


class PathMeasurements:
    """Holds the pairs among one search's candidates, by their indexes."""

    def __init__(
        self,
        bisector: "Bisector",
        shared: PairedMeasurements,
        path: Sequence[Candidate],
        learning: bool,
        progress: Callable[[str], Progress | None],
        is_explained: bool = False,
    ) -> None:
        """Set up the measurements along one path.

        While `learning`, the first two candidates that are compared decide how to measure.
        """
        self.shared = shared
        self.records = bisector.tried(path)
        self._bisector = bisector
        self._path = path
        self._progress = progress
        self._learning = learning
        self._is_explained = is_explained
        self._spans = [s for s in permutations(self.records, 2) if self.sides(s) in shared.taken]
        self._taken_here: set[Span] = set()

    def sides(self, span: Span) -> Sides:
        return self.records[span[0]], self.records[span[1]]

    @property
    def pairs(self) -> dict[Span, list[float]]:
        changes = self.shared.changes
        known = ((span, changes.get(self.sides(span))) for span in self._spans if span[0] < span[1])
        return {span: own for span, own in known if own}

    @property
    def noise(self) -> float:
        return self.shared.noise

    def exact_change(self, span: Span) -> float | None:
        if not self.shared.is_exact:
            return None
        before, after = (self.shared.values(record)[-1] for record in self.sides(span))
        return self.shared.scale.height(after) - self.shared.scale.height(before)

    def typical(self, index: int) -> float:
        """Return the median of the values that a candidate gave in pairs, or else its only one."""
        shared, record = self.shared, self.records[index]
        paired = [
            shared.value(pair[sides.index(record)])
            for sides, pairs in shared.taken.items()
            if record in sides
            for pair in pairs
        ]
        values = paired or shared.values(record)
        return sorted(values, key=shared.scale.height)[len(values) // 2]

    def usable(self, index: int) -> Search[bool]:
        """Say whether the candidate gives a value, running it if need be.

        A candidate's first trial warms the caches, and is in no pair.
        """
        candidate, measure = self._path[index], self.shared.measure
        record = self.records[index] = self._bisector.record(candidate)
        while not self._is_exhausted(record) and not measure.read(record).passes:
            yield from self._run(record, f"warming up {candidate.label}")
        if not any(measure.read(each).passes for each in self._bisector.log.records.values()):
            self._check_for_values()
        return not self._is_exhausted(record)

    def _check_for_values(self) -> None:
        """Raise if the case will never give a value. None has been seen so far."""
        records = self.records.values()
        passes = [s for r in records for s in r.seen if s.trial.outcome is Outcome.PASS]
        in_two_environments = len({seen.trial.sample for seen in passes}) > 1
        if in_two_environments and (error := self.shared.measure.lacking(passes[-1])):
            raise error
        if sum(bool(record.trials) for record in records) >= _MOST_UNUSABLE:
            raise NothingToMeasure

    def _is_exhausted(self, record: Record) -> bool:
        reading = self.shared.measure.read(record)
        hung = any(trial.outcome is Outcome.HANG for trial in reading.others)
        return reading.is_exhausted(1 if hung else _PATIENCE)

    def _run(self, record: Record, doing: str) -> Search[Observation | None]:
        """Return the new trial, if it gave a value."""
        before, measure = len(record.seen), self.shared.measure
        yield measure.request([record], progress=self._progress(doing))
        seen = record.seen[-1] if len(record.seen) > before else None
        return seen if seen and (seen, Verdict.GOOD) in measure.read(record).judged else None

    def take(self, span: Span) -> Search[None]:
        """Run one more pair.

        The orders follow the Thue-Morse sequence, so that neither a trend nor something that
        happens every few runs favours one side.
        """
        sides, shared = self.sides(span), self.shared
        doing = f"comparing {self._path[span[0]].label} and {self._path[span[1]].label}"
        seen: dict[int, Observation | None] = {}
        for side in (1, 0) if len(shared.taken.get(sides, ())).bit_count() % 2 else (0, 1):
            seen[side] = yield from self._run(sides[side], doing)
        before, after = seen[0], seen[1]
        if not before or not after:
            if any(map(self._is_exhausted, sides)):
                raise StartAgain
            return
        if span not in self._spans:
            self._spans.append(span)
        self._taken_here.add(span)
        was_exact = shared.is_exact
        shared.add(sides, (before, after), self._learning and len(self._taken_here) == 1)
        if was_exact and not shared.is_exact:
            raise StartAgain

    def proof_start(self, span: Span) -> int:
        """Return the index of the span's first pair that counts toward its proof.

        The pairs of a bisection's two ends were not picked for their size, so they all count.
        """
        sides, shared = self.sides(span), self.shared
        only_pair = shared.taken.keys() <= {sides}
        return shared.proof_starts.setdefault(
            sides, 0 if only_pair else len(shared.taken.get(sides, ()))
        )

    def is_proven_later(self, span: Span) -> bool:
        before, after = (side.environment for side in self.sides(span))
        if not self._is_explained or not before or not after:
            return False
        return len(lock_of(before).diff(lock_of(after))) > 1

    def is_costly(self, span: Span) -> bool:
        pairs = self.shared.taken.get(self.sides(span), ())
        return sum(seen.trial.seconds for pair in pairs for seen in pair) > _COSTLY_SECONDS
