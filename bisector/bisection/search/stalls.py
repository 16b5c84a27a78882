"""Finds a change that shows in only some runs, which a test of the typical pair would miss.

A stall is a pair whose difference stands far out from the noise. If nothing has changed, such a
pair is as likely to go one way as the other.
"""

import math
from dataclasses import dataclass, replace
from statistics import median

from bisector.bisection.search.paired import Pairs, wealth_from_signs

RAREST_STALL = 0.25  # the share of runs that is ruled out before a change is called absent
_PAIRS_PER_STALL = 12  # each one that is seen takes so many more pairs to put down to chance
# In times the median distance from the middle: about two and three standard deviations.
_HIGH, _OUTLIER = 3.0, 4.5
_SUSPICIOUS = 5  # the evidence above which nothing is ruled out


@dataclass(frozen=True)
class Stalls:
    sign: int = 0
    lead: int = 0  # among the farthest outliers, how many more go this way than the other
    evidence: float = 0.0
    size: float = 0.0  # of a typical one

    def is_ruled_out(self, pairs: int, error_rate: float) -> bool:
        if_none_is_seen = math.ceil(math.log(error_rate) / math.log(1 - RAREST_STALL))
        needed = if_none_is_seen + _PAIRS_PER_STALL * self.lead
        return pairs >= needed and self.evidence < _SUSPICIOUS


def outlier_size(differences: Pairs) -> float:
    """Return the size from which one of these differences, which center on zero, is an outlier."""
    return _OUTLIER * median(map(abs, differences)) if differences else 0.0


def stalls_in(differences: Pairs, least: float, sign: int = 0) -> Stalls:
    """Return the best case that these pairs make for stalls above `least`.

    `sign` is the direction of a stall, or 0 for either.
    """
    cases = [_stalls(differences, least, way) for way in ([sign] if sign else [1, -1])]
    return max(cases, key=lambda case: (case.evidence, case.lead))


def _stalls(differences: Pairs, least: float, sign: int) -> Stalls:
    if not differences:
        return Stalls()
    values = [sign * difference for difference in differences]
    middle = median(values)
    # Stalls widen the upper half, so the lower half may say more of the noise.
    lower = median(middle - value for value in values if value <= middle)
    usual = min(lower, median(abs(value - middle) for value in values))
    # They must stand out both from no change and from the typical change.
    cases = (
        _lopsided([value - origin for value in values], least, usual) for origin in (0, middle)
    )
    return replace(min(cases, key=lambda case: case.evidence), sign=sign)


def _lopsided(distances: Pairs, least: float, usual: float) -> Stalls:
    """Go inward from the farthest distance, and stop where the positive ones lead most clearly."""
    sizes, against, lead, best = [], 0, 0, Stalls()
    for distance in sorted(distances, key=abs, reverse=True):
        if abs(distance) <= max(least, _HIGH * usual):
            break
        if distance < 0:
            against += 1
            continue
        sizes.append(distance)
        if distance > _OUTLIER * usual:
            lead = max(lead, len(sizes) - against)
        if (evidence := wealth_from_signs(len(sizes), against)) > best.evidence:
            best = Stalls(evidence=evidence, size=median(sizes))
    return replace(best, lead=lead)
