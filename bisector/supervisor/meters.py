"""Measure what the case uses and what it is denied: processor time, memory and devices."""

import os
import time

from .processes import field, listing, read, state, threads

_PAGE = os.sysconf("SC_PAGE_SIZE")


class Starvation:
    """This adds up the wall time that the case lost to other work on the machine."""

    def __init__(self) -> None:
        self.lost = 0.0
        self._cores = len(os.sched_getaffinity(0))
        self._counters: dict[int, tuple[int, int]] = {}

    def sample(self, pids: "list[int]", seconds: float, planned: float) -> None:
        ran = waited = 0.0
        runnable = loading = False
        counters = {}
        for pid in pids:
            for thread in threads(pid):
                words = read("/proc/%d/task/%d/schedstat" % (pid, thread)).split()
                if len(words) < 2:
                    continue
                now = counters[thread] = (int(words[0]), int(words[1]))
                before = self._counters.get(thread, (0, 0))
                if now != before:
                    ran += max(0, now[0] - before[0]) / 1e9
                    waited += max(0, now[1] - before[1]) / 1e9
                    doing = state(pid, thread)
                    runnable = runnable or doing == "R"
                    # Waiting for a slow disk. A thread stuck in a driver does not advance.
                    loading = loading or doing == "D"
        self._counters = counters
        # The case's own threads queueing for the cores are no fault of the machine.
        deserved = min(ran + waited, self._cores * seconds)
        share = max(0.0, 1 - ran / deserved) if deserved else 0.0
        lost = share * (seconds if runnable else min(seconds, ran + waited))
        if loading:
            lost = max(lost, seconds - ran)
        # If we woke late and the case did not run either, the whole machine stood still.
        self.lost += max(lost, seconds - 2 * planned - ran)


class Peak:
    """This tracks the most memory that the case's processes have held at once."""

    def __init__(self) -> None:
        self.bytes = 0
        # The kernel starts a child's record at its parent's, so one that low says nothing.
        self._inherited = field("/proc/self/status", b"VmHWM:") * 1024 + 2**20
        self._rest_until = 0.0

    def ended(self, recorded: int) -> None:
        if recorded > self._inherited:
            self.bytes = max(self.bytes, recorded)

    def sample(self, pids: "list[int]") -> None:
        files = ["/proc/%d/status" % pid for pid in pids]
        self.bytes = max([self.bytes] + [field(file, b"VmHWM:") * 1024 for file in files])
        start = time.monotonic()
        if len(pids) < 2 or start < self._rest_until:
            return
        if sum(field(file, b"VmRSS:") for file in files) * 1024 <= self.bytes:
            return
        # Forked workers share pages, and all share their libraries. Each counts once.
        shares = [
            sum(
                field("/proc/%d/smaps_rollup" % pid, name) for name in (b"Pss_Anon:", b"Pss_Shmem:")
            )
            or field("/proc/%d/smaps_rollup" % pid, b"Pss:")
            for pid in pids
        ]
        libraries = max(field(file, b"RssFile:") for file in files)
        self.bytes = max(self.bytes, (sum(shares) + libraries) * 1024)
        self._rest_until = start + 10 * (time.monotonic() - start)


def cpu_seconds(pids: "list[int]") -> float:
    """Return the CPU time of these live processes and of the children that they waited for."""
    stats = (read("/proc/%d/stat" % pid).rpartition(b") ")[2].split() for pid in pids)
    return sum(int(word) for stat in stats for word in stat[11:15]) / os.sysconf("SC_CLK_TCK")


def exceeds_memory(pids: "list[int]", limit: int) -> bool:
    sizes = {pid: read("/proc/%d/statm" % pid).split()[1:2] for pid in pids}
    resident = {pid: int(words[0]) * _PAGE for pid, words in sizes.items() if words}
    if sum(resident.values()) <= limit:
        return False
    if max(resident.values()) > limit:
        return True
    # Forked workers share most of their pages. The proportional size counts them once.
    shares = (field("/proc/%d/smaps_rollup" % pid, b"Pss:") * 1024 for pid in resident)
    return sum(shares) > limit


def oom_kills(own_cgroup: bool) -> int:
    """Count the kernel's out-of-memory kills, in this container or on this machine."""
    if not own_cgroup:
        return field("/proc/vmstat", b"oom_kill")
    files = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
    return sum(field(file, b"oom_kill") for file in files)


def open_devices(pid: int, names: "tuple[str, ...]") -> bool:
    """Return True if the process has a device file with one of these names open."""
    for number in listing("/proc/%d/fd" % pid):
        try:
            if os.path.basename(os.readlink("/proc/%d/fd/%s" % (pid, number))) in names:
                return True
        except OSError:
            pass
    return False
