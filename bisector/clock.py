"""The clock that time budgets are kept by. It stands still while trials only wait in a queue."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager


class BudgetClock:
    def __init__(self, source: Callable[[], float] = time.monotonic) -> None:
        self._source, self._lock = source, threading.Lock()
        self._queued = self._running = 0
        self._seconds, self._read_at = 0.0, source()

    def now(self) -> float:
        """Return the seconds that have counted so far. Only differences mean anything."""
        return self._advance()

    def queued(self) -> AbstractContextManager[None]:
        """Mark a trial as waiting for a scheduler, which stops the clock unless another runs."""
        return self._counted(queued=1)

    def running(self) -> AbstractContextManager[None]:
        """Mark a scheduled trial as running."""
        return self._counted(running=1)

    @contextmanager
    def _counted(self, queued: int = 0, running: int = 0) -> Iterator[None]:
        self._advance(queued, running)
        try:
            yield
        finally:
            self._advance(-queued, -running)

    def _advance(self, queued: int = 0, running: int = 0) -> float:
        with self._lock:
            before, self._read_at = self._read_at, self._source()
            if self._running or not self._queued:
                self._seconds += self._read_at - before
            self._queued += queued
            self._running += running
            return self._seconds


budget_clock = BudgetClock()
