"""The closing proof: fresh trials of both sides, in turn, alone and from clean builds. No I/O.

A machine that fails for a while makes every environment fail. It cannot make one side fail twice
and the other pass after each, unless it happens to do so twice.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bisector.bisection.evidence import Reading, Record, Verdict
from bisector.bisection.search.step import Estimate, Status
from bisector.findings import Proof, ProofSide
from bisector.model import Outcome

_TURNS = 2  # of a failure, then a pass
_FRESH_PASSES = 3  # before a failure is called absent
_RETRIES, _PATIENCE = 3, 5  # of a candidate that fails in another way
_SURE = 0.9
_LUCK = 0.05  # how often a flaky bad side may slip through as the good one


@dataclass(frozen=True)
class Due:
    """The next trial to take."""

    record: Record
    full: bool = False
    proves: bool = False  # so its build must be a clean one


def closing_trial(size: int, readings: Mapping[int, Reading], estimate: Estimate) -> Due | None:
    """What a search that has its answer must still see before giving it."""
    ordered = [readings[index] for index in sorted(readings)]
    passing = [reading for reading in ordered if reading.passes]
    failing = [reading for reading in ordered if reading.failures]
    due, gaps = None, [readings[end] for end in (0, size - 1) if end in readings]
    if estimate.status in (Status.FOUND, Status.RANGE):
        assert estimate.last_good is not None
        *inside, edge = estimate.every_suspect
        good, gaps = readings[estimate.last_good], [readings[i] for i in inside if i in readings]
        # First, since a gap that closes moves the boundary.
        due = _retry(gaps, ordered) or _alternate(good, readings[edge])
    elif estimate.status is Status.ALWAYS_BAD:
        ends = [end for end in (failing[-1], failing[0]) if not end.trusted.failures]
        ends = ends or [end for end in failing[:1] if not any(r.trusted.confirmed for r in failing)]
        due = next((Due(end.record, True, True) for end in ends), None)
    elif estimate.status is Status.NOT_REPRODUCED:
        end = passing[-1]
        due = (
            Due(end.record, False, True)
            if end.trusted.passes < min(_FRESH_PASSES, end.passes)
            else None
        )
    return due or _retry(gaps, ordered)


def repeat_in_turn(readings: Mapping[int, Reading], probe: int, sure: float) -> Due | None:
    """The search wants to repeat a side of a steady boundary. In turn, that serves as proof too."""
    good = max((index for index, reading in readings.items() if reading.passes), default=None)
    bad = min((index for index, reading in readings.items() if reading.failures), default=None)
    if good is None or bad is None or bad != good + 1 or probe not in (good, bad):
        return None
    due = _alternate(readings[good], readings[bad])
    # A full trial may be a long wait, and is wasted if the boundary then moves.
    early = due and due.full and (sure < _SURE or probe != bad)
    return None if early or is_spent(readings[good]) or is_spent(readings[bad]) else due


def is_spent(side: Reading) -> bool:
    """Whether more trials of it would only be more of the same."""
    last = [verdict for _, verdict in side.judged[-_PATIENCE - 4 * side.runs :]]
    return bool(side.record.obstacle) or (
        len(last) >= _PATIENCE + 4 * side.runs
        and not any(v is Verdict.GOOD or v.is_bad for v in last)
    )


def _retry(gaps: Sequence[Reading], every: Sequence[Reading]) -> Due | None:
    """Another failure may have been chance, or an outage, and would cost the exact answer."""
    passes = [
        (seen.order, r)
        for r in every
        for seen, verdict in r.trusted.judged
        if verdict is Verdict.GOOD
    ]
    for gap in gaps:
        if gap.runs or not gap.others or gap.record.obstacle:
            continue
        tries = [seen.order for seen, verdict in gap.trusted.judged if verdict is Verdict.SKIP]
        if not tries:
            return Due(gap.record, True, True)
        if gap.others[-1].untested or gap.others[-1].outcome is Outcome.HANG:
            continue
        healthy = [order for order, _ in passes if order > tries[0]]
        if passes and not healthy and len(tries) < _PATIENCE:
            witness = max(passes, key=lambda each: each[0])[1]
            if not is_spent(witness):
                return Due(witness.record)
        if len(tries) < _RETRIES or (healthy and tries[-1] < min(healthy)):
            return Due(gap.record, True, True)
    return None


def _alternate(good: Reading, bad: Reading) -> Due | None:
    for side in (good, bad):
        if side.record.environment and side.record.environment.kept_tree:
            return Due(side.record, proves=True)
    passing, failing = good.trusted, bad.trusted
    events: list[tuple[int, Verdict]]
    events = [(seen.order, verdict) for seen, verdict in passing.judged if verdict is Verdict.GOOD]
    events += [(seen.order, verdict) for seen, verdict in failing.judged if verdict.is_bad]
    turns, failed, confirmed, closed = 0, False, False, False
    for _, verdict in sorted(events, key=lambda event: event[0]):
        confirmed = confirmed or verdict is Verdict.BAD
        if verdict is Verdict.GOOD:
            turns, closed = turns + failed, confirmed
        failed = verdict is not Verdict.GOOD
    if turns < _TURNS or not closed:
        # The full trial comes last, when the cheap ones have had their chance to disagree.
        due = turns + failed < _TURNS or not confirmed
        if not due or (failed and turns + 1 < _TURNS):
            return Due(good.record, proves=True)
        return Due(bad.record, not bad.trusted.confirmed and turns + 1 >= _TURNS, proves=True)
    rate = len(bad.failures) / bad.runs
    needed = 0 if rate == 1 else math.log(_LUCK) / math.log(1 - rate)
    return Due(good.record, proves=True) if passing.passes < needed else None


def proof_of(good: Reading | None, bad: Reading, differs: Sequence[str]) -> Proof:
    def side(reading: Reading) -> ProofSide:
        fresh, environment = reading.trusted, reading.record.environment
        assert environment
        return ProofSide(
            f"locks/{environment.key}.txt", fresh.runs, len(fresh.failures), reading.record.label
        )

    return Proof(side(good) if good else None, side(bad), tuple(differs))
