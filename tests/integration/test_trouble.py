"""Kills, refusals, floods and load: none may become a verdict, or lose a finished trial."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.index import CASE, CRASH, FINE
from tests.support.needs import need
from tests.support.tool import outcomes, processes_with, wait_for

SECRET = "s3cr3t-t0ken"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trouble", "status"), [("status", 401), ("status", 403), ("file_status", 401), ("status", 503)]
)
def test_an_index_that_refuses_marks_no_cell_broken(tool, index, trouble, status):
    index.series([FINE, FINE])
    matrix = tool.matrix({"case": CASE}, packages={"lib": "1.x"})
    setattr(index, trouble, status)
    assert str(status) in tool.error("run", matrix, code=3)
    assert tool.stored_trials() == []
    setattr(index, trouble, None)
    assert outcomes(tool.cells(matrix)) == ["pass", "pass"]


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["gone", 401])
def test_trouble_that_only_uv_meets_marks_no_cell_broken(tool, index, trouble):
    index.series([FINE])
    index.status = trouble
    if trouble == "gone":
        index.close()
    tool(
        "run",
        tool.matrix({"case": CASE}, requirements=["lib"]),
        code=3,
        env={"UV_HTTP_RETRIES": "0"},
    )
    assert tool.stored_trials() == []


@pytest.mark.heavy
def test_credentials_reach_the_index_and_nothing_else(tool, index):
    index.series([FINE, None, CRASH])
    index.login = f"me:{SECRET}"
    url = index.url.replace("//", f"//{index.login}@")
    script = f"import os\nprint(os.environ)\n{CASE}"
    keys = {"packages": {"lib": "1.x"}, "index-url": url, "pass-env": ["HF_TOKEN"]}
    done = tool(
        "run", tool.matrix({"case": script}, **keys), env={"HF_TOKEN": f"hf_{SECRET[::-1]}"}
    )
    found = tool.bisect(CASE, "--package", "lib", "--good", "1.0", "--index-url", url)
    assert found["suspects"] == ["1.1", "1.2"]
    reports = [tool("report", "--format", kind).stdout for kind in ("html", "markdown", "junit")]
    said = "".join([done.stdout, done.stderr, json.dumps(found), tool.everything_kept(), *reports])
    assert SECRET not in said and SECRET[::-1] not in said


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_keeps_finished_trials_and_leaves_no_process(tool, tmp_path, number):
    stuck = f"""
        import subprocess, sys, time
        nap = [sys.executable, "-c", "import time; time.sleep(600)", {str(tmp_path / "orphan")!r}]
        subprocess.Popen(nap, start_new_session=True)
        time.sleep(600)
    """
    process = tool.start("run", tool.matrix({"a": "pass", "b": stuck}), "--jobs", 1, "--json")
    wait_for(lambda: processes_with(tmp_path / "orphan"))
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    stdout, _ = process.communicate()
    wait_for(lambda: not any(p.is_running() and p.status() != "zombie" for p in family), 20)
    if number != signal.SIGKILL:
        assert (process.returncode, outcomes(json.loads(stdout)["cells"])) == (130, ["pass"])
    report = json.loads(tool("report", "--format", "json").stdout)
    assert (report["complete"], outcomes(report["cells"])) == (False, ["pass"])


def test_after_a_kill_during_a_build_nothing_runs_and_the_next_run_is_right(tool, index, tmp_path):
    gate = tmp_path / "gate"
    gate.touch()
    wait = (
        f"import os, time\nopen('{gate}.in', 'w')\nwhile os.path.exists('{gate}'): time.sleep(.1)"
    )
    index.add_sdist("lib", "1.0", {"before.py": wait, "lib.py": CRASH})
    matrix = tool.matrix({"case": CASE}, packages={"lib": "1.0"})
    process = tool.start("run", matrix)
    wait_for(Path(f"{gate}.in").exists)
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.communicate()
    wait_for(lambda: not any(p.is_running() and p.status() != "zombie" for p in family), 20)
    gate.unlink()
    assert tool.cells(matrix)[0]["exception"] == "KeyError"


@pytest.mark.slow
def test_a_gigabyte_of_output_leaves_its_head_and_tail(tool):
    script = "print('first')\nfor _ in range(1024): print('x' * 2**20)\nprint('last')"
    log = Path(tool.cell(script)["log"]).read_text()
    assert log.startswith("first\n") and log.endswith("last\n") and len(log) < 2**21


@pytest.mark.heavy
def test_a_starved_trial_is_no_hang(tool):
    """The case needs 0.5 s of the one core that it shares with five busy loops."""
    core = {min(os.sched_getaffinity(0))}
    pin = f"import os; os.sched_setaffinity(0, {core})\n"
    loop = [sys.executable, "-c", f"{pin}while True: pass"]
    loops = [subprocess.Popen(loop, start_new_session=True) for _ in range(5)]
    try:
        script = f"{pin}import time\nwhile time.process_time() < 0.5: pass"
        assert tool.cell(script, "--repeat", 2, timeout="1.5s")["counts"] == {"pass": 2}
    finally:
        for each in loops:
            each.kill()
            each.wait()


@pytest.mark.slow
def test_a_matrix_larger_than_the_disk_budget_stays_within_it(tool, index):
    for number in range(8):
        index.add("lib", f"1.{number}", files={"weights.bin": os.urandom(4 * 2**20)})
    # One `du` can count a file twice: through the trial's overlay, or as a build links it.
    size = f"int(subprocess.getoutput('du -skx {tool.cache} 2>/dev/null').split()[0])"
    measure = f"import subprocess\nprint(min({size} for _ in range(3)))"
    matrix = tool.matrix({"case": f"{CASE}{measure}"}, packages={"lib": "1.x"})
    cells = tool.cells(matrix, "--disk-budget", "14MB")
    assert outcomes(cells) == ["pass"] * 8
    assert max(int(Path(cell["log"]).read_text().split()[0]) for cell in cells) <= 14 * 1024
    store = tool.json("cache")["stores"][0]
    assert store["bytes"] <= 14 * 2**20
    assert any("lib==1.7" in entry["label"] for entry in store["entries"])


def test_pruning_leaves_what_is_in_use(tool, index, tmp_path):
    index.series([FINE])
    gate = tmp_path / "gate"
    script = (
        f"import os, time\nos.mkdir('{gate}')\nwhile os.path.exists('{gate}'): time.sleep(.1)\n"
    )
    process = tool.start(
        "run", tool.matrix({"a": script + CASE}, packages={"lib": "1.0"}), "--json"
    )
    wait_for(gate.exists)
    tool("cache", "prune")
    gate.rmdir()
    assert outcomes(json.loads(process.communicate()[0])["cells"]) == ["pass"]


def test_a_full_disk_is_no_outcome_and_loses_no_result(tool, index):
    index.add("lib", "1.0")
    index.add("lib", "1.1", files={"weights.bin": os.urandom(12 * 2**20)})
    tool.cache.mkdir()
    small = [need("unshare"), "--user", "--map-root-user", "--mount", "sh", "-c"]
    small += ['mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"', tool.cache]
    if subprocess.run([*small, "true"], capture_output=True).returncode:
        pytest.skip("a small file system cannot be mounted here")
    matrix = tool.matrix({"case": CASE}, packages={"lib": "1.x"})
    command = [*small, sys.executable, "-m", "bisector", "run", matrix, "-j1", "--disk-budget=1GB"]
    done = subprocess.run(command, cwd=tool.folder, env=tool.env, capture_output=True, text=True)
    assert done.returncode == 3 and "disk is full" in done.stderr
    assert outcomes(tool.stored_trials()) == ["pass"]


def test_trials_that_want_one_port_do_not_fail_each_other(tool):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    script = f"import socket, time\nwith socket.create_server({address}):\n    time.sleep(0.4)"
    assert tool.cell(script, "--repeat", 6, "--jobs", 3)["counts"] == {"pass": 6}
