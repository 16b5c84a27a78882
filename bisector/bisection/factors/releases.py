"""This factor varies the searched package's release. A matrix may choose another cell for each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bisector.bisection.candidates import Candidate, Change, Kind, Suspect, Value
from bisector.bisection.factors.base import Factor
from bisector.bisection.subject import Subject
from bisector.model import Cell, Environment
from bisector.packages.conda.specs import is_conda
from bisector.packages.index import Release, nearest_unyanked
from bisector.packages.lock import Pin
from bisector.packages.requirement import exact_version, name_of
from bisector.packages.versions import version_of


class _Choice(NamedTuple):
    package: str  # as it was typed, perhaps with extras
    release: Release
    among: Sequence[Release]  # the Python is chosen to suit all of these


def release_suspect(package: str) -> Suspect:
    return Suspect(Kind.RELEASE, name_of(package))


def release_candidates(
    package: str, releases: Sequence[Release], among: Sequence[Release] = ()
) -> list[Candidate]:
    suspect = release_suspect(package)
    return [
        Candidate()
        .having({suspect: _value(_Choice(package, release, among or releases))})
        .labelled(str(release.version), date=release.date, yanked=release.yanked)
        for release in releases
    ]


def _value(choice: _Choice) -> Value:
    name, version = name_of(choice.package), choice.release.version
    line = f"{choice.package if is_conda(name) else name}=={version}"
    return Value(str(version), f"{name} {version}", choice, Pin(name, line, version))


def installed_names(name: str, value: Value, cell: Cell) -> list[str]:
    """Return the names of the searched package in a cell. A platform may install it as another."""
    if name in map(name_of, cell.recipe.pins):
        return [name]
    axes, public = set(map(name_of, cell.packages)), version_of(value.text).public
    renamed = [
        name_of(pin)
        for pin in cell.recipe.pins
        if name_of(pin) not in axes and (version := exact_version(pin)) and version.public == public
    ]
    return [*renamed, name]


class ReleaseFactor(Factor):
    kind = Kind.RELEASE
    cause_kind = "package"
    can_be_undone = True

    def __init__(self, subject: Subject) -> None:
        self._subject = subject

    def apply(self, cell: Cell, candidate: Candidate) -> Cell:
        return cell  # `cell_of` has made it

    def observe(
        self, candidate: Candidate, cell: Cell, environment: Environment
    ) -> Mapping[Suspect, Value]:
        """A conda release is seen as a package, since its builds are still to be searched."""
        own = super().observe(candidate, cell, environment)
        return {suspect: value for suspect, value in own.items() if not is_conda(suspect.name)}

    def cell_of(self, candidate: Candidate) -> Cell | None:
        """Return the matrix's cell for the candidate's release, if it has one."""
        for value in candidate.of_kind(self.kind).values():
            return self._subject.with_release(*value.detail)
        return None

    def names(self, change: Change, cell: Cell, environment: Environment) -> list[str]:
        values = filter(None, (change.bad, change.good))
        named = [name for value in values for name in installed_names(change.name, value, cell)]
        return sorted(dict.fromkeys(named), key=lambda name: name not in environment.packages)

    def way_back(self, change: Change) -> Value | None:
        assert change.good and change.bad
        good, bad = change.good.detail, change.bad.detail
        releases = self._subject.searchable(good.package)
        return _value(good._replace(release=nearest_unyanked(releases, good.release, bad.release)))
