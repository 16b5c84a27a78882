"""Finds where a measured value steps, among ordered candidates.

Rough estimates lead the search down the half that holds more of the change. A step is claimed only
after new pairs of its two sides pass a sequential test. The search takes no trial itself: it passes
on what its `Measurements` yield.
"""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol, TypeVar

from bisector.bisection.search.paired import Pairs, center, evidence, upper_bound
from bisector.bisection.search.stalls import Stalls, outlier_size, stalls_in

T = TypeVar("T")
Span = tuple[int, int]
Measuring = Generator[Any, None, T]

# The evidence that makes a change worth looking into. A claim needs far more.
_WORTH_A_LOOK = 20
# So is a change of this many times the noise. With fewer than two pairs, it must be large too.
_PLAIN_TO_SEE, _LARGE = 8, 0.2
# The first claim is usually the only one, so it gets most of the error rate.
_FIRST_CLAIM_SHARE = 0.8
# Giving up on a change: the size to rule out, after this many pairs.
_SETTLED = ((0.1, 0), (0.25, 40))
_MOST_PAIRS, _MOST_TO_STEER = 100, 12
_MOST_STEPS = 6
_PAIRS_TO_LOCATE = 120
# The evidence with which stalls are hunted. The search that follows has a proof of its own.
_STALLS_SHOWN = 1000
_MOST_STALLING_SPANS = 3


class Measurements(Protocol):
    @property
    def pairs(self) -> Mapping[Span, Pairs]:
        """Return the relative changes so far, from the first of two candidates to the second."""

    @property
    def noise(self) -> float:
        """Return the spread of the change that one pair measures."""

    def exact_change(self, span: Span) -> float | None:
        """Return the change without a pair, if every repeat has given the same value."""

    def usable(self, index: int) -> Measuring[bool]:
        """Say whether the candidate gives a value. This may build and run it."""

    def take(self, span: Span) -> Measuring[None]:
        """Run one more pair. It raises if the search must start again."""

    def proof_start(self, span: Span) -> int:
        """Return the number of pairs that the span had when a proof of it was first asked for."""

    def is_proven_later(self, span: Span) -> bool:
        """Say whether its sides differ in several ways, so that a narrower proof must follow."""

    def is_costly(self, span: Span) -> bool:
        """Say whether its pairs have taken as long as ruling out a change is worth."""


@dataclass(frozen=True)
class Jump:
    span: Span  # any candidates inside it give no value
    size: float
    proof: int  # how many of the span's last pairs proved it; 0 if it is not proven


@dataclass(frozen=True)
class Changes:
    span: Span | None  # the outermost candidates that give a value
    sign: int = 0  # of the change, if one is shown
    jumps: tuple[Jump, ...] = ()
    ruled_out: float | None = None  # if none is: a change this large would have shown
    stalls: Stalls | None = None  # only some runs at one end of the span show a change


class ChangeSearch:
    def __init__(
        self,
        measurements: Measurements,
        size: int,
        error_rate: float,
        floor: Callable[[], float],
        sign: int,
        needs_proof: bool = True,
    ) -> None:
        """Set up a search among `size` candidates.

        Changes up to `floor` do not count. `sign` is that of a bad change, or 0 for either. Without
        `needs_proof`, the search ends at the first step that is worth a look.
        """
        self.proven: dict[Span, Jump] = {}
        self.likeliest: Span | None = None  # the narrowest that is seen to hold the change
        self._measured = measurements
        self._size = size
        self._error_rate = error_rate
        self._floor = floor
        self._sign = sign
        self._needs_proof = needs_proof
        self._claims = 0
        self._implied: dict[Span, float] = {}  # by a wider span and its other half

    def between_ends(self) -> Measuring[Changes]:
        """Compare the outermost candidates that give a value, then find the steps between them."""
        low = yield from self._first_usable(range(self._size))
        if low is None:
            return Changes(None)
        high = yield from self._first_usable(range(self._size - 1, low, -1))
        if high is None:
            return Changes(None)
        span = low, high
        if not (sign := (yield from self._differs(span, None))):
            return (yield from self._unchanged(span))
        if found := (yield from self._stalls_behind(span, _WORTH_A_LOOK)):
            return found
        if jumps := (yield from self._jumps(span, sign, thorough=False)):
            return Changes(span, sign, jumps)
        directions = 1 if self._sign else 2
        if (yield from self._differs(span, directions / self._next_error_rate())) != sign:
            return (yield from self._unchanged(span))
        if found := (yield from self._stalls_behind(span, 2)):
            return found
        if self._measured.noise > abs(self.size_of(span)) / 3:
            jumps = yield from self._jumps(span, sign, thorough=True)
        return Changes(span, sign, jumps)

    def everywhere(self, grid: list[int]) -> Measuring[Changes]:
        """Compare each candidate of the grid with the next, since a change may come and go."""
        usable = []
        for index in grid:
            if (yield from self._measured.usable(index)):
                usable.append(index)
        spans = list(pairwise(usable))
        for span in spans[:1]:  # repeats of one pair show whether the value is exact
            yield from self._fill(span, 2)
        for pairs in (1, 2, 3):
            for span in spans:
                yield from self._fill(span, pairs)
        jumps: list[Jump] = []
        for span in sorted(spans, key=lambda span: -abs(self.size_of(span))):
            least = max([2 * self._floor(), *(abs(jump.size) / 10 for jump in jumps)])
            stands_out = abs(self.size_of(span)) > max(least, 1.3 * self._error(span))
            if not stands_out or len(jumps) >= _MOST_STEPS:
                continue
            sign = yield from self._moved(span, least, 6)
            if sign and (jump := (yield from self._locate(span, sign, thorough=False))):
                jumps.append(jump)
        jumps.sort(key=lambda jump: jump.span)
        if jumps:
            sign = self._sign or _sign_of(jumps[0].size)
            return Changes((usable[0], usable[-1]), sign, tuple(jumps))
        found = yield from self.between_ends()
        if found.ruled_out is None:
            return found
        odd = max(self._floor(), outlier_size([d for span in spans for d in self._pairs(span)]))
        largest = {span: max(map(abs, self._pairs(span)), default=0.0) for span in spans}
        for span in sorted(spans, key=lambda span: -largest[span])[:_MOST_STALLING_SPANS]:
            if largest[span] > odd and (stalling := (yield from self._stalling(span, 0))):
                return stalling
        hidden = max(abs(self.size_of(span)) + 2.5 * self._error(span) for span in spans)
        return Changes(found.span, ruled_out=max(found.ruled_out, hidden))

    def size_of(self, span: Span) -> float:
        if (exact := self._measured.exact_change(span)) is not None:
            return exact
        return center(pairs) if (pairs := self._pairs(span)) else self._implied.get(span, 0.0)

    def _pairs(self, span: Span) -> Pairs:
        return self._measured.pairs.get(span, ())

    def _is_exact(self, span: Span) -> bool:
        return self._measured.exact_change(span) is not None

    def _fill(self, span: Span, pairs: int) -> Measuring[None]:
        """Take pairs until there are this many, unless the change is known exactly."""
        while len(self._pairs(span)) < pairs and not self._is_exact(span):
            yield from self._measured.take(span)

    def _error(self, span: Span) -> float:
        return self._measured.noise / math.sqrt(len(self._pairs(span)) or 1)

    def _taken(self) -> int:
        return sum(map(len, self._measured.pairs.values()))

    def _first_usable(self, indexes: Iterable[int]) -> Measuring[int | None]:
        for index in indexes:
            if (yield from self._measured.usable(index)):
                return index
        return None

    def _next_error_rate(self) -> float:
        """Return the error rate for the next claim.

        The rates of all claims sum to the allowance.
        """
        self._claims += 1
        if self._claims == 1:
            return self._error_rate * _FIRST_CLAIM_SHARE
        return self._error_rate * (1 - _FIRST_CLAIM_SHARE) / (self._claims * (self._claims - 1))

    def _bound(self, span: Span) -> float:
        signs = [self._sign] if self._sign else [1, -1]
        signed = ([sign * value for value in self._pairs(span)] for sign in signs)
        return max(upper_bound(each, self._error_rate / len(signs)) for each in signed)

    def _is_worth_a_look(self, span: Span, sign: int, least: float) -> bool:
        """Say whether the change seems to exceed `least`. This proves nothing."""
        pairs = [sign * value for value in self._pairs(span)]
        return self._is_plain(span, sign, least) or evidence(pairs, least) >= _WORTH_A_LOOK

    def _is_plain(self, span: Span, sign: int, least: float) -> bool:
        """Say whether the change exceeds `least` by far more than the noise."""
        if self._is_exact(span):
            return sign * self.size_of(span) > least
        values = self._pairs(span) or [self.size_of(span)]
        margin = max(_PLAIN_TO_SEE * self._measured.noise, self._floor())
        if len(values) < 2:
            margin = max(margin, _LARGE) if self._measured.noise else math.inf
        return min(sign * value for value in values) > least + margin

    def _differs(self, span: Span, needed: float | None) -> Measuring[int]:
        """Return the sign of the change between the ends, or 0 once looking further is futile.

        `needed` is the evidence for a claim. With None, a change that is worth a look will do.
        """
        yield from self._fill(span, 1 if self._measured.noise else 2)
        while True:
            pairs, size, floor = self._pairs(span), self.size_of(span), self._floor()
            sign = self._sign or _sign_of(size)
            if needed is None and self._is_worth_a_look(span, sign, floor):
                return sign
            if needed and evidence([sign * value for value in pairs], floor) >= needed:
                return sign
            bound, possible = self._bound(span), sign * size > floor + self._error(span)
            settled = any(bound <= floor + most and len(pairs) >= n for most, n in _SETTLED)
            costly = self._measured.is_costly(span) and bound < math.inf
            if self._stalls(span).evidence >= _STALLS_SHOWN:
                return 0
            if len(pairs) >= _MOST_PAIRS or ((settled or costly) and not possible):
                return 0
            yield from self._measured.take(span)

    def _stalls(self, span: Span) -> Stalls:
        return stalls_in(self._pairs(span), self._floor(), self._sign)

    def _stalls_behind(self, span: Span, hint: float) -> Measuring[Changes | None]:
        """Check whether stalls are behind a change, if there is this much evidence of them."""
        if self._stalls(span).evidence < hint:
            return None
        found = yield from self._stalling(span, self._sign)
        return found if found and found.stalls else None

    def _stalling(self, span: Span, sign: int) -> Measuring[Changes | None]:
        """Take pairs until a change in some runs is shown. Return None if it is ruled out."""
        while True:
            pairs = self._pairs(span)
            stalls = stalls_in(pairs, self._floor(), sign)
            if stalls.evidence >= _STALLS_SHOWN:
                return Changes(span, stalls=stalls)
            if stalls.is_ruled_out(len(pairs), self._error_rate):
                return None
            if len(pairs) >= _MOST_PAIRS and stalls.evidence < _WORTH_A_LOOK:
                return None
            if len(pairs) >= 2 * _MOST_PAIRS:
                return Changes(span)
            yield from self._measured.take(span)

    def _unchanged(self, span: Span) -> Measuring[Changes]:
        """Say what is ruled out, now that the typical pair has shown no change."""
        sign = self._sign or _sign_of(self.size_of(span))
        hinted = evidence([sign * value for value in self._pairs(span)], self._floor()) > 5
        if found := (yield from self._stalling(span, self._sign)):
            return found
        bound = max(self._bound(span), self._floor())
        return Changes(span, ruled_out=None if hinted or bound == math.inf else bound)

    def _jumps(self, whole: Span, sign: int, thorough: bool) -> Measuring[tuple[Jump, ...]]:
        """Find one step, and then those of what is left on each side of it."""
        if not (first := (yield from self._locate(whole, sign, thorough))):
            return ()
        jumps, total = [first], abs(self.size_of(whole))
        least = max(2 * self._floor(), total / 12)
        rests = list(_around(first.span, whole)) if self._needs_proof else []
        for rest in rests:
            if len(jumps) >= _MOST_STEPS or self._is_accounted_for(rest, first.span, whole, least):
                continue
            # Until most of the change is explained, a larger step may be in hiding.
            patience = 6 if sign * sum(jump.size for jump in jumps) > 0.7 * total else 20
            own = yield from self._moved(rest, least, patience)
            if own and (jump := (yield from self._locate(rest, own, thorough))):
                jumps.append(jump)
                rests += _around(jump.span, rest)
        return tuple(sorted(jumps, key=lambda jump: jump.span))

    def _is_accounted_for(self, rest: Span, step: Span, whole: Span, least: float) -> bool:
        """Say whether the other parts of the whole leave no room for a change in this one."""
        sides = list(_around(step, whole))
        others = [step, *(side for side in sides if side != rest)]
        if rest not in sides or not all(map(self._pairs, others)):
            return False
        left = self.size_of(whole) - sum(map(self.size_of, others))
        return abs(left) + math.hypot(*map(self._error, [whole, *others])) <= least

    def _moved(self, span: Span, least: float, patience: int) -> Measuring[int]:
        """Return the sign of a change that looks larger than `least`, or 0."""
        yield from self._fill(span, 1)
        while True:
            pairs, size, error = self._pairs(span), self.size_of(span), self._error(span)
            sign = _sign_of(size)
            if abs(size) > least and self._is_worth_a_look(span, sign, least / 2):
                return sign
            faint = len(pairs) >= patience and abs(size) < max(least, 2 * error)
            if faint or abs(size) + 2 * error <= least or len(pairs) >= 30:
                return 0
            yield from self._measured.take(span)

    def _locate(self, whole: Span, sign: int, thorough: bool) -> Measuring[Jump | None]:
        """Halve the span that seems to hold the most change, until a step is proven."""
        total = sign * self.size_of(whole)
        # An even drift gives each gap one part in so many. A step stands well above that.
        least = max(self._floor(), total * min(0.4, max(0.15, 2.5 / (whole[1] - whole[0]))))
        effort = 2 if thorough else 1
        parents: dict[Span, Span] = {}
        spans, limit = [whole], self._taken() + _PAIRS_TO_LOCATE * effort

        def expected(span: Span) -> float:
            if span == whole or self._pairs(span) or self._is_exact(span):
                return sign * self.size_of(span) + self._error(span)
            parent = parents[span]
            return sign * (self.size_of(parent) - sum(map(self.size_of, _around(span, parent))))

        while spans and self._taken() < limit:
            span = max(spans, key=expected)
            if span != whole and all(map(self._pairs, _around(span, parents[span]))):
                self._implied.setdefault(span, sign * expected(span))
            pairs = _MOST_PAIRS if self._is_exact(span) else len(self._pairs(span))
            size, error = sign * self.size_of(span), self._error(span)
            spent = pairs >= _MOST_TO_STEER * effort
            clear = size - 1.65 * error > min(least, total / 4) or (spent and size > 2 * error)
            plain = self._is_plain(span, sign, least)
            if span == whole or plain or (pairs and size >= least and clear):
                spans.remove(span)
                if not self.proven:
                    self.likeliest = span
                inside = sorted(range(span[0] + 1, span[1]), key=lambda at: abs(2 * at - sum(span)))
                if (middle := (yield from self._first_usable(inside))) is not None:
                    halves = [(span[0], middle), (middle, span[1])]
                    spans += halves
                    parents |= dict.fromkeys(halves, span)
                elif jump := (yield from self._prove(span, sign, least, total)):
                    return jump
            elif spent or (pairs >= (6 if thorough else 2) and size + 2 * error < least):
                spans.remove(span)
            else:
                yield from self._measured.take(span)
        return None

    def _prove(self, span: Span, sign: int, least: float, total: float) -> Measuring[Jump | None]:
        """Test a step in new pairs. Those that made it stand out among others are no proof."""
        if span in self.proven:
            return self.proven[span]
        margin = max(self._floor(), least / 2)
        is_most = not self.proven and self._is_plain(span, sign, total / 2)
        if is_most and self._measured.is_proven_later(span):
            self.proven[span] = Jump(span, self.size_of(span), 0)
            return self.proven[span]
        start = self._measured.proof_start(span) if self._needs_proof else 0
        # If the proof's own pairs chose the direction, the other direction had its chance too.
        chose_direction = not self._sign and not start and bool(self._pairs(span))
        needed = (2 if chose_direction else 1) / self._next_error_rate()
        while True:
            fresh = [sign * value for value in self._pairs(span)[start:]]
            size, error = sign * self.size_of(span), self._error(span)
            if self._needs_proof:
                enough = evidence(fresh, margin) >= needed
            else:
                enough = self._is_worth_a_look(span, sign, margin)
            if enough and size >= least:
                self.proven[span] = Jump(
                    span, self.size_of(span), len(fresh) if self._needs_proof else 0
                )
                return self.proven[span]
            if len(fresh) >= _MOST_PAIRS or (len(fresh) >= 3 and size + error < least):
                return None
            yield from self._measured.take(span)


def _sign_of(size: float) -> int:
    return -1 if size < 0 else 1


def _around(inner: Span, outer: Span) -> Iterator[Span]:
    yield from (span for span in ((outer[0], inner[0]), (inner[1], outer[1])) if span[0] < span[1])
