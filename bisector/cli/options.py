"""The flags that several commands share."""

from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, TypeVar

import typer

from bisector.errors import UsageError
from bisector.trials.executor import Options

T = TypeVar("T")


class BackendName(StrEnum):
    AUTO = "auto"
    LOCAL = "local"
    DOCKER = "docker"


class PullPolicy(StrEnum):
    MISSING = "missing"
    ALWAYS = "always"
    NEVER = "never"


Backend = Annotated[
    BackendName, typer.Option(help="auto uses Docker where it can have the platform's image.")
]
Pull = Annotated[
    PullPolicy, typer.Option(envvar="BISECTOR_PULL", help="When an image may be downloaded.")
]
Platforms = Annotated[
    list[str] | None,
    typer.Option("--platform", metavar="NAME", help="Only this platform. Repeatable."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="AXIS=VALUE", help="Give an axis this value. Repeatable."),
]
Devices = Annotated[str | None, typer.Option(metavar="0,1", help="The GPUs to use.")]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs", "-j", min=1, max=1024, metavar="N", help="Trials at once. By default one a core."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
ImageName = Annotated[
    str | None,
    typer.Option("--image", metavar="IMAGE", help="Run in this image, in place of the platform's."),
]
BuildArgs = Annotated[
    list[str] | None,
    typer.Option(
        "--build-arg",
        envvar="BISECTOR_BUILD_ARGS",
        metavar="NAME=VALUE",
        help="For the platforms' Dockerfiles. Repeatable.",
    ),
]
DiskBudget = Annotated[
    str | None,
    typer.Option(
        envvar="BISECTOR_DISK_BUDGET",
        metavar="SIZE",
        help="Keep the cache within this size, such as 20GB.",
    ),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
]


def parsed(flag: str, parse: Callable[[str], T], text: str | None) -> T | None:
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}.") from error


def _devices(text: str) -> tuple[int, ...]:
    words = text.replace(",", " ").split()
    if not words or not all(word.isdecimal() for word in words):
        raise ValueError(f"'{text}' is not a list of GPU numbers. Write it as 0,1")
    return tuple(map(int, words))


def runner_options(
    backend: str,
    pull: str,
    devices: str | None = None,
    jobs: int | None = None,
    disk_budget: str | None = None,
    dry_run: bool = False,
) -> Options:
    from bisector.matrix.file.schema import parse_size

    chosen, budget = (
        parsed("--devices", _devices, devices),
        parsed("--disk-budget", parse_size, disk_budget),
    )
    return Options(str(backend), str(pull), chosen, jobs, budget, dry_run)
