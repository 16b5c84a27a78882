"""Take the stacks of a trial whose outcome is already settled."""

import os
import signal
import subprocess
import time

from . import DUMP_SIGNAL, FRAMES_SIGNAL
from .output import Output
from .processes import descendants, field, read, send, state, threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Process = dict[str, Any]

_STATE_SAMPLES = 12
_SPINNING_SHARE = 0.7  # of samples with some thread running; threads take turns with the GIL
_SPINNING_DUMPS, _SLEEPING_DUMPS = 24, 3
_MOST_PROCESSES = 256
_TRACING_SECONDS = 20.0
_DUMPING_SECONDS = 20.0
# How launchers number their processes, the most exact first.
RANKS = (
    b"RANK",
    b"OMPI_COMM_WORLD_RANK",
    b"PMIX_RANK",
    b"PMI_RANK",
    b"SLURM_PROCID",
    b"LOCAL_RANK",
)


def take(
    output: Output, records: str, tracer: "list[str]", quick: bool, hurried: bool
) -> "list[Process]":
    """Describe every process.

    `quick` is for a case that must not be left to run on. If `hurried`, only processes that give
    no Python stack are traced.
    """
    parents = descendants()
    found = observe(parents, output.pause, quick)
    # A signal can end a wait and so move a process on. Hold them all, and trace before that.
    for pid in parents:
        send(pid, signal.SIGSTOP)
    if tracer and not hurried:
        _trace(found, tracer, records, len(found) > 2)
    end = time.monotonic() + _DUMPING_SECONDS
    for process in found:
        _dump(process, output, records, quick or time.monotonic() > end)
    if tracer and hurried:
        _trace([process for process in found if not process["dumps"]], tracer, records, False)
    return found


def observe(
    parents: "dict[int, int]", pause: "Callable[[float], None]", quick: bool = False
) -> "list[Process]":
    """Return what /proc says of these processes, without disturbing any."""
    found = [_describe(pid, parent) for pid, parent in list(parents.items())[:_MOST_PROCESSES]]
    found = [process for process in found if process["command"]]
    _watch_states(found, pause, 1 if quick else _STATE_SAMPLES)
    return found


def runs_python(process: "Process") -> bool:
    return b"python" in read("/proc/%d/maps" % process["pid"])


def _describe(pid: int, parent: int) -> "Process":
    variables = (each.partition(b"=") for each in read("/proc/%d/environ" % pid).split(b"\0"))
    return {
        "pid": pid,
        "ranks": {
            name: int(text) for name, _, text in variables if name in RANKS and text.isdigit()
        },
        "parent": parent,
        "command": read("/proc/%d/cmdline" % pid, 500).replace(b"\0", b" ").strip(),
        "waits_in": read("/proc/%d/wchan" % pid),
        "state": state(pid, pid),
        "dumps": [],
        "frames": b"",
        "trace": b"",
    }


def _watch_states(found: "list[Process]", pause: "Callable[[float], None]", samples: int) -> None:
    """Sample the threads' states to find the processes that spin.

    A starved thread is still runnable, so its state shows spinning better than its CPU time does.
    """
    running: dict[int, list[list[int]]] = {process["pid"]: [] for process in found}
    for number in range(samples):
        pause(0.011 if number else 0)
        for pid, seen in running.items():
            seen.append([thread for thread in threads(pid) if state(pid, thread) == "R"])
    for process in found:
        seen = running[process["pid"]]
        process["spinning"] = sum(map(bool, seen)) >= _SPINNING_SHARE * samples
        every = [thread for sample in seen for thread in sample]
        busy = [thread for thread in sorted(set(every)) if every.count(thread) >= samples / 6]
        process["busy"] = busy if process["spinning"] else []


def _trace(found: "list[Process]", tracer: "list[str]", records: str, numbered: bool) -> None:
    end = time.monotonic() + _TRACING_SECONDS
    width = len(os.sched_getaffinity(0))
    pythons = list(filter(runs_python, found))
    pythons.sort(key=lambda process: not process["spinning"])
    for start in range(0, len(pythons), width):
        jobs = []
        for process in pythons[start : start + width]:
            path = os.path.join(os.path.dirname(records), "%d.trace" % process["pid"])
            with open(path, "wb") as file:
                command = [*tracer, str(process["pid"]), "native"]
                if numbered:
                    command.append("number")
                try:
                    job = subprocess.Popen(
                        command, stdin=subprocess.DEVNULL, stdout=file, stderr=file
                    )
                except OSError as error:
                    process["trace"] = str(error).encode()
                    continue
            jobs.append((process, path, job))
        for process, path, job in jobs:
            try:
                job.wait(max(0.0, end - time.monotonic()))
            except subprocess.TimeoutExpired:
                job.kill()
            process["trace"] = read(path, 2**18) or b"the tracer ran out of time"
        if time.monotonic() > end:
            return


def _handles(pid: int, number: int) -> bool:
    return _in_mask(pid, b"SigCgt:", number)


def _in_mask(thread: int, mask: bytes, number: int) -> bool:
    return bool(field("/proc/%d/status" % thread, mask, 16) >> (number - 1) & 1)


def _dump(process: "Process", output: Output, records: str, once: bool) -> None:
    """Ask the hook for stacks several times: only what they share says where a loop is."""
    pid = process["pid"]
    if not _handles(pid, DUMP_SIGNAL):
        return
    dumps, frames = (os.path.join(records, "%d.%s" % (pid, kind)) for kind in ("dump", "frames"))
    # A signal sent to a thread's id goes to that thread, which the dump then calls "current".
    targets = process["busy"] or [pid]
    wanted = 1 if once else _SPINNING_DUMPS if process["spinning"] else _SLEEPING_DUMPS
    for number in range(wanted):
        target = targets[number % len(targets)]
        text = _ask(target, DUMP_SIGNAL, dumps, output, 0.5)
        if not text:
            break
        process["dumps"].append((target, text))
        if not number and not once and _handles(pid, FRAMES_SIGNAL):
            send(pid, FRAMES_SIGNAL)
        output.pause(0 if once else 0.017 if process["spinning"] else 0.005)
    if os.path.exists(frames):
        _ask(pid, FRAMES_SIGNAL, frames, output, 0.3)
        process["frames"] = read(frames, 2**18)
        os.unlink(frames)
    send(pid, signal.SIGSTOP)
    if process["dumps"]:
        os.unlink(dumps)


def _ask(target: int, number: int, path: str, output: Output, patience: float) -> bytes:
    """Send a signal, and return what is then added to the file, once it has stopped growing."""
    before = size = len(read(path))
    send(target, number)
    send(target, signal.SIGCONT)
    start = time.monotonic()
    while True:
        output.pause(0.002)
        # A signal is blocked while its handler runs, which may have been paused halfway.
        writing = _in_mask(target, b"SigBlk:", number)
        text = read(path)
        if before < len(text) == size and text.endswith(b"\n") and not writing:
            return text[before : before + 2**17]
        size = len(text)
        # On a busy machine the thread may only be waiting for its turn.
        starved = state(target, target) == "R"
        if time.monotonic() - start > patience * (4 if starved else 1):
            return b""
