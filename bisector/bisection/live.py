"""Moves on from a boundary whose failure went away again, to the cause that is live at the bad end.

A failure may come, go and come back, and a bisection finds either onset. If a candidate after the
boundary passes, the bad end fails for something that came later still.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING

from bisector.bisection.boundary import Boundary
from bisector.bisection.by_rate.proof import passes_needed
from bisector.bisection.candidates import Candidate
from bisector.bisection.evidence import Record, Taint
from bisector.bisection.glance import is_nearer_to_good
from bisector.bisection.loop import OutOfTrials, Progress, Search
from bisector.bisection.search.step import Status
from bisector.bisection.symptoms.measures import Measure
from bisector.text import names, short

if TYPE_CHECKING:
    from bisector.bisection.bisector import Bisector

# Yields candidates after a boundary that may pass. Each is tried before the next is asked for.
Doubts = Callable[["Bisector", Boundary], Iterator[Candidate]]
_MOST_BUILDS = 2
_LUCK = 0.01  # how often a flaky failure may seem to have gone


def later_versions(bisector: "Bisector", boundary: Boundary) -> Iterator[Candidate]:
    """Yield the version before the bad end, and then the middle of the widest untried stretch."""
    later = _from_boundary(boundary)
    if any(Taint.EARLIER_RUN in seen.taints for seen in bisector.record(later[-2]).seen):
        return  # an earlier run has made this check, and its trials have been read
    for _ in range(_MOST_BUILDS):
        tried = sorted({0, len(later) - 1, *bisector.tried(later)})
        gaps = [(low, high) for low, high in pairwise(tried) if high - low > 1]
        if not gaps:
            return
        low, high = max(reversed(gaps), key=lambda gap: gap[1] - gap[0])
        yield later[(low + high) // 2] if len(later) - 2 in tried else later[-2]


def live_boundary(bisector: "Bisector", boundary: Boundary, doubts: Doubts) -> Boundary:
    """Return the boundary after the last candidate that is seen to pass."""
    if not boundary.located or boundary.fix or boundary.is_drift or not boundary.search_part:
        return boundary
    if not (passing := _later_pass(bisector, boundary, doubts)):
        return boundary
    later = boundary.search_part(boundary.path[boundary.path.index(passing) :])
    if later.status in (Status.ALWAYS_BAD, Status.NOT_REPRODUCED):
        return boundary  # with more trials, it is no better than the bad end
    return later.noting(
        f"It also came at {_where(boundary)}, but is gone at {short(passing.label)}. So what the "
        "bad end shows came after that."
    )


def _from_boundary(boundary: Boundary) -> list[Candidate]:
    assert boundary.bad
    return list(boundary.path[boundary.path.index(boundary.bad) :])


def _later_pass(bisector: "Bisector", boundary: Boundary, doubts: Doubts) -> Candidate | None:
    inside = _from_boundary(boundary)[1:-1]
    with suppress(OutOfTrials):
        for index in sorted(bisector.tried(inside), reverse=True):
            if _passes(bisector, boundary, inside[index]):
                return inside[index]
        for candidate in doubts(bisector, boundary) if inside else ():
            if _passes(bisector, boundary, candidate):
                return candidate
    return None


def _passes(bisector: "Bisector", boundary: Boundary, candidate: Candidate) -> bool:
    assert boundary.good and boundary.bad
    oracle, record = bisector.oracle, bisector.record(candidate)
    if boundary.estimate.failure_rate or not isinstance(oracle, Measure):
        needed = passes_needed(boundary.estimate.failure_rate or 1, _LUCK)
        return bisector.loop.run(_only_passes(bisector, boundary, record, needed))
    sides = bisector.record(boundary.good), bisector.record(boundary.bad)
    if is_nearer_to_good(oracle, bisector.record(boundary.path[-1]), *sides):
        return False  # most of the step is gone at the bad end too
    bisector.loop.run(_only_passes(bisector, boundary, record, 1))
    return is_nearer_to_good(oracle, record, *sides) and bisector.passed(candidate)


def _only_passes(
    bisector: "Bisector", boundary: Boundary, record: Record, needed: int
) -> Search[bool]:
    def best_so_far() -> Boundary:
        return boundary.undecided().noting(
            f"The result changes at {_where(boundary)}. The search stopped before it had checked "
            "that this lasts to the bad end."
        )

    doing = f"checking that it lasts from {_where(boundary)} to the bad end"
    progress = boundary.stage and Progress(boundary.stage, doing, best_so_far=best_so_far)
    while (reading := bisector.oracle.read(record)).passes < needed:
        if reading.failures or reading.is_exhausted(1):
            return False
        yield bisector.oracle.request([record], progress=progress)
    return not reading.failures


def _where(boundary: Boundary) -> str:
    suspects = names([short(label) for label in boundary.suspects], 3)
    return suspects if boundary.found else f"one of {suspects}"
