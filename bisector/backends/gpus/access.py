"""Choose the devices that a trial may use, and hand them over as each vendor documents."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from bisector.backends.gpus import amd, nvidia
from bisector.backends.gpus.devices import Device, Survey

_VISIBLE = {"cuda": "CUDA_VISIBLE_DEVICES", "rocm": "ROCR_VISIBLE_DEVICES"}


def survey(accelerator: str, chosen: Sequence[int] | None = None) -> Survey:
    """Find the usable devices: those `chosen`, or else those that the user's variables show."""
    found = nvidia.find() if accelerator == "cuda" else amd.find()
    if not found.devices:
        return found
    if chosen is not None:
        devices, source = [d for d in found.devices if d.index in chosen], "--devices"
    else:
        devices, source = visible(found.devices, os.environ)
    if not source:
        # ROCm's libraries mostly lack kernels for the graphics inside a processor.
        devices = [device for device in devices if not device.integrated] or devices
    present = ", ".join(dict.fromkeys(str(device.index) for device in found.devices))
    trouble = "" if devices else f"{source} names none of the GPUs here ({present})"
    return Survey(tuple(devices), trouble)


def visible(devices: Sequence[Device], variables: Mapping[str, str]) -> tuple[list[Device], str]:
    """Return the devices visible under these variables, and the last variable that applied."""
    layers = [_VISIBLE[devices[0].accelerator]]
    if devices[0].accelerator == "rocm":
        # HIP numbers afresh what ROCr leaves, and obeys CUDA's variable if its own is unset.
        layers += [
            "HIP_VISIBLE_DEVICES" if variables.get("HIP_VISIBLE_DEVICES") else _VISIBLE["cuda"]
        ]
    left, source = list(devices), ""
    for name in layers:
        if name in variables and left:
            left, source = _named(left, variables[name]), name
    return left, source


def _named(devices: Sequence[Device], words: str) -> list[Device]:
    """Return the devices that `words` lists, in order, up to the first word that names none."""
    ids = list(dict.fromkeys(device.gpu_id for device in devices))
    named: list[Device] = []
    for word in map(str.strip, words.lower().split(",")):
        gpu_id = ids[int(word)] if word.isdecimal() and int(word[:9]) < len(ids) else None
        fitting = [
            device
            for device in devices
            if device.gpu_id == gpu_id
            or (
                len(word) > len("gpu-")
                and any(n.lower().startswith(word) for n in (device.id, device.parent, device.uuid))
            )
        ]
        if not fitting:
            break
        if fitting[0] not in named:
            named.append(fitting[0])
    return named


def hides_all(accelerator: str) -> bool:
    """Say whether the user's own variables ask for none of this vendor's GPUs."""
    names = {_VISIBLE[accelerator], _VISIBLE["cuda"]}
    return any(os.environ.get(name) in ("", "-1") for name in names)


def callers_visibility() -> dict[str, str]:
    choosing = ("_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "GPU_DEVICE_ORDINAL")
    return {name: value for name, value in os.environ.items() if name.endswith(choosing)}


def build_variables(accelerator: str, devices: Sequence[Device]) -> dict[str, str]:
    """Return the variables that tell a build which kernels to compile for GPUs it cannot see."""
    if accelerator == "cuda":
        name, targets = "TORCH_CUDA_ARCH_LIST", nvidia.architectures(devices) if devices else []
    else:
        name, targets = "PYTORCH_ROCM_ARCH", sorted({device.architecture for device in devices})
    value = os.environ.get(name) or ";".join(targets)
    return {name: value} if value else {}


def visibility(devices: Sequence[Device]) -> dict[str, str]:
    """Return the variables that show a local process these devices and no other."""
    if not devices:
        # HIP ignores an empty value.
        hidden = {"HIP_VISIBLE_DEVICES": "-1"} if (amd.DEV / "kfd").exists() else {}
        return {"CUDA_VISIBLE_DEVICES": "", **hidden}
    # Some frameworks take no UUID, but a MIG instance has no number.
    names = ",".join(device.id if device.parent else str(device.index) for device in devices)
    if devices[0].accelerator == "rocm":
        return {"HIP_VISIBLE_DEVICES": names}  # Ray refuses ROCr's own variable
    # CUDA would number the fastest GPU first, where nvidia-smi goes by the bus.
    return {"CUDA_VISIBLE_DEVICES": names, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def host_config(devices: Sequence[Device]) -> dict[str, Any]:
    """Return the arguments for the Docker SDK that give a container these devices."""
    if not devices:
        return {}
    ids = [device.id for device in devices]
    if devices[0].accelerator == "cuda":
        request = {"Driver": "nvidia", "DeviceIDs": ids, "Capabilities": [["gpu"]]}
        return {"device_requests": [request]}
    paths = [str(amd.DEV / "kfd"), *ids]
    # By number: the image may lack the host's "render" group, or number it differently.
    groups = sorted({str(os.stat(path).st_gid) for path in paths})
    return {"devices": [f"{path}:{path}:rw" for path in paths], "group_add": groups}


def cli_flags(devices: Sequence[Device]) -> list[str]:
    """Return the flags for `docker run` that give a container these devices."""
    config = host_config(devices)
    flags = [f"--device={path}" for path in config.get("devices", ())]
    flags += [f"--group-add={group}" for group in config.get("group_add", ())]
    for request in config.get("device_requests", ()):
        flags.append(f'--gpus="device={",".join(request["DeviceIDs"])}"')
    return flags
