"""Runs the case with and without remedies, through the loop that every search uses."""

from dataclasses import replace

from bisector.bisection.evidence import Observation, Record
from bisector.bisection.loop import OutOfTrials, Search, TrialLoop, TrialRequest
from bisector.model import Cell, Environment
from bisector.outcomes import Outcome, Trial
from bisector.trials.executor import Limits
from bisector.workarounds.remedies import Remedy


class Bench:
    """Keeps one record for each remedy, and holds every trial to the budget."""

    def __init__(self, loop: TrialLoop, cell: Cell) -> None:
        self.loop = loop
        self.uncured = Record(cell, "as it is")
        self._records: dict[Remedy, Record] = {}
        self._confined: set[Record] = set()
        self._confined_control: Record | None = None
        self._firsts: dict[str | None, str] = {}  # the id of each environment's first trial
        self._environments: dict[str, Environment] = {}  # by the id of a trial

    @property
    def cell(self) -> Cell:
        assert self.uncured.cell
        return self.uncured.cell

    def record(self, remedy: Remedy) -> Record:
        if remedy not in self._records:
            many = len(remedy.settings) > 3 and not remedy.words
            label = f"{len(remedy.settings)} variables" if many else remedy.title
            cell = remedy.apply(self.cell, self.uncured.environment)
            self._records[remedy] = record = Record(cell, label)
            if remedy.is_switch:
                self._confined.add(record)
        return self._records[remedy]

    def tried(self) -> list[Remedy]:
        return [remedy for remedy, record in self._records.items() if record.seen]

    def is_group(self, record: Record) -> bool:
        """Say whether the record tries several variables, each of which can be tried alone."""
        remedies = (remedy for remedy, own in self._records.items() if own is record)
        return any(len(remedy.settings) > 1 and not remedy.words for remedy in remedies)

    def control(self, record: Record) -> Record:
        """Return the uncured side that runs just as this record does."""
        return self.confined_control() if record in self._confined else self.uncured

    def confined_control(self) -> Record:
        if not self._confined_control:
            self._confined_control = Record(self.cell, "as it is, confined")
            self._confined.add(self._confined_control)
        return self._confined_control

    def with_variables(self, record: Record, label: str, **variables: str) -> Record:
        """Return a new record that runs as this one does, with more variables."""
        assert record.cell
        other = Record(replace(record.cell, env={**record.cell.env, **variables}), label)
        if record in self._confined:
            self._confined.add(other)
        return other

    def trial(
        self, record: Record, limits: Limits, proves: bool = False
    ) -> Search[Observation | None]:
        """Run one trial. Return None if the record cannot run."""
        before = len(record.trials)
        confined = record in self._confined
        given: list[Limits] = []

        def within_budget(_: Record) -> Limits:
            timeout = min(limits.timeout, max(1.0, self.loop.seconds_left))
            given.append(replace(limits, timeout=timeout, confined=confined))
            return given[-1]

        while len(record.trials) == before and not record.obstacle:
            yield TrialRequest([record], within_budget, clean=proves)
        if len(record.trials) == before:
            return None
        seen = record.seen[-1]
        if seen.trial.outcome is Outcome.HANG and given[-1].timeout < limits.timeout:
            self.loop.log.drop([seen])
            record.seen.remove(seen)
            raise OutOfTrials
        self._firsts.setdefault(seen.trial.environment, seen.trial.id)
        if record.environment:
            self._environments[seen.trial.id] = record.environment
        return seen

    def environment_of(self, trial: Trial) -> Environment:
        return self._environments[trial.id]

    def is_first_in_its_environment(self, trial: Trial) -> bool:
        """Say whether the trial may have been slowed by filling caches."""
        is_first = self._firsts.get(trial.environment) == trial.id
        return is_first or trial.id in self.loop.log.caches.firsts
