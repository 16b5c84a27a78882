"""Trials under a real srun, on two nodes."""

import json
import os
import signal
import sys

import pytest

from tests.support.index import CASE, CRASH, FINE
from tests.support.needs import lacking
from tests.support.tool import fields, processes_with, wait_for

pytestmark = pytest.mark.slurm
slow = pytest.mark.slow
TWO = "--srun", "--nodes 2"
RANK = "import ctypes, os, sys, time\nrank = int(os.environ['SLURM_PROCID'])\n"
RELEASES = "--package", "lib", "--good", "1.0", "--bad", "1.3"
MEETING = """
import socket
address = os.environ["BISECTOR_HEAD"], int(os.environ["BISECTOR_PORT"])
if rank == 0:
    peer = socket.create_server(address).accept()[0]
while rank and (peer := socket.socket()).connect_ex(address):
    time.sleep(0.05)
"""
ODD_ONE = """
def all_reduce():
    time.sleep(600)
def load_batch():
    time.sleep(600)
if rank == 2:
    load_batch()
all_reduce()
"""


def waiting(tool, tmp_path, then="time.sleep(600)"):
    """A matrix whose tasks note that they have begun, and do `then` in the first try alone."""
    began = tmp_path / "began"
    script = f"""{RANK}import signal
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
with open({str(began)!r}, "a") as file:
    print(os.environ["SLURM_JOB_ID"], file=file)
if open({str(began)!r}).read().split()[0] == os.environ["SLURM_JOB_ID"]:
    {then}
raise KeyError("the second try")
"""
    return tool.matrix({"job": script}), lambda: began.exists() and began.read_text().split()[1:]


def test_a_search_names_the_rank_and_keeps_to_its_nodes(tool, index, slurm):
    bad = f"{RANK}def work():\n    ctypes.string_at(0) if rank else time.sleep(600)\n"
    index.series([FINE, FINE, bad, bad])
    answer = tool.bisect(CASE, *RELEASES, *TWO)
    assert fields(answer, "first_bad", "signature") == ("1.2", "SIGSEGV in work")
    first, second = answer["stack"].splitlines()[:2]
    assert first == "rank 1 on n2 failed first"
    assert second.startswith("meanwhile, rank 0 on n1 is in work, from case.py:")
    assert {tuple(trial["nodes"]) for trial in tool.stored_trials()} == {("n1", "n2")}
    tool("export", "--output", "out")
    assert "srun --nodes 2" in (tool.folder / "out/ISSUE.md").read_text()


def test_a_hang_has_every_rank_and_the_odd_one(tool, slurm):
    cell = tool.cell(RANK + ODD_ONE, srun="--nodes 2 --ntasks 4", timeout="2s")
    assert fields(cell, "outcome", "nodes") == ("hang", ["n1", "n2"])
    assert cell["stack"].splitlines()[0] == (
        "ranks 0, 1 and 3 on n1, n2 wait in all_reduce, from case.py:10; rank 2 on n2 is in "
        "load_batch, from case.py:9. The odd one out is rank 2 on n2"
    )
    assert cell["stack"].count("With native frames") == 4


def test_the_first_to_fail_decides_though_it_is_the_last_to_exit(tool, slurm):
    script = """
if rank:
    import atexit
    atexit.register(lambda: (peer.close(), time.sleep(2.5)))
    raise KeyError("weights")
assert peer.recv(1), "the peer left"
"""
    cell = tool.cell(RANK + MEETING + script, *TWO)
    assert cell["exception"] == "KeyError"
    assert cell["stack"].startswith("rank 1 on n2 failed first, and then rank 0 on n1")


def test_tasks_share_a_folder_and_one_that_talks_keeps_all_alive(tool, slurm):
    script = """
for step in range(12):
    rank or print(step)
    time.sleep(0.25)
if rank:
    open("written", "w").close()
while not os.path.exists("written"):
    time.sleep(0.05)
"""
    cell = tool.cell(RANK + script, *TWO, artifacts="written", **{"idle-timeout": "1.5s"})
    assert cell["outcome"] == "pass" and len(cell["artifacts"]) == 1
    assert not list(tool.cache.glob("local/writable/shared-by-tasks*/*"))


def test_each_task_has_its_own_home_and_temporary_folder(tool, slurm):
    script = f"{RANK}for name in 'HOME', 'TMPDIR':\n    os.mkdir(os.environ[name] + '/made')\n"
    cell = tool.cell(script + "    assert 'bisector-' in os.environ[name]", *TWO, "--repeat", 2)
    assert cell["counts"] == {"pass": 2} and cell["command"].endswith("'--srun=--nodes 2'")


def test_a_cancelled_job_that_exits_0_is_no_pass(tool, slurm, tmp_path):
    matrix, has_begun = waiting(tool, tmp_path)
    with tool.start("run", matrix, "--json", *TWO) as running:
        slurm("scancel", wait_for(has_begun)[0])
        [cell] = json.loads(running.communicate()[0])["cells"]
    assert cell["counts"] == {"crash": 1}
    assert cell["warnings"] == ["an earlier try is not counted, since the job was cancelled"]


@slow
def test_a_job_that_is_always_cancelled_is_submitted_three_times(tool, slurm, tmp_path):
    script = f"{RANK}print(file=open({str(tmp_path / 'tries')!r}, 'a'), flush=True)\n"
    script += "os.system('scancel $SLURM_JOB_ID'); time.sleep(60)"
    said = tool.error("run", tool.matrix({"job": script}), "--srun", "", code=3)
    assert "Slurm ended all 3 tries" in " ".join(said.split())
    assert (tmp_path / "tries").read_text() == "\n" * 3


@pytest.mark.parametrize("is_queued", [True, False])
@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=slow)])
def test_nothing_is_left_after_the_tool_ends(tool, slurm, tmp_path, how, is_queued):
    matrix, has_begun = waiting(tool, tmp_path)
    others = [slurm.batch("sleep 600", "--exclusive")] if is_queued else []
    with tool.start("run", matrix, *TWO) as running:
        wait_for(lambda: slurm.jobs("pending") if is_queued else has_begun())
        running.send_signal(how)
    wait_for(lambda: slurm.jobs() == others and not processes_with(tool.cache), 10)
    assert not list(tool.cache.glob("local/writable/shared-by-tasks*/*"))
    slurm.reset()


@slow
def test_time_in_the_queue_is_shown_and_counts_toward_no_limit(tool, slurm):
    slurm.batch("sleep 9", "--exclusive")
    answer = tool.json("run", tool.matrix({"job": "pass"}, {"timeout": "1s"}), *TWO)
    [cell] = answer["cells"]
    assert cell["outcome"] == "pass" and cell["queued_seconds"] > 1 > cell["seconds"]
    assert "waiting in Slurm's queue" in answer["progress"]


@slow
@pytest.mark.parametrize("command", ["shrink", "workaround"])
def test_time_in_the_queue_is_not_taken_from_a_budget(tool, index, slurm, command):
    index.series([FINE, CRASH])
    tool.bisect(f"x = 1\n{CASE}", "--package", "lib", "--good", "1.0", "--bad", "1.1", *TWO)
    slurm.batch("sleep 50", "--exclusive")
    if command == "shrink":
        assert tool.json("shrink", "--output", "small.py", "--budget", 45)["complete"]
    else:
        cures = tool.json("workaround", "--budget", 45)["workarounds"]
        assert [cure["name"] for cure in cures] == ["lib"]


@slow
def test_a_failed_node_is_no_outcome(tool, slurm, tmp_path):
    matrix, _ = waiting(tool, tmp_path)
    with tool.start("run", matrix, "--json", "--srun", "") as running:
        wait_for((tmp_path / "began").exists)
        slurm("scontrol", "update", "nodename=n1", "state=down", "reason=test")
        [cell] = json.loads(running.communicate()[0])["cells"]
    assert cell["counts"] == {"crash": 1}
    assert cell["warnings"] == ["an earlier try is not counted, since a node failed"]


@slow
def test_a_bad_node_is_not_blamed_on_a_release(tool, index, slurm):
    index.series([FINE] * 4)
    script = f"{RANK}import lib\nassert os.environ['SLURMD_NODENAME'] == 'n1'\n"
    answer = tool.bisect(script, *RELEASES, "--srun", "--exclusive", "--jobs", 2, code=1)
    assert answer["status"] in ("not_reproduced", "always_bad")
    assert len({tuple(trial["nodes"]) for trial in tool.stored_trials()}) == 1


@slow
def test_a_search_moves_on_when_its_node_is_drained(tool, index, slurm, tmp_path):
    drain = "scontrol update nodename=n1 state=drain reason=test"
    index.series([FINE, FINE, f"import os\nos.system({drain!r})\n{CRASH}", CRASH])
    answer = tool.bisect(CASE, *RELEASES, "--srun", "", "--jobs", 1)
    assert answer["first_bad"] == "1.2"
    on_the_other = [trial for trial in tool.stored_trials() if trial["nodes"] == ["n2"]]
    proof = answer["proof"]
    assert 0 < proof["good"]["trials"] + proof["bad"]["trials"] <= len(on_the_other)


@slow
@pytest.mark.parametrize("inside", [[], ["srun", "--nodes=1", "--ntasks=1"]])
def test_it_works_in_an_allocation_and_goes_on_in_the_next(tool, index, slurm, inside):
    index.series([FINE, FINE, CRASH, CRASH])
    wrapper = "salloc", "--nodes=2", *inside
    words = *RELEASES, "--srun", "--nodes 2 --ntasks 2"
    answers = [tool.bisect(CASE, *words, wrapper=wrapper) for _ in range(2)]
    assert [answer["first_bad"] for answer in answers] == ["1.2", "1.2"]
    assert answers[1]["reused_trials"] > 0
    assert len({trial["job"] for trial in tool.stored_trials()}) == 2
    wait_for(lambda: not slurm.jobs())


@slow
def test_jobs_keeps_to_the_allocations_cores(tool, slurm):
    said = tool("run", tool.matrix({"job": "pass"}), "--jobs", 8, wrapper=["srun"]).stderr
    assert "The allocation has 1 core here" in said
    wait_for(lambda: not slurm.jobs())


@slow
def test_a_node_that_cannot_see_the_cache_says_so_before_any_trial(tool, slurm, tmp_path):
    if os.geteuid():
        lacking("hiding a folder from a node needs root")
    matrix, has_begun = waiting(tool, tmp_path)
    tool.cache.mkdir()
    hidden = 'mount -t tmpfs tmpfs "$0" && exec "$@"'
    slurm.start_node("n2", "unshare", "--mount", "sh", "-c", hidden, str(tool.cache))
    try:
        said = " ".join(tool.error("run", matrix, *TWO, code=3).split())
    finally:
        slurm.start_node("n2")
    assert "the node n2 cannot see the cache" in said and "BISECTOR_CACHE_DIR" in said
    assert not has_begun()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--partition nowhere", "invalid partition"),
        pytest.param("--nodez 2", "unrecognized option", marks=slow),
        pytest.param("--nodes 3", "cannot start such a job", marks=slow),
        ("-o out.txt", "leave out '-o'"),
    ],
)
def test_wrong_options_are_named(tool, slurm, options, cause):
    said = tool.error("run", tool.matrix({"job": "pass"}), "--srun", options)
    assert cause in " ".join(said.split())


@slow
def test_a_gpu_platform_is_judged_by_the_nodes(tool, slurm):
    if os.path.exists("/dev/nvidiactl"):
        pytest.skip("this machine has a GPU")
    platforms = {"cpu": {}, "gpu": {"accelerator": "cuda", "srun": "--nodes 2"}}
    cells = tool.cells(tool.matrix({"job": "pass"}, platforms=platforms))
    assert [fields(cell, "outcome", "nodes") for cell in cells] == [("pass", []), ("skipped", [])]
    assert "the node n" in cells[1]["reason"]


@slow
def test_shrink_and_workaround_go_on_under_the_runs_srun(tool, index, slurm):
    index.series([FINE, f"{RANK}def work():\n    assert not rank or os.environ.get('CURE')\n"])
    tool.bisect(f"x = 1\n{CASE}", "--package", "lib", "--good", "1.0", "--bad", "1.1", *TWO)
    [run] = (tool.folder / ".bisector").glob("*/")
    tool("shrink", "--output", "small.py")
    assert "x = 1" not in (tool.folder / "small.py").read_text()
    cures = tool.json("workaround", run, "--try", "CURE=1", "--budget", 60)["workarounds"]
    assert {"CURE", "lib"} <= {cure["name"] for cure in cures}


def test_stacks_explains_a_live_job_and_leaves_it_running(tool, slurm):
    script = tool.write("job.py", RANK + ODD_ONE.replace("if rank", "print(flush=True)\nif rank"))
    output = tool.folder / "out"
    command = f"srun -o {output} {sys.executable} {script} --password $SECRET"
    job = slurm.batch(command, "--ntasks=4", "--export=ALL,SECRET=hunter2hunter2x")
    wait_for(lambda: output.exists() and len(output.read_text()) == 4)
    done = tool("stacks", "--job", job, "--json")
    answer = json.loads(done.stdout)
    assert fields(answer, "state", "nodes") == ("stuck", ["n1", "n2"])
    assert "The odd one out is rank 2 on n2" in answer["stack"]
    assert "'--srun=--nodes 2 --ntasks 4'" in answer["command"] and "hunter2" not in done.stdout
    assert slurm.jobs("running") == [job]
    slurm.reset()
    assert f"job {job}" in tool.error("stacks", "--job", job)


def test_doctor_sees_the_cluster(tool, slurm):
    checks = json.loads(tool("doctor", "--json").stdout)["checks"]
    assert any(c["name"] == "slurm" and c["found"].endswith("with 2 nodes") for c in checks)
