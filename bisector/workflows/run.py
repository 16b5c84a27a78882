"""`bisector run`."""

import re

from bisector.errors import InfrastructureError
from bisector.matrix import expand
from bisector.matrix.axes import Axes
from bisector.matrix.file.load import load_matrix
from bisector.matrix.file.schema import parse_duration
from bisector.model import Cell
from bisector.reports.formats.plan import DryRun
from bisector.reports.view.view import View, build_view
from bisector.trials.executor import Executor
from bisector.workflows.baseline import baseline_for
from bisector.workflows.cells import confirm_new_failures, run_cells
from bisector.workflows.gpus import check_devices
from bisector.workflows.options import RunOptions, parsed, text, texts
from bisector.workflows.session import with_image, working


def run_matrix(options: RunOptions) -> tuple[View | DryRun, bool]:
    """The run, and whether a `fail_on` condition holds."""
    part = parsed("--shard", _shard, options.shard)
    seconds = parsed("--bisect-budget", parse_duration, options.bisect_budget) or 0.0
    matrix, repeat = str(options.matrix), options.number("repeat", 100_000)
    compares = bool(options.baseline or options.bisect_new or "new" in options.fail_on)
    with working("run", options, options.dry_run) as session:
        executor, listener = session.executor, session.listener
        loaded = with_image(load_matrix(matrix), options.image, texts(options.build_arg))
        check_devices(loaded, options)
        axes = Axes(
            loaded, options.case, options.platform, texts(options.set), session.listings, executor
        )
        cells = expand.expand(axes)
        plan = expand.plan_of(cells) if part else None
        cells = expand.shard(cells, *part) if part else cells
        if options.dry_run:
            return _dry_run(cells, executor), False
        with session.recording(matrix=matrix, shard=part, plan=plan) as writer:
            before = (
                baseline_for(text(options.baseline), writer, listener.note) if compares else None
            )
            if compares and not before:
                listener.note("There is no baseline yet, so nothing counts as new.")
            run_cells(cells, repeat, executor, writer, listener)
            changes = confirm_new_failures(before, executor, writer, listener) if before else []
            if before and options.bisect_new:
                from bisector.workflows.new_failures import bisect_new_failures

                bisect_new_failures(changes, before, axes, seconds, session, writer)
    view = build_view([writer.run], before)
    trials = [trial for stored in writer.cells if not stored.searched for trial in stored.trials]
    seen = {trial.outcome.value for trial in trials} | {"new" for c in changes if c.is_news}
    tripped = not seen.isdisjoint(options.fail_on)
    if cells and not tripped and not any(trial.outcome.ran for trial in trials):
        error = InfrastructureError(f"no cell could run. The first says: {trials[0].reason}")
        vars(error)["view"] = view
        raise error
    return view, tripped


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError(f"'{text}' is not a shard. They count from 1: write 1/3, 2/3 or 3/3")
    return int(found[1]), int(found[2])


def _dry_run(cells: list[Cell], executor: Executor) -> DryRun:
    obstacles = [executor.obstacle(cell) for cell in cells]
    built, missing = [False] * len(cells), 0
    for group in expand.by_environment(cells):
        if runnable := [index for index in group if not obstacles[index]]:
            ready = executor.is_built(cells[runnable[0]])
            missing += not ready
            for index in runnable:
                built[index] = ready
    return DryRun(list(zip(cells, built, obstacles, strict=True)), missing)
