"""How many builds a search needs, and how long a quick one takes beside `git bisect run`."""

import random
import sys
from contextlib import closing
from pathlib import Path
from statistics import fmean

from benchmarks.speed.measure import seconds, show
from tests.support.index import CASE, CRASH, FINE, Index
from tests.support.repos import layered_history
from tests.support.tool import BIN, Tool

SEARCHES = 12
SETUPTOOLS = {
    "pyproject.toml": (
        '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
        '[project]\nname = "lib"\nversion = "1.0"\n'
        '[tool.setuptools]\npy-modules = ["lib", "lib_limits"]\n'
    )
}


def _history(place, seed, size, in_failing_file, project=None):
    *near, other = random.Random(seed).sample(range(1, size), 13)
    culprit = near[0] if in_failing_file else other
    repo, commits = layered_history(place / "repo", size, culprit, near, in_failing_file, project)
    return repo, commits[0], commits[culprit]


def clues(folder):
    """256 commits, of which 12 touch the failing file."""
    for label, inside, most in (("among them", True, 8), ("in another file", False, 13)):
        found = []
        for seed in range(SEARCHES):
            place = Path(folder, f"{inside}-{seed}")
            repo, good, culprit = _history(place, seed, 256, inside)
            found.append(Tool(place).bisect(CASE, "--repo", repo, "--good", good))
            assert found[-1]["commit"] == culprit
        builds = [each["environments"] for each in found]
        show(f"the culprit {label}: mean", fmean(builds), "builds", at_most=most)
        show(f"the culprit {label}: most", max(builds), "builds", at_most=None if inside else most)
        show("  and the proof's clean rebuilds, in all", sum(each["rebuilds"] for each in found))


def packages(folder):
    """100 changed packages, all imported, with the culprit in the traceback."""
    names = [f"p{number}" for number in range(100)]
    with closing(Index(Path(folder, "index"))) as index:
        for name in names:
            # The case calls the culprit through a package that changed too.
            code = "import p63\ndef work():\n    p63.work()\n" if name == "p20" else FINE
            index.series([code, CRASH if name == "p63" else code], name)
        tool = Tool(folder, index=index)
        for side, version in (("good", "1.0"), ("bad", "1.1")):
            tool.write(side, "".join(f"{name}=={version}\n" for name in names))
        script = f"import {', '.join(names)}\np20.work()"
        found = tool.bisect(script, "--good-env", "good", "--bad-env", "bad")
    assert [culprit["package"] for culprit in found["culprits"]] == ["p63"]
    show("environments", found["environments"], at_most=4)


def crash(folder):
    """A quick crash among 200 commits of a setuptools project, with every cache empty."""
    for label, inside in (("in the failing file", True), ("in another file", False)):
        ours = theirs = 0
        for seed in range(3):
            place = Path(folder, f"{inside}-{seed}")
            repo, good, culprit = _history(place, seed, 200, inside, SETUPTOOLS)
            tool, found = Tool(place), {}
            words = CASE, "--repo", repo, "--good", good
            ours += seconds(lambda: found.update(tool.bisect(*words)))  # noqa: B023
            step = (
                f"unset PYTHONDONTWRITEBYTECODE; export UV_CACHE_DIR={place}/uv\n"
                f"rm -rf build; {BIN}/uv venv -q --clear -p {sys.executable} {place}/venv"
                f" && {BIN}/uv pip install -q --reinstall -p {place}/venv . || exit 125\n"
                f"cd {tool.folder} && {place}/venv/bin/python case.py 2>/dev/null"
            )
            repo.git("bisect", "start", "main", good)
            theirs += seconds(repo.git, "bisect", "run", "sh", "-c", step)
            assert found["commit"] == repo.git("rev-parse", "refs/bisect/bad") == culprit
        show(f"the culprit {label}: bisector", ours / 3, "s")
        show(f"the culprit {label}: git bisect run", theirs / 3, "s")
        show(f"the culprit {label}: git over bisector", theirs / ours, "times", at_least=1)
