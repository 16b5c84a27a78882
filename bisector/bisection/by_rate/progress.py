"""Describes where an unfinished search stands, and how long it may yet take."""

import math
from collections.abc import Sequence

from bisector.bisection.candidates import Candidate
from bisector.bisection.costs import Costs
from bisector.bisection.search.step import Estimate
from bisector.text import names, short

_PROOF_TRIALS = 3


def guess(path: Sequence[Candidate], estimate: Estimate) -> str:
    if not (suspects := estimate.every_suspect):
        return "checking the ends"
    if not estimate.failure_rate and not estimate.background_rate:
        return "looking for the failure"
    if estimate.likeliest is not None and estimate.confidence > 0.5:
        suspects = (estimate.likeliest,)
    labels = [short(path[index].label) for index in suspects]
    if len(labels) == 1:
        return f"it looks like {labels[0]} ({min(estimate.confidence, 0.99):.0%})"
    listed = names(labels) if len(labels) <= 3 else f"{labels[0]} to {labels[-1]}"
    return f"one of {len(labels):,} suspects: {listed}"


def seconds_left(costs: Costs, estimate: Estimate, longest: float) -> float | None:
    """Estimate the time to the answer. `longest` is that of a full trial which is still due."""
    if not estimate.failure_rate:
        return None
    # A flaky failure takes repeats at each halving, and again for the proof.
    repeats = 1 if estimate.failure_rate == 1 else 3 / estimate.failure_rate
    halvings = -math.log2(max(estimate.confidence, 1 / (len(estimate.every_suspect) or 1)))
    trials = repeats * (halvings + 1) + _PROOF_TRIALS
    return costs.build * halvings + costs.trial * trials + longest
