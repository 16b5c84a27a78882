"""Establishes what the suite does at the good end, which every other result is compared with."""

from bisector.outcomes import Outcome, Signature
from bisector.upgrading.bench import Attempt, Bench, Undecided
from bisector.upgrading.readings import Reading, State

_MOST_TRIES = 5


class Baseline:
    def __init__(self, bench: Bench, good: Attempt) -> None:
        """Run the suite at the good end until it has run through. May raise `Undecided`."""
        self.good = good
        while not (usable := next(filter(_is_usable, good.whole), None)):
            fresh = [reading for reading in good.whole if reading.is_fresh]
            if good.obstacle or len(fresh) >= _MOST_TRIES or (fresh and _is_hopeless(fresh[-1])):
                raise Undecided(_complaint(good))
            bench.run(good, names_tests=True)
        bench.set_pace(usable.trial.seconds)
        self._passed = [
            Signature("", "", test=test, position=position)
            for test, position in usable.trial.passed_names.items()
        ]

    def lost(self, attempt: Attempt, state: State) -> list[str]:
        """Return the tests that passed at the good end, and have this state in each trial here."""
        whole = attempt.whole
        return [t.test for t in self._passed if all(reading.state(t) is state for reading in whole)]


def _is_usable(reading: Reading) -> bool:
    trial = reading.trial
    if trial.untested or trial.ended_in:
        return False
    return bool(trial.passed_names) or (trial.outcome is Outcome.PASS and not trial.passed_tests)


def _is_hopeless(reading: Reading) -> bool:
    trial = reading.trial
    return bool(trial.misuse or trial.untested) or trial.outcome is Outcome.HANG


def _complaint(good: Attempt) -> str:
    if good.obstacle:
        return (
            f"The good end cannot run: {good.obstacle}. Name its Python with --python, add what it "
            "lacks with --with, or give another --good-env."
        )
    trial = good.whole[-1].trial
    failure = trial.signature.title if trial.signature else "it ends early"
    if trial.untested:
        return f"The command tests nothing at the good end: {trial.untested}."
    if trial.ended_in:
        return (
            f"At the good end the suite never gets past {trial.ended_in} ({failure}), so the tests "
            "after it would go unchecked. Deselect that test in the command."
        )
    return (
        f"Nothing passes at the good end: {failure}. Mend that first, add what the command lacks "
        f"with --with, or give another --good-env. Its log is {trial.log} in the results."
    )
