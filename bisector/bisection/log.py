"""Keeps every trial of one bisection, by its cell. The log knows no symptom."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from bisector.bisection.caches import CacheScopes, unhurried
from bisector.bisection.costs import Costs
from bisector.bisection.evidence import Observation, Record, Taint
from bisector.errors import BrokenProject, CannotRun, UsageError
from bisector.model import Cell, Environment
from bisector.outcomes import Outcome, Result, Trial
from bisector.progress import Listener
from bisector.results.earlier import EarlierTrials
from bisector.results.store import RunWriter
from bisector.text import digest
from bisector.threads import Background, run_all
from bisector.trials.executor import Executor, Limits, on_same_nodes, with_own_cache
from bisector.trials.runner import not_run

# A cell whose trials are skipped this often, as on a busy machine, counts as one that cannot run.
_MOST_SKIPS = 2


class Storage(Protocol):
    """Stores the log's trials."""

    def keep(self, record: Record, result: Result) -> Observation: ...

    def drop(self, trials: Sequence[Trial]) -> None: ...

    def log_path(self, trial: Trial) -> str: ...


class RunStorage:
    """Writes each trial into a run's folder."""

    def __init__(self, writer: RunWriter) -> None:
        self._writer = writer

    def keep(self, record: Record, result: Result) -> Observation:
        assert record.cell
        if record.number is None:
            record.number = self._writer.add_cells([record.cell], searched=True)[0]
        trial = self._writer.add_trial(record.number, result)
        return Observation(trial, partial(self._writer.exact_log, trial.log))

    def drop(self, trials: Sequence[Trial]) -> None:
        self._writer.drop(trials)

    def log_path(self, trial: Trial) -> str:
        return str(self._writer.path / (trial.log or ""))


class TrialLog:
    """Builds cells, runs their trials and remembers them. Only `TrialLoop` asks it for trials."""

    def __init__(
        self,
        executor: Executor,
        storage: Storage,
        listener: Listener,
        earlier: EarlierTrials | None = None,
        *,
        overlaps: bool = True,
        pools_identical_builds: bool = True,
    ) -> None:
        self.executor = executor
        self.storage = storage
        self.listener = listener
        self.width = executor.width if overlaps else 1
        self.records: dict[str, Record] = {}
        self.observations: list[Observation] = []  # of all that ran, even those that were dropped
        self.observers: list[Callable[[Observation], None]] = []
        self.environments: set[str | None] = set()  # without the proof's rebuilds
        self.reused = 0  # trials of earlier runs
        self.rebuilds = 0
        self.costs = Costs()
        self.caches = CacheScopes()
        self.slowest_pass: float | None = None
        self._earlier = earlier
        self._pools_identical_builds = pools_identical_builds
        self._clean_builds = False
        self._nodes: tuple[str, ...] = ()
        self._counted: set[Record] = set()
        self._ahead = Background(2)
        self._lock = threading.RLock()

    @property
    def fresh_trials(self) -> int:
        return len(self.observations) - self.reused

    @property
    def has_earlier_trials(self) -> bool:
        return bool(self._earlier)

    def record(self, cell: Cell, label: str) -> Record:
        platform = cell.platform
        key = digest(
            cell.recipe, platform.name, platform.image, cell.env, cell.case.identity, cell.confined
        )
        cell = _with_clean_builds(cell) if self._clean_builds else cell
        with self._lock:
            return self.records.setdefault(key, Record(cell, label))

    def recall(self, record: Record) -> bool:
        """Load the record's stored trials if its environment is built. Return True if it is."""
        if not record.cell or not (record.environment or self.executor.is_built(record.cell)):
            return False
        if self._has_stored(record.cell):
            self.prepare(record)
        return True

    def _has_stored(self, cell: Cell) -> bool:
        with self._lock:
            return self._earlier is not None and self._earlier.has_any(cell.case)

    def prepare(self, record: Record) -> bool:
        """Build the record's environment.

        Return True if the build failed or other trials were found that stand for its own, so that
        the caller plans again.
        """
        if record.environment or record.obstacle or not record.cell:
            return False
        start, was_built = time.monotonic(), self.executor.is_built(record.cell)
        try:
            prepared = self.executor.prepare(record.cell)
        except CannotRun as error:
            self._cannot_run(record, error)
            return True
        if not was_built:
            self.costs.built(time.monotonic() - start)
        record.environment = prepared.environment
        earlier = self._earlier if self._has_stored(record.cell) else None
        with self._lock:
            shares_trials = self._find_identical_build(record)
            stored = earlier.take(prepared.sample) if earlier else []
            for result in stored:
                self._keep(record, result, Taint.EARLIER_RUN)
            self.reused += len(stored)
        if {result.trial.outcome for result in stored} == {Outcome.PASS}:
            record.passed_earlier = True
        return bool(stored) or shares_trials

    def prepare_ahead(self, record: Record) -> None:
        if record.cell:
            self._ahead.submit(self.executor.prepare, record.cell)

    def shares_trials(self, record: Record) -> bool:
        """Say whether it was built, and the trials of an identical build stand for its own."""
        return bool(record.content) and record in self._counted

    def run(self, records: Sequence[Record], limits: Callable[[Record], Limits | None]) -> None:
        """Run one trial of each record, side by side. They have been prepared."""
        taints = [Taint.CROWDED] if len(records) > 1 and self.width > 1 else []
        run_all([partial(self._run, record, limits, taints) for record in records], self.width)

    def rebuild(self, record: Record) -> bool:
        """Build a commit again in a clean tree, if its tree was a used one. Return True if so."""
        before = record.environment
        if not before or not before.kept_tree or not record.cell:
            return False
        _reset_for_clean_build(record)
        self.caches.start_again(record)
        self.rebuilds += 1
        self.prepare(record)
        after = record.environment
        if not after:
            record.seen.clear()  # only what other commits left in the tree let it build
        elif before.wheel and after.wheel == before.wheel and not reads_checkout(record.cell):
            for seen in record.seen:
                seen.taints.discard(Taint.KEPT_TREE)
        return True

    def drop(self, dropped: Sequence[Observation], taint: Taint | None = None) -> None:
        """Forget these trials. If a `taint` explains them, take no more trials that have it."""
        gone = set(dropped)
        for record in self.records.values():
            record.seen = [seen for seen in record.seen if seen not in gone]
        self.storage.drop([seen.trial for seen in dropped])
        if taint is Taint.EARLIER_RUN:
            self._earlier = None
        elif taint is Taint.CROWDED:
            self.width = 1
        elif taint is Taint.SHARED_CACHE:
            self.caches.are_separate = True
        elif taint is Taint.KEPT_TREE:
            self._clean_builds = True
            for record in self.records.values():
                if record.cell and (not record.environment or record.environment.kept_tree):
                    _reset_for_clean_build(record)
                    record.seen.clear()
                    record.content = None

    def leave_shared_cache(self, record: Record) -> bool:
        """Give a record its own cache. Return True if trials in the shared one were forgotten."""
        self.caches.give_own(record)
        if shared := [seen for seen in record.seen if Taint.SHARED_CACHE in seen.taints]:
            self.drop(shared)
        return bool(shared)

    def _cannot_run(self, record: Record, error: CannotRun) -> None:
        assert record.cell
        record.obstacle = error.reason
        trial = self._keep(record, not_run(error))
        if isinstance(error, BrokenProject) and not self.observations:
            raise UsageError(
                f"the project does not build: {error.reason}\nlog: {self.storage.log_path(trial)}"
            ) from error
        self.listener.trial(record.cell, trial, record.label)

    def _find_identical_build(self, record: Record) -> bool:
        assert record.cell and record.environment
        if record.content or not self._pools_identical_builds:
            return False
        record.content = _content(record.cell, record.environment)
        tried = (other.content for other in self.records.values() if other.seen)
        if record.content and record.content in tried:
            self._count(record, record.environment.key)
            return True
        return False

    def _count(self, record: Record, environment: str | None) -> None:
        if record not in self._counted:
            self.environments.add(environment)
            self._counted.add(record)

    def _run(
        self, record: Record, limits: Callable[[Record], Limits | None], taints: list[Taint]
    ) -> None:
        assert record.cell
        with self._lock:
            cache, is_new = self.caches.take(record)
        cut = unhurried(limits(record), record.cell.case) if is_new else limits(record)
        result = self.executor.run(on_same_nodes(with_own_cache(record.cell, cache)), cut)
        if not cache and self.caches.notice_shared(result.trial):
            taints = [*taints, Taint.SHARED_CACHE]
        if is_new:
            self.caches.firsts.add(result.trial.id)
        is_usual = not is_new or self.caches.is_usual(result.trial, record)
        trial = self._keep(record, result, *taints, is_usual=is_usual)
        self.listener.trial(record.cell, trial, record.label)
        skips = len(record.seen) - len(record.trials)
        if not result.trial.ran and (skips >= _MOST_SKIPS or not result.trial.environment):
            record.obstacle = result.trial.reason

    def _keep(self, record: Record, result: Result, *taints: Taint, is_usual: bool = True) -> Trial:
        """Store a trial. Nothing is learned of usual times from a pass that is not usual."""
        with self._lock:
            seen = self.storage.keep(record, result)
            seen.order, trial = len(self.observations), seen.trial
            seen.position = self.fresh_trials
            seen.taints.update(taints)
            if result.environment and result.environment.kept_tree:
                seen.taints.add(Taint.KEPT_TREE)
            if trial.nodes and Taint.EARLIER_RUN not in taints:
                self._keep_to(trial.nodes)
            if trial.ran:
                self.observations.append(seen)
                self._count(record, trial.environment)
                for observer in self.observers if is_usual else ():
                    observer(seen)
            record.seen.append(seen)
            if trial.outcome is Outcome.PASS and is_usual:
                self.slowest_pass = max(self.slowest_pass or 0.0, trial.seconds)
        return trial

    def _keep_to(self, nodes: tuple[str, ...]) -> None:
        """Let no proof compare a trial on these nodes with an earlier one on others."""
        for seen in self.observations if nodes != self._nodes else ():
            if seen.trial.nodes != nodes:
                seen.taints.add(Taint.EARLIER_RUN)
        self._nodes = nodes


def _with_clean_builds(cell: Cell) -> Cell:
    sources = tuple(replace(source, clean=bool(source.commit)) for source in cell.recipe.sources)
    return replace(cell, recipe=replace(cell.recipe, sources=sources))


def _reset_for_clean_build(record: Record) -> None:
    assert record.cell
    record.cell, record.environment, record.number = _with_clean_builds(record.cell), None, None


def reads_checkout(cell: Cell) -> bool:
    texts = [*cell.case.command, *filter(None, cell.env.values())]
    contents = [*map(str.encode, texts), *(file.content for file in cell.case.files)]
    return any(b"BISECTOR_SOURCE_DIR" in content for content in contents)


def _content(cell: Cell, environment: Environment) -> str | None:
    """Name all that a commit's trial depends on. Return None if it reads the commit's checkout."""
    if not environment.wheel or not environment.commit or reads_checkout(cell):
        return None
    others = environment.lock.replace(environment.commit, ""), environment.files
    return digest(environment.wheel, others, environment.python, cell.platform.name, cell.env)
