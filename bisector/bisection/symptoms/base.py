"""Defines what a search needs to know of the symptom that it hunts."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

from bisector.bisection.boundary import Boundary
from bisector.bisection.evidence import Observation, Reading, Record, Verdict
from bisector.bisection.loop import TrialRequest
from bisector.model import Case
from bisector.outcomes import Trial, signature_of
from bisector.trials.executor import Limits


class Oracle(ABC):
    """Says what makes a trial good, bad or no evidence. Only `judge` is required.

    A `Symptom` is what the user asked for, and is stored. Its oracle also holds what the trials
    have taught, such as how long a healthy one takes.
    """

    overlaps = True  # trials may run side by side, and beside builds
    relative = False  # a trial is judged beside the good end's, so no earlier run's will do
    measures = False  # a trial gives a value, and is neither good nor bad by itself
    installs = False  # a trial is the install itself, so build tools count among the packages
    described = False  # the user said which failure is meant
    noun = unit = ""  # what a relative oracle compares
    most_rounds = 45  # of a scan; they rule out a failure in one trial of ten, at any one release

    # Judging trials

    @abstractmethod
    def judge(self, seen: Observation) -> Verdict:
        """Judge a trial that ran. It is asked again at each step, and the verdict may change."""

    def read(self, record: Record) -> Reading:
        ran = (seen for seen in record.seen if seen.trial.ran)
        judged = [(s, Verdict.SKIP if s.trial.untested else self.judge(s)) for s in ran]
        reading = Reading(record, judged, shown=self.shown)
        for trial in reading.others[:1]:
            reading.other = trial.untested or self.contrast(trial)
        return reading

    def shown(self, trial: Trial) -> Trial:
        """Return a bad trial with the hunted failure first, if it has several."""
        return trial

    def title(self, trial: Trial) -> str:
        """Say what went wrong in a trial that is not good."""
        return signature_of(trial).title

    def contrast(self, trial: Trial) -> str:
        """Return a skipped trial's title, with whatever else sets it apart from a bad one."""
        return self.title(trial)

    def notice(self, seen: Observation) -> None:  # noqa: B027
        """Learn from a trial. This is called once for each trial of the bisection."""

    # Running trials

    def limits(self, record: Record, full: bool) -> Limits | None:
        """Say how long a trial may run, if not as the case says. A `full` one is not cut short."""
        return None

    def request(self, records: Sequence[Record], full: bool = False, **more: Any) -> TrialRequest:
        return TrialRequest(records, partial(self.limits, full=full), full, **more)

    def bad_seconds(self, case: Case) -> float:
        """Say how long a bad trial is expected to take, if that is longer than a good one."""
        return 0.0

    # During a search. `records` has the candidates that were tried, of 0 (good) to `last` (bad).

    def study(self, records: Mapping[int, Record], last: int) -> int | None:
        """Learn what is hunted. Return the index of a candidate if that takes another trial."""
        return None

    def follow_rewording(self, records: Mapping[int, Record]) -> int | None:
        """Learn other wordings of the failure. Return an index if that takes another trial."""
        return None

    def conclude(self, boundary: Boundary) -> Boundary:
        """Add what the user should know to an answer. Later searches hunt the same thing."""
        return boundary

    def beyond(self, record: Record) -> "Oracle | None":
        """Return an oracle for a further change after this bad record, if the symptom has those."""
        return None

    # During a scan, where no end says what is hunted

    def sightings(self, record: Record) -> list[Trial]:
        """Return the record's trials that show anything which may be hunted."""
        return self.read(record).failures

    def targets(self, sightings: Sequence[Trial]) -> dict[Hashable, list[Trial]]:
        """Group sightings by what they show."""
        return {self.noun: list(sightings)} if sightings else {}

    def is_severe(self, target: Any) -> bool:
        """Say whether a target matters more than the usual kind."""
        return False

    def hunt(self, target: Any) -> bool:
        """Hunt one of the `targets` from now on. Return False if it was hunted in other words."""
        return True

    def needs_repeat(self, record: Record, sightings: Sequence[Trial]) -> bool:
        """Say whether repeats of this record may show that two targets are one."""
        return False

    def learn_reference(self, records: Mapping[int, Record], last: int) -> int | None:
        """Learn what a good trial looks like. Return an index if that takes another trial."""
        return None

    def looks_bad(self, record: Record) -> bool:
        """Say whether the record shows the symptom, even before it is known which end is bad."""
        return bool(self.read(record).failures)
