"""Bisecting a hang, where waiting is the cost."""

import json
import sys
from contextlib import closing
from pathlib import Path

from benchmarks.speed.measure import seconds, show
from tests.support.index import CASE, FINE, HANG, Index
from tests.support.repos import Repo
from tests.support.tool import BIN, Tool


def _answer(tool):
    return json.loads(tool("report", "--format", "json").stdout)


def commits(folder):
    """A hang among 200 commits with a 30 s limit, beside `git bisect run` with `timeout`."""
    pairs = []
    for culprit in (37, 101, 170):
        place = Path(folder, str(culprit))
        repo, tool = Repo(place / "repo"), Tool(place)
        history = [repo.commit(HANG if number == culprit else None) for number in range(200)]
        words = "--repo", repo, "--good", history[0], "--bad", "main", "--timeout", "30s"
        ours = seconds(tool.bisect, CASE, *words)
        assert _answer(tool)["commit"] == history[culprit]
        step = (
            f"{BIN}/uv venv -q --clear -p {sys.executable} {place}/venv"
            f" && {BIN}/uv pip install -q --no-cache -p {place}/venv . || exit 125\n"
            f"timeout 30 {place}/venv/bin/python {tool.folder}/case.py"
        )
        repo.git("bisect", "start", "main", history[0])
        theirs = seconds(repo.git, "bisect", "run", "sh", "-c", step)
        assert repo.git("rev-parse", "refs/bisect/bad") == history[culprit]
        show(f"commit {culprit}: bisector", ours, "s")
        show(f"commit {culprit}: git bisect run", theirs, "s")
        show(f"commit {culprit}: git over bisector", theirs / ours, "times")
        pairs.append((ours, theirs))
    # How many hangs git meets, and so its time, depends on where the culprit is.
    ours, theirs = map(sum, zip(*pairs, strict=True))
    show("all three: git over bisector", theirs / ours, "times", at_least=2)


def _search(folder, codes, timeout):
    with closing(Index(Path(folder, "index"))) as index:
        index.series(codes)
        tool = Tool(folder, index=index)
        ends = "--good", "1.0", "--bad", f"1.{len(codes) - 1}"
        taken = seconds(tool.bisect, CASE, "--package", "lib", *ends, "--timeout", timeout)
    return taken, _answer(tool)["first_bad"]


def releases(folder):
    """A hang among 64 releases with a 20 s limit."""
    for culprit in (1, 23, 60):
        taken, found = _search(
            f"{folder}/{culprit}", [FINE] * culprit + [HANG] * (64 - culprit), 20
        )
        assert found == f"1.{culprit}"
        show(f"release {culprit}: wall time", taken / 20, "limits", at_most=1.5)


def slower(folder):
    """Release 20 of 64 is five seconds slower under a 10 s limit, and release 40 hangs."""
    slow = HANG.replace("600", "5")
    taken, found = _search(folder, [FINE] * 20 + [slow] * 20 + [HANG] * 24, 10)
    show("wall time", taken, "s")
    show("wrong answers", int(found != "1.40"), at_most=0)
