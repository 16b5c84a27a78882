"""Find NVIDIA GPUs with nvidia-smi."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bisector.backends.gpus.devices import Device, Survey
from bisector.supervisor.gpus import ask
from bisector.supervisor.processes import read

# A driver that is not kept loaded takes seconds a GPU to start.
_PATIENCE = 30.0
PCI = Path("/sys/bus/pci/devices")
_MAY_BE_ABSENT = re.compile(r"couldn't communicate|couldn't find|Driver Not Loaded")
_LISTED = re.compile(r"(?m)^(?:GPU \d+: .*| +MIG (\S+) +Device +\d+:) \(UUID: (\S+)\)")


def query(fields: str) -> list[str]:
    return ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]


def _ask(command: list[str]) -> str | None:
    answer = ask(command, _PATIENCE)
    return None if answer is None else answer.decode("utf-8", "replace")


def find(patience: float = _PATIENCE) -> Survey:
    try:
        answer = ask(query("index,uuid,driver_version,name"), patience)
    except OSError:
        return Survey((), "no NVIDIA GPU here (nvidia-smi is not installed)")
    if answer is None:
        return Survey((), "the NVIDIA driver is stuck (nvidia-smi does not answer)", is_broken=True)
    lines = answer.decode("utf-8", "replace").strip().splitlines()
    rows = [[word.strip() for word in line.split(",", 3)] for line in lines]
    gpus = [
        Device("cuda", int(row[0]), row[3], row[2], row[1])
        for row in rows
        if len(row) == 4 and row[0].isdigit()
    ]
    if not gpus:
        said = "".join(lines[:1])
        return Survey((), f"no usable NVIDIA GPU (nvidia-smi: {said})", _is_broken(said))
    return Survey(_with_instances(gpus, _ask(["nvidia-smi", "-L"]) or ""))


def _is_broken(complaint: str) -> bool:
    """Say whether nvidia-smi complains of a GPU that is there. Many images have it with none."""
    if not complaint or "No devices were found" in complaint:
        return False  # as on a node of which this job was given no GPU
    if _MAY_BE_ABSENT.search(complaint):
        return any(map(_is_gpu, PCI.glob("*")))
    return True


def _is_gpu(device: Path) -> bool:
    vendor, kind = (read(str(device / name)) for name in ("vendor", "class"))
    return vendor.startswith(b"0x10de") and kind.startswith(b"0x03")


def _with_instances(gpus: Sequence[Device], listing: str) -> tuple[Device, ...]:
    """Replace each GPU that MIG has split with its instances, as only those can be used."""
    instances: dict[str, list[tuple[str, str]]] = {}
    own: list[tuple[str, str]] = []
    for profile, uuid in _LISTED.findall(listing):
        if profile:
            own.append((profile, uuid))
        else:
            own = instances[uuid] = []
    return tuple(
        device
        for gpu in gpus
        for device in [
            replace(gpu, name=f"{gpu.name} MIG {profile}", id=uuid, parent=gpu.id)
            for profile, uuid in instances.get(gpu.id, ())
        ]
        or [gpu]
    )


def architectures(devices: Sequence[Device]) -> list[str]:
    """Return compute capabilities, such as 9.0. Drivers before release 510 do not give them."""
    rows = re.findall(r"(?m)^(\S+), (\d+\.\d+)$", _ask(query("uuid,compute_cap")) or "")
    return sorted({level for uuid, level in rows if uuid in {device.gpu_id for device in devices}})
