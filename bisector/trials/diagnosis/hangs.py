"""Finding where a hang is, among every thread of every process."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from bisector.backends.base import text
from bisector.model import Signature
from bisector.text import one_line
from bisector.trials.diagnosis.frames import (
    Frame,
    Thread,
    dumped_threads,
    format_frames,
    traced_threads,
)
from bisector.trials.diagnosis.signatures import Code, cell_of, path_of

Process = dict[str, Any]
_WAITS_FOR_OTHERS = re.compile(r"/(?:multiprocessing/|concurrent/|subprocess\.py)")
_SYSCALL_STUB = re.compile(r"syscall|\?|^$")


@dataclass(frozen=True)
class _Suspect:
    frames: list[Frame]  # outside the standard library
    spinning: bool
    in_case: bool
    waiting: bool  # for another thread or process, which is then the better suspect
    main: bool

    @property
    def rank(self) -> tuple[bool, ...]:
        return self.spinning, not self.waiting, self.in_case, self.main


def sign_hang(processes: Sequence[Process], code: Code) -> Signature:
    suspects = [s for process in processes for s in _suspects(process, code) if s.frames]
    # A library's helper threads idle in every run. They matter only if nothing else is left.
    suspects = [s for s in suspects if s.spinning or s.in_case or s.main] or suspects
    if suspects:
        best = max(suspect.rank for suspect in suspects)
        tied = sorted((s.frames for s in suspects if s.rank == best), key=lambda f: f[-1].function)
        places = list(dict.fromkeys(frames[-1].function for frames in tied))
        place, frames, spinning = ", ".join(places[:3]), tied[0], best[0]
    elif processes:
        process = max(reversed(processes), key=lambda process: process["spinning"])
        place, frames, spinning = _native_place(process), [], process["spinning"]
    else:
        return Signature("hang", "hang")
    state = "spinning" if spinning else "sleeping"
    cell = cell_of(
        [frame for process in processes[:1] for t in _threads(process)[-1:] for frame in t.frames]
    )
    title = one_line(f"hang in {place} ({state}){cell}")
    signature = Signature(title, "hang", place, state + cell, path_of(frames))
    # A loop moves among its own lines, so only those that called it are steady.
    calls = code.calls(frames[:-1] if spinning else frames)
    return replace(signature, owner=code.owner(frames[-1]) if frames else "", calls=calls)


def _suspects(process: Process, code: Code) -> Iterator[_Suspect]:
    lasting, tasks = _hook_frames(process)
    threads = _threads(process)
    for thread in threads:
        main, spinning = thread is threads[-1], process["spinning"] and thread.current
        frames = list(thread.frames)
        if spinning and (kept := lasting.get(thread.id)):
            frames = [Frame(*place) for place in kept]
        # A forked worker still carries the frames of its parent, which it is not running.
        starts = [
            i for i, f in enumerate(frames) if f.function == "_bootstrap" and "multiproc" in f.file
        ]
        frames = frames[starts[-1] :] if starts else frames
        own = code.own(frames)
        below = frames[frames.index(own[-1]) + 1 :] if own else frames
        if main and not spinning and any("/asyncio/" in frame.file for frame in below):
            waits = [
                mine for task in tasks if (mine := code.own([Frame(*place) for place in task]))
            ]
            for mine in waits:
                yield _Suspect(mine, False, any(map(code.is_case, mine)), False, True)
            if waits:
                continue
        waiting = main and b"do_wait" in process["waits_in"]
        waiting = waiting or any(
            _WAITS_FOR_OTHERS.search(frame.file) or frame.function in ("join", "_shutdown")
            for frame in below
        )
        yield _Suspect(own, spinning, any(map(code.is_case, own)), waiting, main)


def _hook_frames(process: Process) -> tuple[dict[int, list[Any]], list[list[Any]]]:
    """The calls that lasted from the first look to the last, and where asyncio's tasks wait."""
    lines = text(process["frames"]).splitlines()
    with suppress(ValueError, SyntaxError, IndexError):
        last = ast.literal_eval(lines[-1])
        return last["lasting"] if len(lines) > 1 else {}, last["tasks"]
    return {}, []


def _threads(process: Process) -> list[Thread]:
    """Each with the frames that all samples share, and the main one last."""
    samples = [threads for _, dump in process["dumps"] if (threads := dumped_threads(text(dump)))]
    if not samples:
        traced = sorted(
            traced_threads(text(process["trace"])), key=lambda t: t.id == process["pid"]
        )
        return [Thread(t.id, t.frames, t.id in process["busy"]) for t in traced]
    threads = []
    for first in samples[0]:
        same = [thread for sample in samples for thread in sample if thread.id == first.id]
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


def _native_place(process: Process) -> str:
    for thread in traced_threads(text(process["trace"])):
        names = [name for name in thread.native if not _SYSCALL_STUB.search(name)]
        if thread.id == process["pid"] and names:
            return re.sub(r"^_*(?:GI_+)?(?:libc_)?|@.*", "", names[-1])
    return text(process["command"]).split()[0].rpartition("/")[2]


def describe_processes(processes: Sequence[Process]) -> str:
    return "\n".join(map(_describe, processes))


def _describe(process: Process) -> str:
    state = "spinning" if process["spinning"] else "sleeping"
    parts = [f"Process {process['pid']} ({state}): {one_line(text(process['command']))}\n"]
    threads = dumped_threads(text(process["dumps"][0][1])) if process["dumps"] else []
    for thread in reversed(threads):
        name = "Main thread" if thread is threads[-1] else f"Thread {thread.id:#x}"
        parts.append(f"{name} (most recent call last):\n{format_frames(thread.frames)}")
    for task in _hook_frames(process)[1]:
        frames = [Frame(*place) for place in task]
        parts.append(f"Waiting task (most recent call last):\n{format_frames(frames)}")
    trace = text(process["trace"]).strip()
    if traced_threads(trace):
        parts.append(f"With native frames:\n{trace}\n")
    elif threads or trace:
        cause = one_line(trace[-400:]) or "no tracer could be had"
        parts.append(f"Native frames are missing: {cause}\n")
    return "".join(parts)
