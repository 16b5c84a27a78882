"""Finds what changed between a baseline's cells and a run's, and which changes are regressions."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from packaging.version import Version

from bisector.identity import by_bug, same_title
from bisector.model import Cell
from bisector.outcomes import Outcome, Signature, Trial, signatures_of
from bisector.packages.versions import as_version
from bisector.results.runs import StoredCell
from bisector.results.summary import Summary, summarize

SIGNIFICANCE = 0.05


class CellChangeKind(StrEnum):
    NEW_FAILURE = "new failure"
    CHANGED_SIGNATURE = "changed signature"
    NEWLY_FLAKY = "newly flaky"
    LOST_COVERAGE = "lost coverage"
    FIX = "fix"
    ADDED_COVERAGE = "added coverage"


@dataclass(frozen=True)
class CellChange:
    kind: CellChangeKind
    cell: int  # an index into the cells that were compared
    baseline: StoredCell | None  # the same cell, or its nearest older release
    is_news: bool = False
    trial: Trial | None = None  # one that shows the change


def compare(cells: Sequence[StoredCell], baseline_cells: Sequence[StoredCell]) -> list[CellChange]:
    """Return the changes, in the order of `cells`. A bisection's candidates are left out."""
    earlier = [stored for stored in baseline_cells if not stored.searched]
    if not earlier:
        return []
    baseline = _Baseline(earlier, cells)
    changes = []
    for index, stored in enumerate(cells):
        now = summarize(stored.trials)
        if stored.searched or now.trial is None:
            continue
        match = baseline.match(stored.cell, now)
        if verdict := _judge(now, summarize(match.trials if match else ())):
            kind, is_news, trial = verdict
            changes.append(CellChange(kind, index, match, is_news, trial))
    return changes


def _judge(now: Summary, before: Summary) -> tuple[CellChangeKind, bool, Trial | None] | None:
    if not now.ran:
        return (CellChangeKind.LOST_COVERAGE, True, now.trial) if before.ran else None
    if not before.ran:
        return CellChangeKind.ADDED_COVERAGE, False, now.trial
    known = {own for same in before.failures for trial in same for own in signatures_of(trial)}
    # A suite may fail in several ways at once, and an old failure must not hide a new one.
    shown = (_showing_unknown(trial, known) for same in now.failures for trial in same)
    unknown = list(by_bug(filter(None, shown)).values())
    if unknown:
        failed = sum(map(len, unknown))
        is_news = failed == now.ran or fisher(failed, now.ran, 0, before.ran) < SIGNIFICANCE
        if before.failures:
            return CellChangeKind.CHANGED_SIGNATURE, is_news, unknown[0][0]
        return (
            CellChangeKind.NEWLY_FLAKY if now.passed else CellChangeKind.NEW_FAILURE,
            is_news,
            unknown[0][0],
        )
    if now.flaky and not before.passed:
        return CellChangeKind.NEWLY_FLAKY, False, now.trial
    # A flaky cell passes by luck, so its fix takes evidence.
    if not now.failures and before.failures:
        luck = fisher(before.failed, before.ran, 0, now.ran)
        if not before.flaky or luck < SIGNIFICANCE:
            return CellChangeKind.FIX, False, now.trial
    return None


def _showing_unknown(trial: Trial, known: set[Signature]) -> Trial | None:
    """Return the trial with its first failure that is not a known one, or None if it has none."""
    for failure in signatures_of(trial):
        if not any(same_title(failure, signature) for signature in known):
            return trial.showing(failure)
    return None


def fisher(failed: int, ran: int, other_failed: int, other_ran: int) -> float:
    """Return the chance of this many failures if both had one rate (Fisher's one-sided test)."""
    failures = failed + other_failed
    ways = sum(
        math.comb(ran, here) * math.comb(other_ran, failures - here)
        for here in range(failed, min(ran, failures) + 1)
    )
    return ways / math.comb(ran + other_ran, failures)


_Releases = tuple[Version | str, ...]


class _Baseline:
    """Groups the baseline's cells in families whose members differ only in their releases."""

    def __init__(self, earlier: Sequence[StoredCell], cells: Sequence[StoredCell]) -> None:
        # A variable may be an axis in one run and fixed in the other.
        self._variables: dict[str, set[str]] = defaultdict(set)
        for stored in (*earlier, *cells):
            self._variables[stored.cell.case.name].update(stored.cell.env_axes)
        self._families: dict[object, dict[_Releases, StoredCell]] = defaultdict(dict)
        self._ran: dict[object, StoredCell] = {}
        for stored in earlier:  # the latest run's come first
            family, releases = self._family(stored.cell), _releases(stored.cell)
            if not (known := self._families[family].get(releases)) or not known.trials:
                self._families[family][releases] = stored
            if any(trial.outcome.ran for trial in stored.trials):
                self._ran.setdefault((family, releases), stored)

    def match(self, cell: Cell, now: Summary) -> StoredCell | None:
        family = self._families.get(self._family(cell), {})
        releases = _releases(cell)
        if now.ran and (ran := self._ran.get((self._family(cell), releases))):
            return ran
        if same := family.get(releases):
            # A release's wheels may come a night after it, and its failure still counts as new.
            if not now.failures or summarize(same.trials).outcome is not Outcome.BROKEN:
                return same
            family = {key: stored for key, stored in family.items() if summarize(stored.trials).ran}
        seen = [set(axis) for axis in zip(*family, strict=True)]
        older = [
            other
            for other in family
            if all(
                theirs == ours or (ours not in known and _is_older(theirs, ours))
                for theirs, ours, known in zip(other, releases, seen, strict=True)
            )
        ]
        for other in sorted(older, reverse=True):
            # A release that cannot run for the same reason as the one before it is no news.
            if (theirs := summarize(family[other].trials)).ran or theirs.outcome is now.outcome:
                return family[other]
        return same

    def _family(self, cell: Cell) -> object:
        variables = [(name, cell.env.get(name)) for name in self._variables[cell.case.name]]
        return cell.case.name, cell.platform.name, *sorted(cell.packages), *variables


def _releases(cell: Cell) -> _Releases:
    texts = [*(version for _, version in sorted(cell.packages.items())), cell.python]
    return tuple(as_version(text) or text for text in texts)


def _is_older(one: Version | str, other: Version | str) -> bool:
    return isinstance(one, Version) and isinstance(other, Version) and one < other
