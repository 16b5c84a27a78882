"""Reads what one trial of a suite says about one of its tests."""

from collections.abc import Iterable
from enum import Enum
from functools import cached_property

from bisector.outcomes import Signature, Trial, signatures_of
from bisector.trials.diagnosis.suites import containers, has_passed
from bisector.trials.diagnosis.tested import CANNOT_TEST

COMMAND = ""  # in place of a test, for a failure of the command as a whole


class State(Enum):
    PASSED = "it ran and passed"
    FAILED = "it ran and failed"
    ABSENT = "it was skipped, or is not in the suite"
    HIDDEN = "another failure kept it from running"


class Reading:
    """Holds one trial, and the tests that it was limited to, if any."""

    def __init__(self, trial: Trial, selection: frozenset[str], is_fresh: bool) -> None:
        self.trial = trial
        self.selection = selection
        self.is_fresh = is_fresh  # this run took it

    @cached_property
    def failures(self) -> dict[str, Signature]:
        """Return each failure by its test."""
        trial = self.trial
        if trial.exit_code == CANNOT_TEST:
            return {}
        found = {signature.test: signature for signature in reversed(signatures_of(trial))}
        if trial.ended_in and not found:
            title = f"the suite ended in the middle of {trial.ended_in}"
            found[trial.ended_in] = Signature(title, "early exit", test=trial.ended_in)
        if self.selection and trial.misuse:  # none of the chosen tests exists here
            found.pop(COMMAND, None)
        return dict(reversed(found.items()))

    @cached_property
    def _by_position(self) -> dict[str, Signature]:
        return {each.position: each for each in self.failures.values() if each.position}

    def failure(self, test: Signature) -> Signature | None:
        """Return how the test of this signature failed here, even if its id has changed."""
        if own := self.failures.get(test.test):
            return own
        return None if has_passed(self.trial, test) else self._by_position.get(test.position)

    def state(self, test: Signature) -> State:
        if self.failure(test):
            return State.FAILED
        if self.trial.exit_code == CANNOT_TEST:
            return State.HIDDEN
        if test.test == COMMAND:
            return State.HIDDEN if self.trial.ended_in else State.PASSED
        if has_passed(self.trial, test):
            return State.PASSED
        above = any(each in self.failures for each in (COMMAND, *containers(test.test)))
        return State.HIDDEN if above or self.trial.ended_in else State.ABSENT


def named(tests: Iterable[str]) -> tuple[str, ...]:
    """Return the ids of these tests, without the command as a whole."""
    return tuple(sorted(set(tests) - {COMMAND}))
