"""How often a search for a measured change is right, on simulated machines. Prints a table."""

import math
import random
import sys
from collections import Counter
from statistics import median

from tests.support.measurements import Noise, SimulatedMeasurements, stepping

MACHINES = {
    "quiet (2%)": Noise(0.02),
    "busy (11%)": Noise(0.11),
    "very busy (27%)": Noise(0.27),
    "heavy tails": Noise(0.08, heavy=True),
    "drifting": Noise(0.05, wander=0.05, trend=0.01),
    "heavy tails, drifting": Noise(0.08, heavy=True, wander=0.05, trend=0.01),
}
SIZE = 64
STALL = "4x in one run of four"


def one(history: str, noise: Noise, seed: int) -> tuple[str, int]:
    at = random.Random(seed).randrange(1, SIZE)
    heights = {
        "30% step": stepping(SIZE, **{f"at{at}": 1.3}),
        "flat": stepping(SIZE),
        STALL: stepping(SIZE),
        "even drift to 2x": [math.log(2) * n / (SIZE - 1) for n in range(SIZE)],
    }[history]
    measured = SimulatedMeasurements(heights, noise, seed)
    if history == STALL:
        measured.stalls = {index: (0.25, math.log(4)) for index in range(at, SIZE)}
    found = measured.between_ends(sign=seed % 2)
    named = [jump.span[1] for jump in found.jumps]
    if history == "30% step":
        wrong, right = set(named) - {at} or (found.ruled_out or 1) < math.log(1.3), named
    elif history == "flat":
        wrong, right = found.sign or found.stalls, found.ruled_out is not None
    elif history == STALL:  # a search by failure rate takes over from here
        wrong = set(named) - {at} or found.ruled_out is not None or (found.sign and not named)
        right = found.stalls or named
    else:
        wrong, right = named or (found.ruled_out or 1) < math.log(2), found.sign
    return "wrong" if wrong else "right" if right else "undecided", measured.trials


def main(runs: int) -> None:
    print(f"{runs} searches each, of {SIZE} candidates, at 99%.\n")
    print("| history | machine | right | undecided | wrong | trials (median) |")
    print("|---|---|---|---|---|---|")
    for history in ("30% step", "flat", "even drift to 2x", STALL):
        for name, noise in MACHINES.items():
            ends, trials = zip(*(one(history, noise, seed) for seed in range(runs)), strict=True)
            counts = " | ".join(str(Counter(ends)[end]) for end in ("right", "undecided", "wrong"))
            print(f"| {history} | {name} | {counts} | {median(trials):.0f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
