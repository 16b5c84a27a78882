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

    @property
    def is_bad(self) -> bool:
        return self in (Verdict.BAD, Verdict.LIKELY_BAD)


class Doubt(Enum):
    """Why a trial may steer a search, but prove nothing."""

    EARLIER_RUN = "an earlier run took it"
    KEPT_TREE = "its commit was built in a tree that other commits had used"
    CROWDED = "other trials ran beside it"


@dataclass(eq=False)
class Observation:
    trial: Trial
    read_log: Callable[[], str]
    order: int = 0  # among the bisection's trials
    doubts: set[Doubt] = field(default_factory=set)


@dataclass(eq=False)
class Record:
    """All that is known of one cell. Searches that share the cell share this."""

    cell: Cell | None
    label: str = ""
    number: int | None = None  # in the run
    environment: Environment | None = None
    seen: list[Observation] = field(default_factory=list)
    obstacle: str | None = None  # why it cannot run
    content: str | None = None  # equal for commits whose trials are samples of the same thing
    passed_earlier: bool = False  # in every trial of earlier runs, even if those were dropped

    @property
    def trials(self) -> list[Trial]:
        return [each.trial for each in self.seen if each.trial.ran]


@dataclass
class Reading:
    """One record's trials, with their verdicts."""

    record: Record
    judged: list[tuple[Observation, Verdict]]
    other: str | None = None  # what the first skipped trial did

    def __post_init__(self) -> None:
        self.passed = [seen.trial for seen, verdict in self.judged if verdict is Verdict.GOOD]
        self.failures = [seen.trial for seen, verdict in self.judged if verdict.is_bad]
        self.confirmed = [seen.trial for seen, verdict in self.judged if verdict is Verdict.BAD]
        self.others = [seen.trial for seen, verdict in self.judged if verdict is Verdict.SKIP]
        self.passes = len(self.passed)
        self.runs = self.passes + len(self.failures)

    @property
    def trusted(self) -> "Reading":
        """Only the trials that a proof may use."""
        return Reading(self.record, [pair for pair in self.judged if not pair[0].doubts])

    @property
    def untested(self) -> str | None:
        """Why it gave no evidence, if it was tried."""
        if self.runs or not self.other:
            obstacle = not self.runs and self.record.obstacle
            return f"cannot run ({obstacle})" if obstacle else None
        return (
            f"{'tests nothing' if self.others[0].untested else 'fails another way'} ({self.other})"
        )
