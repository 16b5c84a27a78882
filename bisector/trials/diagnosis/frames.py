"""Read stacks from the text that faulthandler, pystack and tracebacks print."""

import re
from dataclasses import dataclass
from typing import NamedTuple


class Frame(NamedTuple):
    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Thread:
    id: int
    frames: tuple[Frame, ...]  # outermost first
    current: bool = False  # the one that took the signal
    native: tuple[str, ...] = ()


_FRAME = re.compile(r'File "(.*)", line (\d+|\?+),? in (\S+)')
# The files of pytest itself, and of the library that calls its hooks.
TEST_RUNNER = r"-packages/(?:_?pytest|pluggy)/|/bin/py\.?test\b"
_DUMPED_THREAD = re.compile(r"(?m)^(Current thread|Thread|Stack) (?:0x([0-9a-f]+))?.*first\):$")
_TRACED_THREAD = re.compile(r"(?m)^(?:Traceback|The frame stack) for thread (\d+).*$")
_STANDARD_LIBRARY = re.compile(r"/lib/python3\.\d+/(?!\w+-packages/)|/_bisector/")
_FATAL = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
}


def frames_in(text: str) -> list[Frame]:
    found = _FRAME.findall(text)
    return [Frame(file, int(line) if line.isdigit() else 0, name) for file, line, name in found]


def dumped_threads(dump: str) -> list[Thread]:
    """Parse the output of faulthandler, which prints the main thread last."""
    parts = _DUMPED_THREAD.split(dump)[1:]
    return [
        Thread(int(number or "0", 16), tuple(reversed(frames_in(body))), kind != "Thread")
        for kind, number, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]


def traced_threads(trace: str) -> list[Thread]:
    """Parse the output of pystack."""
    parts = _TRACED_THREAD.split(trace)[1:]
    threads = []
    for number, body in zip(parts[::2], parts[1::2], strict=True):
        python = frames_in("\n".join(re.findall(r"\(Python\) (.*)", body)))
        native = frames_in("\n".join(re.findall(r"\(C\) (.*)", body)))
        threads.append(Thread(int(number), tuple(python), native=tuple(f.function for f in native)))
    return threads


def fatal_signal(dump: str) -> str | None:
    found = re.search(r"Fatal Python error: (.*)", dump)
    return _FATAL.get(found[1].strip(), "SIGABRT") if found else None


def last_traceback(text: str) -> tuple[list[Frame], str, str] | None:
    """Return the frames, type and message of the last traceback in a text."""
    _, marker, rest = text.rpartition("(most recent call last):")
    if not marker or not (found := re.search(r"(?m)^(?:[\w.]+\.)?([A-Za-z_]\w*)(?::\s|:?$)", rest)):
        return None
    return frames_in(rest[: found.start()]), found[1], rest[found.end() :]


def without_test_runner(frames: list[Frame]) -> list[Frame]:
    """Leave out the frames by which pytest reached the test. If it failed by itself, keep all."""
    is_runner = [bool(re.search(TEST_RUNNER, frame.file)) for frame in frames]
    if not any(is_runner):
        return frames
    later = range(is_runner.index(True), len(frames))
    own = (i for i in later if not is_runner[i] and not frames[i].file.startswith("<frozen "))
    first = next((i for i in own if not _STANDARD_LIBRARY.search(frames[i].file)), 0)
    return frames[first:]


def format_frames(frames: "list[Frame] | tuple[Frame, ...]") -> str:
    return "".join(f'  File "{f.file}", line {f.line}, in {f.function}\n' for f in frames)
