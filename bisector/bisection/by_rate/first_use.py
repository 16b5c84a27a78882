"""Detects a failure that needs an empty cache, such as a crash just after a download.

It shows once for each cache, and so looks like a very rare failure. A candidate that failed with a
new cache, and passed with what that trial left, is given another new one.
"""

from collections.abc import Sequence

from bisector.bisection.by_rate.contradictions import Contradiction
from bisector.bisection.by_rate.proof import NextTrial
from bisector.bisection.evidence import Reading, Taint, Verdict
from bisector.outcomes import Outcome

_TURNS = 4  # of a failure with a new cache, and a pass with a used one


def check_first_use(
    readings: Sequence[Reading], firsts: set[str]
) -> NextTrial | Contradiction | None:
    """Ask for a trial that tests the suspicion, or say that it holds.

    `firsts` has the ids of the trials that were the first in a cache.
    """
    failures = [trial for reading in readings for trial in reading.failures]
    # The first trial in the shared cache may be one of these, but not a second.
    if not firsts or sum(trial.id not in firsts for trial in failures) > 1:
        return None
    for reading in readings:
        own = reading.trusted.judged
        first = [(seen, verdict) for seen, verdict in own if seen.trial.id in firsts]
        later = [verdict for seen, verdict in own if seen.trial.id not in firsts]
        # A download that outlasts the limit is no bug, and goes on in the next trial.
        fails_first = first and all(
            verdict is not Verdict.GOOD and seen.trial.outcome is not Outcome.HANG
            for seen, verdict in first
        )
        if not fails_first or set(later) != {Verdict.GOOD} or reading.record.obstacle:
            continue
        if min(len(first), len(later)) < _TURNS:
            return NextTrial(reading.record, proves=True, new_cache=len(first) <= len(later))
        used = [
            seen
            for each in readings
            for seen, _ in each.judged
            if seen.trial.id not in firsts and seen.trial.cached
        ]
        why = (
            f"{reading.record.label} fails with an empty cache, and passes with what that trial "
            "left there. The trials with a used cache were dropped, and each got an empty one."
        )
        return Contradiction(used, why, Taint.SHARED_CACHE)
    return None
