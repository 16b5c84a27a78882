"""Defines the shapes in which the answer of `bisector upgrade` is stored."""

from dataclasses import dataclass, field

from bisector.findings import Cause

RECORD = "upgrade"  # the answer is `upgrade.json` in its run


@dataclass(frozen=True)
class Breakage:
    """Says which tests a release breaks. The first of its `causes` is the package that is held."""

    signature: str
    tests: tuple[str, ...]  # empty if the install or the command as a whole fails
    causes: tuple[Cause, ...]
    pin: str
    proof: str  # what the fresh trials showed
    changelog: str | None = None
    is_install: bool = False


@dataclass(frozen=True)
class Unexplained:
    """Describes a failure of the upgrade whose cause was not proven."""

    signature: str
    tests: tuple[str, ...] = ()


@dataclass(frozen=True)
class Upgrade:
    status: str  # clean, held_back or inconclusive
    case: str = ""
    versions: dict[str, str] = field(default_factory=dict)  # of the newest environment that passed
    before: dict[str, str] = field(default_factory=dict)  # the same of the good end
    newest: dict[str, str] = field(default_factory=dict)  # the same with nothing held
    python: str | None = None
    pins: tuple[str, ...] = ()
    lock: str | None = None  # of `versions`, relative to the run's folder
    closing_trials: int = 0
    failures: tuple[Breakage, ...] = ()
    unexplained: tuple[Unexplained, ...] = ()
    already_failing: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    newly_skipped: tuple[str, ...] = ()
    lifted: tuple[str, ...] = ()  # the holds of an earlier run that are no longer needed
    written: tuple[str, ...] = ()  # the names of the user's files that were changed
    apply: tuple[str, ...] = ()  # commands that finish the upgrade
    notes: tuple[str, ...] = ()
    trials: int = 0
    reused_trials: int = 0
    environments: int = 0
    command: str = ""
