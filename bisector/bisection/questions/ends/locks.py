"""Turns two environments, as the user describes them, into two complete candidates."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from bisector.bisection.bisector import Bisector
from bisector.bisection.candidates import Candidate
from bisector.bisection.factors.packages import package_values
from bisector.bisection.factors.pythons import PYTHON, python_of
from bisector.bisection.factors.variables import variable_values
from bisector.bisection.questions.ends.completion import SIDES, completed
from bisector.bisection.questions.ends.copies import Catalogue, indexes_for
from bisector.bisection.questions.ends.files import file_notes, told_apart
from bisector.bisection.subject import Subject
from bisector.errors import CannotRun, UsageError
from bisector.model import Cell, Indexes, Recipe
from bisector.packages.compatibility import allows
from bisector.packages.ends.entries import Given
from bisector.packages.ends.shapes import read_end
from bisector.packages.hashes import disputed
from bisector.packages.lock import Lock, Lost, Pin
from bisector.text import count, names
from bisector.trials.executor import Executor


def described_ends(
    bisector: Bisector, good: Given, bad: Given, must_differ: bool, only: str = "bad"
) -> tuple[list[Candidate], list[str]]:
    """Return the good and the bad end, and notes on how they differ from what was described.

    If both are one description, it is called by the side that it is `only`.
    """
    subject = bisector.subject
    executor, listener, givens = bisector.executor, bisector.listener, (good, bad)
    ends, files = [read_end(given) for given in givens], f"{good.name} and {bad.name}"
    first, second = (replace(end, pins={}, lost=(), project=None, hashes=()) for end in ends)
    if must_differ and first == second and not ends[0].diff(ends[1]):
        raise _no_difference(ends[0], ends[1], files)
    with listener.working("looking up the packages"):
        indexes = _indexes(subject, ends)
        catalogue = Catalogue(subject.listings, indexes, _pins(ends))
    cell = subject.cell(among=[[release] for end in ends for release in catalogue.releases(end)])
    cell = replace(cell, recipe=replace(cell.recipe, indexes=indexes))
    executor.announce([cell])
    cells = [_on_own_python(cell, end, other) for end, other in (ends, ends[::-1])]
    # Markers choose among a lock's packages, so it is read again for the Python that it gets.
    pythons = [
        end.python if end.conda else _python_of(executor, each)
        for each, end in zip(cells, ends, strict=True)
    ]
    ends = [
        read_end(replace(g, python=p or g.python)) for g, p in zip(givens, pythons, strict=True)
    ]
    for side, given, end in zip(SIDES, givens, ends, strict=True):
        if side == only or good is not bad:
            listener.note(f"The {side} end, {given.name}, reads as {_understood(end)}.")
    ends, conda_notes, lacking = _with_conda_builds(bisector, cells, ends, givens)
    pythons = [
        None if end.conda else python or _python_of(executor, each)
        for each, end, python in zip(cells, ends, pythons, strict=True)
    ]
    indexes = _indexes(subject, ends)
    ends = told_apart(ends, pythons, subject.cell().recipe.indexes, subject.listings)
    hashes = tuple(dict.fromkeys([*cell.recipe.hashes, *ends[0].hashes, *ends[1].hashes]))
    cells = [replace(c, recipe=replace(c.recipe, indexes=indexes, hashes=hashes)) for c in cells]
    with listener.working("completing the two environments"):
        locks, notes = completed(
            executor, cells, ends, Catalogue(subject.listings, indexes, _pins(ends)), only
        )
    notes = [*conda_notes, *notes, *_python_notes(cell, ends, pythons), *file_notes(ends)]
    locks = [
        replace(lock, lost=(*lock.lost, *own)) for lock, own in zip(locks, lacking, strict=True)
    ]
    for note in notes:
        listener.note(note)
    candidates = lock_candidates(bisector, cells[1] if locks[0].conda else cells[0], locks)
    if pythons[0] != pythons[1] and all(pythons):
        candidates = [
            candidate.having({PYTHON: python_of(replace(own, python=python), python)})
            for candidate, own, python in zip(candidates, cells, filter(None, pythons), strict=True)
        ]
    if must_differ and candidates[0] == candidates[1]:
        raise _no_difference(locks[0], locks[1], files)
    return _as_they_are(bisector, candidates), notes


def described_end(
    bisector: Bisector, given: Given, side: str = "bad"
) -> tuple[Candidate, list[str]]:
    """Return an end that has no other, and notes on how it differs from its description."""
    ends, notes = described_ends(bisector, given, given, must_differ=False, only=side)
    return ends[1], notes


def _with_conda_builds(
    bisector: Bisector, cells: Sequence[Cell], ends: Sequence[Lock], givens: Sequence[Given]
) -> tuple[list[Lock], list[str], list[list[Lost]]]:
    """Return the ends with conda's exact builds, notes, and the builds that each goes without."""
    if not any(end.conda for end in ends):
        return list(ends), [], [[], []]
    from bisector.bisection.questions.ends.conda import CondaCopier

    copier = CondaCopier(bisector.subject.listings.conda, bisector.executor, cells[0])
    with bisector.listener.working("looking up conda's packages"):
        copies = [copier.copy(end, given.name) for end, given in zip(ends, givens, strict=True)]
    lacking = [[lost for lost in copier.lost if lost.place == given.name] for given in givens]
    return copies, list(copier.notes), lacking


def _indexes(subject: Subject, ends: Sequence[Lock]) -> Indexes:
    """Return the case's indexes plus the ends' own, of which each serves its own packages."""
    own = subject.cell().recipe.indexes
    implied = subject.listings.implied(ends[0].indexes.plus(ends[1].indexes), own)
    needless = Indexes(assigned=implied.assigned)
    ends = [replace(end, indexes=end.indexes.minus(needless)) for end in ends]
    return indexes_for(own, ends, subject.listings)


def lock_candidates(bisector: Bisector, cell: Cell, locks: Sequence[Lock]) -> list[Candidate]:
    """Return a complete candidate for each lock, with the cell's own variables."""
    for lock in locks:
        bisector.factors.packages.remember(lock)
    around = Candidate(complete=True, base=cell).having(variable_values(cell.env))
    return [around.having(package_values(lock)) for lock in locks]


def _as_they_are(bisector: Bisector, ends: list[Candidate]) -> list[Candidate]:
    """Return the ends, relaxing the resolver as far as is needed to install them as described.

    pip leaves environments whose packages contradict each other, or lack what they need.
    """

    def resolve() -> bool:
        try:
            for end in ends:
                bisector.executor.resolve(bisector.factors.cell(end))
        except CannotRun:
            return False
        return True

    if resolve():
        return ends
    bisector.factors.packages.ends_conflict = True
    if resolve():
        return ends
    base = ends[0].base
    assert base
    frozen = replace(base, recipe=replace(base.recipe, deps="frozen"))
    return [replace(end, base=frozen) for end in ends]


def _pins(ends: list[Lock]) -> list[Pin]:
    return [pin for end in ends for pin in end.pins.values()]


def _understood(end: Lock) -> str:
    parts = [f"{end.shape}: {count(len(end.pins), 'package')}"]
    if end.conda:
        parts.append(f"{len(end.conda)} of them conda's")
    if end.lost:
        parts.append(f"{len(end.lost)} of unknown version")
    if end.python:
        parts.append(f"Python {end.python}")
    if end.project:
        parts.append(f"the project in {end.project}")
    return ", ".join(parts)


def _requests_for(version: str) -> tuple[str, ...]:
    """Ask for that very patch if it can be had, or else for another of its minor version."""
    return tuple(dict.fromkeys([version, ".".join(version.split(".")[:2])]))


def _on_own_python(cell: Cell, end: Lock, other: Lock) -> Cell:
    if cell.python != "auto":
        return cell
    own, others = (each.python and _requests_for(each.python) for each in (end, other))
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
        same_here = len(set(pythons)) == 1
        untested = ", so the change of Python is not tested" if apart and same_here else ""
        yield f"Python {' and '.join(unlike)}{untested}."


def _no_difference(good: Lock, bad: Lock, files: str) -> UsageError:
    lines = [{lost.line for lost in end.lost} for end in (good, bad)]
    if differing := sorted(lines[0] ^ lines[1]):
        return UsageError(
            f"{files} differ only in lines that cannot be reproduced: {names(differing)}. "
            "Name their index with --extra-index-url, or search that project's commits with --repo."
        )
    if differing := disputed(good.hashes, bad.hashes):
        return UsageError(
            f"{files} differ only in the hashes of {names(differing)}, whose file was replaced. If "
            "you have both files, list each as `name @ URL` in two requirements files."
        )
    return UsageError(
        f"{files} are identical in the packages and versions that can be installed here, so the "
        "difference is elsewhere. Try --good-date, --package python, or --images."
    )
