"""Builds and trials in a real Apptainer."""

import os
import signal
import socket
import subprocess

import pytest

from tests.support.index import CASE, CRASH, FINE
from tests.support.tool import fields, processes_with, wait_for

pytestmark = pytest.mark.docker  # the image comes from the engine
slow = pytest.mark.slow
RELEASES = "--package", "lib", "--good", "1.0", "--bad", "1.3"


def test_a_search_is_opened_shrunk_and_listed_in_the_cache(in_apptainer, index):
    tool = in_apptainer
    index.series([FINE, FINE, CRASH, CRASH])
    assert tool.bisect(f"x = 1\n{CASE}", *RELEASES)["first_bad"] == "1.2"
    assert {trial["backend"] for trial in tool.stored_trials()} == {"apptainer"}
    assert (
        "1.2"
        in tool(
            "shell",
            "case",
            input="python -c 'import importlib.metadata as m; print(m.version(\"lib\"))'",
        ).stdout
    )
    tool("shrink", "--output", "small.py")
    assert "x = 1" not in (tool.folder / "small.py").read_text()
    assert "apptainer" in tool("cache").stdout


def test_a_trial_sees_its_data_and_nothing_else_of_the_machine(in_apptainer, tmp_path):
    data = in_apptainer.write("my, data/table", "rows")
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"""
            import os, socket
            assert open("set/table").read() == "rows" and not os.access("set/table", os.W_OK)
            assert not os.path.exists({str(data)!r}) and "MINE" not in os.environ
            assert socket.socket().connect_ex({server.getsockname()!r})
            assert socket.gethostbyname(socket.gethostname()) == "127.0.0.1"
            open("/tmp/left", "w").close()
        """
        env = {"MINE": "1", "APPTAINERENV_MINE": "1", "TMPDIR": str(tmp_path / "temp")}
        (tmp_path / "temp").mkdir()
        cell = in_apptainer.cell(script, env=env, data={"set": "my, data"})
    assert cell["outcome"] == "pass", cell["stack"]
    assert os.listdir(tmp_path / "temp") == []


@slow
def test_a_search_of_images_needs_no_flag(in_apptainer, sandbox, tmp_path):
    tool, in_apptainer.flags = in_apptainer, ()
    subprocess.run(["cp", "--archive", sandbox[0], tmp_path / "second"], check=True)
    (tmp_path / "second/etc/bad").touch()
    quick = "--mksquashfs-args", "-comp lz4"
    build = "apptainer", "-q", "build", *quick, tool.folder / "new.sif", tmp_path / "second"
    subprocess.run(build, check=True)
    script = "import os\nassert not os.path.exists('/etc/bad')"
    answer = tool.bisect(script, "--images", f"{sandbox[0]},new.sif")
    assert fields(answer, "status", "first_bad") == ("found", "new.sif")


@slow
def test_a_killed_tool_leaves_nothing(in_apptainer, tmp_path):
    matrix = in_apptainer.matrix({"endless_job": "import time\ntime.sleep(600)"})
    (temp := tmp_path / "temp").mkdir()
    with in_apptainer.start("run", matrix, *in_apptainer.flags, env={"TMPDIR": str(temp)}) as run:
        wait_for(lambda: processes_with("python endless_job.py"))
        run.send_signal(signal.SIGKILL)
    wait_for(lambda: not processes_with("endless_job.py") and not os.listdir(temp), 10)


@pytest.mark.slurm
def test_under_srun_an_image_means_apptainer(in_apptainer, sandbox, slurm):
    tool, in_apptainer.flags = in_apptainer, ()
    tool.env |= slurm.variables
    script = """
        import os, time
        assert os.path.exists("/.singularity.d")
        def load_batch():
            time.sleep(600)
        if os.environ["SLURM_PROCID"] == "1":
            load_batch()
    """
    platforms = {"cluster": {"image": str(sandbox[0]), "srun": "--nodes 2"}}
    [cell] = tool.cells(tool.matrix({"job": script}, {"timeout": "2s"}, platforms=platforms))
    assert fields(cell, "backend", "signature") == ("apptainer", "hang in load_batch (sleeping)")
    assert cell["stack"].startswith("task 0 on n1 had exited with code 0\nrank 1 on n2 is in load")


def test_a_missing_image_and_a_forbidden_pull_are_named(in_apptainer):
    words = "run", in_apptainer.matrix({"job": "pass"}), "--backend", "apptainer", "--image"
    assert "there is no image at" in in_apptainer.error(*words, "lost.sif")
    assert "pulls are turned off" in " ".join(in_apptainer.error(*words, "debian", code=3).split())
