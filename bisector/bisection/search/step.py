"""Choose the next candidate to try, and say when the evidence is enough.

The search keeps no state: `next_step` is a pure function of the tallies. A caller may retract an
observation, replay stored ones, or look ahead with imagined ones.
"""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import count, groupby, pairwise

from bisector.bisection.search.posterior import Counts, Posterior

# What a build may count for, in trials. Beyond this, repeats only put off a build that must come.
_DEAREST_BUILD = 2.0

# A few early failures at the good end look like "always bad" even when the rate steps up later,
# and that answer ends the hunt. So it is allowed only this share of the usual error rate.
_ALWAYS_BAD_SHARE = 0.1

# New candidates are drawn from this many equal slices of the posterior.
_SLICES = 16

# A probe that tells less than this share of the error rate would not settle anything in
# thousands of trials. That happens when the only telling candidates can no longer be tried.
_FUTILE = 1e-4


class Status(StrEnum):
    FOUND = "found"
    RANGE = "range"
    NOT_REPRODUCED = "not_reproduced"
    ALWAYS_BAD = "always_bad"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Tally:
    """The evidence at one candidate. A skipped one cannot be probed, but its counts still hold."""

    passes: int = 0
    failures: int = 0
    skipped: bool = False


@dataclass(frozen=True)
class Estimate:
    """Holds what the search concludes, with candidates given by index."""

    status: Status
    last_good: int | None = None
    first_bad: int | None = None
    """None unless found."""
    suspects: tuple[int, ...] = ()
    """For a range, every candidate that could be first. If inconclusive, the shortest credible
    run; empty when the evidence points to no boundary at all."""
    confidence: float = 0.0
    failure_rate: float | None = None
    """The share of trials that failed on the bad side."""
    background_rate: float | None = None
    """The share of trials that failed on the good side."""
    ruled_out_rate: float | None = None
    """If not reproduced: a failure this frequent at the bad end would have shown."""
    likeliest: int | None = None
    """While the search goes on: the first bad candidate that `confidence` is that of."""

    @property
    def every_suspect(self) -> tuple[int, ...]:
        return self.suspects if self.first_bad is None else (self.first_bad,)


@dataclass(frozen=True)
class NextProbe:
    """Holds the next candidate to try and the best guess so far, or None and the final answer."""

    probe: int | None
    answer: Estimate


def next_step(
    size: int,
    tallies: Mapping[int, Tally],
    *,
    confidence: float = 0.99,
    rarest: float = 0.1,
    built: Collection[int] = (),
    build_cost: float = 0.25,
    prior: Sequence[float] = (),
) -> NextProbe:
    """Say what to do next among candidates 0 (supposedly good) to `size - 1` (supposedly bad).

    `rarest` is the failure rate to rule out before giving up on a failure that has never shown.
    A candidate that is neither in `built` nor has a tally takes `build_cost` trials' time more.
    `prior` weighs each candidate as the first bad one. It steers probes and enters no answer.
    """
    _check_arguments(size, tallies, confidence, rarest)
    evidence = _Evidence(size, tallies)
    probe = _unchecked_end(evidence)
    if probe is None and not evidence.failures:
        if answer := _not_reproduced(evidence, confidence, rarest):
            return NextProbe(None, answer)
        probe = _reproducing_probe(evidence)
    if evidence.low >= evidence.high:
        return NextProbe(probe, Estimate(Status.INCONCLUSIVE))

    posterior = Posterior(evidence.low, evidence.high, evidence.observed)
    if probe is None and evidence.failures:
        if step := _conclude(evidence, posterior, confidence):
            if step.probe is None:
                return step
            probe = step.probe
        else:
            futile, cost = _FUTILE * (1 - confidence), min(build_cost, _DEAREST_BUILD)
            guide = prior and Posterior(evidence.low, evidence.high, evidence.observed, prior)
            if guide and guide.mass(guide.leader(), guide.leader()) < confidence:
                probe = _best_probe(evidence, guide, built, cost, futile)
            if probe is None:
                probe = _best_probe(evidence, posterior, built, cost, futile)

    suspects = posterior.credible(confidence)
    guess = _answer(Status.INCONCLUSIVE, suspects, evidence, posterior)
    if probe is None:
        return NextProbe(None, guess)
    leader = posterior.leader()
    return NextProbe(
        probe, replace(guess, confidence=posterior.mass(leader, leader), likeliest=leader)
    )


def spread(
    size: int, tallies: Mapping[int, Tally], many: int, prior: Sequence[float] = ()
) -> list[int]:
    """Return new candidates to try at once, which cut the suspects into equally likely parts."""
    evidence = _Evidence(size, tallies)
    posterior = Posterior(evidence.low, evidence.high, evidence.observed, prior)
    good = max(filter(evidence.passed, evidence.observed), default=size)
    bad = min(filter(evidence.failed, evidence.observed), default=0)
    if good >= bad:
        return []
    below, inside = posterior.mass(0, good), posterior.mass(good + 1, bad)
    shares = ((below + inside * (n + 1) / (many + 1)) / posterior.boundary for n in range(many))
    cuts = {min(posterior.quantile(share), bad - 1) for share in shares}
    return sorted(index for index in cuts if index > good and index not in tallies)


def _check_arguments(
    size: int, tallies: Mapping[int, Tally], confidence: float, rarest: float
) -> None:
    if size < 2:
        raise ValueError(f"a search needs at least two candidates, not {size}")
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie strictly between 0 and 1, not {confidence}")
    if not 0 < rarest <= 1:
        raise ValueError(f"rarest must be above 0 and at most 1, not {rarest}")
    for index, tally in tallies.items():
        if not 0 <= index < size or tally.passes < 0 or tally.failures < 0:
            raise ValueError(f"impossible among {size} candidates: {tally} at {index}")


class _Evidence:
    """Arranges the tallies for the questions that the search asks."""

    def __init__(self, size: int, tallies: Mapping[int, Tally]) -> None:
        self.size = size
        self.tallies = tallies
        self.observed = {
            index: Counts(tally.passes, tally.failures)
            for index, tally in sorted(tallies.items())
            if tally.passes or tally.failures
        }
        self.skipped = {index for index, tally in tallies.items() if tally.skipped}
        self.untestable = self.skipped - self.observed.keys()
        self.failures = sum(counts.failures for counts in self.observed.values())
        # The ends are the outermost candidates that have given evidence, or still may.
        self.low = next((i for i in range(size) if i not in self.untestable), size)
        self.high = next((i for i in reversed(range(size)) if i not in self.untestable), -1)

    def passed(self, index: int) -> bool:
        return index in self.observed and self.observed[index].passes > 0

    def failed(self, index: int) -> bool:
        return index in self.observed and self.observed[index].failures > 0

    def failure_share(self, indexes: range) -> float | None:
        inside = [counts for index, counts in self.observed.items() if index in indexes]
        return sum(counts.failures for counts in inside) / sum(map(sum, inside)) if inside else None


def _unchecked_end(evidence: _Evidence) -> int | None:
    """Try each end once, good first. Leave an untestable end in doubling strides."""
    strides = [2**power - 1 for power in range(evidence.size.bit_length())]
    for end, direction, outermost in (0, 1, evidence.low), (evidence.size - 1, -1, evidence.high):
        path = (end + direction * stride for stride in strides)
        index = next((i for i in path if i not in evidence.untestable), outermost)
        if evidence.low <= index <= evidence.high and index not in evidence.observed:
            return index
    return None


def _not_reproduced(evidence: _Evidence, confidence: float, rarest: float) -> Estimate | None:
    """Give up, if enough trials have passed at the bad end. None has failed anywhere."""
    if not evidence.observed:
        return None
    if evidence.high == 0:
        # Only the good end can run, and no number of passes there rules anything out.
        return Estimate(Status.INCONCLUSIVE)
    if evidence.high not in evidence.observed:
        return None
    end = _reproducing_probe(evidence) or evidence.high
    passes = sum(counts.passes for index, counts in evidence.observed.items() if index >= end)
    missed = (1 - rarest) ** passes
    if missed > 1 - confidence:
        return None
    rate = 1 - math.pow(1 - confidence, 1 / passes)
    return Estimate(Status.NOT_REPRODUCED, confidence=1 - missed, ruled_out_rate=rate)


def _reproducing_probe(evidence: _Evidence) -> int | None:
    """Go where a failure is likeliest to show: the last candidate that can be tried."""
    top = max(evidence.observed, default=evidence.high)
    untried = [i for i in range(top + 1, evidence.high + 1) if i not in evidence.skipped]
    if untried:
        # The bad end is untestable. Find the edge of that run by halving, then check its inside.
        nearest = [index for offset, index in enumerate(untried) if index == untried[0] + offset]
        return nearest[len(nearest) // 2]
    return next((i for i in range(top, 0, -1) if i not in evidence.skipped), None)


def _conclude(evidence: _Evidence, posterior: Posterior, confidence: float) -> NextProbe | None:
    """Answer once one explanation is likely enough, or ask for the trial that must show it."""
    if posterior.swapped >= confidence:
        middle = (evidence.low + evidence.high + 1) // 2
        answer = Estimate(
            Status.INCONCLUSIVE,
            confidence=min(1.0, posterior.swapped),
            failure_rate=evidence.failure_share(range(middle, evidence.size)),
            background_rate=evidence.failure_share(range(middle)),
        )
        return NextProbe(None, answer)
    # A boundary with only failures below it, none of which can be tried again, looks like none.
    inner = range(evidence.low, evidence.high)
    first = next((i for i in inner if i not in evidence.skipped or evidence.passed(i)), inner.stop)
    unchanged = min(1.0, posterior.no_change + posterior.mass(evidence.low + 1, first))
    rising = 1 - unchanged - posterior.swapped
    if unchanged >= confidence and rising <= _ALWAYS_BAD_SHARE * (1 - confidence):
        share = evidence.failure_share(range(evidence.size))
        answer = Estimate(Status.ALWAYS_BAD, confidence=unchanged, failure_rate=share)
        unseen = [i for i in (evidence.low, max(evidence.observed)) if not evidence.failed(i)]
    else:
        suspects = _leading_suspects(evidence, posterior, confidence)
        if posterior.mass(suspects[0], suspects[-1]) < confidence:
            return None
        status = Status.FOUND if len(suspects) == 1 else Status.RANGE
        answer = _answer(status, suspects, evidence, posterior)
        unseen = [] if evidence.passed(suspects[0] - 1) else [suspects[0] - 1]
        if not evidence.failed(suspects[-1]):
            unseen.append(suspects[-1])
    if evidence.skipped.intersection(unseen):
        return None
    return NextProbe(unseen[0] if unseen else None, answer)


def _leading_suspects(evidence: _Evidence, posterior: Posterior, confidence: float) -> range:
    """Take the median boundary, with those that skipped candidates keep us from telling apart."""
    good = bad = posterior.quantile(0.5)
    good -= 1
    while good in evidence.skipped and good > evidence.low:
        good -= 1
    while bad in evidence.skipped and bad < evidence.high:
        bad += 1
    # Trials made before a candidate was skipped may still narrow the gap.
    wanted = confidence * posterior.mass(good + 1, bad)
    inside = [index for index in evidence.observed if good < index < bad]
    for index in reversed(inside):
        if evidence.failed(index) and posterior.mass(good + 1, index) >= wanted:
            bad = index
    for index in inside:
        if index < bad and evidence.passed(index) and posterior.mass(index + 1, bad) >= wanted:
            good = index
    return range(good + 1, bad + 1)


def _answer(status: Status, suspects: range, evidence: _Evidence, posterior: Posterior) -> Estimate:
    found = status is Status.FOUND
    good = (i for i in reversed(evidence.observed) if i < suspects[0] and evidence.passed(i))
    return Estimate(
        status,
        last_good=next(good, None),
        first_bad=suspects[0] if found else None,
        suspects=() if found else tuple(suspects),
        confidence=posterior.mass(suspects[0], suspects[-1]),
        failure_rate=evidence.failure_share(range(suspects[-1], evidence.size)),
        background_rate=evidence.failure_share(range(suspects[0])),
    )


def _best_probe(
    evidence: _Evidence, posterior: Posterior, built: Collection[int], cost: float, futile: float
) -> int | None:
    """Pick the candidate that is expected to tell the most for its cost."""
    ready = {*built, *evidence.tallies}
    known = sorted(evidence.skipped | evidence.observed.keys())
    runs = _untestable_runs(evidence, known)
    options = {evidence.low, evidence.high, *ready, *_new_options(posterior, known, runs)}
    leader = posterior.leader()
    tied = next(gap for gap in count(1) if leader - gap not in evidence.untestable)
    best, best_value = None, 0.0
    for index in sorted(options - evidence.skipped):
        if not evidence.low <= index <= evidence.high:
            continue
        worth = posterior.worth(index, tied)
        if posterior.is_weighted and index not in evidence.observed:
            # Both sides of the boundary must be built in the end, so a likely side saves a probe.
            worth *= 1 + posterior.mass(index, min(index + 1, evidence.high))
        value = worth / (1 if index in ready else 1 + cost)
        if runs and index not in evidence.observed:
            value *= _chance_testable(index, known, runs)
        if worth > futile and value > best_value:
            best, best_value = index, value
    return best


def _new_options(posterior: Posterior, known: list[int], runs: Mapping[int, int]) -> Iterator[int]:
    for part in range(1, _SLICES):
        index = posterior.quantile(part / _SLICES)
        yield from (index - 1, index)
    for left, right in pairwise(known):
        yield (left + right) // 2
        if left in runs or right in runs:
            yield from (left + (right - left) // 4, right - (right - left) // 4)


def _untestable_runs(evidence: _Evidence, known: list[int]) -> dict[int, int]:
    """Return, for each untestable candidate, the length of the untestable run that it is in."""
    lengths: dict[int, int] = {}
    for untestable, group in groupby(known, key=evidence.untestable.__contains__):
        if untestable:
            run = list(group)
            lengths |= dict.fromkeys(run, len(run))
    return lengths


def _chance_testable(index: int, known: list[int], runs: Mapping[int, int]) -> float:
    """Guess from the nearest tried candidates: whatever broke one tends to break its neighbours.

    Each further skip doubles the distance at which a run is trusted to have ended.
    """
    position = bisect_left(known, index)
    chance = 1.0
    for neighbour in known[max(0, position - 1) : position + 1]:
        if neighbour in runs:
            distance = abs(index - neighbour)
            chance *= distance / (distance + 2 ** min(runs[neighbour], 8))
    # The floor keeps the inside of a gap, which has to be tried, ahead of needless repeats.
    return 0.02 + 0.98 * chance
