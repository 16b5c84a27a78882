"""Defines candidates and the changes between two of them, all as plain data."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from bisector.bisection.clues import Clues
from bisector.bisection.search.prior import Nearness
from bisector.model import Cell
from bisector.packages.lock import Lock, Pin
from bisector.text import names


class Kind(StrEnum):
    """Lists the kinds of suspect. Each has a `Factor`."""

    RELEASE = "release"  # of the searched package, for which a matrix may change the whole cell
    IMAGE = "image"
    PYTHON = "python"
    DATE = "date"
    COMMIT = "commit"
    PACKAGE = "package"
    VARIABLE = "variable"
    ARGUMENT = "argument"
    CONFIG = "config"


# These say how the case runs, and need no other environment.
SETTINGS = frozenset([Kind.VARIABLE, Kind.ARGUMENT, Kind.CONFIG])


class Suspect(NamedTuple):
    """Names something that may differ between two runs, such as the package click."""

    kind: Kind
    name: str


@dataclass(frozen=True)
class Value:
    """One value of a suspect. Two are equal if their texts are."""

    text: str  # such as "8.3.0"
    title: str = field(compare=False)  # such as "click 8.3.0"; it never holds a secret
    detail: Any = field(default=None, compare=False)  # what the factor needs to apply it
    pin: Pin | None = field(default=None, compare=False)  # if it stands for a package


@dataclass(frozen=True)
class Change:
    """A suspect's value on the good side and on the bad. None means that it is absent."""

    suspect: Suspect
    good: Value | None
    bad: Value | None

    @property
    def name(self) -> str:
        return self.suspect.name

    @property
    def pin(self) -> Pin | None:
        """Return the package that changes, if one does."""
        value = self.bad or self.good
        return value.pin if value else None

    @property
    def title(self) -> str:
        return self.bad.title if self.bad else f"no {self.name}"

    def reversed(self) -> "Change":
        return Change(self.suspect, self.bad, self.good)


@dataclass(frozen=True)
class Candidate:
    """A value for each of some suspects. Equal candidates share their trials.

    A candidate starts small: `{release of torch: 2.1.0}` leaves the other packages to the resolver.
    Once it is built, `Factors.observe` gives the `complete` candidate that names all that was
    installed. Mixtures are made from two complete candidates, with `applying` and `undoing`.
    """

    settings: frozenset[tuple[Suspect, Value]] = frozenset()
    complete: bool = False  # it names every package
    # If any are `held`, the other packages give way where the held ones need other versions.
    held: frozenset[Suspect] = frozenset()
    overrides: bool = True  # a held version is installed even if another package excludes it

    base: Cell | None = field(default=None, compare=False)  # if not the subject's own cell
    label: str = field(default="", compare=False)  # its place in a search, such as "8.3.0"
    title: str = field(default="", compare=False)  # in progress, if its cell's label will not do
    focus: tuple[Suspect, ...] = field(default=(), compare=False)  # what its trials are about
    date: str | None = field(default=None, compare=False)
    yanked: bool = field(default=False, compare=False)
    # How near to the failure its change from the candidate before it is.
    nearness: Callable[[Clues], Nearness] | None = field(default=None, compare=False)

    @cached_property
    def values(self) -> Mapping[Suspect, Value]:
        return dict(self.settings)

    @cached_property
    def lock(self) -> Lock:
        """Return the packages that the candidate names."""
        return Lock().plus(value.pin for value in self.values.values() if value.pin)

    def of_kind(self, kind: Kind) -> dict[str, Value]:
        own = sorted(suspect for suspect in self.values if suspect.kind is kind)
        return {suspect.name: self.values[suspect] for suspect in own}

    def having(self, values: Mapping[Suspect, Value | None]) -> "Candidate":
        """Return a copy with these values. None removes one."""
        merged = {**self.values, **values}
        settings = frozenset((suspect, value) for suspect, value in merged.items() if value)
        return Candidate(settings, self.complete, base=self.base)

    def labelled(self, label: str, title: str = "", **more: Any) -> "Candidate":
        return replace(self, label=label, title=title, **more)

    def diff(self, bad: "Candidate") -> list[Change]:
        suspects = sorted({suspect for suspect, _ in self.settings ^ bad.settings})
        return [Change(each, self.values.get(each), bad.values.get(each)) for each in suspects]

    def applying(self, changes: Iterable[Change]) -> "Candidate":
        return self.having({change.suspect: change.bad for change in changes})

    def undoing(self, changes: Iterable[Change]) -> "Candidate":
        return self.having({change.suspect: change.good for change in changes})


def names_of(changes: Iterable[Change]) -> str:
    return names([change.name for change in changes])
