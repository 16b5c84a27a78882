"""Note which of the case's own lines run, and which switches its libraries ask for.

Tracing slows a case and changes its timing, so only a trial that sets BISECTOR_WATCH has this. That
variable lists the case's files, one to a line.
"""

import atexit
import linecache
import os
import re
import sys
import threading

from .hook import note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_MOST_NOTES = 50000
_NOTEBOOK_CELL = "<ipython-input-"
_LINES_READ = 6  # from the one that asks for a variable
_COMPARISON = re.compile(r"""(?:[=!]=|\bin\b)\s*[(\[{]?((?:\s*["'][\w.:-]{1,24}["']\s*,?)+)""")


class _Tracer:
    """Notes each line when it first runs, and again when it raises or recovers."""

    def __init__(self, files: "list[str]") -> None:
        self._files = files
        self._names: dict[str, str] = {}
        self._states: dict[tuple[str, int], str] = {}
        self._notes = 0

    def __call__(self, frame: "FrameType", event: str, argument: "Any") -> "Any":
        file = frame.f_code.co_filename
        if file not in self._names:
            self._names[file] = self._name(file)
        if file == "<string>" and frame.f_globals.get("__name__") != "__main__":
            return None
        return self._step if self._names[file] else None

    def _name(self, file: str) -> str:
        if file.startswith(_NOTEBOOK_CELL):
            return file
        if "-packages/" in file:
            return ""
        own = "/" + os.path.normpath(file)
        fitting = (n for n in self._files if own.endswith("/" + n) or ("/" + n).endswith(own))
        return next(fitting, "")

    def _step(self, frame: "FrameType", event: str, argument: "Any") -> "Any":
        if event == "line":
            state = "ran"
        elif event == "exception" and not issubclass(argument[0], (StopIteration, GeneratorExit)):
            state = argument[0].__name__
        else:
            return self._step
        place = self._names[frame.f_code.co_filename], frame.f_lineno or 0
        known = self._states.get(place)
        if known != state and (not known or self._notes < _MOST_NOTES):
            self._states[place] = state
            self._notes += 1
            note("watched", "line %s %d %s" % (state, place[1], place[0]))
        return self._step

    def check(self) -> None:
        if sys.gettrace() is not self:
            note("watched", "displaced")  # by a debugger, or by a measure of coverage


def _note_switch(name: str, frame: "FrameType | None") -> bool:
    """Note a variable with its default and what it is compared with, if a library asks for it."""
    default = None
    while frame and os.path.basename(frame.f_code.co_filename).startswith(
        ("os.py", "_collections_abc.py", "<frozen os", "<frozen _collections_abc")
    ):
        default = frame.f_locals.get("default", default)
        frame = frame.f_back
    if not frame or "-packages/" not in frame.f_code.co_filename:
        return False
    first = (frame.f_lineno or 1) - 1
    lines = linecache.getlines(frame.f_code.co_filename)[first : first + _LINES_READ]
    compared = re.findall(r"[\w.:-]+", " ".join(_COMPARISON.findall("".join(lines))))
    is_plain = isinstance(default, (str, int)) and re.fullmatch(r"[\w.:-]{1,24}", str(default))
    shown = str(default) if is_plain else "?" if default else ""
    note("watched", "switch %s=%s %s" % (name, shown, " ".join(compared[:12])))
    return True


def install(variables: "Any") -> None:
    """Start watching. `variables` is the class of the dictionary behind `os.environ`."""
    missing, noted = variables.__missing__, set()

    def noting(self: object, name: bytes) -> "Any":
        if name not in noted and _note_switch(name.decode("utf-8", "replace"), sys._getframe(1)):
            noted.add(name)
        return missing(self, name)

    variables.__missing__ = noting
    tracer = _Tracer(os.environ["BISECTOR_WATCH"].splitlines())
    atexit.register(tracer.check)
    threading.settrace(tracer)
    sys.settrace(tracer)
