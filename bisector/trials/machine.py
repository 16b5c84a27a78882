"""Describe this machine for the results."""

import math
import os
import platform
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from bisector.backends.slurm.options import allocated_cores
from bisector.outcomes import Machine
from bisector.text import digest


def cores() -> int:
    """Count the cores that this process may use.

    A container's quota, or a Slurm allocation, is often far below the host's count.
    """
    count = len(os.sched_getaffinity(0))
    count = min(count, allocated_cores() or count)
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            words = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split()
            quota, period = map(int, words)
            return min(count, math.ceil(quota / period)) if quota > 0 else count
    return count


def cpu_model(cpuinfo: str) -> str:
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    return model[1] if model else platform.machine()


@cache
def this_machine() -> Machine:
    name = "Linux"
    with suppress(OSError):
        name = platform.freedesktop_os_release()["PRETTY_NAME"]
    system = f"{name}, kernel {platform.release()}, {platform.machine()}"
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    facts = platform.node(), system, cpu_model(Path("/proc/cpuinfo").read_text()), cores()
    return Machine(digest(*facts), *facts, memory)
