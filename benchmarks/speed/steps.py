"""A slowdown among 64 commits on a loaded machine, beside `asv find`."""

import json
import os
import random
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.speed.measure import show
from tests.support.index import CASE
from tests.support.repos import Repo
from tests.support.tool import BIN, Tool

SEARCHES, COMMITS, CORES = 20, 64, os.cpu_count()
# The lib is one file, so that asv spends its time on measuring too.
ASV = {
    "version": 1,
    "project": "lib",
    "repo": ".",
    "branches": ["main"],
    "environment_type": "virtualenv",
    "build_command": [],
    "install_command": [
        "python -c \"import shutil, site; shutil.copy('{build_dir}/lib.py', "
        'site.getsitepackages()[0])"'
    ],
    "uninstall_command": [],
}
BENCHMARK = "import lib\ndef time_work():\n    lib.work()\n"


def _history(folder, first_bad):
    repo = Repo(folder)
    loops = (650_000 if at >= first_bad else 500_000 for at in range(COMMITS))
    return repo, [repo.commit(f"def work():\n    sum(i * i for i in range({n}))\n") for n in loops]


def _bisector(tool, repo, commits):
    words = "--repo", repo, "--good", commits[0], "--symptom", "slower"
    return tool.bisect(CASE, *words, code=None)["commit"]


def _asv(tool, repo, commits):
    (repo.folder / "asv.conf.json").write_text(json.dumps(ASV))
    (repo.folder / "benchmarks").mkdir()
    (repo.folder / "benchmarks/__init__.py").write_text(BENCHMARK)
    options = {"cwd": repo.folder, "env": os.environ | {"HOME": str(tool.folder)}, "text": True}
    subprocess.run([BIN / "asv", "machine", "--yes"], capture_output=True, check=True, **options)
    command = [BIN / "asv", "find", f"{commits[0]}..main", "time_work"]
    said = subprocess.run(command, capture_output=True, check=True, **options).stdout
    named = re.search(r"Greatest regression found: (\w+)", said)
    return named and repo.git("rev-parse", named[1])


def _search(folder, seed, flat):
    first_bad = COMMITS if flat else random.Random(seed).randrange(2, COMMITS)
    tool = Tool(Path(folder, f"{seed}-{flat}"))
    repo, commits = _history(tool.folder.parent / "repo", first_bad)
    results = {}
    for name, find in (("bisector", _bisector), ("asv find", _asv)):
        start, named = time.monotonic(), find(tool, repo, commits)
        results[name] = named == [*commits, None][first_bad], bool(named), time.monotonic() - start
    print(f"  {'flat' if flat else 'step'} {seed}: {results}", file=sys.stderr, flush=True)
    return results


def steps(folder):
    """A 30% step, or none, in 64 commits. Two busy processes a core, and three searches a core."""
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2 * CORES)]
    try:
        with ThreadPoolExecutor(3 * CORES) as pool:
            due = [
                [pool.submit(_search, folder, n, flat) for flat in (False, True)]
                for n in range(SEARCHES)
            ]
            stepped, flat = ([each.result() for each in own] for own in zip(*due, strict=True))
    finally:
        for process in busy:
            process.kill()
    for name, least, most in (("bisector", SEARCHES - 1, 0), ("asv find", None, None)):
        right, named, times = zip(*(each[name] for each in stepped), strict=True)
        show(f"{name}: the step is found", sum(right), f"of {SEARCHES}", at_least=least)
        show(f"{name}: another commit is named", sum(named) - sum(right), f"of {SEARCHES}")
        show(f"{name}: median time for a step", median(times), "s")
        _, named, times = zip(*(each[name] for each in flat), strict=True)
        show(f"{name}: a flat history has a culprit", sum(named), f"of {SEARCHES}", at_most=most)
        show(f"{name}: median time for a flat one", median(times), "s")
