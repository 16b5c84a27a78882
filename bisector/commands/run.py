"""`bisector run`."""

from bisector.commands.baseline import baseline_for
from bisector.commands.cells import Grid
from bisector.commands.crowding import Crowding
from bisector.commands.gpus import check_devices
from bisector.commands.rebuilds import Rebuilds
from bisector.commands.requests import RunRequest
from bisector.commands.session import with_image, with_srun, working
from bisector.commands.shared_cache import SharedCache
from bisector.errors import InfrastructureError
from bisector.matrix import expand
from bisector.matrix.axes import Axes
from bisector.matrix.file.load import load_matrix
from bisector.model import Cell
from bisector.reports.formats.plan import DryRun
from bisector.reports.view.view import View, build_view
from bisector.results.compare import CellChange, CellChangeKind, compare
from bisector.results.runs import Run
from bisector.trials.executor import Executor

# A failure that showed by chance is unlikely to show this many times more in a row.
_CONFIRMATIONS = 4


def run_matrix(request: RunRequest) -> tuple[View | DryRun, bool]:
    """Return the run, and whether a `fail_on` condition holds."""
    matrix, part = request.matrix, request.shard
    compares = bool(request.baseline or request.bisect_new or "new" in request.fail_on)
    with working("run", request, request.dry_run) as session:
        executor, listener = session.executor, session.listener
        loaded = with_image(
            with_srun(load_matrix(matrix), request.srun), request.image, request.build_arg
        )
        check_devices(loaded, request)
        axes = Axes(loaded, request.case, request.platform, request.set, session.listings, executor)
        cells = expand.expand(axes)
        plan = expand.plan_of(cells) if part else None
        cells = expand.shard(cells, *part) if part else cells
        if request.dry_run:
            return _dry_run(cells, executor), False
        with session.recording(matrix=matrix, shard=part, plan=plan) as writer:
            before = baseline_for(request.baseline, writer, listener.note) if compares else None
            if compares and not before:
                listener.note("There is no baseline yet, so nothing counts as new.")
            grid = Grid(cells, executor, writer, listener)
            watches = before and "new" in request.fail_on
            rebuilds = Rebuilds(grid, executor, session.listings) if watches else None
            changes = run_grid(grid, request.repeat, before, rebuilds)
            if before and request.bisect_new:
                from bisector.commands.new_failures import bisect_new_failures

                bisect_new_failures(changes, before, axes, request.bisect_budget, session, writer)
    view = build_view([writer.run], before)
    trials = [trial for stored in writer.cells if not stored.searched for trial in stored.trials]
    seen = {trial.outcome.value for trial in trials} | {"new" for c in changes if c.is_news}
    tripped = not seen.isdisjoint(request.fail_on)
    if cells and not tripped and not any(trial.outcome.ran for trial in trials):
        error = InfrastructureError(f"no cell could run. The first says: {trials[0].reason}")
        vars(error)["view"] = view
        raise error
    return view, tripped


def run_grid(
    grid: Grid, repeat: int | None, baseline: Run | None, rebuilds: Rebuilds | None = None
) -> list[CellChange]:
    """Run the cells, drop what they did to each other, and return the changes that stand."""
    cache, crowding = SharedCache(grid, baseline), Crowding(grid)
    cache.set_new_releases_apart()
    grid.run(repeat)
    if rebuilds:
        rebuilds.check()
    cache.check()
    crowding.check()
    if not baseline:
        return []
    _confirm_news(grid, baseline)
    crowding.check()
    return compare(grid.writer.cells, baseline.cells)


def _confirm_news(grid: Grid, baseline: Run) -> None:
    """Run suspected news again, so that a flake raises no alarm."""
    more = {}
    for change in compare(grid.writer.cells, baseline.cells):
        if change.kind is CellChangeKind.LOST_COVERAGE:
            continue  # one command tries a build, or a probe, only once
        if change.is_news and (due := 1 + _CONFIRMATIONS - len(grid.trials(change.cell))) > 0:
            more[change.cell] = due
            if change.trial and change.trial.cached:  # another cell may have spoiled the cache
                grid.own_caches.setdefault(change.cell, f"cell {change.cell}")
    if more:
        grid.listener.note("Running what looks new again, to tell it from a flake.")
        grid.take(more)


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
