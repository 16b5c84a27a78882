"""Test the install itself: a trial passes if the install works, and the case is never run."""

import re
from collections.abc import Iterable
from dataclasses import replace

from bisector.environments.attempt import Attempt
from bisector.model import Cell
from bisector.outcomes import Outcome, Result, Signature, Trial
from bisector.packages.lock import Lock, lock_of
from bisector.packages.requirement import name_of
from bisector.text import digest
from bisector.trials.diagnosis.signatures import scrub
from bisector.trials.executor import Executor, Limits, Prepared
from bisector.trials.machine import this_machine


def installed(attempt: Attempt, passed: Trial) -> Result:
    environment, machine = attempt.environment, this_machine()
    trial = replace(passed, environment=environment.key, machine=machine.id)
    if attempt.failure:
        # Which release was being built is what a search varies.
        title = scrub(re.sub(r"`([\w.-]+)(?:==| @ )[^`]*`", r"\1", attempt.failure))
        signature = Signature(title, Outcome.BROKEN.value, detail=title)
        trial = replace(trial, outcome=Outcome.BROKEN, signature=signature, reason=attempt.failure)
    return Result(trial, attempt.log, environment=environment, machine=machine)


class Installs:
    """This executor turns every trial into an install by another executor."""

    looks_ahead = False

    def __init__(self, inner: Executor, searched: str | None) -> None:
        """Wrap `inner`. The `searched` package keeps its pinned version as a build tool too."""
        self.width = inner.width
        self._inner = inner
        self._searched = name_of(searched or "")
        self._first: dict[str, Result] = {}
        self._used: set[str] = set()

    def obstacle(self, cell: Cell) -> str | None:
        return self._inner.obstacle(cell)

    def announce(self, cells: Iterable[Cell]) -> None:
        self._inner.announce(cells)

    def is_built(self, cell: Cell) -> bool:
        return False

    def resolve(self, cell: Cell) -> Lock:
        return lock_of(self.prepare(cell).environment)

    def prepare(self, cell: Cell) -> Prepared:
        """Install once, as only an install shows the build tools. It serves as the first trial."""
        if (key := _key(cell)) not in self._first:
            self._first[key] = self.install(cell)
        environment = self._first[key].environment
        assert environment
        return Prepared(environment, environment.key)

    def run(self, cell: Cell, cut: Limits | None = None) -> Result:
        unused = (key := _key(cell)) not in self._used and self._first.get(key)
        self._used.add(key)
        return unused or self.install(cell)

    def install(self, cell: Cell) -> Result:
        recipe = cell.recipe
        pinned = (pin for pin in recipe.pins if name_of(pin) == self._searched)
        recipe = replace(recipe, building=(*recipe.building, *pinned))
        return self._inner.install(replace(cell, recipe=recipe))

    def close(self) -> None:
        self._inner.close()


def _key(cell: Cell) -> str:
    return digest(cell.recipe, cell.platform.image)
