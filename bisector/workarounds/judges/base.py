"""Defines what the search needs to know of a symptom."""

from abc import ABC, abstractmethod
from enum import Enum
from statistics import median

from bisector.bisection.evidence import Record
from bisector.bisection.loop import Search
from bisector.outcomes import Outcome, Trial, signature_of
from bisector.trials.executor import Limits
from bisector.workarounds.bench import Bench
from bisector.workarounds.record import Tally


class Look(Enum):
    WORKS = "nothing is wrong, so far"
    SAME = "it shows the symptom"
    OTHER = "it cannot run, or fails in another way"


class Judge(ABC):
    kind = ""  # as the catalogue names symptoms
    good: Record | None = None  # the side that a value or an output is compared with

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.title: str | None = None  # of the symptom, once it has shown
        self.example: Trial | None = None  # a trial that shows it

    @abstractmethod
    def learn(self, most_trials: int) -> Search[bool]:
        """Run the uncured case until the symptom shows. Return False if it does not."""

    @abstractmethod
    def shows(self, control: Record) -> Search[bool]:
        """Say whether the symptom also shows in another record of the uncured case."""

    @abstractmethod
    def look(self, record: Record) -> Search[Look]:
        """Judge a remedy in as few trials as will do. Asking again takes no more."""

    @abstractmethod
    def prove(self, record: Record, error_rate: float) -> Search[Tally | None]:
        """Compare a remedy with the uncured case in fresh trials. Return None if it is no cure."""

    @abstractmethod
    def limits(self, record: Record) -> Limits:
        """Return the limits of the record's next trial."""

    def be_more_patient(self) -> bool:
        """Wait longer before a trial counts as hung. Return False if none was cut short."""
        return False

    def notes(self) -> list[str]:
        return []


def has_passed_wholly(trial: Trial) -> bool:
    return trial.outcome is Outcome.PASS and not trial.untested


def usual_seconds(trials: list[Trial]) -> float:
    """Return the time of a usual trial, without a first one's warming or any wait for a core."""
    return median(max(t.seconds - t.starved_seconds, t.seconds / 20) for t in trials[1:] or trials)


def what_it_does(record: Record) -> str:
    if not record.trials:
        return f"cannot run ({record.obstacle})"
    last = record.trials[-1]
    if last.untested:
        return f"tests nothing ({last.untested})"
    return f"fails with `{signature_of(last).title}`" if last.failed else "passes"
