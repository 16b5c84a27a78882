"""Two environments as the user describes them: made whole, then searched as locks."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from bisector.bisection.boundary import names
from bisector.bisection.candidates import Subject
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.driver import Driver
from bisector.bisection.kinds.ends.completion import SIDES, completed
from bisector.bisection.kinds.ends.copies import Catalogue, indexes_for
from bisector.bisection.kinds.locks import Mixtures, on_python
from bisector.errors import CannotRun, UsageError
from bisector.model import Cell, Recipe
from bisector.packages.compatibility import allows
from bisector.packages.ends.entries import Given
from bisector.packages.ends.shapes import read_end
from bisector.packages.lock import PYTHON, Lock, Pin
from bisector.text import count
from bisector.trials.executor import Executor


def search_ends(driver: Driver, subject: Subject, good: Given, bad: Given) -> Conclusion:
    executor, listener, givens = driver.sampler.executor, driver.sampler.listener, (good, bad)
    ends, files = [read_end(given) for given in givens], f"{good.name} and {bad.name}"
    first, second = (replace(end, pins={}, lost=(), project=None) for end in ends)
    if first == second and not ends[0].diff(ends[1]):
        raise _no_difference(ends[0], ends[1], files)
    with listener.working("looking up the packages"):
        indexes = indexes_for(subject.cell().recipe.indexes, ends, subject.listings)
        catalogue = Catalogue(subject.listings, indexes, _pins(ends))
    cell = subject.cell(among=[[release] for end in ends for release in catalogue.releases(end)])
    cell = replace(cell, recipe=replace(cell.recipe, indexes=indexes))
    executor.announce([cell])
    cells = [_on_own_python(cell, end, other) for end, other in (ends, ends[::-1])]
    # Markers choose among a lock's packages, so it is read again for the Python that it gets.
    pythons = [_python_of(executor, each) for each in cells]
    ends = [
        read_end(replace(g, python=p or g.python)) for g, p in zip(givens, pythons, strict=True)
    ]
    for side, given, end in zip(SIDES, givens, ends, strict=True):
        listener.note(f"The {side} end, {given.name}, reads as {_understood(end)}.")
    with listener.working("completing the two environments"):
        locks, notes = completed(
            executor, cells, ends, Catalogue(subject.listings, indexes, _pins(ends))
        )
    notes += _python_notes(cell, ends, pythons)
    if pythons[0] != pythons[1] and all(pythons):
        locks = [
            lock.plus([Pin.parse(f"{PYTHON}=={p}")]) for lock, p in zip(locks, pythons, strict=True)
        ]
    for note in notes:
        listener.note(note)
    if not (changed := locks[0].diff(locks[1])):
        raise _no_difference(locks[0], locks[1], files)
    moves = [
        f"{n} {locks[0].label(n) or 'absent'} -> {locks[1].label(n) or 'absent'}" for n in changed
    ]
    listener.note(f"{count(len(moves), 'difference')}: {names(moves, 12)}.")
    blamed = Mixtures(driver, subject, cells[0], locks[0], locks[1]).as_given().blame()
    if any(culprit.package == PYTHON for culprit in blamed.culprits):
        notes.append("--package python goes on to the patch release.")
    return Conclusion("freezes", "", blamed).noting(*notes)


def _pins(ends: list[Lock]) -> list[Pin]:
    return [pin for end in ends for pin in end.pins.values()]


def _understood(end: Lock) -> str:
    parts = [f"{end.shape}: {count(len(end.pins), 'package')}"]
    parts += [f"{len(end.lost)} of unknown version"] * bool(end.lost)
    parts += [f"Python {end.python}"] * bool(end.python)
    return ", ".join([*parts, *(f"the project in {p}" for p in filter(None, [end.project]))])


def _on_own_python(cell: Cell, end: Lock, other: Lock) -> Cell:
    if cell.python != "auto":
        return cell
    own, others = (each.python and on_python(each.python) for each in (end, other))
    if own and others and own[-1] == others[-1] and len(own) + len(others) < 4:
        own = own[-1:]
    if own and others and own != others and own[-1] != others[0]:
        return replace(cell, recipe=replace(cell.recipe, python=own))
    # It is no suspect, so a patch that is at hand will do.
    named = own or others
    allowed = tuple(
        python
        for python in (*cell.recipe.python, *(f"3.{minor}" for minor in range(8, 15)))
        if all(allows(e.requires_python, int(python.split(".")[1])) for e in (end, other))
    )
    chosen = named[-1:] if named else tuple(dict.fromkeys(allowed))[:3]
    return replace(cell, recipe=replace(cell.recipe, python=chosen or cell.recipe.python))


def _python_of(executor: Executor, cell: Cell) -> str | None:
    with suppress(CannotRun):
        return executor.resolve(replace(cell, recipe=Recipe(cell.recipe.python))).python
    return None


def _python_notes(cell: Cell, ends: list[Lock], pythons: list[str | None]) -> Iterator[str]:
    unlike = {
        f"{end.python} runs as {python}": None
        for end, python in zip(ends, pythons, strict=True)
        if end.python and python and not f"{python}.".startswith(f"{end.python}.")
    }
    if unlike:
        apart = ends[0].python != ends[1].python and all(e.python for e in ends)
        untested = ", so the change of Python is not tested" * (apart and len(set(pythons)) == 1)
        yield f"Python {' and '.join(unlike)}{untested}."


def _no_difference(good: Lock, bad: Lock, files: str) -> UsageError:
    lines = [{lost.line for lost in end.lost} for end in (good, bad)]
    if differing := sorted(lines[0] ^ lines[1]):
        return UsageError(
            f"{files} differ only in lines that cannot be reproduced: {names(differing)}. "
            "Name their index with --extra-index-url, or search that project's commits with --repo."
        )
    return UsageError(
        f"{files} are identical in the packages and versions that can be installed here, so the "
        "difference is elsewhere. Try --good-date, --package python, or --images."
    )
