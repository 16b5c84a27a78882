"""Apply the edits in order. Those that save the most time come first."""

import re
import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pysource_minimize import CouldNotMinimize, minimize

from bisector.bisection.loop import Search
from bisector.hiding.references import HIDDEN
from bisector.hiding.replace import redact
from bisector.outcomes import Result
from bisector.progress import Listener
from bisector.shrinking import edits
from bisector.shrinking.checks import EditCheck
from bisector.shrinking.defaults import DefaultsCheck
from bisector.shrinking.repro import Part, PartKind, Repro, parts_of
from bisector.shrinking.sides import BAD, ReachedOut
from bisector.text import count, names
from bisector.trials.diagnosis.frames import frames_in
from bisector.trials.executor import Limits

# What pysource-minimize renames things to. That makes a script no easier to read.
_RENAMED = re.compile(r"\b(?:unique_name_\d+|new_name)\b")


@dataclass(frozen=True)
class Kept:
    repro: Repro
    results: Sequence[tuple[str, Result]]  # the trials that showed it, each with its side

    def last(self, side: str) -> Result | None:
        own = [result for each, result in self.results if each == side]
        return max(own[::-1], key=lambda result: result.trial.failed, default=None)


class Shrinker:
    def __init__(
        self, check: EditCheck, first: Kept, held: Collection[str], listener: Listener
    ) -> None:
        """Start from `first`. `held` names the packages in which the two sides differ."""
        self.history = [first]
        self._check, self._sides, self._listener = check, check.sides, listener
        self._held = {Part(PartKind.PACKAGE, name) for name in held}
        self._defaults = DefaultsCheck(check.sides, held)
        self.prevented: dict[str, None] = {}  # what refused edits tried outside their trials
        self._told = first.repro.lines
        self._refused: set[Repro] = set()
        self._undefined = edits.undefined(first.repro.source)

    @property
    def best(self) -> Repro:
        return self.history[-1].repro

    def shrink(self) -> None:
        """Make every edit that keeps the failure. This may raise `OutOfTrials`."""
        self._slice()
        whole = self._drop_unused, self._drop_statements, self._slice, self._inline
        self._until_settled(*whole)
        if self._check.look_closer():  # now that few edits are left to try
            self._refused.clear()
            self._until_settled(*whole)
        self._drop_parts()
        if not self._check.only_whole_statements:
            self._until_settled(self._simplify, self._drop_unused, self._inline)
            self._drop_parts()
        self._set_variables()

    def confirm(self, finish: Callable[[Kept], Repro]) -> bool:
        """Keep the smallest script that stands up to more trials. Later edits were kept by luck."""
        back = 1
        while True:
            repro = finish(self.history[-1])
            self._sides.taken = []
            self._sides.is_unedited = len(self.history) == 1
            if self._run(self._check.confirm(repro)):
                self.history[-1] = Kept(self.best, self._sides.taken)
                return True
            if len(self.history) == 1:
                return False
            refuted = self.best
            del self.history[max(1, len(self.history) - back) :]
            self._listener.note(f"The script of {count(refuted.lines, 'line')} does not hold up.")
            back *= 2

    def _until_settled(self, *steps: Callable[[], None]) -> None:
        before = None
        while before != (before := self.best):
            for step in steps:
                step()

    def _try(self, repro: Repro) -> bool:
        if repro == self.best:
            return True
        if repro in self._refused or not self._is_sound(repro.source):
            return False
        self._sides.taken, self._sides.is_unedited = [], False
        if not self._run(self._holds(repro)):
            self._refused.add(repro)
            return False
        gone = sorted(map(str, repro.dropped - self.best.dropped))
        # It is kept before it is announced, since people press Ctrl-C on seeing a good result.
        self.history.append(Kept(repro, self._sides.taken))
        if gone or repro.lines <= 0.85 * self._told:
            self._told = repro.lines
            without = f", without {names(gone, 3)}" if gone else ""
            trials = count(self._sides.trials, "trial")
            self._listener.note(f"{count(repro.lines, 'line')}{without} ({trials})")
        return True

    def _holds(self, repro: Repro) -> Search[bool]:
        if not (yield from self._check.holds(repro)):
            return False
        limits = Limits(2 * self._check.timeout(), all_tests=True)
        if (yield from self._defaults.new_differences(self.best, repro, limits)):
            return False
        self._check.accept()
        return True

    def _run(self, check: Search[bool]) -> bool:
        try:
            return self._sides.loop.run(check)
        except ReachedOut as error:
            self.prevented |= dict.fromkeys(error.attempts)
            return False

    def _edit(self, source: str) -> bool:
        return self._try(replace(self.best, source=source))

    def _is_sound(self, source: str) -> bool:
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            compile(source, "", "exec", dont_inherit=True)
            renamed = set(_RENAMED.findall(source)) - set(_RENAMED.findall(self.best.source))
            return not renamed and edits.undefined(source) <= self._undefined
        return False

    def _slice(self) -> None:
        """Keep only what one of the script's lines on the stack needs, the innermost first."""
        shown, script = self.history[-1].last(BAD), self._sides.cells[BAD].case.script
        assert shown and script
        frames = frames_in(shown.trial.stack or "")
        lines = [f.line for f in frames if f"/{f.file}".endswith(f"/{script.path}")]
        guesses = [s for line in lines[::-1][:2] for s in edits.slices(self.best.source, line)]
        for guess in guesses:
            if Repro(guess).lines < self.best.lines and self._edit(guess):
                return

    def _drop_unused(self) -> None:
        if not self._edit(edits.without_unused(self.best.source, assignments=True)):
            self._edit(edits.without_unused(self.best.source, assignments=False))

    def _inline(self) -> None:
        while any(map(self._edit, edits.inlinings(self.best.source))):
            self._drop_unused()

    def _minimize(self, worth: Callable[[Repro], bool]) -> None:
        def is_kept(source: str) -> bool:
            return source == self.best.source or (worth(Repro(source)) and self._edit(source))

        with suppress(CouldNotMinimize), warnings.catch_warnings(action="ignore"):
            minimize(self.best.source, is_kept, retries=0)

    def _drop_statements(self) -> None:
        """Drop whole statements, spending no time inside a statement that may yet be dropped."""
        self._minimize(lambda repro: repro.lines < self.best.lines and _is_subset(repro, self.best))

    def _simplify(self) -> None:
        """Try edits that remove tokens. Changing only a constant or a name helps no reader."""
        self._minimize(lambda repro: _words(repro.source) < _words(self.best.source))

    def _drop_parts(self) -> None:
        parts = parts_of(self.best.cell(self._sides.cells[BAD]))
        used = {name for _, result in self.history[-1].results for name in result.trial.imported}
        packages = [
            part for part in parts if part.kind is PartKind.PACKAGE and part not in self._held
        ]
        others = [part for part in parts if part.kind is not PartKind.PACKAGE]
        self._drop(others)
        self._drop([part for part in packages if part.name not in used])
        self._drop([part for part in packages if part.name in used])

    def _drop(self, parts: Sequence[Part]) -> None:
        if parts and not self._try(self.best.without(parts)) and len(parts) > 1:
            self._drop(parts[: len(parts) // 2])
            self._drop(parts[len(parts) // 2 :])

    def _set_variables(self) -> None:
        """Set variables in the script itself where that works, so that it runs with no setup."""
        for name, text in self.best.cell(self._sides.cells[BAD]).env.items():
            if text is not None and HIDDEN not in redact(text) and "$" not in text:
                rest = self.best.source.removeprefix("import os\n")
                source = f"import os\nos.environ[{name!r}] = {text!r}\n{rest}"
                self._try(
                    replace(self.best, source=source).without([Part(PartKind.VARIABLE, name)])
                )


def _is_subset(smaller: Repro, larger: Repro) -> bool:
    lines = [{line.strip() for line in each.source.splitlines()} for each in (smaller, larger)]
    return lines[0] <= lines[1] | {"pass"}


def _words(source: str) -> int:
    return len(re.findall(r"\w+|[^\w\s'\"]", source))
