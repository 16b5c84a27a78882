"""These records say what is asked and what happened. All layers share them, and runs store them."""

import hashlib
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from bisector.text import digest

# What is asked


@dataclass(frozen=True)
class CaseFile:
    path: str  # relative to the trial's folder
    content: bytes = field(repr=False)
    executable: bool = False


@dataclass(frozen=True)
class Case:
    name: str
    command: tuple[str, ...]  # run in the trial's folder, with the environment first on PATH
    files: tuple[CaseFile, ...] = ()
    data: dict[str, str] = field(default_factory=dict)  # name in the trial's folder: host path
    artifacts: tuple[str, ...] = ()
    timeout: float = 60.0
    idle_timeout: float | None = None
    memory: int | None = None
    repeat: int = 1
    accelerator: str | None = None  # what the bug needs
    gpus: int = 1
    share_gpu: bool = False
    network: bool = False
    pass_env: tuple[str, ...] = ()
    description: str | None = None
    link: str | None = None
    workdir: str = ""  # where the command starts, below the trial's folder
    project: str | None = None  # the host path of a working tree that the trial's folder copies
    project_stamp: str | None = None
    caches: tuple[str, ...] | None = ()  # more folders of HOME to keep; None keeps none at all
    cache_scope: str = ""  # if set, each environment has caches of its own under this name

    def file_named(self, word: str) -> CaseFile | None:
        """Return the case's file that a word of its command, or a test's id, refers to."""
        name = word.partition("::")[0]
        copy = f".named/{posixpath.basename(name)}" if name.startswith("/") else name
        paths = posixpath.normpath(posixpath.join(self.workdir, copy)), name
        return next((file for path in paths for file in self.files if file.path == path), None)

    @property
    def script(self) -> CaseFile | None:
        """Return the Python script or notebook that the command runs."""
        named = [file for word in self.command if (file := self.file_named(word))]
        ends = (".ipynb", ".py")
        return next((file for end in ends for file in named if file.path.endswith(end)), None)

    @cached_property
    def identity(self) -> str:
        """Return a hash that is equal for two cases whose trials are samples of the same thing."""
        files = [(f.path, hashlib.sha256(f.content).hexdigest(), f.executable) for f in self.files]
        limits = (self.timeout, self.idle_timeout, self.memory, self.gpus, self.network)
        tree = filter(None, (self.workdir, self.project_stamp))
        return digest(self.command, files, self.data, limits, *tree)


@dataclass(frozen=True)
class Image:
    """An image is given by name, or as the text of a Dockerfile with its context and arguments."""

    name: str | None = None
    dockerfile: str | None = None
    context: str | None = None
    build_args: dict[str, str] = field(default_factory=dict)
    path: str | None = None  # of the Dockerfile, for messages

    @property
    def label(self) -> str:
        return self.name or (self.path or "Dockerfile").rpartition("/")[2]


@dataclass(frozen=True)
class Platform:
    name: str = "cpu"
    accelerator: str | None = None  # "cuda" or "rocm"
    image: Image | None = None
    needs_image: bool = False
    probe: CaseFile | None = None  # a script that runs one small kernel on the accelerator
    callers_gpus: bool = False  # a trial sees what its caller sees, and is given no GPU of its own
    optional_gpu: bool = False  # a trial counts even if it never uses the accelerator


@dataclass(frozen=True)
class Indexes:
    """These say where packages come from. With no `index_url`, the user's own setting applies."""

    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    merged: tuple[str, ...] = ()  # the extra indexes that hide no other's releases, as pip's do not

    def plus(self, later: "Indexes") -> "Indexes":
        pairs = (
            (self.extra_index_urls, later.extra_index_urls),
            (self.find_links, later.find_links),
            (self.merged, later.merged),
        )
        return Indexes(
            self.index_url or later.index_url, *(tuple(dict.fromkeys(a + b)) for a, b in pairs)
        )

    def each(self, change: Callable[[str], str]) -> "Indexes":
        lists = self.extra_index_urls, self.find_links, self.merged
        return Indexes(
            self.index_url and change(self.index_url), *(tuple(map(change, urls)) for urls in lists)
        )


@dataclass(frozen=True)
class Source:
    """This says how to build one package from source: from a commit, or else from its sdist."""

    package: str
    repository: str | None = None
    commit: str | None = None
    subdirectory: str = ""
    build: str | None = None  # a shell command that leaves a wheel in $BISECTOR_WHEEL_DIR
    isolated: bool = True  # False: built with the cell's other packages installed
    requirements: tuple[str, ...] = ()  # for the build alone
    env: dict[str, str] = field(default_factory=dict)
    timeout: float = 3600.0
    commit_attribute: str | None = None  # such as "torch.version.git_version"
    clean: bool = False  # never built in a tree that another commit was built in


@dataclass(frozen=True)
class Recipe:
    python: tuple[str, ...]  # versions in order of preference; or one path; or ("system",)
    pins: tuple[str, ...] = ()  # "name==version", verified after installing
    requirements: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()  # host paths of project folders and wheels
    sources: tuple[Source, ...] = ()
    indexes: Indexes = Indexes()
    deps: str = "release-date"  # or "latest", "date" (the user chose `cutoff`), "frozen"
    cutoff: str | None = None  # UTC; nothing unpinned uploaded from this moment on is used
    tools: tuple[str, ...] = ()  # what runs the case; a release's date does not hold these back
    worktree: str | None = None  # a project that gives way to a pin or a commit of its own name
    worktree_stamp: str | None = None
    python_provider: str | None = None  # no other will do, since their builds differ
    forced: tuple[str, ...] = ()  # pins that hold, whatever other packages ask for
    building: tuple[str, ...] = ()  # limits on build tools, where the install itself is on trial
    preferred: tuple[str, ...] = ()  # versions to keep, unless the other packages exclude them


@dataclass(frozen=True)
class Cell:
    case: Case
    platform: Platform
    recipe: Recipe
    packages: dict[str, str] = field(default_factory=dict)  # the package axes
    python: str = "auto"  # as the matrix spells it
    env: dict[str, str | None] = field(default_factory=dict)  # None means unset
    env_axes: tuple[str, ...] = ()  # the names in `env` that vary
    yanked: tuple[str, ...] = ()  # the names in `packages` whose release is yanked

    @property
    def control(self) -> bool:
        """Return True if the bug needs other hardware, so a pass here says nothing about it."""
        return self.case.accelerator not in (None, self.platform.accelerator)

    @property
    def axes(self) -> dict[str, str]:
        """Return the values that, with the case's name, identify this cell in its matrix."""
        variables = {
            name: "unset" if (v := self.env[name]) is None else v for name in self.env_axes
        }
        return {**self.packages, "python": self.python, "platform": self.platform.name, **variables}

    @property
    def label(self) -> str:
        parts = [f"{name} {version}" for name, version in self.packages.items()]
        if self.python != "auto":
            parts.append(f"python {self.python}")
        parts += [f"{name}={self.axes[name]}" for name in self.env_axes]
        return ", ".join([*parts, self.platform.name])


# What happened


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
class Environment:
    """An environment is what a recipe resolved to."""

    key: str
    python: str  # the full version
    provider: str  # of the interpreter: "installed", "uv", "conda-forge" or "system"
    packages: dict[str, str]  # everything installed, by normalised name
    lock: str  # in the format of a requirements file
    image: str | None = None
    image_digest: str | None = None
    cutoff: str | None = None
    commit: str | None = None
    notes: tuple[str, ...] = ()
    image_packages: dict[str, str] = field(default_factory=dict)  # by the image's package manager
    kept_tree: bool = False  # its commit was built in a tree that another commit had used
    wheel: str | None = None  # names the content of its commit's wheel
    files: dict[str, str] = field(default_factory=dict)  # the same for files that change in place
    requires: dict[str, list[str]] = field(default_factory=dict)  # each package's limits on others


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
