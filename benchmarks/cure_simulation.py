"""python -m benchmarks.cure_simulation [RUNS]   Exits 1 if luck cures over 1% of the runs."""

import random
import sys
import tempfile
from pathlib import Path
from statistics import median

from tests.support.world import BUG, PASS, World

USELESS = [f"USELESS_{number}" for number in range(40)]


def simulate(seed, has_cure):
    """Search a failure in 30% of trials, and return its cures and the number of trials."""
    chance = random.Random(seed)
    variables = [*USELESS, "CURE"] if has_cure else USELESS[:]
    chance.shuffle(variables)
    with tempfile.TemporaryDirectory() as folder:
        world = World(
            Path(folder), lambda v: BUG if chance.random() < 0.3 * ("CURE" not in v) else PASS
        )
        return world.cures(variables), len(world.taken)


def main(runs=1000):
    print("| A cure exists | Runs | Found it | Offered a useless one | Median trials |")
    worst = 0
    for has_cure in (False, True):
        results = [simulate(seed, has_cure) for seed in range(runs)]
        found = sum("CURE=1" in cures for cures, _ in results)
        wrong = sum(bool(set(cures) - {"CURE=1"}) for cures, _ in results)
        trials = median(trials for _, trials in results)
        print(f"| {'yes' if has_cure else 'no'} | {runs} | {found} | {wrong} | {trials:.0f} |")
        worst = max(worst, wrong / runs)
    return worst > 0.01


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
