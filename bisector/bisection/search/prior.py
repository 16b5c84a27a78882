"""Estimates how likely each candidate is to be the first bad one, before any is tried."""

from collections.abc import Sequence
from enum import IntEnum


class Nearness(IntEnum):
    """Says how near a candidate's changes are to the failure."""

    UNRELATED = 0  # docs and tests
    CODE = 1
    LOADED = 2  # the case used it
    ON_STACK = 3  # or named in the error
    AT_FAILURE = 4


# Each share is spread evenly over the candidates that are at least so near. What is left for the
# far ones bounds the cost of a failure that points the wrong way, to about one more build.
_SHARES = {
    Nearness.UNRELATED: 0.04,
    Nearness.CODE: 0.34,
    Nearness.LOADED: 0.22,
    Nearness.ON_STACK: 0.17,
    Nearness.AT_FAILURE: 0.23,
}


def weights(nearness: Sequence[Nearness]) -> list[float]:
    """Return each candidate's prior weight, never zero, or an empty list if all are alike."""
    if len(set(nearness)) < 2:
        return []
    weight, total = {}, 0.0
    for level, share in _SHARES.items():
        if reaching := sum(each >= level for each in nearness):
            weight[level] = total = total + share / reaching
    return [weight[each] for each in nearness]
