"""What matrices and bisections need of whatever runs their trials."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from bisector.model import Cell, Environment, Result
from bisector.packages.lock import Lock

STDERR_MARK = "\n[bisector: standard error]\n"
UNCONFINED = "this machine cannot keep a trial's writes inside its folder"


@dataclass(frozen=True)
class Setup:
    backend: str = "auto"
    pull: str = "missing"
    devices: tuple[int, ...] | None = None
    jobs: int | None = None
    disk_budget: int | None = None
    dry_run: bool = False  # pull and build no image


@dataclass(frozen=True)
class Prepared:
    environment: Environment
    sample: str  # trials with this key are samples of the same thing


@dataclass(frozen=True)
class Limits:
    """In place of the case's own. A trial that reaches a tighter one is only "still running"."""

    timeout: float
    idle_timeout: float | None = None
    measured: bool = False  # its processes are looked at more often
    stdout_apart: bool = False  # its log is standard output, `STDERR_MARK`, then standard error
    confined: bool = False  # it writes only in its own folder, or else is skipped as `UNCONFINED`


class Executor(Protocol):
    """Safe to call from several threads."""

    @property
    def width(self) -> int:
        """How many trials it runs at once."""

    @property
    def looks_ahead(self) -> bool:
        """Whether it pays to prepare a cell before its turn."""

    def obstacle(self, cell: Cell) -> str | None:
        """Why the cell cannot run here. Without its hardware, no image or index is touched."""

    def announce(self, cells: Iterable[Cell]) -> None:
        """Settle where these cells will run, and say so, before any trial."""

    def is_built(self, cell: Cell) -> bool: ...

    def resolve(self, cell: Cell) -> Lock:
        """With nothing installed. Raises `CannotRun`."""

    def prepare(self, cell: Cell) -> Prepared:
        """Raises `CannotRun`."""

    def run(self, cell: Cell, cut: Limits | None = None) -> Result:
        """One new trial. A cell that cannot run is a result too."""

    def install(self, cell: Cell) -> Result:
        """One trial of the install itself, as on a new machine. Raises `CannotRun`."""

    def close(self) -> None: ...
