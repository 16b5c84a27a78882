"""What `run` and `bisect` both set up, and take down however they end."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from bisector.environments.uv import public_index
from bisector.errors import UsageError, from_system
from bisector.matrix.file.load import Matrix
from bisector.matrix.file.schema import parse_size
from bisector.packages.index import Listings
from bisector.packages.settings import user_settings
from bisector.progress import Lines, Listener
from bisector.reports.view.view import build_view
from bisector.results.store import RunInfo, RunWriter, now
from bisector.text import note_credentials
from bisector.trials.executor import Executor, Setup
from bisector.trials.runner import Runner
from bisector.workflows.gpus import chosen_devices
from bisector.workflows.options import Options, parsed


@dataclass(frozen=True)
class Session:
    executor: Executor
    listings: Listings
    listener: Listener
    words: list[str]  # the command line that does the same, after `bisector`

    @contextmanager
    def recording(self, **facts: Any) -> Iterator[RunWriter]:
        """A new run. If it stops early, what it has is kept and marked, and goes with the error."""
        writer = RunWriter(RunInfo(self.words[0], now(), tuple(self.words), **facts))
        try:
            yield writer
        except BaseException as error:
            interrupted = isinstance(error, KeyboardInterrupt)
            with suppress(OSError):  # the disk may be why
                state, cause = ("interrupted", None) if interrupted else ("failed", str(error))
                writer.update(state=state, error=cause, ended=now())
            if any(stored.trials for stored in writer.cells) or interrupted:
                vars(error)["view"] = build_view([writer.run])
            else:
                writer.discard()
            raise
        writer.update(state="finished", ended=now())


@contextmanager
def working(command: str, options: Options, dry_run: bool = False) -> Iterator[Session]:
    user_settings.cache_clear()  # a program may have changed them since its last call
    for word in options.words:
        note_credentials("", word)
    progress = options.progress
    listener = (
        progress if isinstance(progress, Listener) else Lines(progress) if progress else Listener()
    )
    listings, devices = Listings(public_index, listener.note), chosen_devices(options)
    budget = parsed("--disk-budget", parse_size, options.disk_budget)
    jobs, pull = options.number("jobs", 1024), options.pull or "missing"
    setup = Setup(options.backend, pull, devices, jobs, budget, dry_run)
    executor: Executor
    if options.scheduler:
        try:
            from bisector.trials.cluster.executor import Cluster
        except ImportError as error:
            raise UsageError("--scheduler needs Dask. Install 'bisector[cluster]'.") from error
        executor = Cluster(options.scheduler, setup, listener, alike=command == "bisect")
    else:
        executor = Runner(setup, listings, listener)
    try:
        with closing(executor), closing(listener):
            yield Session(executor, listings, listener, [command, *options.words])
    except OSError as error:
        raise from_system(error) from error


def with_image(matrix: Matrix, image: str | None, build_args: list[str]) -> Matrix:
    """`--image` and `--build-arg` go into the platforms, so that results record what ran."""
    if image is None and not build_args:
        return matrix
    arguments = {}
    for argument in build_args:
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
