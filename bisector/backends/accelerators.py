"""Finding NVIDIA and AMD devices, and handing them to a trial as each vendor documents."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

KFD = Path("/sys/class/kfd/kfd/topology/nodes")
AMDGPU_VERSION = Path("/sys/module/amdgpu/version")
DEV = Path("/dev")
VENDORS = {"cuda": "NVIDIA", "rocm": "AMD"}
# A process that computes on a GPU holds one of these open. /dev/dxg is WSL's.
DEVICE_FILES = {"cuda": ("/dev/nvidia-uvm", "/dev/dxg"), "rocm": ("/dev/kfd", "/dev/dxg")}
_VISIBLE = {"cuda": "CUDA_VISIBLE_DEVICES", "rocm": "ROCR_VISIBLE_DEVICES"}


@dataclass(frozen=True)
class Device:
    accelerator: str
    index: int
    name: str
    driver: str
    id: str  # NVIDIA's UUID, or AMD's render node


@dataclass(frozen=True)
class Survey:
    devices: tuple[Device, ...]
    trouble: str = ""  # why there are none


def survey(accelerator: str, chosen: Sequence[int] | None = None) -> Survey:
    """The usable devices: those `chosen`, or else those that the user's variables leave visible."""
    found = _nvidia() if accelerator == "cuda" else _amd()
    if not found.devices:
        return found
    variable = _VISIBLE[accelerator]
    if chosen is not None:
        wanted, source = [str(index) for index in chosen], "--devices"
    elif variable in os.environ:
        wanted, source = [word.strip() for word in os.environ[variable].split(",")], variable
    else:
        return found
    devices = tuple(
        device
        for device in found.devices
        if any(w == str(device.index) or (w[4:] and device.id.startswith(w)) for w in wanted)
    )
    present = ", ".join(str(device.index) for device in found.devices)
    return Survey(devices, "" if devices else f"{source} names none of the cards here ({present})")


def _nvidia() -> Survey:
    query = ["nvidia-smi", "--query-gpu=index,uuid,driver_version,name", "--format=csv,noheader"]
    try:
        done = subprocess.run(query, capture_output=True, text=True, timeout=30)
    except OSError:
        return Survey((), "no NVIDIA GPU here (nvidia-smi is not installed)")
    except subprocess.TimeoutExpired:
        return Survey((), "the NVIDIA driver is stuck (nvidia-smi does not answer)")
    rows = [[word.strip() for word in line.split(",", 3)] for line in done.stdout.splitlines()]
    devices = tuple(
        Device("cuda", int(row[0]), row[3], row[2], row[1])
        for row in rows
        if len(row) == 4 and row[0].isdigit()
    )
    said = (done.stdout + done.stderr).strip().partition("\n")[0]
    return Survey(devices, "" if devices else f"no usable NVIDIA GPU (nvidia-smi: {said})")


def _amd() -> Survey:
    if not (DEV / "kfd").exists():
        return Survey((), "no AMD GPU here (/dev/kfd is missing)")
    if not os.access(DEV / "kfd", os.R_OK | os.W_OK):
        return Survey((), "no permission on /dev/kfd (join the 'render' group)")
    # The driver that comes with the kernel has no version of its own.
    driver = AMDGPU_VERSION.read_text().strip() if AMDGPU_VERSION.exists() else os.uname().release
    devices: list[Device] = []
    for node in sorted(KFD.glob("[0-9]*"), key=lambda path: int(path.name)):
        try:
            facts = dict(line.split() for line in (node / "properties").read_text().splitlines())
        except (OSError, ValueError):
            continue  # a card that this container was not given
        if int(facts.get("simd_count", 0)):
            major, rest = divmod(int(facts.get("gfx_target_version", 0)), 10000)
            name = f"AMD gfx{major}{rest // 100:x}{rest % 100:x}"
            render = str(DEV / "dri" / f"renderD{facts['drm_render_minor']}")
            devices.append(Device("rocm", len(devices), name, driver, render))
    return Survey(tuple(devices), "" if devices else "no AMD GPU here (the driver lists none)")


def callers_visibility() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.endswith("_VISIBLE_DEVICES")}


def visibility(devices: Sequence[Device]) -> dict[str, str]:
    """Variables that show a local process these devices and no other."""
    if not devices:
        return {"CUDA_VISIBLE_DEVICES": ""}  # HIP obeys it too
    accelerator = devices[0].accelerator
    names = [device.id if accelerator == "cuda" else str(device.index) for device in devices]
    return {_VISIBLE[accelerator]: ",".join(names)}


def host_config(devices: Sequence[Device]) -> dict[str, Any]:
    """Arguments for the Docker SDK that give a container these devices."""
    if not devices:
        return {}
    ids = [device.id for device in devices]
    if devices[0].accelerator == "cuda":
        request = {"Driver": "nvidia", "DeviceIDs": ids, "Capabilities": [["gpu"]]}
        return {"device_requests": [request]}
    paths = [str(DEV / "kfd"), *ids]
    # By number: the image may lack the host's "render" group, or number it differently.
    groups = sorted({str(os.stat(path).st_gid) for path in paths})
    return {"devices": [f"{path}:{path}:rw" for path in paths], "group_add": groups}


def cli_flags(devices: Sequence[Device]) -> list[str]:
    """The same for `docker run`."""
    config = host_config(devices)
    flags = [f"--device={path}" for path in config.get("devices", ())]
    flags += [f"--group-add={group}" for group in config.get("group_add", ())]
    for request in config.get("device_requests", ()):
        flags.append(f'--gpus="device={",".join(request["DeviceIDs"])}"')
    return flags
