"""Infers from passes and failures where a failure begins.

Three kinds of explanation compete:

* a boundary: candidates fail at one rate before the first bad one, and at a higher rate from it on;
* no change: every candidate fails at the same rate;
* swapped ends: a boundary the wrong way round.

All boundaries between two neighbouring observed candidates explain the evidence equally well, so
the work is done once for each such segment, however many candidates it holds. Unequal priors
stretch the axis: a boundary's weight is its distance from the one before.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from operator import mul
from typing import NamedTuple

# Priors. They are sceptical on purpose: the less weight an explanation has, the sooner it is
# dismissed, and the more often the search is wrong when it happens to be the true one.
_BOUNDARY, _NO_CHANGE, _SWAPPED = 0.63, 0.34, 0.03
_FAILURE_RATES = {
    1.0: 0.55, 0.9: 0.03, 0.7: 0.05, 0.5: 0.11, 0.3: 0.13, 0.2: 0.055, 0.1: 0.045, 0.05: 0.02,
    0.02: 0.01,
}  # fmt: skip
# A failure that comes and goes is the likelier to have been there, more rarely, all along.
_BACKGROUND_IF_CERTAIN, _BACKGROUND_IF_FLAKY = 0.1, 0.4
_BACKGROUND_RATES = {0.02: 0.25, 0.05: 0.4, 0.1: 0.2, 0.2: 0.11, 0.5: 0.04}
_BACKGROUNDS = (0.0, *_BACKGROUND_RATES)
_UNCHANGED_RATES = {
    1.0: 0.2, 0.9: 0.05, 0.7: 0.1, 0.5: 0.15, 0.3: 0.2, 0.2: 0.12, 0.1: 0.1, 0.05: 0.05,
    0.02: 0.03,
}  # fmt: skip

# A smaller step in the failure rate takes thousands of trials to locate, and counts as no change.
_SMALLEST_RATIO = 2

# Looking for the boundary also shows whether there is one, while trials at the ends show only
# that. So forecasts play "no change" down, to this share of its weight, until it clearly leads.
_NO_CHANGE_HEED = 0.05


class Counts(NamedTuple):
    passes: int
    failures: int


class _Fit(NamedTuple):
    """Says how well one explanation fits, and which failure rates it expects on either side.

    Noise is the entropy that a trial would still have if the rate were known.
    """

    log_weight: float
    low_rate: float
    high_rate: float
    low_noise: float
    high_noise: float


class _Side(NamedTuple):
    """Holds one side's fit for each background rate, and that fit times its rate and its noise."""

    log_scale: float
    weights: list[float]
    rates: list[float]
    noises: list[float]


class _Segment(NamedTuple):
    """Covers the boundaries `first` to `last`. Each has probability `density` times its weight."""

    first: int
    last: int
    density: float
    rate_before: float
    rate_after: float
    noise_before: float
    noise_after: float
    swapped_density: float
    swapped_before: float
    swapped_after: float


class Posterior:
    """Holds beliefs about the candidates `low` to `high`, given the counts observed at some."""

    def __init__(
        self, low: int, high: int, observed: Mapping[int, Counts], weights: Sequence[float] = ()
    ) -> None:
        """Compute the posterior from the observed counts.

        `weights` says how likely each candidate is to be the first bad one. By default all are
        alike.
        """
        self._low, self._weights, self.is_weighted = low, weights, bool(weights)
        place = self._place = list(accumulate(weights)) or range(high + 1)
        passes = sum(counts.passes for counts in observed.values())
        failures = sum(counts.failures for counts in observed.values())
        log_boundary = math.log(_BOUNDARY / (place[high] - place[low]))
        log_swapped = math.log(_SWAPPED / (place[high] - place[low]))

        fits = []
        passed = failed = 0
        for previous, last in pairwise(sorted({low, high, *observed})):
            if counts := observed.get(previous):
                passed += counts.passes
                failed += counts.failures
            before, after = (passed, failed), (passes - passed, failures - failed)
            fits.append((previous + 1, last, _fit_step(before, after), _fit_step(after, before)))
        flat = _fit_flat(passes, failures)

        logs = [math.log(_NO_CHANGE) + flat.log_weight]
        widths = [place[last] - place[first - 1] for first, last, _, _ in fits]
        for (_, _, rising, falling), log_width in zip(fits, map(math.log, widths), strict=True):
            logs.append(log_boundary + log_width + rising.log_weight)
            logs.append(log_swapped + log_width + falling.log_weight)
        peak = max(logs)
        log_total = peak + math.log(sum(math.exp(value - peak) for value in logs))

        self._segments = [
            _Segment(
                first,
                last,
                math.exp(log_boundary + rising.log_weight - log_total),
                rising.low_rate,
                rising.high_rate,
                rising.low_noise,
                rising.high_noise,
                math.exp(log_swapped + falling.log_weight - log_total),
                falling.high_rate,
                falling.low_rate,
            )
            for first, last, rising, falling in fits
        ]
        self._lasts = [segment.last for segment in self._segments]
        masses = [s.density * width for s, width in zip(self._segments, widths, strict=True)]
        self._masses = list(accumulate(masses))
        self.boundary = self._masses[-1]
        self.no_change = math.exp(logs[0] - log_total)
        self.swapped = sum(map(mul, widths, (s.swapped_density for s in self._segments)))
        self._chance, self._leader, self._leading = max(
            map(self._likeliest, self._segments), key=lambda each: each[0]
        )
        self._prepare_forecasts(widths, flat)

    def _likeliest(self, segment: _Segment) -> tuple[float, int, _Segment]:
        if not self._weights:
            return segment.density, segment.last, segment
        own = self._weights[segment.first : segment.last + 1][::-1]
        return segment.density * max(own), segment.last - own.index(max(own)), segment

    def _prepare_forecasts(self, widths: Sequence[float], flat: _Fit) -> None:
        """Tabulate three sums over boundaries, each of them linear within a segment."""
        unchanged = self.no_change * max(_NO_CHANGE_HEED, self.no_change**4)
        self._heeded = self.boundary + self.swapped + unchanged
        failing = unchanged * flat.high_rate
        noise = unchanged * flat.high_noise
        swapped_failing = 0.0
        self._slopes = []
        for s, width in zip(self._segments, widths, strict=True):
            failing += width * s.density * s.rate_before
            noise += width * s.density * s.noise_before
            swapped_failing += width * s.swapped_density * s.swapped_before
            self._slopes.append(
                (
                    s.density * (s.rate_after - s.rate_before),
                    s.density * (s.noise_after - s.noise_before),
                    s.swapped_density * (s.swapped_after - s.swapped_before),
                )
            )
        self._sums = []
        for slope, width in zip(self._slopes, widths, strict=True):
            failing += width * slope[0]
            noise += width * slope[1]
            swapped_failing += width * slope[2]
            self._sums.append((failing, noise, swapped_failing))

    def worth(self, index: int, tied: int) -> float:
        """Say how many nats a trial here is expected to bring.

        This is its mutual information with the explanations, plus a term for the leading boundary.
        Information alone fades as the leader nears certainty, while the search still has to raise
        its odds. The term measures the leader against its rivals, not against a mix that it fills.
        The `tied` boundaries up to the leader count as one, since no trial can tell them apart.
        """
        position = bisect_left(self._lasts, index)
        back = self._place[self._lasts[position]] - self._place[index]
        sums, slopes = self._sums[position], self._slopes[position]
        swapped_failing = sums[2] - back * slopes[2]
        failing = sums[0] - back * slopes[0] + swapped_failing
        noise = sums[1] - back * slopes[1]
        if self.swapped:
            noise += self.swapped * _entropy(swapped_failing / self.swapped)
        failing, noise = failing / self._heeded, noise / self._heeded
        information = _entropy(failing) - noise

        leading = self._leading
        share = (self._chance + self.mass(self._leader - tied + 1, self._leader - 1)) / self._heeded
        if share >= 1:
            return information
        rate = leading.rate_after if index >= self._leader else leading.rate_before
        rivals = (failing - share * rate) / (1 - share)
        return information + share * (_surprise(rate, rivals) - _surprise(rate, failing))

    def mass(self, first: int, last: int) -> float:
        """Give the probability that the first bad candidate is one of `first` to `last`."""
        return min(1.0, max(0.0, self._mass_up_to(last) - self._mass_up_to(first - 1)))

    def leader(self) -> int:
        """Name the likeliest first bad candidate."""
        return self._leader

    def quantile(self, share: float) -> int:
        """Name the lowest candidate that is bad under this share of the boundaries."""
        return self._reach(share * self.boundary)

    def credible(self, share: float) -> range:
        """Find the shortest run of candidates that holds this share of the boundaries' mass."""
        wanted = share * self.boundary
        best = range(self._low + 1, self._lasts[-1] + 1)
        # The density is constant in a segment, so a shortest run starts or ends at the edge of one.
        for segment, up_to in zip(self._segments, self._masses, strict=True):
            below = self._mass_up_to(segment.first - 1)
            if below + wanted < self.boundary:
                best = min(best, range(segment.first, self._reach(below + wanted) + 1), key=len)
            if up_to > wanted:
                best = min(best, range(self._reach(up_to - wanted), segment.last + 1), key=len)
        return best

    def _mass_up_to(self, index: int) -> float:
        if index <= self._low:
            return 0.0
        position = bisect_left(self._lasts, index)
        segment, place = self._segments[position], self._place
        return self._masses[position] - (place[segment.last] - place[index]) * segment.density

    def _reach(self, mass: float) -> int:
        position = min(bisect_right(self._masses, mass), len(self._segments) - 1)
        segment = self._segments[position]
        if not segment.density:
            return segment.last
        reached = self._place[segment.last] - (self._masses[position] - mass) / segment.density
        return bisect_left(self._place, reached, segment.first, segment.last)


def _entropy(chance: float) -> float:
    if not 0 < chance < 1:
        return 0.0
    return -chance * math.log(chance) - (1 - chance) * math.log1p(-chance)


def _surprise(rate: float, expected: float) -> float:
    """Give the cross entropy. The clamp absorbs rounding in a rate found by subtraction."""
    expected = min(max(expected, 1e-9), 1 - 1e-9)
    return -rate * math.log(expected) - (1 - rate) * math.log1p(-expected)


def _likelihoods(
    passes: int, failures: int, prior: Mapping[float, float]
) -> tuple[float, list[float]]:
    """Weigh each rate, on a scale that cannot underflow. Return the scale's logarithm too."""
    logs = [
        math.log(weight) + _log_power(rate, failures) + _log_power(1 - rate, passes)
        for rate, weight in prior.items()
    ]
    peak = max(logs)
    return peak, [math.exp(value - peak) for value in logs]


def _log_power(base: float, exponent: int) -> float:
    if not exponent:
        return 0.0
    return exponent * math.log(base) if base else -math.inf


@lru_cache(maxsize=8192)
def _low_side(passes: int, failures: int) -> _Side:
    scale, weights = _likelihoods(passes, failures, dict.fromkeys(_BACKGROUNDS, 1.0))
    rates = list(map(mul, weights, _BACKGROUNDS))
    return _Side(scale, weights, rates, list(map(mul, weights, map(_entropy, _BACKGROUNDS))))


@lru_cache(maxsize=8192)
def _high_side(passes: int, failures: int) -> _Side:
    scale, weights = _likelihoods(passes, failures, _FAILURE_RATES)
    rates = list(map(mul, weights, _FAILURE_RATES))
    noises = list(map(mul, weights, map(_entropy, _FAILURE_RATES)))
    table = _background_table()
    return _Side(scale, *([_dot(row, each) for row in table] for each in (weights, rates, noises)))


@cache
def _background_table() -> list[list[float]]:
    """Give the prior of each background rate (a row) under each failure rate (a column)."""
    columns = []
    for rate in _FAILURE_RATES:
        weights = [w if rate >= _SMALLEST_RATIO * b else 0.0 for b, w in _BACKGROUND_RATES.items()]
        chance = 0.0
        if any(weights):
            chance = _BACKGROUND_IF_FLAKY if rate < 1 else _BACKGROUND_IF_CERTAIN
        columns.append(
            [1 - chance, *(weight and chance * weight / sum(weights) for weight in weights)]
        )
    return [list(row) for row in zip(*columns, strict=True)]


def _dot(left: Iterable[float], right: Iterable[float]) -> float:
    return float(sum(map(mul, left, right)))


def _fit_step(low_counts: tuple[int, int], high_counts: tuple[int, int]) -> _Fit:
    low, high = _low_side(*low_counts), _high_side(*high_counts)
    total = _dot(low.weights, high.weights)
    if not total:
        return _Fit(-math.inf, 0.0, 1.0, 0.0, 0.0)
    return _Fit(
        log_weight=low.log_scale + high.log_scale + math.log(total),
        low_rate=_dot(low.rates, high.weights) / total,
        high_rate=_dot(low.weights, high.rates) / total,
        low_noise=_dot(low.noises, high.weights) / total,
        high_noise=_dot(low.weights, high.noises) / total,
    )


def _fit_flat(passes: int, failures: int) -> _Fit:
    scale, weights = _likelihoods(passes, failures, _UNCHANGED_RATES)
    rate = _dot(weights, _UNCHANGED_RATES) / sum(weights)
    noise = _dot(weights, map(_entropy, _UNCHANGED_RATES)) / sum(weights)
    return _Fit(scale + math.log(sum(weights)), rate, rate, noise, noise)
