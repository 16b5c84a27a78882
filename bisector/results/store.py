"""The results store has one folder for each run, written as each trial ends.

`docs/results.md` describes the format. Only the coordinator writes it.
"""

import hashlib
import json
import os
import re
import shutil
import threading
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import Enum
from pathlib import Path
from typing import Any

from bisector import __version__
from bisector.errors import InfrastructureError
from bisector.findings import Finding
from bisector.hiding.known import known
from bisector.hiding.references import filled
from bisector.hiding.replace import redact_bytes, redact_for_store, with_references
from bisector.model import Case, CaseFile, Cell, Environment, Platform
from bisector.outcomes import Machine, Result, Trial, signatures_of
from bisector.paths import results_dir, write_whole
from bisector.results.hidden import hidden_case, hidden_file, hidden_recipe, note_cell, with_texts
from bisector.text import digest

FORMAT = 1


@dataclass(frozen=True)
class RunInfo:
    kind: str  # the command that made it, such as "run" or "bisect"
    started: str
    command: tuple[str, ...] = ()  # the arguments after `bisector`
    matrix: str | None = None  # the path as it was typed
    shard: tuple[int, int] | None = None
    plan: str | None = None  # equal for the shards of one matrix
    baseline: str | None = None  # the folder of the run it was compared with
    state: str = "running"  # then "finished", "interrupted" or "failed"; a kill leaves "running"
    error: str | None = None
    ended: str | None = None
    cases: tuple[str, ...] = field(default=())  # Case.identity, to find samples quickly
    dropped: tuple[str, ...] = ()  # the ids of trials that later ones contradicted
    older_baselines: tuple[str, ...] = ()  # for the cells that `baseline` lacks
    cached: bool = False  # a trial of the grid left something in a cache
    format: int = FORMAT
    version: str = __version__


@dataclass(frozen=True)
class StoredCell:
    cell: Cell
    searched: bool = False  # a bisection's candidate, and no part of the grid
    trials: list[Trial] = field(default_factory=list)  # empty if the run stopped before it


@dataclass(frozen=True)
class Run:
    path: Path
    info: RunInfo
    cells: list[StoredCell]
    environments: dict[str, Environment]
    machines: dict[str, Machine]
    findings: list[Finding]

    def read_log(self, name: str | None) -> str:
        path = (self.path / (name or "")).resolve()
        # A run may come from someone else, and must not pull other files into a report.
        if not path.is_file() or not path.is_relative_to(self.path.resolve()):
            return ""
        return path.read_text(encoding="utf-8", errors="replace")


def leave_out_dropped(cells: Iterable[StoredCell], info: RunInfo) -> None:
    """Take the dropped trials out of a grid's cells. A search's candidates keep theirs."""
    dropped = set(info.dropped)
    for stored in cells if dropped else ():
        if not stored.searched:
            stored.trials[:] = [trial for trial in stored.trials if trial.id not in dropped]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def to_plain(value: Any, hide: Callable[[str], str] = redact_for_store) -> Any:
    """Return a record as JSON data, with credentials hidden."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return hide(value)
    if isinstance(value, dict):
        return {key: to_plain(item, hide) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_plain(item, hide) for item in value]
    if isinstance(value, CaseFile):
        return {**vars(value), "content": ""}
    if names := getattr(value, "__dataclass_fields__", None):
        return {name: to_plain(getattr(value, name), hide) for name in names}
    return value


def _is_reusable(trial: Trial, log: str, stored_log: str) -> bool:
    """Say whether a later search can judge the stored trial as it would judge the trial itself."""
    failures = signatures_of(trial)
    telling = [replace(failure, stack="") for failure in failures]
    if to_plain(telling) != to_plain(telling, str):
        return False
    return stored_log == log or filled(stored_log, known().values()) == log


class RunWriter:
    """Writes one run's folder. It is safe to call from several threads."""

    def __init__(self, info: RunInfo, parent: Path | None = None) -> None:
        stamp = re.sub(r"\D", "", info.started)
        name = f"{stamp[:8]}-{stamp[8:14]}-{stamp[14:20]}-{info.kind}-{os.urandom(2).hex()}"
        self.path = (parent or results_dir()) / name
        self.info = info
        self._lock = threading.RLock()
        self.cells: list[StoredCell] = []
        self._environments: dict[str, Environment] = {}
        self._machines: dict[str, Machine] = {}
        self._trials = 0
        self._shared: dict[int, str] = {}
        self._findings: list[Finding] = []
        self._exact_logs: dict[str, bytes] = {}  # compressed; only those that hiding changed
        try:
            first = not self.path.parent.exists()
            (self.path / "logs").mkdir(parents=True)
            if first and self.path.parent.name == ".bisector":
                (self.path.parent / ".gitignore").write_text("*\n")
        except OSError as error:
            raise InfrastructureError(
                f"cannot write results in {self.path.parent}: {error.strerror}. "
                "Set BISECTOR_RESULTS_DIR to a folder with room that you can write to."
            ) from error
        self._write_json("run.json", info)

    def add_cells(self, cells: Iterable[Cell], *, searched: bool = False) -> range:
        """Record cells before their trials, and return their numbers.

        `searched` cells are a bisection's candidates, and no part of a grid.
        """
        with self._lock:
            first = len(self.cells)
            self.cells += [StoredCell(cell, searched) for cell in cells]
            added = self.cells[first:]
            for stored in added:
                note_cell(stored.cell)
            self._append("cells.jsonl", map(self._cell_line, added))
            cases = dict.fromkeys([*self.info.cases, *(s.cell.case.identity for s in added)])
            if len(cases) > len(self.info.cases):
                self.update(cases=tuple(cases))
            return range(first, len(self.cells))

    def _cell_line(self, stored: StoredCell) -> Any:
        cell = stored.cell
        own = {name: getattr(cell, name) for name in cell.__dataclass_fields__}
        own["case"], own["platform"] = self._share(cell.case), self._share(cell.platform)
        own["recipe"], own["env"] = (
            hidden_recipe(cell.recipe),
            with_texts(cell.env, with_references),
        )
        return to_plain({**own, "searched": stored.searched}, str)

    def add_trial(self, cell: int, result: Result) -> Trial:
        """Store a trial, and return it with the paths of its log and artifacts."""
        with self._lock:
            self._trials += 1
            name = f"{self._trials:05}"
            log = f"logs/{name}.log"
            known().keep_public(result.environment.packages if result.environment else ())
            shown = redact_for_store(result.log)
            (self.path / log).write_text(shown, encoding="utf-8", errors="replace")
            if shown != result.log:
                self._exact_logs[log] = zlib.compress(result.log.encode("utf-8", "replace"), 1)
            kept = {
                f"artifacts/{name}/{redact_for_store(path)}": data
                for path, data in result.artifacts.items()
            }
            for path, data in kept.items():
                self._write_bytes(path, redact_bytes(data))
            if (environment := result.environment) and environment.key not in self._environments:
                self._environments[environment.key] = environment
                self._write_json(f"environments/{environment.key}.json", environment)
                lock = redact_for_store(environment.lock)
                write_whole(self.path / f"locks/{environment.key}.txt", lock)
            if (machine := result.machine) and machine.id not in self._machines:
                self._machines[machine.id] = machine
                self._write_json(f"machines/{machine.id}.json", machine)
            trial = replace(result.trial, log=log, artifacts=tuple(kept))
            line = {"cell": cell, **to_plain(trial)}
            if not _is_reusable(trial, result.log, shown):
                line["sample"] = None
            # The line comes last, so a trial that is listed has everything it refers to.
            self._append("trials.jsonl", [line])
            self.cells[cell].trials.append(trial)
            return trial

    def exact_log(self, name: str | None) -> str:
        """Return a trial's log with nothing hidden, to judge the trial by."""
        if (packed := self._exact_logs.get(name or "")) is None:
            return self.run.read_log(name)
        # Line ends are read as they would be from the file.
        return re.sub(r"\r\n?", "\n", zlib.decompress(packed).decode())

    def drop(self, trials: Iterable[Trial]) -> None:
        """Mark trials that later ones contradicted. They stay in the files, but leave a grid."""
        with self._lock:
            self.update(dropped=(*self.info.dropped, *(trial.id for trial in trials)))
            leave_out_dropped(self.cells, self.info)

    def add_finding(self, finding: Finding) -> None:
        with self._lock:
            self._findings.append(finding)
            self._write_json("findings.json", self._findings)

    def add_record(self, name: str, record: object) -> None:
        """Store a command's own answer as `NAME.json`, in place of any earlier one."""
        with self._lock:
            self._write_json(f"{name}.json", record)

    def update(self, **changes: Any) -> None:
        with self._lock:
            self.info = replace(self.info, **changes)
            self._write_json("run.json", self.info)

    def discard(self) -> None:
        """Remove a run that has no trial, so that it is never taken for the latest."""
        shutil.rmtree(self.path, ignore_errors=True)

    @property
    def run(self) -> Run:
        """Return the run as reading its folder would, but with credentials still in it."""
        kept = self._environments, self._machines, self._findings
        return Run(self.path, self.info, self.cells, *kept)

    def _share(self, record: Case | Platform) -> str:
        """Write a case or a platform once, however many cells have it."""
        if id(record) not in self._shared:
            if isinstance(record, Case):
                case = hidden_case(record)
                plain, files = to_plain(case, str), case.files
            else:
                plain = to_plain(record, with_references)
                files = (hidden_file(record.probe),) if record.probe else ()
            key = digest(plain, [hashlib.sha256(file.content).hexdigest() for file in files])
            if key not in self._shared.values():
                for file in files:
                    self._write_bytes(f"inputs/{key}/{file.path}", file.content)
                write_whole(self.path / f"inputs/{key}.json", json.dumps(plain, indent=1) + "\n")
            self._shared[id(record)] = key
        return self._shared[id(record)]

    def _write_bytes(self, name: str, data: bytes) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(data)

    def _write_json(self, name: str, record: object) -> None:
        write_whole(self.path / name, json.dumps(to_plain(record), indent=1) + "\n")

    def _append(self, name: str, lines: Iterable[Any]) -> None:
        with (self.path / name).open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(line) + "\n" for line in lines)
