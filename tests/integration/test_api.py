"""The Python interface, called in this process."""

import asyncio
import datetime
import inspect
import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import bisector
from bisector.bisection.evidence import Verdict
from bisector.bisection.symptoms.base import Oracle
from bisector.commands.bisect import run_bisection
from bisector.commands.requests import BisectRequest
from tests.support.index import CASE, CRASH, FINE
from tests.support.repos import Repo
from tests.support.tool import wait_for

ENDS = {"case": "case.py", "package": "lib", "good": "1.0", "bad": "1.3"}


@pytest.fixture(autouse=True)
def here(tool, monkeypatch):
    monkeypatch.chdir(tool.folder)
    for name, value in tool.env.items():
        monkeypatch.setenv(name, value)
    tool.write("case.py", CASE)


def test_a_bisection_is_silent_and_loads_as_the_same_object(tool, index, capfd):
    index.series([FINE, FINE, CRASH, CRASH])
    answer = bisector.bisect(**ENDS, timeout=30)
    assert (answer.status, answer.first_bad, answer.suspects) == ("found", "1.2", [])
    assert capfd.readouterr() == ("", "")
    assert bisector.load(answer.run) == answer == bisector.load()
    assert answer.to_dict() == json.loads(tool("report", "--format=json").stdout)
    assert answer.command.endswith("--package lib --good 1.0 --bad 1.3 --timeout 30")


def test_a_run_from_a_thread_beside_an_event_loop(tool, index):
    index.series([FINE, CRASH])
    matrix, lines = tool.matrix({"a": CASE}, packages={"lib": "1.x"}), []

    async def notebook():
        return bisector.run(matrix, fail_on="crash", set={"lib": "1.x"}, progress=lines.append)

    with ThreadPoolExecutor() as pool:
        result = pool.submit(asyncio.run, notebook()).result()
    assert [cell.outcome for cell in result.cells] == ["pass", "crash"] and result.tripped
    assert result.cells[1].packages == {"lib": "1.1"} and "KeyError" in "".join(lines)
    assert bisector.load(result.run) == result
    assert bisector.run(matrix, dry_run=True).cells[0].built


def test_values_may_be_python_objects(index):
    index.series([FINE, FINE, CRASH])
    days = {"good_date": datetime.date(2020, 1, 2), "bad_date": datetime.date(2020, 3, 1)}
    answer = bisector.bisect(command=["python", "-c", CASE], requirements="lib", **days)
    assert answer.culprits[0].first_bad == "1.2"


def test_a_pattern_keeps_its_flags_and_a_set_its_members(index, monkeypatch):
    needs_both = "import os\ndef work():\n    raise KeyError(os.environ['ONE'] + os.environ['TWO'])"
    index.series([FINE, FINE, needs_both, needs_both])
    monkeypatch.setenv("ONE", "Wei"), monkeypatch.setenv("TWO", "ghts")
    answer = bisector.bisect(**ENDS, match=re.compile("WEIGHTS", re.I), pass_env={"TWO", "ONE"})
    assert answer.first_bad == "1.2"
    assert answer.command.endswith("--match '(?i)WEIGHTS' --pass-env ONE --pass-env TWO")


@pytest.mark.parametrize(
    "wrong",
    [
        {"good": 1.10},
        {"backend": "lokal"},
        {"jobs": 0},
        {"package": "absent"},
        {"set": {"lib": 1.10}},
        {"case": object()},
    ],
)
def test_a_mistake_is_a_usage_error(index, wrong):
    index.series([FINE] * 4)
    with pytest.raises(bisector.UsageError):
        bisector.bisect(**ENDS | wrong)


def test_infrastructure_trouble_has_its_own_error_and_no_credentials(index):
    index.status = 401
    with pytest.raises(bisector.InfrastructureError, match="401") as raised:
        bisector.bisect(**ENDS, index_url=index.url.replace("//", "//me:s3cr3t-t0ken@"))
    assert "s3cr3t" not in str(raised.value)


def test_an_interrupt_keeps_finished_trials(tool):
    import _thread

    matrix = tool.matrix({"a": "pass", "b": "import time\ntime.sleep(600)"})
    threading.Thread(
        target=lambda: wait_for(tool.stored_trials) and _thread.interrupt_main()
    ).start()
    with pytest.raises(KeyboardInterrupt) as raised:
        bisector.run(matrix, jobs=1)
    kept = raised.value.result
    assert [cell.outcome for cell in kept.cells] == ["pass"] and not kept.complete
    assert bisector.load() == kept


def test_importing_is_light_and_the_keywords_show():
    code = (
        "import sys; before = set(sys.modules); import bisector; print(*set(sys.modules) - before)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["bisector"]
    assert {"requirements", "command", "max_trials"} <= set(
        inspect.signature(bisector.bisect).parameters
    )


class Chatty(Oracle):
    """A trial is bad if it passes, but prints more lines than it should."""

    def __init__(self, most):
        self.most = most

    def lines(self, seen):
        return len(seen.read_log().splitlines())

    def judge(self, seen):
        if seen.trial.outcome.failed:
            return Verdict.SKIP
        return Verdict.BAD if self.lines(seen) > self.most else Verdict.GOOD

    def title(self, trial):
        return super().title(trial) if trial.outcome.failed else f"over {self.most} lines"


def test_a_new_oracle_bisects_releases_and_commits(index, tmp_path):
    noisy, repo = "def work():\n    print('a\\nb\\nc')", Repo(tmp_path / "repo")
    middles = []
    for minor, code in enumerate([FINE, FINE, noisy, noisy]):
        middles.append([repo.commit(), repo.commit(code), repo.commit()][1])
        repo.git("tag", f"v1.{minor}")
        index.add("lib", f"1.{minor}", code)
    run_bisection(BisectRequest.of({**ENDS, "commits": True, "repo": repo.folder}), Chatty(most=2))
    answer = bisector.load()
    assert (answer.first_bad, answer.commit, answer.signature) == (
        "1.2",
        middles[2],
        "over 2 lines",
    )
