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
    """A search may vary its case, as by its limit or its words. Each form's runs are read once."""

    def __init__(self, case: Case, own: Path) -> None:
        self._stored: dict[str, dict[str, tuple[Run, Trial]]] = defaultdict(dict)
        self._unread: dict[Path, tuple[str, ...]] = {}  # each with the identities of its cases
        self._known: set[str] = set()
        self._dropped: set[str] = set()
        for path in list_runs(own.parent):
            with suppress(UsageError):  # a damaged run only costs its trials
                if path != own:
                    info = read_info(path)
                    self._unread[path] = info.cases
                    self._dropped.update(info.dropped)
        self.has_any(case)

    def __bool__(self) -> bool:
        return bool(self._stored)

    def has_any(self, case: Case) -> bool:
        """Read the runs that have this case, and say whether any stored trial is left."""
        for path in [path for path, cases in self._unread.items() if case.identity in cases]:
            del self._unread[path]
            with suppress(UsageError):
                self._add(read_run(path))
        return bool(self)

    def _add(self, run: Run) -> None:
        for trial in (trial for stored in run.cells for trial in stored.trials):
            # By id, since a run also keeps the trials that it reused.
            is_new = trial.id not in self._known and trial.id not in self._dropped
            if trial.sample and trial.outcome.ran and is_new:
                self._known.add(trial.id)
                self._stored[trial.sample][trial.id] = run, trial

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
