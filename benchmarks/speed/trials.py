"""What one more trial costs."""

import sys
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.speed.measure import run, seconds, show
from tests.support.slurm import Slurm
from tests.support.tool import BARE_IMAGE, Tool


def _compare(tool, flags, bare, count):
    """Return the seconds of a trial and of the bare command."""
    words = "run", tool.matrix({"empty": ""}), "--jobs", 1, *flags, "--repeat"
    tool(*words, 1)
    ours, theirs = [], []
    for _ in range(5):
        ours.append((seconds(tool, *words, count + 1) - seconds(tool, *words, 1)) / count)
        theirs.append(sum(seconds(run, *bare, env=tool.env) for _ in range(count)) / count)
    show("a trial", median(ours) * 1000, "ms")
    show("bare", median(theirs) * 1000, "ms")
    return median(ours), median(theirs)


def local(folder):
    """An empty script as a trial, and on a bare interpreter."""
    tool = Tool(folder)
    run(sys.executable, "-m", "venv", "--without-pip", f"{folder}/venv")
    trial, bare = _compare(tool, [], [f"{folder}/venv/bin/python", tool.write("empty.py", "")], 100)
    show("a trial over bare", trial / bare, "times", at_most=6)


def docker(folder):
    """An empty script as a trial in a container, and `docker run --rm IMAGE true`."""
    tool = Tool(folder)
    command = ["docker", "run", "--rm", "--pull=never", "--label=bisector=test", BARE_IMAGE, "true"]
    try:
        trial, bare = _compare(tool, ["--backend", "docker", "--image", BARE_IMAGE], command, 10)
    finally:
        tool("cache", "prune")
    show("a trial over bare", trial / bare, "times", at_most=1.5)


def srun(folder):
    """An empty script as a trial on two Slurm nodes, and `srun --nodes 2 true`."""
    tool = Tool(folder)
    with closing(Slurm(Path(folder))) as cluster:
        tool.env |= cluster.variables
        trial, bare = _compare(tool, ["--srun", "--nodes 2"], ["srun", "--nodes=2", "true"], 8)
    show("a trial beyond bare", trial - bare, "s", at_most=1)
