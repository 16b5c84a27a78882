"""Searching the moments at which the resolved dependencies changed."""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

from bisector.bisection.candidates import Subject, fixed
from bisector.bisection.driver import Driver
from bisector.bisection.findings import describe, joint, noted
from bisector.bisection.kinds.locks import USUAL_SEARCHES, Mixtures
from bisector.errors import CannotRun, UsageError
from bisector.model import Cell, Finding
from bisector.packages.index import timestamp
from bisector.packages.lock import from_lock, same


def search_dates(driver: Driver, subject: Subject, good: datetime, bad: datetime) -> Finding:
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
    def lock(moment: datetime) -> tuple[str, ...] | None:
        try:
            return executor.resolve(at(moment))
        except CannotRun:
            return None

    executor.announce([base])
    with driver.sampler.listener.working("finding when the dependencies changed"):
        first, last = from_lock(lock(start) or ()).pins, from_lock(lock(end) or ()).pins
        moved = [name for name in {*first, *last} if not same(first.get(name), last.get(name))]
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
        if not base.recipe.requirements and not base.recipe.pins and not base.recipe.projects:
            raise UsageError("the case has no dependencies to search. Name them with --with.")
        finding = Finding("inconclusive", kind="dates")
        return noted(
            finding, "The dependencies resolve alike on both dates, so they are not the cause."
        )
    candidates = [
        fixed(_label(moment), at(moment)) for moment in (kept if kept[1:] else [start, end])
    ]
    searched = driver.search("dependencies by date", candidates[::-1] if fix else candidates, fix)
    finding = describe(searched, "dates", "", fix)
    if not searched.located or not searched.last_good:
        return finding
    ends = [
        driver.sampler.record(c).environment for c in (searched.last_good, searched.suspects[-1])
    ]
    passing, failing = (from_lock(own_lines(end.lock)) for end in ends if end)
    blamed = Mixtures(driver, subject, base, passing, failing).blame("dates")
    if blamed.status != "found":
        return noted(finding, "The packages that changed then could not be told apart.")
    confidence = joint(finding.confidence, blamed.confidence)
    finding = replace(finding, status="found", suspects=(), differences=(), notes=blamed.notes)
    return replace(finding, culprits=blamed.culprits, confidence=confidence)


def own_lines(lock: str) -> list[str]:
    """Without what the recipe builds or borrows, which it will again."""
    return [line for line in lock.splitlines() if "  #" not in line and " @ " not in line]


def _label(cutoff: datetime) -> str:
    last = cutoff - timedelta(seconds=1)
    return timestamp(last)[:19].replace("T", " ").removesuffix(" 23:59:59")
