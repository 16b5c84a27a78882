"""What installed packages ask of each other: which move in step, and which mixtures conflict."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from bisector.model import Environment
from bisector.packages.lock import Lock, Pin


@dataclass(frozen=True)
class Demand:
    asker: Pin
    requirement: Requirement

    def __str__(self) -> str:
        return (
            f"{self.asker.name} {self.asker.version or ''}".strip()
            + f" asks for {self.requirement}"
        )

    def is_denied_by(self, lock: Lock) -> bool:
        pin = lock.pins.get(self.requirement.name)
        return bool(
            pin and pin.version and not self.requirement.specifier.contains(pin.version, True)
        )


def demands_of(environment: Environment | None) -> list[Demand]:
    if not environment:
        return []
    pins = Lock.parse(environment.lock).pins
    asked = ((name, line) for name, lines in environment.requires.items() for line in lines)
    return [Demand(pins[name], Requirement(line)) for name, line in asked if name in pins]


def conflicts(demands: Iterable[Demand], lock: Lock, varied: Collection[str] = ()) -> list[Demand]:
    """An asker that is not among the `varied` packages is there in every mixture."""
    return [
        demand
        for demand in demands
        if (demand.asker.name not in varied or demand.asker.same(lock.pins.get(demand.asker.name)))
        and demand.is_denied_by(lock)
    ]


class Steps:
    """The changes from one lock to another that cannot be made without each other."""

    def __init__(self, good: Lock, bad: Lock, old: Sequence[Demand], new: Sequence[Demand]) -> None:
        self._changed = good.diff(bad)
        self._needs: dict[str, set[str]] = defaultdict(set)
        for demand in new:
            if demand.is_denied_by(good) and not demand.is_denied_by(bad):
                self._needs[demand.asker.name].add(demand.requirement.name)
        for demand in old:
            if demand.is_denied_by(bad) and not demand.is_denied_by(good):
                self._needs[demand.requirement.name].add(demand.asker.name)

    def closed(self, names: Iterable[str]) -> list[str]:
        """With every change that they need."""
        found, changed = list(dict.fromkeys(names)), set(self._changed)
        for name in found:
            found += (
                sorted(self._needs.get(name, set()) & changed - set(found))
                if name in self._needs
                else ()
            )
        return found

    def groups(self, first: Iterable[str] = ()) -> list[list[str]]:
        """Each after those that it needs, so that taking the first few never conflicts.

        Those of `first` come as early as that allows.
        """
        groups: list[list[str]] = []
        taken: set[str] = set()
        closures = {name: self.closed([name]) for name in self._changed}
        rounds = [*(closures[name] for name in first), self._changed]
        for closure in (
            c for due in rounds for c in sorted(map(closures.__getitem__, due), key=len)
        ):
            if group := sorted(set(closure) - taken):
                groups.append(group)
                taken.update(group)
        return groups
