"""What `run` and `bisect` both set up, and take down however they end."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bisector.backends.apptainer.program import image_name
from bisector.commands.requests import Request
from bisector.environments.uv import public_index
from bisector.errors import UsageError, from_system
from bisector.hiding.known import known
from bisector.matrix.file.load import Matrix
from bisector.packages.index import Listings
from bisector.packages.settings import user_settings
from bisector.progress import Lines, Listener
from bisector.reports.view.view import build_view
from bisector.results.store import RunInfo, RunWriter, now
from bisector.text import note_credentials
from bisector.trials.executor import Executor, Setup
from bisector.trials.runner import Runner

_SUBJECT_FLAGS = "package", "good", "bad"


@dataclass(frozen=True)
class Session:
    executor: Executor
    listings: Listings
    listener: Listener
    words: list[str]  # the command line that does the same, after `bisector`

    @contextmanager
    def recording(self, **facts: Any) -> Iterator[RunWriter]:
        """Start a new run. If it stops early, it is kept and marked, and goes with the error."""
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
def working(command: str, request: Request, dry_run: bool = False) -> Iterator[Session]:
    user_settings.cache_clear()  # a program may have changed them since its last call
    _note_secrets(request)
    progress = request.progress
    listener = (
        progress if isinstance(progress, Listener) else Lines(progress) if progress else Listener()
    )
    listings = Listings(public_index, listener.note)
    setup = Setup(
        request.backend, request.pull, request.devices, request.jobs, request.disk_budget, dry_run
    )
    executor: Executor
    if request.scheduler:
        try:
            from bisector.trials.cluster.executor import Cluster
        except ImportError as error:
            raise UsageError("--scheduler needs Dask. Install 'bisector[cluster]'.") from error
        executor = Cluster(request.scheduler, setup, listener, alike=command != "run")
    else:
        executor = Runner(setup, listings, listener)
    try:
        with closing(executor), closing(listener):
            yield Session(executor, listings, listener, [command, *request.words])
    except OSError as error:
        raise from_system(error) from error


def _note_secrets(request: Request) -> None:
    """Learn the secrets of the shell and the flags. What is searched for is never one."""
    known().note_shell()
    known().keep_public(str(getattr(request, name, None) or "") for name in _SUBJECT_FLAGS)
    known().note_words(request.words)


def with_srun(matrix: Matrix, options: str | None) -> Matrix:
    """`--srun` goes into the cases, and takes the place of what the matrix says."""
    if options is None:
        return matrix
    spec = matrix.spec
    return matrix.changed(
        cases={name: s.model_copy(update={"srun": options}) for name, s in spec.cases.items()},
        platforms={name: s.model_copy(update={"srun": None}) for name, s in spec.platforms.items()},
    )


def with_image(matrix: Matrix, image: str | None, arguments: Mapping[str, str]) -> Matrix:
    """`--image` and `--build-arg` go into the platforms, so that results record what ran."""
    if image is None and not arguments:
        return matrix
    for name, value in arguments.items():
        note_credentials(name, value)
    image = image and image_name(image, Path.cwd())
    # The user chose this image, so running anywhere else would answer another question.
    chosen = {} if image is None else {"image": image, "dockerfile": None, "needs_image": True}
    return matrix.changed(
        platforms={
            name: section.model_copy(
                update=chosen | {"build_args": {**section.build_args, **arguments}}
            )
            for name, section in matrix.sections.items()
        }
    )
