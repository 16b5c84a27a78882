"""This factor varies the commit that a package is built from."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bisector.bisection.candidates import Candidate, Change, Kind, Suspect, Value
from bisector.bisection.factors.base import Factor
from bisector.model import Cell, Environment, Source
from bisector.packages.lock import lock_of
from bisector.packages.requirement import name_of
from bisector.paths import project_parts
from bisector.text import short

COMMIT = Suspect(Kind.COMMIT, "commit")


class _Build(NamedTuple):
    source: Source
    cutoff: str | None  # one date chooses the dependencies of every commit


def commit_value(source: Source, cutoff: str | None) -> Value:
    assert source.commit
    return Value(source.commit, f"commit {short(source.commit)}", _Build(source, cutoff))


class CommitFactor(Factor):
    kind = Kind.COMMIT
    cause_kind = "commit"

    def apply(self, cell: Cell, candidate: Candidate) -> Cell:
        if not (value := candidate.values.get(COMMIT)):
            return cell
        source, cutoff = value.detail
        recipe, package = cell.recipe, source.package
        recipe = replace(
            recipe,
            pins=tuple(pin for pin in recipe.pins if name_of(pin) != package),
            sources=(source, *(each for each in recipe.sources if each.package != package)),
            cutoff=cutoff,
        )
        # If the commits are those of the case's project, its working tree need not be built.
        own = Path(source.repository, source.subdirectory)
        if recipe.worktree and project_parts(recipe.worktree)[0].resolve() == own:
            recipe = replace(recipe, worktree=None, worktree_stamp=None)
        others = {name: text for name, text in cell.packages.items() if name_of(name) != package}
        packages = {package or "commit": short(value.text), **others}
        return replace(cell, recipe=recipe, packages=packages)

    def names(self, change: Change, cell: Cell, environment: Environment) -> list[str]:
        pins = lock_of(environment).pins.values()
        built = [pin.name for pin in pins if environment.commit and environment.commit in pin.line]
        return built or [change.name]
