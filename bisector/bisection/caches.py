"""Chooses the cache of downloads and kernels that each trial of a bisection finds.

Most trials share one, so that a model is not downloaded for each release. What one release wrote
there may decide another's trial, so such a trial only steers. Whatever an answer rests on gets a
cache of its own, which starts empty and serves all its later trials.
"""

import os
from dataclasses import replace

from bisector.bisection.evidence import Record
from bisector.model import Case
from bisector.outcomes import Outcome, Trial
from bisector.trials.executor import Limits

CACHES_SEPARATED = (
    "The trials that shared downloads and kernels were dropped, and each candidate got empty "
    "caches of its own. `bisector cache prune` removes the shared one."
)


class CacheScopes:
    def __init__(self) -> None:
        self.is_shared_filled = False  # until it is, sharing changes nothing
        self.are_separate = False  # no trial uses the shared cache any more
        self.are_used_once = False  # every trial starts from an empty cache
        self.firsts: set[str] = set()  # the ids of the trials that were the first in an own cache
        self._own: dict[Record, str | None] = {}  # None until a trial has used it

    def give_own(self, record: Record) -> None:
        """Keep the record's later trials out of the shared cache, if anything is in that."""
        if self.is_shared_filled:
            self._own.setdefault(record, None)

    def start_again(self, record: Record) -> None:
        """Give the record's next trial a new cache, if it has one of its own."""
        if record in self._own:
            self._own[record] = None

    def take(self, record: Record) -> tuple[str, bool]:
        """Return the name of the cache for a trial, and whether that cache is new.

        The shared cache has an empty name.
        """
        if not self.are_separate and record not in self._own:
            return "", False
        if (known := self._own.get(record)) and not self.are_used_once:
            return known, False
        name = self._own[record] = os.urandom(6).hex()
        return name, True

    def is_usual(self, first: Trial, record: Record) -> bool:
        """Say whether the first trial in a new cache shows how long other trials may take.

        A pass does not if it only adds a download to an earlier one, well within the limit.
        """
        assert record.cell
        case = record.cell.case
        repeats = all(trial.outcome is Outcome.PASS for trial in (first, *record.trials[-1:]))
        is_quick = 2 * first.seconds < (case.idle_timeout or case.timeout)
        return self.are_separate or not (record.trials and repeats and is_quick)

    def notice_shared(self, trial: Trial) -> bool:
        """Note a trial in the shared cache. Return True if it may have found something there."""
        self.is_shared_filled = self.is_shared_filled or trial.cached
        return self.is_shared_filled


def unhurried(limits: Limits | None, case: Case) -> Limits | None:
    """Give a trial at least the case's own limits. One with an empty cache has to download."""
    if not limits:
        return None
    idle = case.idle_timeout and max(case.idle_timeout, limits.idle_timeout or 0)
    return replace(limits, timeout=max(limits.timeout, case.timeout), idle_timeout=idle)
