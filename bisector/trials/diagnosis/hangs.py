"""Find where a hang is, among every thread of every process."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bisector.backends.base import text
from bisector.outcomes import Signature
from bisector.text import one_line
from bisector.trials.diagnosis import threads
from bisector.trials.diagnosis.signatures import Code, cell_of, path_of
from bisector.trials.diagnosis.threads import Process, native_frames, steady_threads

_SYSCALL_STUB = re.compile(r"syscall|\?|^$")


def sign_hang(processes: Sequence[Process], code: Code) -> Signature:
    suspects = [s for process in processes for s in threads.suspects(process, code) if s.frames]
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
        [
            frame
            for process in processes[:1]
            for t in steady_threads(process)[-1:]
            for frame in t.frames
        ]
    )
    title = one_line(f"hang in {place} ({state}){cell}")
    signature = Signature(title, "hang", place, state + cell, path_of(frames))
    # A loop moves among its own lines, so only those that called it are steady.
    calls = code.calls(frames[:-1] if spinning else frames)
    return replace(signature, owner=code.owner(frames[-1]) if frames else "", calls=calls)


def _native_place(process: Process) -> str:
    if names := [name for name in native_frames(process) if not _SYSCALL_STUB.search(name)]:
        return re.sub(r"^_*(?:GI_+)?(?:libc_)?|@.*", "", names[-1])
    return text(process["command"]).split()[0].rpartition("/")[2]
