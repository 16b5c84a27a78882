"""A measured history with no process: noise, outliers and a machine whose speed wanders."""

import math
import random
from dataclasses import dataclass

from bisector.bisection.search import paired
from bisector.bisection.search.changes import ChangeSearch


@dataclass(frozen=True)
class Noise:
    """In the logarithm of one trial's value."""

    spread: float = 0.0
    heavy: bool = False  # Student's t with two degrees of freedom, whose variance is infinite
    wander: float = 0.0  # the machine's random step from one trial to the next
    trend: float = 0.0  # and its steady one


class SimulatedMeasurements:
    """It takes its pairs at once, so a search over it yields no request."""

    def __init__(self, heights, noise, seed):
        """`heights` are logarithms. None is a candidate that gives no value."""
        self.heights, self.machine, self.pairs, self.noise = heights, noise, {}, 0.0
        self.trials, self._speed, self._warm, self._proof_starts = 0, 0.0, set(), {}
        self.stalls = {}  # by candidate: in what share of its runs, and how large
        self._draw = random.Random(seed)

    def _trial(self, index):
        draw, noise = self._draw, self.machine
        self.trials += 1
        self._speed += draw.gauss(noise.trend, noise.wander)
        scale = math.sqrt(draw.expovariate(1)) if noise.heavy else 1
        share, size = self.stalls.get(index, (0, 0))
        stall = size if share and draw.random() < share else 0
        return self.heights[index] + stall + self._speed + draw.gauss(0, noise.spread) / scale

    def exact_change(self, span):
        return None

    def usable(self, index):
        yield from ()
        self.trials += index not in self._warm
        self._warm.add(index)
        return self.heights[index] is not None

    def take(self, span):
        yield from ()
        own = self.pairs.setdefault(span, [])
        values = {index: self._trial(index) for index in (span[::-1] if len(own) % 2 else span)}
        own.append(values[span[1]] - values[span[0]])
        self.noise = paired.noise(self.pairs.values())

    def proof_start(self, span):
        taken = 0 if self.pairs.keys() <= {span} else len(self.pairs.get(span, ()))
        return self._proof_starts.setdefault(span, taken)

    def is_proven_later(self, span):
        return False

    def is_costly(self, span):
        return False

    def between_ends(self, sign=1):
        return _answer(self._search(sign).between_ends())

    def everywhere(self):
        return _answer(self._search(1).everywhere(list(range(len(self.heights)))))

    def _search(self, sign):
        return ChangeSearch(self, len(self.heights), 0.01, lambda: 0.03, sign)


def _answer(search):
    try:
        next(search)
    except StopIteration as end:
        return end.value


def stepping(size, **steps):
    """`stepping(8, at3=1.3)` is 30% higher from the fourth candidate on."""
    rises = {int(name[2:]): math.log(ratio) for name, ratio in steps.items()}
    return [sum(rise for at, rise in rises.items() if at <= index) for index in range(size)]
