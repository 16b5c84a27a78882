"""Defines what a bisection needs to know of its case and of the matrix around it."""

from collections.abc import Sequence
from typing import Protocol

from bisector.model import Case, Cell, Source
from bisector.packages.index import Listings, Release


class Subject(Protocol):
    """Offers a case, with a fixed value for everything that the search does not move."""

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
