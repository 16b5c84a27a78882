"""Read what each test of a trial's suite did, under pytest or unittest."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from bisector.backends.base import Facts, text
from bisector.outcomes import Outcome, Signature, Trial, signatures_of
from bisector.text import digest, one_line, printable
from bisector.trials.diagnosis.crashes import ProcessFailure
from bisector.trials.diagnosis.signatures import scrub

_MOST_FAILURES = 5000
_STACK_CHARACTERS = 3000


@lru_cache(maxsize=2 * _MOST_FAILURES)
def test_key(test: str) -> str:
    """Shorten a test's id, because a suite has thousands and a trial keeps them all."""
    return f"{digest(test)[:8]} "


def has_passed(trial: Trial, failure: Signature) -> bool:
    """Say whether the test of this failure ran in the trial and passed, at its first attempt."""
    if not failure.test or test_key(failure.test) in trial.skipped_tests:
        return False
    if test_key(failure.test) in trial.passed_tests:
        return True
    renamed = failure.position and test_key(failure.position) in trial.passed_tests
    return bool(renamed) and all(own.test != failure.test for own in signatures_of(trial))


class Suite:
    """Holds the supervisor's notes on the tests of one trial."""

    def __init__(self, facts: Facts) -> None:
        notes = facts.get("notes", {})
        self._tests: dict[str, dict[str, None]] = defaultdict(dict)  # by outcome, in order
        for outcome, test in _pairs(notes.get("tests", b"")):
            self._tests[outcome][test] = None
        latest = dict(_pairs(notes.get("running", b"")))
        self._unfinished = {int(pid): test for pid, test in latest.items() if test}
        self.is_pytest = "pytest" in self._tests
        self.is_unittest = "unittest" in self._tests
        self.has_skips = bool(self._tests["skipped"])
        self.has_results = bool(self._tests["passed"] or self._tests["failed"] or self._unfinished)

    def attributed(self, failures: Sequence[ProcessFailure], pid: int) -> list[ProcessFailure]:
        """Return the failures of all processes, with one for every test that failed.

        `pid` is the case's own process. Another that died in a test is a worker, as of xdist.
        """
        found = [
            replace(self.within_test(failure), kind="test")
            if failure.signal and failure.pid != pid and failure.pid in self._unfinished
            else failure
            for failure in failures
        ]
        # A test that was expected to fail may do so by timing out.
        excused = self._tests["skipped"].keys() - self._tests["failed"].keys()
        found = [
            f for f in found if not (f.signature.is_test_timeout and f.signature.test in excused)
        ]
        known = {failure.signature.test for failure in found}
        return found + [_without_error(test) for test in self._tests["failed"] if test not in known]

    def within_test(self, failure: ProcessFailure) -> ProcessFailure:
        """Name the test in which a process failed."""
        test = failure.signature.test or self._unfinished.get(failure.pid, "")
        return replace(failure, signature=replace(failure.signature, test=test))

    def add_to(self, trial: Trial, failures: Sequence[ProcessFailure]) -> Trial:
        """Add every test's result to a trial whose outcome is known."""
        if not self.is_pytest and not self.is_unittest:
            return trial
        first, others = trial.signature, [f for f in failures if f.kind == "test"]
        unfinished = sorted(set(self._unfinished.values()) - {f.signature.test for f in others})
        # Memory may run out in any test after the one that took it.
        if first and not first.test and unfinished and not trial.out_of_memory:
            first = replace(first, test=unfinished[0])
        elif first and first.test and trial.outcome is Outcome.CRASH:
            # The process ended in the middle of a later test.
            others += [_without_error(test) for test in unfinished if test != first.test]
        positions = self._positions()
        later: dict[str, Signature] = {}
        for failure in others:
            test, stack = failure.signature.test, printable(failure.stack[:_STACK_CHARACTERS])
            if first and test != first.test and test not in later:
                later[test] = replace(
                    failure.signature, position=positions.get(test, ""), stack=stack
                )
        failed = {*later, first.test if first else ""}
        passed = self._tests["passed"].keys() - failed - self._tests["skipped"].keys()
        loaded = {*self._tests["loaded"], *(c for t in passed | failed for c in containers(t))}
        passed |= {positions[test] for test in passed & positions.keys()} | (loaded - failed)
        return replace(
            trial,
            signature=first and replace(first, position=positions.get(first.test, "")),
            later_failures=tuple(later.values())[:_MOST_FAILURES],
            passed_tests="".join(map(test_key, sorted(passed - {""}))),
            skipped_tests="".join(map(test_key, sorted(self._tests["skipped"]))),
            skipped_names=tuple(self._tests["skipped"])[:_MOST_FAILURES],
            ended_in=min(self._unfinished.values(), default=""),
            stopped_early="stopped" in self._tests,
        )

    def passed_names(self) -> dict[str, str]:
        """Return the id of each test that passed, with its position if it has parameters."""
        positions, others = self._positions(), {*self._tests["failed"], *self._tests["skipped"]}
        passed = (test for test in self._tests["passed"] if test not in others)
        return {test: positions.get(test, "") for test in passed}

    def _positions(self) -> dict[str, str]:
        families = defaultdict(list)
        for test in self._tests["collected"]:
            families[test.partition("[")[0]].append(test)
        return {
            test: f"{family} {number}/{len(tests)}"
            for family, tests in families.items()
            for number, test in enumerate(tests, 1)
        }


def _pairs(notes: bytes) -> list[tuple[str, str]]:
    return [line.partition(" ")[::2] for line in text(notes).split("\n")[:-1]]


def _without_error(test: str) -> ProcessFailure:
    """Describe a test that failed with no exception, as one does that was expected to raise."""
    detail = f"[{scrub(test)}]"
    signature = Signature(one_line(f"failed test {detail}"), "failed test", "", detail, test=test)
    return ProcessFailure(0, signature, "", kind="test")


def containers(test: str) -> Iterator[str]:
    """Yield the folders, module and class that had to load before this test could run."""
    name = test.partition("[")[0]
    is_pytest = "::" in name or name.endswith(".py")
    for separator in re.finditer("::|/" if is_pytest else r"\.", name):
        yield name[: separator.start()]
    if not is_pytest:
        yield from name.split(".")[:-1]  # unittest may name a module without its package
