"""Searches between two ends that may differ in many things at once."""

from collections.abc import Sequence

from bisector.bisection.bisector import Bisector
from bisector.bisection.candidates import Candidate, Change
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.explain import explain_ends
from bisector.bisection.factors.variables import variable_values
from bisector.bisection.question import Question
from bisector.errors import UsageError
from bisector.text import count, names
from bisector.variables import comparable


def ends_of(question: Question, bisector: Bisector) -> tuple[list[Candidate], list[str]]:
    """Return the ends that are known, the bad one last, and notes on what could not be copied."""
    notes: list[str] = []
    if question.bad_env and not question.good_env:
        from bisector.bisection.questions.ends.locks import described_end

        bad, notes = described_end(bisector, question.bad_env)
        return [bad], notes
    if question.good_env and question.bad_env:
        from bisector.bisection.questions.ends.locks import described_ends

        alone = not question.good_vars
        ends, notes = described_ends(bisector, question.good_env, question.bad_env, alone)
    else:
        ends = [Candidate(base=bisector.subject.cell())] * 2
    if question.good_vars and question.bad_vars:
        assert ends[0].base
        sides, left_out = comparable(question.good_vars, question.bad_vars, ends[0].base.env)
        ends = [end.having(variable_values(side)) for end, side in zip(ends, sides, strict=True)]
        said = f" These differ, but belong to a machine and are not copied: {names(left_out, 12)}."
        if ends[0] == ends[1]:
            raise UsageError(
                f"{question.good_vars.name} and {question.bad_vars.name} set the same variables."
                f"{said if left_out else ''} Compare their packages with --good-env and --bad-env."
            )
        if left_out:
            notes.append(said.strip())
    return ends, notes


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
    good, bad = (shown(value) if value else "absent" for value in (change.good, change.bad))
    return f"{change.name} {good} -> {bad}"
