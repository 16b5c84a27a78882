"""What `run` and `bisect` take. Each field is both a Python keyword and a flag."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from datetime import date
from pathlib import Path
from typing import TypeVar

from bisector.errors import UsageError, did_you_mean
from bisector.flags import Flag, flag
from bisector.matrix.file.settings import GROUP, CaseSettings

T = TypeVar("T")
Paths = Sequence[str | Path] | Path
_RUN, _SEARCH, _JUDGE = "What to run", "What to search", "What counts as the failure"
_INSTALL, _EFFORT, _NEWS, _WHERE = (
    "What to install",
    "How hard to look",
    "Failing a CI job",
    "Where it runs",
)


def parsed(name: str, parse: Callable[[str], T], text: object) -> T | None:
    try:
        return None if text is None else parse(str(text))
    except ValueError as error:
        raise UsageError(f"{name}: {error}.") from error


def _texts(name: str, described: Flag, value: object) -> list[str]:
    """A value from Python as it would be typed."""
    if isinstance(value, Mapping):
        value = [f"{key}={'null' if item is None else item}" for key, item in value.items()]
    value = shlex.split(value) if name == "command" and isinstance(value, str) else value
    value = value.pattern if isinstance(value, re.Pattern) else value
    items = list(value) if isinstance(value, list | tuple) else [value]
    if described.metavar.startswith(("VERSION", "RANGE")) and isinstance(value, float):
        raise UsageError(f"{name} {value}: give a version as text, since 1.10 is the number 1.1.")
    texts = [item.isoformat() if isinstance(item, date) else str(item) for item in items]
    choices = described.metavar.split("|") if described.metavar.islower() else texts
    for text in set(texts).difference(choices):
        raise UsageError(f"{name}: '{text}' is not a choice. {did_you_mean(text, choices)}")
    return texts if described.many else [("/" if name == "--shard" else ",").join(texts)]


@dataclass(kw_only=True)
class Options:
    platform: Sequence[str] = flag(_WHERE, "NAME", "Only this platform.", ())
    set: Sequence[str] | Mapping[str, object] = flag(
        _WHERE, "AXIS=VALUE", "Give an axis this value.", ()
    )
    backend: str = flag(
        _WHERE, "auto|local|docker", "auto uses Docker where it has the image.", "auto"
    )
    image: str | None = flag(_WHERE, "IMAGE", "Run in this image, in place of the platform's.")
    build_arg: Sequence[str] | Mapping[str, str] = flag(
        _WHERE, "NAME=VALUE", "For the platforms' Dockerfiles.", (), variable="BISECTOR_BUILD_ARGS"
    )
    pull: str = flag(
        _WHERE, "missing|always|never", "When an image may be downloaded.", variable="BISECTOR_PULL"
    )
    devices: str | Sequence[int] | None = flag(_WHERE, "0,1", "The GPUs to use.")
    jobs: int | None = flag(
        _WHERE, "N", "Trials at once. By default one a core.", spelled=("--jobs", "-j")
    )
    disk_budget: str | None = flag(
        _WHERE, "SIZE", "Keep the cache within this, such as 20GB.", variable="BISECTOR_DISK_BUDGET"
    )
    scheduler: str | None = flag(_WHERE, "ADDRESS", "Run on the workers of this Dask scheduler.")
    progress: Callable[[str], object] | None = None

    def __post_init__(self) -> None:
        """Every value becomes text, or a tuple of texts, and `words` spells them as flags."""
        options: list[str] = []
        arguments: list[str] = []
        for name, described, default in self.flags():
            value, spelled = getattr(self, name), described.names(name)[0]
            typed = value is not None and value != default and value != []
            if not typed:
                text = os.environ.get(described.variable or "", "")
                value = (text.split() if described.many else text) or default
            if not described.metavar or value is None:
                options += [spelled] * bool(value)
            else:
                texts = _texts(spelled, described, value)
                value = tuple(texts) if described.many else texts[0]
                if not spelled.startswith("-"):
                    arguments += ["--", *texts] if described.many and texts else texts
                elif typed:
                    pairs = ([f"{spelled}={t}"] if t[:1] == "-" else [spelled, t] for t in texts)
                    options += [word for pair in pairs for word in pair]
            setattr(self, name, value)
        self.words = [*options, *arguments] if "--" in arguments else [*arguments, *options]

    @classmethod
    def flags(cls) -> Iterator[tuple[str, Flag, object]]:
        """In the order of their groups."""
        order = [_RUN, _SEARCH, _JUDGE, GROUP, _INSTALL, _EFFORT, _NEWS, _WHERE]
        flagged = [(f.name, f.metadata["flag"], f.default) for f in fields(cls) if f.metadata]
        yield from sorted(flagged, key=lambda each: order.index(each[1].group))

    def number(self, name: str, most: int = 10**9) -> int | None:
        text = getattr(self, name)
        if text is None or (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= most):
            return text and int(text)
        raise UsageError(
            f"--{name.replace('_', '-')} {text}: give a whole number from 1 to {most:,}."
        )


@dataclass
class RunOptions(Options):
    matrix: str | Path = field(
        metadata={"flag": Flag("MATRIX", "The matrix file.", _RUN, spelled=("matrix",))}
    )
    _: KW_ONLY
    case: Sequence[str] = flag(_RUN, "NAME", "Only this case.", ())
    repeat: int | None = flag(_RUN, "N", "Trials for each cell.")
    dry_run: bool = flag(_RUN, "", "List the cells and what is built.")
    fail_on: Sequence[str] = flag(_NEWS, "hang|crash|broken|new", "Exit 1 if a cell is so.", ())
    baseline: str | Path | None = flag(_NEWS, "RUN", "A run, or a folder of runs, to compare with.")
    bisect_new: bool = flag(_NEWS, "", "Bisect each failure that the baseline lacks.")
    bisect_budget: str | float = flag(_NEWS, "TIME", "The time for those bisections.", "20 min")
    shard: str | tuple[int, int] | None = flag(_RUN, "I/N", "Run this part of the cells.")


@dataclass(kw_only=True)
class BisectOptions(CaseSettings, Options):
    command: Sequence[str] = flag(
        _RUN, "[-- COMMAND...]", "A command, in place of --case.", (), spelled=("command",)
    )
    case: str | Path | None = flag(_RUN, "NAME|SCRIPT", "A case under matrices/, or a script.")
    matrix: str | Path | None = flag(_RUN, "FILE", "The matrix that has the case.")
    package: str | None = flag(_SEARCH, "NAME", "The package to search, or python.")
    good: str | None = flag(
        _SEARCH, "VERSION|REF", "An end that works. If the newer, find the fix."
    )
    bad: str | None = flag(_SEARCH, "VERSION|REF", "An end that fails.")
    versions: str | None = flag(_SEARCH, "RANGE", "Releases to look in, when no end is known.")
    commits: bool = flag(_SEARCH, "", "Go on from the release to the commit.")
    repo: str | Path | None = flag(_SEARCH, "PATH|URL", "The repository whose commits to search.")
    subdirectory: str | None = flag(_SEARCH, "PATH", "Where the project is in the repository.")
    build: str | None = flag(_SEARCH, "COMMAND", "Leaves a commit's wheel in $BISECTOR_WHEEL_DIR.")
    good_date: str | date | None = flag(_SEARCH, "DATE", "A day whose dependencies work.")
    bad_date: str | date | None = flag(
        _SEARCH, "DATE", "A day whose dependencies fail. By default today."
    )
    good_env: str | Path | None = flag(
        _SEARCH, "FILE|FOLDER|REV:PATH", "What works: a lock, a listing, a log or an environment."
    )
    bad_env: str | Path | None = flag(
        _SEARCH, "FILE|FOLDER|REV:PATH", "What fails, in any such shape."
    )
    images: str | Sequence[str] | None = flag(_SEARCH, "A,B,C", "Images to search, oldest first.")
    symptom: str | None = flag(
        _JUDGE,
        "hang|crash|broken|slower|memory|output",
        "What to hunt. broken is a failure to install.",
    )
    match: str | None = flag(_JUDGE, "REGEX", "Hunt only a failure whose signature or log matches.")
    metric: str | None = flag(_JUDGE, "REGEX", "Hunt a change in the last number that it captures.")
    tolerance: str | float | None = flag(_JUDGE, "1E-3", "A relative change that does not count.")
    requirements: Sequence[str] = flag(
        _INSTALL, "REQUIREMENT", "Install this too.", (), spelled=("--with",)
    )
    python: str | Path | None = flag(_INSTALL, "VERSION", "A version, a path, auto or system.")
    deps: str | date | None = flag(_INSTALL, "WHEN", "release-date, latest or a date.")
    index_url: str | None = flag(_INSTALL, "URL", "The package index.")
    extra_index_url: Sequence[str] = flag(_INSTALL, "URL", "An index to try first.", ())
    find_links: Paths = flag(_INSTALL, "URL", "A page or folder of wheels.", ())
    confidence: float = flag(_EFFORT, "0.99", "How sure the answer must be.", 0.99)
    max_trials: int = flag(_EFFORT, "N", "Give up after this many trials.", 1000)
    accelerator: str | None = flag(
        _WHERE,
        "auto|cpu|cuda|rocm",
        "cuda or rocm requires such a GPU. auto, the default with no matrix, shows the case yours.",
    )
    fresh: bool = flag(_EFFORT, "", "Reuse no trial of an earlier run.")


def text(value: object) -> str | None:
    """A field, once it has become text."""
    return None if value is None else str(value)


def texts(value: object) -> list[str]:
    assert isinstance(value, tuple)
    return list(value)
