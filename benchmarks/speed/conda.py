"""What one more conda environment costs, beside `micromamba create`."""

from pathlib import Path
from statistics import median

from benchmarks.speed.measure import run, seconds, show
from tests.support.needs import need
from tests.support.tool import Tool

SIX = "1.15.0", "1.16.0", "1.17.0"


def sibling(folder):
    """Python, numpy and all they need, where only six differs from an environment that exists."""
    tool, ours, theirs = Tool(folder), [], []
    create = need("micromamba"), "create", "-qy", "-c", "conda-forge", "--override-channels"
    wanted = ["conda-forge::python=3.11", "conda-forge::numpy=1.26"]

    def both(name, six):
        matrix = tool.matrix({"case": "pass"}, requirements=[*wanted, six], deps="latest")
        places = "-r", Path(folder, "root"), "-p", Path(folder, name)
        return seconds(tool, "run", matrix), seconds(run, *create, *places, *wanted, six)

    both("first", "conda-forge::six=1.14.0")
    for version in SIX:
        own, other = both(version, f"conda-forge::six={version}")
        ours.append(own), theirs.append(other)
    show("bisector: the whole command, with its trial", median(ours), "s")
    show("micromamba create", median(theirs), "s")
    show("ratio", median(ours) / median(theirs), at_most=2)
