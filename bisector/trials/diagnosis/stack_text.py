"""Write a hang's stacks as text: what differs among its processes, then each, likeliest first."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from bisector.backends.base import text
from bisector.text import names as listed
from bisector.text import one_line
from bisector.trials.diagnosis import peers
from bisector.trials.diagnosis.frames import Frame, format_frames, traced_threads
from bisector.trials.diagnosis.signatures import Code
from bisector.trials.diagnosis.threads import (
    Process,
    hook_frames,
    native_frames,
    on_its_host,
    reports,
    samples,
    suspects,
)

_EXITING = re.compile(r"Py_Finalize(?:Ex)?|Py_Exit|__run_exit_handlers|(?:__GI_)?exit")
_TRACED_HEADING = re.compile(r"(?m)^((?:Traceback|The frame stack) for thread (\d+).*)$")


def describe_processes(
    processes: Sequence[Process], code: Code, gpu_lines: Sequence[str] = ()
) -> str:
    names = peers.names_of(processes)
    compared = peers.compare(processes, code, names)
    odd = [pid for each in compared for pid in each.odd]

    def interest(process: Process) -> tuple[object, ...]:
        ranks = [suspect.rank for suspect in suspects(process, code) if suspect.frames]
        spinning, active, *rest = max(ranks, default=(process["spinning"], False, False, False))
        # Ranks that wait for a late one may spin, so being the odd one counts for more.
        return active and process["pid"] in odd[:1], spinning, active, rest, process["pid"] in odd

    ordered = sorted(processes, key=interest, reverse=True)
    lead = [each.sentence for each in sorted(compared, key=lambda each: not each.odd)[:4]]
    lead += [
        f"process {on_its_host(process['pid'])} hangs at exit, after its program's last line"
        for process in ordered
        if _is_exiting(process)
    ][:1]
    parts = ["".join(f"{line}\n" for line in (*lead, *gpu_lines))]
    return "\n".join(filter(None, [*parts, *(_describe(p, code, names) for p in ordered)]))


def _is_exiting(process: Process) -> bool:
    main = [sample[-1].frames for sample in samples(process)[:1]]
    joining = any(frames and frames[0].function == "_shutdown" for frames in main)
    return joining or any(map(_EXITING.fullmatch, native_frames(process)))


def _threads_title(ids: Sequence[str]) -> str:
    if len(ids) == 1:
        return f"Thread {ids[0]}"
    return f"{len(ids)} threads with the same stack: {listed(ids, 3)}"


def _without_repeats(trace: str, main: int) -> str:
    """Keep one of the tracer's threads that have the same frames, and count them in its heading."""
    lead, *parts = _TRACED_HEADING.split(trace)
    alike: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for heading, number, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        alike[int(number) == main, body.rstrip()].append(heading)
    blocks = [
        headings[0] + (f" [{len(headings)} such threads]" if headings[1:] else "") + body
        for (_, body), headings in alike.items()
    ]
    return lead + "\n\n".join(blocks)


def _describe(process: Process, code: Code, names: Mapping[int, peers.Name]) -> str:
    pid, state = on_its_host(process["pid"]), "spinning" if process["spinning"] else "sleeping"
    state = {"T": "stopped", "D": "in an uninterruptible wait"}.get(process.get("state", ""), state)
    name = "{} {}, ".format(*names[process["pid"]]) if process["pid"] in names else ""
    name += f"on {process['host']}, " if "host" in process else ""
    parts = [f"Process {pid} ({name}{state}): {one_line(text(process['command']))}\n"]
    threads = next(iter(samples(process)), [])
    number = "{:#x}" if process["dumps"] else "{}"
    alike: dict[tuple[Frame, ...], list[str]] = defaultdict(list)
    for thread in reversed(threads[:-1]):
        alike[thread.frames].append(number.format(thread.id))
    tasks = Counter(tuple(Frame(*at) for at in task) for task in hook_frames(process)[1])
    stacks = [
        *(("Main thread", main.frames) for main in threads[-1:] if main.frames),
        *((_threads_title(ids), frames) for frames, ids in alike.items() if frames),
        *((f"{n} waiting tasks" if n > 1 else "Waiting task", task) for task, n in tasks.items()),
    ]
    if likely := [suspect for suspect in suspects(process, code) if suspect.frames]:
        place = max(likely, key=lambda suspect: suspect.rank).frames[-1]
        stacks.sort(
            key=lambda s: (place.file, place.function) not in {(f.file, f.function) for f in s[1]}
        )
    parts += [
        f"{title} (most recent call last):\n{format_frames(frames)}" for title, frames in stacks
    ]
    trace = reports(process)[0].strip()
    if any(thread.native for thread in traced_threads(trace)):
        parts.append(f"With native frames:\n{_without_repeats(trace, pid)}\n")
    elif threads or trace:
        refusals = [r for r in reports(process) if r.strip() and not traced_threads(r)]
        cause = next((one_line(r[-400:]) for r in refusals if "Known as" not in r), None)
        parts.append(f"Native frames are missing: {cause or 'they were not taken'}\n")
    return "".join(parts)
