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
from bisector.bisection.by_rate.proof import passes_needed
from bisector.bisection.candidates import Candidate
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.evidence import Record, Taint
from bisector.bisection.factors.pythons import PYTHON, python_of
from bisector.bisection.loop import OutOfTrials, Search
from bisector.bisection.question import Question
from bisector.bisection.search.step import Status
from bisector.environments.originals import lending
from bisector.identity import Identity
from bisector.model import Cell
from bisector.outcomes import Signature, Trial, signature_of, signatures_of
from bisector.packages.ends.installed import Departures, departures, sites_of
from bisector.packages.ends.shapes import read_end
from bisector.text import count, names

_TITLE = "your own environment"
# Two environments that differ in this many trials each are not searched at all.
_TRIALS_TO_DIFFER = 4
# Where the copy never fails, the original may: it gets up to this many trials, or seconds.
_MOST_TRIALS, _MOST_SECONDS = 10, 30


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
    comparison = _Comparison(bisector, question, copy)
    with suppress(OutOfTrials):
        if not bisector.oracle.relative and bisector.loop.run(comparison.differ_at_once()):
            return comparison.untrue(question, notes)
    conclusion = search()
    try:
        is_true = comparison.confirms(conclusion)
    except OutOfTrials:
        is_true = None
    if is_true is None:
        why = comparison.why_no_evidence or "needs more trials than are left"
        return conclusion.noting(f"The copy was not compared with {_TITLE}, which {why}.")
    return conclusion if is_true else comparison.untrue(question, notes)


class _Comparison:
    def __init__(self, bisector: Bisector, question: Question, copy: Candidate) -> None:
        assert question.original
        self._bisector = bisector
        self._folder = question.original
        # With only a good release named, the installed one may be good too.
        self._is_said_to_fail = not question.installed or question.bad is not None
        self._original = _original(bisector, question, bisector.factors.cell(copy))
        self._copy = copy.labelled("its copy", f"the copy of {_TITLE}")
        self._theirs, self._ours = map(bisector.record, (self._original, self._copy))

    @property
    def why_no_evidence(self) -> str | None:
        return self._bisector.oracle.read(self._theirs).why_no_evidence

    def differ_at_once(self) -> Search[bool]:
        """Say whether the two differ in every one of a few trials. A flaky failure takes more."""
        records = self._theirs, self._ours
        for trials in range(1, _TRIALS_TO_DIFFER + 1):
            for record in records:
                yield from self._until(record, trials)
            theirs, ours = (self._failures(record) for record in records)
            is_steady = all(len(failed) in (0, trials) for failed in (theirs, ours))
            if any(record.obstacle for record in records) or not is_steady or not theirs + ours:
                return False
            if _shared(theirs, ours):
                return False
        return True

    def confirms(self, conclusion: Conclusion) -> bool | None:
        """Say whether the original does what the search saw its copy do. None means unknown."""
        bisector, lead = self._bisector, conclusion.lead
        bisector.loop.run(self._until(self._theirs, 1))
        if self._theirs.obstacle:
            return None
        copy_fails = self._is_said_to_fail or bisector.oracle.read(self._ours).failures
        if copy_fails and lead.located and bisector.oracle.relative:
            remaining = bisector.remaining_failures(self._original)
            return None if remaining is None else bool(remaining)
        if bisector.oracle.relative:
            if lead.status is not Status.NOT_REPRODUCED:
                return True
            path = [self._copy, self._original]
            return not bisector.boundary_among_mixtures(f"{_TITLE} and its copy", path).located
        if copy_fails and lead.located:
            return bisector.loop.run(self._shows_the_failure(lead.estimate.failure_rate or 1))
        return bisector.loop.run(self._shows_nothing_more())

    def untrue(self, question: Question, uncopied: Sequence[str]) -> Conclusion:
        """Return a conclusion with no answer, which says what differs between the two."""
        oracle = self._bisector.oracle
        readings = {self._copy: oracle.read(self._ours), self._original: oracle.read(self._theirs)}
        said = f"The copy of {self._folder} does not behave as the environment itself does"
        if not oracle.relative:
            theirs, ours = map(self._did, (self._theirs, self._ours))
            said += f": the original {theirs}, and the copy {ours}"
        notes = [f"{said}. So no search of versions can be trusted.", *self._differences()]
        boundary = replace(NO_ANSWER, readings=readings).noting(*notes)
        return Conclusion(question.kind, question.package or "", boundary).noting(*uncopied)

    def _differences(self) -> Iterator[str]:
        if self._ours.cell and self._ours.environment:
            copy = Path(self._bisector.executor.prepare(self._ours.cell).folder)
            for sites in zip(sites_of(self._folder)[-1:], sites_of(copy), strict=False):
                yield from _described(departures(*sites))

    def _shows_the_failure(self, rate: float) -> Search[bool]:
        for trials in range(1, max(_TRIALS_TO_DIFFER, 2 * passes_needed(rate)) + 1):
            yield from self._until(self._theirs, trials)
            if self._bisector.oracle.read(self._theirs).failures:
                return True
        return False

    def _shows_nothing_more(self) -> Search[bool]:
        """Say whether each failure of the original has been seen in a copy too."""
        records = [each for each in self._bisector.log.records.values() if each is not self._theirs]
        seen = [trial for record in records for trial in self._bisector.oracle.sightings(record)]
        for trials in range(1, _MOST_TRIALS + 1):
            yield from self._until(self._theirs, trials)
            if failed := self._failures(self._theirs):
                return len(_shared(failed[:1], seen)) == len(_signatures(failed[:1]))
            if sum(trial.seconds for trial in self._theirs.trials) > _MOST_SECONDS:
                break
        return True

    def _until(self, record: Record, trials: int) -> Search[None]:
        """Give a record this many trials in this run, unless it cannot run."""
        while not record.obstacle and len(_fresh(record)) < trials:
            yield self._bisector.oracle.request([record], full=True)

    def _failures(self, record: Record) -> list[Trial]:
        return [
            trial for trial in self._bisector.oracle.sightings(record) if trial in _fresh(record)
        ]

    def _did(self, record: Record) -> str:
        if record.obstacle:
            return f"cannot be installed ({record.obstacle})"
        if failed := self._failures(record):
            return f"fails with `{signature_of(failed[-1]).title}`"
        return f"showed no failure in {count(len(_fresh(record)), 'trial')}"


def _original(bisector: Bisector, question: Question, copy: Cell) -> Candidate:
    """Return the candidate that borrows the environment's packages, and adds only what it lacks."""
    assert question.original and question.bad_env
    cell, end = replace(bisector.subject.cell(), env=copy.env), read_end(question.bad_env)
    has = set(map(str, filter(None, (end.project, *end.folders))))
    recipe = replace(
        cell.recipe,
        python=lending(question.original),
        projects=tuple(project for project in cell.recipe.projects if project not in has),
        worktree=None if cell.recipe.worktree in has else cell.recipe.worktree,
    )
    cell = replace(cell, recipe=recipe, python="of your environment")
    candidate = Candidate(base=cell).having({PYTHON: python_of(cell, cell.python)})
    return candidate.labelled(_TITLE, _TITLE)


def _fresh(record: Record) -> list[Trial]:
    return [s.trial for s in record.seen if s.trial.ran and Taint.EARLIER_RUN not in s.taints]


def _signatures(trials: Sequence[Trial]) -> list[Signature]:
    return [each for trial in trials for each in signatures_of(trial)]


def _shared(theirs: Sequence[Trial], ours: Sequence[Trial]) -> list[Signature]:
    """Return those of their failures that are among ours."""
    identity = Identity()
    for trials in (theirs, ours):
        identity.learn(map(signature_of, trials[-20:]))
    known = set(_signatures(ours))
    return [one for one in _signatures(theirs) if any(identity.same(one, own) for own in known)]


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
