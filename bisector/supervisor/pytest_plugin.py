"""pytest exits 1 for every bug and 0 when it tests nothing, so record what each test did."""

import sys
import threading

import pytest

from . import selection, suites
from .describe import places, stack
from .hook import record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator
    from typing import Any

if not suites.is_nested():
    suites.report("pytest")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests() -> "Generator[None, Any, None]":
    failure = (yield).excinfo
    if failure and failure[0].__name__ == "ConftestImportFailure" and not suites.is_nested():
        suites.report_failure(failure[1].__cause__ or failure[1].__context__, "")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: "Any") -> None:
    if suites.is_nested():
        config.pluginmanager.register(_InnerSuite())
        return
    config.pluginmanager.register(_Suite())
    if suites.must_run_all():
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True


def _error(call: "Any") -> BaseException:
    error: BaseException = call.excinfo.value
    if type(error).__name__ == "CollectError":
        return error.__cause__ or error.__context__ or error
    return error


def _name(report: "Any") -> str:
    subtest = getattr(report, "_sub_test_description", getattr(report, "sub_test_description", 0))
    return "%s[%s]" % (report.nodeid, subtest()) if callable(subtest) else str(report.nodeid)


class _InnerSuite:
    """A test ran this suite. Its failures matter only if that test fails because of them."""

    def pytest_exception_interact(self, call: "Any") -> None:
        record("inner test", _error(call))


class _Suite:
    def __init__(self) -> None:
        self._retried: set[str] = set()
        self._timed_out: set[str] = set()
        self._thread = threading.get_ident()

    def pytest_sessionstart(self) -> None:
        plugin = sys.modules.get("pytest_timeout")
        for name in ("timeout_sigalrm", "timeout_timer"):
            if hasattr(plugin, name):
                setattr(plugin, name, self._noting_timeout(getattr(plugin, name)))

    def _noting_timeout(self, end_test: "Any") -> "Any":
        """Wrap a function with which pytest-timeout ends a test, or the whole process."""

        def noted(item: "Any", *args: object, **kwargs: object) -> object:
            __tracebackhide__ = True
            self._timed_out.add(item.nodeid)
            frames = places(stack(sys._current_frames().get(self._thread)))
            own = [place for place in frames if not place[0].endswith("pytest_timeout.py")]
            suites.report_failure(None, item.nodeid, timed_out=own)
            return end_test(item, *args, **kwargs)

        return noted

    def pytest_itemcollected(self, item: "Any") -> None:
        if item.nodeid.endswith("]"):
            suites.report("collected", item.nodeid)

    def pytest_collection_modifyitems(self, items: "list[Any]") -> None:
        items[:] = [item for item in items if selection.includes(suites.steady(item.nodeid))]

    def pytest_collectreport(self, report: "Any") -> None:
        if not report.failed:
            suites.report("loaded" if report.passed else "skipped", report.nodeid)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: "Any") -> "Generator[None, Any, None]":
        self._thread = threading.get_ident()
        suites.enter(item.nodeid)
        yield
        suites.leave()

    def pytest_runtest_logreport(self, report: "Any") -> None:
        outcome = report.outcome
        if outcome not in ("passed", "failed", "skipped"):  # a plugin will run the test again
            self._retried.add(report.nodeid)
            outcome = "failed"
        if report.when == "call" or outcome != "passed":
            suites.report(outcome, _name(report))

    def pytest_exception_interact(self, call: "Any", report: "Any") -> None:
        """Record a failed attempt. pytest calls this even for one that is then run again."""
        failed = report.failed or report.nodeid in self._retried
        if failed and report.nodeid not in self._timed_out:
            suites.report_failure(_error(call), _name(report))

    def pytest_internalerror(self, excinfo: "Any") -> None:
        record("exception", excinfo.value)

    def pytest_keyboard_interrupt(self, excinfo: "Any") -> None:
        if excinfo.typename == "Interrupted":  # by an error in collecting, or by xdist's -x
            suites.report_stop()

    def pytest_sessionfinish(self, session: "Any") -> None:
        if getattr(session, "shouldfail", False):
            suites.report_stop()
