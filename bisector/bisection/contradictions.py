"""Evidence that later evidence speaks against, more than chance would. No I/O.

The search takes trials to be independent draws at a steady rate. These are the usual ways in
which they are not.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from bisector.bisection.evidence import Doubt, Observation, Reading, Record, Verdict
from bisector.results.compare import fisher
from bisector.text import count

_SUSPICIOUS, _BEYOND_CHANCE = 0.02, 0.001
_SKIPS_IN_A_ROW = 4
Event = tuple[Observation, Verdict, Reading]


@dataclass(frozen=True)
class Contradiction:
    dropped: Sequence[Observation]
    why: str
    doubt: Doubt | None = None  # take no more trials that have it


def find_contradiction(readings: Sequence[Reading]) -> Contradiction | None:
    events = _events(readings)
    fresh = [event for event in events if Doubt.EARLIER_RUN not in event[0].doubts]
    return (
        _doubted(Doubt.EARLIER_RUN, events)
        or _doubted(Doubt.KEPT_TREE, fresh)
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
    """Passes, then trials that did not pass."""
    tally: dict[Record, list[int]] = {}
    for seen, verdict, reading in events:
        if chosen(seen):
            tally.setdefault(reading.record, [0, 0])[verdict is not Verdict.GOOD] += 1
    return tally


def _is_steady(*tallies: dict[Record, list[int]]) -> bool:
    return not any(all(counts) for tally in tallies for counts in tally.values())


def _doubted(doubt: Doubt, events: Sequence[Event]) -> Contradiction | None:
    doubted = _tally(events, lambda seen: doubt in seen.doubts)
    rest = _tally(events, lambda seen: doubt not in seen.doubts) if doubted else {}
    steady = _is_steady(doubted, rest)
    for record in filter(rest.__contains__, doubted):
        (passed, failed), (passes, fails) = doubted[record], rest[record]
        before, now = passed + failed, passes + fails
        chance = min(fisher(failed, before, fails, now), fisher(fails, now, failed, before))
        if chance < _SUSPICIOUS / 2 or (steady and bool(passed) != bool(passes)):
            did, does = (
                ("failed", "passes") if failed / before > fails / now else ("passed", "fails")
            )
            why = {
                Doubt.EARLIER_RUN: (
                    f"{record.label} {did} in an earlier run and {does} now, so something outside "
                    "the case's files has changed. The trials of earlier runs were dropped."
                ),
                Doubt.KEPT_TREE: (
                    f"{record.label[:12]} {did} when built in a tree that other commits had used, "
                    f"and {does} when built in a clean one. Those trials were dropped, and every "
                    "later build was clean."
                ),
            }[doubt]
            return Contradiction(
                [seen for seen, _, _ in events if doubt in seen.doubts], why, doubt
            )
    return None


def fails_only_in_a_crowd(readings: Sequence[Reading]) -> bool:
    """Until a failure has been seen alone, the trials may be failing each other."""
    failed = [seen for reading in readings for seen, v in reading.judged if v is not Verdict.GOOD]
    return bool(failed) and all(Doubt.CROWDED in seen.doubts for seen in failed)


def _crowding(events: Sequence[Event]) -> Contradiction | None:
    crowded = _tally(events, lambda seen: Doubt.CROWDED in seen.doubts)
    alone = _tally(events, lambda seen: Doubt.CROWDED not in seen.doubts) if crowded else {}
    failing = [record for record, counts in crowded.items() if counts[1]]
    failed, ran = sum(crowded[r][1] for r in failing), sum(sum(crowded[r]) for r in failing)
    passes, fails = (sum(alone.get(record, (0, 0))[part] for record in failing) for part in (0, 1))
    if not failing or fails or (1 - failed / (ran + 1)) ** passes > _SUSPICIOUS / 2:
        return None
    why = (
        f"{failing[0].label} failed beside other trials, and passes alone: they may share a file, "
        "a port or a card. Those trials were dropped, and the rest ran one at a time."
    )
    return Contradiction(
        [seen for seen, _, _ in events if Doubt.CROWDED in seen.doubts], why, Doubt.CROWDED
    )


def _surprise(before: Sequence[Event], stretch: Sequence[Event]) -> tuple[float, int]:
    """The chance that environments which had passed fail all through a stretch, and how often."""
    tally = {record: counts for record, counts in _tally(before).items() if counts[0]}
    times = sum(reading.record in tally for _, _, reading in stretch)
    rate = (sum(counts[1] for counts in tally.values()) + 1) / (sum(map(sum, tally.values())) + 2)
    return rate**times, times


def _outage(events: Sequence[Event]) -> Contradiction | None:
    """Everything failed for a while, and has just begun to pass again."""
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
    """Whatever failed has passed every trial since."""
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


def check_machine(
    readings: Sequence[Reading], path: Iterable[Reading], insist: bool
) -> tuple[Record, bool] | None:
    """An environment that passed and may no longer, and whether that is now beyond doubt.

    `path` starts at the good end. `insist` is for a search that has seen nothing but failures for
    reasons of its own.
    """
    events = [e for e in _events(readings) if Doubt.EARLIER_RUN not in e[0].doubts]
    last = max((at for at, event in enumerate(events) if event[1] is Verdict.GOOD), default=-1)
    before, stretch = events[: last + 1], events[last + 1 :]
    if not before:
        earlier = (r.record for r in readings if r.record.passed_earlier and r.trusted.confirmed)
        return next(((record, True) for record in earlier), None) if insist else None
    tally = {record: counts for record, counts in _tally(before).items() if counts[0]}
    witness = max(
        tally, key=lambda record: (not record.obstacle, tally[record][0] - tally[record][1])
    )
    chance, times = _surprise(before, stretch)
    # Another failure that shows in every new candidate may be nobody's.
    spreading = sum(verdict is Verdict.SKIP for _, verdict, _ in stretch) >= _SKIPS_IN_A_ROW
    suspicious = insist or spreading or (times > 1 and chance < 5 * _SUSPICIOUS)
    if not stretch or witness.obstacle or not suspicious:
        return None
    final = Counter(r.record for _, verdict, r in stretch if verdict is not Verdict.LIKELY_BAD)
    if final[witness] < 2 or chance >= _BEYOND_CHANCE:
        return witness, False
    # The witness may have a flaky bug and have passed by luck, so the good end must fail too.
    best = next((r.record for r in path if r.passes and not r.record.obstacle), witness)
    return best, final[best] > 0
