"""`bisector stacks`, on jobs that the test starts."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil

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


def test_no_such_process(tool):
    assert str(2**22 + 1) in tool.error("stacks", 2**22 + 1)
    assert "a valid integer" in tool.error("stacks", "x")
