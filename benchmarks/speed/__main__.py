"""python -m benchmarks.speed [PART]...   Exits 1 if a figure misses its target."""

import sys
import tempfile

from benchmarks.speed import (
    builds,
    compiled,
    conda,
    hangs,
    limits,
    peers,
    shrinks,
    steps,
    trials,
    ways_out,
)
from benchmarks.speed.measure import MISSES

PARTS = {
    "local": trials.local,
    "docker": trials.docker,
    "srun": trials.srun,
    "matrix": peers.matrix,
    "pandas": peers.pandas,
    "clues": builds.clues,
    "packages": builds.packages,
    "crash": builds.crash,
    "commits": hangs.commits,
    "releases": hangs.releases,
    "slower": hangs.slower,
    "steps": steps.steps,
    "shrink": shrinks.steady,
    "shrink-flaky": shrinks.flaky,
    "weekly": ways_out.weekly,
    "causes": ways_out.many_causes,
    "cure": ways_out.first_cure,
    "conda": conda.sibling,
    "compiled": compiled.python_culprit,
    "scale": limits.scale,
    "lock": limits.lock,
    "flood": limits.flood,
    "busy": limits.busy,
}

if unknown := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"No part '{min(unknown)}'. Choose from {', '.join(PARTS)}.")
for name in sys.argv[1:] or PARTS:
    print(f"\n{name}: {PARTS[name].__doc__}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        PARTS[name](folder)
sys.exit(f"\nMissed: {'; '.join(MISSES)}" if MISSES else 0)
