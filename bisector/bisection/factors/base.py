"""Defines what every kind of suspect can do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from bisector.bisection.candidates import Candidate, Change, Kind, Suspect, Value
from bisector.model import Cell, Environment

# Among the differences of two cells, this names their commands, and `file_fact` a file of theirs.
COMMAND = "the command"


def file_fact(path: str) -> str:
    return f"the file {path}"


@dataclass(frozen=True)
class Company:
    """Holds the changes that could not be tested apart from one that is being narrowed."""

    narrowed: Sequence[Change] = ()  # these are at their exact versions, and stay
    following: Sequence[Change] = ()  # these move in step with it


class Factor(ABC):
    """One kind of suspect. Only `apply` is required."""

    kind: ClassVar[Kind]
    cause_kind: ClassVar[str]  # what `causes` calls it
    can_be_undone: ClassVar[bool] = False  # by the user, in the environment that fails

    @abstractmethod
    def apply(self, cell: Cell, candidate: Candidate) -> Cell:
        """Return the cell with the candidate's values of this kind."""

    def observe(
        self, candidate: Candidate, cell: Cell, environment: Environment
    ) -> Mapping[Suspect, Value]:
        """Return the values of this kind that a built candidate really has."""
        return {s: value for s, value in candidate.values.items() if s.kind is self.kind}

    def versions_between(
        self, change: Change, good: Candidate, bad: Candidate, company: Company
    ) -> list[Candidate]:
        """Return a candidate for each version inside the change, from the good side to the bad."""
        return []

    def names(self, change: Change, cell: Cell, environment: Environment) -> list[str]:
        """Return the names under which the change shows in an environment. The first is its own."""
        return [change.name]

    def shown(self, value: Value) -> str:
        """Return the value as an answer may show it."""
        return value.text

    def way_back(self, change: Change) -> Value | None:
        """Return the value that a user who undoes the change would get."""
        return change.good
