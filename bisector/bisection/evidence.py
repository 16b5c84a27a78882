"""The trials of a bisection, and what an oracle makes of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum

from bisector.model import Cell, Environment, Trial


class Verdict(Enum):
    GOOD = "good"
    BAD = "bad"
    LIKELY_BAD = "bad, unless a full trial shows otherwise"
    SKIP = "evidence for neither side, and another trial is likely to be the same"
    UNDECIDED = "no evidence, but another trial may give some"


@dataclass(frozen=True, eq=False)
class Observation:
    trial: Trial
    read_log: Callable[[], str]


@dataclass(eq=False)
class Record:
    """All that is known of one cell. Searches that share the cell share this."""

    cell: Cell | None
    number: int | None = None  # in the run
    environment: Environment | None = None
    seen: list[Observation] = field(default_factory=list)
    obstacle: str | None = None  # why it cannot run

    @property
    def trials(self) -> list[Trial]:
        return [each.trial for each in self.seen if each.trial.outcome.ran]


@dataclass
class Reading:
    """One record's trials, sorted by their verdicts."""

    record: Record
    passes: int = 0
    failures: list[Trial] = field(default_factory=list)
    confirmed: list[Trial] = field(default_factory=list)  # the failures that are not provisional
    others: list[Trial] = field(default_factory=list)  # the skips
    other: str | None = None  # what the first of those was

    @property
    def runs(self) -> int:
        return self.passes + len(self.failures)

    @property
    def untested(self) -> str | None:
        """Why it gave no evidence, if it was tried."""
        obstacle = self.record.obstacle and f"cannot run ({self.record.obstacle})"
        return (
            None if self.runs else f"fails another way ({self.other})" if self.other else obstacle
        )
