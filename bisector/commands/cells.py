"""Running a matrix's cells."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from bisector.errors import CannotRun
from bisector.matrix.expand import by_environment
from bisector.model import Cell
from bisector.progress import Listener
from bisector.results.compare import CellChange, compare
from bisector.results.runs import Run
from bisector.results.store import RunWriter
from bisector.threads import Background, run_all
from bisector.trials.executor import Executor

# A failure that showed by chance is unlikely to show this many times more in a row.
_CONFIRMATIONS = 4
_MOST_AHEAD = 8


def run_cells(
    cells: Sequence[Cell],
    repeat: int | None,
    executor: Executor,
    writer: RunWriter,
    listener: Listener,
) -> None:
    numbers = writer.add_cells(cells)
    executor.announce(cells)
    listener.expect(sum(repeat or cell.case.repeat for cell in cells))
    groups = by_environment(cells)
    # A build mostly waits for the index, so several at once keep the trials fed.
    depth = min(2 * executor.width - 1, _MOST_AHEAD)
    ahead = Background(depth)
    later = (cells[group[0]] for group in groups[1:] if executor.looks_ahead)

    def prepare(cell: Cell) -> None:
        with suppress(CannotRun):
            executor.prepare(cell)

    def jobs() -> Iterator[Callable[[], None]]:
        for position, group in enumerate(groups):
            for cell in islice(later, 1 if position else depth):
                ahead.submit(prepare, cell)
            for index in group:
                stored = writer.cells[numbers[index]]
                job = _taking(numbers[index], executor, writer, listener)
                yield from [job] * (repeat or stored.cell.case.repeat)

    run_all(jobs(), executor.width)


def confirm_new_failures(
    baseline: Run, executor: Executor, writer: RunWriter, listener: Listener
) -> list[CellChange]:
    """Run suspected news again, so that a flake raises no alarm. Gives the changes that stand."""
    jobs: list[Callable[[], None]] = []
    for change in compare(writer.cells, baseline.cells):
        more = 1 + _CONFIRMATIONS - len(writer.cells[change.cell].trials) if change.is_news else 0
        # With empty caches, since another cell may have spoiled them for this one.
        scope = os.urandom(4).hex() if change.trial and change.trial.cached else ""
        jobs += [_taking(change.cell, executor, writer, listener, scope)] * more
    if jobs:
        listener.note("Running what looks new again, to tell it from a flake.")
        listener.expect(len(jobs))
        run_all(iter(jobs), executor.width)
    return compare(writer.cells, baseline.cells)


def _taking(
    number: int, executor: Executor, writer: RunWriter, listener: Listener, cache_scope: str = ""
) -> Callable[[], None]:
    """A job that takes one trial of a cell. A cell that cannot run is recorded once."""
    cell, cannot_run = writer.cells[number].cell, dict[str, str]()
    scoped = (
        replace(cell, case=replace(cell.case, cache_scope=cache_scope)) if cache_scope else cell
    )

    def take() -> None:
        if not cannot_run:
            result = executor.run(scoped)
            trial = result.trial
            if trial.environment or cannot_run.setdefault("first", trial.id) == trial.id:
                return listener.trial(cell, writer.add_trial(number, result))
        listener.expect(-1)

    return take
