"""Taking, keeping and reusing the trials of one bisection."""

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from bisector.bisection.candidates import Candidate
from bisector.bisection.evidence import Observation, Record
from bisector.bisection.oracles.base import Oracle
from bisector.errors import CannotRun
from bisector.model import Case, Cell, Outcome, Result, Trial
from bisector.progress import Listener
from bisector.results.earlier import Samples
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
        self.oracle = oracle
        self.case = case
        self.rules = rules
        self.executor = executor
        self.listener = listener
        self.reused = 0
        self.held = ""
        self.build_seconds = 0.0
        self._writer = writer
        self._samples = Samples(case, writer.path) if rules.reuse else None
        self._records: dict[str, Record] = {}
        self.known: dict[Candidate, Record] = {}
        self.good_seconds: float | None = None  # of the slowest pass
        self.width = executor.width if oracle.overlaps else 1
        self._ahead = Background(2)
        self._lock = threading.RLock()
        self._started = False

    @property
    def trials(self) -> list[Trial]:
        return [t for record in self._records.values() for t in record.trials]

    @property
    def environments(self) -> int:
        return len({trial.environment for trial in self.trials})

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
                    self.known[candidate] = Record(None, obstacle=error.reason)
                else:
                    key = digest(cell.recipe, cell.platform.name, cell.platform.image, cell.env)
                    self.known[candidate] = self._records.setdefault(key, Record(cell))
            return self.known[candidate]

    def recall(self, candidates: Sequence[Candidate]) -> Iterator[int]:
        """Load the stored trials of those that are built, and give their indexes."""
        if not self._started:
            self._started = True
            ends = [self.record(candidate).cell for candidate in (candidates[0], candidates[-1])]
            cells = list(filter(None, ends))
            self.executor.announce(cells)
            if held := _held(cells):
                self.held = held
                self.listener.note(f"Holding: {held}")
        # Asking after each of thousands of commits costs more than it could save in a first run.
        for index, candidate in enumerate(
            candidates if self._samples or len(candidates) < 300 else ()
        ):
            record = self.record(candidate)
            if record.cell and (record.environment or self.executor.is_built(record.cell)):
                if self._samples:
                    self.prepare(record)
                yield index

    def prepare(self, record: Record) -> bool:
        """Build it, and say whether that brought news: stored trials, or that it cannot run."""
        if record.environment or record.obstacle or not record.cell:
            return False
        start = time.monotonic()
        try:
            prepared = self.executor.prepare(record.cell)
        except CannotRun as error:
            record.obstacle = error.reason
            self._keep(record, not_run(error), announce=True)
            return True
        self.build_seconds = time.monotonic() - start
        record.environment = prepared.environment
        with self._lock:
            stored = self._samples.take(prepared.sample) if self._samples else []
            for result in stored:
                self._keep(record, result, announce=False)
            self.reused += len(stored)
        return bool(stored)

    def prepare_ahead(self, candidate: Candidate) -> None:
        if cell := self.record(candidate).cell:
            self._ahead.submit(self.executor.prepare, cell)

    def take(self, candidates: Sequence[Candidate], full: bool = False) -> None:
        """One trial of each, side by side. Stored trials stand in for the first."""
        records = list(map(self.record, candidates))
        informed: list[Record] = []

        def prepare(record: Record) -> None:
            if self.prepare(record):
                informed.append(record)

        run_all((partial(prepare, record) for record in dict.fromkeys(records)), self.width)
        due = [record for record in records if record not in informed and not record.obstacle]
        run_all((partial(self._run, r, full) for r in due[: self.trials_left]), self.width)

    def _run(self, record: Record, full: bool) -> None:
        assert record.cell
        cut = None if full else self.oracle.limits(self.case, record)
        result = self.executor.run(record.cell, cut)
        self._keep(record, result, announce=True)
        skips = len(record.seen) - len(record.trials)
        if not result.trial.outcome.ran and (skips >= _SKIPS or not result.trial.environment):
            record.obstacle = result.trial.reason

    def _keep(self, record: Record, result: Result, announce: bool) -> None:
        assert record.cell
        with self._lock:
            if record.number is None:
                record.number = self._writer.add_cells([record.cell], searched=True)[0]
            trial = self._writer.add_trial(record.number, result)
            seen = Observation(trial, partial(self._writer.run.read_log, trial.log))
            self.oracle.notice(seen)
            record.seen.append(seen)
            if trial.outcome is Outcome.PASS:
                self.good_seconds = max(self.good_seconds or 0.0, trial.seconds)
        if announce:
            self.listener.trial(record.cell, trial)
