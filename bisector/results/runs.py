"""Finds stored runs and reads them back."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from bisector.errors import UsageError, did_you_mean
from bisector.findings import Finding
from bisector.model import Case, CaseFile, Cell, Environment, Platform
from bisector.outcomes import Machine, Trial
from bisector.paths import results_dir
from bisector.results.migrations import with_symptom
from bisector.results.store import FORMAT, Run, RunInfo, StoredCell, leave_out_dropped

__all__ = ["Run", "StoredCell", "find_run", "list_runs", "read_info", "read_record", "read_run"]
T = TypeVar("T")


def list_runs(parent: Path | None = None) -> list[Path]:
    """Return the folders of the stored runs, oldest first."""
    return sorted(path.parent for path in (parent or results_dir()).glob("*/run.json"))


def find_run(name: str | None) -> Path:
    """Find a run by its path or name. None, `latest` or a folder of runs gives the latest."""
    parent = results_dir()
    if name not in (None, "latest"):
        assert name is not None
        for path in (Path(name), parent / name):
            if any((path / part).exists() for part in ("run.json", "trials.jsonl")):
                return path.absolute()
        if not Path(name).is_dir():
            names = [path.name for path in reversed(list_runs())]
            raise UsageError(f"no run at '{name}' or in {parent}. {did_you_mean(name, names)}")
        parent = Path(name).absolute()
    if runs := list_runs(parent):
        return runs[-1]
    raise UsageError(f"no run in {parent}. Make one with `bisector run MATRIX`.")


def read_info(path: Path) -> RunInfo:
    file = path / "run.json"
    data = _read_json(file)
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise UsageError(
            f"{path} is in results format {data['format']}, newer than the {FORMAT} that this "
            "bisector reads. Upgrade bisector to open it."
        )
    return _record(RunInfo, data, file)


def read_run(path: Path) -> Run:
    info = read_info(path)
    cells = list(_read_cells(path))
    for place, data in _lines(path / "trials.jsonl"):
        number = data.get("cell")
        if not isinstance(number, int) or not 0 <= number < len(cells):
            raise _damaged(place, "the trial's cell is not in cells.jsonl")
        cells[number].trials.append(_record(Trial, data, place))
    leave_out_dropped(cells, info)
    environments = {f.stem: _load(Environment, f) for f in path.glob("environments/[!.]*.json")}
    machines = {f.stem: _load(Machine, f) for f in path.glob("machines/[!.]*.json")}
    file = path / "findings.json"
    findings = _load(list[Finding], file) if file.exists() else []
    findings = [with_symptom(finding, info.command) for finding in findings]
    return Run(path, info, cells, environments, machines, findings)


def read_record(path: Path, name: str, kind: type[T]) -> T | None:
    """Return the answer that a command stored in a run as `NAME.json`, if there is one."""
    file = path / f"{name}.json"
    return _load(kind, file) if file.exists() else None


def _read_cells(path: Path) -> Iterator[StoredCell]:
    def filled(key: str, file: CaseFile) -> CaseFile:
        stored = (path / "inputs" / key / file.path).resolve()
        if not stored.is_file() or not stored.is_relative_to(path.resolve() / "inputs" / key):
            raise _damaged(path / "inputs" / key, f"'{file.path}' is missing")
        return replace(file, content=stored.read_bytes())

    @cache
    def case(key: str) -> Case:
        found = _load(Case, path / "inputs" / f"{key}.json")
        return replace(found, files=tuple(filled(key, file) for file in found.files))

    @cache
    def platform(key: str) -> Platform:
        found = _load(Platform, path / "inputs" / f"{key}.json")
        return replace(found, probe=found.probe and filled(key, found.probe))

    for place, data in _lines(path / "cells.jsonl"):
        data.update(case=case(str(data.get("case"))), platform=platform(str(data.get("platform"))))
        yield StoredCell(_record(Cell, data, place), bool(data.get("searched")))


def _lines(file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    if not file.exists():
        return
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.endswith(b"\n"):
                return  # a kill or a full disk cut the last line short
            place = f"{file}:{number}"
            yield place, _record(dict[str, Any], _parse(line, place), place)


def _load(kind: type[T], file: Path) -> T:
    return _record(kind, _read_json(file), file)


def _read_json(file: Path) -> Any:
    try:
        return _parse(file.read_bytes(), file)
    except OSError as error:
        raise _damaged(file, str(error.strerror)) from error


def _parse(text: bytes, place: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _damaged(place, "it is not valid JSON") from error


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _record(kind: type[T], data: object, place: object) -> T:
    from pydantic import ValidationError

    try:
        record: T = _adapter(cast(Any, kind)).validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(place, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    return record


def _damaged(place: object, cause: str) -> UsageError:
    return UsageError(
        f"{place}: this run is damaged ({cause}). Restore the folder from a copy, or run again."
    )
