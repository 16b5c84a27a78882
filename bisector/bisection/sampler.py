"""Taking, keeping and reusing the trials of one bisection."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from bisector.bisection.candidates import Candidate
from bisector.bisection.contradictions import Contradiction
from bisector.bisection.costs import Costs
from bisector.bisection.evidence import Doubt, Observation, Record
from bisector.bisection.oracles.base import Oracle
from bisector.errors import BrokenProject, CannotRun, UsageError
from bisector.model import Case, Cell, Environment, Outcome, Result, Trial
from bisector.progress import Listener
from bisector.results.earlier import EarlierTrials
from bisector.results.store import RunWriter
from bisector.text import digest
from bisector.threads import Background, run_all
from bisector.trials.executor import Executor
from bisector.trials.runner import not_run

# A trial that was skipped after it ran, as on a busy machine, gets this many chances.
_SKIPS = 2


@dataclass(frozen=True)
class Rules:
    confidence: float = 0.99
    max_trials: int = 1000
    reuse: bool = True
    deadline: float | None = None  # on the monotonic clock


def _held(ends: Sequence[Cell]) -> str:
    """The axes that are the same at both ends."""
    each = [{**cell.axes, "python": cell.recipe.python[0]} for cell in ends]
    same = (
        {name: text for name, text in each[0].items() if each[-1].get(name) == text} if each else {}
    )
    return ", ".join(
        f"{name}={text}" if name in ends[0].env else f"{name} {text}" for name, text in same.items()
    )


def _clean(cell: Cell) -> Cell:
    sources = tuple(replace(source, clean=bool(source.commit)) for source in cell.recipe.sources)
    return replace(cell, recipe=replace(cell.recipe, sources=sources))


def _reads_checkout(cell: Cell) -> bool:
    texts = [*cell.case.command, *filter(None, cell.env.values())]
    contents = [*map(str.encode, texts), *(file.content for file in cell.case.files)]
    return any(b"BISECTOR_SOURCE_DIR" in content for content in contents)


def _content(cell: Cell, environment: Environment) -> str | None:
    """Everything that a commit's trial depends on, unless that is the commit itself."""
    if not environment.wheel or not environment.commit or _reads_checkout(cell):
        return None
    others = environment.lock.replace(environment.commit, ""), environment.files
    return digest(environment.wheel, others, environment.python, cell.platform.name, cell.env)


class Sampler:
    def __init__(
        self,
        case: Case,
        oracle: Oracle,
        rules: Rules,
        executor: Executor,
        writer: RunWriter,
        listener: Listener,
    ) -> None:
        self.case = case
        self.oracle = oracle
        self.rules = rules
        self.executor = executor
        self.listener = listener
        self.width = executor.width if oracle.overlaps else 1
        self.known: dict[Candidate, Record] = {}
        self.records: dict[str, Record] = {}
        self.trials: list[Trial] = []  # all that ran, even those that were dropped
        self.environments: set[str | None] = set()  # without the proof's rebuilds
        self.reused = self.rebuilds = 0
        self.held = ""
        self.costs = Costs()
        self.good_seconds: float | None = None  # of the slowest pass
        self._writer = writer
        self._earlier = (
            EarlierTrials(case, writer.path) if rules.reuse and not oracle.relative else None
        )
        self._clean_builds = False
        self._cache_scope = ""
        self._counted: set[Record] = set()
        self._ahead = Background(2)
        self._lock = threading.RLock()
        self._started = False

    @property
    def trials_left(self) -> int:
        late = self.rules.deadline is not None and time.monotonic() > self.rules.deadline
        return 0 if late else max(0, self.rules.max_trials - len(self.trials))

    def record(self, candidate: Candidate) -> Record:
        with self._lock:
            if candidate not in self.known:
                try:
                    cell = candidate.make()
                except CannotRun as error:
                    self.known[candidate] = Record(None, candidate.label, obstacle=error.reason)
                else:
                    key = digest(cell.recipe, cell.platform.name, cell.platform.image, cell.env)
                    cell = _clean(cell) if self._clean_builds else cell
                    self.known[candidate] = self.records.setdefault(
                        key, Record(cell, candidate.label)
                    )
            return self.known[candidate]

    def start(self, candidates: Sequence[Candidate]) -> None:
        """Say once where the trials run, and what is the same from one end to the other."""
        if self._started:
            return
        self._started = True
        ends = [self.record(candidate).cell for candidate in (candidates[0], candidates[-1])]
        self.executor.announce(cells := list(filter(None, ends)))
        inner = (
            (self.record(c).cell for c in candidates[1:-1][:20]) if len(cells) == 1 else iter(())
        )
        if held := _held([*cells, *islice(filter(None, inner), 1)]):
            self.held = held
            self.listener.note(f"Holding: {held}")

    def recall(self, candidates: Sequence[Candidate]) -> Iterator[int]:
        """Load the stored trials of those that are built, and give their indexes."""
        self.start(candidates)
        # Asking after each of thousands of commits costs more than it could save in a first run.
        for index, candidate in enumerate(
            candidates if self._earlier or len(candidates) < 300 else ()
        ):
            record = self.record(candidate)
            if record.cell and (record.environment or self.executor.is_built(record.cell)):
                if self._earlier:
                    self.prepare(record)
                yield index

    def prepare(self, record: Record) -> bool:
        """Build it. Says if that brought news: trials like its own, or that it cannot run."""
        if record.environment or record.obstacle or not record.cell:
            return False
        start, ready = time.monotonic(), self.executor.is_built(record.cell)
        try:
            prepared = self.executor.prepare(record.cell)
        except CannotRun as error:
            record.obstacle = error.reason
            trial = self._keep(record, not_run(error))
            if isinstance(error, BrokenProject) and not self.trials:
                raise UsageError(
                    f"the project does not build: {error.reason}\nlog: {self.log_path(trial)}"
                ) from error
            self.listener.trial(record.cell, trial)
            return True
        if not ready:
            self.costs.built(time.monotonic() - start)
        record.environment = prepared.environment
        with self._lock:
            twin = False
            if not record.content and not self.oracle.relative:
                record.content = content = _content(record.cell, prepared.environment)
                twin = any(
                    content and r.content == content and r.seen for r in self.records.values()
                )
            if twin:
                self._count(record, prepared.environment.key)
            stored = self._earlier.take(prepared.sample) if self._earlier else []
            for result in stored:
                self._keep(record, result, Doubt.EARLIER_RUN)
            self.reused += len(stored)
        record.passed_earlier |= {result.trial.outcome for result in stored} == {Outcome.PASS}
        return bool(stored) or twin

    def _count(self, record: Record, environment: str | None) -> None:
        self.environments |= set() if record in self._counted else {environment}
        self._counted.add(record)

    def has_twin(self, record: Record) -> bool:
        """It was built, and another commit's trials stood in for its own."""
        return bool(record.content) and record in self._counted

    def log_path(self, trial: Trial) -> Path:
        return self._writer.path / (trial.log or "")

    def empty_caches(self) -> bool:
        """Give each environment empty caches of its own, if shared ones were in use. Says if so."""
        if self._cache_scope or not any(trial.cached for trial in self.trials):
            return False
        self._cache_scope = os.urandom(4).hex()
        return True

    def prepare_ahead(self, candidate: Candidate) -> None:
        if cell := self.record(candidate).cell:
            self._ahead.submit(self.executor.prepare, cell)

    def rebuild(self, record: Record) -> bool:
        """If its commit was built in a kept tree, build it in a clean one. Says if it did."""
        before = record.environment
        if not before or not before.kept_tree or not record.cell:
            return False
        record.cell, record.environment, record.number = _clean(record.cell), None, None
        self.rebuilds += 1
        self.prepare(record)
        after = record.environment
        if (
            after
            and before.wheel
            and after.wheel == before.wheel
            and not _reads_checkout(record.cell)
        ):
            for seen in record.seen:
                seen.doubts.discard(Doubt.KEPT_TREE)
        elif not after:
            record.seen.clear()  # only what other commits left in the tree let it build
        return True

    def drop(self, contradiction: Contradiction) -> None:
        gone = set(contradiction.dropped)
        for record in self.records.values():
            record.seen = [seen for seen in record.seen if seen not in gone]
        self._writer.update(dropped=(*self._writer.info.dropped, *(seen.trial.id for seen in gone)))
        if contradiction.doubt is Doubt.EARLIER_RUN:
            self._earlier = None
        elif contradiction.doubt is Doubt.CROWDED:
            self.width = 1
        elif contradiction.doubt is Doubt.KEPT_TREE:
            self._clean_builds = True
            for record in self.records.values():
                if record.cell and (not record.environment or record.environment.kept_tree):
                    record.cell, record.environment, record.number = _clean(record.cell), None, None
                    record.seen.clear()
                    record.content = None

    def take(self, records: Sequence[Record], full: bool = False) -> None:
        """One trial of each, side by side. Stored trials stand in for the first."""
        informed: list[Record] = []

        def prepare(record: Record) -> None:
            if self.prepare(record):
                informed.append(record)

        run_all(
            [partial(prepare, r) for r in dict.fromkeys(records) if not r.environment], self.width
        )
        due = [r for r in records if r not in informed and not r.obstacle][: self.trials_left]
        doubts = [Doubt.CROWDED] * (len(due) > 1 and self.width > 1)
        start, before = time.monotonic(), len(self.trials)
        run_all([partial(self._run, record, full, doubts) for record in due], self.width)
        self.costs.ran(self.trials[before:], time.monotonic() - start, full)

    def _run(self, record: Record, full: bool, doubts: list[Doubt]) -> None:
        assert record.cell
        cell = record.cell
        if self._cache_scope:
            cell = replace(cell, case=replace(cell.case, cache_scope=self._cache_scope))
        result = self.executor.run(cell, self.oracle.limits(self.case, record, full))
        self.listener.trial(record.cell, self._keep(record, result, *doubts))
        skips = len(record.seen) - len(record.trials)
        if not result.trial.ran and (skips >= _SKIPS or not result.trial.environment):
            record.obstacle = result.trial.reason

    def _keep(self, record: Record, result: Result, *doubts: Doubt) -> Trial:
        assert record.cell
        with self._lock:
            if record.number is None:
                record.number = self._writer.add_cells([record.cell], searched=True)[0]
            trial = self._writer.add_trial(record.number, result)
            kept = [Doubt.KEPT_TREE] if result.environment and result.environment.kept_tree else []
            log = partial(self._writer.run.read_log, trial.log)
            seen = Observation(trial, log, len(self.trials), {*doubts, *kept})
            if trial.ran:
                self.trials.append(trial)
                self._count(record, trial.environment)
                self.oracle.notice(seen)
            record.seen.append(seen)
            if trial.outcome is Outcome.PASS:
                self.good_seconds = max(self.good_seconds or 0.0, trial.seconds)
        return trial
