"""Gives each of two ends its variables, its arguments and its configuration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisector.bisection.candidates import SETTINGS, Candidate
from bisector.bisection.factors.arguments import argument_values
from bisector.bisection.factors.variables import variable_values
from bisector.bisection.question import Question
from bisector.bisection.settings.arguments import paired
from bisector.errors import UsageError
from bisector.model import Case
from bisector.text import names
from bisector.variables import comparable


@dataclass(frozen=True)
class Ends:
    """Holds the ends that are known, the bad one last."""

    searched: Sequence[Candidate]
    # The same as the user runs them: unconfined, in their own words, and with their own files.
    typed: Sequence[Candidate]
    notes: Sequence[str] = ()


def with_settings(question: Question, ends: Sequence[Candidate], notes: Sequence[str]) -> Ends:
    """Return the good and the bad end with all their settings. Two equal ends are refused."""
    ends, left_out = _with_variables(question, ends)
    said = f"These differ, but belong to a machine and are not copied: {names(left_out, 12)}."
    assert ends[0].base
    case, words = ends[0].base.case, [question.good_args or (), question.bad_args or ()]
    searched, typed_cases = list(ends), [case, case]
    if question.configs:
        from bisector.bisection.factors.config import config_values, with_content
        from bisector.bisection.settings.places import anchored, with_config

        configs, start = question.configs, question.folder
        assert start
        case, file = with_config(case, configs.bad, start)
        words = [tuple(anchored(word, configs.bad, start) for word in side) for side in words]
        typed_cases = [with_content(case, file, content) for content in configs.as_saved()]
        case = with_content(case, file, configs.mixture({}))
        searched = list(map(Candidate.having, searched, config_values(configs, file)))
    searched = list(map(Candidate.having, searched, map(argument_values, paired(*words))))
    if not (changes := searched[0].diff(searched[1])):
        raise _no_difference(question, said if left_out else "")
    # With one setting that differs, every candidate has the settings of one of the user's ends.
    is_mixed = sum(change.suspect.kind in SETTINGS for change in changes) > 1
    searched = [_running(end, case, is_mixed) for end in searched]
    typed = [
        _running(end, replace(own, command=(*own.command, *side)), False)
        for end, own, side in zip(ends, typed_cases, words, strict=True)
    ]
    typed = [replace(end, as_typed=side) for end, side in zip(typed, ("good", "bad"), strict=True)]
    return Ends(searched, typed, [*notes, said] if left_out else notes)


def _with_variables(
    question: Question, ends: Sequence[Candidate]
) -> tuple[Sequence[Candidate], list[str]]:
    if not question.good_vars or not question.bad_vars:
        return ends, []
    assert ends[0].base
    sides, left_out = comparable(question.good_vars, question.bad_vars, ends[0].base.env)
    return list(map(Candidate.having, ends, map(variable_values, sides))), left_out


def _running(end: Candidate, case: Case, confined: bool) -> Candidate:
    assert end.base
    return replace(end, base=replace(end.base, case=case, confined=confined))


def _no_difference(question: Question, left_out: str) -> UsageError:
    same = []
    if question.good_vars and question.bad_vars:
        same.append(
            f"{question.good_vars.name} and {question.bad_vars.name} set the same variables."
        )
        same += filter(None, [left_out])
    if question.good_args is not None:
        same.append("--good-args and --bad-args give the same arguments, whatever their order.")
    if configs := question.configs:
        same.append(f"{configs.good.name} and {configs.bad.name} hold the same keys and values.")
    if question.good_env:
        return UsageError(f"{' '.join(same)} The packages are the same too. Check the ends.")
    return UsageError(f"{' '.join(same)} Compare their packages with --good-env and --bad-env.")
