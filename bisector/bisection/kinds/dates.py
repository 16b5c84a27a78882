"""Searching the moments at which the resolved dependencies changed."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from bisector.bisection.advice import IF_BROKEN
from bisector.bisection.boundary import names
from bisector.bisection.candidates import Candidate, Subject, fixed
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.driver import Driver
from bisector.bisection.kinds.locks import USUAL_SEARCHES, Mixtures
from bisector.errors import CannotRun, UsageError
from bisector.packages.index import timestamp
from bisector.packages.lock import Lock

_EARLIEST_ZONE = timedelta(hours=14)


@dataclass(frozen=True)
class Day:
    end: datetime
    whole: bool = False  # a bare date, which may mean any moment of that day

    @property
    def moments(self) -> list[datetime]:
        """What it may mean as the earlier of two, the likeliest first."""
        start = self.end - timedelta(days=1)
        return [start, self.end, start - _EARLIEST_ZONE] if self.whole else [self.end]


class _Timeline:
    def __init__(self, driver: Driver, subject: Subject) -> None:
        self.base = subject.cell()
        self._driver = driver
        self._listings = subject.listings
        self._locks: dict[datetime, Lock | None] = {}

    def at(self, moment: datetime) -> Candidate:
        last, base = timestamp(moment - timedelta(seconds=1)), self.base
        label = last[:19].replace("T", " ").removesuffix(" 23:59:59")
        recipe = replace(base.recipe, deps="date", cutoff=timestamp(moment))
        return fixed(
            label, replace(base, recipe=recipe, packages={**base.packages, "as of": label})
        )

    def lock(self, moment: datetime) -> Lock | None:
        if moment not in self._locks:
            try:
                self._locks[moment] = self._driver.sampler.executor.resolve(self.at(moment).make())
            except CannotRun:
                self._locks[moment] = None
        return self._locks[moment]

    def start(self, day: Day, end: datetime, failing: bool) -> datetime:
        """A moment of the earlier day at which the case did what the user says that it did."""
        moments: list[datetime] = []
        for moment in day.moments:
            if moment < end and self.lock(moment) not in [None, *map(self.lock, [*moments, end])]:
                moments.append(moment)
                self._driver.try_once(candidate := self.at(moment))
                if (self._driver.looks_bad if failing else self._driver.passed)(candidate):
                    return moment
        return [*moments, *day.moments][0]

    def changes(self, start: datetime, end: datetime) -> list[datetime]:
        """The start, and each later moment that has other packages than the one before."""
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
        if self._driver.oracle.installs:  # each lock would cost a trial
            return moments

        def within(low: int, high: int) -> list[datetime]:
            if self.lock(moments[low]) == self.lock(moments[high]):
                return []
            if high - low == 1:
                return [moments[high]]
            return within(low, middle := (low + high) // 2) + within(middle, high)

        return [start, *within(0, len(moments) - 1)]


def search_dates(driver: Driver, subject: Subject, good: Day, bad: Day) -> Conclusion:
    if good == bad and not good.whole:
        raise UsageError("--good-date and --bad-date are the same. Give two dates.")
    fix = good.end > bad.end and not (good.whole and good.moments[0] < bad.end)
    earlier, end = (bad, good.end) if fix else (good, bad.end)
    timeline = _Timeline(driver, subject)
    recipe = timeline.base.recipe
    if not any([recipe.requirements, recipe.pins, recipe.projects, recipe.worktree, recipe.tools]):
        raise UsageError("the case has no dependencies to search. Name them with --with.")
    driver.expect(USUAL_SEARCHES)
    driver.sampler.start([timeline.at(earlier.moments[0]), timeline.at(end)])
    with driver.sampler.listener.working("finding when the dependencies changed"):
        locks = [timeline.lock(moment) or Lock() for moment in (earlier.moments[0], end)]
        if undated := sorted({name for lock in locks for name in lock.undated}):
            raise UsageError(
                f"the index gives no upload times for {names(undated)}, so dates say nothing about "
                "it. Add an index that has the same files and their times, pin it with --with, or "
                "compare two environments with --good-env and --bad-env."
            )
        start = timeline.start(earlier, end, failing=fix)
        moments = timeline.changes(start, end)
    if not moments[1:] and timeline.lock(start):
        return _alike(driver, timeline.at(end))
    candidates = list(map(timeline.at, moments if moments[1:] else [start, end]))
    boundary = driver.search("dependencies by date", candidates, fix)
    conclusion = Conclusion("dates", "", boundary)
    if not boundary.good or not boundary.bad:
        return conclusion
    ends = [driver.sampler.record(side).environment for side in (boundary.good, boundary.bad)]
    passing, failing = (Lock.parse(end.lock).released() for end in ends if end)
    if driver.oracle.installs:  # a failed install did not come to every package
        failing = passing.plus(failing.pins.values())
    if (blamed := Mixtures(driver, subject, timeline.base, passing, failing).blame()).culprits:
        return replace(conclusion, cause=blamed)
    why = f"The packages that changed then could not be told apart: {names(passing.diff(failing))}."
    return conclusion.noting(why, *(caveat.text for caveat in blamed.caveats))


def _alike(driver: Driver, both: Candidate) -> Conclusion:
    driver.try_once(both)
    driver.stages.append(driver.stage("dependencies by date", [both]))
    if driver.passed(both):
        said = f"passes with them, so the cause is elsewhere. {IF_BROKEN}"
    elif obstacle := driver.sampler.record(both).obstacle:
        said = f"cannot run with them ({obstacle}). {IF_BROKEN}"
    else:
        said = "fails with them. So the cause is older than both dates, or is not a dependency."
    return Conclusion("dates").noting(
        f"The dependencies resolve alike on both dates, and the case {said}"
    )
