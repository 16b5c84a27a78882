"""A Python culprit in a project that is slow to build, beside `git bisect run`."""

import sys
from contextlib import closing
from pathlib import Path

from benchmarks.speed.measure import seconds, show
from tests.support.compiled import CompiledProject
from tests.support.index import CASE, Index
from tests.support.tool import BIN, Tool

CULPRIT = 155


def python_culprit(folder):
    """256 commits of a project whose build takes 20 s, with a release at each end."""
    with closing(Index(Path(folder, "index"))) as index:
        project = CompiledProject(
            Path(folder, "repo"),
            index,
            lambda n: f"from . import _fast; assert N < {CULPRIT}",
            before="import time; time.sleep(20)",
            size=256,
        ).with_both_ends()
        tool, repo, found = Tool(folder, index=index), project.repo, {}
        words = CASE, "--repo", repo, "--good", "v1.0", "--bad", "v1.1"
        ours = seconds(lambda: found.update(tool.bisect(*words)))
    step = (
        f"{BIN}/uv venv -q --clear -p {sys.executable} {folder}/venv"
        f" && {BIN}/uv pip install -q --no-cache -p {folder}/venv . || exit 125\n"
        f"cd {tool.folder} && {folder}/venv/bin/python case.py 2>/dev/null"
    )
    repo.git("bisect", "start", "v1.1", "v1.0")
    theirs = seconds(repo.git, "bisect", "run", "sh", "-c", step)
    assert found["commit"] == repo.git("rev-parse", "refs/bisect/bad") == project.commits[CULPRIT]
    show("bisector", ours, "s")
    show("git bisect run", theirs, "s")
    show("git over bisector", theirs / ours, "times", at_least=5)
