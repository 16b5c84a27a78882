"""GPU platforms, with a stand-in for the absent GPU: its nvidia-smi."""

import os
from pathlib import Path

import pytest

from tests.support import simulated_gpu
from tests.support.index import CASE, CRASH, FINE
from tests.support.tool import fields, outcomes

SMI = "#!/bin/sh\necho '0, GPU-aaaa, 550.54, Tesla T4'; echo '1, GPU-bbbb, 550.54, Tesla T4'\n"
SHOWS = "import os\nprint(os.environ['BISECTOR_DEVICE'], os.environ['CUDA_VISIBLE_DEVICES'])\n"
CUDA = {"cuda": {"accelerator": "cuda"}}


def with_smi(tool, script):
    tool.write("bin/nvidia-smi", script).chmod(0o755)
    tool.env["PATH"] = f"{tool.folder}/bin:{os.environ['PATH']}"
    tool.env.pop("CUDA_VISIBLE_DEVICES", None)
    return tool


@pytest.fixture
def gpu_tool(tool):
    return with_smi(tool, SMI)


def test_a_missing_gpu_is_skipped_before_its_image_or_index_is_touched(tool, index):
    with_smi(tool, "#!/bin/sh\necho No devices were found; exit 6")
    index.series([FINE])
    page = index.url.replace("simple", "gpu-page")
    platforms = {"cpu": {}, "cuda": {"accelerator": "cuda", "image": "none", "find-links": page}}
    keys = {"packages": {"lib": "1.x"}, "platforms": platforms}
    result = tool.json("run", tool.matrix({"a": CASE}, {"accelerator": "cuda"}, **keys))
    seen = [fields(cell, "outcome", "control") for cell in result["cells"]]
    assert seen == [("pass", True), ("skipped", False)]
    assert "/gpu-page" not in index.requests and "Running locally" not in result["progress"]
    assert "No devices" in tool.error("run", "m.yaml", "--platform", "cuda", code=3)


def test_a_pass_that_never_opened_the_gpu_does_not_count(gpu_tool):
    [cell] = gpu_tool.cells(gpu_tool.matrix({"a": "pass"}, platforms=CUDA), code=3)
    assert cell["outcome"] == "skipped" and "without using the GPU" in cell["reason"]


def test_devices_are_chosen_and_recorded(gpu_tool):
    matrix = gpu_tool.matrix({"a": SHOWS + "1/0"}, platforms=CUDA)
    [cell] = gpu_tool.cells(matrix, "--devices", "1")
    assert fields(cell, "outcome", "gpu", "driver") == ("crash", "Tesla T4", "550.54")
    assert Path(cell["log"]).read_text().startswith("cuda 1\n")


def test_a_case_gets_as_many_gpus_as_it_asks_for_or_is_skipped(gpu_tool):
    matrix = gpu_tool.matrix({"a": SHOWS + "1/0"}, {"gpus": 2}, platforms=CUDA)
    assert Path(gpu_tool.cells(matrix)[0]["log"]).read_text().startswith("cuda 0,1\n")
    assert "needs 2 GPUs" in gpu_tool.error("run", matrix, "--devices", "0", code=3)


def test_one_trial_a_device(gpu_tool, tmp_path):
    script = f"""
        import fcntl, os, time
        lock = open("{tmp_path}/" + os.environ["CUDA_VISIBLE_DEVICES"], "w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.3)
        raise KeyError("alone")
    """
    [cell] = gpu_tool.cells(
        gpu_tool.matrix({"a": script}, platforms=CUDA), "--repeat", 6, "--jobs", 4
    )
    assert cell["signatures"] == {"KeyError in <module>: 'alone'": 6}


def test_a_wheel_that_fails_the_probe_is_not_the_cases_crash(gpu_tool, index, tmp_path):
    index.series(["def work():\n    raise RuntimeError('no kernel image is available')", FINE])
    gpu_tool.write(
        "probe.py", f"open('{tmp_path}/probed', 'a').write('x')\n{CASE}print('CUDA 12.1')"
    )
    platforms = {"cuda": {"accelerator": "cuda", "probe": "probe.py"}}
    matrix = gpu_tool.matrix({"a": "1/0"}, packages={"lib": "1.x"}, platforms=platforms)
    old, new = cells = gpu_tool.cells(matrix, "--repeat", 3, "--devices", "0")
    assert outcomes(cells) == ["skipped", "crash"]
    assert "no kernel image" in old["reason"] and new["runtime"] == "CUDA 12.1"
    assert (tmp_path / "probed").read_text() == "xx"


ENDS = "--package", "lib", "--good", "1.0", "--bad", "1.1"


def first_log(tool, *flags, **options):
    found = tool.bisect(SHOWS + CASE, *ENDS, *flags, **options)
    assert found["first_bad"] == "1.1"
    return Path(found["log"]).read_text().partition("\n")[0]


@pytest.mark.slow
def test_without_a_matrix_the_case_sees_its_callers_gpus(gpu_tool, index, tmp_path):
    index.series([FINE, CRASH])
    assert first_log(gpu_tool, env={"CUDA_VISIBLE_DEVICES": "1,0"}) == "cuda 1,0"
    assert first_log(gpu_tool, "--devices", "1") == "cuda 1"
    assert first_log(gpu_tool, "--gpus", "2") == "cuda 0,1"
    assert first_log(gpu_tool, "--accelerator", "cpu") == "cpu "
    alone = (
        f"import os, time\nos.mkdir('{tmp_path}/busy'), time.sleep(.05), "
        f"os.rmdir('{tmp_path}/busy')"
    )
    gpu_tool.bisect(alone, *ENDS, "--jobs", 2, "--max-trials", 12, code=1)
    assert outcomes(gpu_tool.stored_trials()[-12:]) == ["pass"] * 12


@pytest.mark.slow
def test_only_the_accelerator_flag_makes_a_gpu_a_requirement(tool, index):
    with_smi(tool, "#!/bin/sh\nexit 6")
    index.series([FINE, CRASH])
    assert first_log(tool, env={"CUDA_VISIBLE_DEVICES": "3"}) == "cpu 3"
    assert first_log(tool, "--gpus", 1) == "cpu "
    words = "bisect", "--case=case.py", *ENDS
    assert "needs cuda" in tool.error(*words, "--accelerator=cuda", code=3)
    assert "no GPU 0" in tool.error(*words, "--devices=0")
    assert "no GPU 7. The GPUs here are 0, 1" in with_smi(tool, SMI).error(*words, "--devices=0,7")


def test_builds_too_old_for_the_gpu_are_left_out_of_a_search(tool, index):
    simulated_gpu.install(tool)
    old = "def work():\n    pass\ndef kernel():\n    raise RuntimeError('no kernel image')\n"
    index.series([old] * 3 + [code + "kernel = int" for code in (FINE, FINE, CRASH)])
    tool.write("probe.py", "import lib\nlib.kernel()")
    platforms = {"cuda": {"accelerator": "cuda", "probe": "probe.py"}}
    script, settings = "import gpu\ngpu.work()\n" + CASE, {"files": ["gpu.py"]}
    tool.matrix({"a": script}, settings, packages={"lib": "1.x"}, platforms=platforms)
    found = tool.json("bisect", "--matrix=m.yaml", "--case=a")
    assert fields(found, "status", "first_bad") == ("found", "1.5")
    assert any("begins at 1.3, since the builds before it" in note for note in found["notes"])


def test_without_a_gpu_the_control_runs_at_one_end_and_says_so_first(tool, index):
    with_smi(tool, "#!/bin/sh\nexit 6")
    index.series([FINE] * 4)
    keys = {"packages": {"lib": "1.x"}, "platforms": {"cpu": {}, **CUDA}}
    tool.matrix({"a": CASE}, {"accelerator": "cuda"}, **keys)
    found = tool.json("bisect", "--matrix=m.yaml", "--case=a", code=1)
    assert fields(found, "status", "environments") == ("not_reproduced", 1)
    said = " ".join(found["progress"].split())
    assert (
        "The bug cannot show here" in said and "one end only, 1.3. It costs one environment" in said
    )


def test_a_broken_driver_stops_the_search_unless_the_cpu_is_asked_for(tool, index):
    with_smi(tool, "#!/bin/sh\necho Failed to initialize NVML: Driver/library version mismatch")
    index.series([FINE, CRASH])
    tool.write("case.py", CASE)
    said = " ".join(tool.error("bisect", "--case=case.py", *ENDS, code=3).split())
    assert "version mismatch" in said and "--accelerator cpu" in said
    assert first_log(tool, "--accelerator", "cpu") == "cpu "


def test_a_release_with_no_kernel_for_the_gpu_can_be_hunted(gpu_tool, index):
    index.series([FINE, "def work():\n    raise RuntimeError('no kernel image is available')"])
    assert first_log(gpu_tool, "--devices", "1") == "cuda 1"
