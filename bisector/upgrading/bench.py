"""Runs the suite, or some of its tests, in the environments of an upgrade."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from bisector.bisection.evidence import Observation, Record, Taint
from bisector.bisection.loop import Search, TrialLoop, TrialRequest
from bisector.model import Cell, Environment
from bisector.outcomes import Outcome
from bisector.packages.lock import Lock
from bisector.supervisor import selection
from bisector.text import count
from bisector.trials.executor import Limits
from bisector.upgrading.readings import COMMAND, Reading

WHOLE: frozenset[str] = frozenset()
# With no --timeout, the good end's first trial gets this long, and sets the limit of the others.
FIRST_TIMEOUT = 6 * 3600.0
_SLACK_SECONDS, _SLACK_FACTOR = 15.0, 3
_PATIENCE = 4  # a first hang is tried again with this many times the limit


class Undecided(Exception):
    """The upgrade cannot go on. The message is whole sentences that say why, and what to do."""


@dataclass(eq=False)
class Attempt:
    """Holds one lock and all its trials."""

    lock: Lock
    cell: Cell
    label: str
    is_forced: bool = False  # it ignores what its packages require, so it is never handed over
    records: dict[tuple[frozenset[str], float], Record] = field(default_factory=dict)
    _read: dict[Observation, Reading] = field(default_factory=dict)

    @property
    def environment(self) -> Environment | None:
        return next((r.environment for r in self.records.values() if r.environment), None)

    @property
    def obstacle(self) -> str | None:
        """Return why it cannot be installed or started, if it cannot."""
        return next((r.obstacle for r in self.records.values() if r.obstacle), None)

    @property
    def readings(self) -> list[Reading]:
        """Return its trials, oldest first, except those in which the suite did not run on."""
        kept = [
            (seen, tests)
            for (tests, _), record in self.records.items()
            for seen in record.seen
            if seen.trial.ran and not seen.trial.stopped_early and not seen.trial.cut_short
        ]
        for seen, tests in kept:
            if seen not in self._read:
                self._read[seen] = Reading(seen.trial, tests, Taint.EARLIER_RUN not in seen.taints)
        return [self._read[seen] for seen, _ in sorted(kept, key=lambda each: each[0].order)]

    @property
    def whole(self) -> list[Reading]:
        return [reading for reading in self.readings if not reading.selection]

    def record_of(self, reading: Reading) -> Record:
        return next(r for r in self.records.values() if reading.trial in r.trials)


class Bench:
    def __init__(self, loop: TrialLoop, timeout: float | None) -> None:
        """Without a `timeout`, the limit follows from the time that the good end takes."""
        self.log = loop.log
        self.attempts: dict[tuple[tuple[str, ...], bool], Attempt] = {}
        self.timeout = timeout or FIRST_TIMEOUT
        self._loop = loop
        self._is_timeout_settled = bool(timeout)

    def attempt(self, lock: Lock, cell: Cell, label: str, is_forced: bool = False) -> Attempt:
        new = Attempt(lock, cell, label, is_forced)
        return self.attempts.setdefault((lock.requirements, is_forced), new)

    @property
    def resolved(self) -> list[Attempt]:
        """List the attempts that install with no override."""
        return [attempt for attempt in self.attempts.values() if not attempt.is_forced]

    def set_pace(self, seconds: float) -> None:
        """Set the limit from the suite's time at the good end, unless one was given."""
        if not self._is_timeout_settled:
            self.timeout = round(_SLACK_SECONDS + _SLACK_FACTOR * seconds)

    def ensure(self, attempt: Attempt) -> None:
        """Make sure that the whole suite has run there, unless it cannot."""
        if not attempt.whole:
            self.run(attempt)

    def run(
        self, attempt: Attempt, tests: Collection[str] = WHOLE, *, names_tests: bool = False
    ) -> None:
        """Add a trial to the attempt, or those that earlier runs took, unless it cannot run."""
        before = len(attempt.readings)
        while not attempt.obstacle and len(attempt.readings) <= before:
            self._request(attempt, tests, False, names_tests)

    def fresh(self, attempt: Attempt, tests: Collection[str] = WHOLE) -> Reading | None:
        """Take a trial that is fit for a proof. Return None if the attempt cannot run."""
        known = set(attempt.readings)
        while not attempt.obstacle:
            self._request(attempt, tests, True, False)
            if new := [each for each in attempt.readings if each.is_fresh and each not in known]:
                return new[-1]
        return None

    def build_ahead(self, attempts: Iterable[Attempt]) -> None:
        for attempt in attempts if self.log.executor.looks_ahead else ():
            self.log.prepare_ahead(self._record(attempt, WHOLE))

    def forget_earlier_runs(self) -> None:
        """Drop the trials of earlier runs, after fresh ones have contradicted what they said."""
        if earlier := [seen for seen in self.log.observations if Taint.EARLIER_RUN in seen.taints]:
            self.log.drop(earlier, Taint.EARLIER_RUN)

    def _request(
        self, attempt: Attempt, tests: Collection[str], clean: bool, names_tests: bool
    ) -> None:
        record = self._record(attempt, tests)
        idle, before = attempt.cell.case.idle_timeout, len(record.seen)
        limits = Limits(self.timeout, idle, all_tests=True, names_tests=names_tests)

        def one_trial() -> Search[None]:
            yield TrialRequest([record], lambda _: limits, clean=clean)

        self._loop.run(one_trial())
        outcomes = [seen.trial.outcome for seen in record.seen[before:]]
        if record.obstacle and Outcome.SKIPPED in outcomes:
            raise Undecided(f"A trial could not be taken: {record.obstacle}. Run it again.")
        if not self._is_timeout_settled and self.timeout < FIRST_TIMEOUT and _timed_out(record):
            self._doubt_timeout(attempt, tests, record)

    def _doubt_timeout(self, attempt: Attempt, tests: Collection[str], hung: Record) -> None:
        """Tell a hang from a suite that has only become slower, by waiting longer once."""
        self._is_timeout_settled, usual = True, self.timeout
        self.timeout *= _PATIENCE
        self.log.listener.note(
            f"The suite did not end within {usual:.0f} s, so it gets {self.timeout:.0f} s once. "
            "--timeout sets the limit."
        )
        self.run(attempt, tests)
        if _timed_out(self._record(attempt, tests)):
            self.timeout = usual
        else:
            self.log.drop([seen for seen in hung.seen if seen.trial.outcome is Outcome.HANG])

    def _record(self, attempt: Attempt, tests: Collection[str]) -> Record:
        chosen = WHOLE if COMMAND in tests else frozenset(tests)
        if (chosen, self.timeout) not in attempt.records:
            cell, label = attempt.cell, attempt.label
            cell = replace(cell, case=replace(cell.case, timeout=float(self.timeout)))
            if chosen:
                keys = " ".join(sorted(set(map(selection.key, chosen))))
                cell = replace(cell, env={**cell.env, selection.VARIABLE: keys})
                label += f" ({count(len(chosen), 'test')})"
            attempt.records[chosen, self.timeout] = self.log.record(cell, label)
        return attempt.records[chosen, self.timeout]


def _timed_out(record: Record) -> bool:
    assert record.cell
    hangs = (trial for trial in record.trials if trial.outcome is Outcome.HANG)
    return any(trial.seconds >= record.cell.case.timeout * 0.9 for trial in hangs)
