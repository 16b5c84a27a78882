"""The coordinator sends each cell to a worker that can run it."""

import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from bisector.errors import CannotRun, InfrastructureError, Skipped
from bisector.model import Cell
from bisector.outcomes import Result
from bisector.packages.lock import Lock
from bisector.packages.settings import user_settings
from bisector.progress import Listener
from bisector.text import digest
from bisector.trials.cluster import remote, transfer
from bisector.trials.cluster.connection import Connection, WorkerLost
from bisector.trials.cluster.placement import Placement, Worker
from bisector.trials.executor import Limits, Prepared, Setup
from bisector.trials.runner import not_run

# A worker may be starting beside us, or be restarted by its nanny.
_FIRST_WORKER_SECONDS, _RETURN_SECONDS = 3.0, 30.0
# A case that takes its machine down must not take down the whole cluster.
_MOST_LOSSES = 3


class Cluster:
    looks_ahead = False

    def __init__(self, address: str, options: Setup, listener: Listener, alike: bool) -> None:
        """Connect to the scheduler.

        With `alike`, only equal workers are used, so that a search cannot blame their difference.
        """
        self._connection = Connection(address, listener)
        self._options = options
        self._listener = listener
        self._alike = alike
        self._token = os.urandom(8).hex()
        self._placement = Placement()
        self._answers: dict[object, Any] = {}
        self._locks: dict[object, threading.Lock] = defaultdict(threading.Lock)
        self._kinds: dict[str | None, object] = {}
        self._told: set[str] = set()
        self._served: set[str] = set()
        self._transfer_key = cache(transfer.transfer_key)
        end = time.monotonic() + _FIRST_WORKER_SECONDS
        while not self._connection.workers() and time.monotonic() < end:
            time.sleep(0.2)
        threads = sum(worker.threads for worker in self._connection.workers())
        self.width = options.jobs or max(threads, 1)

    def obstacle(self, cell: Cell) -> str | None:
        try:
            self._able(cell)
        except Skipped as error:
            return error.reason
        return None

    def announce(self, cells: Iterable[Cell]) -> None:
        for cell in {(id(cell.platform), cell.case.gpus): cell for cell in cells}.values():
            with suppress(Skipped, WorkerLost):
                for worker in self._able(cell):
                    self._ask(worker, "announce", [self._for(worker, cell)])

    def is_built(self, cell: Cell) -> bool:
        with suppress(Skipped):
            return any(self._holds(worker, cell) for worker in self._able(cell))
        return False

    def resolve(self, cell: Cell) -> Lock:
        lock: Lock = self._submit("resolve", cell)
        return lock

    def prepare(self, cell: Cell) -> Prepared:
        prepared: Prepared = self._submit("prepare", cell)
        return prepared

    def run(self, cell: Cell, cut: Limits | None = None) -> Result:
        try:
            result: Result = self._submit("run", cell, cut)
        except CannotRun as error:
            return not_run(error)
        return result

    def install(self, cell: Cell) -> Result:
        result: Result = self._submit("install", cell)
        return result

    def close(self) -> None:
        self._connection.close(remote.leave, self._token)

    def _submit(self, method: str, cell: Cell, *arguments: Any) -> Any:
        environment = _environment(cell)
        for worker in self._waiting_for_workers(cell):
            self._holds(worker, cell)
        for _ in range(_MOST_LOSSES):
            with self._placement.slot(
                cell, environment, lambda: self._waiting_for_workers(cell)
            ) as worker:
                try:
                    return self._on(worker, environment, method, cell, *arguments)
                except WorkerLost:
                    self._tell(f"Lost the worker {worker.address}. Its trials will run again.")
        raise InfrastructureError(
            f"{_MOST_LOSSES} workers were lost while running {cell.case.name} ({cell.label}). "
            "Read their logs; if they ran out of memory, give the case a 'memory' limit."
        )

    def _on(self, worker: Worker, environment: str, method: str, cell: Cell, *more: Any) -> Any:
        builds = method in ("prepare", "run") and environment not in worker.environments
        if builds:
            worker.environments.add(environment)
        doing = f"building {cell.label} on {worker.address}"
        with self._listener.working(doing) if builds else nullcontext():
            start = time.monotonic()
            call = remote.call, self._token, self._options, method, self._for(worker, cell)
            reply = self._connection.submit(worker, worker.needs(cell), *call, *more)
        value = self._opened(worker, reply)
        if builds:
            running = value.trial.seconds if isinstance(value, Result) else 0.0
            self._placement.build_seconds = time.monotonic() - start - running
        return value

    def _waiting_for_workers(self, cell: Cell) -> list[Worker]:
        """Return the workers that can run the cell, waiting for one if all have been lost.

        Having no worker at the start skips the cell. Losing them all later says nothing about it.
        """
        end = time.monotonic() + _RETURN_SECONDS
        while True:
            try:
                return self._able(cell)
            except Skipped as error:
                if _demand(cell) not in self._served:
                    raise
                if time.monotonic() > end:
                    raise InfrastructureError(
                        f"the workers that could run {cell.case.name} are gone. Finished trials "
                        "are kept. Start a worker, then run again."
                    ) from error
            time.sleep(0.2)

    def _able(self, cell: Cell) -> list[Worker]:
        accelerator, gpus, demand = cell.platform.accelerator, cell.case.gpus, _demand(cell)
        reason = f"no worker is connected to {self._connection.address}"
        if accelerator:
            reason = f"needs {accelerator}: no worker has --resources {accelerator}={gpus}"
        kinds: dict[Worker, object] = {}
        for worker in self._connection.workers():
            if accelerator and not worker.resource(cell):
                continue
            with suppress(WorkerLost):
                obstacle, kind = self._once((worker, demand), self._survey, worker, cell)
                if obstacle:
                    reason = f"{obstacle} (on worker {worker.address})"
                else:
                    kinds[worker] = kind
        if self._alike and kinds:
            chosen = self._kinds.setdefault(
                accelerator, Counter(kinds.values()).most_common()[0][0]
            )
            if len(set(kinds.values())) > 1:
                self._tell(f"The workers differ, so the search keeps to those with: {chosen}.")
            kinds = {worker: kind for worker, kind in kinds.items() if kind == chosen}
        if not kinds:
            raise Skipped(reason)
        self._served.add(demand)
        return list(kinds)

    def _survey(self, worker: Worker, cell: Cell) -> tuple[str | None, str | None]:
        moved = self._for(worker, cell)
        obstacle = self._ask(worker, "obstacle", moved)
        return obstacle, self._ask(worker, "kind", moved) if self._alike and not obstacle else None

    def _holds(self, worker: Worker, cell: Cell) -> bool:
        environment = _environment(cell)
        with suppress(WorkerLost):
            moved = self._for(worker, cell)
            if self._once((worker, environment), self._ask, worker, "is_built", moved):
                worker.environments.add(environment)
        return environment in worker.environments

    def _for(self, worker: Worker, cell: Cell) -> Cell:
        """Return the cell as the worker needs it: with this machine's indexes, and files sent."""

        def send(path: Path) -> Path:
            key = self._transfer_key(path)
            if not (folder := self._connection.ask(worker, transfer.find, key)):
                draft = f"draft-{os.urandom(8).hex()}"
                with self._listener.working(f"sending {path.name} to {worker.address}"):
                    for chunk in transfer.chunks(path):
                        self._connection.ask(worker, transfer.append, draft, chunk)
                    folder = self._connection.ask(worker, transfer.unpack, draft, key)
            return Path(folder, path.name)

        recipe = replace(cell.recipe, indexes=user_settings().apply(cell.recipe.indexes))
        return transfer.relocate(
            replace(cell, recipe=recipe), lambda path: self._once((worker, path), send, path)
        )

    def _ask(self, worker: Worker, method: str, *arguments: Any) -> Any:
        call = remote.call, self._token, self._options, method
        return self._opened(worker, self._connection.ask(worker, *call, *arguments))

    def _opened(self, worker: Worker, reply: remote.Reply) -> Any:
        for note in reply.notes:
            self._tell(f"Worker {worker.address}: {note}")
        if isinstance(reply.error, InfrastructureError):
            raise InfrastructureError(f"on worker {worker.address}: {reply.error}")
        if reply.error:
            raise reply.error
        return reply.value

    def _once(self, key: object, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._locks[key]:
            if key not in self._answers:
                self._answers[key] = function(*arguments)
            return self._answers[key]

    def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._listener.note(text)


def _environment(cell: Cell) -> str:
    return digest(cell.recipe, cell.platform.image)


def _demand(cell: Cell) -> str:
    """Return a key that is equal for cells that the same workers can run."""
    platform = cell.platform
    return digest(platform.accelerator, platform.image, platform.needs_image, cell.case.gpus)
