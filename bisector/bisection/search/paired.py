"""What paired differences say, however heavy their tails and whenever one chooses to stop.

Only their signs are trusted: if nothing changed, each is above zero at most half the time. A bet
on that multiplies by 1/p or more with a chance of at most p, at any moment (Ville's inequality).
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, combinations_with_replacement
from statistics import median

# How often a real change may make the difference positive, and the stake on each.
_BETS = {0.6: 0.08, 0.7: 0.12, 0.8: 0.15, 0.9: 0.15, 0.97: 0.12, 1.0: 0.23}
_EXACT_STAKE = 0.15
Pairs = Sequence[float]


def _wealth(above: int, below: int) -> float:
    return sum(stake * (2 * p) ** above * (2 - 2 * p) ** below for p, stake in _BETS.items())


def evidence(differences: Pairs, least: float) -> float:
    """How many times less likely these are by chance, if the true change is `least` or less."""
    above = sum(difference > least for difference in differences)
    # Two draws of one quantity differ by the same given amount at most a quarter of the time.
    exact = above and len(set(differences)) == 1
    return _wealth(above, len(differences) - above) + exact * _EXACT_STAKE * 4.0**above / 2


def upper_bound(differences: Pairs, doubt: float) -> float:
    """The true change is no more than this."""
    ordered, bound = sorted(differences, reverse=True), math.inf
    for higher, value in enumerate(ordered):
        if _wealth(len(ordered) - higher, higher) * doubt < 1:
            break
        bound = value
    return bound


def center(differences: Pairs) -> float:
    return _center(tuple(differences)) if differences else 0.0


@lru_cache(maxsize=1024)
def _center(differences: tuple[float, ...]) -> float:
    """Hodges and Lehmann's: nearly as sharp as the mean, and as deaf to outliers as the median."""
    return median((a + b) / 2 for a, b in combinations_with_replacement(differences, 2))


@lru_cache(maxsize=1024)
def _gaps(differences: tuple[float, ...]) -> list[float]:
    middle, widened = _center(differences), math.sqrt(len(differences) / (len(differences) - 1))
    return [abs(value - middle) * widened for value in differences]


def noise(samples: Iterable[Pairs]) -> float:
    """The spread of one difference. It only steers, so it need not be exact."""
    gaps = sorted(chain.from_iterable(_gaps(tuple(each)) for each in samples if each[1:]))
    kept = gaps[: len(gaps) - len(gaps) // 10]
    return 1.5 * sum(kept) / len(kept) if kept else 0.0


def levels(pairs: Mapping[tuple[int, int], Pairs], anchor: int) -> dict[int, float]:
    """Each candidate's height above the anchor, whatever the machine did between pairs."""
    edges: dict[int, list[tuple[int, float, int]]] = defaultdict(list)
    for (low, high), differences in pairs.items():
        if differences:
            edges[high].append((low, center(differences), len(differences)))
            edges[low].append((high, -center(differences), len(differences)))
    found, reached = {anchor: 0.0}, [anchor]
    for known in reached:
        for other, rise, _ in edges[known]:
            if other not in found:
                found[other] = found[known] - rise
                reached.append(other)
    for own in reached[1:] * 100:
        weight = sum(count for _, _, count in edges[own])
        found[own] = (
            sum((found[other] + rise) * count for other, rise, count in edges[own]) / weight
        )
    return found
