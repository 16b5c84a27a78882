"""The shipped case, with graclus compiled from the sdist that `pack_gpu_tests` puts beside it."""

import shutil
import subprocess
import tarfile

import pytest

from tests.support.tool import ROOT

pytestmark = pytest.mark.xdist_group("gpu")
# The other operators would take minutes more.
COMPILE = """
import glob, sys, torch
from torch.utils import cpp_extension as build
cuda = sys.argv[1] == "cuda"
if cuda and not build.CUDA_HOME or not build.is_ninja_available():
    sys.exit(77)
files = ["csrc/graclus.cpp", "csrc/cpu/graclus_cpu.cpp"] + ["csrc/cuda/graclus_cuda.cu"] * cuda
flags = ["-DWITH_CUDA"] * cuda
build.load("graclus_ops", files, flags + ["-O0"], flags + ["--expt-relaxed-constexpr"],
           extra_include_paths=["csrc"], build_directory=".", is_python_module=False)
"""
INIT = """
    import os, torch
    torch.ops.load_library(os.path.join(os.path.dirname(__file__), "graclus_ops.so"))
    from .graclus import graclus_cluster
"""


def test_graclus_hangs_on_a_gpu_and_not_on_the_processor(gpu, tmp_path):
    sdist = next(ROOT.glob("torch_cluster-*.tar.gz"), None)
    if not sdist or subprocess.run(["python3", "-c", "import torch"]).returncode:
        pytest.skip("it needs the packed suite, and torch in python3")
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path, filter="data")
    [source] = tmp_path.glob("torch_cluster-*")
    on_gpu = gpu.real and gpu.vendor == "cuda"
    built = subprocess.run(["python3", "-c", COMPILE, "cuda" if on_gpu else "cpu"], cwd=source)
    if built.returncode == 77:
        pytest.skip("torch finds no ninja, or no CUDA toolkit")
    assert not built.returncode
    package = gpu.tool.write("torch_cluster/__init__.py", INIT).parent
    for name in ("graclus_ops.so", "torch_cluster/graclus.py"):
        shutil.copy(source / name, package)
    script = (ROOT / "repro_cases/graclus_hang.py").read_text()
    settings = {"files": ["torch_cluster"], "timeout": "25s"}
    platforms = {"cpu": {}, **({"gpu": {"accelerator": "cuda"}} if on_gpu else {})}
    matrix = gpu.tool.matrix({"case": script}, settings, python="system", platforms=platforms)
    control, *real = gpu.tool.cells(matrix)
    assert control["outcome"] == "pass"
    assert [(cell["outcome"], "graclus" in cell["stack"]) for cell in real] == [
        ("hang", True)
    ] * on_gpu
