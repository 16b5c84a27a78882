"""Finding the run to compare with."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from bisector.errors import UsageError
from bisector.reports.view.history import earlier_runs
from bisector.reports.view.view import View, build_view
from bisector.results.runs import Run, find_run, list_runs, read_info, read_run
from bisector.results.store import RunInfo, RunWriter


def find_baseline(name: str | None, runs: Sequence[Run] = ()) -> Run | None:
    """The run that is named, or else those that `runs` were compared with, with all its shards.

    A folder of runs gives its latest matrix run from before `runs`, and on the first night None.
    """
    own = {run.path.resolve() for run in runs}
    if name is None:
        paths = [path for run in runs if (path := _recorded(run))]
    elif Path(name).is_dir() and not any(Path(name).glob("*.jsonl")):
        paths = _latest_like(runs, _matrix_runs(Path(name), own))
    else:
        paths = [find_run(name)]
    if not paths:
        return None
    parts = [read_run(path.absolute()) for path in dict.fromkeys(paths)]
    return _pooled([*parts, *_other_shards(parts, own)])


def baseline_for(name: str | None, writer: RunWriter) -> Run | None:
    """For a run that is starting. Without a name, the last run of the same matrix."""
    name = str(writer.path.parent) if name is None or name == "latest" else name
    try:
        found = find_baseline(name, [writer.run])
    except UsageError:
        # On the first night, the folder that CI restores is not there.
        if not Path(name).exists() and not re.match(r"\d{8}-", Path(name).name):
            return None
        raise
    writer.update(baseline=found and str(found.path))
    return found


def stored_view(names: Sequence[str], baseline: str | None = None, history: bool = False) -> View:
    runs = [read_run(find_run(name)) for name in names]
    return build_view(runs, find_baseline(baseline, runs), earlier_runs(runs) if history else ())


def _recorded(run: Run) -> Path | None:
    """The two folders may have moved together, as a CI artifact does."""
    if not run.info.baseline:
        return None
    kept = Path(run.info.baseline)
    return next((p for p in (kept, run.path.parent / kept.name) if (p / "run.json").exists()), None)


def _matrix_runs(folder: Path, own: set[Path]) -> dict[Path, RunInfo]:
    found = {}
    for path in list_runs(folder):
        with suppress(UsageError):
            if path.resolve() not in own and (info := read_info(path)).kind == "run":
                found[path] = info
    return found


def _latest_like(runs: Sequence[Run], stored: dict[Path, RunInfo]) -> list[Path]:
    matrices, shards = {run.info.matrix for run in runs}, {run.info.shard for run in runs}
    earlier = [p for p in stored if all(stored[p].started < run.info.started for run in runs)]
    # A run that stopped early would hide the next night's news in the cells that it lacks.
    earlier.sort(key=lambda path: stored[path].state == "finished")
    earlier.sort(key=lambda path: (stored[path].matrix in matrices, stored[path].shard in shards))
    return earlier[-1:]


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
    return [read_run(path) for path in nearest.values() if all(path != p.path for p in parts)]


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
