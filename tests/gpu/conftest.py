"""The machine's GPU and its own torch, or else a simulated GPU."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import simulated_gpu

HERE = Path(__file__).parent
_ASK = (
    "import torch; print(torch.__version__, torch.version.hip and 'rocm' or 'cuda', "
    "torch.cuda.get_device_name(0))"
)


class GpuHarness:
    """Scripts import `gpu`, which has the same functions either way."""

    def __init__(self, tool, hardware):
        self.tool, self.real = tool, bool(hardware)
        _, self.vendor, self.name = hardware or ("", "cuda", simulated_gpu.NAME)
        # Long enough for torch to start, and for the first kernel.
        self.limit = "20s" if self.real else "2s"
        if self.real:
            shutil.copy(HERE / "scripts/gpu.py", tool.folder)
        else:
            simulated_gpu.install(tool)

    def matrix(self, script, settings=None, **keys):
        settings = {"files": ["gpu.py"], "timeout": "2 min", **(settings or {})}
        platforms = {"gpu": {"accelerator": self.vendor}}
        return self.tool.matrix(
            {"case": script}, settings, python="system", platforms=platforms, **keys
        )

    def cell(self, script, code=0, **settings):
        [cell] = self.tool.cells(self.matrix(script, settings), code=code)
        return cell


@pytest.fixture(scope="session")
def hardware():
    asked = subprocess.run(["python3", "-c", _ASK], capture_output=True, text=True)
    if asked.returncode and os.environ.get("REQUIRE_GPU"):
        pytest.fail(f"python3 has no torch with a usable GPU:\n{asked.stderr[-500:]}")
    return None if asked.returncode else asked.stdout.strip().split(" ", 2)


@pytest.fixture
def gpu(tool, hardware, record_property):
    made = GpuHarness(tool, hardware)
    record_property("gpu", made.name)
    return made


def pytest_terminal_summary(terminalreporter):
    reports = [each for group in terminalreporter.stats.values() for each in group]
    said = {
        value for r in reports for key, value in getattr(r, "user_properties", ()) if key == "gpu"
    }
    for name in said:
        terminalreporter.line(f"The GPU tests ran on: {name}")
