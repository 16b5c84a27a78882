"""Finding the run to compare with."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path

from bisector.errors import UsageError
from bisector.reports.view.history import earlier_runs
from bisector.reports.view.view import View, build_view
from bisector.results.runs import Run, find_run, list_runs, read_info, read_run
from bisector.results.store import RunInfo, RunWriter, StoredCell

# How far back to look for a cell that the latest runs lack.
_MOST_RUNS, _MOST_CELLS = 60, 60_000
Warn = Callable[[str], object]


def find_baseline(
    name: str | None, runs: Sequence[Run] = (), warn: Warn = lambda text: None
) -> Run | None:
    """The run that is named, or else those that `runs` were compared with, with all its shards.

    A folder of runs gives each cell from the latest run before `runs` that has it, and on the
    first night None.
    """
    own = {run.path.resolve() for run in runs}
    older: Iterator[Run] = iter(())
    if name is None:
        paths = (_moved(run, run.info.baseline) for run in runs)
        parts = [read_run(path) for path in dict.fromkeys(paths) if path]
        more = (_moved(run, kept) for run in runs for kept in run.info.older_baselines)
        older = _readable(dict.fromkeys(filter(None, more)), warn)
    elif Path(name).is_dir() and not any(Path(name).glob("*.jsonl")):
        older = _readable(_latest_first(runs, _matrix_runs(Path(name), own, warn)), warn)
        parts = list(islice(older, 1))
    else:
        parts = [read_run(find_run(name))]
    if not parts:
        return None
    latest = _pooled([*parts, *_other_shards(parts, own)])
    return _with_older(latest, older)


def baseline_for(name: str | None, writer: RunWriter, warn: Warn) -> Run | None:
    """For a run that is starting. Without a name, the last runs of the same matrix."""
    name = str(writer.path.parent) if name is None or name == "latest" else name
    try:
        found = find_baseline(name, [writer.run], warn)
    except UsageError:
        # On the first night, the folder that CI restores is not there.
        if not Path(name).exists() and not re.match(r"\d{8}-", Path(name).name):
            return None
        raise
    if found:
        writer.update(baseline=str(found.path), older_baselines=found.info.older_baselines)
    return found


def stored_view(names: Sequence[str], baseline: str | None = None, history: bool = False) -> View:
    runs = [read_run(find_run(name)) for name in names]
    return build_view(runs, find_baseline(baseline, runs), earlier_runs(runs) if history else ())


def _moved(run: Run, recorded: str | None) -> Path | None:
    """The two folders may have moved together, as a CI artifact does."""
    places = (Path(recorded), run.path.parent / Path(recorded).name) if recorded else ()
    return next((path.absolute() for path in places if (path / "run.json").exists()), None)


def _readable(paths: Iterable[Path], warn: Warn) -> Iterator[Run]:
    for path in paths:
        try:
            yield read_run(path.absolute())
        except UsageError as error:
            warn(f"Passing over a run: {error}")


def _matrix_runs(
    folder: Path, own: set[Path], warn: Warn = lambda text: None
) -> dict[Path, RunInfo]:
    found = {}
    for path in list_runs(folder):
        try:
            if path.resolve() not in own and (info := read_info(path)).kind == "run":
                found[path] = info
        except UsageError as error:
            warn(f"Passing over a run: {error}")
    return found


def _latest_first(runs: Sequence[Run], stored: dict[Path, RunInfo]) -> list[Path]:
    matrices = {os.path.abspath(run.info.matrix or "") for run in runs}
    shards = {run.info.shard for run in runs}
    earlier = [p for p in stored if all(stored[p].started < run.info.started for run in runs)]
    same = [p for p in earlier if os.path.abspath(stored[p].matrix or "") in matrices] or earlier
    # A run that stopped early may hold news that never raised its alarm.
    same.sort(key=lambda path: stored[path].state == "finished")
    if shards != {None}:
        same.sort(key=lambda path: stored[path].shard in shards)
    return same[::-1][:_MOST_RUNS]


def _with_older(latest: Run, older: Iterable[Run]) -> Run:
    """With the cells that it lacks or could not run, each from the first of these that ran it."""

    def key(stored: StoredCell) -> object:
        return stored.cell.case.name, *sorted(stored.cell.axes.items())

    def ran(run: Run) -> list[StoredCell]:
        return [s for s in run.cells if not s.searched and any(t.outcome.ran for t in s.trials)]

    have, parts, read = set(map(key, ran(latest))), [latest], len(latest.cells)
    for run in older:
        if lacking := [stored for stored in ran(run) if key(stored) not in have]:
            have.update(map(key, lacking))
            parts.append(replace(run, cells=lacking))
        if (read := read + len(run.cells)) > _MOST_CELLS:
            break
    used = tuple(str(part.path) for part in parts[1:])
    return replace(_pooled(parts), info=replace(latest.info, older_baselines=used))


def _other_shards(parts: list[Run], own: set[Path]) -> list[Run]:
    """Without them a release that another shard ran would count as new."""
    first = parts[0].info
    if not first.shard:
        return []
    stored = _matrix_runs(parts[0].path.parent, own)
    began = datetime.fromisoformat(first.started)
    nearest = {part.info.shard: part.path for part in parts}
    for path in sorted(
        stored, key=lambda p: abs(datetime.fromisoformat(stored[p].started) - began)
    ):
        info = stored[path]
        if info.shard and (info.plan, info.shard[1]) == (first.plan, first.shard[1]):
            nearest.setdefault(info.shard, path)
    others = (path for path in nearest.values() if all(path != part.path for part in parts))
    return list(_readable(others, lambda text: None))


def _pooled(parts: list[Run]) -> Run:
    first = parts[0]
    shards = {part.info.shard for part in parts}
    whole = first.info.shard and len(shards) == first.info.shard[1]
    return replace(
        first,
        info=replace(first.info, shard=None) if whole else first.info,
        cells=[cell for part in parts for cell in part.cells],
        environments={key: value for part in parts for key, value in part.environments.items()},
        machines={key: value for part in parts for key, value in part.machines.items()},
    )
