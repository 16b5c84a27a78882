"""Guesses from single measured values whether a candidate is worth a paired comparison.

A guess takes one trial and a comparison many. No answer rests on a guess.
"""

import math
from collections.abc import Sequence
from statistics import median_low

from bisector.bisection.evidence import Record, Verdict
from bisector.bisection.symptoms.measures import Measure

# A single value must be off by this share, unless every repeat gives the very same.
_STANDS_OUT = 0.15


def is_nearer_to_good(measure: Measure, record: Record, good: Record, bad: Record) -> bool:
    """Say whether the record's value is nearer to the good side's than to the bad side's."""
    own, before, after = (_values(measure, each) for each in (record, good, bad))
    if not own or not before or not after:
        return False
    if len(own) > 1:
        return _is_nearer(median_low(own), median_low(before), median_low(after))
    # A first trial is often slow, so it is compared with the sides' first trials too.
    return _is_nearer(own[0], before[0], after[0]) or _is_nearer(
        own[0], median_low(before), median_low(after)
    )


def stands_out(measure: Measure, record: Record, ends: Sequence[Record]) -> bool:
    """Say whether each of the record's values is worse than what two alike ends gave."""
    own = _values(measure, record)
    usual = [value for end in ends for value in _values(measure, end)]
    if not own or not usual:
        return False
    middle = median_low(usual)
    is_exact = measure.may_be_exact and len(set(map(repr, usual))) == 1
    share = max(measure.tolerance or 0, 0 if is_exact else _STANDS_OUT)

    def is_worse(value: float) -> bool:
        if not math.isfinite(value) or not math.isfinite(middle):
            return repr(value) != repr(middle)
        change = measure.sign * (value - middle) if measure.sign else abs(value - middle)
        return change > share * abs(middle)

    return all(map(is_worse, own))


def _values(measure: Measure, record: Record) -> list[float]:
    judged = measure.read(record).judged
    values = (measure.value(seen) for seen, verdict in judged if verdict is Verdict.GOOD)
    return [value for value in values if value is not None]


def _is_nearer(value: float, good: float, bad: float) -> bool:
    return _distance(value, good) < _distance(value, bad)


def _distance(one: float, other: float) -> float:
    if math.isfinite(one) and math.isfinite(other):
        return abs(one - other)
    return 0.0 if repr(one) == repr(other) else math.inf
