"""unittest has no plugins, so listen to the result that the outermost suite is given."""

import sys

from . import suites

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _name(test: "Any") -> str:
    """Return the id of a test, or of the class or module that failed in its place."""
    kind = type(test).__name__
    if kind == "_SubTest":
        return "%s[%s]" % (test.test_case.id(), test._subDescription())
    if kind in ("_FailedTest", "ModuleSkipped"):
        return str(test._testMethodName)
    if kind == "_ErrorHolder":  # such as "setUpClass (module.Class)"
        return str(test.id().partition("(")[2].rstrip(")"))
    return str(test.id())


def _failed(test: "Any", error: "Any") -> None:
    label = getattr(test, "test_case", test).id().partition(" ")[0].rpartition(".")[2]
    suites.report_failure(error[1], _name(test), label=label)


def _subtest_ended(test: "Any", subtest: "Any", error: "Any") -> None:
    suites.report("collected", _name(subtest))
    if error:
        _failed(subtest, error)
    else:
        suites.report("passed", _name(subtest))


def _reporter(outcome: str) -> "Any":
    return lambda test, *_: suites.report(outcome, _name(test))


_LISTENERS = {
    "startTest": lambda test: suites.enter(_name(test)),
    "stopTest": lambda test: suites.leave(),
    "addSuccess": _reporter("passed"),
    "addSkip": _reporter("skipped"),
    "addExpectedFailure": _reporter("skipped"),
    "addUnexpectedSuccess": _reporter("failed"),
    "addError": _failed,
    "addFailure": _failed,
    "addSubTest": _subtest_ended,
}


def _listened_to(method: "Any", listener: "Any") -> "Any":
    def listened(*args: object, **kwargs: object) -> object:
        try:
            listener(*args)
        except Exception:
            pass  # trouble in here must never change what the case does
        return method(*args, **kwargs)

    return listened


def install() -> None:
    suite: Any = sys.modules["unittest.suite"].TestSuite
    run = suite.run

    def watched_run(self: object, result: "Any", *args: object, **kwargs: object) -> object:
        own = getattr(result, "__dict__", None)
        if own is None or "startTest" in own or suites.is_nested():
            return run(self, result, *args, **kwargs)
        names = [name for name in _LISTENERS if hasattr(result, name) and name not in own]
        own.update({name: _listened_to(getattr(result, name), _LISTENERS[name]) for name in names})
        if suites.must_run_all():
            result.failfast = False
        suites.report("unittest")
        try:
            return run(self, result, *args, **kwargs)
        finally:
            for name in names:
                own.pop(name, None)
            if getattr(result, "shouldStop", False):
                suites.report_stop()

    suite.run = watched_run
