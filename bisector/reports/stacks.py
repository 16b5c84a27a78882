"""Shorten a stack to a few lines for a summary. `show` and the HTML report have all of it."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from bisector.reports.inert import few_lines
from bisector.text import count, one_line
from bisector.trials.diagnosis.frames import TEST_RUNNER

_OUR_FOLDERS = re.compile(
    r'(?<=File ")/[^"\n]*/(?:(?:site|dist)-packages|lib/python3\.\d+|bisector-\w+/case)/'
)
_PYTEST_FRAMES = re.compile(rf'(?m)(?:^  File "[^"\n]*(?:{TEST_RUNNER})[^"\n]*", .*\n){{3,}}')
_PROCESS = re.compile(r"(?m)^(?=Process \d+ \(|Earlier, in process )")
_PYTHON_THREAD = re.compile(r"(?m)^(\w.*\(most recent call last\):)\n((?:  File .*\n?)*)")
_NATIVE_THREAD = re.compile(
    r"(?m)^(?:Traceback|The frame stack) for thread (\d+)(?: \((.*?)\))?"
    r".*?(?: \[(\d+) such threads\])?$"
)
_NATIVE_FRAME = re.compile(r'\(C\) File ".*?", line \d+, in (.*) \((.*)\)$', re.M)
_PLUMBING = re.compile(r'File "(?:<frozen |.*/lib/python3\.\d+/(?!\w+-packages/)|.*/_bisector/)')
_INTERPRETER = re.compile(r"_?Py|cfunction_|method_|slot_tp|\?\?\?")
_INNERMOST = 5


def readable(stack: str) -> str:
    """Shorten the paths in a stack, and fold each run of pytest's own frames into one line."""
    return _OUR_FOLDERS.sub("", _PYTEST_FRAMES.sub("  [frames of pytest]\n", stack))


def brief_stack(stack: str, lines: int | None = None) -> str:
    """Return a stack in at most so many lines. With no limit, only repeated stacks are left out."""
    lead, *processes = _PROCESS.split(stack)
    if not any(process.startswith("Process ") for process in processes):
        return few_lines(readable(stack).strip(), lines or 10**6)
    shown, seen = lead.strip().splitlines(), dict[str, str]()
    room = lines and max(lines, len(shown) + 8)
    blocks = [b for process in processes for b in _blocks(process, seen, room and room // 2)]
    while blocks and (not room or len(shown) + len(blocks[0]) <= room or len(shown) < room // 2):
        if not lines and shown and blocks[0][0].startswith("Process "):
            shown.append("")
        shown += blocks.pop(0)
    if blocks:
        shown.append("[... more threads and processes left out ...]")
    return few_lines(readable("\n".join(shown)), len(shown))


def _blocks(process: str, seen: dict[str, str], depth: int | None) -> Iterator[list[str]]:
    """Yield groups of lines to show whole or not at all. `seen` has the processes shown so far."""
    if not process.startswith("Process "):
        yield few_lines(process.strip(), depth or 24).splitlines()
        return
    python, _, trace = process.partition("With native frames:\n")
    head, threads = python.partition("\n")[0], _PYTHON_THREAD.findall(python)
    stacks = [(title, frames.splitlines()) for title, frames in threads if frames]
    key, pid = "".join(frames for _, frames in threads), head.split()[1]
    if key and seen.setdefault(key, pid) != pid:
        yield [head, f"  The same stacks as process {seen[key]}."] if not depth else [head]
        return
    parts = _NATIVE_THREAD.split(trace)[1:]
    natives = list(zip(parts[::4], parts[1::4], parts[3::4], strict=True))
    sizes = {number: int(size or 1) for number, size in zip(parts[::4], parts[2::4], strict=True)}
    # Old results hold only the tracer's stacks, where a process gave none of its own.
    stacks = stacks or [
        (f"Thread {number} (most recent call last):", [f"  {frame}" for frame in frames])
        for number, _, body in natives
        if (frames := re.findall(r"\(Python\) (File .*)", body))
    ]
    lines = [head]
    for title, frames in stacks:
        own = [body for *_, body in natives if frames[-1].strip() in body.rpartition("(Python)")[2]]
        yield [*lines, title, *_folded(frames, depth), *_innermost(own[0] if own else "")]
        lines = []
    bare = [each for each in natives if "(Python)" not in each[2]]
    for body in [body for number, _, body in bare if number == pid]:
        yield [*lines, *_innermost(body)]
        lines = []
    others = Counter[tuple[str, tuple[str, ...]]]()
    for number, name, body in bare:
        if number != pid:
            others[name, tuple(_innermost(body, 3)[1:])] += sizes[number]
    if not depth:
        for (name, innermost), times in others.items():
            yield [*lines, f"{count(times, 'native thread')} ({name}):", *innermost]
            lines = []
        lines += re.findall(r"(?m)^Native frames are missing.*", python)
    if lines:
        yield lines


def _folded(frames: list[str], depth: int | None) -> list[str]:
    """Fold the frames of the standard library and of pytest, but for the innermost frame."""
    frames = [*(frame for frame in frames[:-1] if not re.search(TEST_RUNNER, frame)), frames[-1]]
    kept: list[str] = []
    for plumbing, group in groupby(frames[:-1], lambda frame: bool(_PLUMBING.search(frame))):
        run = list(group)
        if plumbing and len(run) > 1:
            kept.append(f"  [{len(run)} frames of the standard library]")
        else:
            kept += run
    kept += frames[-1:]
    if depth and len(kept) > depth:
        return [f"  [{len(kept) - depth + 1} outer frames]", *kept[1 - depth :]]
    return kept


def _innermost(thread: str, most: int = _INNERMOST) -> list[str]:
    """Return lines for the native frames that the thread has called from its Python frames."""
    frames = _NATIVE_FRAME.findall(thread.rpartition("(Python) File")[2])
    frames = [frame for frame in frames if not _INTERPRETER.match(frame[0])] or frames
    # The C library's own layers would crowd out whoever called it.
    inside = [
        at
        for at, (_, library) in enumerate(frames)
        if not re.search(r"/lib(?:c|pthread)[.-]", library)
    ]
    last = (
        inside[-1] + 2
        if inside and len(frames) > most and "_start" not in frames[inside[-1]][0]
        else len(frames)
    )
    shown = [f"  {one_line(n, 60)} ({lib.rpartition('/')[2]})" for n, lib in frames[:last][-most:]]
    return ["Innermost native frames:", *shown] if shown else []
