"""This factor varies the version of Python."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from packaging.version import Version

from bisector.bisection.candidates import Candidate, Change, Kind, Suspect, Value
from bisector.bisection.factors.base import Company, Factor
from bisector.environments.interpreters import CONDA, downloads_allowed, uv_versions
from bisector.model import Cell, Environment

PYTHON = Suspect(Kind.PYTHON, "python")


class _Request(NamedTuple):
    """Says how a cell asks for the interpreter."""

    versions: tuple[str, ...]
    provider: str | None
    axis: str


def python_value(version: Version | str, provider: str | None) -> Value:
    text = str(version)
    return Value(text, f"python {text}", _Request((text,), provider, text))


def python_of(cell: Cell, version: str) -> Value:
    """Return the value of the Python that a cell's recipe was seen to get."""
    request = _Request(cell.recipe.python, cell.recipe.python_provider, cell.python)
    return Value(version, f"python {version}", request)


def offered_by(provider: str) -> list[Version]:
    """Return the versions that "uv" or "conda-forge" can download, oldest first."""
    from bisector.environments.conda import pythons

    return uv_versions() if provider == "uv" else pythons.versions()


def coarse(versions: Sequence[Version]) -> list[Version]:
    """Return the first and the last patch release of each minor version."""
    minors = (list(same) for _, same in groupby(versions, key=lambda version: version.minor))
    return sorted({version for same in minors for version in (same[0], same[-1])})


class PythonFactor(Factor):
    kind = Kind.PYTHON
    cause_kind = "python"

    def apply(self, cell: Cell, candidate: Candidate) -> Cell:
        if not (value := candidate.values.get(PYTHON)):
            return cell
        versions, provider, axis = value.detail
        recipe = replace(cell.recipe, python=versions, python_provider=provider)
        return replace(cell, recipe=recipe, python=axis)

    def observe(
        self, candidate: Candidate, cell: Cell, environment: Environment
    ) -> Mapping[Suspect, Value]:
        if environment.provider in ("system", CONDA):
            return {}  # it is part of the image, or one of the packages
        return {PYTHON: python_of(cell, environment.python)}

    def versions_between(
        self, change: Change, good: Candidate, bad: Candidate, company: Company
    ) -> list[Candidate]:
        if not change.good or not change.bad:
            return []
        start, end = Version(change.good.text), Version(change.bad.text)
        provider = change.bad.detail.provider or ("uv" if downloads_allowed() else "conda-forge")
        inside = [v for v in offered_by(provider) if min(start, end) < v < max(start, end)]
        values = [
            python_value(version, provider) for version in sorted(inside, reverse=end < start)
        ]
        return [bad.having({PYTHON: value}).labelled(value.text, value.title) for value in values]
