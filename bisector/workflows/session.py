"""What `run` and `bisect` both set up, and take down however they end."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import typer

from bisector.errors import InfrastructureError, UsageError
from bisector.results.store import RunInfo, RunWriter, now
from bisector.text import note_credentials
from bisector.trials.executor import Executor, Options

if TYPE_CHECKING:
    from bisector.cli.display import Display
    from bisector.matrix.file.load import Matrix
    from bisector.packages.index import Listings
    from bisector.results.runs import Run


def require_linux() -> None:
    if sys.platform != "linux":
        raise InfrastructureError(
            "cases run on Linux only. On Windows use WSL 2, and on macOS a Linux virtual machine. "
            "`report`, `show` and `export` work here."
        )


@contextmanager
def working(
    options: Options, scheduler: str | None, searching: bool = False
) -> Iterator[tuple[Executor, "Listings", "Display"]]:
    from bisector.cli.display import Display
    from bisector.packages.index import Listings
    from bisector.trials.runner import Runner

    for word in sys.argv:
        note_credentials("", word)
    listings = Listings()
    with closing(Display()) as display:
        executor: Executor
        if scheduler:
            try:
                from bisector.trials.cluster.executor import Cluster
            except ImportError as error:
                raise UsageError("--scheduler needs Dask. Install 'bisector[cluster]'.") from error
            executor = Cluster(scheduler, options, display, alike=searching)
        else:
            executor = Runner(options, listings, display)
        with closing(executor):
            yield executor, listings, display


@contextmanager
def recording(kind: str, as_json: bool, display: "Display", **facts: Any) -> Iterator[RunWriter]:
    """A new run. If it stops early, what it has is kept, marked and shown."""
    writer = RunWriter(RunInfo(kind, now(), tuple(sys.argv[1:]), **facts))
    try:
        yield writer
    except BaseException as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        display.close()
        with suppress(OSError):  # the disk may be why
            state, cause = ("interrupted", None) if interrupted else ("failed", str(error))
            writer.update(state=state, error=cause, ended=now())
        if any(stored.trials for stored in writer.cells) or interrupted:
            show_run(writer.run, None, as_json)
        else:
            writer.discard()
        raise
    writer.update(state="finished", ended=now())


def show_run(run: "Run", baseline: "Run | None", as_json: bool) -> None:
    from bisector.reports.view.view import build_view

    view = build_view([run], baseline)
    if as_json:
        from bisector.reports.formats.json_report import render_json
        from bisector.text import redact

        typer.echo(redact(render_json(view)), nl=False)
    else:
        from rich.console import Console

        from bisector.reports.formats.console import print_report

        print_report(view, Console())


def with_image(matrix: "Matrix", image: str | None, build_args: list[str] | None) -> "Matrix":
    """`--image` and `--build-arg` go into the platforms, so that results record what ran."""
    if image is None and not build_args:
        return matrix
    arguments = {}
    for argument in build_args or ():
        name, equals, value = argument.partition("=")
        if not equals:
            raise UsageError(f"--build-arg {argument}: write it as NAME=VALUE.")
        note_credentials(name, value)
        arguments[name] = value
    # The user chose this image, so running anywhere else would answer another question.
    chosen = {} if image is None else {"image": image, "dockerfile": None, "needs_image": True}
    return matrix.changed(
        platforms={
            name: section.model_copy(update=chosen | {"build_args": section.build_args | arguments})
            for name, section in matrix.sections.items()
        }
    )
