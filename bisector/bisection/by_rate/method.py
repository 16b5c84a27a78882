"""Turns trials into answers by how often they show the symptom."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from bisector.bisection.boundary import Boundary, Episode, Query
from bisector.bisection.by_rate.contradictions import find_contradiction
from bisector.bisection.by_rate.proof import PATIENCE, passes_needed
from bisector.bisection.by_rate.search import RateSearch
from bisector.bisection.candidates import Candidate
from bisector.bisection.evidence import Reading, Record, Verdict
from bisector.bisection.loop import Search
from bisector.outcomes import Outcome, Trial

if TYPE_CHECKING:
    from bisector.bisection.bisector import Bisector

# How long to go on passing before a failure is called absent, and the bounds on those trials.
_REPRODUCING_SECONDS = 90
_FEWEST_PASSES, _MOST_PASSES = 10, 60
CONTROL_PASSES = 3


class RateMethod:
    def __init__(self, bisector: "Bisector") -> None:
        self.bisector = bisector
        self.failure_rate: float | None = None  # at the last boundary that was found
        self._has_reference = False

    def boundary(self, query: Query) -> Search[Boundary]:
        boundary = yield from RateSearch(self, query).run()
        if boundary.located:
            self.failure_rate = boundary.estimate.failure_rate
            self._has_reference = True
        return boundary

    def all_boundaries(self, query: Query) -> list[Episode]:
        from bisector.bisection.by_rate.scan import Scan

        return Scan(self, query).episodes()

    def looks_bad(self, candidate: Candidate) -> Search[bool]:
        yield from ()  # the trials that it has are enough
        return self.bisector.oracle.looks_bad(self.bisector.record(candidate))

    def remaining_failures(self, candidate: Candidate) -> Search[list[Trial] | None]:
        """Return the trials in which anything is still wrong, or None if that cannot be told.

        One failure may be an outage, so two are needed. One hang is enough, since each is a long
        wait.
        """
        oracle, needed = self.bisector.oracle, passes_needed(self.failure_rate or 1)
        record = self.bisector.record(candidate)
        while True:
            reading = oracle.read(record).trusted
            final = (Verdict.GOOD, Verdict.BAD, Verdict.SKIP)
            judged = [
                (s.trial, v) for s, v in reading.judged if v in final and not s.trial.untested
            ]
            failed = [trial for trial, verdict in judged if trial.failed or verdict is Verdict.BAD]
            passes = sum(not trial.failed for trial in reading.passed)
            if len(failed) > 1 or any(trial.outcome is Outcome.HANG for trial in failed):
                return failed
            if passes >= needed + PATIENCE * len(failed):
                return []
            if reading.is_exhausted(2):
                return None
            yield oracle.request([record], full=True, clean=True)

    def consistent_readings(self) -> list[Reading] | None:
        """Read every record. If some trials are contradicted, drop them and return None."""
        oracle, records = self.bisector.oracle, self.bisector.log.records.values()
        readings = [oracle.read(record) for record in records if record.seen]
        if contradiction := find_contradiction(readings):
            self.bisector.retract(contradiction.dropped, contradiction.why, contradiction.taint)
            return None
        return readings

    def isolate_reference(self, records: Mapping[int, Record]) -> Search[None]:
        """Give the first candidate that passed its own cache, if the others are compared with it.

        Its trials in the shared cache are forgotten: a difference would be taken for noise.
        """
        oracle = self.bisector.oracle
        if not oracle.relative or self._has_reference:
            return
        passed = (r for _, r in sorted(records.items()) if any(not t.failed for t in r.trials))
        if (first := next(passed, None)) and self.bisector.log.leave_shared_cache(first):
            yield oracle.request([first], clean=True)

    def rarest_failure(self, bad_end: Candidate, error_rate: float) -> float:
        """Return the failure rate to rule out before a failure is called absent."""
        return float(1 - error_rate ** (1 / (self._passes_for_absence(bad_end) - 0.01)))

    def _passes_for_absence(self, bad_end: Candidate) -> int:
        """Return how many passes are needed to call a failure absent.

        Cheap trials are repeated more, so they rule out a rarer failure than expensive ones.
        """
        bisector, case = self.bisector, self.bisector.subject.case
        if self.failure_rate:
            rate = self.failure_rate / 2
            return math.ceil(math.log(bisector.error_rate()) / math.log(1 - rate))
        cell = bisector.record(bad_end).cell
        if cell and cell.control:
            return max(CONTROL_PASSES, case.repeat)
        affordable = _REPRODUCING_SECONDS / max(bisector.log.slowest_pass or 0, 0.001)
        return max(_FEWEST_PASSES, case.repeat, int(min(_MOST_PASSES, affordable)))
