"""Checks that a switch cures the case's work, and does not skip it or hide its failure."""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path, PurePosixPath

from bisector.bisection.evidence import Record
from bisector.bisection.loop import Search
from bisector.hiding.replace import redact
from bisector.model import Case
from bisector.outcomes import Trial, signature_of
from bisector.text import names, one_line
from bisector.trials.diagnosis.frames import Frame, frames_in
from bisector.workarounds.judges.base import Judge
from bisector.workarounds.statements import deciding_lines
from bisector.workarounds.watched import RAN, WATCH, Place, Watched, read_watched

_TYPED, _NOTEBOOK_CELL = "<string>", "<ipython-input-"
_TRIES = 2  # a case may take another path by chance
_TRACING_COST = 30
Statement = tuple[str, range]  # its file and its lines


class WorkCheck:
    """Traces the case in trials of their own, which are no part of any proof."""

    def __init__(self, judge: Judge) -> None:
        assert judge.example
        self._judge, self._bench, self._example = judge, judge.bench, judge.example
        self._source = cache(lambda file: _source_of(judge.bench.cell.case, file))
        self._frames = self._own_frames()
        self._required: list[Statement] = []
        self.uncured = Watched()

    def learn(self) -> Search[None]:
        """Watch the uncured case, and settle what a cured one must run."""
        watching = self._watching(self._bench.uncured)
        yield from self._trial(watching, self._bench.uncured)
        self.uncured = read_watched(watching.trials)
        if good := self._judge.good:
            # No line fails, so the work is all that both sides do.
            yield from self._trial(watching := self._watching(good), good)
            theirs = read_watched(watching.trials).lines
            shared = [place for place in self.uncured.lines if place in theirs]
            self._required = [(file, range(line, line + 1)) for file, line in shared]
            return
        self._required = self._deciding(self._frames)
        is_vague = not self._required or self._example.exit_code is not None
        if is_vague and any(trial.failed for trial in watching.trials):
            self._required += self._deciding(list(self.uncured.lines)[-1:])

    def objection(self, record: Record) -> Search[str | None]:
        """Say why the record's passes mean nothing, or return None if it does the work."""
        used = {name for trial in record.trials for name in trial.imported}
        # A switch may well choose another backend, but the package that was called must stay.
        called = self._example.implicated[-1:] if not self._required else ()
        if unused := [
            name for name in called if name in self._example.imported and name not in used
        ]:
            return f"the case no longer imports {names(unused)}"
        watching, objection = self._watching(record), None
        for _ in range(0 if self.is_blind else _TRIES):
            yield from self._trial(watching, record)
            if not (objection := next(self._objections(read_watched(watching.trials)), None)):
                break
        return objection

    @property
    def is_blind(self) -> bool:
        """Say whether no line can be required, as when another tracer took over before it ran."""
        seen = (
            any(Place(file, line) in self.uncured.lines for line in lines)
            for file, lines in self._required
        )
        return not self._required or (self.uncured.is_displaced and not all(seen))

    def _objections(self, watched: Watched) -> Iterator[str]:
        failure = signature_of(self._example).kind
        for file, lines in () if self.is_blind else self._required:
            states = [watched.lines.get(Place(file, line)) for line in lines]
            where = f"line {lines[0]} of {'the command' if file == _TYPED else file}"
            if not any(states):
                yield f"{where} no longer runs"
            elif failure in states and failure != RAN:
                yield f"{where} still raises {failure}"

    # Trials

    def _watching(self, record: Record) -> Record:
        case = self._bench.cell.case
        files = [file.path for file in case.files if file.path.endswith(".py")]
        files += [_TYPED, *(place.file for place in self._frames)]
        label = f"{record.label}, watched"
        return self._bench.with_variables(record, label, **{WATCH: "\n".join(dict.fromkeys(files))})

    def _trial(self, watching: Record, plain: Record) -> Search[None]:
        limits = self._judge.limits(plain)
        ended: list[Trial] = [trial for trial in plain.trials if trial.outcome != "hang"]
        if plain is self._bench.uncured and self._judge.kind == "hang":
            timeout = min(2 * limits.timeout, self._bench.cell.case.timeout)
        else:
            slowest = max((trial.seconds for trial in ended), default=0.0)
            timeout = max(self._bench.cell.case.timeout, _TRACING_COST * slowest)
        yield from self._bench.trial(watching, replace(limits, timeout=timeout, measured=False))

    # The failing line

    def _own_frames(self) -> list[Place]:
        """Return the case's lines on the failure's stack, outermost first."""
        case, signature = self._bench.cell.case, signature_of(self._example)
        frames = frames_in(self._example.stack or "")
        places = [Place(file, f.line) for f in frames if (file := _own_file(case, f)) and f.line]
        # A stack may hold several threads and processes. The signature knows the one that counts.
        by_text = {self._text(place): place for place in reversed(places)}
        chain = [by_text[text] for text in signature.calls if text in by_text]
        if not chain and signature.kind != "hang":
            chain = places[::-1] if signature.kind.startswith("SIG") else places
        # Deeper in the user's project, a switch may rightly choose other code.
        files = {place.file for place in chain[:1]} | {file.path for file in case.files}
        return [p for p in chain if p.file in files or p.file.startswith(_NOTEBOOK_CELL)]

    def _text(self, place: Place) -> str:
        if place.file == _TYPED:
            return f"line {place.line}"
        line = "".join(self._source(place.file).split("\n")[place.line - 1 : place.line])
        return one_line(redact(line.strip()[:300]))

    def _deciding(self, chain: list[Place]) -> list[Statement]:
        """Return the innermost statement of these calls that a healthy case runs too."""
        spins_here = signature_of(self._example).detail.startswith("spinning") and not self._frames
        for depth, (file, line) in enumerate(reversed(chain)):
            lines: range | None = range(line, line + 1)
            with suppress(SyntaxError, ValueError, RecursionError):
                tree = ast.parse(self._source(file))
                lines = deciding_lines(tree, line, only_reports=depth > 0 or spins_here)
                if not lines and depth == len(chain) - 1 and depth > 0:
                    lines = deciding_lines(tree, line)
            if lines:
                return [(file, lines)]
        return []


def _own_file(case: Case, frame: Frame) -> str | None:
    """Return the name of the frame's file within the case or its project, if it is there."""
    if frame.file.startswith(_NOTEBOOK_CELL) or (frame.file == _TYPED and "-c" in case.command):
        return frame.file
    if "-packages/" in frame.file or "/lib/python3" in frame.file or "_notebook.py" in frame.file:
        return None
    parts = PurePosixPath(frame.file.lstrip("/")).parts
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    known = {file.path for file in case.files}
    for name in (*endings, f"{case.workdir}/{frame.file}".lstrip("/")):
        if name in known or (case.project and Path(case.project, name).is_file()):
            return name
    return None


def _source_of(case: Case, name: str) -> str:
    if name == _TYPED:
        return next((code for flag, code in pairwise(case.command) if flag == "-c"), "")
    content = next((file.content for file in case.files if file.path == name), None)
    with suppress(OSError, ValueError, LookupError):
        if name.startswith(_NOTEBOOK_CELL) and case.script:
            return _cells_run(case.script.content)[int(name.split("-")[2]) - 1]
        if content is None and case.project:
            content = Path(case.project, name).read_bytes()
    text = (content or b"").decode("utf-8-sig", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _cells_run(notebook: bytes) -> list[str]:
    cells = [cell for cell in json.loads(notebook)["cells"] if cell["cell_type"] == "code"]
    run = [cell for cell in cells if "skip-execution" not in cell["metadata"].get("tags", ())]
    return [text for cell in run if (text := "".join(cell["source"]).lstrip("\n")).strip()]
