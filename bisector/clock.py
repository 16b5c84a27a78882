"""Measures the time that counts toward a limit such as `--budget`.

Time does not count while a trial waits in Slurm's queue and no other trial is running.
"""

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
        """Return the seconds that have counted since this clock was made."""
        return self._advance()

    def queued(self) -> AbstractContextManager[None]:
        """Stop the clock while a trial waits in Slurm's queue, unless another trial is running."""
        return self._counted(queued=1)

    def running(self) -> AbstractContextManager[None]:
        """Keep the clock going while a trial runs under Slurm, even if others are waiting."""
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
