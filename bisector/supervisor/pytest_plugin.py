"""pytest exits 1 for every bug and 0 when it tests nothing, so record what each test did."""

import pytest

from .hook import note, record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator
    from typing import Any

note("tests", "started")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests() -> "Generator[None, Any, None]":
    failure = (yield).excinfo
    if failure and failure[0].__name__ == "ConftestImportFailure":
        record("test", failure[1].__cause__ or failure[1].__context__, test="")


def pytest_exception_interact(node: "Any", call: "Any") -> None:
    error = call.excinfo.value
    if type(error).__name__ == "CollectError":
        error = error.__cause__ or error.__context__ or error
    record("test", error, test=str(node.nodeid))


def pytest_internalerror(excinfo: "Any") -> None:
    record("exception", excinfo.value)


def pytest_collectreport(report: "Any") -> None:
    if report.skipped:
        note("tests", "skipped " + report.nodeid)


def pytest_runtest_logreport(report: "Any") -> None:
    if report.when == "call" or not report.passed:
        outcome = "xfailed" if report.skipped and hasattr(report, "wasxfail") else report.outcome
        note("tests", "%s %s" % (outcome, report.nodeid))
