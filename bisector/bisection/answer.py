"""Takes a question to its conclusion, in the same stages for every kind of search.

Each kind's module is imported only when it is asked for, which keeps the start short.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from bisector.bisection.advice import (
    IF_BROKEN,
    differences_from_a_run_by_hand,
    ends_broken,
    likely_cause,
    misuse,
)
from bisector.bisection.between import MOST_TRIED_BETWEEN, look_between
from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import Boundary, Topic
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.explain import explain_boundary
from bisector.bisection.orders import in_either_order
from bisector.bisection.question import Day, Question
from bisector.bisection.search.step import Status
from bisector.bisection.subject import Subject
from bisector.bisection.undo import undo
from bisector.errors import UsageError
from bisector.model import Source

# It is given the conclusion so far before each stage, in case that stage cannot finish.
Keep = Callable[[Conclusion], object]
_MOST_STEPS = 4  # of an output


def answer(question: Question, bisector: Bisector, keep: Keep) -> Conclusion:
    conclusion = in_either_order(bisector, partial(_ask, question, bisector, keep))
    ends = [reading.failures for reading in conclusion.lead.readings.values()]
    if conclusion.lead.status is Status.ALWAYS_BAD and all(end and end[-1].misuse for end in ends):
        raise misuse(ends[-1][-1])
    return conclusion.noting(*_advice(conclusion, question, bisector.subject), topic=Topic.ADVICE)


def _ask(question: Question, bisector: Bisector, keep: Keep) -> Conclusion:
    search = _QUESTIONS[question.kind]
    if not question.installed:
        return search(question, bisector, keep)
    from bisector.bisection.questions.own import among_own_packages

    return among_own_packages(question, bisector, lambda asked: search(asked, bisector, keep))


def completed(
    bisector: Bisector, conclusion: Conclusion, keep: Keep, claims: int = 1
) -> Conclusion:
    """Go on from a boundary to its causes, and then try the bad end with those undone."""
    keep(conclusion)
    conclusion = look_between(bisector, conclusion)
    claims = max(claims, 2) if conclusion.went else claims
    if boundary := conclusion.two_sided:
        keep(conclusion)
        explanation = explain_boundary(bisector, boundary, conclusion.searched, claims)
        conclusion = replace(conclusion, explanation=explanation)
    if not conclusion.explanation or not conclusion.explanation.causes:
        return conclusion
    keep(conclusion.noting("The search stopped before it had tried undoing the cause."))
    bad_end = conclusion.bad_end or (boundary and boundary.bad)
    assert bad_end
    conclusion = replace(conclusion, undone=undo(bisector, bad_end, conclusion.explanation))
    if conclusion.boundary and not conclusion.boundary.fix:
        keep(conclusion)
        return replace(conclusion, boundary=_with_later_steps(bisector, conclusion.boundary))
    return conclusion


def _with_later_steps(bisector: Bisector, boundary: Boundary) -> Boundary:
    """Add the further changes that some symptoms have. The answer does not rest on them."""
    last = boundary
    while last.bad and last.stage and len(boundary.steps) < _MOST_STEPS:
        rest = last.path[last.path.index(last.bad) :]
        oracle = bisector.oracle.beyond(bisector.record(last.bad))
        if (
            not oracle
            or len(rest) < 2
            or not (later := bisector.hunting(oracle)).looks_bad(rest[-1])
        ):
            break
        last = later.boundary(f"what follows {last.bad.label}", rest)
        boundary = replace(boundary, steps=(*boundary.steps, *last.steps))
    return boundary


def _releases(question: Question, bisector: Bisector, keep: Keep) -> Conclusion:
    if not (package := question.package or next(iter(bisector.subject.packages), None)):
        raise UsageError(
            "there is nothing to search. Activate the environment in which the case fails, or give "
            "--bad-env. Or give --package with --good and --bad or --versions; or --repo, "
            "--good-date, --good-vars, --good-args, --good-config or --images."
        )
    source, history = _source(question, bisector.subject, package), None
    if question.commits and source.repository:
        from bisector.bisection.questions.commits import fetch_history

        history = fetch_history(bisector, source.repository)  # a wrong one is refused at once
    claims = 2 if question.commits or question.versions else 1
    conclusion = _among_releases(question, bisector, package, keep, claims)
    if not question.commits:
        return conclusion
    from bisector.bisection.questions.release_commits import to_commit

    keep(conclusion.noting("The search stopped before it had found the commit."))
    return to_commit(bisector, conclusion, source, history)


def _among_releases(
    question: Question, bisector: Bisector, package: str, keep: Keep, claims: int
) -> Conclusion:
    from bisector.bisection.questions.one_end import from_bad_end, from_good_end, older_failure
    from bisector.bisection.questions.releases import scan_releases, search_releases

    good, bad = question.good, question.bad
    if question.versions:
        conclusion = scan_releases(bisector, package, question.versions)
    elif bad and not good:
        conclusion = from_bad_end(bisector, package, bad, claims)
    elif good and not bad:
        conclusion = from_good_end(bisector, package, good, claims)
    else:
        conclusion = search_releases(bisector, package, good, bad, claims)
    conclusion = _or_with_todays_dependencies(bisector, conclusion, keep)
    conclusion = completed(bisector, conclusion, keep, claims)
    if good and not bad and conclusion.lead.status is Status.NOT_REPRODUCED:
        keep(conclusion.noting("The search stopped before it had tried the older releases."))
        if older := older_failure(bisector, package, good, claims):
            return completed(bisector, older, keep, claims)
    return conclusion


def _commits(question: Question, bisector: Bisector, keep: Keep) -> Conclusion:
    from bisector.bisection.questions.commits import search_commits

    assert question.repo and question.good is not None
    refs = question.good, "HEAD" if question.bad is None else question.bad
    source_of = partial(_source, question, bisector.subject)
    conclusion = search_commits(bisector, question.repo, refs, question.package, source_of)
    return completed(bisector, _or_with_todays_dependencies(bisector, conclusion, keep), keep)


def _dates(question: Question, bisector: Bisector, keep: Keep) -> Conclusion:
    from bisector.bisection.questions.dates import search_dates

    assert question.good_date
    bad = question.bad_date or Day(datetime.now(UTC))
    return completed(bisector, search_dates(bisector, question.good_date, bad), keep)


def _pythons(question: Question, bisector: Bisector, keep: Keep) -> Conclusion:
    from bisector.bisection.questions.pythons import scan_pythons, search_pythons

    if question.versions:
        return completed(bisector, scan_pythons(bisector, question.versions), keep, claims=2)
    return completed(bisector, search_pythons(bisector, question.good, question.bad), keep)


def _images(question: Question, bisector: Bisector, keep: Keep) -> Conclusion:
    from bisector.bisection.questions.images import search_images

    return completed(bisector, search_images(bisector, question.images), keep)


def _ends(question: Question, bisector: Bisector, keep: Keep) -> Conclusion:
    from bisector.bisection.original import beside_original
    from bisector.bisection.questions.ends.past import search_the_past
    from bisector.bisection.questions.ends.search import ends_of, search_ends
    from bisector.bisection.typed import beside_typed

    ends = ends_of(question, bisector)

    def search() -> Conclusion:
        if len(ends.searched) == 1:
            conclusion = search_the_past(bisector, question.kind, ends.searched[0])
        else:
            conclusion = search_ends(bisector, question.kind, ends.searched)
        return completed(bisector, conclusion.noting(*ends.notes), keep)

    checked = partial(beside_typed, bisector, question.kind, ends, search)
    whole = checked if question.has_settings else search
    return beside_original(bisector, question, ends.typed[-1], whole, ends.notes)


_QUESTIONS: dict[str, Callable[[Question, Bisector, Keep], Conclusion]] = {
    "releases": _releases,
    "commits": _commits,
    "dates": _dates,
    "pythons": _pythons,
    "images": _images,
    "freezes": _ends,
    "variables": _ends,
    "settings": _ends,
}


def _or_with_todays_dependencies(
    bisector: Bisector, conclusion: Conclusion, keep: Keep
) -> Conclusion:
    subject, absent = bisector.subject, conclusion.lead.status is Status.NOT_REPRODUCED
    if not absent or subject.deps or subject.is_control or bisector.loop.is_spent:
        return conclusion
    from bisector.bisection.questions.today import with_todays_dependencies

    keep(conclusion.noting("The search stopped before it had tried today's dependencies."))
    return with_todays_dependencies(bisector, conclusion)


def _source(question: Question, subject: Subject, package: str | None) -> Source:
    source = subject.source(package.partition("[")[0]) if package else Source("")
    return replace(
        source,
        repository=question.repo or source.repository,
        subdirectory=question.subdirectory or source.subdirectory,
        build=question.build or source.build,
    )


def _old_python(boundary: Boundary) -> str | None:
    """Return the Python of the trials, if bisector chose it and it is older than its own."""
    for reading in boundary.readings.values():
        cell, environment = reading.record.cell, reading.record.environment
        if cell and environment and cell.python == "auto" and environment.provider != "system":
            minor = int(environment.python.split(".")[1])
            return f"3.{minor}" if minor < sys.version_info.minor else None
    return None


def _advice(conclusion: Conclusion, question: Question, subject: Subject) -> Iterator[str]:
    boundary = conclusion.lead
    if boundary.status is Status.RANGE and boundary.example:
        between = (boundary.readings.get(each) for each in boundary.path)
        if any(reading and reading.failed_differently for reading in between):
            yield "If another failure is the same bug in other words, give --match for both."
    if boundary.located:
        return
    yield from differences_from_a_run_by_hand(boundary)
    if ends_broken(boundary) and not boundary.suspect_commits:
        yield IF_BROKEN
    searched_releases = conclusion.kind == "releases" and not subject.is_control
    if cause := likely_cause(boundary, subject.case):
        yield cause
    elif boundary.status is Status.ALWAYS_BAD and not boundary.fix and not question.lacks_good_end:
        if python := _old_python(boundary):
            yield f"It ran on Python {python}, to suit the releases. For another, give --python."
        yield "Give a good end from before the failure, or search something else that changed."
    elif boundary.status is Status.NOT_REPRODUCED and searched_releases:
        other = "release-date" if subject.deps == "latest" else "latest"
        ideas = [f"--deps {other}, in case a dependency matters"]
        if not question.versions and len(boundary.path) > 2 + MOST_TRIED_BETWEEN:
            ideas.insert(0, "--versions RANGE, for a failure that came and went between the ends")
        yield f"Try {'; or '.join(ideas)}."
