"""Matrices and bisections run their trials through this interface."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Protocol

from bisector.model import Cell, Environment
from bisector.outcomes import Result
from bisector.packages.lock import Lock
from bisector.text import digest

STDERR_MARK = "\n[bisector: standard error]\n"
UNCONFINED = "this machine cannot confine a trial"  # how the reason of such a skip starts
STEPS = ".bisector-steps"  # the artifact of a traced trial
ALLOWANCES = "network", "processes", "files"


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
    folder: str = ""  # where its backend has it


@dataclass(frozen=True)
class Limits:
    """Limits replace the case's own. A trial that reaches a tighter one is only "still running"."""

    timeout: float
    idle_timeout: float | None = None
    measured: bool = False  # its processes are looked at more often
    stdout_apart: bool = False  # its log is standard output, `STDERR_MARK`, then standard error
    metric: re.Pattern[str] | None = None  # its last matches stay in the log, however long that is
    all_tests: bool = False  # a suite goes on past a failure, even if the command says to stop
    names_tests: bool = False  # it keeps the id of every test that passed
    # It reaches no network, process or file but its own, or else is skipped as `UNCONFINED`.
    confined: bool = False
    allowed: frozenset[str] = frozenset()  # the `ALLOWANCES` that it has even so
    consented: bool = False  # where it cannot be confined, it runs anyway
    traced: tuple[str, ...] = ()  # packages; what their Python code does is recorded in `STEPS`

    def sample(self, unconfined: str) -> str:
        """Return the key of its samples. A confined trial is no sample of one that is not."""
        return digest(unconfined, "confined", sorted(self.allowed)) if self.confined else unconfined


def with_own_cache(cell: Cell, name: str) -> Cell:
    """Return the cell with the cache of this name in place of the shared one, if a name is given.

    Such a cache starts empty, and lasts no longer than the executor.
    """
    return replace(cell, case=replace(cell.case, cache_scope=name)) if name else cell


def under_srun(cell: Cell, options: str | None) -> Cell:
    """Return the cell with these options of srun in place of its own, if any are given."""
    if options is None:
        return cell
    platform, case = replace(cell.platform, srun=None), replace(cell.case, srun=options)
    return replace(cell, platform=platform, case=case)


def on_same_nodes(cell: Cell) -> Cell:
    """Return the cell for a trial that is compared with others, so that no node takes the blame."""
    return cell if cell.srun is None else replace(cell, case=replace(cell.case, same_nodes=True))


class Executor(Protocol):
    """An executor runs trials. It is safe to call from several threads."""

    @property
    def width(self) -> int:
        """Return how many trials it runs at once."""

    @property
    def looks_ahead(self) -> bool:
        """Return True if it pays to prepare a cell before its turn."""

    def obstacle(self, cell: Cell) -> str | None:
        """Return why the cell cannot run here, or None.

        If the hardware is missing, no image or index is touched.
        """

    def announce(self, cells: Iterable[Cell]) -> None:
        """Settle where these cells will run, and say so, before any trial."""

    def is_built(self, cell: Cell) -> bool: ...

    def resolve(self, cell: Cell) -> Lock:
        """Resolve the cell's packages without installing any. Raise `CannotRun` on failure."""

    def prepare(self, cell: Cell) -> Prepared:
        """Build the cell's environment if it is not built yet. Raise `CannotRun` on failure."""

    def run(self, cell: Cell, cut: Limits | None = None) -> Result:
        """Run one new trial. A cell that cannot run gives a result too."""

    def install(self, cell: Cell) -> Result:
        """Run one trial of the install itself, as on a new machine. This may raise `CannotRun`."""

    def close(self) -> None: ...
