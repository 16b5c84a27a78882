"""Turns the ends that the user gave into what the search needs: a good lock, and the newest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from bisector.bisection.bisector import Bisector
from bisector.bisection.questions.ends.locks import described_end, described_ends
from bisector.errors import Broken
from bisector.model import Cell
from bisector.packages.conda.specs import PYTHON as CONDA_PYTHON
from bisector.packages.ends.entries import Given
from bisector.packages.ends.shapes import read_end
from bisector.packages.lock import Lock, Origin
from bisector.packages.projects import Pyproject
from bisector.packages.requirement import name_of
from bisector.text import names
from bisector.upgrading.project import allowed
from bisector.upgrading.project.conda import conda_requirements
from bisector.upgrading.project.keepers import LOCKS, Keeper
from bisector.upgrading.project.uv_project import UvProject
from bisector.upgrading.search import Newest
from bisector.upgrading.space import Space, versions_of


@dataclass(frozen=True)
class Plan:
    space: Space
    good: Cell  # as it was described, even if its packages contradict each other
    newest: Newest
    notes: Sequence[str]


def plan(
    bisector: Bisector, good: Given, bad: Given | None, keeper: Keeper, project: Pyproject | None
) -> Plan:
    executor = bisector.executor
    if bad:
        ends, notes = described_ends(bisector, good, bad, must_differ=False)
    else:
        end, notes = described_end(bisector, good, "good")
        ends = [end]
    cell, base = bisector.factors.cell(ends[0]), ends[0].base
    assert base
    resolved = executor.resolve(cell)
    addressed = (pin for pin in ends[0].lock.pins.values() if pin.origin is Origin.ADDRESS)
    lock = resolved.released().plus(addressed)
    if isinstance(keeper, UvProject) and lock.python:
        keeper.given = replace(keeper.given, python=lock.python)
    listing = read_end(replace(good, python=lock.python or good.python))
    declared = allowed.declared_requirements(good, listing, project)
    base = replace(base, recipe=replace(base.recipe, python=cell.recipe.python))
    base = allowed.freed(base, lock, declared, keeper.holds)
    limits = (*base.recipe.constraints, *keeper.limits)
    base = replace(base, recipe=replace(base.recipe, constraints=limits))
    if conda := conda_requirements(good, listing, lock, bisector.subject.listings):
        base = replace(
            base, recipe=replace(base.recipe, requirements=(*base.recipe.requirements, *conda))
        )
    if bad:
        target = ends[1].lock
        base = allowed.wanting(base, versions_of(lock).keys() & versions_of(target).keys())
        base = allowed.with_orphans(base, target, executor)
    elif listing.shape in LOCKS or conda or allowed.source_of(good):
        base = allowed.with_orphans(base, lock, executor)
    else:
        base = allowed.wanting(base, versions_of(lock).keys() & ends[0].lock.pins.keys())
    space = Space(executor, bisector.subject.listings, base, lock)
    if not bad:
        newest: Newest = (
            space.newest if base.recipe.deps == "date" else partial(keeper.newest, space)
        )
        return Plan(space, cell, newest, notes)
    nearest = space.near(target) or target
    why = "The bad end needs an override to install"
    pythons = [end.lock.label(CONDA_PYTHON) for end in (ends[0], ends[1])]
    minors = {tuple(python.split(".")[:2]) for python in pythons if python}
    if bisector.factors.cell(ends[1]).recipe.python != cell.recipe.python or len(minors) > 1:
        why = "The bad end does not install on that Python as it is"
        notes.append(
            "Both ends run on the good end's Python, so the change of Python is not tested."
        )
    if moved := [name for name in versions_of(target) if target.label(name) != nearest.label(name)]:
        notes.append(f"{why}, so {names(moved)} moved.")
    return Plan(space, cell, partial(_up_to, space, nearest), notes)


def _up_to(space: Space, bad: Lock, pins: Sequence[str]) -> Lock:
    """Return the newest lock within the pins that goes no further than the bad end."""
    if not pins:
        return bad
    good, raised = versions_of(space.good), {name_of(pin) for pin in pins if ">" in pin}
    tops = {n: max(v, good.get(n, v)) if n in raised else v for n, v in versions_of(bad).items()}
    try:
        return space.newest([*pins, *(f"{name}<={top.public}" for name, top in tops.items())])
    except Broken:  # what is held may need a package that the bad end took back
        loose = (f"{name}<={max(top, good.get(name, top)).public}" for name, top in tops.items())
        return space.newest([*pins, *loose])
