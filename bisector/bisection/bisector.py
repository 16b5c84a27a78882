"""Searches among candidates for one symptom. Every kind of question is built on this."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from itertools import islice
from typing import Protocol

from bisector.bisection.boundary import NO_ANSWER, Boundary, Episode, Query, stage_of
from bisector.bisection.candidates import Candidate
from bisector.bisection.evidence import Observation, Reading, Record, Taint
from bisector.bisection.factors.registry import Factors
from bisector.bisection.live import Doubts, later_versions, live_boundary
from bisector.bisection.log import RunStorage, TrialLog
from bisector.bisection.loop import OutOfTrials, Search, TrialLoop
from bisector.bisection.subject import Subject
from bisector.bisection.symptoms.base import Oracle
from bisector.errors import CannotRun
from bisector.findings import Stage
from bisector.model import Cell, Recipe
from bisector.outcomes import Trial
from bisector.packages.conda.specs import PYTHON as CONDA_PYTHON
from bisector.packages.lock import Lock
from bisector.progress import Listener
from bisector.results.earlier import EarlierTrials
from bisector.results.store import RunWriter
from bisector.text import short
from bisector.trials.executor import Executor

# In a first run, asking which of more candidates than this are built costs more than it saves.
_MOST_RECALLED = 300


@dataclass(frozen=True)
class Effort:
    """Sets how hard a bisection looks."""

    confidence: float = 0.99
    max_trials: int = 1000
    reuse: bool = True
    deadline: float | None = None  # compared with `budget_clock.now()`


class Method(Protocol):
    """Turns trials into answers, by how often they fail or by the values that they measure."""

    def boundary(self, query: Query) -> Search[Boundary]:
        """Find where the symptom begins."""

    def all_boundaries(self, query: Query) -> list[Episode]:
        """Find where symptoms came and went, when neither end is known."""

    def looks_bad(self, candidate: Candidate) -> Search[bool]:
        """Say whether a candidate that has had a trial seems to show the symptom."""

    def remaining_failures(self, candidate: Candidate) -> Search[list[Trial] | None]:
        """Return the trials in which anything is wrong, or None if that cannot be told."""


class Bisector:
    """Turns candidates into records, runs searches over them, and divides the error rate.

    The answer of a bisection may be wrong at a rate of `1 - confidence`. A search that only chooses
    the next one spends none of that, since the proof that follows stands by itself. An answer that
    makes several claims, such as two causes, gives each an equal part.
    """

    def __init__(
        self,
        subject: Subject,
        oracle: Oracle,
        effort: Effort,
        executor: Executor,
        writer: RunWriter,
        listener: Listener,
    ) -> None:
        reuses = effort.reuse and not oracle.relative
        self.subject = subject
        self.effort = effort
        self.executor = executor
        self.listener = listener
        self.factors = Factors(subject, oracle.installs)
        self.log = TrialLog(
            executor,
            RunStorage(writer),
            listener,
            EarlierTrials(subject.case, writer.path) if reuses else None,
            overlaps=oracle.overlaps,
            pools_identical_builds=not oracle.relative,
        )
        self.loop = TrialLoop(self.log, effort.max_trials, effort.deadline)
        self.stages: list[Stage] = []
        self.retractions: list[str] = []  # why evidence was dropped
        self.held: str | None = None  # what is the same at both ends
        self._records: dict[Candidate, Record] = {}
        self._compiles_before = len(listener.compiled)
        self._use(oracle)

    @property
    def compiles(self) -> int:
        return len(self.listener.compiled) - self._compiles_before

    def _use(self, oracle: Oracle) -> None:
        self.oracle = oracle
        self.log.observers.append(oracle.notice)
        for seen in self.log.observations:
            oracle.notice(seen)
        self._method: Method
        if oracle.measures:
            from bisector.bisection.by_value.method import ValueMethod

            self._method = ValueMethod(self)
        else:
            from bisector.bisection.by_rate.method import RateMethod

            self._method = RateMethod(self)

    def hunting(self, oracle: Oracle) -> "Bisector":
        """Return a bisector for another symptom, which shares this one's trials and limits."""
        other = copy(self)
        other._use(oracle)
        return other

    def change_subject(self, subject: Subject) -> None:
        """Make every later candidate's cell with another subject. The trials so far are kept."""
        self.subject, self.factors = subject, Factors(subject, self.oracle.installs)
        self._records, self.held = {}, None

    # Candidates and their records

    def record(self, candidate: Candidate) -> Record:
        if candidate not in self._records:
            try:
                cell = self.factors.cell(candidate)
            except CannotRun as error:
                record = Record(None, short(candidate.label), obstacle=error.reason)
            else:
                record = self.log.record(cell, candidate.title or cell.label)
            self._records[candidate] = record
        return self._records[candidate]

    def tried(self, candidates: Sequence[Candidate]) -> dict[int, Record]:
        """Return the records of those that were tried, by their index."""
        known = ((index, self._records.get(each)) for index, each in enumerate(candidates))
        return {
            index: record
            for index, record in known
            if record and (record.seen or record.obstacle or self.log.shares_trials(record))
        }

    def read(self, candidate: Candidate) -> Reading:
        return self.oracle.read(self.record(candidate))

    def observe(self, candidate: Candidate) -> Candidate:
        """Return the complete candidate that a built one turned out to be. They share a record."""
        record = self.record(candidate)
        if not record.cell or not record.environment:
            return candidate
        observed = self.factors.observe(candidate, record.cell, record.environment)
        known = self._records.get(observed)
        if not known or not known.trials:
            self._records[observed] = record
        return observed

    def observe_both(self, good: Candidate, bad: Candidate) -> tuple[Candidate, Candidate]:
        """Observe two candidates if both are built, so that they stay comparable."""
        if not all(self.record(side).environment for side in (good, bad)):
            return good, bad
        return self.factors.aligned(self.observe(good), self.observe(bad))

    def announce(self, candidates: Sequence[Candidate]) -> None:
        """Say once where the trials run, and what is the same from one end to the other."""
        if self.held is not None:
            return
        ends = [self.record(candidate).cell for candidate in (candidates[0], candidates[-1])]
        cells = list(filter(None, ends))
        self.executor.announce(cells)
        if len(cells) == 1:
            inner = (self.record(candidate).cell for candidate in candidates[1:-1][:20])
            cells += islice(filter(None, inner), 1)
        self.held = _same_in(cells)
        if self.held:
            self.listener.note(f"Holding: {self.held}")

    def recall(self, candidates: Sequence[Candidate]) -> set[int]:
        """Load the stored trials of the candidates that are built, and return their indexes."""
        self.announce(candidates)
        if len(candidates) >= _MOST_RECALLED and not self.log.has_earlier_trials:
            return set()
        records = enumerate(map(self.record, candidates))
        return {index for index, record in records if self.log.recall(record)}

    def retract(self, dropped: Sequence[Observation], why: str, taint: Taint | None = None) -> None:
        """Drop trials and say why. If a `taint` explains them, take no more trials that have it."""
        self.log.drop(dropped, taint)
        self.retractions.append(why)
        self.listener.note(why)

    # Single candidates

    def try_once(self, *candidates: Candidate) -> None:
        """Make sure that each has had a trial, unless it cannot run or no trial is left."""
        self.recall(candidates)
        with suppress(OutOfTrials):
            self.loop.run(self._first_trials(map(self.record, candidates)))

    def _first_trials(self, records: Iterable[Record]) -> Search[None]:
        for record in records:
            while not record.obstacle and not record.trials:
                yield self.oracle.request([record])

    def looks_bad(self, candidate: Candidate) -> bool:
        with suppress(OutOfTrials):
            return self.loop.run(self._method.looks_bad(candidate))
        return False

    def passed(self, candidate: Candidate) -> bool:
        if not self.read(candidate).passes:
            return False
        return not (self.oracle.measures and self.looks_bad(candidate))

    def remaining_failures(self, candidate: Candidate) -> list[Trial] | None:
        """Return the trials in which anything is still wrong, or None if that cannot be told."""
        if self.oracle.measures:  # all its values count, where a rate counts only trusted trials
            self.log.leave_shared_cache(self.record(candidate))
        with suppress(OutOfTrials):
            return self.loop.run(self._method.remaining_failures(candidate))
        return None

    # Searches

    def boundary(
        self,
        title: str,
        candidates: Sequence[Candidate],
        fix: bool = False,
        claims: int = 1,
        is_explained: bool = False,
        doubts: Doubts | None = later_versions,
    ) -> Boundary:
        """Find and prove where the symptom begins among versions, which are oldest first.

        With `fix`, the newest is the good end. `claims` is how many such boundaries the answer has.
        One that `is_explained` next may leave a costly proof to that explanation. If one of the
        `doubts` passes, the search goes on from there. With None, any boundary will do.
        """

        def search_part(part: Sequence[Candidate], fix: bool = False, parts: int = 1) -> Boundary:
            return self.boundary(title, part, fix, claims * parts, is_explained, doubts)

        query = Query(title, candidates, self.error_rate(claims), fix, is_explained=is_explained)
        boundary = replace(self._answer(query), search_part=search_part)
        return live_boundary(self, boundary, doubts) if doubts else boundary

    def boundary_among_mixtures(self, title: str, mixtures: Sequence[Candidate]) -> Boundary:
        """Find the first mixture of changes that shows the symptom. The proof comes later."""
        query = Query(title, mixtures, self.error_rate(), needs_proof=False, are_versions=False)
        return replace(self._answer(query), is_proven=False)

    def all_boundaries(self, title: str, candidates: Sequence[Candidate]) -> list[Episode]:
        """Find where symptoms came and went, when neither end is known."""
        return self._method.all_boundaries(Query(title, candidates, self.error_rate(2)))

    def error_rate(self, claims: int = 1) -> float:
        return (1 - self.effort.confidence) / claims

    def _answer(self, query: Query) -> Boundary:
        try:
            boundary = self.loop.run(self._method.boundary(query))
        except OutOfTrials:
            return self.best_so_far()
        self.add_stage(boundary.stage)
        return boundary

    def best_so_far(self) -> Boundary:
        """Return the answer of the search that the limit or Ctrl-C stopped, as far as it got."""
        progress, self.loop.progress = self.loop.progress, None
        boundary = progress.best_so_far() if progress and progress.best_so_far else NO_ANSWER
        self.add_stage(boundary.stage or (progress.stage if progress else None))
        return boundary

    def stage(self, title: str, candidates: Sequence[Candidate]) -> Stage:
        records = self.tried(candidates).items()
        readings = {candidates[index]: self.oracle.read(record) for index, record in records}
        return stage_of(title, candidates, readings)

    def add_stage(self, stage: Stage | None) -> None:
        """Keep a stage for the report, unless it only repeats an earlier one."""
        shown = (replace(each, confidence=None) for each in self.stages)
        if stage and replace(stage, confidence=None) not in shown:
            self.stages.append(stage)


def _python_of(recipe: Recipe) -> str:
    own = Lock.of((*recipe.requirements, *recipe.pins)).pins.get(CONDA_PYTHON)
    return own.version.public if own and own.version else recipe.python[0]


def _same_in(cells: Sequence[Cell]) -> str:
    """Describe the axes that have the same value in the first and the last of these cells."""
    if not cells:
        return ""
    first, last = ({**c.axes, "python": _python_of(c.recipe)} for c in (cells[0], cells[-1]))
    return ", ".join(
        f"{name}={text}" if name in cells[0].env else f"{name} {text}"
        for name, text in first.items()
        if last.get(name) == text
    )
