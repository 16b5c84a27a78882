"""Searches the moments at which the resolved dependencies changed."""

from collections.abc import Iterator
from datetime import datetime

from bisector.bisection.advice import IF_BROKEN
from bisector.bisection.bisector import Bisector
from bisector.bisection.candidates import Candidate
from bisector.bisection.conclusion import Conclusion, concluded
from bisector.bisection.factors.dates import DATE, date_value
from bisector.bisection.question import Day
from bisector.errors import CannotRun, UsageError
from bisector.packages.lock import Lock
from bisector.text import names

_MOST_MOMENTS = 8  # of one day


class _Timeline:
    def __init__(self, bisector: Bisector) -> None:
        self.base = bisector.subject.cell()
        self._bisector = bisector
        self._listings = bisector.subject.listings
        self._locks: dict[datetime, Lock | None] = {}

    def at(self, moment: datetime) -> Candidate:
        value = date_value(moment)
        return Candidate(base=self.base).having({DATE: value}).labelled(value.text)

    def lock(self, moment: datetime) -> Lock | None:
        if moment not in self._locks:
            try:
                cell = self._bisector.factors.cell(self.at(moment))
                self._locks[moment] = self._bisector.executor.resolve(cell)
            except CannotRun:
                self._locks[moment] = None
        return self._locks[moment]

    def moment_of(self, day: Day, other: datetime, is_earlier: bool, failing: bool) -> datetime:
        """Return a moment of a day at which the case does what the user says it did.

        Only moments whose packages differ from those of the `other` end are tried.
        """
        bisector, tried = self._bisector, list[datetime]()
        likeliest = min(day.start, other) if is_earlier else day.end
        does_as_said = bisector.looks_bad if failing else bisector.passed
        for moment in self._moments(day, likeliest):
            is_on_its_side = moment < other if is_earlier else moment > other
            known = [None, *map(self.lock, [*tried, other])]
            if is_on_its_side and len(tried) < _MOST_MOMENTS and self.lock(moment) not in known:
                tried.append(moment)
                bisector.try_once(candidate := self.at(moment))
                if bisector.oracle.relative or does_as_said(candidate):
                    return moment
        return [*tried, likeliest][0]

    def _moments(self, day: Day, likeliest: datetime) -> Iterator[datetime]:
        yield likeliest
        if day.whole:
            first, last = day.span
            yield from (day.start, day.end, first, last)
            yield from self.changes(first, last)

    def changes(self, start: datetime, end: datetime) -> list[datetime]:
        """Return the start, and each later moment that has other packages than the one before."""
        ends = [self.lock(moment) or Lock() for moment in (start, end)]
        moved = ends[0].taking(ends[1], ends[1].pins).pins
        # After a release's first uploads, so that its sdist is not taken before its wheels come.
        uploads = {
            cutoff
            for name in ends[0].diff(ends[1])
            for release in self._listings.releases(moved[name].package, self.base.recipe.indexes)
            if (cutoff := release.cutoff)
            and start < cutoff < end
            and not release.version.is_prerelease
        }
        moments = [start, *sorted(uploads), end]
        if self._bisector.oracle.installs:  # each lock would cost a trial
            return moments

        def within(low: int, high: int) -> list[datetime]:
            if self.lock(moments[low]) == self.lock(moments[high]):
                return []
            if high - low == 1:
                return [moments[high]]
            return within(low, middle := (low + high) // 2) + within(middle, high)

        return [start, *within(0, len(moments) - 1)]


def search_dates(bisector: Bisector, good: Day, bad: Day) -> Conclusion:
    if good == bad and not good.whole:
        raise UsageError("--good-date and --bad-date are the same. Give two dates.")
    fix = good.end > bad.end and not (good.whole and good.start < bad.end)
    earlier, later = (bad, good) if fix else (good, bad)
    end = later.end
    timeline = _Timeline(bisector)
    recipe = timeline.base.recipe
    if not any([recipe.requirements, recipe.pins, recipe.projects, recipe.worktree, recipe.tools]):
        raise UsageError("the case has no dependencies to search. Name them with --with.")
    bisector.announce([timeline.at(earlier.start), timeline.at(end)])
    with bisector.listener.working("finding when the dependencies changed"):
        locks = [timeline.lock(moment) or Lock() for moment in (earlier.start, end)]
        if undated := sorted({name for lock in locks for name in lock.undated}):
            raise UsageError(
                f"the index gives no upload times for {names(undated)}, so dates say nothing about "
                "it. Add an index that has the same files and their times, pin it with --with, or "
                "compare two environments with --good-env and --bad-env."
            )
        end = timeline.moment_of(later, earlier.span[0], is_earlier=False, failing=not fix)
        start = timeline.moment_of(earlier, end, is_earlier=True, failing=fix)
        moments = timeline.changes(start, end)
    if len(moments) == 1 and timeline.lock(start):
        return _alike(bisector, timeline.at(end))
    candidates = list(map(timeline.at, moments if len(moments) > 1 else [start, end]))
    boundary = bisector.boundary("dependencies by date", candidates, fix, is_explained=True)
    return concluded("dates", "", None, boundary)


def _alike(bisector: Bisector, both: Candidate) -> Conclusion:
    bisector.try_once(both)
    bisector.add_stage(bisector.stage("dependencies by date", [both]))
    if bisector.passed(both):
        said = f"passes with them, so the cause is elsewhere. {IF_BROKEN}"
    elif obstacle := bisector.record(both).obstacle:
        said = f"cannot run with them ({obstacle}). {IF_BROKEN}"
    else:
        said = "fails with them. So the cause is older than both dates, or is not a dependency."
    return Conclusion("dates").noting(
        f"The dependencies resolve alike on both dates, and the case {said}"
    )
