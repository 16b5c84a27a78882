"""Stored runs of each results format. These folders are never edited, only added to."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from bisector.results.migrations import with_symptom
from bisector.results.runs import read_run
from bisector.results.store import FORMAT, to_plain
from tests.support.tool import fields, grid

HERE = Path(__file__).parent
MATRICES = [HERE / str(number) for number in range(1, FORMAT + 1)]
EVERY_RUN = sorted(file.parent for file in HERE.glob("**/run.json"))


def holds(now, stored):
    """Later releases may add fields."""
    if isinstance(stored, dict):
        return all(key in now and holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


@pytest.mark.parametrize("run", MATRICES, ids=lambda path: path.name)
def test_a_matrix_reports_in_every_format(tool, run):
    report = json.loads(tool("report", run, "--format", "json").stdout)
    assert list(grid(report["cells"]).values()) == ["pass", "broken", "crash"]
    assert fields(report["findings"][0], "status", "suspects") == ("range", ["1.1", "1.2"])
    for name in ("text", "html", "markdown", "junit"):
        assert "KeyError in work" in tool("report", run, "--format", name).stdout


@pytest.mark.parametrize(
    ("name", "first_bad", "said"),
    [("1-proof", "1.2", "alternating trials"), ("1-steps", "1.1", "alternating pairs")],
)
def test_a_bisection_reports_its_proof(tool, name, first_bad, said):
    report = json.loads(tool("report", HERE / name, "--format", "json").stdout)
    assert fields(report, "status", "first_bad") == ("found", first_bad)
    for kind in ("text", "html", "markdown", "junit"):
        assert said in " ".join(tool("report", HERE / name, "--format", kind).stdout.split())


def test_the_symptom_of_a_measured_run_is_recovered_from_its_flags():
    [finding] = read_run(HERE / "1-steps").findings
    assert (finding.symptom.kind, finding.symptom.pattern) == ("metric", r"loss (\S+)")
    own_flags = with_symptom(
        replace(finding, symptom=None), ["--metric=(a)", "--", "--metric", "b"]
    )
    assert own_flags.symptom.pattern == "(a)"


def test_a_shrunk_script_is_exported(tool):
    tool("export", "--run", HERE / "1-shrink", "--output", "out")
    issue = (tool.folder / "out" / "ISSUE.md").read_text()
    assert "import lib\nlib.work()" in issue and "print('start')" not in issue


@pytest.mark.parametrize("run", EVERY_RUN, ids=lambda path: path.name)
def test_nothing_is_lost_in_reading(run):
    opened = read_run(run)
    for line in map(json.loads, (run / "trials.jsonl").read_text().splitlines()):
        trials = opened.cells[line.pop("cell")].trials
        assert any(holds(to_plain(trial), line) for trial in trials)
    for file in run.glob("findings.json"):
        assert holds(to_plain(opened.findings), json.loads(file.read_text()))
    for kind in ("environments", "machines"):
        for file in (run / kind).iterdir():
            assert holds(to_plain(getattr(opened, kind)[file.stem]), json.loads(file.read_text()))
