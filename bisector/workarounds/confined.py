"""Confines the trials of guessed switches, and checks what they tried to do."""

from collections.abc import Iterator, Sequence

from bisector.errors import Skipped, UsageError
from bisector.model import Cell
from bisector.outcomes import Result, Trial
from bisector.trials.attempts import UsualAttempts
from bisector.trials.confinement import ConfinedExecutor, Consent
from bisector.trials.executor import UNCONFINED, Executor, Limits
from bisector.trials.runner import not_run


class ConfinedWhereAsked(ConfinedExecutor):
    """Confines the trials whose limits say so.

    Where that cannot be done, and the user does not consent, only those are skipped. Releases can
    still be tried.
    """

    def __init__(self, executor: Executor, consent: Consent) -> None:
        super().__init__(executor, consent)
        self._plain = executor

    def run(self, cell: Cell, cut: Limits | None = None) -> Result:
        if not cut or not cut.confined:
            return self._plain.run(cell, cut)
        try:
            return super().run(cell, cut)
        except UsageError as error:
            if not str(error).startswith(UNCONFINED):
                raise
            return not_run(Skipped(UNCONFINED))


def new_harm(uncured: Sequence[Trial], cured: Sequence[Trial]) -> list[str]:
    """Return what the cured trials tried that may do harm, and that the uncured ones did not."""
    usual = UsualAttempts()
    for trial in uncured:
        usual.learn(trial)
    return list(dict.fromkeys(each for t in cured for each in _harmful(usual.new_in(t))))


def _harmful(attempts: Sequence[str]) -> Iterator[str]:
    """A cured case gets further than a failing one, so it may well write more files of its own."""
    created = {each.partition(" ")[2] for each in attempts if each.startswith("create ")}
    for attempt in attempts:
        verb, _, target = attempt.partition(" ")
        is_own_file = verb in ("write", "change") and target.startswith(("./", "~/"))
        if target not in created and not is_own_file and verb != "list":
            yield attempt
