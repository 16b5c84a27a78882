"""Repeats a search of measured values, until its answer rests on no shared cache.

Two values from different minutes cannot be compared. So the shared cache is contradicted if the
answer changes once its sides are measured with caches of their own.
"""

from typing import TYPE_CHECKING

from bisector.bisection.by_value.measurements import PathMeasurements
from bisector.bisection.caches import CACHES_SEPARATED
from bisector.bisection.evidence import Record, Taint
from bisector.bisection.loop import Search
from bisector.bisection.search.changes import Changes

if TYPE_CHECKING:
    from bisector.bisection.bisector import Bisector

_CONTRADICTED = f"The values changed with an empty cache. {CACHES_SEPARATED}"


class OwnCaches:
    def __init__(self, bisector: "Bisector", measured: PathMeasurements, needs_proof: bool) -> None:
        self._bisector = bisector
        self._measured = measured
        self._needs_proof = needs_proof
        self._expected: object = None  # the answer that the shared cache gave

    def review(self, changes: Changes) -> Search[bool]:
        """Return True if trials were dropped, so that the search must start again."""
        log, shared = self._bisector.log, self._measured.shared
        if log.caches.are_separate or (changes.jumps and not self._needs_proof):
            return False
        largest = max(changes.jumps, key=lambda jump: abs(jump.size), default=None)
        answer = changes.sign, largest.span if largest else changes.span
        if self._expected not in (None, answer):
            records = [record for record in log.records.values() if _shared_a_cache(record)]
            dropped = [s for r in records for s in r.seen if Taint.SHARED_CACHE in s.taints]
            self._bisector.retract(dropped, _CONTRADICTED, Taint.SHARED_CACHE)
            shared.forget(records)
            return True
        if not (sides := list(filter(_shared_a_cache, self._sides(changes)))):
            return False
        self._expected = answer
        shared.forget(sides)
        yield shared.measure.request(sides, clean=True)
        return True

    def _sides(self, changes: Changes) -> list[Record]:
        """Return the records that the answer rests on, with those that gave no value between."""
        records = self._measured.records
        if changes.jumps:
            spans = [jump.span for jump in changes.jumps]
            indexes = {i for low, high in spans for i in range(low, high + 1) if i in records}
        else:
            indexes = {min(records), max(records), *(changes.span or ())}
        return list(dict.fromkeys(records[index] for index in sorted(indexes)))


def _shared_a_cache(record: Record) -> bool:
    return any(Taint.SHARED_CACHE in seen.taints for seen in record.seen)
