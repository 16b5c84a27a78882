"""Trials on a GPU. They need no network and no Docker, and use the machine's own torch."""

import re

import pytest

from tests.support.tool import fields

pytestmark = pytest.mark.xdist_group("gpu")
START = "import gpu, time\ngpu.work()\n"


def test_the_gpu_is_detected_and_a_pass_counts(gpu):
    cell = gpu.cell(START)
    assert cell["outcome"] == "pass" and cell["driver"]
    assert gpu.name in cell["gpu"] or gpu.vendor == "rocm"  # which is named by its architecture
    assert cell["gpu"] in " ".join(gpu.tool("doctor", code=None).stdout.split())


def test_a_pass_that_left_the_gpu_alone_does_not_count(gpu):
    assert gpu.cell("pass", code=3)["outcome"] == "skipped"


def test_a_long_kernel_is_a_hang_with_a_busy_gpu(gpu):
    cell = gpu.cell(START + "gpu.long_kernel()", timeout=gpu.limit)
    assert cell["outcome"] == "hang" and "in long_kernel" in cell["stack"]
    assert re.search(r"is busy while the host waits: use \d+%.* of ", cell["stack"]), cell["stack"]
    assert gpu.cell(START)["outcome"] == "pass"


def test_a_hang_on_the_host_has_an_idle_gpu_and_names_its_holder(gpu):
    cell = gpu.cell(START + "time.sleep(600)", timeout=gpu.limit)
    assert cell["outcome"] == "hang" and ") is idle: use " in cell["stack"], cell["stack"]
    [holder] = re.findall(r"A GPU is open in: process (\d+)", cell["stack"])
    assert f"Process {holder} (sleeping)" in cell["stack"]


def test_an_illegal_access_is_a_crash_with_the_gpus_state(gpu):
    cell = gpu.cell(START + "gpu.illegal_access()")
    assert cell["outcome"] == "crash" and "just after the crash" in cell["stack"], cell["stack"]
    assert "illegal memory access" in cell["stack"] or gpu.vendor == "rocm"


def test_cuda_after_a_fork_is_the_cases_crash(gpu):
    forks = "import multiprocessing as mp\nmp.get_context('fork').Pool(1).apply(gpu.work)"
    cell = gpu.cell(START + forks)
    assert fields(cell, "outcome", "exception") == ("crash", "RuntimeError")
    assert "Cannot re-initialize CUDA" in cell["signature"]


def test_a_bisection_over_generated_wheels(gpu, index):
    calls = ["work"] * 3 + ["illegal_access"] * 2
    index.series([f"import gpu\ndef step():\n    gpu.{call}()\n" for call in calls])
    matrix = gpu.matrix(START + "import lib\nlib.step()", packages={"lib": "1.x"})
    found = gpu.tool.json("bisect", "--matrix", matrix, "--case", "case")
    assert fields(found, "status", "last_good", "first_bad") == ("found", "1.2", "1.3")
