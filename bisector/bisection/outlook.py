"""Where an unfinished search stands, in words, and how long it may yet take."""

import math
from collections.abc import Mapping, Sequence

from bisector.bisection.boundary import Boundary, names
from bisector.bisection.candidates import Candidate
from bisector.bisection.costs import Costs
from bisector.bisection.evidence import Reading
from bisector.bisection.search.step import Estimate, Status
from bisector.findings import Stage
from bisector.text import one_line, short

_PROOF_TRIALS = 3


def guess(path: Sequence[Candidate], estimate: Estimate) -> str:
    if not (suspects := estimate.every_suspect):
        return "checking the ends"
    if not estimate.failure_rate and not estimate.background_rate:
        return "looking for the failure"
    if estimate.likeliest is not None and estimate.confidence > 0.5:
        suspects = (estimate.likeliest,)
    shown = suspects if len(suspects) <= 3 else (suspects[0], suspects[-1])
    labels = [one_line(path[at].change or short(path[at].label), 40) for at in shown]
    if not suspects[1:]:
        return f"it looks like {labels[0]} ({min(estimate.confidence, 0.99):.0%})"
    listed = names(labels) if shown is suspects else " to ".join(labels)
    return f"one of {len(suspects):,} suspects: {listed}"


def seconds_left(costs: Costs, estimate: Estimate, longest: float) -> float | None:
    """`longest` is the time of a full trial that is still due."""
    if not estimate.failure_rate:
        return None
    # A flaky failure takes repeats at each halving, and again for the proof.
    repeats = 1 if estimate.failure_rate == 1 else 3 / estimate.failure_rate
    halvings = -math.log2(max(estimate.confidence, 1 / (len(estimate.every_suspect) or 1)))
    return (
        costs.build * halvings + costs.trial * (repeats * (halvings + 1) + _PROOF_TRIALS) + longest
    )


def as_it_stands(
    stage: Stage, path: Sequence[Candidate], readings: Mapping[int, Reading], estimate: Estimate
) -> Boundary:
    suspects = estimate.every_suspect if estimate.failure_rate else ()
    labels, said = [path[index].label for index in suspects], guess(path, estimate)
    ordered = tuple(labels if path[0].label == stage.candidates[0].label else labels[::-1])
    tried = {path[index]: readings[index] for index in sorted(readings)}
    best = f"The best answer so far, not proven: {said}" if labels else f"It was still {said}"
    boundary = Boundary(Status.INCONCLUSIVE, estimate, tried, suspects=ordered)
    return boundary.noting(f"The search of {stage.title} did not finish. {best}.")
