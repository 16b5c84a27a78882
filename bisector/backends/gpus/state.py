"""Ask how busy a GPU is, and what the kernel has logged about it."""

import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bisector.backends.gpus import amd, nvidia
from bisector.backends.gpus.devices import Device
from bisector.supervisor.gpus import ask

_AMD_FILES = "gpu_busy_percent", "mem_info_vram_used", "mem_info_vram_total"
_TROUBLE = re.compile(
    r"NVRM: (?:Xid|.*fallen off the bus)"
    r"|(?:amdgpu|kfd).*(?i:timeout|timed out|page fault|reset|hang|hung|error|failed|evict)"
)


@dataclass(frozen=True)
class GpuState:
    """One reading of a GPU.

    A field is None if the driver does not report it, such as the use of a GPU that MIG has split.
    """

    percent: float | None
    memory: float | None
    capacity: float | None
    watts: float | None


def state_query(devices: Sequence[Device], here: bool = True) -> list[str]:
    """Return a command that prints the devices' state.

    It is a separate process because even reading a stuck driver's file can block for ever.
    """
    if not devices:
        return []
    if devices[0].accelerator == "cuda":
        name, *rest = nvidia.query("uuid,utilization.gpu,memory.used,memory.total,power.draw")
        return [(here and shutil.which(name)) or name, *rest]
    folders = [amd.DRM / Path(device.id).name / "device" for device in devices]
    files = [folder / name for folder in folders for name in _AMD_FILES]
    files += [file for folder in folders for file in folder.glob("hwmon/*/power1_[ai][vn]*")]
    return ["grep", "-sH", "", *map(str, files)]


def read_state(device: Device, answer: str) -> GpuState | None:
    if device.accelerator == "cuda":
        row = re.search(rf"(?m)^{re.escape(device.gpu_id)}((?:,[^,\n]*){{4}})$", answer)
        if not row:
            return None
        use, memory, capacity, watts = map(_number, row[1].split(",")[1:])
        return GpuState(use, memory and memory * 2**20, capacity and capacity * 2**20, watts)
    read = dict(re.findall(rf"(?m)/{Path(device.id).name}/.*/(\w+):(.*)$", answer))
    use, memory, capacity = (_number(read.get(name, "")) for name in _AMD_FILES)
    microwatts = _number(read.get("power1_average") or read.get("power1_input", ""))
    return GpuState(use, memory, capacity, microwatts and microwatts / 1e6) if read else None


def _number(text: str) -> float | None:
    found = re.match(r" *(\d+(?:\.\d+)?)", text)
    return float(found[1]) if found else None


def kernel_messages() -> list[str] | None:
    """Return the kernel's messages about GPU trouble, or None if its log cannot be read."""
    with suppress(OSError):
        lines = (ask(["dmesg"]) or b"dmesg:").decode("utf-8", "replace").splitlines()
        if not any(line.startswith("dmesg:") for line in lines[:1]):
            return list(filter(_TROUBLE.search, lines))
    return None
