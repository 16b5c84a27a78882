"""Detect signs that something other than the case decided a trial."""

import re
import threading
import time

from bisector.backends.base import Facts
from bisector.model import Case
from bisector.outcomes import Trial

_FULL_BYTES, _LOW_BYTES = 2**20, 256 * 2**20
_NO_ROOM = re.compile(r"No space left|ENOSPC|disk is full")
_NO_MEMORY = re.compile(r"MemoryError|[Cc]an(?:not|'t) allocate memory|bad_alloc")
_STOPS = {"SIGHUP": 1, "SIGINT": 2, "SIGKILL": 9, "SIGTERM": 15}


def disk_was_full(facts: Facts, log: str) -> bool:
    """Return True if a trial failed on a full disk.

    It checks both the free space and the log: libraries word the error in many ways, and a case may
    free the space again as it dies.
    """
    if facts["status"] == 0:
        return False
    free: int = facts["free_bytes"]
    return (
        free < _FULL_BYTES
        or "Disk quota exceeded" in log
        or (free < _LOW_BYTES and bool(_NO_ROOM.search(log)))
    )


def lacked_memory(case: Case, trial: Trial, facts: Facts) -> bool:
    """Return True if the machine ran out of memory, as opposed to the case passing its limit."""
    if trial.out_of_memory:
        return not case.memory or (facts["limit"] != "memory" and facts["peak"] <= case.memory)
    if not trial.outcome.failed or not trial.signature:
        return False
    return bool(facts.get("oom_killed") or _NO_MEMORY.search(trial.signature.title))


class Stops:
    """A cancelled job signals all its processes, and may reach the case before it reaches us.

    So a trial that such a signal ended counts only once a later one has ended that way too.
    """

    def __init__(self) -> None:
        self._first: dict[str, float] = {}
        self._lock = threading.Lock()

    def reason_to_retry(self, case: Case, trial: Trial, facts: Facts, began: float) -> str | None:
        """Return the signal that ended the trial, if it has to be run again.

        `began` is on the monotonic clock.
        """
        by = trial.signal if trial.signal in _STOPS else None
        by = by or next((name for name, n in _STOPS.items() if trial.exit_code == 128 + n), None)
        by = by or ("SIGINT" if trial.exception == "KeyboardInterrupt" else None)
        if not by and not facts.get("signalled"):
            return None
        with self._lock:
            first = self._first.setdefault(case.identity, time.monotonic())
        return (by or "a signal") if began < first else None
