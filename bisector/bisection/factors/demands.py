"""Reads what installed packages require of each other: which move in step, and which conflict."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from bisector.bisection.candidates import Candidate, Change
from bisector.model import Environment
from bisector.packages.conda.specs import IF_INSTALLED, Spec, spec_of
from bisector.packages.lock import Lock, Origin, Pin, lock_of


@dataclass(frozen=True)
class Demand:
    """Describes one package's limit on the version of another."""

    asker: Pin
    requirement: Requirement | Spec
    needs_it: bool = False  # a lock without the package denies it too, as conda's builds have it

    def __str__(self) -> str:
        asker = f"{self.asker.name} {self.asker.version or ''}".strip()
        return f"{asker} asks for {self.requirement}"

    def applies_to(self, lock: Lock) -> bool:
        """Say whether the lock has the asker. One that has no version is in every lock."""
        pin = lock.pins.get(self.asker.name)
        if not self.asker.version or self.asker.origin is Origin.CONDA:
            is_anywhere = not self.asker.version
            return pin.same(self.asker) if pin else is_anywhere
        return bool(pin and pin.version and pin.version.public == self.asker.version.public)

    def is_denied_by(self, lock: Lock) -> bool:
        if not (pin := lock.pins.get(self.requirement.name)) or not pin.version:
            return self.needs_it and not pin
        if isinstance(self.requirement, Spec):
            return not self.requirement.allows(pin.version)
        return not self.requirement.specifier.contains(pin.version, True)


def demands_of(environment: Environment) -> list[Demand]:
    pins = lock_of(environment).pins
    asked = ((name, line) for name, lines in environment.requires.items() for line in lines)
    return [_demand(pins[name], line) for name, line in asked if name in pins]


def _demand(asker: Pin, line: str) -> Demand:
    if spec := spec_of(line):
        return Demand(asker, spec, needs_it=not line.endswith(IF_INSTALLED))
    return Demand(asker, Requirement(line))


def conflicts(demands: Iterable[Demand], lock: Lock) -> list[Demand]:
    return [each for each in demands if each.applies_to(lock) and each.is_denied_by(lock)]


class InStep:
    """Groups the changes between two candidates that their metadata allows only together."""

    def __init__(self, good: Candidate, bad: Candidate, demands: Iterable[Demand]) -> None:
        self._changes = good.diff(bad)
        self._needs: dict[Change, dict[Change, None]] = defaultdict(dict)
        self._asks_for: dict[Change, set[Change]] = defaultdict(set)
        by_package = {change.pin.name: change for change in self._changes if change.pin}
        for demand in demands:
            asker, asked = map(by_package.get, (demand.asker.name, demand.requirement.name))
            if not asker or not asked:
                continue
            denied = demand.is_denied_by(good.lock), demand.is_denied_by(bad.lock)
            if demand.applies_to(bad.lock) and denied == (True, False):
                self._needs[asker][asked] = None
            elif demand.applies_to(good.lock) and denied == (False, True):
                self._needs[asked][asker] = None
            else:
                continue
            self._asks_for[asker].add(asked)

    def closed(self, changes: Iterable[Change]) -> list[Change]:
        """Return the changes with every other that they need."""
        found = list(dict.fromkeys(changes))
        known = set(found)
        for change in found:
            new = [needed for needed in self._needs.get(change, ()) if needed not in known]
            found += new
            known.update(new)
        return found

    def groups(self, first: Iterable[Change] = ()) -> list[list[Change]]:
        """Order the changes in groups, so that taking the first few groups never conflicts.

        Those of `first` come as early as that allows.
        """
        closures = {change: self.closed([change]) for change in self._changes}
        groups: list[list[Change]] = []
        taken: set[Change] = set()
        for due in (*(closures[change] for change in first), self._changes):
            for closure in sorted((closures[change] for change in due), key=len):
                if group := [change for change in closure if change not in taken]:
                    groups.append(sorted(group, key=lambda change: change.suspect))
                    taken.update(group)
        return groups

    def leaders_first(self, changes: Sequence[Change]) -> list[Change]:
        """Put a package before those whose versions it chooses, as pydantic is before its core."""

        def askers(change: Change) -> int:
            return sum(change in self._asks_for.get(other, ()) for other in changes)

        return sorted(changes, key=askers)
