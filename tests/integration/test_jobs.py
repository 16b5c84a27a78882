"""What happens to a scheduled job: partial runs, damage, cancelling, and a crowded machine."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.index import CASE, FINE
from tests.support.tool import BIN, outcomes, wait_for

WAITS = """
    import os, pathlib, time
    if not (mark := pathlib.Path({!r})).exists():
        mark.write_text(str(os.getpid()))
        while mark.read_text() != "go":
            time.sleep(0.02)
    import lib
"""


@pytest.fixture
def nights(tool, tmp_path):
    """A matrix whose case b fails once `flag` exists, after a run in which it passed."""
    breaks = f"import os\nassert not os.path.exists({str(tmp_path / 'flag')!r})"
    tool("run", matrix := tool.matrix({"a": "pass", "b": breaks}))
    return matrix


@pytest.mark.slow
def test_each_cell_is_compared_with_the_latest_run_that_has_it(tool, nights, tmp_path):
    tool("run", nights, "--case=a")
    damaged = Path(tool.json("run", nights)["run"])
    with (damaged / "trials.jsonl").open("a") as file:
        file.write("\0\0\n")
    (tmp_path / "flag").touch()
    assert "Passing over a run" in tool("run", nights, "--fail-on=new", code=1).stderr
    assert "NEW FAILURE: b" in tool("report").stdout
    tool("run", nights, "--fail-on=new")


def waiting(tool, index, mark):
    index.series([FINE])
    job = tool.start("run", tool.matrix({"case": WAITS.format(str(mark))}, requirements=["lib"]))
    return job, int(wait_for(lambda: mark.exists() and mark.read_text()))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_from_outside_is_no_crash(tool, index, tmp_path, number):
    job, pid = waiting(tool, index, tmp_path / "mark")
    os.kill(pid, number)
    assert f"an earlier try was ended by {number.name}" in job.communicate()[0]
    assert outcomes(tool.stored_trials()) == ["pass"]


def test_a_case_that_always_ends_by_that_signal_crashes(tool):
    assert tool.cell("import os\nos.kill(os.getpid(), 15)")["signal"] == "SIGTERM"


@pytest.mark.slow
@pytest.mark.parametrize("part", [".", "local/environments/*/lib"])
def test_a_cache_deleted_during_a_trial_is_built_again(tool, index, tmp_path, part):
    job, _ = waiting(tool, index, mark := tmp_path / "mark")
    shutil.rmtree(tool.cache if part == "." else next(tool.cache.glob(part)))
    mark.write_text("go")
    job.communicate()
    assert outcomes(tool.stored_trials()) == ["pass"]


def test_a_full_temporary_disk_is_no_crash_whatever_the_case_says(tool, tmp_path):
    script = """
        import tempfile, time
        with tempfile.TemporaryFile(buffering=0) as file:
            if file.write(bytes(2**24)) < 2**24:
                time.sleep(0.5)
                raise RuntimeError("the writer failed")
    """
    (small := tmp_path / "small").mkdir()
    mount = f'mount -t tmpfs -o size=8m tmpfs {small} && TMPDIR={small} exec "$@"'
    wrapper = "unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"
    assert "disk is full" in tool.error(
        "run", tool.matrix({"case": script}), wrapper=wrapper, code=3
    )
    assert tool.stored_trials() == []


def test_a_trial_that_lacked_memory_beside_a_build_runs_again_alone(tool, index, tmp_path):
    hog, seen = (str(tmp_path / name) for name in ("hog", "seen"))
    build = (
        f"import time\nopen({hog!r}, 'w')\nwhile not os.path.exists({seen!r}): "
        f"time.sleep(0.02)\nos.unlink({hog!r})"
    )
    index.add("lib", "1.0")
    index.add_sdist("lib", "1.1", {"lib.py": FINE, "before.py": build})
    script = f"""
        import os, time
        while not os.path.exists({seen!r}):
            if os.path.exists({hog!r}):
                open({seen!r}, "w")
                raise MemoryError
            time.sleep(0.02)
    """
    cells = tool.cells(tool.matrix({"case": script}, packages={"lib": "1.x"}), "--jobs=2")
    assert outcomes(cells) == ["pass", "pass"]


def test_a_binary_artifact_stays_whole_but_for_the_users_own_secret(tool):
    blob = b"\xff https://user:word@example.invalid/ "
    script = f"import os\nopen('x', 'wb').write({blob!r} + os.environb[b'API_TOKEN'])"
    cell = tool.cell(script, artifacts=["x"], pass_env=["API_TOKEN"], env={"API_TOKEN": "s3cr3t!"})
    assert Path(cell["artifacts"][0]).read_bytes() == blob + b"*******"


@pytest.mark.slow
def test_a_closed_pipe_loses_no_answer(tool, index):
    index.series([FINE, "def work(): raise KeyError"])
    tool.write("case.py", CASE)
    reader, writer = os.pipe()
    os.close(reader)
    for words in (
        ["bisect", "--case=case.py", "--package=lib"],
        ["report", "--format=html"],
        ["show"],
    ):
        assert tool.start(*words, stdout=writer, stderr=writer).wait() == 0
    assert "first bad is lib 1.1" in tool("report").stdout


@pytest.mark.slow
def test_reports_in_an_ascii_locale(tool):
    tool("run", tool.matrix({"café": "raise ValueError('naïve ✓')"}))
    env = tool.env | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for words in (["report"], ["show"], ["show", "--json"], ["report", "--format=markdown"]):
        shown = subprocess.check_output([BIN / "bisector", *words], cwd=tool.folder, env=env)
        assert b"ValueError" in shown
