"""This factor varies the commit that a package is built from."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bisector.bisection.candidates import Candidate, Change, Kind, Suspect, Value
from bisector.bisection.factors.base import Factor
from bisector.environments.source.git import GitFailed, git
from bisector.environments.source.repository import Mirror
from bisector.model import Cell, Environment, Recipe, Source, TreeSettings
from bisector.packages.lock import Pin, lock_of
from bisector.packages.projects import Files, Pyproject
from bisector.packages.requirement import name_of
from bisector.packages.web import local_repository
from bisector.paths import project_parts
from bisector.text import short

COMMIT = Suspect(Kind.COMMIT, "commit")


class _Build(NamedTuple):
    source: Source
    cutoff: str | None  # one date chooses the dependencies of every commit


def commit_value(source: Source, cutoff: str | None) -> Value:
    assert source.commit
    text = f"{source.commit} over {source.over.requirement}" if source.over else source.commit
    return Value(text, f"commit {short(source.commit)}", _Build(source, cutoff))


class CommitFactor(Factor):
    kind = Kind.COMMIT
    cause_kind = "commit"

    def apply(self, cell: Cell, candidate: Candidate) -> Cell:
        if not (value := candidate.values.get(COMMIT)):
            return cell
        source, cutoff = value.detail
        recipe, package = cell.recipe, source.package
        # Inside a release, each commit gets that release's dependencies, and not its own.
        in_release = package in map(name_of, recipe.pins)
        is_ready = source.over or source.wheel_index
        sources = [source] if in_release or is_ready else _as_its_owner_builds(source, cell)
        if any(each.is_project for each in sources):
            recipe = _without_tree(recipe)
        recipe = replace(
            recipe,
            pins=tuple(pin for pin in recipe.pins if name_of(pin) != package),
            sources=(*sources, *(each for each in recipe.sources if each.package != package)),
            cutoff=cutoff,
        )
        # If the commits are those of the case's project, its working tree need not be built.
        own = Path(source.repository, source.subdirectory)
        if recipe.worktree and project_parts(recipe.worktree)[0].resolve() == own:
            recipe = replace(recipe, worktree=None, worktree_stamp=None)
        others = {name: text for name, text in cell.packages.items() if name_of(name) != package}
        packages = {package or "commit": short(source.commit), **others}
        return replace(cell, recipe=recipe, packages=packages)

    def shown(self, value: Value) -> str:
        return str(value.detail.source.commit)

    def names(self, change: Change, cell: Cell, environment: Environment) -> list[str]:
        pins = lock_of(environment).pins.values()
        built = [pin.name for pin in pins if environment.commit and environment.commit in pin.line]
        # The other projects of a workspace come from the same commit.
        folder = next((s.subdirectory for s in cell.recipe.sources if s.commit), "")
        built.sort(key=lambda name: _subdirectory(lock_of(environment).pins[name]) != folder)
        return built or [change.name]


def _subdirectory(pin: Pin) -> str:
    return pin.requirement.partition("#subdirectory=")[2]


def _as_its_owner_builds(source: Source, cell: Cell) -> list[Source]:
    """Return what to take from the commit: the searched package, and perhaps the project."""
    assert source.repository
    project = Path(cell.case.project).resolve() if cell.case.project else None
    home = _checkout_of(project or Path.cwd().resolve(), source.repository)
    if not home:
        local = local_repository(source.repository)
        return [replace(source, home=str(local)) if local else source]
    source, built = replace(source, home=str(home)), home / source.subdirectory
    if not project:
        return [replace(source, is_own=True)]
    tree, declared = cell.recipe.from_tree, _declared(project)
    own = replace(source, is_own=True, is_project=True, extras=tree.extras)
    if project == built:
        return [own]
    folder = "/".join(project.relative_to(home).parts)
    plain = Source(declared.name or "project", source.repository, source.commit, folder)
    own = replace(plain, home=own.home, is_own=True, is_project=True, extras=tree.extras)
    if declared.workspace.folder == built and not source.build:
        # A member of a workspace gets whatever else it needs of the commit through its sources.
        return [replace(own, timeout=source.timeout, env=source.env)]
    if built.is_relative_to(project):
        return [replace(source, is_own=True), own]
    # A project that takes nothing from its neighbours is an example, or the case's own folder.
    return [source, own] if str(built) in tree.lines else [source]


@cache
def _declared(project: Path) -> Pyproject:
    return Pyproject.at(Files(), project)


@cache
def _checkout_of(folder: Path, repository: str) -> Path | None:
    """Return the top of the checkout that holds a folder, if it shares the repository's history."""
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    if not top or str(top) == repository:
        return top
    with suppress(GitFailed):
        roots = git(top, ["rev-list", "--max-parents=0", "--first-parent", "HEAD"]).split()
        return top if any(map(Mirror(repository).has, roots)) else None
    return None


def _without_tree(recipe: Recipe) -> Recipe:
    """Remove what the working tree gave the recipe, since the commit gives its own."""
    given = recipe.from_tree

    def others(lines: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(line for line in lines if line not in given.lines)

    return replace(
        recipe,
        requirements=others(recipe.requirements),
        constraints=others(recipe.constraints),
        projects=others(recipe.projects),
        hashes=others(recipe.hashes),
        indexes=recipe.indexes.minus(given.indexes),
        worktree=None,
        worktree_stamp=None,
        from_tree=TreeSettings(),
    )
