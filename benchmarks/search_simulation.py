"""Measure the search on simulated failures whose cause is known. Exit 1 if it misses a target."""

import argparse
import math
import random
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

from bisector.bisection.search.prior import Nearness, weights
from bisector.bisection.search.step import Estimate, Status, Tally, next_step

CONFIDENCE, MOST_TRIALS = 0.99, 1000
PROBE_CANDIDATES, PROBE_SECONDS = 10_000, 0.2


@dataclass(frozen=True)
class Row:
    """A kind of failure, and the targets that the search must meet on it."""

    name: str
    size: int
    rate: float
    background: float = 0.0
    untestable: float = 0.0
    """The share of candidates, other than the ends, that turn out to be skipped."""
    min_right: float = 0.0
    max_wrong: float = 0.03
    max_trials: float = math.inf
    max_environments: float = math.inf


LARGE = [
    Row("always", 64, 1, min_right=1, max_trials=14),
    Row("always", 1024, 1, min_right=1, max_trials=17, max_environments=13),
    Row("30%", 1024, 0.3, min_right=0.99, max_trials=96),
    Row("50%, 5% before", 1024, 0.5, 0.05, min_right=0.96, max_wrong=0.04, max_trials=110),
]
SMALL = [
    Row("always", 2, 1, min_right=1, max_trials=10),
    Row("always", 8, 1, min_right=1, max_trials=11),
    Row("always", 30, 1, min_right=1, max_trials=13),
    Row("always, a third skipped", 30, 1, untestable=1 / 3, min_right=1),
    Row("30%, a third skipped", 30, 0.3, untestable=1 / 3),
    Row("10%", 2, 0.1),
    Row("50%", 16, 0.5),
    Row("10%", 10, 0.1),
    Row("always, 10% before", 16, 1, 0.1),
    Row("60%, 20% before", 16, 0.6, 0.2, max_wrong=0.05),
]
NO_BOUNDARY = [
    Row("never", 16, 0, 0, min_right=1),
    Row("always, everywhere", 16, 1, 1, min_right=1, max_trials=8),
    Row("50% everywhere", 16, 0.5, 0.5),
    Row("10% everywhere", 16, 0.1, 0.1),
    Row("always, ends swapped", 16, 0, 1, min_right=1),
]


class World:
    """One simulated failure, and the trials spent on it."""

    def __init__(self, row: Row, seed: str) -> None:
        self.row = row
        self.random = random.Random(seed)
        self.first_bad = self.random.randrange(1, row.size)
        inner = range(1, row.size - 1)
        self.untestable = set(self.random.sample(inner, round(row.untestable * len(inner))))
        self.tallies: dict[int, Tally] = {}

    def fails(self, index: int) -> bool:
        tally = self.tallies.get(index, Tally())
        if index in self.untestable:
            self.tallies[index] = replace(tally, skipped=True)
            return False
        rate = self.row.rate if index >= self.first_bad else self.row.background
        failed = self.random.random() < rate
        self.tallies[index] = Tally(tally.passes + (not failed), tally.failures + failed)
        return failed

    def grade(self, answer: Estimate) -> str:
        """Call an answer right, wrong, or undecided when it makes no claim."""
        rate, background = self.row.rate, self.row.background
        match answer.status:
            case Status.FOUND | Status.RANGE:
                right = rate > background and self.first_bad in (answer.first_bad, *answer.suspects)
            case Status.ALWAYS_BAD:
                right = rate == background
            case Status.NOT_REPRODUCED if rate == background == 0:
                right = True
            case Status.NOT_REPRODUCED if rate < (answer.ruled_out_rate or 1):
                return "undecided"
            case Status.NOT_REPRODUCED:
                right = False
            case _:
                return "right" if rate < background else "undecided"
        return "right" if right else "wrong"


@dataclass(frozen=True)
class Result:
    answer: Estimate
    grade: str
    trials: int
    environments: int


def search(world: World, confidence: float = CONFIDENCE, prior: Sequence[float] = ()) -> Estimate:
    size, tallies = world.row.size, world.tallies
    while (step := next_step(size, tallies, confidence=confidence, prior=prior)).probe is not None:
        if sum(t.passes + t.failures for t in world.tallies.values()) >= MOST_TRIALS:
            break
        world.fails(step.probe)
    return step.answer


def plain_bisection(world: World, tries: int = 1) -> Estimate:
    """Trust both ends, and call a candidate bad at its first failure."""
    good, bad = 0, world.row.size - 1
    while bad - good > 1:
        middle = (good + bad) // 2
        if any(world.fails(middle) for _ in range(tries)):
            bad = middle
        else:
            good = middle
    return Estimate(Status.FOUND, last_good=good, first_bad=bad)


def retry_loop(world: World) -> Estimate:
    """Bisect with the fewest retries that reach the confidence, being told the true rate."""
    bad_probes = math.log2(world.row.size) / 2
    tries = 1
    while bad_probes * (1 - world.row.rate) ** tries > 1 - CONFIDENCE:
        tries += 1
    return plain_bisection(world, tries)


def simulate(
    row: Row, strategy: Callable[[World], Estimate], count: int, seed: int
) -> list[Result]:
    results = []
    for number in range(count):
        world = World(row, f"{seed} {row.name} {row.size} {number}")
        answer = strategy(world)
        trials = sum(t.passes + t.failures + t.skipped for t in world.tallies.values())
        results.append(Result(answer, world.grade(answer), trials, len(world.tallies)))
    return results


def measure(results: Sequence[Result]) -> dict[str, float]:
    grades = Counter(result.grade for result in results)
    return {
        **{grade: grades[grade] / len(results) for grade in ("right", "wrong", "undecided")},
        "trials": fmean(result.trials for result in results),
        "environments": fmean(result.environments for result in results),
    }


def missed_targets(row: Row, figures: dict[str, float]) -> list[str]:
    ceilings = {
        "wrong": row.max_wrong,
        "trials": row.max_trials,
        "environments": row.max_environments,
    }
    missed = [(name, limit) for name, limit in ceilings.items() if figures[name] > limit]
    if figures["right"] < row.min_right:
        missed.append(("right", row.min_right))
    return [
        f"{row.name} among {row.size}: {name} is {figures[name]:.4g}, against a target of {limit}"
        for name, limit in missed
    ]


def print_line(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_line(*columns)
    print("|" + "---|" * len(columns))


def report_rows(title: str, rows: Iterable[Row], count: int, seed: int, compare: bool) -> list[str]:
    baselines = {"plain bisection": plain_bisection, "retry loop": retry_loop} if compare else {}
    columns = "failure", "candidates", "right", "wrong", "undecided", "trials", "environments"
    print_heading(title, *columns, *baselines)
    missed = []
    for row in rows:
        figures = measure(simulate(row, search, count, seed))
        others = [measure(simulate(row, other, count, seed)) for other in baselines.values()]
        print_line(
            row.name,
            f"{row.size:,}",
            *(f"{figures[name]:.1%}" for name in ("right", "wrong", "undecided")),
            *(f"{figures[name]:.1f}" for name in ("trials", "environments")),
            *(f"{other['right']:.1%} in {other['trials']:.1f}" for other in others),
        )
        missed += missed_targets(row, figures)
    return missed


def misleading(world: World) -> list[float]:
    """It points at the culprit's two neighbours, the easiest to mistake for it, and one other."""
    wrong = {world.first_bad - 1, world.first_bad + 1, world.random.randrange(world.row.size)}
    near = dict.fromkeys(wrong, Nearness.AT_FAILURE) | {world.first_bad: Nearness.UNRELATED}
    return weights([near.get(index, Nearness.LOADED) for index in range(world.row.size)])


def report_calibration(count: int, seed: int, misled: bool) -> list[str]:
    """Compare stated confidence with accuracy, on rates that are not those of the model's grid."""
    title = "Stated confidence" + ", with a misleading prior" * misled
    print_heading(title, "asked", "boundaries named", "stated", "right")
    missed = []
    for asked in 0.8, 0.9, 0.95, CONFIDENCE:
        draw = random.Random(f"{seed} {asked}")
        named = []
        for number in range(count):
            rate = draw.uniform(0.15, 1)
            background = draw.uniform(0, rate / 5) if draw.random() < 0.2 else 0
            world = World(Row("mixed", draw.randint(2, 64), rate, background), f"{seed} {number}")
            answer = search(world, asked, misleading(world) if misled else ())
            if answer.status is Status.FOUND:
                named.append((answer.confidence, world.grade(answer) == "right"))
        stated, right = map(fmean, zip(*named, strict=True))
        print_line(f"{asked:.0%}", len(named), f"{stated:.1%}", f"{right:.1%}")
        if right < asked - 3 * math.sqrt(asked * (1 - asked) / len(named)):
            missed.append(f"asked for {asked:.0%} confidence, but {right:.1%} were right")
    return missed


def report_speed(seed: int) -> list[str]:
    """Time every choice of some long searches, in processor time so that load does not count."""
    slowest = 0.0
    for number in range(5):
        world = World(Row("timed", PROBE_CANDIDATES, 0.2, 0.05, 0.1), f"{seed} {number}")
        marks = [time.process_time()]
        while (probe := next_step(PROBE_CANDIDATES, world.tallies).probe) is not None:
            world.fails(probe)
            marks.append(time.process_time())
        slowest = max(slowest, *(end - start for start, end in pairwise(marks)))
    print(f"\nSlowest choice of a probe among {PROBE_CANDIDATES:,}: {slowest * 1000:.1f} ms")
    return [f"choosing a probe took {slowest:.2f} s"] if slowest >= PROBE_SECONDS else []


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=1000, help="searches a row")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    count, seed = arguments.searches, arguments.seed
    if count < 10:
        parser.error("--searches must be at least 10")
    print(f"{count:,} searches a row, seed {seed}. Trials and environments are means.")
    missed = [
        *report_rows("Large ranges", LARGE, count, seed, compare=True),
        *report_rows("Small ranges", SMALL, count, seed, compare=False),
        *report_rows("No boundary to find", NO_BOUNDARY, count, seed, compare=False),
        *report_calibration(count, seed, misled=False),
        *report_calibration(count, seed, misled=True),
        *report_speed(seed),
    ]
    print("".join(f"\nMissed: {miss}" for miss in missed) or "\nEvery target is met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
