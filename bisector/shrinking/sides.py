"""Run a shrinking case on its good and its bad side, through the loop that searches use."""

from collections.abc import Sequence

from bisector.bisection.evidence import Observation, Record
from bisector.bisection.log import TrialLog
from bisector.bisection.loop import Search, TrialLoop, TrialRequest
from bisector.model import Cell
from bisector.outcomes import Result, Trial
from bisector.progress import Listener
from bisector.shrinking.repro import Repro
from bisector.trials.attempts import UsualAttempts
from bisector.trials.executor import Executor, Limits, with_own_cache

GOOD, BAD = "good", "bad"


class ReachedOut(Exception):
    """An edited case tried something outside its trial that the original did not."""

    def __init__(self, attempts: Sequence[str]) -> None:
        self.attempts = attempts


class _LatestResult:
    """This keeps only the latest result. The final script's trials are stored at the end."""

    result: Result

    def keep(self, record: Record, result: Result) -> Observation:
        self.result = result
        return Observation(result.trial, lambda: "")

    def drop(self, trials: Sequence[Trial]) -> None:
        pass

    def log_path(self, trial: Trial) -> str:
        return "not kept"


class Sides:
    def __init__(self, executor: Executor, cells: dict[str, Cell]) -> None:
        """Set up the trial loop. With no good cell, the signature alone decides.

        The executor confines the trials.
        """
        self.cells = cells
        self.is_unedited = True  # while it is, what the trials try counts as the user's own wish
        self._usual = UsualAttempts()
        self.taken: list[tuple[str, Result]] = []  # since it was last emptied
        self._latest = _LatestResult()
        log = TrialLog(
            executor, self._latest, Listener(), overlaps=False, pools_identical_builds=False
        )
        self.loop = TrialLoop(log)

    @property
    def trials(self) -> int:
        return self.loop.log.fresh_trials

    def trial(self, repro: Repro, side: str, limits: Limits) -> Search[Result]:
        """Ask for one trial. If the edited case cannot even be built, that is its result."""
        cell = with_own_cache(repro.cell(self.cells[side]), side)
        yield TrialRequest([Record(cell, side)], lambda _: limits)
        result = self._latest.result
        if self.is_unedited:
            self._usual.learn(result.trial, side)
        elif attempts := self._usual.new_in(result.trial):
            raise ReachedOut(attempts)
        self.taken.append((side, result))
        return result
