"""A stored run of each results format. These folders are never edited, only added to."""

import json
from pathlib import Path

import pytest

from bisector.results.runs import read_run
from bisector.results.store import FORMAT, to_plain
from tests.support.tool import fields, grid

HERE = Path(__file__).parent
pytestmark = pytest.mark.parametrize(
    "run", [HERE / str(n) for n in range(1, FORMAT + 1)], ids=lambda p: p.name
)


def holds(now, stored):
    """Later releases may add fields."""
    if isinstance(stored, dict):
        return all(key in now and holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


def test_it_reports_in_every_format(tool, run):
    report = json.loads(tool("report", run, "--format", "json").stdout)
    assert list(grid(report["cells"]).values()) == ["pass", "broken", "crash"]
    assert fields(report["findings"][0], "status", "suspects") == ("range", ["1.1", "1.2"])
    for name in ("text", "html", "markdown", "junit"):
        assert "KeyError in work" in tool("report", run, "--format", name).stdout


def test_nothing_is_lost_in_reading(run):
    opened = read_run(run)
    for line in map(json.loads, (run / "trials.jsonl").read_text().splitlines()):
        trials = opened.cells[line.pop("cell")].trials
        assert any(holds(to_plain(trial), line) for trial in trials)
    assert holds(to_plain(opened.findings), json.loads((run / "findings.json").read_text()))
    for kind in ("environments", "machines"):
        for file in (run / kind).iterdir():
            assert holds(to_plain(getattr(opened, kind)[file.stem]), json.loads(file.read_text()))
