"""Finds the trials that earlier runs took, for a bisection to use again."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from bisector.errors import UsageError
from bisector.hiding.known import known
from bisector.hiding.references import filled, referenced
from bisector.model import Case
from bisector.outcomes import Result, Trial
from bisector.results.runs import Run, list_runs, read_info, read_run


class EarlierTrials:
    def __init__(self, case: Case, own: Path) -> None:
        self._stored: dict[str, dict[str, tuple[Run, Trial]]] = defaultdict(dict)
        runs = []
        for path in list_runs(own.parent):
            with suppress(UsageError):  # a damaged run only costs its trials
                if path != own and case.identity in read_info(path).cases:
                    runs.append(read_run(path))
        dropped = {trial for run in runs for trial in run.info.dropped}
        for run in runs:
            for trial in (trial for stored in run.cells for trial in stored.trials):
                if trial.sample and trial.outcome.ran and trial.id not in dropped:
                    # By id, since a run also keeps the trials that it reused.
                    self._stored[trial.sample][trial.id] = run, trial

    def __bool__(self) -> bool:
        return bool(self._stored)

    def take(self, sample: str) -> list[Result]:
        """Return the stored trials of a sample. Each is given out only once."""
        stored = self._stored.pop(sample, {}).values()
        values = known().values() if stored else {}
        results = [
            Result(
                trial,
                filled(run.read_log(trial.log), values),
                environment=run.environments.get(trial.environment or ""),
                machine=run.machines.get(trial.machine or ""),
            )
            for run, trial in stored
        ]
        # A log that still lacks a hidden value would differ from a fresh one.
        return [result for result in results if not referenced(result.log)]
