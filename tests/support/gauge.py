"""A measured history with no process: noise, outliers and a machine whose speed wanders."""

import math
import random
from dataclasses import dataclass

from bisector.bisection.search.changes import ChangeSearch


@dataclass(frozen=True)
class Noise:
    """In the logarithm of one trial's value."""

    spread: float = 0.0
    heavy: bool = False  # Student's t with two degrees of freedom, whose variance is infinite
    wander: float = 0.0  # the machine's random step from one trial to the next
    trend: float = 0.0  # and its steady one


class SimulatedGauge:
    def __init__(self, heights, noise, seed):
        """`heights` are logarithms. None is a candidate that gives no value."""
        self.heights, self.noise, self.pairs = heights, noise, {}
        self.trials, self._machine, self._warm = 0, 0.0, set()
        self._draw = random.Random(seed)

    def _trial(self, index):
        draw, noise = self._draw, self.noise
        self.trials += 1
        self._machine += draw.gauss(noise.trend, noise.wander)
        scale = math.sqrt(draw.expovariate(1)) if noise.heavy else 1
        return self.heights[index] + self._machine + draw.gauss(0, noise.spread) / scale

    def usable(self, index):
        self.trials += index not in self._warm
        self._warm.add(index)
        return self.heights[index] is not None

    def take(self, span):
        own = self.pairs.setdefault(span, [])
        order = -1 if len(own) % 2 else 1
        before, after = [self._trial(index) for index in span[::order]][::order]
        own.append(after - before)

    def is_costly(self, span):
        return False

    def search(self, sign=1, doubt=0.01):
        return ChangeSearch(self, len(self.heights), doubt, lambda: 0.03, sign)


def stepping(size, **steps):
    """`stepping(8, at3=1.3)` is 30% higher from the fourth candidate on."""
    rises = {int(name[2:]): math.log(ratio) for name, ratio in steps.items()}
    return [sum(rise for at, rise in rises.items() if at <= index) for index in range(size)]
