"""Groups commits that build the same files. A search takes a run of them as one candidate."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bisector.bisection.search.step import Estimate, NextProbe, Tally


class IdenticalBuilds:
    """Maps a path's indexes to those of a shorter path with one place for each build, and back."""

    def __init__(
        self, size: int, tallies: Mapping[int, Tally], contents: Mapping[int, str]
    ) -> None:
        runs = [] if _disagree(tallies, contents) else _runs(size, tallies, contents)
        self._last = dict(runs)
        inside = {index for first, last in runs for index in range(first + 1, last + 1)}
        self._firsts = [index for index in range(size) if index not in inside]
        self._place = {
            index: place
            for place, first in enumerate(self._firsts)
            for index in range(first, self._last.get(first, first) + 1)
        }
        self.size = len(self._firsts)
        self.tallies: dict[int, Tally] = {}
        for index, tally in tallies.items():
            known = self.tallies.get(place := self._place[index], Tally())
            self.tallies[place] = Tally(
                known.passes + tally.passes,
                known.failures + tally.failures,
                known.skipped or tally.skipped,
            )

    def inward(self, index: int) -> int:
        return self._place[index]

    def weights(self, prior: Sequence[float]) -> list[float]:
        return [prior[first] for first in self._firsts] if prior else []

    def outward(self, place: int) -> int:
        """Return the commit of this build that is nearest to the boundary, for the proof's sake."""
        failing = self.tallies.get(place, Tally()).failures or place == self.size - 1
        return self._firsts[place] if failing else self._end(place)

    def step(self, step: NextProbe) -> NextProbe:
        found: Estimate = step.answer
        answer = replace(
            found,
            last_good=None if found.last_good is None else self._end(found.last_good),
            first_bad=None if found.first_bad is None else self._firsts[found.first_bad],
            likeliest=None if found.likeliest is None else self._firsts[found.likeliest],
            suspects=tuple(self._firsts[place] for place in found.suspects),
        )
        return NextProbe(None if step.probe is None else self.outward(step.probe), answer)

    def _end(self, place: int) -> int:
        return self._last.get(self._firsts[place], self._firsts[place])


def _disagree(tallies: Mapping[int, Tally], contents: Mapping[int, str]) -> bool:
    """Say whether identical builds behave differently, so that none may speak for another."""
    kinds = defaultdict(set)
    for index, content in contents.items():
        kinds[content].add((bool(tallies[index].passes), bool(tallies[index].failures)))
    return any({(True, False), (False, True)} <= seen for seen in kinds.values())


def _runs(
    size: int, tallies: Mapping[int, Tally], contents: Mapping[int, str]
) -> list[tuple[int, int]]:
    runs: list[tuple[int, int]] = []
    content = None
    for index in sorted(tallies):
        before, content = content, None if tallies[index].skipped else contents.get(index)
        runs.append((runs.pop()[0] if content and content == before else index, index))
    return [(first, last) for first, last in runs if 0 < last - first < size - 1]
