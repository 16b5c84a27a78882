"""Find AMD GPUs in the driver's topology."""

import os
from pathlib import Path

from bisector.backends.gpus.devices import Device, Survey

KFD = Path("/sys/class/kfd/kfd/topology/nodes")
DRM = Path("/sys/class/drm")
VERSION = Path("/sys/module/amdgpu/version")
DEV = Path("/dev")
# The graphics inside processors, from LLVM's table of AMDGPU targets.
_INTEGRATED = ("902", "909", "90c", "1013", "1033", "1035", "1036", "1037", "1103", "115")


def find() -> Survey:
    if not (DEV / "kfd").exists():
        return Survey((), "no AMD GPU here (/dev/kfd is missing)")
    if not os.access(DEV / "kfd", os.R_OK | os.W_OK):
        return Survey((), "no permission on /dev/kfd (join the 'render' group)", is_broken=True)
    # The driver that comes with the kernel has no version of its own.
    driver = VERSION.read_text().strip() if VERSION.exists() else os.uname().release
    devices: list[Device] = []
    for node in sorted(KFD.glob("[0-9]*"), key=lambda path: int(path.name)):
        try:
            facts = dict(line.split() for line in (node / "properties").read_text().splitlines())
        except (OSError, ValueError):
            continue  # a GPU that this container was not given
        if int(facts.get("simd_count", 0)):
            major, rest = divmod(int(facts.get("gfx_target_version", 0)), 10000)
            target, unique = f"{major}{rest // 100:x}{rest % 100:x}", int(facts.get("unique_id", 0))
            devices.append(
                Device(
                    "rocm",
                    len(devices),
                    f"AMD gfx{target}",
                    driver,
                    str(DEV / "dri" / f"renderD{facts['drm_render_minor']}"),
                    uuid=f"GPU-{unique:016x}" if unique else "",
                    architecture=f"gfx{target}",
                    integrated=target.startswith(_INTEGRATED),
                )
            )
    return Survey(tuple(devices), "" if devices else "no AMD GPU here (the driver lists none)")
