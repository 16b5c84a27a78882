"""Threads that wait on trials and builds. None of them can keep the process alive."""

import queue
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any


def run_all(given: Iterable[Callable[[], object]], width: int) -> None:
    """Run jobs in order, `width` at a time. The first error stops new ones, and is raised."""
    width = min(width, len(given)) if isinstance(given, list) else width
    jobs, lock = iter(given), threading.Lock()
    errors: list[BaseException] = []

    def work() -> None:
        try:
            while not errors:
                with lock:
                    job = next(jobs, None)
                if job is None:
                    return
                job()
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=work, daemon=True) for _ in range(width)]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive() and not errors:
                thread.join(0.1)
    except BaseException as error:
        errors.append(error)
        raise
    if errors:
        # A trial that is about to end is worth keeping.
        for thread in threads:
            thread.join(2 / width)
        raise errors[0]


class Background:
    """Does work in advance. Errors are dropped: whoever needs the result meets them again."""

    def __init__(self, width: int) -> None:
        self._queue: queue.SimpleQueue[tuple[Callable[..., object], tuple[Any, ...]]]
        self._queue = queue.SimpleQueue()
        self._slots = threading.Semaphore(width)

    def submit(self, function: Callable[..., object], *arguments: Any) -> None:
        self._queue.put((function, arguments))
        if self._slots.acquire(blocking=False):
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        with suppress(queue.Empty):
            while True:
                function, arguments = self._queue.get_nowait()
                with suppress(Exception):
                    function(*arguments)
        self._slots.release()
