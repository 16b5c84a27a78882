"""Defines the shapes in which a bisection's findings are stored."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measured:
    """A value, and an interval of two standard errors. nan and inf are text, as JSON needs."""

    value: float | str
    low: float | str
    high: float | str
    trials: int


@dataclass(frozen=True)
class Step:
    """Says where a value or an output changed. For an output, it holds the lines that differ."""

    last_good: str
    first_bad: str
    before: float | str
    after: float | str
    share: float | None = None  # of the whole change between the ends


@dataclass(frozen=True)
class Evidence:
    """Records what a search saw at one candidate. Most candidates are never tried."""

    label: str
    date: str | None = None
    yanked: bool = False
    passes: int = 0
    failures: int = 0
    other: str | None = None  # another failure, or why it could not be built
    measured: Measured | None = None
    failed_differently: bool = False  # so `other` is a failure


@dataclass(frozen=True)
class Stage:
    """One search. Going from releases to commits takes two."""

    title: str
    candidates: tuple[Evidence, ...]  # oldest first
    confidence: float | None = None


@dataclass(frozen=True)
class Commit:
    hash: str
    subject: str
    author: str
    date: str
    files: tuple[str, ...] = ()
    link: str | None = None
    pull_request: str | None = None  # its address


@dataclass(frozen=True)
class Culprit:
    package: str
    last_good: str | None  # None: not installed
    first_bad: str | None


@dataclass(frozen=True)
class Cause:
    """One change that the failure needs. A value is None where the thing is absent."""

    kind: str  # package, conda, commit, python, image, variable, argument or config
    name: str
    good: str | None
    bad: str | None


@dataclass(frozen=True)
class OtherFailure:
    """Describes what still fails at the bad end once the causes are undone."""

    signature: str
    tests: tuple[str, ...] = ()


@dataclass(frozen=True)
class Symptom:
    """Says what counts as the failure. A search and `shrink` make the same oracle from it."""

    kind: str = "failure"  # or hang, crash, broken, slower, memory, output, metric
    pattern: str | None = None  # of --match or --metric
    flags: int = 0  # of the pattern, as the module `re` has them
    tolerance: float | None = None


@dataclass(frozen=True)
class Window:
    """Says where one failure came and went."""

    signature: str
    last_good: str | None = None
    first_bad: str | None = None
    first_fixed: str | None = None


@dataclass(frozen=True)
class Line:
    """Says where one of several release lines, maintained in parallel, got the change."""

    line: str  # such as "1.2"
    first_bad: str | None = None
    first_fixed: str | None = None


@dataclass(frozen=True)
class ProofSide:
    lock: str  # relative to the run's folder
    trials: int
    failures: int
    label: str = ""
    cell: int | None = None  # its number in the run


@dataclass(frozen=True)
class Proof:
    """Records the fresh trials that closed a search."""

    good: ProofSide | None  # None if nothing that could be tested passes
    bad: ProofSide
    differs: tuple[str, ...] = ()  # all that differs between the two environments


@dataclass(frozen=True)
class Finding:
    status: str  # found, range, not_reproduced, always_bad or inconclusive
    case: str = ""
    kind: str = "releases"  # or commits, dates, freezes, pythons, images, variables, settings
    subject: str = ""  # what the labels are of: a package, a repository, "python", "image"
    signature: str | None = None
    stack: str | None = None
    log: str | None = None  # of a failing trial, relative to the run's folder
    last_good: str | None = None
    first_bad: str | None = None
    last_bad: str | None = None  # the candidate before `first_fixed`
    first_fixed: str | None = None
    suspects: tuple[str, ...] = ()
    commit: Commit | None = None
    culprits: tuple[Culprit, ...] = ()
    confidence: float | None = None
    failure_rate: float | None = None
    ruled_out_rate: float | None = None
    trials: int = 0
    reused_trials: int = 0  # those of `trials` that earlier runs took
    environments: int = 0
    windows: tuple[Window, ...] = ()  # every failure met, when no end was given
    differences: tuple[str, ...] = ()  # what else changed across the boundary
    notes: tuple[str, ...] = ()  # whole sentences: caveats, changed symptoms, what to try next
    stages: tuple[Stage, ...] = ()
    held: str = ""  # the values of the other axes
    command: str = ""  # repeats the search
    proof: Proof | None = None
    bad_end_signature: str | None = None  # if it is not `signature`
    lines: tuple[Line, ...] = ()
    rebuilds: int = 0  # commits that the proof built again, from a clean tree
    steps: tuple[Step, ...] = ()
    measure: str | None = None  # "CPU time", "wall time", "peak memory", "metric" or "output"
    unit: str | None = None  # "s" or "B"
    ruled_out_change: float | None = None  # relative, if no change was found
    causes: tuple[Cause, ...] = ()
    pins: tuple[str, ...] | None = None  # requirements with which the bad end passed
    other_failures: tuple[OtherFailure, ...] = ()
    undone: str | None = None  # the bad end with the causes undone "passes" or "fails"
    symptom: Symptom | None = None
    bad_end_cell: int | None = None  # its number in the run
    suspect_commits: tuple[str, ...] = ()  # that could not be built, the likeliest first
    compiles: int = 0  # how often a commit's own build was run
