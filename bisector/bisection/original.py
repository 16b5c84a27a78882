"""Checks that the copy of a user's environment fails as the environment itself does.

Every search runs in copies, which are built from a list of versions. An answer about them is the
user's only if the copy of the bad end is true.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import NO_ANSWER
from bisector.bisection.candidates import Candidate
from bisector.bisection.comparison import Comparison
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.factors.pythons import PYTHON, python_of
from bisector.bisection.loop import OutOfTrials
from bisector.bisection.question import Question
from bisector.environments.originals import lending
from bisector.model import Cell
from bisector.packages.ends.installed import Departures, departures, sites_of
from bisector.packages.ends.shapes import read_end
from bisector.text import names

_TITLE = "your own environment"


def beside_original(
    bisector: Bisector,
    question: Question,
    copy: Candidate,
    search: Callable[[], Conclusion],
    notes: Sequence[str],
) -> Conclusion:
    """Return the search's conclusion, unless the copy turns out to be untrue to its original.

    `notes` say what could not be copied.
    """
    if not question.original or bisector.oracle.installs:
        return search()
    comparison = Comparison(
        bisector,
        _original(bisector, question, bisector.factors.cell(copy)),
        copy.labelled("its copy", f"the copy of {_TITLE}"),
        # With only a good release named, the installed one may be good too.
        is_said_to_fail=not question.installed or question.bad is not None,
    )
    with suppress(OutOfTrials):
        if not bisector.oracle.relative and bisector.loop.run(comparison.differ_at_once()):
            return _untrue(bisector, question, comparison, notes)
    conclusion = search()
    try:
        is_true = comparison.confirms(conclusion)
    except OutOfTrials:
        is_true = None
    if is_true is None:
        why = comparison.why_no_evidence or "needs more trials than are left"
        return conclusion.noting(f"The copy was not compared with {_TITLE}, which {why}.")
    return conclusion if is_true else _untrue(bisector, question, comparison, notes)


def _untrue(
    bisector: Bisector, question: Question, comparison: Comparison, uncopied: Sequence[str]
) -> Conclusion:
    """Return a conclusion with no answer, which says what differs between the two."""
    assert question.original
    readings = {side: bisector.read(side) for side in (comparison.copy, comparison.original)}
    ours, theirs = map(bisector.record, (comparison.copy, comparison.original))
    said = f"The copy of {question.original} does not behave as the environment itself does"
    if not bisector.oracle.relative:
        said += f": the original {comparison.did(theirs)}, and the copy {comparison.did(ours)}"
    notes = [f"{said}. So no search of versions can be trusted."]
    if ours.cell and ours.environment:
        copy = Path(bisector.executor.prepare(ours.cell).folder)
        for sites in zip(sites_of(question.original)[-1:], sites_of(copy), strict=False):
            notes += _described(departures(*sites))
    boundary = replace(NO_ANSWER, readings=readings).noting(*notes)
    return Conclusion(question.kind, question.package or "", boundary).noting(*uncopied)


def _original(bisector: Bisector, question: Question, copy: Cell) -> Candidate:
    """Return the candidate that borrows the environment's packages, and adds only what it lacks."""
    assert question.original and question.bad_env
    cell, end = bisector.subject.cell(), read_end(question.bad_env)
    has = set(map(str, filter(None, (end.project, *end.folders))))
    recipe = replace(
        cell.recipe,
        python=lending(question.original),
        projects=tuple(project for project in cell.recipe.projects if project not in has),
        worktree=None if cell.recipe.worktree in has else cell.recipe.worktree,
    )
    cell = replace(cell, case=copy.case, env=copy.env, recipe=recipe, python="of your environment")
    candidate = Candidate(base=cell).having({PYTHON: python_of(cell, cell.python)})
    return candidate.labelled(_TITLE, _TITLE)


def _described(found: Departures) -> Iterator[str]:
    if found.edited:
        yield (
            f"These installed files were edited: {names(found.edited, 12)}. Install their packages "
            "again to undo that."
        )
    if found.missing:
        yield f"These files of its packages are missing: {names(found.missing, 12)}."
    if found.unowned:
        yield f"These files in it belong to no package: {names(found.unowned, 12)}."
    if found.rebuilt:
        yield (
            f"These are other builds than the index's: {names(found.rebuilt, 12)}. Name the place "
            "that has yours with --extra-index-url or --find-links."
        )
    for packages in found.overlapping[:3]:
        yield f"{' and '.join(packages)} write the same files, and were installed in another order."
    if found == Departures():
        yield "The packages that both hold have the same files."
