"""Searches Pythons, or a package's releases, among the packages of the user's own environment."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from packaging.version import Version

from bisector.bisection.bisector import Bisector
from bisector.bisection.candidates import Candidate
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.factors.demands import conflicts, demands_of
from bisector.bisection.factors.packages import exact_pins, without_listed
from bisector.bisection.original import beside_original
from bisector.bisection.question import Question
from bisector.bisection.questions.ends.locks import described_end
from bisector.bisection.questions.releases import named_release
from bisector.bisection.search.step import Status
from bisector.bisection.subject import AdaptedSubject, Subject
from bisector.model import Cell, Environment
from bisector.packages.compatibility import WHEEL, rank_pythons, support
from bisector.packages.lock import Lock
from bisector.packages.requirement import exact_version, name_of
from bisector.packages.versions import version_of

_MOST_OTHER_PYTHONS = 3


def among_own_packages(
    question: Question, bisector: Bisector, search: Callable[[Question], Conclusion]
) -> Conclusion:
    """Run a search with everything but the searched package as the user has it."""
    assert question.bad_env and question.package
    subject = bisector.subject
    bisector.listener.note(
        f"{question.original} has {name_of(question.package)} {question.installed}, so it supplies "
        "everything else. Give --deps release-date to leave it out."
    )
    copy, notes = described_end(bisector, question.bad_env)

    def on_a_python_that_fits() -> Conclusion:
        bisector.try_once(copy)
        if not (environment := bisector.record(copy).environment):
            why = f"{question.original} cannot be copied ({bisector.record(copy).obstacle})"
            return Conclusion(question.kind, question.package or "").noting(
                f"{why}. Give --deps release-date to search without its other packages."
            )
        asked = question
        if not question.good or bisector.looks_bad(copy):
            asked = replace(question, bad=question.bad or _release_of(question, copy))
        for python in _pythons(asked, subject, environment):
            own = AdaptedSubject(subject, partial(_adapted, question, copy, environment, python))
            own.deps = "the user's own"
            bisector.change_subject(own)
            conclusion = search(asked).noting(*notes)
            if python:
                conclusion = conclusion.noting(
                    f"The search ran on Python {python}, since the good end has no wheel for your "
                    f"Python {environment.python}."
                )
            if not _needs_another_python(conclusion, python) or bisector.loop.is_spent:
                break
        return conclusion

    return beside_original(bisector, question, copy, on_a_python_that_fits, notes)


def _release_of(question: Question, copy: Candidate) -> str | None:
    """Return the searched package's version in the copy, which may be a plainer build's."""
    return copy.lock.label(name_of(question.package or "")) or question.installed


def _pythons(question: Question, subject: Subject, own: Environment) -> Iterator[str | None]:
    """Yield the Pythons to search on, the best first. None is the user's own."""
    assert question.package
    if not question.good or question.kind == "pythons":
        yield None
        return
    typed = question.good, question.bad or version_of(question.installed or "").public
    good, bad = (named_release(subject, question.package, text) for text in typed)
    minor = Version(own.python).minor
    others = [
        other
        for other in sorted(rank_pythons([[good], [bad]]), key=lambda other: abs(other - minor))
        if other != minor and support(good, other) > support(good, minor) and support(bad, other)
    ]
    others.sort(key=lambda other: support(good, other) != WHEEL)
    yield from (f"3.{other}" for other in others[:_MOST_OTHER_PYTHONS])
    yield None


def _needs_another_python(conclusion: Conclusion, python: str | None) -> bool:
    """Say whether the search had no answer because the bad end does not fail on that Python."""
    lead = conclusion.lead
    if not python or lead.located or lead.status is Status.ALWAYS_BAD:
        return False
    return not any(reading.failures for reading in lead.readings.values())


def _adapted(
    question: Question, copy: Candidate, built: Environment, python: str | None, cell: Cell
) -> Cell:
    """Add the user's other packages, each at its version unless the cell's release excludes that.

    A package that pins the searched one exactly moves in step with it. Any other limit on the
    searched package is overridden.
    """
    assert question.package and question.installed and copy.base
    searched, demands = name_of(question.package), demands_of(built)
    others = copy.lock.without([searched])
    pin = tuple(line for line in cell.recipe.pins if name_of(line) == searched)
    is_installed = any(
        (version := exact_version(line)) and version.public == version_of(question.installed).public
        for line in pin
    )
    in_step = {
        demand.asker.name
        for demand in demands
        if demand.requirement.name == searched
        and exact_version(str(demand.requirement))
        and not is_installed
    }
    # pip leaves environments whose packages contradict each other, and those stay as they are.
    denied = {demand.requirement.name for demand in conflicts(demands, copy.lock)}
    exact = exact_pins(others)
    asked = {name_of(line) for line in cell.recipe.requirements}
    kept = others.without(asked)
    recipe = without_listed(cell.recipe, kept.pins)
    recipe = replace(
        recipe,
        python=(python,) if python else recipe.python,
        indexes=copy.base.recipe.indexes,
        deps=copy.base.recipe.deps if copy.base.recipe.deps == "frozen" else recipe.deps,
        requirements=(
            *recipe.requirements,
            *(name_of(line) if line in exact else line for line in kept.requirements),
        ),
        preferred=exact_pins(others.without(in_step)),
        forced=(*pin, *exact_pins(Lock().taking(kept, denied))),
    )
    return replace(cell, recipe=recipe, python=python or cell.python)
