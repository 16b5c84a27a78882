"""What `run` and `bisect` are asked to do. Each field is both a Python keyword and a flag."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationError

from bisector.commands import values as v
from bisector.commands.spelling import spelled
from bisector.errors import UsageError
from bisector.findings import Symptom
from bisector.flags import Flag, Group
from bisector.matrix.file.settings import CASE_FLAGS

_RUN, _SEARCH, _JUDGE, _, _INSTALL, _EFFORT, _NEWS, _WHERE = Group
_COMPARED = "slower", "memory", "output"


class Request(BaseModel):
    """The settings that say where trials run."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    platform: Annotated[v.Texts, Flag(_WHERE, "NAME", "Only this platform.", many=True)] = ()
    set: Annotated[
        v.Settings, Flag(_WHERE, "AXIS=VALUE", "Give an axis this value.", many=True)
    ] = ()
    backend: Annotated[
        str,
        PlainValidator(v.choice("auto", "local", "docker", "apptainer")),
        Flag(_WHERE, "auto|local|docker|apptainer", "auto uses Docker where it has the image."),
    ] = "auto"
    image: Annotated[
        v.Text | None, Flag(_WHERE, "IMAGE", "Run in this image, in place of the platform's.")
    ] = None
    build_arg: Annotated[
        v.BuildArguments,
        Flag(
            _WHERE,
            "NAME=VALUE",
            "For the platforms' Dockerfiles.",
            many=True,
            variable="BISECTOR_BUILD_ARGS",
        ),
    ] = {}
    pull: Annotated[
        str,
        PlainValidator(v.choice("missing", "always", "never")),
        Flag(
            _WHERE,
            "missing|always|never",
            "When an image may be downloaded.",
            variable="BISECTOR_PULL",
        ),
    ] = "missing"
    devices: Annotated[v.Devices | None, Flag(_WHERE, "0,1", "The GPUs to use.")] = None
    jobs: Annotated[
        int | None,
        v.whole_number(1024),
        Flag(_WHERE, "N", "Trials at once. By default one a core.", spelled=("--jobs", "-j")),
    ] = None
    disk_budget: Annotated[
        v.Bytes | None,
        Flag(
            _WHERE,
            "SIZE",
            "Keep the cache within this, such as 20GB.",
            variable="BISECTOR_DISK_BUDGET",
        ),
    ] = None
    scheduler: Annotated[
        v.Text | None, Flag(_WHERE, "ADDRESS", "Run on the workers of this Dask scheduler.")
    ] = None
    srun: Annotated[
        v.SrunOptions | None,
        Flag(_WHERE, "OPTIONS", "Run each trial as one srun, such as '--nodes 2'."),
    ] = None
    progress: Callable[[str], object] | None = None
    words: tuple[str, ...] = ()  # the command line that does the same, after the command's name

    @classmethod
    def flags(cls) -> Iterator[tuple[str, Flag]]:
        """Yield each field that is a flag, in the order of their groups."""
        fields = cls.model_fields.items()
        flagged = [
            (name, m) for name, field in fields for m in field.metadata if isinstance(m, Flag)
        ]
        yield from sorted(flagged, key=lambda each: list(Group).index(each[1].group))

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """Check the values that were given. None stands for the default."""
        given = {
            name: list(value) if isinstance(value, Iterator) else value
            for name, value in keywords.items()
            if value is not None
        }
        flags, defaults = dict(cls.flags()), {}
        for name, flag in flags.items():
            if flag.variable and (text := os.environ.get(flag.variable)):
                defaults[name] = text.split() if flag.many else text
        try:
            request = cls.model_validate(defaults | given)
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            place = flags[name].names(name)[0] if name in flags else name
            cause = fault["msg"].removeprefix("Value error, ")
            ending = "?" if "Did you mean" in cause else "."
            raise UsageError(f"{place}: {cause}{ending}") from error
        return request.model_copy(update={"words": request._spell(given)})

    def _spell(self, given: Mapping[str, Any]) -> tuple[str, ...]:
        first: list[str] = []
        options: list[str] = []
        last: list[str] = []
        for name, flag in self.flags():
            if name in given:
                if (own := flag.names(name)[0]).startswith("-"):
                    options += spelled(own, flag, given[name])
                elif not flag.many:
                    first += spelled(own, flag, given[name])
                elif words := getattr(self, name):
                    last += ["--", *words]
        return (*first, *options, *last)


class RunRequest(Request):
    matrix: Annotated[v.Text, Flag(_RUN, "MATRIX", "The matrix file.", spelled=("matrix",))]
    case: Annotated[v.Texts, Flag(_RUN, "NAME", "Only this case.", many=True)] = ()
    repeat: Annotated[
        int | None, v.whole_number(100_000), Flag(_RUN, "N", "Trials for each cell.")
    ] = None
    dry_run: Annotated[v.Switch, Flag(_RUN, "", "List the cells and what is built.")] = False
    fail_on: Annotated[
        tuple[str, ...],
        v.each(v.choice("hang", "crash", "broken", "new")),
        Flag(_NEWS, "hang|crash|broken|new", "Exit 1 if a cell is so.", many=True),
    ] = ()
    baseline: Annotated[
        v.Text | None, Flag(_NEWS, "RUN", "A run, or a folder of runs, to compare with.")
    ] = None
    bisect_new: Annotated[
        v.Switch, Flag(_NEWS, "", "Bisect each failure that the baseline lacks.")
    ] = False
    bisect_budget: Annotated[
        v.Seconds, Flag(_NEWS, "TIME", "The time for those bisections, in seconds or with a unit.")
    ] = 1200
    shard: Annotated[v.Shard | None, Flag(_RUN, "I/N", "Run this part of the cells.")] = None


class CaseRequest(Request):
    """The settings that say what runs, how it runs, and what is installed."""

    command: Annotated[
        v.Command,
        Flag(
            _RUN,
            "[-- COMMAND...]",
            "A command, in place of --case.",
            many=True,
            spelled=("command",),
        ),
    ] = ()
    case: Annotated[
        v.Text | None, Flag(_RUN, "NAME|SCRIPT", "A case under matrices/, or a script.")
    ] = None
    matrix: Annotated[v.Text | None, Flag(_RUN, "FILE", "The matrix that has the case.")] = None
    project: Annotated[v.Text | None, CASE_FLAGS["project"]] = None
    file: Annotated[v.Texts, CASE_FLAGS["files"]] = ()
    data: Annotated[v.Data, CASE_FLAGS["data"]] = {}
    env: Annotated[v.Environ, CASE_FLAGS["env"]] = {}
    pass_env: Annotated[v.Texts, CASE_FLAGS["pass_env"]] = ()
    artifact: Annotated[v.Texts, CASE_FLAGS["artifacts"]] = ()
    timeout: Annotated[v.Seconds | None, CASE_FLAGS["timeout"]] = None
    idle_timeout: Annotated[v.Seconds | None, CASE_FLAGS["idle_timeout"]] = None
    memory: Annotated[v.Bytes | None, CASE_FLAGS["memory"]] = None
    repeat: Annotated[int | None, v.whole_number(100_000), CASE_FLAGS["repeat"]] = None
    network: Annotated[v.Switch, CASE_FLAGS["network"]] = False
    caches: Annotated[v.Caches, CASE_FLAGS["caches"]] = []
    gpus: Annotated[int | None, v.whole_number(), CASE_FLAGS["gpus"]] = None
    share_gpu: Annotated[v.Switch, CASE_FLAGS["share_gpu"]] = False
    requirements: Annotated[
        v.Requirements,
        Flag(_INSTALL, "REQUIREMENT", "Install this too.", many=True, spelled=("--with",)),
    ] = ()
    python: Annotated[
        v.Python | None, Flag(_INSTALL, "VERSION", "A version, a path, auto or system.")
    ] = None
    deps: Annotated[v.Deps | None, Flag(_INSTALL, "WHEN", "release-date, latest or a date.")] = None
    index_url: Annotated[v.Text | None, Flag(_INSTALL, "URL", "The package index.")] = None
    extra_index_url: Annotated[
        v.Texts, Flag(_INSTALL, "URL", "An index to try first.", many=True)
    ] = ()
    find_links: Annotated[
        v.Texts, Flag(_INSTALL, "URL", "A page or folder of wheels.", many=True)
    ] = ()
    accelerator: Annotated[
        str | None,
        PlainValidator(v.choice("auto", "cpu", "cuda", "rocm")),
        Flag(
            _WHERE,
            "auto|cpu|cuda|rocm",
            "cuda or rocm requires such a GPU. auto, the default with no matrix, shows the case "
            "yours.",
        ),
    ] = None
    allow: Annotated[
        tuple[str, ...],
        v.each(v.choice("network", "processes", "files")),
        Flag(_WHERE, "network|processes|files", "Let confined trials reach these.", many=True),
    ] = ()
    yes: Annotated[
        v.Switch, Flag(_WHERE, "", "Go on even if the machine cannot confine a trial.")
    ] = False


_END = "FILE|FOLDER|REV:PATH"


class BisectRequest(CaseRequest):
    package: Annotated[
        v.Text | None, Flag(_SEARCH, "NAME", "The package to search, or python.")
    ] = None
    good: Annotated[
        v.VersionText | None,
        Flag(_SEARCH, "VERSION|REF", "An end that works. If the newer, find the fix."),
    ] = None
    bad: Annotated[v.VersionText | None, Flag(_SEARCH, "VERSION|REF", "An end that fails.")] = None
    versions: Annotated[
        v.VersionText | None, Flag(_SEARCH, "RANGE", "Releases to look in, when no end is known.")
    ] = None
    commits: Annotated[v.Switch, Flag(_SEARCH, "", "Go on from the release to the commit.")] = False
    repo: Annotated[
        v.Text | None, Flag(_SEARCH, "PATH|URL", "The repository whose commits to search.")
    ] = None
    subdirectory: Annotated[
        v.Text | None, Flag(_SEARCH, "PATH", "Where the project is in the repository.")
    ] = None
    build: Annotated[
        v.Text | None, Flag(_SEARCH, "COMMAND", "Leaves a commit's wheel in $BISECTOR_WHEEL_DIR.")
    ] = None
    good_date: Annotated[v.Date | None, Flag(_SEARCH, "DATE", "A day whose dependencies work.")] = (
        None
    )
    bad_date: Annotated[
        v.Date | None, Flag(_SEARCH, "DATE", "A day whose dependencies fail. By default today.")
    ] = None
    good_env: Annotated[
        v.Text | None,
        Flag(_SEARCH, _END, "What works: a lock, a listing, a log or an environment."),
    ] = None
    bad_env: Annotated[v.Text | None, Flag(_SEARCH, _END, "What fails, in any such shape.")] = None
    good_vars: Annotated[
        v.Text | None,
        Flag(
            _SEARCH, "FILE", "Variables that work: the output of env or export, or a dotenv file."
        ),
    ] = None
    bad_vars: Annotated[
        v.Text | None, Flag(_SEARCH, "FILE", "Variables that fail, in any such shape.")
    ] = None
    good_args: Annotated[
        v.Text | None, Flag(_SEARCH, "TEXT", "Arguments that work. They are added to the command.")
    ] = None
    bad_args: Annotated[v.Text | None, Flag(_SEARCH, "TEXT", "Arguments that fail.")] = None
    good_config: Annotated[
        v.Text | None,
        Flag(_SEARCH, "FILE|REV:PATH", "A configuration that works: JSON, YAML or TOML."),
    ] = None
    bad_config: Annotated[
        v.Text | None, Flag(_SEARCH, "FILE", "One that fails, at the path that the case reads.")
    ] = None
    images: Annotated[v.Images, Flag(_SEARCH, "A,B,C", "Images to search, oldest first.")] = ()
    symptom: Annotated[
        str | None,
        PlainValidator(v.choice("hang", "crash", "broken", *_COMPARED)),
        Flag(
            _JUDGE,
            "hang|crash|broken|slower|memory|output",
            "What to hunt. broken is a failure to install.",
        ),
    ] = None
    match: Annotated[
        v.Pattern | None,
        Flag(_JUDGE, "REGEX", "Hunt only a failure whose signature or log matches."),
    ] = None
    metric: Annotated[
        v.MetricPattern | None,
        Flag(_JUDGE, "REGEX", "Hunt a change in the last number that it captures."),
    ] = None
    tolerance: Annotated[
        v.Tolerance | None, Flag(_JUDGE, "1E-3", "A relative change that does not count.")
    ] = None
    confidence: Annotated[v.Confidence, Flag(_EFFORT, "0.99", "How sure the answer must be.")] = (
        0.99
    )
    max_trials: Annotated[
        int, v.whole_number(), Flag(_EFFORT, "N", "Give up after this many new trials.")
    ] = 1000
    fresh: Annotated[v.Switch, Flag(_EFFORT, "", "Reuse no trial of an earlier run.")] = False

    @property
    def in_container(self) -> bool:
        """Say whether the flags ask for a container. A matrix may ask for one too."""
        return bool(self.image or self.images or self.backend in ("docker", "apptainer"))

    def hunted(self) -> Symptom:
        """Return what counts as the failure. Flags that contradict each other are refused."""
        if not self.metric and self.symptom not in _COMPARED:
            if self.tolerance is not None:
                raise UsageError(
                    "--tolerance needs --metric, or --symptom slower, memory or output."
                )
        elif self.match or (self.metric and self.symptom):
            raise UsageError(
                "these flags hunt two things. Give only one of --metric, --match, and --symptom "
                "slower, memory or output."
            )
        if self.symptom == "slower" and self.scheduler:
            raise UsageError("times from two workers cannot be compared. Leave out --scheduler.")
        kind = "metric" if self.metric else self.symptom or "failure"
        if pattern := self.metric or self.match:
            return Symptom(kind, pattern.pattern, pattern.flags, self.tolerance)
        return Symptom(kind, tolerance=self.tolerance)


class UpgradeRequest(CaseRequest):
    good_env: Annotated[
        v.Text | None, Flag(_SEARCH, _END, "What works. By default the project's lock.")
    ] = None
    bad_env: Annotated[
        v.Text | None, Flag(_SEARCH, _END, "How far to go. By default the newest that is allowed.")
    ] = None
    write: Annotated[
        v.Switch, Flag(_SEARCH, "", "Record each hold with its reason, and update a uv.lock.")
    ] = False
    max_trials: Annotated[
        int, v.whole_number(), Flag(_EFFORT, "N", "Give up after this many new trials.")
    ] = 1000
    fresh: Annotated[v.Switch, Flag(_EFFORT, "", "Reuse no trial of an earlier run.")] = False
