"""`bisector stacks`, on jobs that the test starts."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from bisector.commands.stacks import look_at
from bisector.errors import UsageError
from bisector.reports.stacks import brief_stack
from tests.support.tool import wait_for

RANKS = """
    import os, subprocess, sys, time
    def all_reduce():
        open(f"ready{os.environ['RANK']}", "w").close(), time.sleep(600)
    def load_batch():
        open("ready1", "w").close(), time.sleep(600)
    if "RANK" in os.environ:
        load_batch() if os.environ["RANK"] == "1" else all_reduce()
    ranks = [os.environ | {"RANK": str(n)} for n in range(4)]
    [job.wait() for job in [subprocess.Popen([sys.executable, __file__], env=e) for e in ranks]]
"""
READY = "open('ready', 'w').close()"


@contextmanager
def job(tool, script, ready=1, python=sys.executable):
    tool.write("train.py", script)
    with subprocess.Popen([python, "train.py"], cwd=tool.folder, start_new_session=True) as process:
        try:
            wait_for(lambda: len(list(tool.folder.glob("ready*"))) == ready)
            yield process
            family = [root := psutil.Process(process.pid), *root.children(recursive=True)]
            assert {each.status() for each in family} <= {"running", "sleeping"}
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_the_late_rank_leads_and_the_job_runs_on(tool):
    with job(tool, RANKS, 4) as process:
        found = tool.json("stacks", process.pid)
    assert found["stack"].startswith("ranks 0, 2 and 3 wait in all_reduce; rank 1 is in load_batch")
    assert found["stack"].split("\nProcess ")[1].split(" ", 1)[1].startswith("(rank 1, sleeping)")
    assert found["signature"] == "hang in all_reduce, load_batch (sleeping)"
    assert len(found["processes"]) == 5 and found["command"].endswith("-- python train.py")


def test_the_parent_is_not_named_for_the_worker_that_it_waits_for(tool):
    script = """
        import multiprocessing, time
        def fetch():
            time.sleep(600)
        def loop(worker_id):
            open(f"ready{worker_id}", "w").close()
            fetch() if worker_id == 2 else time.sleep(600)
        def main():
            for worker_id in range(3):
                multiprocessing.Process(target=loop, args=[worker_id]).start()
            time.sleep(600)
        main()
    """
    with job(tool, script, 3) as process:
        found = tool.json("stacks", process.pid)
    names = [each["name"] for each in found["processes"]]
    assert names == [None, "worker 0", "worker 1", "worker 2"]
    assert found["stack"].startswith("workers 0 and 1 wait in loop; worker 2 is in fetch")


def test_a_spin_in_a_package_names_it_in_the_next_command(tool):
    script = f"import yaml\n{READY}\nclass Endless:\n def read(self, n): return '\\n' * n\n"
    with job(tool, script + "yaml.safe_load(Endless())") as process:
        said = tool("stacks", process.pid).stdout
    assert "(spinning)" in said.splitlines()[0]
    assert "bisector bisect --package pyyaml --bad " in said.splitlines()[-1].lower()


def test_a_hang_at_exit_says_so_and_has_native_frames(tool):
    script = "import ctypes\nc = ctypes.CDLL(None)\nc.on_exit(c.pause, None)\n"
    with job(tool, script + READY) as process:
        wait_for(lambda: psutil.Process(process.pid).status() == "sleeping")
        said = tool("stacks", process.pid).stdout
    assert "hangs at exit" in said and "pause" in said and "Main thread" not in said


def test_a_job_that_may_not_be_traced_gets_the_way_out(tool):
    script = f"import ctypes, time\nctypes.CDLL(None).prctl(4, 0)\n{READY}\ntime.sleep(600)"
    wrapper = ["setpriv", "--bounding-set=-sys_ptrace"] * (not os.geteuid())
    with job(tool, script) as process:
        said = tool.error("stacks", process.pid, code=3, wrapper=wrapper)
    assert "may not be traced" in said and ("SYS_PTRACE" in said or "sudo" in said)


def test_threads_with_the_same_stack_are_shown_once(tool):
    script = f"""
        import ctypes, threading
        never, started = threading.Event(), threading.Barrier(13)
        def serve():
            started.wait(), never.wait()
        c = ctypes.CDLL(None)
        for _ in range(12):
            threading.Thread(target=serve).start()
            c.pthread_create(ctypes.byref(ctypes.c_ulong()), None, c.pause, None)
        started.wait(), __import__("time").sleep(0.5), {READY}, never.wait()
    """
    with job(tool, script) as process:
        found = tool.json("stacks", process.pid)
    brief = brief_stack(found["stack"])
    assert found["state"] == "stuck" and found["stack"].count("in serve") == 2
    assert brief.count("in serve") == 1 and "12 threads with the same stack" in brief
    assert "12 native threads" in brief


@pytest.mark.parametrize(
    ("step", "headline"),
    [
        ("print('.', flush=True), time.sleep(0.1)", "running in train (sleeping)"),
        pytest.param("time.sleep(0.1)", "waiting in train (sleeping)", marks=pytest.mark.slow),
        pytest.param("time.sleep(25)", "waiting in train (sleeping)", marks=pytest.mark.slow),
        pytest.param("sum(range(10**6))", "busy in train (spinning)", marks=pytest.mark.slow),
    ],
)
def test_a_healthy_job_is_not_called_a_hang(tool, step, headline):
    with job(tool, f"import time\ndef train():\n {READY}\n while True: {step}\ntrain()") as process:
        assert tool("stacks", process.pid).stdout.splitlines()[0] == headline


def test_a_job_that_has_ended_is_said_to_have(tool):
    with subprocess.Popen(["true"]) as process:
        wait_for(lambda: psutil.Process(process.pid).status() == "zombie")
        assert "the job has ended." in tool.error("stacks", process.pid)


def test_a_job_that_ends_while_it_is_watched_is_no_hang():
    with subprocess.Popen(["sleep", "1"]) as process, pytest.raises(UsageError, match="has ended"):
        look_at(process.pid, False)


def test_no_such_process(tool):
    assert str(2**22 + 1) in tool.error("stacks", 2**22 + 1)
    assert "a valid integer" in tool.error("stacks", "x")
