"""Record what each test of a suite did, whichever framework runs it.

A test may run a suite of its own, whose failures it expects. Only the outermost suite counts.
"""

import os

from .hook import RECORDS, note, record

_IN_TEST = "BISECTOR_IN_TEST"
_running: "list[str]" = []


def is_nested() -> bool:
    return bool(_running) or _IN_TEST in os.environ


def must_run_all() -> bool:
    """Return True if the suite must go on past a failure, even if it was told to stop there."""
    return "BISECTOR_ALL_TESTS" in os.environ


def steady(test: str) -> str:
    """Return a test's id without the folders that differ from one trial to the next."""
    file, colons, rest = test.replace(os.path.dirname(RECORDS), "").partition("::")
    return (file.rpartition("-packages/")[2] + colons + rest).replace("\n", " ")


def report(outcome: str, test: str = "") -> None:
    note("tests", "%s %s" % (outcome, steady(test)))


def report_stop() -> None:
    """Note that tests were left out after a failure, unless nothing can be done about that."""
    if not must_run_all():
        report("stopped")


def report_failure(error: "BaseException | None", test: str, **more: object) -> None:
    record("test", error, test=steady(test), **more)


def enter(test: str) -> None:
    """Note the test that this process is in, in case it hangs or dies there."""
    _running.append(test)
    os.environ[_IN_TEST] = "1"
    note("running", "%d %s" % (os.getpid(), steady(test)))


def leave() -> None:
    del _running[-1:]
    if not _running:
        os.environ.pop(_IN_TEST, None)
    note("running", "%d %s" % (os.getpid(), steady("".join(_running[-1:]))))
