"""Keeps a matrix from judging one release by what another left in the cache of downloads.

A release that earlier runs did not have starts from an empty cache. The others share one, and what
an earlier run has not seen of them is checked against an empty one.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from bisector.commands.baseline import find_baseline
from bisector.commands.cells import Grid
from bisector.errors import UsageError
from bisector.model import Cell
from bisector.outcomes import Trial, signature_of
from bisector.results.runs import Run, StoredCell, list_runs, read_info
from bisector.text import digest

_MOST_RUNS = 60  # in which to look for one that used a cache
_REPEATS = 2  # of a difference, which may be a flake


class SharedCache:
    def __init__(self, grid: Grid, baseline: Run | None) -> None:
        self._grid = grid
        self._baseline = baseline

    def set_new_releases_apart(self) -> None:
        """Give each release that the earlier runs lack its own cache, if the case fills one."""
        grid = self._grid
        filling = {s.cell.case.name for s in self._earlier if any(t.cached for t in s.trials)}
        known = {
            (stored.cell.case.name, *release)
            for stored in self._earlier
            for release in stored.cell.packages.items()
        }
        for number in grid.numbers if filling else ():
            name, packages = grid.cell(number).case.name, grid.cell(number).packages
            if name in filling and any((name, *each) not in known for each in packages.items()):
                grid.own_caches[number] = digest(name, packages)

    def check(self) -> None:
        """Run a few cells with an empty cache. If one ends otherwise, run its whole case again."""
        grid = self._grid
        for numbers in grid.by_case():
            trials = [(number, trial) for number in numbers for trial in grid.trials(number)]
            if not any(trial.cached for _, trial in trials):
                continue
            grid.writer.update(cached=True)
            odd = next((n for n in self._to_check(numbers) if self._differs(n, numbers)), None)
            if odd is not None:
                shared = [(n, trial) for n, trial in trials if trial.id in grid.shared_a_cache]
                grid.own_caches |= {number: f"cell {number}" for number, _ in shared}
                grid.retake(
                    shared,
                    f"{grid.cell(odd).case.name} ({grid.cell(odd).label}) ends differently with "
                    "an empty cache. The trials that shared downloads and kernels were dropped, "
                    "and each cell ran again with a cache of its own.",
                )

    @cached_property
    def _earlier(self) -> list[StoredCell]:
        """Return the cells of the baseline, or else of the last runs if one of those cached."""
        run, folder = self._baseline, self._grid.writer.path.parent
        if not run and any(map(_has_cached, list_runs(folder)[-_MOST_RUNS:])):
            run = find_baseline(str(folder), [self._grid.writer.run])
        return [stored for stored in run.cells if not stored.searched] if run else []

    def _to_check(self, numbers: Sequence[int]) -> Iterator[int]:
        """Yield a cell for each way in which those that shared the cache ended, if anything is new.

        If it can be, it is one that is new itself: the last to pass, or the first to fail.
        """
        grid = self._grid
        seen = {_result(stored.cell, stored.trials) for stored in self._earlier}
        ran = [number for number in numbers if _endings(grid.trials(number))]
        new = {n for n in ran if _result(grid.cell(n), grid.trials(n)) not in seen}
        groups: dict[frozenset[str], list[int]] = {}
        for number in ran if new else ():
            endings = _endings(grid.trials(number))
            if number not in grid.own_caches and len(endings) == 1:
                groups.setdefault(endings, []).append(number)
        for group in groups.values():
            likeliest = [number for number in group if number in new] or group
            fails = any(trial.failed for trial in grid.trials(group[0]))
            yield likeliest[0] if fails else likeliest[-1]

    def _differs(self, number: int, case: Sequence[int]) -> bool:
        """Say whether the cell steadily ends one way with the shared cache, and another without."""
        grid = self._grid
        counted = _endings(grid.trials(number))
        # What it found in the cache may be what the cell before it left there.
        before = [other for other in case if other < number and other not in grid.own_caches][-1:]

        def ends_otherwise(how: str, cache: str) -> bool:
            endings = _endings(grid.check([number], how, cache))
            return bool(endings) and endings != counted

        if not ends_otherwise("with an empty cache", os.urandom(6).hex()):
            return False
        for _ in range(_REPEATS):
            grid.check(before, "with the shared cache")
            if ends_otherwise("with the shared cache", ""):
                return False
            if not ends_otherwise("with an empty cache", os.urandom(6).hex()):
                return False
        return True


def _has_cached(run: Path) -> bool:
    with suppress(UsageError):  # a damaged run tells nothing
        return read_info(run).cached
    return False


def _endings(trials: Sequence[Trial]) -> frozenset[str]:
    return frozenset(signature_of(t).title if t.failed else "" for t in trials if t.ran)


def _result(cell: Cell, trials: Sequence[Trial]) -> object:
    """Return what ran and how it ended, to tell whether an earlier run has seen the same."""
    environments = frozenset(trial.environment for trial in trials if trial.ran)
    return cell.case.identity, frozenset(cell.axes.items()), environments, _endings(trials)
