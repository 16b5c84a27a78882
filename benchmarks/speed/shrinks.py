"""Shrinking a failure that is buried in a script of 100 lines."""

from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.speed.measure import show
from tests.support.index import CRASH, FINE, HANG, Index
from tests.support.padding import training_script
from tests.support.tool import Tool

ENDS = "--package", "lib", "--good", "1.0", "--bad", "1.7"
# It needs a state that another statement makes, so the failing line alone will not do.
ARMED = "ready = []\ndef prepare():\n    ready.append(1)\n"
HALF = "import random\nunlucky = random.random() < 0.5\ndef work():\n    assert not unlucky\n"


def _shrink(place, bad, seed=0, armed=False):
    """Gives the JSON, and whether the result is short and bisects to the same release."""
    if armed:
        bad = ARMED + bad.replace(
            "def work():\n", "def work():\n    if not ready:\n        return\n"
        )
    script = training_script("lib.work()", setup="lib.prepare()" if armed else "pass", seed=seed)
    with closing(Index(place / "index")) as index:
        index.series([ARMED + FINE] * 5 + [bad] * 3)
        tool = Tool(place, index=index)
        if tool.bisect(script, *ENDS, code=None)["first_bad"] != "1.5":
            return None, False  # as one flaky search in a hundred may
        done = tool.json("shrink", "--output", "small.py")
        again = tool.json("bisect", "--case", "small.py", *ENDS, "--timeout", "5s", code=None)
    return done, done["lines"] <= 4 and again["first_bad"] == "1.5"


def steady(folder):
    """A crash and a hang under the default limit, alone or needing an earlier call."""
    for name, bad in (("crash", CRASH), ("hang", HANG)):
        for armed in (False, True):
            done, right = _shrink(Path(folder, f"{name}-{armed}"), bad, armed=armed)
            label = name + ", after an earlier call" * armed
            show(
                f"{label}: {done['lines']} lines, {done['trials']} trials",
                done["seconds"],
                "s",
                at_most=180,
            )
            show(f"{label}: short, and the same release", right, at_least=1)


def flaky(folder):
    """A failure in half of the trials, ten times. Every other one needs an earlier call."""
    runs = [_shrink(Path(folder, str(seed)), HALF, seed, seed % 2) for seed in range(10)]
    show("short, and the same release", sum(right for _, right in runs), "of 10", at_least=9)
    times = [done["seconds"] for done, _ in runs if done]
    show("median time", median(times), "s")
    show("longest time", max(times), "s")
