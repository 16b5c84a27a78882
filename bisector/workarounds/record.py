"""Defines the shapes in which a search for workarounds is stored."""

from dataclasses import dataclass

from bisector.findings import Symptom

RECORD = "workarounds"  # the name under which a run stores it


@dataclass(frozen=True)
class Setting:
    """A setting is one thing that a user can change."""

    kind: str  # upgrade, downgrade, variable or argument
    name: str
    value: str | None  # None means unset

    @property
    def is_release(self) -> bool:
        return self.kind in ("upgrade", "downgrade")


@dataclass(frozen=True)
class Tally:
    """Counts the fresh trials that proved a cure."""

    cured_trials: int  # none of them showed any failure
    uncured_trials: int
    uncured_failures: int  # of a measured value: the pairs in which it was the worse


@dataclass(frozen=True)
class Cure:
    settings: tuple[Setting, ...]  # several only if no fewer of them will do
    title: str
    line: str  # to paste into a shell, or to add to the command
    proof: Tally
    seconds: float  # of a usual trial
    cell: int | None = None  # its number in the run
    also_moves: tuple[str, ...] = ()  # the other packages that had to change, as requirements
    overrides: tuple[str, ...] = ()  # the limits of other packages that it breaks
    nearer_untried: int = 0  # releases between the user's and this one that had no trial
    caution: str | None = None
    time_ratio: float = 1.0


@dataclass(frozen=True)
class Origin:
    """Names the cell of an earlier run whose failure was taken up."""

    run: str  # the name of its folder
    cell: int


@dataclass(frozen=True)
class Workarounds:
    case: str
    signature: str | None = None  # None if the failure never showed
    cures: tuple[Cure, ...] = ()
    stopped: str | None = None  # "budget" or "interrupted"
    tried: tuple[str, ...] = ()  # such as "12 variables"
    notes: tuple[str, ...] = ()
    trials: int = 0
    environments: int = 0
    cell: int | None = None  # the number of the uncured cell
    log: str | None = None  # of a failing trial, relative to the run's folder
    origin: Origin | None = None
    symptom: Symptom | None = None
    command: str = ""
