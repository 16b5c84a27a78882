"""Searching the moments at which the resolved dependencies changed."""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

from bisector.bisection.boundary import names
from bisector.bisection.candidates import Subject, fixed
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.driver import Driver
from bisector.bisection.kinds.locks import USUAL_SEARCHES, Mixtures
from bisector.errors import CannotRun, UsageError
from bisector.model import Cell
from bisector.packages.index import timestamp
from bisector.packages.lock import Lock


def search_dates(driver: Driver, subject: Subject, good: datetime, bad: datetime) -> Conclusion:
    if good == bad:
        raise UsageError("--good-date and --bad-date are the same. Give two dates.")
    base, fix = subject.cell(), good > bad
    start, end = sorted([good, bad])
    executor = driver.sampler.executor
    driver.expect(USUAL_SEARCHES)

    def at(moment: datetime) -> Cell:
        recipe = replace(base.recipe, deps="date", cutoff=timestamp(moment))
        return replace(base, recipe=recipe, packages={**base.packages, "as of": _label(moment)})

    @cache
    def lock(moment: datetime) -> Lock | None:
        try:
            return executor.resolve(at(moment))
        except CannotRun:
            return None

    executor.announce([base])
    with driver.sampler.listener.working("finding when the dependencies changed"):
        if undated := sorted(
            {name for day in (start, end) for name in (lock(day) or Lock()).undated}
        ):
            raise UsageError(
                f"the index gives no upload times for {names(undated)}, so dates say nothing about "
                "it. Add an index that has the same files and their times, pin it with --with, or "
                "compare two environments with --good-env and --bad-env."
            )
        moved = (lock(start) or Lock()).diff(lock(end) or Lock())
        # After a release's first uploads, so that its sdist is not taken before its wheels come.
        uploads = {
            cutoff
            for name in moved
            for release in subject.listings.releases(name, base.recipe.indexes)
            if (cutoff := release.cutoff)
            and start < cutoff < end
            and not release.version.is_prerelease
        }
        moments = [start, *sorted(uploads), end]

        def changes(low: int, high: int) -> list[datetime]:
            if lock(moments[low]) == lock(moments[high]):
                return []
            if high - low == 1:
                return [moments[high]]
            return changes(low, middle := (low + high) // 2) + changes(middle, high)

        kept = [start, *changes(0, len(moments) - 1)]
    if len(kept) < 2 and lock(start) is not None:
        recipe = base.recipe
        if not (
            recipe.requirements or recipe.pins or recipe.projects or recipe.worktree or recipe.tools
        ):
            raise UsageError("the case has no dependencies to search. Name them with --with.")
        return Conclusion("dates").noting(
            "The dependencies resolve alike on both dates, so they are not the cause."
        )
    candidates = [
        fixed(_label(moment), at(moment)) for moment in (kept if kept[1:] else [start, end])
    ]
    boundary = driver.search("dependencies by date", candidates, fix)
    conclusion = Conclusion("dates", "", boundary)
    if not boundary.good or not boundary.bad:
        return conclusion
    ends = [driver.sampler.record(side).environment for side in (boundary.good, boundary.bad)]
    passing, failing = (Lock.parse(end.lock).released() for end in ends if end)
    if (blamed := Mixtures(driver, subject, base, passing, failing).blame()).culprits:
        return replace(conclusion, cause=blamed)
    why = f"The packages that changed then could not be told apart: {names(passing.diff(failing))}."
    return conclusion.noting(why, *(caveat.text for caveat in blamed.caveats))


def _label(cutoff: datetime) -> str:
    last = cutoff - timedelta(seconds=1)
    return timestamp(last)[:19].replace("T", " ").removesuffix(" 23:59:59")
