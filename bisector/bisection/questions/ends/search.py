"""Searches between two ends that may differ in many things at once."""

from collections.abc import Sequence
from dataclasses import replace

from bisector.bisection.bisector import Bisector
from bisector.bisection.candidates import Candidate, Change
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.explain import explain_ends
from bisector.bisection.question import Question
from bisector.bisection.questions.ends.settings import Ends, with_settings
from bisector.environments.originals import lending
from bisector.model import Cell
from bisector.text import count, names, one_line


def ends_of(question: Question, bisector: Bisector) -> Ends:
    """Return the ends that are known, and notes on what could not be copied."""
    notes: list[str] = []
    if question.bad_env and not question.good_env:
        from bisector.bisection.questions.ends.locks import described_end

        bad, notes = described_end(bisector, question.bad_env)
        ends = [bad, bad] if question.has_settings else [bad]
    elif question.good_env and question.bad_env:
        from bisector.bisection.questions.ends.locks import described_ends

        alone = not question.has_settings
        ends, notes = described_ends(bisector, question.good_env, question.bad_env, alone)
    else:
        ends = [Candidate(base=_base(question, bisector))] * 2
    if question.has_settings:
        return with_settings(question, ends, notes)
    return Ends(ends, ends, notes)


def _base(question: Question, bisector: Bisector) -> Cell:
    """Return the case's cell. If that asks for no package, it may borrow those of the user."""
    cell = bisector.subject.cell()
    recipe = cell.recipe
    if not question.lender or recipe.requirements or recipe.projects or recipe.worktree:
        return cell
    bisector.listener.note(f"The case runs with the packages of {question.lender}.")
    recipe = replace(recipe, python=lending(question.lender))
    return replace(cell, recipe=recipe, python="of your environment")


def search_ends(bisector: Bisector, kind: str, ends: Sequence[Candidate]) -> Conclusion:
    """Find the causes between the good end and the bad end."""
    good, bad = (
        ends[0].labelled("the good end", "the good end"),
        ends[1].labelled("the bad end", "the bad end"),
    )
    moves = [_described(bisector, change) for change in good.diff(bad)]
    bisector.listener.note(f"{count(len(moves), 'difference')}: {names(moves, 12)}.")
    return Conclusion(kind, bad_end=bad, explanation=explain_ends(bisector, good, bad))


def _described(bisector: Bisector, change: Change) -> str:
    shown = bisector.factors.of(change).shown
    good, bad = (
        one_line(shown(value), 60) or "empty" if value else "absent"
        for value in (change.good, change.bad)
    )
    return f"{change.name} {good} -> {bad}"
