"""Connect to a scheduler, and track its workers as they come and go."""

import importlib.metadata
import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from distributed import Client, KilledWorker

from bisector import __version__
from bisector.errors import Cancelled, InfrastructureError, UsageError
from bisector.hiding.replace import redact
from bisector.progress import Listener
from bisector.text import one_line
from bisector.trials.cluster import remote
from bisector.trials.cluster.placement import Worker

_CONNECT_SECONDS = 10
_REFRESH_SECONDS = 1.0


class WorkerLost(Exception):
    pass


class Connection:
    def __init__(self, address: str, listener: Listener) -> None:
        self.address = redact(address)
        self._listener = listener
        # Dask logs tracebacks for troubles that we report in a line.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except OSError as error:
            raise InfrastructureError(
                f"no Dask scheduler answers at {self.address}. Check the address and TLS settings, "
                "or start one with `dask scheduler`."
            ) from error
        except (ValueError, TypeError, RuntimeError) as error:
            raise UsageError(
                f"--scheduler {self.address}: {one_line(str(error))}. Write it as tcp://HOST:8786, "
                "or as tls://HOST:8786 with Dask's TLS settings."
            ) from error
        self._known: dict[str, Worker | None] = {}  # None: it cannot take our work
        self._refreshed = 0.0
        self._lock = threading.Lock()
        self._closed = False

    def workers(self) -> list[Worker]:
        with self._lock:
            if self._closed:
                raise Cancelled
            if time.monotonic() - self._refreshed > _REFRESH_SECONDS:
                listed = self._listed()
                self._known = {
                    address: self._known[address]
                    if address in self._known
                    else self._greet(address, facts)
                    for address, facts in listed.items()
                }
                self._refreshed = time.monotonic()
            return list(filter(None, self._known.values()))

    def ask(self, worker: Worker, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function on the worker at once, beside whatever it is running."""
        answer = self._run(worker.address, remote.aside, function, *arguments)
        if isinstance(answer, Exception):
            raise InfrastructureError(f"worker {worker.address}: {one_line(str(answer))}")
        return answer

    def submit(
        self, worker: Worker, needs: dict[str, int], function: Callable[..., Any], *arguments: Any
    ) -> Any:
        """Call a function as a Dask task, which queues with those of the cluster's other users."""
        try:
            # Without a key of its own, Dask would run equal trials once and share the result.
            future = self._client.submit(
                function,
                *arguments,
                key=f"bisector-{os.urandom(8).hex()}",
                pure=False,
                workers=[worker.address],
                resources=needs or None,
            )
            while worker in self.workers():
                with suppress(TimeoutError):
                    return future.result(timeout=_REFRESH_SECONDS)
            future.cancel()
        except (KilledWorker, CancelledError, OSError, RuntimeError) as error:
            raise WorkerLost from error
        raise WorkerLost

    def close(self, farewell: Callable[[str], None], token: str) -> None:
        self._closed = True
        with suppress(Exception):
            self._client.run(remote.aside, farewell, token, on_error="ignore", callback_timeout=20)
        with suppress(Exception):
            self._client.close(timeout=5)

    def _listed(self) -> dict[str, Any]:
        try:
            client = self._client
            asked = client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=60)
            return dict(asked["workers"])
        except (OSError, AttributeError, RuntimeError, CancelledError) as error:
            raise InfrastructureError(
                f"lost the Dask scheduler at {self.address}. Finished trials are kept. Start it "
                "again, then run again."
            ) from error

    def _greet(self, address: str, facts: dict[str, Any]) -> Worker | None:
        try:
            version = self._run(address, importlib.metadata.version, "bisector")
        except WorkerLost:
            return None
        if version != __version__:
            has = "no bisector" if isinstance(version, Exception) else f"bisector {version}"
            self._listener.note(f"Worker {address} has {has}, not {__version__}, and is not used.")
            return None
        return Worker(address, facts["nthreads"], dict(facts["resources"]))

    def _run(self, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            answers = self._client.run(function, *arguments, workers=[address], on_error="return")
        except (OSError, RuntimeError, CancelledError) as error:
            raise WorkerLost from error
        answer = answers.get(address, ConnectionError())
        # A broken connection has no error number, as the worker's own full disk would.
        if isinstance(answer, OSError) and not answer.errno:
            raise WorkerLost from answer
        return answer
