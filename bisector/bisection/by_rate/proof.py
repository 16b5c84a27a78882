"""The closing proof runs fresh trials of both sides, in turn, alone and with nothing shared.

A machine that fails for a while makes every environment fail. It cannot make one side fail twice
and the other pass after each, unless it happens to do so twice. Each side also runs in an odd and
in an even position, since a case that trips over what its last run left fails every second time.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bisector.bisection.evidence import Reading, Record, Verdict
from bisector.bisection.search.step import Estimate, Status
from bisector.outcomes import Outcome

PATIENCE = 5  # with a side of the proof that gives no evidence
_TURNS = 2  # of a failure, then a pass
_PERIODS = (2, 3)  # of the cycles of runs that are ruled out
_FRESH_PASSES = 3  # before a failure is called absent
_RETRIES = 3  # of a candidate that failed differently
_SURE = 0.9
_LUCK = 0.05  # how often a flaky bad side may slip through as the good one


@dataclass(frozen=True)
class NextTrial:
    record: Record
    full: bool = False  # it may run to the case's whole limit
    proves: bool = False  # so its build must be a clean one, and its cache its own
    new_cache: bool = False  # even its own earlier trials have left nothing there


def passes_needed(failure_rate: float, luck: float = _LUCK) -> int:
    """Return how many passes make it unlikely that a failure of this rate was missed."""
    return 1 if failure_rate >= 1 else math.ceil(math.log(luck) / math.log(1 - failure_rate))


def closing_trial(
    size: int, readings: Mapping[int, Reading], estimate: Estimate, needs_proof: bool, position: int
) -> NextTrial | None:
    """Return the trial that a search must still see before it gives its answer.

    `position` is that of the next trial, among all that this run takes.
    """
    ordered = [readings[index] for index in sorted(readings)]
    if estimate.status in (Status.FOUND, Status.RANGE):
        assert estimate.last_good is not None
        *inside, edge = estimate.every_suspect
        # The gaps come first, since one that closes moves the boundary.
        retry = _retry([readings[index] for index in inside if index in readings], ordered)
        if retry or not needs_proof:
            return retry
        return _alternate(readings[estimate.last_good], readings[edge], position)
    if estimate.status is Status.ALWAYS_BAD:
        failing = [reading for reading in ordered if reading.failures]
        for end in failing[-1], failing[0]:
            if not end.trusted.failures:
                return NextTrial(end.record, full=True, proves=True)
        if not any(reading.trusted.confirmed for reading in failing):
            return NextTrial(failing[0].record, full=True, proves=True)
    elif estimate.status is Status.NOT_REPRODUCED:
        end = next(reading for reading in reversed(ordered) if reading.passes)
        if end.trusted.passes < min(_FRESH_PASSES, end.passes):
            return NextTrial(end.record, proves=True)
    return _retry([readings[end] for end in (0, size - 1) if end in readings], ordered)


def repeat_in_turn(
    readings: Mapping[int, Reading], probe: int, sure: float, position: int
) -> NextTrial | None:
    """Make the search's repeat of a side of a steady boundary count as part of the proof."""
    good = max((index for index, reading in readings.items() if reading.passes), default=None)
    bad = min((index for index, reading in readings.items() if reading.failures), default=None)
    if good is None or bad is None or bad != good + 1 or probe not in (good, bad):
        return None
    if readings[good].is_exhausted(PATIENCE) or readings[bad].is_exhausted(PATIENCE):
        return None
    due = _alternate(readings[good], readings[bad], position)
    # A full trial may be a long wait, and is wasted if the boundary then moves.
    too_early = due and due.full and (sure < _SURE or probe != bad)
    return None if too_early else due


def _retry(gaps: Sequence[Reading], every: Sequence[Reading]) -> NextTrial | None:
    """Try again what failed differently. That may have been chance, and costs the exact answer."""
    passes = [
        (seen.order, reading)
        for reading in every
        for seen, verdict in reading.trusted.judged
        if verdict is Verdict.GOOD
    ]
    for gap in gaps:
        if gap.runs or not gap.others or gap.record.obstacle:
            continue
        tries = [seen.order for seen, verdict in gap.trusted.judged if verdict is Verdict.SKIP]
        if not tries:
            return NextTrial(gap.record, full=True, proves=True)
        if gap.others[-1].untested or gap.others[-1].outcome is Outcome.HANG:
            continue
        # A pass elsewhere between two of its tries shows that the machine was healthy.
        healthy = [order for order, _ in passes if order > tries[0]]
        if passes and not healthy and len(tries) < PATIENCE:
            _, latest = max(passes, key=lambda each: each[0])
            if not latest.is_exhausted(PATIENCE):
                return NextTrial(latest.record)
        if len(tries) < _RETRIES or (healthy and tries[-1] < min(healthy)):
            return NextTrial(gap.record, full=True, proves=True)
    return None


def _alternate(good: Reading, bad: Reading, position: int) -> NextTrial | None:
    """Ask for trials until the bad side has failed and the good side then passed, twice over."""
    for side in (good, bad):
        if side.record.environment and side.record.environment.kept_tree:
            return NextTrial(side.record, proves=True)
    passing, failing = good.trusted, bad.trusted
    events: list[tuple[int, Verdict]]
    events = [(seen.order, verdict) for seen, verdict in passing.judged if verdict is Verdict.GOOD]
    events += [(seen.order, verdict) for seen, verdict in failing.judged if verdict.is_bad]
    turns, just_failed, confirmed, passed_since_confirmed = 0, False, False, False
    for _, verdict in sorted(events, key=lambda event: event[0]):
        confirmed = confirmed or verdict is Verdict.BAD
        if verdict is Verdict.GOOD:
            turns += just_failed
            passed_since_confirmed = confirmed
        just_failed = verdict is not Verdict.GOOD
    here, other = position % 2, (position + 1) % 2
    at_good, at_bad = _phases(passing, 2), _phases(failing, 2)
    if turns < _TURNS or not passed_since_confirmed:
        last_turn = turns + 1 >= _TURNS
        needs_failure = turns + just_failed < _TURNS or not confirmed
        if not needs_failure or (just_failed and not last_turn):
            return NextTrial(good.record, proves=True)
        if at_bad[here] and not at_bad[other] and not just_failed:
            return NextTrial(good.record, proves=True)
        # The full trial comes last, when the short ones have had their chance to disagree.
        return NextTrial(bad.record, full=last_turn and not failing.confirmed, proves=True)
    if not at_bad[here]:
        return NextTrial(bad.record, proves=True)
    too_few = passing.passes < passes_needed(len(bad.failures) / bad.runs)
    if too_few or not all(at_good) or not at_bad[other]:
        return NextTrial(good.record, proves=True)
    return _in_one_phase(passing, failing, position)


def _in_one_phase(good: Reading, bad: Reading, position: int) -> NextTrial | None:
    """Ask for trials until the sides have differed at the same point of each short cycle of runs.

    Until then, a failure in every second or third run explains all that was seen.
    """
    for period in _PERIODS:
        passed = {s.position % period for s, verdict in good.judged if verdict is Verdict.GOOD}
        failed = {s.position % period for s, verdict in bad.judged if verdict.is_bad}
        if not passed & failed:
            at_good, at_bad = (_phases(side, period)[position % period] for side in (good, bad))
            return NextTrial(bad.record if at_bad < at_good else good.record, proves=True)
    return None


def _phases(reading: Reading, period: int) -> list[int]:
    """Count the trials that gave evidence, by their position within a cycle of this length."""
    counts = [0] * period
    for seen, verdict in reading.judged:
        if verdict is Verdict.GOOD or verdict.is_bad:
            counts[seen.position % period] += 1
    return counts
