"""Inspect a job that bisector did not start, and leave it running."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace

from bisector.backends.base import text
from bisector.backends.gpus import amd, nvidia
from bisector.backends.gpus.access import visible
from bisector.backends.gpus.devices import DEVICE_FILES, Device
from bisector.backends.gpus.state import kernel_messages, state_query
from bisector.environments.tracer import tracer_command
from bisector.hiding.known import known
from bisector.outcomes import Signature
from bisector.supervisor import gpus, meters, processes, stacks
from bisector.trials.activity import State, has_ended, state_of, watch
from bisector.trials.diagnosis.frames import frames_in
from bisector.trials.diagnosis.gpus import describe_gpus, describe_messages
from bisector.trials.diagnosis.hangs import sign_hang
from bisector.trials.diagnosis.peers import Name, names_of
from bisector.trials.diagnosis.signatures import Code
from bisector.trials.diagnosis.stack_text import describe_processes
from bisector.trials.diagnosis.threads import Process, steady_threads
from bisector.trials.machine import cores

_SPINNING_SAMPLES = 12
# Native frames take seconds a process with a framework loaded. None is begun after this long.
_NATIVE_SECONDS = 3.0
_TRACER_SECONDS = 30.0
_STDLIB = re.compile(r"(.*/lib(?:64)?/python3\.\d+t?)/(?!site-packages/|dist-packages/)")


@dataclass(frozen=True)
class Job:
    processes: list[Process]
    code: Code
    signature: Signature
    stack: str
    names: dict[int, Name]
    gpu_lines: list[str]
    state: State
    refused: list[int] = field(default_factory=list)  # the processes that may not be traced


def inspect(roots: Sequence[int], thorough: bool) -> Job:
    """Take the stacks of some processes and their descendants.

    If `thorough`, a process whose Python stacks repeat another's still gets native frames.
    """
    ours = {os.getpid(), *processes.descendants()}
    activity = watch(roots, ours)
    family: dict[int, int] = {}
    for pid in roots:
        family |= {pid: processes.parent_of(pid), **processes.descendants(pid)}
    found = stacks.observe({p: family[p] for p in family if p not in ours}, time.sleep)
    for process in found:
        _note_secrets(process["pid"])
    holders = {
        vendor: [p["pid"] for p in found if meters.open_devices(p["pid"], files)]
        for vendor, files in DEVICE_FILES.items()
    }
    pythons = list(filter(stacks.runs_python, found))
    with ThreadPoolExecutor(cores() + 1) as pool:
        # Before any process is paused, which would let its GPU fall idle.
        asked = pool.submit(_ask_gpus, holders)
        with suppress(TimeoutError):
            asked.result(2.0)
        list(pool.map(lambda p: _trace(p, _quick_looks(p, len(pythons))), pythons))
        first: dict[object, Process] = {}
        for process in pythons:
            first.setdefault(tuple(t.frames for t in steady_threads(process)[-1:]), process)
        repeats = [process for process in pythons if process not in first.values()]
        end = time.monotonic() + _NATIVE_SECONDS

        def native(process: Process) -> None:
            if thorough or time.monotonic() < end:
                _trace(process, ["native"])

        # Parents come first, and mostly wait for their children.
        list(pool.map(native, [*reversed(first.values()), *repeats]))
    if lasting := [process for process in found if not has_ended(process["pid"])]:
        activity = replace(
            activity, started_processes=activity.started_processes or lasting != found
        )
        found = lasting
    names = names_of(found)
    lines = [line for answer in asked.result() for line in describe_gpus(*answer, names)]
    if any(holders.values()):
        lines += describe_messages(kernel_messages(), "since the machine started")
    job = explained(found, lines, state_of(found, _code(found), activity))
    return replace(job, refused=[p["pid"] for p in found if _is_refused(p)])


def explained(found: list[Process], gpu_lines: list[str], state: State) -> Job:
    """Say where these processes are, which may be those of several machines."""
    code = _code(found)
    stack = describe_processes(found, code, gpu_lines)
    return Job(found, code, sign_hang(found, code), stack, names_of(found), gpu_lines, state)


def variables_of(pid: int) -> dict[str, str]:
    pairs = (
        text(each).partition("=") for each in processes.read(f"/proc/{pid}/environ").split(b"\0")
    )
    return {name: value for name, _, value in pairs}


def _note_secrets(pid: int) -> None:
    """Learn a process's secrets. They are of the shell that started it, which may not be ours."""
    known().note_variables(variables_of(pid))
    known().note_words(text(processes.read(f"/proc/{pid}/cmdline")).split("\0"))


def _ask_gpus(
    holders: dict[str, list[int]],
) -> list[tuple[list[Device], list[bytes | None], list[int]]]:
    answers: list[tuple[list[Device], list[bytes | None], list[int]]] = []
    for vendor, pids in holders.items():
        start = time.monotonic()
        every = (nvidia.find(gpus.PATIENCE) if vendor == "cuda" else amd.find()).devices
        if every:
            seen = [device for pid in pids for device in visible(every, variables_of(pid))[0]]
            devices = [device for device in every if device in seen or not seen]
            answers.append((devices, gpus.sample(state_query(devices), 3), pids))
        elif time.monotonic() - start >= gpus.PATIENCE:
            answers.append(([], [None], pids))
    return answers


def _quick_looks(process: Process, among: int) -> list[str]:
    looks = ["python"] * (_SPINNING_SAMPLES if process["spinning"] else 1)
    if among > 1:
        looks.append("number")
    return looks


def _trace(process: Process, looks: list[str]) -> None:
    """Add the tracer's reports to the process's record. This pauses the process for a moment."""
    pid, tracer = process["pid"], tracer_command()
    if not tracer:
        return
    # In a session of its own, so that Ctrl-C cannot end it while the job is paused.
    job = subprocess.Popen(
        [*tracer, str(pid), *looks],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        # A process that is stuck in a driver cannot be paused, and its tracer would wait for ever.
        process["trace"] += job.communicate(
            timeout=3 if process["state"] == "D" else _TRACER_SECONDS
        )[0]
    except subprocess.TimeoutExpired:
        job.kill()
        process["trace"] += job.communicate()[0] + b"the tracer ran out of time\f"
    if job.returncode and process["state"] != "T":
        processes.send(pid, signal.SIGCONT)


def _is_refused(process: Process) -> bool:
    try:
        os.close(os.open(f"/proc/{process['pid']}/mem", os.O_RDONLY))
    except PermissionError:
        return True
    except OSError:
        return False
    return b"not permitted" in process["trace"] and b"(Python)" not in process["trace"]


def _code(found: list[Process]) -> Code:
    """Classify the frames' files. Any that is neither installed nor Python's own is the user's."""
    files = {frame.file for process in found for frame in frames_in(text(process["trace"]))}
    stdlib = next(
        (known[1] for file in sorted(files) if (known := _STDLIB.match(file))), "/nowhere"
    )
    own = [f for f in files if "-packages/" not in f and not _STDLIB.match(f) and f[:1] != "<"]
    return Code(stdlib, "", {file.removeprefix("/").removeprefix("./"): b"" for file in own})
