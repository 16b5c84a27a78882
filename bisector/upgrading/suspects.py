"""Keeps the releases that may still be a failure's cause, and chooses what to try next.

A suspect is one release of one package: the guess that the test fails from that release on. A
probe caps some packages and leaves the others at their newest, so it is evidence about every
failure at once. This module is pure.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from packaging.version import Version

Versions = Mapping[str, Version]
# A probe that yields this share of a bit is good enough. More caps would only move it further
# from the newest environment, and clear fewer packages if it passes.
_GOOD_ENOUGH = 0.96
_MOST_CAPS_TRIED = 24


@dataclass(frozen=True, eq=False)
class Axis:
    """Holds one package's way from the good side to the bad."""

    name: str
    start: Version | None  # None: the good side lacks it
    releases: Sequence[Version]  # after `start`, through the bad side's
    _reached: dict[Version, int] = field(default_factory=dict)

    @property
    def is_downward(self) -> bool:
        return bool(self.start and self.releases[-1] < self.start)

    def reached(self, versions: Versions) -> int:
        """Return how many of the releases an environment is at or past."""
        if not (own := versions.get(self.name)):
            return 0
        if own not in self._reached:
            downward = self.is_downward
            self._reached[own] = sum(own <= r if downward else r <= own for r in self.releases)
        return self._reached[own]

    def version(self, reached: int) -> Version | None:
        return self.releases[reached - 1] if reached else self.start

    @cached_property
    def likelihoods(self) -> list[float]:
        """Return each release's share of the suspicion. Few patch releases break anything."""
        steps = pairwise([self.start or Version("0"), *self.releases])
        sizes = [4 if a.major != b.major else 2 if a.minor != b.minor else 1 for a, b in steps]
        return [size / sum(sizes) for size in sizes]


@dataclass(frozen=True)
class Range:
    """Holds the releases of one package that are still suspects."""

    axis: Axis
    passed: int  # the furthest that it `reached` where the test passed
    weights: Sequence[float]  # of each release after that, through the first where the test failed

    @property
    def failed(self) -> int:
        return self.passed + len(self.weights)

    def spared(self, reached: int) -> float:
        """Return the weight of the suspects that an environment which got this far lacks."""
        return sum(self.weights[max(0, reached - self.passed) :])

    @property
    def caps(self) -> range:
        """List the positions at which a cap tells suspects apart. Absence cannot be asked for."""
        return range(self.passed if self.axis.version(self.passed) else 1, self.failed)


class Suspects:
    """Holds the suspects that agree with all the environments in which one test was judged."""

    def __init__(
        self,
        axes: Sequence[Axis],
        weights: Mapping[str, float],
        passing: Sequence[Versions],
        failing: Sequence[Versions],
    ) -> None:
        found = {}
        for axis in axes:
            passed = max(map(axis.reached, passing), default=0)
            failed = min(map(axis.reached, failing))
            if passed < failed:
                own = [weights.get(axis.name, 1.0) * each for each in axis.likelihoods]
                found[axis] = passed, own[passed:failed]
        total = sum(sum(own) for _, own in found.values())
        self.ranges = {
            axis.name: Range(axis, passed, [weight / total for weight in own])
            for axis, (passed, own) in sorted(found.items(), key=lambda each: -sum(each[1][1]))
        }

    def __len__(self) -> int:
        return sum(len(each.weights) for each in self.ranges.values())

    def is_split_by(self, versions: Versions) -> bool:
        """Say whether a trial of this environment would clear a suspect, however it ends."""
        reached = [(each, each.axis.reached(versions)) for each in self.ranges.values()]
        return any(r > e.passed for e, r in reached) and any(r < e.failed for e, r in reached)

    def single_caps(self) -> Iterator[dict[str, Version]]:
        """Yield caps of one package, for when packages move in step and a design tells nothing."""
        for name, each in self.ranges.items():
            caps = each.caps
            for at in dict.fromkeys([len(caps) // 2, 3 * len(caps) // 4, -1, 0] if caps else ()):
                if version := each.axis.version(caps[at]):
                    yield {name: version}


def design(questions: Sequence[Suspects]) -> dict[str, Version]:
    """Choose caps that come near to halving the suspects of every question at once."""
    involved: dict[str, list[tuple[int, Range]]] = defaultdict(list)
    for number, suspects in enumerate(questions):
        for name, each in suspects.ranges.items():
            involved[name].append((number, each))
    passing = [0.0] * len(questions)  # the chance of each, with the caps so far
    caps = {}
    for name in sorted(involved, key=lambda n: -max(sum(e.weights) for _, e in involved[n])):
        own = involved[name]
        choices = sorted({cap for _, each in own for cap in each.caps}, reverse=True)
        chances = {
            cap: [passing[number] + each.spared(cap) for number, each in own]
            for cap in choices[:: 1 + len(choices) // _MOST_CAPS_TRIED] + choices[-1:]
        }
        merits = {cap: _merit(each) for cap, each in chances.items()}
        best = max(merits, key=merits.__getitem__, default=None)
        if best is None or merits[best][0] <= _merit([passing[n] for n, _ in own])[0] + 1e-9:
            continue
        if version := own[0][1].axis.version(best):
            caps[name] = version
            for (number, _), chance in zip(own, chances[best], strict=True):
                passing[number] = chance
    return caps


def _merit(chances: Sequence[float]) -> tuple[float, float]:
    bits = [-p * math.log2(p) - (1 - p) * math.log2(1 - p) if 0 < p < 1 else 0 for p in chances]
    return sum(min(each, _GOOD_ENOUGH) for each in bits), sum(bits)
