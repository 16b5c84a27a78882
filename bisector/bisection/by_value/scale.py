"""Puts measured values on a scale on which their changes add up."""

import math
from collections.abc import Sequence

# Far beyond any change between two finite values.
_OFF_THE_SCALE = 1e6


class Scale:
    """Compares ratios if the ends are positive, and else differences relative to the larger end."""

    def __init__(self, ends: Sequence[float]) -> None:
        finite = [value for value in ends if math.isfinite(value)]
        self.is_ratio = all(value > 0 for value in finite)
        self._unit = max(map(abs, finite), default=0.0) or 1.0

    def height(self, value: float) -> float:
        if not math.isfinite(value):
            return _OFF_THE_SCALE * (1 if math.isnan(value) else math.copysign(2, value))
        if not self.is_ratio:
            return value / self._unit
        if value <= 0:
            return -_OFF_THE_SCALE
        near = 0.5 < value / self._unit < 2  # where the last digit may be all that differs
        return (
            math.log1p((value - self._unit) / self._unit)
            if near
            else math.log(value) - math.log(self._unit)
        )

    def moved(self, value: float, change: float) -> float:
        return value * math.exp(min(change, 700)) if self.is_ratio else value + change * self._unit

    def relative(self, change: float) -> float:
        return math.expm1(min(change, 700)) if self.is_ratio else change
