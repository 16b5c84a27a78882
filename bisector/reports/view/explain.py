"""Find the simplest condition on the axes that separates failing cells from passing ones."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, product
from operator import and_, or_

from bisector.packages.versions import as_version
from bisector.text import count

# Past these a condition only lists the cells again, and would fit noise as well as a cause.
MOST_AXES = 4
MOST_VALUES = 3
MOST_TERMS = 3
# A passing cell rules a flaky failure out when it would have missed it this rarely.
LUCK = 0.05


@dataclass(frozen=True)
class ObservedCell:
    """This holds the axes and trial counts of a cell that ran."""

    axes: Mapping[str, str]
    passed: int
    ran: int


@dataclass(frozen=True)
class FailurePattern:
    condition: str | None = None  # such as "lib >= 1.1.0 and WORKERS=1"
    rivals: tuple[str, ...] = ()  # as simple, on other axes, and as true of these cells
    caveat: str | None = None

    @property
    def text(self) -> str:
        parts = [f"when {self.condition}"] if self.condition else []
        if self.rivals:
            parts.append(f"these cells cannot tell that from {', or from '.join(self.rivals)}")
        return "; ".join([*parts, *filter(None, [self.caveat])])


@dataclass(frozen=True)
class _Test:
    axis: str
    text: str
    cells: int
    cost: int = 1


class Explainer:
    """This explains the failures of one case. It stores a set of cells as an integer's bits."""

    def __init__(self, points: Sequence[ObservedCell], releases: Collection[str]) -> None:
        """Index the cells by axis. `releases` names the axes whose values are versions."""
        self._points = points
        self._releases = releases
        self._all = (1 << len(points)) - 1
        self._passing = _bits(i for i, point in enumerate(points) if point.passed == point.ran)
        self._axes: dict[str, dict[str, int]] = {}
        for axis in dict.fromkeys(axis for point in points for axis in point.axes):
            cells = defaultdict(list)
            for index, point in enumerate(points):
                cells[point.axes.get(axis, "none")].append(index)
            if len(cells) > 1:
                self._axes[axis] = {value: _bits(cells[value]) for value in in_order(cells)}

    def explain(self, failed: Mapping[int, int]) -> FailurePattern:
        """Explain one failure. `failed` maps a point's index to how many times it showed there."""
        failing = _bits(failed)
        if failing == self._all:
            return FailurePattern(caveat="in every cell that ran" if len(failed) > 1 else None)
        # Another failure may hide this one, so such cells count only if none passes.
        healthy = self._passing or self._all & ~failing
        caveat = (
            self._too_few_trials(failed) if self._passing else "the other cells fail in another way"
        )
        if found := self._conjunctions(failing, healthy):
            return FailurePattern(_said(found[0]), tuple(map(_said, found[1:4])), caveat)
        if terms := self._disjunction(failing, healthy):
            said = [f"({_said(term)})" if len(term) > 1 else _said(term) for term in terms]
            return FailurePattern(" or ".join(said), (), caveat)
        advice = caveat or "if it is flaky, --repeat will show that"
        return FailurePattern(caveat=f"no simple condition separates it from the rest; {advice}")

    def _too_few_trials(self, failed: Mapping[int, int]) -> str | None:
        rate = sum(failed.values()) / sum(self._points[index].ran for index in failed)
        if rate == 1:
            return None
        unsure = sum(p.passed == p.ran and (1 - rate) ** p.ran > LUCK for p in self._points)
        if not unsure:
            return None
        return f"{count(unsure, 'passing cell')} had too few trials to rule it out (raise --repeat)"

    def _conjunctions(self, failing: int, healthy: int) -> list[tuple[_Test, ...]]:
        """Find the cheapest conjunctions that hold in every failing cell and in no healthy one.

        Each uses a different set of axes.
        """
        tests = [found for axis in self._axes if (found := list(self._tests(axis, failing)))]
        if reduce(and_, (found[-1].cells for found in tests), healthy):
            return []
        for size in range(1, MOST_AXES + 1):
            fitting = []
            for chosen in combinations(tests, size):
                terms = [t for t in product(*chosen) if not _cells(t) & healthy]
                fitting += sorted(terms, key=_cost)[:1]
            if fitting:
                return sorted(fitting, key=_cost)
        return []

    def _tests(self, axis: str, failing: int) -> Iterator[_Test]:
        """Yield the tests on an axis that every failing cell satisfies, the narrowest last."""
        cells = self._axes[axis]
        values = [value for value in cells if cells[value] & failing]
        others = [value for value in cells if not cells[value] & failing]
        if not others:
            return
        release = axis in self._releases
        scale = [value for value in cells if as_version(value)]
        if all(map(as_version, values)) and (release or len(values) > 1):
            low, high = values[0], values[-1]
            span = scale[scale.index(low) : scale.index(high) + 1]
            if len(span) < len(scale):
                if high == scale[-1]:
                    text = f"{axis} >= {low}"
                elif low == scale[0]:
                    text = f"{axis} <= {high}"
                else:
                    text = f"{axis} == {low}" if low == high else f"{low} <= {axis} <= {high}"
                yield _Test(axis, text, reduce(or_, (cells[value] for value in span)))
                if span == values:
                    return
        exact = reduce(or_, (cells[value] for value in values))
        if len(values) == 1:
            yield _Test(axis, f"{axis}{' == ' if release else '='}{values[0]}", exact)
        elif len(others) == 1:
            yield _Test(axis, f"{axis} != {others[0]}", exact, 2)
        elif len(values) <= MOST_VALUES:
            yield _Test(axis, f"{axis} in ({', '.join(values)})", exact, len(values))

    def _disjunction(self, failing: int, healthy: int) -> list[tuple[_Test, ...]]:
        """Cover the failing cells with a few boxes, each grown until it meets a healthy cell."""
        terms: list[tuple[_Test, ...]] = []
        left = failing
        while left:
            box = self._grow(left & -left, failing, healthy)
            found = self._conjunctions(box & failing, healthy) if box else []
            if not found or len(terms) == MOST_TERMS:
                return []
            terms.append(found[0])
            left &= ~_cells(found[0])
        # With a term for each cell, nothing has been explained.
        return terms if len(terms) < failing.bit_count() else []

    def _grow(self, seed: int, failing: int, healthy: int) -> int:
        start = {
            axis: next(bits for bits in cells.values() if bits & seed)
            for axis, cells in self._axes.items()
        }
        if reduce(and_, start.values(), healthy):
            return 0
        boxes = []
        axes = list(self._axes)
        for first in range(len(axes)):
            sides = dict(start)
            for axis in axes[first:] + axes[:first]:
                rest = reduce(and_, (sides[a] for a in axes if a != axis), self._all)
                line = list(self._axes[axis].values())
                at = line.index(start[axis])
                for way in (line[at + 1 :], line[:at][::-1]):
                    for bits in way:
                        if not bits & rest & healthy:
                            sides[axis] |= bits
                        elif axis in self._releases:
                            break
            boxes.append(reduce(and_, sides.values()))
        return max(boxes, key=lambda box: (box & failing).bit_count())


def in_order(values: Iterable[str]) -> list[str]:
    """Sort the distinct values: versions oldest first, then the others in their given order."""
    distinct = list(dict.fromkeys(values))
    versions = sorted((version, text) for text in distinct if (version := as_version(text)))
    return [text for _, text in versions] + [text for text in distinct if not as_version(text)]


def _bits(indexes: Iterable[int]) -> int:
    return sum(1 << index for index in indexes)


def _cells(term: Sequence[_Test]) -> int:
    return reduce(and_, (test.cells for test in term))


def _cost(term: Sequence[_Test]) -> int:
    return sum(test.cost for test in term)


def _said(term: Sequence[_Test]) -> str:
    return " and ".join(test.text for test in term)
