"""Searches when nobody said which end is the good one."""

from collections.abc import Sequence

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import Boundary
from bisector.bisection.candidates import Candidate
from bisector.bisection.search.step import Status
from bisector.outcomes import signatures_of
from bisector.trials.diagnosis.suites import has_passed


def may_pass_a_failed_test(bisector: Bisector, good: Candidate, bad: Candidate) -> bool:
    """Say whether a test that fails at one candidate may pass at the other.

    Other tests may be red at both. If one of those stopped a suite early, only a search can tell.
    """
    sightings = bisector.oracle.sightings(bisector.record(bad))
    failures = [failure for trial in sightings for failure in signatures_of(trial) if failure.test]
    trials = bisector.record(good).trials
    if any(own[-1].stopped_early for own in (sightings, trials) if own):
        return True
    return any(has_passed(trial, failure) for trial in trials for failure in failures)


def either_way(
    bisector: Bisector, title: str, candidates: Sequence[Candidate], claims: int = 1
) -> Boundary:
    """Search for where the symptom came or, if only the oldest shows it, where it went."""
    oldest, newest = candidates[0], candidates[-1]
    bisector.try_once(oldest, newest)

    def looks_fixed() -> bool:
        only_oldest = bisector.looks_bad(oldest) and not bisector.looks_bad(newest)
        return only_oldest and bisector.passed(newest)

    fix = looks_fixed()
    boundary = bisector.boundary(title, candidates, fix, claims)
    if boundary.status is not Status.NOT_REPRODUCED:
        return boundary
    if looks_fixed() != fix:
        return bisector.boundary(title, candidates, not fix, claims)
    # Single trials do not show which end has the worse value, so the other way is tried too.
    if (
        bisector.oracle.measures
        and (better := bisector.boundary(title, candidates, True, claims)).located
    ):
        return better
    return boundary
