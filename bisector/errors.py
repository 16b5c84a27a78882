"""Errors that end a command. Each gives the place, the cause and the way out."""

import difflib
import errno
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from bisector.hiding.replace import redact

T = TypeVar("T")
_PAUSES = (0.5, 2.0)


class BisectorError(Exception):
    exit_code = 3
    result: Any = None  # what was done before it, if a call of the API raised it

    def __str__(self) -> str:
        return redact(super().__str__())


class UsageError(BisectorError):
    """The arguments are bad, or a file that the user wrote is."""

    exit_code = 2


class NotShown(BisectorError):
    """A stored failure does not show any more."""

    exit_code = 1


class InfrastructureError(BisectorError):
    """Network, credentials, disk or engine trouble. It says nothing about any case."""


class TransientError(InfrastructureError):
    """This infrastructure trouble may pass, so it is worth another try."""


class Unavailable(InfrastructureError):
    """There is no Docker engine, or it cannot supply an image."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}. {remedy}")
        self.cause = cause


class NotYet(InfrastructureError):
    """A dry run met an image that a real run would pull or build."""


class CannotRun(Exception):
    """One cell cannot run; the others go on."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason, log)
        self.reason = reason
        self.log = log


class Broken(CannotRun):
    """The environment cannot be built."""


class BrokenProject(Broken):
    """The user's own project does not build, whichever release is asked for beside it."""


class Skipped(CannotRun):
    """The hardware or image that the cell needs is missing."""


class Unsupported(Skipped):
    """The cell's build cannot use this GPU."""


class Cancelled(Exception):
    """The work was stopped from outside, and has no result."""


def retrying(action: Callable[[], T]) -> T:
    for pause in _PAUSES:
        try:
            return action()
        except TransientError:
            time.sleep(pause)
    return action()


def disk_full(place: str) -> InfrastructureError:
    return InfrastructureError(
        f"the disk is full at {place}. Finished trials are kept. Free some room with "
        "`bisector cache prune`, or set --disk-budget."
    )


def from_system(error: OSError) -> InfrastructureError:
    place = str(error.filename or "the cache or results folder")
    told = InfrastructureError(f"{place}: {error.strerror or error}. Run `bisector doctor`.")
    told = disk_full(place) if error.errno in (errno.ENOSPC, errno.EDQUOT) else told
    vars(told).update(vars(error))
    return told


def require_linux() -> None:
    if sys.platform != "linux":
        raise InfrastructureError(
            "cases run on Linux only. On Windows use WSL 2, and on macOS a Linux virtual machine. "
            "`report`, `show` and `export` work here."
        )


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence that names the nearest known words, or some of them if none is near."""
    choices = list(known)
    near = difflib.get_close_matches(word, choices, n=3)
    if near:
        return f"Did you mean {' or '.join(map(repr, near))}?"
    more = ", ..." if len(choices) > 20 else ""
    return f"Choose from: {', '.join(choices[:20])}{more}." if choices else "There are none."
