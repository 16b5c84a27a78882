"""Defines what a bisection needs to know of its case and of the matrix around it."""

from collections.abc import Callable, Sequence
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


class AdaptedSubject:
    """Offers another subject's case, with a change to each of its cells."""

    def __init__(self, subject: Subject, adapt: Callable[[Cell], Cell]) -> None:
        self.case, self.listings, self.deps = subject.case, subject.listings, subject.deps
        self.is_control, self.packages = subject.is_control, subject.packages
        self._subject = subject
        self._adapt = adapt

    def range_of(self, package: str) -> list[str]:
        return self._subject.range_of(package)

    def source(self, package: str) -> Source:
        return self._subject.source(package)

    def releases(self, package: str) -> list[Release]:
        return self._subject.releases(package)

    def searchable(self, package: str) -> list[Release]:
        return self._subject.searchable(package)

    def cell(self, without: str | None = None, among: Sequence[Sequence[Release]] = ()) -> Cell:
        return self._adapt(self._subject.cell(without, among))

    def with_release(self, package: str, release: Release, among: Sequence[Release]) -> Cell:
        return self._adapt(self._subject.with_release(package, release, among))
