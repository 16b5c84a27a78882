"""Completes two described environments with the packages that they need or hold but do not pin."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cache

from bisector.bisection.factors.packages import exact_pins, without_listed
from bisector.bisection.questions.ends.copies import Catalogue, Copier
from bisector.errors import CannotRun
from bisector.model import Cell, Recipe
from bisector.packages.index import timestamp
from bisector.packages.lock import Lock, Origin, Pin
from bisector.packages.requirement import name_of
from bisector.text import names
from bisector.trials.executor import Executor

SIDES = "good", "bad"
# Some tools list these, and others leave them out.
_INSTALLERS = {"pip", "setuptools", "wheel", "distribute"}


def completed(
    executor: Executor, cells: list[Cell], ends: list[Lock], catalogue: Catalogue, only: str
) -> tuple[list[Lock], list[str]]:
    """Return each end as it can be installed here, with what it does not list, and notes."""

    @cache
    def builds(pin: Pin) -> bool:
        recipe = cells[0].recipe
        alone = Recipe(recipe.python, (pin.requirement,), indexes=recipe.indexes)
        with suppress(CannotRun):
            return bool(executor.prepare(replace(cells[0], recipe=alone)))
        return False

    copier, own = Copier(catalogue, builds), _own_projects(executor, cells[0])
    ends = [
        replace(e.without(own), lost=tuple(x for x in e.lost if x.name not in own)) for e in ends
    ]
    copies = [copier.copy(end, other) for end, other in (ends, ends[::-1])]
    notes, locks = [], []
    for side, cell, end, copy, other in zip(SIDES, cells, ends, copies, copies[::-1], strict=True):
        cutoffs = [release.cutoff for release in catalogue.releases(end) if release.cutoff]
        cutoff = timestamp(max(cutoffs)) if cutoffs else None
        cell = replace(cell, recipe=replace(cell.recipe, deps="release-date", cutoff=cutoff))
        if _of_pip(other) - copy.pins.keys():
            # A short list of what fails is likelier an excerpt than a mass removal.
            short = side == "bad" and 2 * len(end.pins) < len(other.pins) and not other.conda
            alone = _resolved(executor, replace(cell, recipe=_bare(cell.recipe)), copy)
            lacking = (
                alone.pins.keys() - copy.pins.keys() - _INSTALLERS - {x.name for x in copy.lost}
            )
            excerpt = (short or lacking) and not (end.project or end.folders)
            copy = replace(
                copy, partial=bool(excerpt or (end.partial and end.shape != other.shape))
            )
        lock = _whole(executor, cell, copy, other, catalogue)
        added = sorted(
            name
            for name in copy.diff(lock)
            if name in lock.pins and lock.pins[name].origin is not Origin.TOOL
        )
        if added and (side == only or ends[0] != ends[1]):
            when = f"as of its newest release, {cutoff[:10]}" if cutoff else "as of today"
            listed = names([f"{name} {lock.label(name)}" for name in added], 12)
            notes.append(f"What the {side} end does not pin is a guess, resolved {when}: {listed}.")
        for lost in copy.lost:
            said = "Left out" if lost.name not in lock.pins else "A release stands in"
            copier.say(f"{said}, as it cannot be reproduced", f"{lost.line} ({lost.place})")
        locks.append(lock)
    # A package that one side has at an unknown version was not removed there.
    unknown = {lost.name for lock in locks for lost in lock.lost if lost.name not in lock.pins}
    locks = [
        lock.plus(other.pins[name] for name in unknown & other.pins.keys() - lock.pins.keys())
        for lock, other in (locks, locks[::-1])
    ]
    return locks, [*copier.notes, *notes]


def _own_projects(executor: Executor, cell: Cell) -> Collection[str]:
    """Return the packages that are built from their folders, though a listing may name them."""
    if not cell.recipe.projects and not cell.recipe.worktree:
        return ()
    recipe = replace(cell.recipe, pins=(), requirements=(), tools=(), sources=(), deps="frozen")
    with suppress(CannotRun):
        pins = executor.resolve(replace(cell, recipe=recipe)).pins.values()
        return {pin.name for pin in pins if not pin.version and pin.name == pin.package}
    return ()


def _whole(executor: Executor, cell: Cell, end: Lock, other: Lock, catalogue: Catalogue) -> Lock:
    """Resolve what an end needs but does not list, and what it has at an unknown version."""
    theirs = _of_pip(other) - end.pins.keys()
    needed = theirs if end.partial else {lost.name for lost in end.lost} & theirs
    needed |= theirs & _INSTALLERS if end.shape != other.shape and not end.conda else set()
    likely = {lost.name for lost in end.lost if lost.released} - end.pins.keys()
    needed, likely = ({name for name in each if catalogue.has(name)} for each in (needed, likely))
    held = set(map(name_of, cell.recipe.pins)) - end.pins.keys() - theirs
    recipe = without_listed(cell.recipe, end.pins)
    recipe = replace(recipe, pins=(), requirements=(*recipe.pins, *recipe.requirements), tools=())
    for unknown in (needed | likely, needed):
        asked = replace(recipe, requirements=(*recipe.requirements, *sorted(unknown)))
        if found := _resolved(executor, replace(cell, recipe=asked), end).without(held).pins:
            # pip also lists what conda has installed.
            end = end.without(_of_pip(end) - found.keys() if end.conda else ())
            return end.plus(pin for name, pin in found.items() if not _is_exact(end.pins.get(name)))
    # Nothing can be resolved, so nothing unknown is a suspect.
    return end.taking(other, needed)


def _of_pip(lock: Lock) -> set[str]:
    return {name for name, pin in lock.pins.items() if pin.origin is not Origin.CONDA}


def _bare(recipe: Recipe) -> Recipe:
    rules = recipe.rules.plus(recipe.from_tree.rules)
    return Recipe(recipe.python, indexes=recipe.indexes, cutoff=recipe.cutoff, rules=rules)


def _resolved(executor: Executor, cell: Cell, end: Lock) -> Lock:
    """Resolve the cell with the end's packages, even if they conflict, or return no pins."""
    wanted = (*cell.recipe.requirements, *end.requirements)
    for forced in ((), exact_pins(end)):
        with suppress(CannotRun):
            recipe = replace(cell.recipe, requirements=wanted, forced=forced)
            return executor.resolve(replace(cell, recipe=recipe)).released()
    return Lock()


def _is_exact(pin: Pin | None) -> bool:
    return bool(pin and (pin.version or "@" in pin.line))
