"""Read one process's threads from its samples, and find those that a hang may be in."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bisector.backends.base import text
from bisector.trials.diagnosis.frames import Frame, Thread, dumped_threads, traced_threads
from bisector.trials.diagnosis.signatures import Code

Process = dict[str, Any]
_WAITS_FOR_OTHERS = re.compile(r"/(?:multiprocessing/|concurrent/|subprocess\.py)")
_PID_LIMIT = 2**22  # the kernel's


def numbered(process: Process, task: int, host: str) -> Process:
    """Return a process of a job on several hosts, with ids that no other task's process has."""
    ids = {key: process[key] + task * _PID_LIMIT for key in ("pid", "parent")}
    return process | ids | {"host": host}


def on_its_host(pid: int) -> int:
    """Return the id that a process has on its own host."""
    return pid % _PID_LIMIT


@dataclass(frozen=True)
class StuckThread:
    frames: list[Frame]  # outside the standard library
    spinning: bool
    in_case: bool
    waiting: bool  # for another thread or process, which is then the better suspect
    main: bool
    id: int

    @property
    def rank(self) -> tuple[bool, ...]:
        return self.spinning, not self.waiting, self.in_case, self.main


def suspects(process: Process, code: Code) -> Iterator[StuckThread]:
    lasting, tasks = hook_frames(process)
    threads = steady_threads(process)
    for thread in threads:
        main, spinning = thread is threads[-1], process["spinning"] and thread.current
        frames = list(thread.frames)
        if spinning and (kept := lasting.get(thread.id)):
            frames = [Frame(*place) for place in kept]
        frames = since_fork(frames)
        own = code.own(frames)
        below = frames[frames.index(own[-1]) + 1 :] if own else frames
        if main and not spinning and any("/asyncio/" in frame.file for frame in below):
            waits = [
                mine for task in tasks if (mine := code.own([Frame(*place) for place in task]))
            ]
            for mine in waits:
                yield StuckThread(mine, False, any(map(code.is_case, mine)), False, True, thread.id)
            if waits:
                continue
        waiting = main and b"do_wait" in process["waits_in"]
        waiting = waiting or any(
            _WAITS_FOR_OTHERS.search(frame.file) or frame.function in ("join", "_shutdown")
            for frame in below
        )
        yield StuckThread(own, spinning, any(map(code.is_case, own)), waiting, main, thread.id)


def since_fork(frames: list[Frame]) -> list[Frame]:
    """Drop the frames that a forked worker inherited from its parent, and is not running."""
    starts = [
        i for i, f in enumerate(frames) if f.function == "_bootstrap" and "multiproc" in f.file
    ]
    return frames[starts[-1] :] if starts else frames


def hook_frames(process: Process) -> tuple[dict[int, list[Any]], list[list[Any]]]:
    """Return the calls that lasted from first sample to last, and where asyncio's tasks wait."""
    lines = text(process["frames"]).splitlines()
    with suppress(ValueError, SyntaxError, IndexError):
        last = ast.literal_eval(lines[-1])
        return last["lasting"] if len(lines) > 1 else {}, last["tasks"]
    return {}, []


def reports(process: Process) -> list[str]:
    """Return the tracer's reports, starting with the one that has native frames."""
    return sorted(text(process.get("trace", b"")).split("\f"), key=lambda r: "(C) File" not in r)


def samples(process: Process) -> list[list[Thread]]:
    """Return the threads of each sample, with the main thread last."""
    dumped = [threads for _, dump in process["dumps"] if (threads := dumped_threads(text(dump)))]
    return dumped or [
        [
            Thread(t.id, t.frames, t.id in process["busy"])
            for t in sorted(threads, key=lambda t: t.id == on_its_host(process["pid"]))
        ]
        for report in reports(process)
        if (threads := traced_threads(report))
    ]


def steady_threads(process: Process) -> list[Thread]:
    """Return each thread with the frames that all its samples share, the main thread last."""
    taken, threads = samples(process), []
    if not taken:
        return []
    for first in taken[0]:
        same = [thread for sample in taken for thread in sample if thread.id == first.id]
        # A dump that was cut off lacks its outermost frames, and would share none with the rest.
        [(root, _)] = Counter(map(_root, same)).most_common(1)
        shared = []
        for level in zip(*(t.frames for t in same if _root(t) == root), strict=False):
            if len({(frame.file, frame.function) for frame in level}) > 1:
                break
            shared.append(level[0])
        threads.append(Thread(first.id, tuple(shared), any(thread.current for thread in same)))
    return threads


def _root(thread: Thread) -> tuple[str, str] | None:
    return (thread.frames[0].file, thread.frames[0].function) if thread.frames else None


def native_frames(process: Process) -> tuple[str, ...]:
    """Return the main thread's native functions, outermost first."""
    threads = traced_threads(reports(process)[0])
    return next(
        (thread.native for thread in threads if thread.id == on_its_host(process["pid"])), ()
    )
