"""Running a shrinking case on its good and its bad side."""

import math
import time
from dataclasses import dataclass, field, replace

from bisector.model import Cell, Result
from bisector.shrinking.repro import Repro
from bisector.trials.executor import UNCONFINED, Executor, Limits

GOOD, BAD = "good", "bad"


class OutOfTime(Exception):
    pass


class Unconfined(Exception):
    """Edited code would run with nothing to keep its writes in."""


@dataclass
class Sides:
    executor: Executor
    cells: dict[str, Cell]  # with no good one, the signature alone decides
    confined: bool = True
    deadline: float = math.inf  # on the monotonic clock
    trials: int = 0
    taken: list[tuple[str, Result]] = field(default_factory=list)  # since it was last emptied

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def run(self, repro: Repro, side: str, limits: Limits) -> Result:
        if self.seconds_left <= 0:
            raise OutOfTime
        cell = repro.cell(self.cells[side])
        result = self.executor.run(cell, replace(limits, confined=self.confined))
        if result.trial.reason == UNCONFINED:
            raise Unconfined
        self.trials += result.trial.ran
        self.taken.append((side, result))
        return result
