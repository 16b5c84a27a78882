"""The seam between a search and what it hunts."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence

from bisector.bisection.evidence import Observation, Reading, Record, Verdict
from bisector.model import Case, Trial, signature_of
from bisector.trials.executor import Limits


class Oracle(ABC):
    """Says what makes a trial good, bad or no evidence. Only `judge` is required."""

    overlaps = True  # trials may run side by side, and beside builds
    relative = False  # a trial is judged beside the good end's, so no earlier run's will do
    noun = unit = ""  # what a relative oracle compares
    installs = False  # a trial is the install itself, so build tools count among the packages

    @abstractmethod
    def judge(self, seen: Observation) -> Verdict:
        """Of a trial that ran. It is asked again at each step, and may change its mind."""

    def title(self, trial: Trial) -> str:
        """What went wrong in a trial that is not good."""
        return signature_of(trial).title

    def notice(self, seen: Observation) -> None:  # noqa: B027
        """Called once for each trial of the bisection."""

    def contrast(self, trial: Trial) -> str:
        """A skipped trial's title, with whatever else sets it apart from a bad one."""
        return self.title(trial)

    def study(self, records: Mapping[int, Record], last: int) -> int | None:
        """Learn from the candidates tried so far, of 0 to `last`. May ask for a trial of one."""
        return None

    def remarks(self, readings: Sequence[Reading]) -> Iterator[str]:
        """What the user should know of these trials, if they found no boundary."""
        yield from ()

    def settle(self) -> None:  # noqa: B027
        """A boundary has been found. Later stages hunt the same thing."""

    def limits(self, case: Case, record: Record, full: bool) -> Limits | None:
        """How long a trial may run, if not as the case says. A `full` one's verdict is final."""
        return None

    def looks_bad(self, record: Record) -> bool:
        """Before it is known which end is the bad one."""
        return bool(self.read(record).failures)

    def bad_seconds(self, case: Case) -> float:
        """How long a bad trial is expected to take, if longer than a good one."""
        return 0.0

    def read(self, record: Record) -> Reading:
        ran = (seen for seen in record.seen if seen.trial.ran)
        reading = Reading(
            record, [(s, Verdict.SKIP if s.trial.untested else self.judge(s)) for s in ran]
        )
        for trial in reading.others[:1]:
            reading.other = trial.untested or self.contrast(trial)
        return reading
