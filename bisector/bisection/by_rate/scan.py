"""Scans candidates for failures when no end is known, then finds where each came and went."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from bisector.bisection.advice import misuse
from bisector.bisection.boundary import NO_ANSWER, Boundary, Episode, Query, interpret
from bisector.bisection.by_rate.proof import PATIENCE
from bisector.bisection.candidates import Candidate
from bisector.bisection.evidence import Record, Taint
from bisector.bisection.loop import OutOfTrials, Progress, Search
from bisector.bisection.search.step import Estimate, Status
from bisector.clock import budget_clock
from bisector.outcomes import Trial
from bisector.text import names

if TYPE_CHECKING:
    from bisector.bisection.by_rate.method import RateMethod

# Past this time, a scan that has met a hang or a signal stops looking for others, and one that has
# met nothing starts no further round.
_SCAN_SECONDS = 180
_MOST_TARGETS = 6
_MOST_TRIES = 30  # to see a flaky failure again


class _Found(NamedTuple):
    is_severe: bool
    position: int
    episode: Episode
    target: Hashable


def _coarse_to_fine(size: int) -> list[int]:
    order, spans = [size - 1, 0], [(0, size - 1)]
    for low, high in spans:
        if high - low > 1:
            order.append(middle := (low + high + 1) // 2)
            spans += [(middle, high), (low, middle)]
    return list(dict.fromkeys(order))


class Scan:
    def __init__(self, method: "RateMethod", query: Query) -> None:
        self._method = method
        self._bisector = method.bisector
        self._oracle = method.bisector.oracle
        self._title = query.title
        self._candidates = query.candidates
        self._rounds = 0  # in which every candidate was tried

    def episodes(self) -> list[Episode]:
        """Return every episode, oldest first.

        The chief one is a hang or a signal before an exception, and else the newest.
        """
        bisector = self._bisector
        found: list[_Found] = []
        retractions = None
        # What looked like failures may all be dropped, and then the looking starts again.
        while not found and retractions != len(bisector.retractions):
            retractions = len(bisector.retractions)
            with suppress(OutOfTrials):
                bisector.loop.run(self._look())
            for target in list(self._targets())[:_MOST_TARGETS]:
                if self._oracle.hunt(target):
                    severe = self._oracle.is_severe(target)
                    found += [_Found(severe, *each, target) for each in self._episodes_of_target()]
        if not found:
            return [Episode(self._nothing())]
        chief = max(found, key=lambda each: (each.is_severe, each.position))
        self._oracle.hunt(chief.target)
        came, went = chief.episode.came, chief.episode.went
        self._method.failure_rate = (
            came.estimate.failure_rate or (went or came).estimate.failure_rate
        )
        untried = [c.label for c in self._candidates if not bisector.record(c).seen]
        if untried and not self._oracle.described:
            came = came.noting(f"Other failures may hide in releases not tried: {names(untried)}.")
        return [
            replace(each.episode, came=came)
            if each is chief
            else replace(each.episode, is_chief=False)
            for each in sorted(found, key=lambda each: each.position)
        ]

    def _sightings(self, candidate: Candidate) -> list[Trial]:
        return self._oracle.sightings(self._bisector.record(candidate))

    def _targets(self) -> dict[Hashable, list[Trial]]:
        """Return what has been seen that may be hunted: the severe first, and then the newest."""
        newest_first = [trial for c in reversed(self._candidates) for trial in self._sightings(c)]
        targets = self._oracle.targets(newest_first).items()
        return dict(sorted(targets, key=lambda target: not self._oracle.is_severe(target[0])))

    def _look(self) -> Search[None]:
        """Try every candidate, and again for as long as nothing fails."""
        bisector, oracle, start = self._bisector, self._oracle, budget_clock.now()
        bisector.recall(self._candidates)
        order = [self._candidates[index] for index in _coarse_to_fine(len(self._candidates))]
        for number in range(1, oracle.most_rounds + 1):
            while waiting := [each for each in order if self._is_due(each, number)]:
                first = next(iter(self._targets()), None)
                late = budget_clock.now() - start > _SCAN_SECONDS
                enough = first and (oracle.described or (late and oracle.is_severe(first)))
                if enough and (yield from self._confirm()):
                    return
                stage = bisector.stage(self._title, self._candidates)
                progress = Progress(stage, f"looking for a failure, round {number}")
                records = list(map(bisector.record, waiting[: bisector.log.width]))
                yield oracle.request(records, progress=progress)
            self._rounds = number
            if (yield from self._confirm()) or budget_clock.now() - start > _SCAN_SECONDS:
                return

    def _is_due(self, candidate: Candidate, round_number: int) -> bool:
        """Say whether the candidate needs a trial in this round.

        Stored trials count toward the rounds, but each candidate gets at least one fresh trial.
        """
        reading = self._bisector.read(candidate)
        if reading.record.obstacle:
            return False
        if all(Taint.EARLIER_RUN in seen.taints for seen in reading.record.seen):
            return True
        ended = reading.others or self._sightings(candidate)
        return not ended and reading.passes < round_number

    def _confirm(self) -> Search[bool]:
        """Rerun each failure alone and to its end. Return True if any is confirmed."""
        bisector, oracle, tries = self._bisector, self._oracle, Counter[Record]()
        while True:
            records = bisector.tried(self._candidates)
            yield from self._method.isolate_reference(records)
            if (index := oracle.learn_reference(records, len(self._candidates) - 1)) is not None:
                yield oracle.request([bisector.record(self._candidates[index])])
            elif self._method.consistent_readings() is None:
                continue
            elif due := next(self._unconfirmed(tries), None):
                record, full = due
                tries[record] += 1
                yield oracle.request([record], full, clean=full)
            elif not self._targets() and (newest := self._newest_in_shared_cache()):
                yield oracle.request([newest], clean=True)
            else:
                return bool(self._targets())

    def _newest_in_shared_cache(self) -> Record | None:
        """Return the newest record that passes, if only with a cache that others have used."""
        readings = map(self._bisector.read, reversed(self._candidates))
        newest = next((r.record for r in readings if r.passes and not r.record.obstacle), None)
        return newest if newest and Taint.SHARED_CACHE in newest.seen[-1].taints else None

    def _unconfirmed(self, tries: Counter[Record]) -> Iterator[tuple[Record, bool]]:
        """Yield the records that need another trial, each with whether it must be a full one."""
        targets = self._targets()
        sightings = [trial for same in targets.values() for trial in same]
        for target, same in list(targets.items())[:_MOST_TARGETS]:
            if not self._oracle.hunt(target):
                continue
            showing = [c for c in self._candidates if any(t in same for t in self._sightings(c))]
            readings = list(map(self._bisector.read, showing))
            record = readings[0].record
            unseen = not any(reading.trusted.confirmed for reading in readings)
            may_try = tries[record] < _MOST_TRIES and not readings[0].is_exhausted(PATIENCE)
            if self._oracle.needs_repeat(record, sightings) or (unseen and may_try):
                yield record, unseen

    def _episodes_of_target(self) -> Iterator[tuple[int, Episode]]:
        """Yield each time that the hunted failure came and went, with where it first showed."""
        bisector, candidates, start = self._bisector, self._candidates, 0
        while bad := [
            i for i in range(start, len(candidates)) if bisector.looks_bad(candidates[i])
        ]:
            self._method.failure_rate = None
            came = self._came(candidates[start : bad[0] + 1])
            went = self._went(bad)
            start = candidates.index(went.good) if went and went.good else len(candidates)
            everywhere = bisector.looks_bad(candidates[0]) and bisector.looks_bad(candidates[-1])
            if came.found and not came.good and not went and everywhere:
                bisector.add_stage(bisector.stage(self._title, candidates))
                came = Boundary(Status.ALWAYS_BAD, came.estimate, came.readings)
            example, is_final = came.example or (None, False)
            if example and is_final and came.status is not Status.NOT_REPRODUCED:
                yield bad[0], Episode(came, went, self._oracle.title(example))

    def _came(self, span: Sequence[Candidate]) -> Boundary:
        """Find where the failure that the span's last candidate shows began."""
        bisector, earlier = self._bisector, span[:-1]
        for candidate in reversed(earlier):  # a scan that stopped early may have left gaps
            if any(map(bisector.passed, earlier)):
                break
            bisector.try_once(candidate)
        if any(map(bisector.passed, earlier)):
            boundary = bisector.boundary(
                f"{self._title}, for where it came", span, claims=2, doubts=None
            )
            if boundary.located or not any(map(bisector.looks_bad, earlier)):
                return boundary
        while (index := self._oracle.follow_rewording(bisector.tried(span))) is not None:
            if bisector.loop.is_spent:
                break
            bisector.try_once(span[index])
        if not (first := next(filter(bisector.looks_bad, span), None)):
            return NO_ANSWER
        with suppress(OutOfTrials):
            bisector.loop.run(self._see_to_its_end(first))
        if not (reading := bisector.read(first)).trusted.confirmed:
            return NO_ANSWER
        boundary = interpret([first], {0: reading}, Estimate(Status.FOUND, first_bad=0), False)
        return boundary.noting(
            f"Nothing before {first.label} was seen to pass, so it may have come earlier."
        )

    def _see_to_its_end(self, candidate: Candidate) -> Search[None]:
        for _ in range(_MOST_TRIES):
            reading = self._bisector.read(candidate)
            if reading.trusted.confirmed or reading.is_exhausted(PATIENCE) or not reading.failures:
                return
            yield self._oracle.request([reading.record], full=True, clean=True)

    def _went(self, bad: Sequence[int]) -> Boundary | None:
        """Find the first fix after the first of the `bad` candidates, if there is one."""
        bisector, candidates = self._bisector, self._candidates
        # A pass between two failures is either a fix that did not last, or luck.
        gaps = [b - 1 for a, b in pairwise(bad) if any(map(bisector.passed, candidates[a + 1 : b]))]
        for end in [*gaps, len(candidates) - 1]:
            span = candidates[bad[0] : end + 1]
            if any(map(bisector.passed, span[1:])):
                title = f"{self._title}, for where it went"
                if (fix := bisector.boundary(title, span, fix=True, claims=2)).good:
                    return fix
        return None

    def _nothing(self) -> Boundary:
        """Say what a scan that found no failure rules out."""
        bisector, candidates = self._bisector, self._candidates
        bisector.add_stage(bisector.stage(self._title, candidates))
        readings = {c: bisector.read(c) for c in candidates if bisector.passed(c)}
        ends = [bisector.read(end).others for end in (candidates[0], candidates[-1])]
        if not readings and all(end and end[-1].misuse for end in ends):
            raise misuse(ends[1][-1])
        if not self._rounds or not readings or self._targets():
            return NO_ANSWER
        error_rate = bisector.error_rate()
        rate = 1 - error_rate ** (1 / self._rounds)
        estimate = Estimate(Status.NOT_REPRODUCED, ruled_out_rate=rate)
        boundary = Boundary(estimate.status, estimate, readings, confidence=1 - error_rate)
        boundary = self._oracle.conclude(boundary)
        caches = bisector.log.caches
        if caches.is_shared_filled and not caches.are_separate:
            boundary = boundary.noting(
                "All but the newest shared their downloads. --caches off shares none."
            )
        if unknown := [c.label for c in candidates if c not in readings]:
            return boundary.noting(f"These gave no evidence: {names(unknown)}.")
        return boundary
