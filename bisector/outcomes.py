"""These records say what happened in a trial. All layers share them, and runs store them."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from bisector.model import Environment

TEST_TIMEOUT = "ended by pytest-timeout"  # how the detail of such a hang starts


class Outcome(StrEnum):
    PASS = "pass"
    HANG = "hang"
    CRASH = "crash"
    BROKEN = "broken"
    SKIPPED = "skipped"

    @property
    def failed(self) -> bool:
        return self in (Outcome.HANG, Outcome.CRASH)

    @property
    def ran(self) -> bool:
        return self not in (Outcome.BROKEN, Outcome.SKIPPED)


@dataclass(frozen=True)
class Machine:
    id: str
    hostname: str
    system: str
    cpu: str
    cores: int
    memory: int


@dataclass(frozen=True)
class Signature:
    title: str
    kind: str  # "hang", a signal, an exception's class, "exit code 3", "out of memory"
    place: str = ""  # the function
    detail: str = ""  # the scrubbed message; for a hang, "spinning" or "sleeping"
    path: tuple[str, ...] = ()  # the functions that led there, outermost first
    # What tells apart two bugs of one title. A search uses these; grids and baselines do not.
    owner: str = field(default="", compare=False)  # of the function: "module:Class"
    # The owners of the package's other functions of that name, if they are known.
    namesakes: tuple[str, ...] | None = field(default=None, compare=False)
    calls: tuple[str, ...] = field(default=(), compare=False)  # the case's lines on the stack
    code: str = field(default="", compare=False)  # error codes in the message
    test: str = field(default="", compare=False)
    # Among the test's parameters, as in "test_a 2/5". It holds where a release changes their ids.
    position: str = field(default="", compare=False)
    output: str = field(default="", compare=False)  # the last line, if only the exit code is known
    stack: str = field(default="", compare=False)  # only of a trial's `later_failures`

    @property
    def is_test_timeout(self) -> bool:
        return self.kind == "hang" and self.detail.startswith(TEST_TIMEOUT)


@dataclass(frozen=True)
class Trial:
    id: str
    outcome: Outcome
    started: str  # UTC, ISO 8601
    seconds: float = 0.0
    signature: Signature | None = None
    signal: str | None = None
    exception: str | None = None
    exit_code: int | None = None
    out_of_memory: bool = False
    reason: str | None = None  # one line: why broken or skipped, or which limit was reached
    stack: str | None = None
    warnings: tuple[str, ...] = ()
    cut_short: bool = False  # a search stopped it early: still running, not yet a hang
    longest_silence: float = 0.0
    stuck: bool = False  # SIGKILL did not end it
    sample: str | None = None  # trials with one key are samples of the same thing
    environment: str | None = None  # Environment.key
    machine: str | None = None  # Machine.id
    backend: str | None = None
    gpu: str | None = None
    driver: str | None = None
    runtime: str | None = None
    log: str | None = None  # relative to the run's folder
    artifacts: tuple[str, ...] = ()  # likewise
    untested: str | None = None  # why it says nothing about the package, whatever its outcome
    misuse: str | None = None  # what is wrong with the command, if every release gives this
    later_failures: tuple[Signature, ...] = ()  # of the other tests that failed
    passed_tests: str = ""  # their ids and positions, as `suites.test_key` shortens them
    skipped_tests: str = ""  # likewise, with those that were expected to fail
    skipped_names: tuple[str, ...] = ()  # the ids of `skipped_tests`, in full
    passed_names: dict[str, str] = field(default_factory=dict)  # id: position; only if asked for
    ended_in: str = ""  # the test that a process of its suite never came back from
    stopped_early: bool = False  # its suite stopped at a failure, as with pytest's -x
    imported: tuple[str, ...] = ()  # the environment's packages that it used
    not_imported: tuple[str, ...] = ()  # the searched packages that it did not use
    implicated: tuple[str, ...] = ()  # those in its error or on its stack, innermost first
    loaded: tuple[str, ...] = ()  # the modules that it used, of packages built from a commit
    binaries: tuple[str, ...] | None = None  # those of a wheel under a commit's files, if known
    withheld: tuple[str, ...] = ()  # the caller's variables that it may have wanted
    watched: tuple[str, ...] = ()  # the notes of `supervisor/watch.py`, if that was asked for
    cached: bool = False  # a cache that outlives it was not empty
    inputs: dict[str, str] = field(default_factory=dict)  # hashes of passed variables and data
    # The `cutoff` and `notes` of its own recipe, since several recipes may share an environment.
    resolved: tuple[str | None, tuple[str, ...]] | None = None
    cpu_seconds: float | None = None  # of all its processes
    peak_memory: int | None = None  # in bytes, of all its processes together
    starved_seconds: float = 0.0  # those of `seconds` in which it waited for a core
    unsupported: bool = False  # skipped, since its build cannot use this GPU
    attempts: tuple[str, ...] = ()  # if it was confined: what it tried to do outside itself
    nodes: tuple[str, ...] = ()  # Slurm's, if it ran under srun
    job: str | None = None  # likewise
    queued_seconds: float = 0.0  # likewise; they are no part of `seconds`

    @property
    def failed(self) -> bool:
        """Return True if the trial failed.

        A broken trial counts if it has a signature, which it has only when the install itself is
        being tested.
        """
        return self.outcome.failed or (self.outcome is Outcome.BROKEN and bool(self.signature))

    @property
    def ran(self) -> bool:
        return self.failed or self.outcome is Outcome.PASS

    def showing_title(self, title: str | None) -> "Trial":
        """Return the trial with its failure of this title first, if it has one."""
        own = next((each for each in signatures_of(self) if each.title == title), None)
        return self.showing(own) if own else self

    def showing(self, failure: Signature) -> "Trial":
        """Return the trial with this one of its failures first, and with that one's stack."""
        if not self.signature or failure is self.signature:
            return self
        first = replace(self.signature, stack=self.stack or "")
        others = (own for own in self.later_failures if own is not failure)
        return replace(
            self,
            outcome=Outcome.HANG if failure.kind == "hang" else Outcome.CRASH,
            signature=failure,
            stack=failure.stack or None,
            later_failures=(first, *others),
            signal=failure.kind if failure.kind.startswith("SIG") else None,
            exception=failure.kind
            if failure.kind[:1].isupper() and "SIG" not in failure.kind
            else None,
            cut_short=False,
        )


def signature_of(failed: Trial) -> Signature:
    return failed.signature or Signature(failed.outcome.value, failed.outcome.value)


def signatures_of(trial: Trial) -> tuple[Signature, ...]:
    """Return every failure of a trial. A suite may have several."""
    return (signature_of(trial), *trial.later_failures) if trial.failed else ()


@dataclass(frozen=True)
class Result:
    """A result is a trial with all that is stored beside it. It can be sent between machines."""

    trial: Trial
    log: str = ""
    artifacts: dict[str, bytes] = field(default_factory=dict)
    environment: Environment | None = None
    machine: Machine | None = None
