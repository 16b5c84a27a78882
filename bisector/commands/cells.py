"""Runs the trials of a matrix's cells."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from bisector.errors import CannotRun
from bisector.matrix.expand import by_environment
from bisector.model import Cell
from bisector.outcomes import Trial
from bisector.progress import Listener
from bisector.results.store import RunWriter
from bisector.threads import Background, run_all
from bisector.trials.executor import Executor, with_own_cache

_MOST_AHEAD = 8


class Grid:
    """Runs the cells of one matrix, which are known by their numbers in the run."""

    def __init__(
        self, cells: Sequence[Cell], executor: Executor, writer: RunWriter, listener: Listener
    ) -> None:
        self.numbers = writer.add_cells(cells)
        self.writer = writer
        self.listener = listener
        self.width = self.widest = executor.width
        self.own_caches: dict[int, str] = {}  # of the cells that do not use the shared cache
        self.shared_a_cache: set[str] = set()  # the ids of the trials that did use it
        self.beside: dict[str, list[int]] = {}  # by a failed trial's id, the cells that overlapped
        self._cells = cells
        self._executor = executor
        self._running: dict[object, tuple[int, list[int]]] = {}
        self._lock = threading.Lock()

    def cell(self, number: int) -> Cell:
        return self.writer.cells[number].cell

    def trials(self, number: int) -> list[Trial]:
        return self.writer.cells[number].trials

    def by_case(self) -> list[list[int]]:
        cases: dict[str, list[int]] = {}
        for number in self.numbers:
            cases.setdefault(self.cell(number).case.name, []).append(number)
        return list(cases.values())

    def run(self, repeat: int | None) -> None:
        """Take every cell's trials, while the next environments are built."""
        cells, executor = self._cells, self._executor
        executor.announce(cells)
        self.listener.expect(sum(repeat or cell.case.repeat for cell in cells))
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
                    job = self._taking(self.numbers[index])
                    yield from [job] * (repeat or cells[index].case.repeat)

        run_all(jobs(), self.width)

    def take(self, more: Mapping[int, int], warning: str = "") -> None:
        """Take so many more trials of each of these cells."""
        self.listener.expect(sum(more.values()))
        jobs = [job for n, many in more.items() for job in [self._taking(n, warning)] * many]
        run_all(jobs, self.width)

    def retake(self, dropped: Sequence[tuple[int, Trial]], why: str) -> None:
        """Drop these trials of these cells, and take new ones in their place that say why."""
        self.listener.note(why)
        self.writer.drop(trial for _, trial in dropped)
        self.take(Counter(number for number, _ in dropped), why)

    def check(self, numbers: Iterable[int], how: str, cache: str | None = None) -> list[Trial]:
        """Run a trial of each cell, side by side. These are not stored, and count for nothing.

        `cache` names the cache to use in place of each cell's usual one.
        """
        trials: dict[int, Trial] = {}

        def run(place: int, number: int) -> None:
            cell = self.cell(number)
            name = self.own_caches.get(number, "") if cache is None else cache
            trials[place] = self._executor.run(with_own_cache(cell, name)).trial
            self.listener.trial(cell, trials[place], f"{cell.label}, as a check {how}")

        jobs = [partial(run, *each) for each in enumerate(numbers)]
        self.listener.expect(len(jobs))
        run_all(jobs, len(jobs))
        return [trials[place] for place in sorted(trials)]

    def _taking(self, number: int, warning: str = "") -> Callable[[], None]:
        """Return a job that takes one trial of a cell. A cell that cannot run is recorded once."""
        cell, cache = self.cell(number), self.own_caches.get(number, "")
        cannot_run: dict[str, str] = {}

        def take() -> None:
            if cannot_run:
                return self.listener.expect(-1)
            with self._neighbours(number) as neighbours:
                result = self._executor.run(with_own_cache(cell, cache))
            trial = result.trial
            if not trial.environment and cannot_run.setdefault("first", trial.id) != trial.id:
                return self.listener.expect(-1)
            if trial.failed:
                self.beside[trial.id] = neighbours
            if not cache and trial.ran:
                self.shared_a_cache.add(trial.id)
            if warning:
                result = replace(result, trial=replace(trial, warnings=(*trial.warnings, warning)))
            self.listener.trial(cell, self.writer.add_trial(number, result))

        return take

    @contextmanager
    def _neighbours(self, number: int) -> Iterator[list[int]]:
        """Yield a list that collects the cells whose trials run beside this one."""
        token, own = object(), list[int]()
        with self._lock:
            for other, theirs in self._running.values():
                own.append(other)
                theirs.append(number)
            self._running[token] = number, own
        try:
            yield own
        finally:
            with self._lock:
                del self._running[token]
