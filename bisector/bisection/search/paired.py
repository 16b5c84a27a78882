"""Tests paired differences in a way that holds for heavy tails and for any stopping time.

Evidence is the wealth of a gambler who bets that the value has changed. If it has not, the wealth
reaches 1/p with a chance of at most p, at any moment (Ville's inequality). Half of the stake is on
the signs of the differences, which assumes nothing about the noise. The other half is on their size
beside their spread, so that a step far above the noise is proven in four pairs.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, combinations_with_replacement
from statistics import fmean, median

# How often a real change may make the difference positive, and the stake on each.
_SIGN_BETS = {0.6: 0.09, 0.7: 0.14, 0.8: 0.18, 0.9: 0.18, 0.97: 0.14, 1.0: 0.27}
# How many times the noise a real change may be, and the stake on each.
_SIZE_BETS = {0.5: 0.15, 2.0: 0.2, 10.0: 0.4, 50.0: 0.25}
Pairs = Sequence[float]


def wealth_from_signs(above: int, below: int) -> float:
    return sum(stake * (2 * p) ** above * (2 - 2 * p) ** below for p, stake in _SIGN_BETS.items())


def _wealth_from_sizes(excesses: Pairs) -> float:
    """Return the Bayes factor of a t-test, which stays valid whenever the test is stopped.

    That test trusts a small spread, which a value that jumps between two levels can show by luck.
    Such luck has a chance of at most a quarter in each pair, so no pair may count for more than 4.
    """
    count = len(excesses)
    if count < 2 or (mean := fmean(excesses)) <= 0:
        return 0.0
    squares = sum(excess * excess for excess in excesses)
    spread = count * sum((excess - mean) ** 2 for excess in excesses)
    most, wealth = count * math.log(4), 0.0
    for size, stake in _SIZE_BETS.items():
        precision = size**-2
        ratio = (count + precision) * squares / (spread + precision * squares)
        logarithm = (math.log(precision / (count + precision)) + count * math.log(ratio)) / 2
        wealth += stake * math.exp(min(logarithm, most + 20))
    return min(wealth, math.exp(most))


def evidence(differences: Pairs, least: float) -> float:
    """Say how many times less likely these are by chance, if the true change is `least` or less."""
    excesses = [difference - least for difference in differences]
    above = sum(excess > 0 for excess in excesses)
    return (wealth_from_signs(above, len(excesses) - above) + _wealth_from_sizes(excesses)) / 2


def upper_bound(differences: Pairs, error_rate: float) -> float:
    """Return a value that the true change does not exceed."""
    ordered, bound = sorted(differences, reverse=True), math.inf
    for higher, value in enumerate(ordered):
        if wealth_from_signs(len(ordered) - higher, higher) * error_rate < 1:
            break
        bound = value
    return bound


def center(differences: Pairs) -> float:
    return _center(tuple(differences)) if differences else 0.0


@lru_cache(maxsize=1024)
def _center(differences: tuple[float, ...]) -> float:
    """Return the Hodges-Lehmann estimate.

    It is nearly as exact as the mean, and outliers do not move it.
    """
    return median((a + b) / 2 for a, b in combinations_with_replacement(differences, 2))


@lru_cache(maxsize=1024)
def _gaps(differences: tuple[float, ...]) -> list[float]:
    middle, widened = _center(differences), math.sqrt(len(differences) / (len(differences) - 1))
    return [abs(value - middle) * widened for value in differences]


def noise(samples: Iterable[Pairs]) -> float:
    """Estimate the spread of one difference. It only guides the search, so it may be rough."""
    gaps = sorted(chain.from_iterable(_gaps(tuple(each)) for each in samples if len(each) > 1))
    kept = gaps[: len(gaps) - len(gaps) // 10]
    return 1.5 * sum(kept) / len(kept) if kept else 0.0


def levels(pairs: Mapping[tuple[int, int], Pairs], anchor: int) -> dict[int, float]:
    """Return each candidate's height above the anchor, whatever the machine did between pairs."""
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
