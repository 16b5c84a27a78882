"""This runs in a worker, and keeps a `Runner` for each coordinator."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from bisector.environments.uv import public_index
from bisector.errors import BisectorError, Cancelled, CannotRun, InfrastructureError
from bisector.hiding.replace import redact, redact_bytes
from bisector.outcomes import Result
from bisector.packages.index import Listings
from bisector.progress import Listener
from bisector.trials.executor import Setup
from bisector.trials.runner import Runner

# A coordinator that was killed never says goodbye.
_IDLE_SECONDS = 300.0


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: Exception | None = None
    notes: tuple[str, ...] = ()


@dataclass
class _Guest(Listener):
    runner: Runner = field(init=False)
    notes: list[str] = field(default_factory=list)
    calls: int = 0
    timer: threading.Timer | None = None

    def note(self, text: str) -> None:
        self.notes.append(redact(text))


_guests: dict[str, _Guest] = {}
_lock = threading.Lock()


def call(token: str, options: Setup, method: str, *arguments: Any) -> Reply:
    """Call a method of the coordinator's runner. This worker's credentials stay here."""
    with _lock:
        if (guest := _guests.get(token)) is None:
            guest = _guests[token] = _Guest()
            guest.runner = Runner(options, Listings(public_index), guest)
        guest.calls += 1
        if guest.timer:
            guest.timer.cancel()
    try:
        value = getattr(guest.runner, method)(*arguments)
        return Reply(
            _redacted(value) if isinstance(value, Result) else value, None, (*guest.notes,)
        )
    except CannotRun as error:
        return Reply(error=type(error)(redact(error.reason), redact(error.log)))
    except (BisectorError, OSError, Cancelled) as error:
        return Reply(error=InfrastructureError(redact(str(error)) or "the work was stopped."))
    finally:
        with _lock:
            guest.calls -= 1
            if not guest.calls:
                guest.timer = threading.Timer(_IDLE_SECONDS, leave, [token])
                guest.timer.daemon = True
                guest.timer.start()


def leave(token: str) -> None:
    with _lock:
        guest = _guests.pop(token, None)
    if guest:
        guest.runner.close()


async def aside(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a thread, so that it neither waits for trials nor stops the heartbeat."""
    return await asyncio.to_thread(function, *arguments)


def _redacted(result: Result) -> Result:
    trial = result.trial
    trial = replace(trial, stack=trial.stack and redact(trial.stack))
    artifacts = {name: redact_bytes(data) for name, data in result.artifacts.items()}
    return replace(result, trial=trial, log=redact(result.log), artifacts=artifacts)
