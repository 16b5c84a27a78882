"""Every flag, keyword, matrix key and JSON field of a released commit is still there.

`interface/COMMIT.json` is what `offered` gave for that commit. Those files are never edited.
"""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bisector
from tests.support.index import CASE, CRASH, FINE
from tests.support.repos import Repo
from tests.support.tool import ROOT

COMMANDS = [
    *("", "run", "bisect", "stacks", "shrink", "report", "show", "shell", "export", "init"),
    *("doctor", "cache", "cache list", "cache prune"),
]


def paths(value, prefix=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{prefix}{key}"
            yield from paths(item, f"{prefix}{key}.")
    elif isinstance(value, list):
        for item in value:
            yield from paths(item, prefix)


def offered(tool, index, folder):
    found = {}
    for command in COMMANDS:
        text = tool(*command.split(), "--help").stdout
        found[f"flags of '{command}'"] = re.findall(r"(?m)(?:^  |, )(--?[a-z][\w-]*)", text)
    schema = json.loads((ROOT / "docs" / "matrix.schema.json").read_text())
    for name, section in {"the matrix": schema, **schema["$defs"]}.items():
        found[f"keys of {name}"] = list(section["properties"])
    found["names of the API"] = bisector.__all__
    for function in (bisector.run, bisector.bisect, bisector.load):
        found[f"keywords of {function.__name__}"] = inspect.signature(function).parameters
    index.series([FINE, FINE])
    index.series([f"print('loss', {loss})" for loss in (1, 2)], "trainer")
    matrix, repo = tool.matrix({"a": CASE}, packages={"lib": "1.x"}), Repo(folder / "repo")
    first, _ = repo.commit(), repo.commit(CRASH)
    tool("run", matrix)
    index.add("lib", "1.2", CRASH)
    nowhere = {"DOCKER_HOST": f"unix://{folder}/none.sock"}
    for name, words in {
        "a dry run": ("run", matrix, "--dry-run"),
        "a run": ("run", matrix, "--bisect-new"),
        "a cell": ("show", "A"),
        "windows": ("bisect", "--matrix", matrix, "--versions=*"),
        "a commit": ("bisect", "--case=a.py", "--repo", repo, "--good", first),
        "culprits": ("bisect", "--case=a.py", "--with=lib", "--good-date=2020-01-02"),
        "a shrunk script": ("shrink", "--output=small.py"),
        "steps": (
            *("bisect", "--package=trainer", "--good=1.0", "--bad=1.1", "--metric=loss (.)"),
            *("--", "python", "-c", "import trainer"),
        ),
        "doctor": ("doctor",),
        "cache": ("cache",),
    }.items():
        done = tool(words[0], "--json", *words[1:], env=nowhere)
        found[f"fields of {name}"] = paths(json.loads(done.stdout))
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as job:
        found["fields of stacks"] = paths(json.loads(tool("stacks", job.pid, "--json").stdout))
        job.communicate(b"\n")
    return {name: sorted(set(listed)) for name, listed in found.items()}


@pytest.mark.heavy
def test_nothing_that_was_released_is_gone(tool, index, tmp_path):
    now = offered(tool, index, tmp_path)
    for file in Path(__file__).with_name("interface").glob("*.json"):
        released = json.loads(file.read_text())
        gone = {name: set(listed) - set(now[name]) for name, listed in released.items()}
        assert released and not any(gone.values()), gone
