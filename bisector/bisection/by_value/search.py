"""Runs one search for the candidates at which a measured value steps."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from bisector.bisection.boundary import Boundary, Episode, Query
from bisector.bisection.by_value.measurements import NothingToMeasure, PathMeasurements, StartAgain
from bisector.bisection.by_value.own_caches import OwnCaches
from bisector.bisection.by_value.result import ValueResult
from bisector.bisection.loop import Progress, Search
from bisector.bisection.search.changes import Changes, ChangeSearch, Jump

if TYPE_CHECKING:
    from bisector.bisection.by_value.method import ValueMethod

_MOST_SURVEYED = 64


class ValueSearch:
    def __init__(self, method: "ValueMethod", query: Query) -> None:
        self._method = method
        self._measure = method.measure
        self._query = query
        method.bisector.announce(query.path)
        self._measured = PathMeasurements(
            method.bisector,
            method.shared,
            query.path,
            method.first_step is None,
            self._progress,
            query.is_explained,
        )
        self._search = self._new_search()

    def between_ends(self) -> Search[Boundary | None]:
        """Find the largest step for the worse. The boundary lists the others too.

        Return None if only some runs show the change, so that their rate must be searched.
        """
        changes = yield from self._changes(ChangeSearch.between_ends)
        if self._hands_over(changes):
            return None
        result = self._accept(changes)
        return result.boundary(result.largest_rise)

    def everywhere(self) -> Search[Episode | None]:
        """Find the largest step for the worse, and the step that takes most of it back."""
        size = len(self._query.candidates)
        stride = math.ceil(size / _MOST_SURVEYED)
        grid = sorted({*range(0, size, stride), size - 1})
        changes = yield from self._changes(lambda search: search.everywhere(grid))
        if self._hands_over(changes):
            return None
        result = self._accept(changes)
        rise = result.largest_rise

        def takes_it_back(jump: Jump) -> bool:
            return not rise or (jump.span > rise.span and -jump.size / rise.size > 0.5)

        went = next(map(result.recovery, filter(takes_it_back, changes.jumps)), None)
        came = went if went and not rise else result.boundary(rise)
        if stride > 1:
            came = came.noting(
                f"One release in {stride} was measured, so a short spike may be missed."
            )
        return Episode(came, went if rise else None)

    def _hands_over(self, changes: Changes) -> bool:
        """Have stalls hunted from now on, if the changes are that. Return True if so."""
        if not changes.stalls or not changes.span:
            return False
        steady, stalls = changes.span[0], changes.stalls
        if self._measure.sign * stalls.sign < 0:  # in a scan, it is the earlier one that stalls
            steady, stalls = changes.span[1], replace(stalls, sign=self._measure.sign)
        self._method.hunt_stalls(self._measured.typical(steady), stalls)
        return True

    def _new_search(self) -> ChangeSearch:
        query, size = self._query, len(self._query.candidates)
        return ChangeSearch(
            self._measured,
            size,
            query.error_rate,
            self._floor,
            self._measure.sign,
            query.needs_proof,
        )

    def _floor(self) -> float:
        """Return the size up to which a change does not count.

        A later search must account for a fair part of the step that led to it.
        """
        least, tolerance = self._measure.floor, self._measure.tolerance
        if tolerance is not None:
            least = math.log1p(tolerance) if self._measured.shared.scale.is_ratio else tolerance
        return max(least, (self._method.first_step or 0) / 5)

    def _changes(self, look: Callable[[ChangeSearch], Search[Changes]]) -> Search[Changes]:
        caches = OwnCaches(self._method.bisector, self._measured, self._query.needs_proof)
        while True:
            try:
                changes = yield from look(self._search)
            except StartAgain:
                continue
            except NothingToMeasure:
                changes = Changes(None)
            if (yield from caches.review(changes)):
                self._search = self._new_search()
                continue
            # A commit that was built among another's leftovers proves nothing.
            sides = {side for jump in changes.jumps for side in self._measured.sides(jump.span)}
            stale = [side for side in sides if side.environment and side.environment.kept_tree]
            if not stale or not self._query.needs_proof:
                return changes
            yield self._measure.request(stale, clean=True)
            self._measured.shared.forget(sides)
            self._search = self._new_search()

    def _accept(self, changes: Changes) -> ValueResult:
        """Tell later searches what they hunt: the direction of the change, and its size."""
        result = ValueResult(self._query, self._measured, changes)
        if changes.sign:
            self._measure.sign = changes.sign
        if jump := result.largest_rise:
            self._method.found(self._query.path[jump.span[0]], abs(jump.size))
        elif changes.jumps:
            recovery = changes.jumps[0]
            self._method.found(self._query.path[recovery.span[1]], abs(recovery.size))
        return result

    def _progress(self, doing: str) -> Progress:
        query = self._query
        stage = self._method.bisector.stage(query.title, query.candidates)
        return Progress(stage, doing, best_so_far=self._best_so_far)

    def _best_so_far(self) -> Boundary:
        """Return a proven step if it is most of the change, and else the likeliest place."""
        search, measured = self._search, self._measured
        jumps = tuple(sorted(search.proven.values(), key=lambda jump: jump.span))
        whole = max(measured.pairs, key=lambda span: span[1] - span[0], default=None)
        if whole == (0, len(self._query.candidates) - 1) and jumps:
            total = search.size_of(whole)
            if any(jump.proof and jump.size * total > total**2 / 2 for jump in jumps):
                result = self._accept(Changes(whole, 1 if total > 0 else -1, jumps))
                boundary = result.boundary(result.largest_rise)
                return boundary.noting("The search stopped before it had looked for smaller steps.")
        return ValueResult(self._query, measured, Changes(None)).unproven(search.likeliest)
