"""Shrinking a flaky failure, with seeded luck in place of processes."""

import random
from dataclasses import replace

import pytest

from bisector.model import Case, CaseFile, Cell, Environment, Platform, Recipe
from bisector.outcomes import Outcome, Result, Trial
from bisector.progress import Lines, Listener
from bisector.results.store import now
from bisector.shrinking.checks import FailureCheck
from bisector.shrinking.identity import SameBug
from bisector.shrinking.repro import Repro
from bisector.shrinking.shrinker import Kept, Shrinker
from bisector.shrinking.sides import BAD, GOOD, Sides
from bisector.trials.executor import Prepared
from tests.support.world import BUG

NEEDED = ["import lib", "lib.prepare()", "lib.work()"]
SOURCE = "\n".join(f"{line}\nprint({n})\nlib.log({n})" for n, line in enumerate(NEEDED))


class Coin:
    """An executor. The bad side fails half of the time, if the script has the lines needed."""

    def __init__(self, seed):
        self.draw = random.Random(seed)

    def is_built(self, cell):
        return True

    def prepare(self, cell):
        return Prepared(Environment("key", "3.11.0", "installed", {}, ""), "sample")

    def run(self, cell, limits):
        lines = cell.case.script.content.decode().splitlines()
        fails = cell.packages == {"lib": BAD} and {*NEEDED} <= {*lines} and self.draw.random() < 0.5
        end = (Outcome.CRASH, now(), 0.1, BUG.signature) if fails else (Outcome.PASS, now(), 0.1)
        return Result(Trial("id", *end), "")


def started(seed, believed_rate, listener):
    case = Case("case", ("python", "case.py"), (CaseFile("case.py", SOURCE.encode()),))
    cell = Cell(case, Platform(), Recipe(("3.11",)))
    sides = Sides(Coin(seed), {side: replace(cell, packages={"lib": side}) for side in (GOOD, BAD)})
    check = FailureCheck(sides, SameBug("case.py", SOURCE, [BUG.signature]), believed_rate, 0.1)
    if sides.loop.run(check.learn(Repro(SOURCE))):
        return None
    return Shrinker(check, Kept(Repro(SOURCE), sides.taken), (), listener)


def shrunk(seed, believed_rate):
    if not (shrinker := started(seed, believed_rate, Listener())):
        return None
    shrinker.shrink()
    return shrinker.confirm(lambda kept: kept.repro) and shrinker.best.source.splitlines()


@pytest.mark.parametrize(("believed_rate", "least"), [(0.4, 19), (0.6, 18), (1, 12)])
def test_bad_luck_seldom_leaves_a_needless_line(believed_rate, least):
    assert sum(shrunk(seed, believed_rate) == NEEDED for seed in range(20)) >= least


def test_ctrl_c_on_seeing_a_step_keeps_that_step():
    said = []

    def interrupt(line):
        said.append(line)
        raise KeyboardInterrupt

    shrinker = started(0, 0.4, Lines(interrupt))
    with pytest.raises(KeyboardInterrupt):
        shrinker.shrink()
    assert said[0].startswith(f"{shrinker.best.lines} lines")
