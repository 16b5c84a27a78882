"""The seam between a search and what it hunts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from bisector.bisection.evidence import Observation, Reading, Record, Verdict
from bisector.model import Case, Trial, signature_of
from bisector.trials.executor import Cut


class Oracle(ABC):
    """Says what makes a trial good, bad or no evidence. Only `judge` is required."""

    overlaps = True  # trials may run side by side, and beside builds

    @abstractmethod
    def judge(self, seen: Observation) -> Verdict:
        """Of a trial that ran. It is asked again at each step, and may change its mind."""

    def title(self, trial: Trial) -> str:
        """What went wrong in a trial that is not good."""
        return signature_of(trial).title

    def notice(self, seen: Observation) -> None:  # noqa: B027
        """Called once for each trial of the bisection."""

    def study(self, records: Mapping[int, Record], last: int) -> int | None:
        """Learn from the candidates tried so far, of 0 to `last`. May ask for a trial of one."""
        return None

    def settle(self) -> None:  # noqa: B027
        """A boundary has been found. Later stages hunt the same thing."""

    def limits(self, case: Case, record: Record) -> Cut | None:
        """How long a trial may run whose verdict can be provisional."""
        return None

    def looks_bad(self, record: Record) -> bool:
        """Before it is known which end is the bad one."""
        return bool(self.read(record).failures)

    def bad_seconds(self, case: Case) -> float:
        """How long a bad trial is expected to take, if longer than a good one."""
        return 0.0

    def read(self, record: Record) -> Reading:
        reading = Reading(record)
        for seen in record.seen:
            verdict = self.judge(seen) if seen.trial.outcome.ran else Verdict.UNDECIDED
            reading.passes += verdict is Verdict.GOOD
            reading.failures += [seen.trial] * (verdict in (Verdict.BAD, Verdict.LIKELY_BAD))
            reading.confirmed += [seen.trial] * (verdict is Verdict.BAD)
            reading.others += [seen.trial] * (verdict is Verdict.SKIP)
        reading.other = self.title(reading.others[0]) if reading.others else None
        return reading
