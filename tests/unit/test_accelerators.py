"""Device requests, beside what NVIDIA and AMD document. The devices are files made here."""

import os

import pytest
from docker.types import DeviceRequest, HostConfig

from bisector.backends.gpus import amd
from bisector.backends.gpus.access import cli_flags, host_config, survey, visibility
from bisector.backends.gpus.devices import Device

GPUS = [Device("cuda", n, "NVIDIA A100", "550.54", f"GPU-{n}abc") for n in (0, 2)]


@pytest.fixture
def radeons(tmp_path, monkeypatch):
    nodes = [(0, 0, 0), (120, 110001, 128), (440, 90010, 129)]  # the first is the CPU
    (tmp_path / "dri").mkdir()
    (tmp_path / "kfd").touch()
    for number, (simds, target, minor) in enumerate(nodes):
        (node := tmp_path / "nodes" / str(number)).mkdir(parents=True)
        (node / "properties").write_text(
            f"simd_count {simds}\ngfx_target_version {target}\ndrm_render_minor {minor}\n"
        )
        (tmp_path / "dri" / f"renderD{minor}").touch()
    monkeypatch.setattr(amd, "DEV", tmp_path)
    monkeypatch.setattr(amd, "KFD", tmp_path / "nodes")
    monkeypatch.delenv("ROCR_VISIBLE_DEVICES", raising=False)
    return tmp_path


def test_nvidia_gpus_are_requested_as_docker_run_gpus_does():
    # The NVIDIA Container Toolkit: --gpus '"device=GPU-...,GPU-..."', with the inner quotes.
    assert cli_flags(GPUS) == ['--gpus="device=GPU-0abc,GPU-2abc"']
    [request] = HostConfig("1.41", **host_config(GPUS))["DeviceRequests"]
    ids = ["GPU-0abc", "GPU-2abc"]
    assert request == DeviceRequest(driver="nvidia", device_ids=ids, capabilities=[["gpu"]])
    assert visibility(GPUS) == {"CUDA_VISIBLE_DEVICES": "0,2", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def test_amd_gpus_are_found_in_the_drivers_topology(radeons):
    assert [gpu.name for gpu in survey("rocm").devices] == ["AMD gfx1101", "AMD gfx90a"]
    assert "names none of the GPUs here (0, 1)" in survey("rocm", [5]).trouble


def test_an_amd_gpu_is_kfd_and_its_own_render_node(radeons):
    # ROCm's "Running ROCm Docker containers": --device /dev/kfd --device /dev/dri/renderD128.
    second = survey("rocm", [1]).devices
    config = HostConfig("1.41", **host_config(second))
    paths = [device["PathInContainer"] for device in config["Devices"]]
    assert paths == [f"{radeons}/kfd", f"{radeons}/dri/renderD129"]
    assert config["GroupAdd"] == [str(os.stat(radeons / "kfd").st_gid)]
    assert not config.get("Privileged")
    assert visibility(second) == {"HIP_VISIBLE_DEVICES": "1"}
    assert visibility([]) == {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}


def test_a_cpu_trial_is_given_no_gpu():
    assert host_config([]) == {}
    assert visibility([]) == {"CUDA_VISIBLE_DEVICES": ""}
