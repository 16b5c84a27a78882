"""Detects trials that later trials contradict by more than chance would explain.

The search takes trials to be independent draws at a steady rate. These are the usual ways in
which they are not.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from bisector.bisection.caches import CACHES_SEPARATED
from bisector.bisection.evidence import Observation, Reading, Record, Taint, Verdict
from bisector.results.compare import fisher
from bisector.text import count

_SUSPICIOUS, _BEYOND_CHANCE = 0.02, 0.001
_SUSPICIOUS_IF_UNANIMOUS = 0.1
_SKIPS_IN_A_ROW = 4
_CACHE_REPEATS = 4
_ENDS = {
    Verdict.GOOD: "passed",
    Verdict.BAD: "failed",
    Verdict.LIKELY_BAD: "failed",
    Verdict.SKIP: "failed differently",
}
Event = tuple[Observation, Verdict, Reading]


@dataclass(frozen=True)
class Contradiction:
    dropped: Sequence[Observation]
    why: str
    taint: Taint | None = None  # take no more trials that have it


def find_contradiction(readings: Sequence[Reading]) -> Contradiction | None:
    events = _events(readings)
    fresh = [event for event in events if Taint.EARLIER_RUN not in event[0].taints]
    return (
        _tainted(Taint.EARLIER_RUN, events)
        or _tainted(Taint.KEPT_TREE, fresh)
        or _shared_cache(fresh)
        or _crowding(fresh)
        or _outage(fresh)
        or _vanished(fresh)
    )


def _events(readings: Sequence[Reading]) -> list[Event]:
    events = [(seen, v, r) for r in readings for seen, v in r.judged if v is not Verdict.UNDECIDED]
    return sorted(events, key=lambda event: event[0].order)


def _tally(
    events: Sequence[Event], chosen: Callable[[Observation], bool] = lambda seen: True
) -> dict[Record, list[int]]:
    """Count each record's passes, and then its trials that did not pass."""
    tally: dict[Record, list[int]] = {}
    for seen, verdict, reading in events:
        if chosen(seen):
            counts = tally.setdefault(reading.record, [0, 0])
            if verdict is Verdict.GOOD:
                counts[0] += 1
            else:
                counts[1] += 1
    return tally


def _is_steady(*tallies: dict[Record, list[int]]) -> bool:
    return not any(all(counts) for tally in tallies for counts in tally.values())


def _tainted(taint: Taint, events: Sequence[Event]) -> Contradiction | None:
    tainted = _tally(events, lambda seen: taint in seen.taints)
    rest = _tally(events, lambda seen: taint not in seen.taints) if tainted else {}
    steady = _is_steady(tainted, rest)
    for record in filter(rest.__contains__, tainted):
        (passed, failed), (passes, fails) = tainted[record], rest[record]
        before, now = passed + failed, passes + fails
        chance = min(fisher(failed, before, fails, now), fisher(fails, now, failed, before))
        # Tainted trials that all agree lend much weight to a stray fresh one that agrees with them.
        least = _SUSPICIOUS / 2 if passed and failed else _SUSPICIOUS_IF_UNANIMOUS
        if chance < least or (steady and bool(passed) != bool(passes)):
            did, does = (
                ("failed", "passes") if failed / before > fails / now else ("passed", "fails")
            )
            why = {
                Taint.EARLIER_RUN: (
                    f"{record.label} {did} in an earlier run and {does} now, so something outside "
                    "the case's files has changed. The trials of earlier runs were dropped."
                ),
                Taint.KEPT_TREE: (
                    f"{record.label} {did} when built in a tree that other commits had used, "
                    f"and {does} when built in a clean one. Those trials were dropped, and every "
                    "later build was clean."
                ),
            }[taint]
            return Contradiction(
                [seen for seen, _, _ in events if taint in seen.taints], why, taint
            )
    return None


@dataclass(frozen=True)
class _CacheDifference:
    """Describes a candidate that ended in some way with the shared cache, and less so without."""

    record: Record
    shared: Counter[str]
    own: Counter[str]
    is_beyond_chance: bool


def _cache_differences(events: Sequence[Event]) -> Iterator[_CacheDifference]:
    shared: dict[Record, Counter[str]] = defaultdict(Counter)
    own: dict[Record, Counter[str]] = defaultdict(Counter)
    for seen, verdict, reading in events:
        ends = shared if Taint.SHARED_CACHE in seen.taints else own
        ends[reading.record][_ENDS[verdict]] += 1
    steady_alone, steady_shared = (
        all(len(ends) == 1 for ends in tally.values()) for tally in (own, shared)
    )
    # A flaky failure makes any two trials differ, so one difference is not enough.
    repeats = _CACHE_REPEATS if steady_shared else 2 * _CACHE_REPEATS
    for record in filter(own.__contains__, shared):
        before, now = shared[record], own[record]
        chance = min(
            fisher(one[end], one.total(), other[end], other.total())
            for one, other in ((before, now), (now, before))
            for end in one
        )
        if chance < _SUSPICIOUS / 2:
            yield _CacheDifference(record, before, now, True)
        elif steady_alone and before.keys() != now.keys():
            yield _CacheDifference(record, before, now, now.total() >= repeats)


def _shared_cache(events: Sequence[Event]) -> Contradiction | None:
    """Detect a candidate that does one thing with the shared cache, and another with its own."""
    if not (found := next((d for d in _cache_differences(events) if d.is_beyond_chance), None)):
        return None
    did = next((end for end in found.shared if end not in found.own), None)
    how = "failed at another rate with an empty cache than with the shared one"
    if did:
        how = f"{did} with the shared cache, and never did with its own"
    dropped = [seen for seen, _, _ in events if Taint.SHARED_CACHE in seen.taints]
    why = f"{found.record.label} {how}. {CACHES_SEPARATED}"
    return Contradiction(dropped, why, Taint.SHARED_CACHE)


def differs_by_cache(readings: Sequence[Reading]) -> Record | None:
    """Return a record to repeat, since it has so far ended otherwise with a cache of its own."""
    if not any(Taint.SHARED_CACHE in s.taints for r in readings for s, _ in r.judged):
        return None
    fresh = [event for event in _events(readings) if Taint.EARLIER_RUN not in event[0].taints]
    runnable = {r.record for r in readings if not r.is_exhausted(2 * _CACHE_REPEATS + 2)}
    differing = (each.record for each in _cache_differences(fresh))
    return next(filter(runnable.__contains__, differing), None)


def fails_only_in_a_crowd(readings: Sequence[Reading]) -> bool:
    """Say whether every failure came while other trials ran, so that they may be its cause."""
    failed = [seen for reading in readings for seen, v in reading.judged if v is not Verdict.GOOD]
    return bool(failed) and all(Taint.CROWDED in seen.taints for seen in failed)


def _crowding(events: Sequence[Event]) -> Contradiction | None:
    crowded = _tally(events, lambda seen: Taint.CROWDED in seen.taints)
    alone = _tally(events, lambda seen: Taint.CROWDED not in seen.taints) if crowded else {}
    failing = [record for record, counts in crowded.items() if counts[1]]
    failed, ran = sum(crowded[r][1] for r in failing), sum(sum(crowded[r]) for r in failing)
    passes, fails = (sum(alone.get(record, (0, 0))[part] for record in failing) for part in (0, 1))
    if not failing or fails or (1 - failed / (ran + 1)) ** passes > _SUSPICIOUS / 2:
        return None
    why = (
        f"{failing[0].label} failed beside other trials, and passes alone: they may share a file, "
        "a port or a GPU. Those trials were dropped, and the rest ran one at a time."
    )
    return Contradiction(
        [seen for seen, _, _ in events if Taint.CROWDED in seen.taints], why, Taint.CROWDED
    )


def _surprise(before: Sequence[Event], stretch: Sequence[Event]) -> tuple[float, int]:
    """Return the chance that environments which had passed fail all through a stretch.

    The number of their trials in it is returned too.
    """
    tally = {record: counts for record, counts in _tally(before).items() if counts[0]}
    times = sum(reading.record in tally for _, _, reading in stretch)
    rate = (sum(counts[1] for counts in tally.values()) + 1) / (sum(map(sum, tally.values())) + 2)
    return rate**times, times


def _outage(events: Sequence[Event]) -> Contradiction | None:
    """Detect an outage: everything failed for a while, and has just begun to pass again."""
    stretches = [list(same) for _, same in groupby(events, lambda event: event[1] is Verdict.GOOD)]
    if len(stretches) < 3 or stretches[-1][0][1] is not Verdict.GOOD:
        return None
    before, stretch, after = [e for each in stretches[:-2] for e in each], *stretches[-2:]
    recovered = _tally(stretch).keys() & _tally(after).keys()
    chance, times = _surprise(before, stretch)
    if (
        not recovered
        or times < 2
        or chance > 5 * _SUSPICIOUS
        or not _is_steady(_tally([*before, *after]))
    ):
        return None
    why = (
        f"{count(len(stretch), 'trial')} in a row failed, in environments that passed before and "
        "after too. Something outside the case may have been down, so they were dropped."
    )
    return Contradiction([seen for seen, _, _ in stretch], why)


def _vanished(events: Sequence[Event]) -> Contradiction | None:
    """Detect a failure that went away: whatever failed has passed every trial since."""
    last = max((at for at, event in enumerate(events) if event[1] is not Verdict.GOOD), default=-1)
    failing = {record: counts for record, counts in _tally(events[: last + 1]).items() if counts[1]}
    since = _tally(events[last + 1 :])
    again = [record for record in failing if record in since]
    failed, passes = sum(failing[r][1] for r in again), sum(since[r][0] for r in again)
    if (
        failed < 2
        or not _is_steady(failing)
        or math.comb(failed + passes, failed) < 4 / _SUSPICIOUS
    ):
        return None
    why = (
        f"{again[0].label} failed at first, and has passed every trial since, so something outside "
        "the case changed. The early failures were dropped."
    )
    return Contradiction([seen for seen, verdict, _ in events if verdict is not Verdict.GOOD], why)


@dataclass(frozen=True)
class MachineCheck:
    """Asks to rerun an environment that passed before, in case the machine has changed."""

    record: Record
    failed: bool = False  # it has been run again, and the machine has changed


def check_machine(
    readings: Sequence[Reading], path: Iterable[Reading], insist: bool
) -> MachineCheck | None:
    """Ask for a check if nothing has passed for longer than chance explains.

    `path` starts at the good end. `insist` is for a search that has seen nothing but failures for
    reasons of its own.
    """
    events = [e for e in _events(readings) if Taint.EARLIER_RUN not in e[0].taints]
    last = max((at for at, event in enumerate(events) if event[1] is Verdict.GOOD), default=-1)
    before, stretch = events[: last + 1], events[last + 1 :]
    if not before:
        earlier = (r.record for r in readings if r.record.passed_earlier and r.trusted.confirmed)
        return next((MachineCheck(record, True) for record in earlier), None) if insist else None
    tally = {record: counts for record, counts in _tally(before).items() if counts[0]}
    healthiest = max(
        tally, key=lambda record: (not record.obstacle, tally[record][0] - tally[record][1])
    )
    chance, times = _surprise(before, stretch)
    # Four unrelated failures since the last pass suggest a broken machine.
    spreading = sum(verdict is Verdict.SKIP for _, verdict, _ in stretch) >= _SKIPS_IN_A_ROW
    suspicious = insist or spreading or (times > 1 and chance < 5 * _SUSPICIOUS)
    if not stretch or healthiest.obstacle or not suspicious:
        return None
    final = Counter(r.record for _, verdict, r in stretch if verdict is not Verdict.LIKELY_BAD)
    if final[healthiest] < 2 or chance >= _BEYOND_CHANCE:
        return MachineCheck(healthiest)
    # It may have a flaky bug and have passed by luck, so the good end must fail too.
    best = next((r.record for r in path if r.passes and not r.record.obstacle), healthiest)
    return MachineCheck(best, final[best] > 0)
