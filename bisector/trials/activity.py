"""Watch a running job through /proc, to tell one that is stuck from one that is at work."""

import struct
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum

from bisector.supervisor import processes
from bisector.trials.diagnosis.signatures import Code
from bisector.trials.diagnosis.threads import Process, samples, suspects

WATCHED_SECONDS = 1.5
# A thread whose sleep ends within this time is only between two steps.
_SHORT_SLEEP = 30.0
_ABSOLUTE = 1  # the flag of clock_nanosleep


class State(Enum):
    STUCK = "stuck"  # it sleeps, and nothing wakes it
    SPINNING = "spinning"  # it stays at one line, in silence
    ACTIVE = "active"  # it wakes or moves, which a loop that never ends does too
    WORKING = "working"  # it moves, and writes or starts processes


@dataclass(frozen=True)
class Activity:
    """Holds what the threads did while they were watched, by their ids."""

    woke: Collection[int]  # or are about to
    wrote: Collection[int]
    started_processes: bool


def has_ended(pid: int) -> bool:
    return all(processes.state(pid, thread) in ("", "Z", "X") for thread in processes.threads(pid))


def watch(roots: Sequence[int], ignored: Collection[int]) -> Activity:
    """Watch processes and their descendants. A tracer would wake them, so none may be at work."""
    family, end = _family(roots, ignored), time.monotonic() + WATCHED_SECONDS
    before, started = _counts(family), False
    while time.monotonic() < end and not all(map(has_ended, roots)):
        time.sleep(0.1)
        started = started or not _family(roots, ignored) <= family
    after = _counts(family)
    woke = {
        thread
        for thread, (owner, wakes, _) in after.items()
        if thread not in before or wakes > before[thread][1] or _wakes_soon(owner, thread)
    }
    wrote = {t for t, (_, _, written) in after.items() if written > before.get(t, (0, 0, 0))[2]}
    return Activity(woke, wrote, started)


def state_of(found: Sequence[Process], code: Code, activity: Activity) -> State:
    """Judge by the processes that a hang would be blamed on. A launcher polls in any case."""
    threads = [(p, suspect) for p in found for suspect in suspects(p, code)]
    # A library's helper threads wake and write in every run.
    threads = [(p, s) for p, s in threads if s.spinning or s.in_case or s.main]
    best = max((s.rank for _, s in threads if s.frames), default=None)
    leads = [(p, s) for p, s in threads if s.frames and s.rank == best and not s.waiting]
    blamed = [process for process, _ in leads] or found
    own = {process["pid"] for process in blamed} | {s.id for p, s in threads if p in blamed}
    every = {process["pid"] for process in found} | {suspect.id for _, suspect in threads}
    produces = activity.started_processes or not every.isdisjoint(activity.wrote)
    spinning = [process for process in blamed if process["spinning"]]
    lead_woke = not ({suspect.id for _, suspect in leads} or own).isdisjoint(activity.woke)
    if produces and (spinning or lead_woke):
        return State.WORKING
    if spinning:
        return State.ACTIVE if any(map(_moves, spinning)) else State.SPINNING
    return State.ACTIVE if produces or not own.isdisjoint(activity.woke) else State.STUCK


def _moves(process: Process) -> bool:
    return len({frozenset((t.id, t.frames) for t in sample) for sample in samples(process)}) > 1


def _family(roots: Sequence[int], ignored: Collection[int]) -> set[int]:
    return set(roots).union(*map(processes.descendants, roots)).difference(ignored)


def _counts(family: Collection[int]) -> dict[int, tuple[int, int, int]]:
    """Return each thread's process, how often it went to sleep, and the bytes that it wrote."""
    return {
        thread: (
            pid,
            processes.field(f"/proc/{pid}/task/{thread}/status", b"voluntary_ctxt_switches:"),
            processes.field(f"/proc/{pid}/task/{thread}/io", b"wchar:"),
        )
        for pid in family
        for thread in processes.threads(pid)
    }


def _wakes_soon(pid: int, thread: int) -> bool:
    """Say whether a thread is in a short clock_nanosleep, whose arguments say when it ends."""
    task = f"/proc/{pid}/task/{thread}"
    if b"nanosleep" not in processes.read(f"{task}/wchan"):
        return False
    with suppress(OSError, ValueError, OverflowError, struct.error):
        words = processes.read(f"{task}/syscall").split()[1:4]
        clock, flags, address = (int(word, 16) for word in words)
        with open(f"{task}/mem", "rb", buffering=0) as memory:
            memory.seek(address)
            [seconds] = struct.unpack("q", memory.read(8))
        return bool(
            seconds - (time.clock_gettime(clock) if flags & _ABSOLUTE else 0) < _SHORT_SLEEP
        )
    return False
