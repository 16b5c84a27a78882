"""These records say what is asked, and where. All layers share them, and runs store them."""

import hashlib
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

from bisector.text import digest


class _Extended:
    """Lets a record gain fields while the digests of those that do not use them stay the same.

    A digest is made from `vars`, so each unused field is left out of it and read from the class.
    """

    _ADDED: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name in self._ADDED:
            if getattr(self, name) == getattr(type(self), name):
                vars(self).pop(name, None)


@dataclass(frozen=True)
class CaseFile(_Extended):
    _ADDED = "origin", "ignored"

    path: str  # relative to the trial's folder
    content: bytes = field(repr=False)
    executable: bool = False
    origin: str | None = field(default=None, compare=False)  # the host path that it was read from
    ignored: bool = field(
        default=False, compare=False
    )  # by git, and only a folder or glob named it


@dataclass(frozen=True)
class Case(_Extended):
    _ADDED = "srun", "same_nodes"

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
    whole_folder: bool = False  # the trial sees all of `project`, even what git ignores
    caches: tuple[str, ...] | None = ()  # more folders of HOME to keep; None keeps none at all
    cache_scope: str = ""  # if set, it names a cache that starts empty, in place of the shared one
    # Host paths at which a trial finds one of `files`, in place of what is really there.
    placed: dict[str, str] = field(default_factory=dict)
    srun: str | None = None  # if set, each trial is one srun with these options
    same_nodes: bool = False  # its trials are compared, so they all run where the first one did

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

    def relocated(self, text: str) -> str:
        """Return the text with each placed file named by its path in the trial's folder."""
        for host, name in self.placed.items():
            own = posixpath.relpath(name, self.workdir or ".").replace("\\", r"\\")
            text = re.sub(rf"(?<![\w./-]){re.escape(host)}(?![\w./-])", own, text)
        return text

    @cached_property
    def identity(self) -> str:
        """Return a hash that is equal for two cases whose trials are samples of the same thing."""
        files = [(f.path, hashlib.sha256(f.content).hexdigest(), f.executable) for f in self.files]
        limits = (self.timeout, self.idle_timeout, self.memory, self.gpus, self.network)
        more = filter(None, (self.workdir, self.project_stamp, self.srun))
        return digest(self.command, files, self.data, limits, *more)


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
class Platform(_Extended):
    _ADDED = ("srun",)

    name: str = "cpu"
    accelerator: str | None = None  # "cuda" or "rocm"
    image: Image | None = None
    needs_image: bool = False
    probe: CaseFile | None = None  # a script that runs one small kernel on the accelerator
    callers_gpus: bool = False  # a trial sees what its caller sees, and is given no GPU of its own
    optional_gpu: bool = False  # a trial counts even if it never uses the accelerator
    skips_unfit_builds: bool = True  # a build with no kernel for the GPU is skipped, and no crash
    srun: str | None = None  # these options come before the case's


@dataclass(frozen=True)
class OwnIndex:
    """This says that a package comes from one index, and never from the others."""

    package: str
    url: str
    flat: bool = False  # it is one page or folder of files


@dataclass(frozen=True)
class IndexOptions:
    """These are what uv's `[[index]]` says of an index besides its address."""

    url: str
    flat: bool = False  # it is one page or folder of files
    ignored_codes: tuple[int, ...] = ()  # the HTTP statuses that mean that it lacks a package


@dataclass(frozen=True)
class Indexes(_Extended):
    """These say where packages come from. With no `index_url`, the user's own setting applies."""

    _ADDED = "assigned", "options", "no_index", "channels"

    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    merged: tuple[str, ...] = ()  # the extra indexes that hide no other's releases, as pip's do not
    assigned: tuple[OwnIndex, ...] = ()  # a package has several if two locks disagree
    options: tuple[IndexOptions, ...] = ()
    no_index: bool = False  # there is no default index, as with pip's --no-index
    channels: tuple[str, ...] = ()  # conda's, the first counting most

    def plus(self, later: "Indexes") -> "Indexes":
        no_index = self.no_index or (later.no_index and not self.index_url)
        return Indexes(
            None if no_index else self.index_url or later.index_url,
            tuple(dict.fromkeys(self.extra_index_urls + later.extra_index_urls)),
            tuple(dict.fromkeys(self.find_links + later.find_links)),
            tuple(dict.fromkeys(self.merged + later.merged)),
            tuple(dict.fromkeys(self.assigned + later.assigned)),
            tuple(dict.fromkeys(self.options + later.options)),
            no_index,
            tuple(dict.fromkeys(self.channels + later.channels)),
        )

    def minus(self, other: "Indexes") -> "Indexes":
        return Indexes(
            None if self.index_url == other.index_url else self.index_url,
            tuple(url for url in self.extra_index_urls if url not in other.extra_index_urls),
            tuple(url for url in self.find_links if url not in other.find_links),
            tuple(url for url in self.merged if url not in other.merged),
            tuple(own for own in self.assigned if own not in other.assigned),
            tuple(each for each in self.options if each not in other.options),
            self.no_index and not other.no_index,
            tuple(channel for channel in self.channels if channel not in other.channels),
        )

    def each(self, change: Callable[[str], str]) -> "Indexes":
        return Indexes(
            self.index_url and change(self.index_url),
            tuple(map(change, self.extra_index_urls)),
            tuple(map(change, self.find_links)),
            tuple(map(change, self.merged)),
            tuple(replace(own, url=change(own.url)) for own in self.assigned),
            tuple(replace(each, url=change(each.url)) for each in self.options),
            self.no_index,
            tuple(change(channel) if "://" in channel else channel for channel in self.channels),
        )

    def without_options(self) -> "Indexes":
        """Return the nearest that flags can say: a flat index becomes a find-links page."""
        flat = {each.url for each in self.options if each.flat}
        links = [url for url in (*self.extra_index_urls, self.index_url) if url and url in flat]
        return replace(
            self,
            index_url=None if self.index_url in flat else self.index_url,
            extra_index_urls=tuple(url for url in self.extra_index_urls if url not in flat),
            find_links=(*links, *self.find_links),
            options=(),
            no_index=self.no_index or self.index_url in flat,
        )

    @property
    def urls(self) -> list[str]:
        """List every index, page and folder."""
        named = self.index_url, *self.extra_index_urls, *self.find_links
        return list(dict.fromkeys(filter(None, (*named, *(own.url for own in self.assigned)))))


@dataclass(frozen=True)
class Rules:
    """A project or a script sets these for resolving. A version that is asked for comes first."""

    overrides: tuple[str, ...] = ()  # a package's address, as "name @ URL", is one too
    constraints: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()  # names

    def plus(self, later: "Rules") -> "Rules":
        """Join two sets of rules. Of two overrides of one package, the earlier counts."""

        def package(line: str) -> str:
            return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", line)[0]).lower()

        taken = set(map(package, self.overrides))
        return Rules(
            self.overrides + tuple(line for line in later.overrides if package(line) not in taken),
            self.constraints + later.constraints,
            self.excluded + later.excluded,
        )


@dataclass(frozen=True)
class TreeSettings:
    """This is the part of a recipe that the case's working tree gave. A commit gives its own."""

    extras: str = ""  # such as "[cpu]"
    rules: Rules = Rules()
    indexes: Indexes = Indexes()
    lines: tuple[str, ...] = ()  # of the recipe's requirements, constraints, projects and hashes


@dataclass(frozen=True)
class Overlay:
    """This names a release's wheel, over which a commit's Python files are laid."""

    requirement: str  # such as "dgl==1.1.0"
    commit: str  # that the wheel was built from
    roots: dict[str, str]  # where each of its top-level packages lies in the repository
    loads: tuple[str, ...] = ()  # the binaries that a trial must load, to be evidence


@dataclass(frozen=True)
class Source(_Extended):
    """This says how to build one package from source: from a commit, or else from its sdist."""

    _ADDED = (
        *("home", "is_own", "extras", "is_project", "builds", "over", "wheel_index"),
        "needs_binaries",
    )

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
    home: str | None = None  # its checkout on this machine; if set, the commit's sources apply
    is_own: bool = False  # the user works in that checkout, so its lock and settings apply too
    extras: str = ""  # such as "[cpu]"
    is_project: bool = False  # it is the case's project, so trials run in the commit's files
    builds: bool = True  # False: it is no package
    over: Overlay | None = None  # if set, the commit is not built
    wheel_index: str | None = None  # has the commit's wheel, once {commit} is filled in
    needs_binaries: bool = False  # a wheel that has none is no build of it


@dataclass(frozen=True)
class Recipe(_Extended):
    _ADDED = "installed_last", "hashes", "rules", "from_tree"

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
    installed_last: tuple[str, ...] = ()  # names; where wheels share a file, the last one's wins
    hashes: tuple[str, ...] = ()  # "name==version --hash=...", checked if that is installed
    rules: Rules = Rules()  # those of the case's script
    from_tree: TreeSettings = TreeSettings()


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
    confined: bool = False  # the user may never have run these settings together

    @property
    def control(self) -> bool:
        """Return True if the bug needs other hardware, so a pass here says nothing about it."""
        return self.case.accelerator not in (None, self.platform.accelerator)

    @property
    def srun(self) -> str | None:
        """Return the options of the srun that runs each trial, or None if trials run here."""
        given = [each for each in (self.platform.srun, self.case.srun) if each is not None]
        return " ".join(given).strip() if given else None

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


@dataclass(frozen=True)
class Environment:
    """An environment is what a recipe resolved to."""

    key: str
    python: str  # the full version
    provider: str  # of the interpreter: "installed", "uv", "conda-forge", "conda" or "system"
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
    # The packages that write different content to the same files, in the order of installing.
    overlaps: tuple[tuple[str, ...], ...] = ()
    own_indexes: tuple[OwnIndex, ...] = ()  # without logins
    modules: dict[str, list[str]] = field(default_factory=dict)  # each package's names for import
    changelogs: dict[str, str] = field(default_factory=dict)  # the address that its metadata gives
    conda_files: tuple[str, ...] = ()  # each as CHANNEL/SUBDIR/FILE#sha256:HASH
