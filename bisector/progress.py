"""Lets long work report what it is doing."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from bisector.findings import Evidence, Stage
from bisector.hiding.replace import redact
from bisector.model import Cell
from bisector.outcomes import Outcome, Trial
from bisector.text import duration, one_line, short

_STRIP_WIDTH = 48
_LONGEST_LINE = 2000
_MARKS = "x~o!?."  # when several candidates share a column, the first of these wins
_LEGEND = "o passes, x fails, ~ does both, ! fails differently, ? cannot be tested, . not tried"


class Listener:
    """Receives progress events from any thread. This base class ignores them."""

    @cached_property
    def compiled(self) -> list[str]:
        """Return a list to which a commit is added whenever its build is started."""
        return []

    def __call__(self, line: str) -> None:
        self.note(line)

    def close(self) -> None:
        """Stop reporting. The work has ended, though a thread may not know it yet."""

    def note(self, text: str) -> None:
        """Report something that the user should know."""

    @contextmanager
    def working(self, text: str) -> Iterator[None]:
        """Mark a step that may take a while, such as a build."""
        yield

    def step(self, text: str) -> None:
        """Report a line of progress within a `working` step."""

    def expect(self, trials: int) -> None:
        """Note that this many more trials are planned."""

    def trial(self, cell: Cell, trial: Trial, label: str = "") -> None:
        """Report a trial that has ended. A search may give a better `label` than the cell's own."""

    def search(self, stage: Stage, guess: str) -> None:
        """Report what a search has seen so far, and its best guess."""

    def tally(self, text: str) -> None:
        """Report where work that is no single search stands."""

    def remaining(self, seconds: float | None) -> None:
        """Report about how long the search may yet take, or None if that is unknown."""


class Lines(Listener):
    """Reports each event as a line of text."""

    is_live = False  # steps and the search's state are shown some other way

    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write
        self._lock = threading.RLock()
        self._steps: dict[object, tuple[str, float]] = {}
        self._done = self._expected = 0
        self._strip = self._search = self._title = ""
        self._start = self._latest = time.monotonic()
        self._end: float | None = None
        self._told_legend = False
        self._skips: set[tuple[str, str | None]] = set()

    def close(self) -> None:
        self._write = lambda line: None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Pause the display while the user is asked a question."""
        yield

    def note(self, text: str) -> None:
        self._print(text)

    @contextmanager
    def working(self, text: str) -> Iterator[None]:
        token, start = object(), time.monotonic()
        self._steps[token] = text, start
        if not self.is_live:
            self._print(f"{text} ...")
        try:
            yield
        finally:
            del self._steps[token]
        if (seconds := time.monotonic() - start) > 5:
            self._print(f"{text}: done in {duration(seconds)}")

    def step(self, text: str) -> None:
        self._print(f"  {one_line(redact(text))}")

    def expect(self, trials: int) -> None:
        with self._lock:
            self._expected += trials

    def trial(self, cell: Cell, trial: Trial, label: str = "") -> None:
        with self._lock:
            self._done, self._latest = self._done + 1, time.monotonic()
            place = f"{self._done}/{self._expected}" if self._done <= self._expected else self._done
            if trial.outcome is Outcome.SKIPPED and not trial.environment:
                # A missing GPU skips hundreds of cells alike.
                if (cell.case.name, trial.reason) in self._skips:
                    return
                self._skips.add((cell.case.name, trial.reason))
        outcome = "cut" if trial.cut_short else trial.outcome.value
        seconds = f" {trial.seconds:.1f} s" if trial.outcome.ran else ""
        case = "" if self._title else f"{cell.case.name}: "
        cause = trial.signature.title if trial.signature else trial.reason
        tests = f"{len(trial.later_failures) + 1} fail, first " if trial.later_failures else ""
        because = f": {tests}{one_line(redact(cause), 120)}" if cause else ""
        self._print(f"{case}{label or cell.label}{seconds}{because}", f"[{place}] {outcome:<8}")

    def search(self, stage: Stage, guess: str) -> None:
        if stage.title != self._title:
            self._title, ends = stage.title, (stage.candidates[0], stage.candidates[-1])
            self._print(
                f"Searching {stage.title}: {len(stage.candidates):,} candidates, "
                f"{short(ends[0].label)} to {short(ends[1].label)}\n"
            )
            if not self._told_legend:
                self._told_legend = True
                self._print(f"  ({_LEGEND})")
        strip, line = _strip(stage.candidates), guess
        if (strip, line) != (self._strip, self._search) and not self.is_live:
            self._print(f"  {strip}  {line}; {self._clock()}")
        self._strip, self._search = strip, line

    def tally(self, text: str) -> None:
        if text != self._search and not self.is_live:
            self._print(f"  {text}; {self._clock()}")
        self._search = text

    def remaining(self, seconds: float | None) -> None:
        self._end = None if seconds is None else time.monotonic() + seconds

    def _clock(self) -> str:
        now, end = time.monotonic(), self._end
        if not end and 3 <= self._done < self._expected:
            end = self._start + (self._latest - self._start) * self._expected / self._done
        left = f", about {duration(max(1, end - now))} left" if end and end > now - 1 else ""
        return f"{duration(now - self._start)} so far{left}"

    def status(self) -> list[str]:
        """Return lines that say what is going on at this moment."""
        now, steps = time.monotonic(), list(self._steps.values())
        lines = [f"{one_line(redact(text))} ({duration(now - start)})" for text, start in steps]
        counted = f"{self._done:,} of {self._expected:,} trials" if self._expected else ""
        return [*lines, *filter(None, [self._strip, self._search or counted]), self._clock()]

    def _print(self, text: str, lead: str = "") -> None:
        indent = lead + " " * (len(text) - len(text.lstrip(" ")))
        with self._lock:
            self._write(indent + one_line(redact(text), _LONGEST_LINE))


def _mark(seen: Evidence) -> str:
    if seen.failures:
        return "~" if seen.passes else "x"
    if seen.passes:
        return "o"
    if seen.failed_differently:
        return "!"
    return "?" if seen.other else "."


def _strip(candidates: tuple[Evidence, ...]) -> str:
    columns = ["."] * min(len(candidates), _STRIP_WIDTH)
    for index, seen in enumerate(candidates):
        column = index * len(columns) // len(candidates)
        columns[column] = min(columns[column], _mark(seen), key=_MARKS.index)
    return "".join(columns)
