"""Searches for the cause of one failure by itself, assuming nothing about how causes combine.

It keeps an environment in which the test passes and one in which it does not, and brings the two
together. Any failure of the test counts, and so does one that keeps it from running.
"""

from bisector.packages.lock import Lock
from bisector.upgrading.bench import Attempt
from bisector.upgrading.holds import Hold
from bisector.upgrading.probing import Prober, hold_for, leader
from bisector.upgrading.regressions import Regression, Verdict
from bisector.upgrading.space import versions_of
from bisector.upgrading.suspects import Suspects


def hold_alone(prober: Prober, low: Lock, failing: Attempt, regression: Regression) -> Hold | None:
    """Return the hold, or None if the two sides differ in no package's version."""
    weights = prober.weights(regression, failing, prober.axes(low, failing.lock))
    seen = {failing}
    while True:
        sides = [versions_of(low)], [versions_of(failing.lock)]
        suspects = Suspects(prober.axes(low, failing.lock), weights, *sides)
        if not len(suspects):
            return None
        attempt = prober.splitting([suspects], low, failing.lock, lambda each: each not in seen)
        if not attempt:
            break
        seen.add(attempt)
        prober.judge(attempt, [regression])
        if (verdict := regression.verdict(attempt)) is Verdict.GOOD:
            low = attempt.lock
        elif verdict is Verdict.BAD or not attempt.obstacle:
            failing = attempt
    hold = hold_for(leader(suspects, failing), regression)
    hold.may_be_needless = True  # it was found among older versions of the other packages
    return hold
