"""Answers shaped as NVIDIA's and AMD's manuals give them. None was recorded from a GPU."""

import os

import pytest

from bisector.backends.gpus import amd, nvidia
from bisector.backends.gpus.access import build_variables, survey, visibility, visible
from bisector.backends.gpus.devices import Device
from bisector.backends.gpus.state import kernel_messages, state_query
from bisector.supervisor.gpus import ask, sample
from bisector.trials.diagnosis.gpus import describe_gpus, describe_messages

A100 = Device("cuda", 0, "A100", "550.54", "GPU-5d5ba0d6")
MIG = """GPU 0: A100-SXM4-40GB (UUID: GPU-5d5ba0d6)
  MIG 3g.20gb     Device  0: (UUID: MIG-c7384736)
  MIG 1g.5gb      Device  1: (UUID: MIG-a28ad590)
GPU 1: NVIDIA H100 (UUID: GPU-77e1)
"""
SMI = f"""case "$1" in
-L) printf '{MIG}';;
*compute_cap*) echo 'GPU-5d5ba0d6, 8.0'; echo 'GPU-77e1, 9.0';;
*) echo '0, GPU-5d5ba0d6, 550.54, A100-SXM4-40GB'; echo '1, GPU-77e1, 550.54, NVIDIA H100';;
esac"""
DMESG = """[  12.1] NVRM: loading NVIDIA UNIX x86_64 Kernel Module
[ 811.4] NVRM: Xid (PCI:0000:03:00): 31, pid=7, name=python, Ch 00000008, MMU Fault
[ 900.0] amdgpu 0000:03:00.0: amdgpu: SMU is initialized successfully!
[ 901.2] [drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring sdma0 timeout, signaled seq=2
"""


@pytest.fixture
def program(tmp_path, monkeypatch):
    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for name in [n for n in os.environ if n.endswith(("_VISIBLE_DEVICES", "_ARCH_LIST", "_ARCH"))]:
        monkeypatch.delenv(name)
    return install


@pytest.fixture
def radeons(tmp_path, monkeypatch, program):
    """A Ryzen's own graphics, then a Radeon 7800 XT and an MI210."""
    (tmp_path / "kfd").touch()
    for at, (target, unique) in enumerate([(100306, 0), (110001, 0xDEAD), (90010, 0xBEEF)]):
        (node := tmp_path / "nodes" / str(at + 1)).mkdir(parents=True)
        (node / "properties").write_text(
            f"simd_count 4\ngfx_target_version {target}\ndrm_render_minor {128 + at}\n"
            f"unique_id {unique}\n"
        )
    for name, path in {"DEV": tmp_path, "KFD": tmp_path / "nodes", "DRM": tmp_path / "drm"}.items():
        monkeypatch.setattr(amd, name, path)
    return amd.find().devices


def test_a_split_gpu_is_its_instances(program, monkeypatch):
    program("nvidia-smi", SMI)
    found = survey("cuda").devices
    assert [gpu.id for gpu in found] == ["MIG-c7384736", "MIG-a28ad590", "GPU-77e1"]
    assert found[1].name == "A100-SXM4-40GB MIG 1g.5gb"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-a28ad590")
    assert visibility(survey("cuda").devices)["CUDA_VISIBLE_DEVICES"] == "MIG-a28ad590"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,-1,0")
    assert survey("cuda").devices == found[2:]


@pytest.mark.parametrize(
    ("variables", "seen"),
    [
        ({"HIP_VISIBLE_DEVICES": "2"}, [2]),
        ({"CUDA_VISIBLE_DEVICES": "1"}, [1]),
        ({"CUDA_VISIBLE_DEVICES": "1", "HIP_VISIBLE_DEVICES": "2"}, [2]),
        ({"ROCR_VISIBLE_DEVICES": "0,GPU-000000000000BEEF"}, [0, 2]),
        ({"ROCR_VISIBLE_DEVICES": "2,1", "HIP_VISIBLE_DEVICES": "1"}, [1]),
        ({"ROCR_VISIBLE_DEVICES": ""}, []),
    ],
)
def test_amds_variables_are_layers(radeons, variables, seen):
    assert [gpu.index for gpu in visible(radeons, variables)[0]] == seen


def test_a_processors_graphics_are_used_only_when_asked_for(radeons):
    assert [gpu.architecture for gpu in survey("rocm").devices] == ["gfx1101", "gfx90a"]
    assert [gpu.architecture for gpu in survey("rocm", [0]).devices] == ["gfx1036"]


def test_a_build_is_told_what_to_compile_for(radeons, program, monkeypatch):
    program("nvidia-smi", SMI)
    assert build_variables("cuda", survey("cuda").devices) == {"TORCH_CUDA_ARCH_LIST": "8.0;9.0"}
    assert build_variables("rocm", radeons[1:]) == {"PYTORCH_ROCM_ARCH": "gfx1101;gfx90a"}
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.5+PTX")
    assert build_variables("cuda", [A100]) == {"TORCH_CUDA_ARCH_LIST": "7.5+PTX"}


@pytest.mark.parametrize(
    ("use", "holders", "verdict"),
    [
        ("38 %", [7], "is busy while the host waits: use 38%, 38%; "),
        ("0 %", [7], "is idle: use 0%, 0%; "),
        ("99 %", [], "is busy with other work: "),
        ("[N/A]", [7], "may be busy or idle: use not reported; "),
        ("0 %", None, "just after the crash: "),
    ],
)
def test_nvidias_state_in_a_line(use, holders, verdict):
    answer = f"GPU-other, 1 %, 1 MiB, 2 MiB, 3 W\nGPU-5d5ba0d6, {use}, 512 MiB, 40960 MiB, 61.2 W\n"
    first, *rest = describe_gpus([A100], [answer.encode()] * 2, holders, {7: ("rank", 1)})
    assert first.startswith(f"GPU 0 (A100) {verdict}") and first.endswith("; 61 W")
    assert ("A GPU is open in: rank 1" in rest) == bool(holders)


def test_amds_state_is_read_from_its_files(radeons, tmp_path):
    (folder := tmp_path / "drm/renderD129/device/hwmon/hwmon3").mkdir(parents=True)
    (folder / "power1_average").write_text("87000000\n")
    files = {"gpu_busy_percent": 100, "mem_info_vram_used": 10**9, "mem_info_vram_total": 2**34}
    for name, value in files.items():
        (folder.parents[1] / name).write_text(f"{value}\n")
    line, _ = describe_gpus(radeons[1:2], sample(state_query(radeons[1:2]), 1), [7])
    assert "is busy while the host waits: use 100%; " in line and line.endswith("; 87 W")


def test_a_driver_that_never_answers_is_bounded_and_is_evidence(program):
    program("nvidia-smi", "exec sleep 600")
    assert ask(["nvidia-smi"], 0.05) is None
    assert "driver is stuck" in nvidia.find(0.05).trouble
    assert "so it is stuck itself" in next(describe_gpus([A100], [None], [7]))


def test_only_the_kernels_messages_of_trouble_are_kept(program):
    program("dmesg", f"printf '%s' '{DMESG}'")
    assert kernel_messages() == DMESG.splitlines()[1::2]
    program("dmesg", "echo 'dmesg: read kernel buffer failed: Operation not permitted' >&2")
    assert "cannot be read here" in describe_messages(kernel_messages(), "now")[0]
