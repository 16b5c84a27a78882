"""These records say what happened in a trial. All layers share them, and runs store them."""

from dataclasses import dataclass, field
from enum import StrEnum

from bisector.model import Environment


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
    output: str = field(default="", compare=False)  # the last line, if only the exit code is known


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
    later_failures: tuple[Signature, ...] = ()  # of the tests that failed after the first
    passed_tests: str = ""  # their ids, as `tested.test_key` shortens them
    skipped_tests: str = ""
    imported: tuple[str, ...] = ()  # the environment's packages that it used
    implicated: tuple[str, ...] = ()  # those in its error or on its stack, innermost first
    loaded: tuple[str, ...] = ()  # the modules that it used, of packages built from a commit
    withheld: tuple[str, ...] = ()  # the caller's variables that it may have wanted
    cached: bool = False  # a cache that outlives it was not empty
    inputs: dict[str, str] = field(default_factory=dict)  # hashes of passed variables and data
    # The `cutoff` and `notes` of its own recipe, since several recipes may share an environment.
    resolved: tuple[str | None, tuple[str, ...]] | None = None
    cpu_seconds: float | None = None  # of all its processes
    peak_memory: int | None = None  # in bytes, of all its processes together
    starved_seconds: float = 0.0  # those of `seconds` in which it waited for a core
    unsupported: bool = False  # skipped, since its build cannot use this GPU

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


def signature_of(failed: Trial) -> Signature:
    return failed.signature or Signature(failed.outcome.value, failed.outcome.value)


@dataclass(frozen=True)
class Result:
    """A result is a trial with all that is stored beside it. It can be sent between machines."""

    trial: Trial
    log: str = ""
    artifacts: dict[str, bytes] = field(default_factory=dict)
    environment: Environment | None = None
    machine: Machine | None = None
