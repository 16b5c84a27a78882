"""What every kind of bisection has in common: ordered candidates, and a subject to make them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from bisector.bisection.clues import Clues
from bisector.bisection.search.prior import Nearness
from bisector.model import Case, Cell, Source
from bisector.packages.index import Listings, Release


@dataclass(frozen=True, eq=False)
class Candidate:
    label: str
    make: Callable[[], Cell]  # called when it is first needed; may raise `CannotRun`
    date: str | None = None
    yanked: bool = False
    # Of what it changes from the candidate before it.
    nearness: Callable[[Clues], Nearness] | None = None
    change: str = ""  # that change in a word, if the label is not one


def fixed(label: str, cell: Cell, date: str | None = None, yanked: bool = False) -> Candidate:
    return Candidate(label, lambda: cell, date, yanked)


class Subject(Protocol):
    """A case, with everything held that the search does not move."""

    case: Case
    listings: Listings
    deps: str | None  # None unless the user chose
    is_control: bool
    packages: list[str]

    def range_of(self, package: str) -> list[str]: ...

    def source(self, package: str) -> Source: ...

    def releases(self, package: str) -> list[Release]: ...

    def searchable(self, package: str) -> list[Release]: ...

    def cell(self, without: str | None = None, among: Sequence[Sequence[Release]] = ()) -> Cell: ...

    def with_release(self, package: str, release: Release, among: Sequence[Release]) -> Cell: ...
