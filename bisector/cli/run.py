"""`bisector run`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bisector.cli import options as shared
from bisector.errors import InfrastructureError, UsageError
from bisector.workflows.session import recording, require_linux, show_run, with_image, working

if TYPE_CHECKING:
    from bisector.results.runs import Run
    from bisector.results.store import RunWriter


class FailOn(StrEnum):
    HANG = "hang"
    CRASH = "crash"
    BROKEN = "broken"
    NEW = "new"


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError(f"'{text}' is not a shard. They count from 1: write 1/3, 2/3 or 3/3")
    return int(found[1]), int(found[2])


def run(
    matrix: Annotated[str, typer.Argument(metavar="MATRIX", help="The matrix file.")],
    cases: Annotated[
        list[str] | None, typer.Option("--case", metavar="NAME", help="Only this case. Repeatable.")
    ] = None,
    platforms: shared.Platforms = None,
    settings: shared.Settings = None,
    repeat: Annotated[
        int | None, typer.Option(min=1, max=100_000, metavar="N", help="Trials for each cell.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the cells and what is built.")
    ] = False,
    fail_on: Annotated[
        list[FailOn] | None, typer.Option(help="Exit 1 if a cell is so. Repeatable.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="A run, or a folder of runs, to compare with.")
    ] = None,
    bisect_new: Annotated[
        bool, typer.Option("--bisect-new", help="Bisect each failure that the baseline lacks.")
    ] = False,
    bisect_budget: Annotated[
        str, typer.Option(metavar="TIME", help="The time for those bisections.")
    ] = "20 min",
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run this part of the cells.")
    ] = None,
    backend: shared.Backend = shared.BackendName.AUTO,
    image: shared.ImageName = None,
    build_args: shared.BuildArgs = None,
    pull: shared.Pull = shared.PullPolicy.MISSING,
    devices: shared.Devices = None,
    jobs: shared.Jobs = None,
    disk_budget: shared.DiskBudget = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
) -> None:
    """Run every cell of a matrix, and show the grid."""
    require_linux()
    from bisector.matrix import expand
    from bisector.matrix.axes import Axes
    from bisector.matrix.file.load import load_matrix
    from bisector.matrix.file.schema import parse_duration
    from bisector.workflows.run import confirm_new_failures, run_cells

    options = shared.runner_options(backend, pull, devices, jobs, disk_budget, dry_run)
    part = shared.parsed("--shard", _shard, shard)
    seconds = shared.parsed("--bisect-budget", parse_duration, bisect_budget) or 0.0
    loaded = with_image(load_matrix(matrix), image, build_args)
    compares = bool(baseline or bisect_new or FailOn.NEW in (fail_on or ()))
    with working(options, scheduler) as (executor, listings, display):
        axes = Axes(loaded, cases or [], platforms or [], settings or [], listings, executor)
        cells = expand.expand(axes)
        plan = expand.plan_of(cells) if part else None
        cells = expand.shard(cells, *part) if part else cells
        if dry_run:
            from bisector.cli.plan import print_plan

            return print_plan(cells, executor, display, as_json)
        with recording("run", as_json, display, matrix=matrix, shard=part, plan=plan) as writer:
            before = _baseline(baseline, writer) if compares else None
            if compares and not before:
                display.note("There is no baseline yet, so nothing counts as new.")
            run_cells(cells, repeat, executor, writer, display)
            changes = confirm_new_failures(before, executor, writer, display) if before else []
            if before and bisect_new:
                from bisector.workflows.new_failures import bisect_new_failures

                bisect_new_failures(changes, before, axes, seconds, executor, writer, display)
    show_run(writer.run, before, as_json)
    trials = [trial for stored in writer.cells if not stored.searched for trial in stored.trials]
    seen = {trial.outcome.value for trial in trials}
    if seen.union(["new"] if any(change.is_news for change in changes) else []) & set(
        fail_on or ()
    ):
        raise typer.Exit(1)
    if cells and not any(trial.outcome.ran for trial in trials):
        raise InfrastructureError(f"no cell could run. The first says: {trials[0].reason}")


def _baseline(name: str | None, writer: "RunWriter") -> "Run | None":
    """Without a name, the last run of the same matrix."""
    from bisector.workflows.baseline import find_baseline

    if name in (None, "latest"):
        name = str(writer.path.parent)
    try:
        found = find_baseline(name, [writer.run])
    except UsageError:
        # On the first night, the folder that CI restores is not there.
        if name and not Path(name).exists() and not re.match(r"\d{8}-", Path(name).name):
            return None
        raise
    writer.update(baseline=found and str(found.path))
    return found
