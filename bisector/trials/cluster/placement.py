"""Choose a worker for each trial. This module does no I/O."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from bisector.model import Cell

# What a build is taken to cost until one has been timed.
_FIRST_GUESS_SECONDS = 2.0


@dataclass(eq=False)
class Worker:
    address: str
    threads: int
    resources: dict[str, float]  # as the worker spelled them
    running: int = 0
    taken: Counter[str] = field(default_factory=Counter)
    environments: set[str] = field(default_factory=set)

    def resource(self, cell: Cell) -> str | None:
        """Return the worker's name for the cell's accelerator, if it has enough of them."""
        wanted = cell.platform.accelerator
        enough = (name for name, amount in self.resources.items() if amount >= cell.case.gpus)
        return next((name for name in enough if name.lower() == wanted), None)

    def needs(self, cell: Cell) -> dict[str, int]:
        name = self.resource(cell)
        return {name: cell.case.gpus} if name and not cell.case.share_gpu else {}

    def is_free(self, cell: Cell) -> bool:
        fits = (
            self.taken[name] + n <= self.resources[name] for name, n in self.needs(cell).items()
        )
        return self.running < self.threads and all(fits)


class Placement:
    def __init__(self) -> None:
        self.build_seconds = _FIRST_GUESS_SECONDS
        self._changed = threading.Condition()

    @contextmanager
    def slot(
        self, cell: Cell, environment: str, able: Callable[[], list[Worker]]
    ) -> Iterator[Worker]:
        """Wait for a worker that has the environment, but no longer than building it would take."""
        start = time.monotonic()
        while True:
            workers = able()
            holders = [worker for worker in workers if environment in worker.environments]
            patient = holders and time.monotonic() - start < self.build_seconds
            with self._changed:
                if free := [w for w in (holders if patient else workers) if w.is_free(cell)]:
                    worker = min(
                        free, key=lambda w: (w not in holders, w.running, len(w.environments))
                    )
                    worker.running += 1
                    worker.taken.update(worker.needs(cell))
                    break
                self._changed.wait(0.1)
        try:
            yield worker
        finally:
            with self._changed:
                worker.running -= 1
                worker.taken.subtract(worker.needs(cell))
                self._changed.notify_all()
