"""Holds the trials of a bisection, and an oracle's verdicts on them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum

from bisector.model import Cell, Environment
from bisector.outcomes import Trial

# Each trial that gave evidence earns a candidate this many more that give none.
_TRIES_PER_RESULT = 4
_UNDECIDED_PER_RESULT = 10


class Verdict(Enum):
    GOOD = "good"
    BAD = "bad"
    LIKELY_BAD = "bad, unless a full trial shows otherwise"
    SKIP = "evidence for neither side, and another trial is likely to be the same"
    UNDECIDED = "no evidence, but another trial may give some"

    @property
    def is_bad(self) -> bool:
        return self in (Verdict.BAD, Verdict.LIKELY_BAD)


class Taint(Enum):
    """Gives a reason why a trial may guide a search, but cannot be part of a proof."""

    EARLIER_RUN = "an earlier run took it, or it ran on nodes that have since been lost"
    KEPT_TREE = "its commit was built in a tree that other commits had used"
    CROWDED = "other trials ran beside it"
    SHARED_CACHE = "it may have found what other candidates had cached"


@dataclass(eq=False)
class Observation:
    trial: Trial
    read_log: Callable[[], str]
    order: int = 0  # among the bisection's trials
    taints: set[Taint] = field(default_factory=set)
    position: int = 0  # among the trials that this run took itself


@dataclass(eq=False)
class Record:
    """All that is known of one cell. Searches that share the cell share this."""

    cell: Cell | None
    label: str = ""
    number: int | None = None  # of its cell in the run
    environment: Environment | None = None
    seen: list[Observation] = field(default_factory=list)
    obstacle: str | None = None  # why it cannot run
    content: str | None = None  # equal for commits that build the same files
    passed_earlier: bool = False  # in every trial of earlier runs, even if those were dropped

    @property
    def trials(self) -> list[Trial]:
        return [each.trial for each in self.seen if each.trial.ran]


@dataclass
class Reading:
    """Holds one record's trials with their verdicts."""

    record: Record
    judged: list[tuple[Observation, Verdict]]
    other: str | None = None  # what the first trial without evidence did
    shown: Callable[[Trial], Trial] = lambda trial: trial  # puts the hunted failure first

    def __post_init__(self) -> None:
        self.passed = [seen.trial for seen, verdict in self.judged if verdict is Verdict.GOOD]
        bad = [(self.shown(seen.trial), verdict) for seen, verdict in self.judged if verdict.is_bad]
        self.failures = [trial for trial, _ in bad]
        self.confirmed = [trial for trial, verdict in bad if verdict is Verdict.BAD]
        self.others = [seen.trial for seen, verdict in self.judged if verdict is Verdict.SKIP]
        self.passes = len(self.passed)
        self.runs = self.passes + len(self.failures)

    @property
    def trusted(self) -> "Reading":
        """Return a reading of only the trials that a proof may use."""
        untainted = [pair for pair in self.judged if not pair[0].taints]
        return Reading(self.record, untainted, shown=self.shown)

    @property
    def failed_differently(self) -> bool:
        """Say whether it gave no evidence because it failed, but not in the way that is hunted."""
        first = self.others[0] if self.others and not self.runs else None
        return bool(first and first.failed and not first.untested)

    @property
    def why_no_evidence(self) -> str | None:
        """Say why the candidate gave no evidence, if it was tried and gave none."""
        if self.runs:
            return None
        if self.other:
            did = "failed differently" if self.failed_differently else "tested nothing"
            return f"{did} ({self.other})"
        return f"cannot run ({self.record.obstacle})" if self.record.obstacle else None

    def is_exhausted(self, patience: int) -> bool:
        """Say whether to give up on the candidate. Every search uses this rule.

        `patience` is how many trials without evidence a candidate gets before it has given any.
        """
        undecided = len(self.judged) - self.runs - len(self.others)
        return (
            bool(self.record.obstacle)
            or len(self.others) >= patience + _TRIES_PER_RESULT * self.runs
            or undecided >= _UNDECIDED_PER_RESULT * (1 + self.runs)
        )
