"""Where a measured value steps, among ordered candidates.

Rough estimates steer the search down the half that holds more of the change. A step is claimed
only after new pairs of its two sides pass a sequential test.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

from bisector.bisection.search.paired import Pairs, center, evidence, noise, upper_bound

Span = tuple[int, int]
# The evidence that makes a change worth looking into. A claim needs far more.
_WORTH_A_LOOK = 30
# Giving up on a change: the size to rule out, after this many pairs.
_SETTLED = ((0.1, 0), (0.25, 40))
_MOST_PAIRS, _MOST_TO_STEER = 100, 12
_MOST_STEPS = 6
_PAIRS_TO_LOCATE = 120


class Gauge(Protocol):
    @property
    def pairs(self) -> Mapping[Span, Pairs]:
        """The relative changes from the first of two candidates to the second, so far."""

    def usable(self, index: int) -> bool:
        """Whether the candidate gives a value. This may build and run it."""

    def take(self, span: Span) -> None:
        """Run one more pair. It raises if the search must stop or start again."""

    def is_costly(self, span: Span) -> bool:
        """Whether its pairs have taken as long as ruling out a change is worth."""


@dataclass(frozen=True)
class Jump:
    span: Span  # any candidates inside it give no value
    size: float
    proof: int  # how many of the span's last pairs proved it


@dataclass(frozen=True)
class Changes:
    span: Span | None  # the outermost candidates that give a value
    sign: int = 0  # of the change, if one is shown
    jumps: tuple[Jump, ...] = ()
    ruled_out: float | None = None  # if none is: a change this large would have shown


class ChangeSearch:
    def __init__(
        self, gauge: Gauge, size: int, doubt: float, floor: Callable[[], float], sign: int
    ) -> None:
        """Changes up to `floor` do not count. `sign` is that of a bad one, or 0 for either."""
        self._gauge = gauge
        self._size = size
        self._doubt = doubt
        self._get_floor = floor
        self._sign = sign
        self._claims = 0
        self._spread = 0, 0.0  # after so many pairs
        self._proven: dict[Span, Jump] = {}

    @property
    def _floor(self) -> float:
        return self._get_floor()

    def between_ends(self) -> Changes:
        low = next(filter(self._gauge.usable, range(self._size)), self._size)
        high = next(filter(self._gauge.usable, range(self._size - 1, low, -1)), None)
        if high is None:
            return Changes(None)
        span = low, high
        if not (sign := self._differs(span, _WORTH_A_LOOK)):
            return self._unchanged(span)
        if jumps := self._jumps(span, sign, thorough=False):
            return Changes(span, sign, jumps)
        if self._differs(span, (2 - abs(self._sign)) / self._next_doubt()) != sign:
            return self._unchanged(span)
        noisy = self._noise() > abs(self._size_of(span)) / 3
        return Changes(span, sign, self._jumps(span, sign, thorough=True) if noisy else ())

    def everywhere(self, grid: list[int]) -> Changes:
        """Each candidate of the grid beside the next, since a change may come and go again."""
        spans = list(pairwise(filter(self._gauge.usable, grid)))
        for pairs in (1, 2, 3):
            for span in spans:
                self._fill(span, pairs)
        jumps: list[Jump] = []
        for span in sorted(spans, key=lambda span: -abs(self._size_of(span))):
            least = max([2 * self._floor, *(abs(jump.size) / 10 for jump in jumps)])
            stands_out = abs(self._size_of(span)) > max(least, 1.3 * self._error(span))
            if stands_out and len(jumps) < _MOST_STEPS and (sign := self._moved(span, least, 6)):
                jumps += filter(None, [self._locate(span, sign, thorough=False)])
        jumps.sort(key=lambda jump: jump.span)
        sign = self._sign or (_sign_of(jumps[0].size) if jumps else 0)
        if any(_sign_of(jump.size) == sign for jump in jumps) or (jumps and self._sign):
            return Changes((spans[0][0], spans[-1][1]), sign, tuple(jumps))
        found = self.between_ends()
        if found.ruled_out is None:
            return found
        hidden = max(abs(self._size_of(span)) + 2.5 * self._error(span) for span in spans)
        return Changes(found.span, ruled_out=max(found.ruled_out, hidden))

    def _pairs(self, span: Span) -> Pairs:
        return self._gauge.pairs.get(span, ())

    def _fill(self, span: Span, pairs: int) -> None:
        while len(self._pairs(span)) < pairs:
            self._gauge.take(span)

    def _more(self, span: Span) -> None:
        self._fill(span, len(self._pairs(span)) + 1)

    def _size_of(self, span: Span) -> float:
        return center(self._pairs(span))

    def _error(self, span: Span) -> float:
        return self._noise() / math.sqrt(len(self._pairs(span)) or 1)

    def _taken(self) -> int:
        return sum(map(len, self._gauge.pairs.values()))

    def _noise(self) -> float:
        if self._spread[0] != (taken := self._taken()):
            self._spread = taken, noise(self._gauge.pairs.values())
        return self._spread[1]

    def _next_doubt(self) -> float:
        """However many claims are tried, their doubts add up to the one allowed."""
        self._claims += 1
        return self._doubt / (self._claims * (self._claims + 1))

    def _bound(self, span: Span) -> float:
        signs = [self._sign] if self._sign else [1, -1]
        signed = ([sign * value for value in self._pairs(span)] for sign in signs)
        return max(upper_bound(each, self._doubt / len(signs)) for each in signed)

    def _differs(self, span: Span, needed: float) -> int:
        """The sign of the change between the ends, or 0 once looking further is futile."""
        self._fill(span, 2)
        while True:
            pairs, size = self._pairs(span), self._size_of(span)
            sign = self._sign or _sign_of(size)
            if evidence([sign * value for value in pairs], self._floor) >= needed:
                return sign
            bound, doubtful = self._bound(span), sign * size > self._floor + self._error(span)
            settled = any(bound <= self._floor + most and len(pairs) >= n for most, n in _SETTLED)
            costly = self._gauge.is_costly(span) and bound < math.inf
            if len(pairs) >= _MOST_PAIRS or ((settled or costly) and not doubtful):
                return 0
            self._more(span)

    def _unchanged(self, span: Span) -> Changes:
        sign = self._sign or _sign_of(self._size_of(span))
        hinted = evidence([sign * value for value in self._pairs(span)], self._floor) > 5
        bound = max(self._bound(span), self._floor)
        return Changes(span, ruled_out=None if hinted or bound == math.inf else bound)

    def _jumps(self, whole: Span, sign: int, thorough: bool) -> tuple[Jump, ...]:
        """One step, and then those of what is left on each side of it."""
        if not (first := self._locate(whole, sign, thorough)):
            return ()
        jumps, total = [first], abs(self._size_of(whole))
        rests = list(_around(first.span, whole))
        for rest in rests:
            # Until most of the change is explained, a larger step may be in hiding.
            patience = 6 if sign * sum(jump.size for jump in jumps) > 0.7 * total else 20
            own = len(jumps) < _MOST_STEPS and self._moved(
                rest, max(2 * self._floor, total / 12), patience
            )
            if own and (jump := self._locate(rest, own, thorough)):
                jumps.append(jump)
                rests += _around(jump.span, rest)
        return tuple(sorted(jumps, key=lambda jump: jump.span))

    def _moved(self, span: Span, least: float, patience: int) -> int:
        """The sign of a change that looks larger than `least`, or 0."""
        self._fill(span, 2)
        while True:
            pairs, size, error = self._pairs(span), self._size_of(span), self._error(span)
            sign = _sign_of(size)
            if (
                abs(size) > least
                and evidence([sign * v for v in pairs], least / 2) >= _WORTH_A_LOOK
            ):
                return sign
            faint = len(pairs) >= patience and abs(size) < max(least, 2 * error)
            if faint or abs(size) + 2 * error <= least or len(pairs) >= 30:
                return 0
            self._more(span)

    def _locate(self, whole: Span, sign: int, thorough: bool) -> Jump | None:
        total = sign * self._size_of(whole)
        # An even drift gives each gap one part in so many. A step stands well above that.
        least = max(self._floor, total * min(0.4, max(0.15, 2.5 / (whole[1] - whole[0]))))
        parents: dict[Span, Span] = {}
        spans, limit = [whole], self._taken() + _PAIRS_TO_LOCATE * (1 + thorough)

        def promise(span: Span) -> float:
            if self._pairs(span):
                return sign * self._size_of(span) + self._error(span)
            parent = parents[span]
            return sign * (self._size_of(parent) - sum(map(self._size_of, _around(span, parent))))

        while spans and self._taken() < limit:
            span = max(spans, key=promise)
            pairs, size, error = (
                len(self._pairs(span)),
                sign * self._size_of(span),
                self._error(span),
            )
            spent = pairs >= _MOST_TO_STEER * (1 + thorough)
            clear = size - 1.65 * error > min(least, total / 4) or (spent and size > 2 * error)
            if span == whole or (pairs and size >= least and clear):
                spans.remove(span)
                if (middle := self._middle(span)) is not None:
                    spans += (halves := [(span[0], middle), (middle, span[1])])
                    parents |= dict.fromkeys(halves, span)
                elif jump := self._prove(span, sign, least, chosen=span != whole):
                    return jump
            elif spent or (pairs >= (6 if thorough else 2) and size + 2 * error < least):
                spans.remove(span)
            else:
                self._more(span)
        return None

    def _middle(self, span: Span) -> int | None:
        inside = sorted(range(span[0] + 1, span[1]), key=lambda at: abs(2 * at - sum(span)))
        return next(filter(self._gauge.usable, inside), None)

    def _prove(self, span: Span, sign: int, least: float, chosen: bool) -> Jump | None:
        """The pairs that made it look `chosen` among others are no proof."""
        if span in self._proven:
            return self._proven[span]
        whole = span == (0, self._size - 1)
        start, needed = len(self._pairs(span)) * (chosen or not whole), 1 / self._next_doubt()
        needed *= 2 if whole and not self._sign else 1
        while True:
            fresh = [sign * value for value in self._pairs(span)[start:]]
            size, error = sign * self._size_of(span), self._error(span)
            if evidence(fresh, max(self._floor, least / 2)) >= needed and size >= least:
                self._proven[span] = Jump(span, self._size_of(span), len(fresh))
                return self._proven[span]
            if len(fresh) >= _MOST_PAIRS or (len(fresh) >= 3 and size + error < least):
                return None
            self._more(span)


def _sign_of(size: float) -> int:
    return -1 if size < 0 else 1


def _around(inner: Span, outer: Span) -> Iterator[Span]:
    yield from (span for span in ((outer[0], inner[0]), (inner[1], outer[1])) if span[0] < span[1])
