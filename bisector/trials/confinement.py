"""Run what the user never ran, such as an edited script, so that it can harm nothing."""

import re
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from bisector.errors import UsageError
from bisector.model import Cell
from bisector.outcomes import Result
from bisector.packages.lock import Lock
from bisector.progress import Lines, Listener
from bisector.text import names
from bisector.trials.executor import UNCONFINED, Executor, Limits, Prepared


def confined_hint(attempts: Sequence[str]) -> str:
    """Say what a confined case was kept from, and which flags would let it."""
    kinds = {"connect to /": "processes", "connect to @": "processes", "connect": "network"}
    kinds |= {"signal": "processes", "list": "processes", "": "files"}
    outside = [each for each in attempts if not re.match(r"\w+ [.~]/", each)] or attempts
    needs = {next(kinds[start] for start in kinds if each.startswith(start)) for each in outside}
    flags = " ".join(f"--allow {kind}" for kind in sorted(needs))
    return f"It runs confined, and tries to {names(outside, 3)}. If it needs that, give {flags}."


class Consent:
    """Holds what the user allows confined trials, and asks where the machine cannot confine one."""

    def __init__(
        self, subject: str, listener: Listener, allow: Iterable[str] = (), yes: bool = False
    ) -> None:
        """`subject` names what is confined, such as "edited code". The last two are the flags."""
        self.allowed = frozenset(allow)
        self._subject, self._listener, self._yes = subject, listener, yes
        self._answer: bool | None = None
        self._lock = threading.Lock()

    @property
    def is_given(self) -> bool:
        return bool(self._answer)

    def require(self, reason: str) -> None:
        """Return if trials may run unconfined, and else raise. The user is asked only once."""
        danger = f"{reason}, and {self._subject} can do what the original never did"
        with self._lock:
            if self._answer is None:
                sentence = f"{danger[0].upper()}{danger[1:]}."
                self._answer = self._yes or self._ask(f"{sentence} Run it anyway?")
                if self._answer:
                    self._listener.note(f"{sentence} It runs with your own rights.")
        if not self._answer:
            raise UsageError(
                f"{danger}, such as delete the wrong path. Give --yes to run it anyway, or use a "
                "container: bisect with --backend docker."
            )

    def _ask(self, question: str) -> bool:
        if not (isinstance(self._listener, Lines) and sys.stdin and sys.stdin.isatty()):
            return False
        with self._listener.paused():
            print(f"{question} [y/N]: ", end="", file=sys.stderr, flush=True)
            return sys.stdin.readline().strip().lower() in ("y", "yes")


class ConfinedExecutor:
    """This executor runs another's trials confined. `applies` may exempt the user's own cells."""

    def __init__(
        self, executor: Executor, consent: Consent, applies: Callable[[Cell], bool] = lambda _: True
    ) -> None:
        self._executor, self._consent, self._applies = executor, consent, applies

    @property
    def width(self) -> int:
        return self._executor.width

    @property
    def looks_ahead(self) -> bool:
        return self._executor.looks_ahead

    def obstacle(self, cell: Cell) -> str | None:
        return self._executor.obstacle(cell)

    def announce(self, cells: Iterable[Cell]) -> None:
        self._executor.announce(cells)

    def is_built(self, cell: Cell) -> bool:
        return self._executor.is_built(cell)

    def resolve(self, cell: Cell) -> Lock:
        return self._executor.resolve(cell)

    def prepare(self, cell: Cell) -> Prepared:
        prepared = self._executor.prepare(cell)
        if not self._applies(cell):
            return prepared
        return replace(prepared, sample=self._limits(cell, None).sample(prepared.sample))

    def run(self, cell: Cell, cut: Limits | None = None) -> Result:
        if not self._applies(cell):
            return self._executor.run(cell, cut)
        limits = self._limits(cell, cut)
        result = self._executor.run(cell, limits)
        reason = result.trial.reason or ""
        if result.trial.ran or not reason.startswith(UNCONFINED):
            return result
        self._consent.require(reason)
        return self._executor.run(cell, replace(limits, consented=True))

    def install(self, cell: Cell) -> Result:
        return self._executor.install(cell)

    def close(self) -> None:
        self._executor.close()

    def _limits(self, cell: Cell, cut: Limits | None) -> Limits:
        return replace(
            cut or Limits(cell.case.timeout, cell.case.idle_timeout),
            confined=True,
            allowed=self._consent.allowed,
            consented=self._consent.is_given,
        )
