"""Keep an argument that stands in the way of another change of the library.

Without `strict=True`, a script may still fail on one side and pass on the other, but now because
the default changed. So both sides run traced, and may differ in no way in which they did not.
"""

import ast
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from bisector.bisection.loop import Search
from bisector.shrinking.repro import Repro
from bisector.shrinking.sides import BAD, GOOD, Sides
from bisector.trials.executor import STEPS, Limits

_Values = dict[str, set[str]]  # by function, or by function and parameter


class DefaultsCheck:
    def __init__(self, sides: Sides, packages: Collection[str]) -> None:
        """Set up the check. `packages` are those in which the two sides differ."""
        self._sides, self._packages = sides, tuple(packages)
        self._differences: dict[Repro, set[str]] = {}

    def new_differences(self, before: Repro, after: Repro, limits: Limits) -> Search[set[str]]:
        """Return the functions and parameters in which the sides differ only after an edit."""
        if not self._packages or not drops_an_argument(before.source, after.source):
            return set()
        found = yield from self._differing(after, limits)
        return found and found - (yield from self._differing(before, limits))

    def _differing(self, repro: Repro, limits: Limits) -> Search[set[str]]:
        if repro not in self._differences:
            good = yield from self._traced(repro, GOOD, limits)
            bad = yield from self._traced(repro, BAD, limits)
            # The bad side may end early, so what only the good side reaches says nothing.
            functions = {name for name in bad if "\t" not in name and name not in good}
            values = {n for n in bad if bad[n] and good.get(n) and bad[n].isdisjoint(good[n])}
            self._differences[repro] = functions | values
        return self._differences[repro]

    def _traced(self, repro: Repro, side: str, limits: Limits) -> Search[_Values]:
        result = yield from self._sides.trial(repro, side, replace(limits, traced=self._packages))
        self._sides.taken.pop()  # tracing slows it, so it is no sample of the script
        values: _Values = defaultdict(set)
        for line in result.artifacts.get(STEPS, b"").decode("utf-8", "replace").splitlines():
            function, *rest = line.split("\t", 2)
            values["\t".join([function, *rest[:1]])].update(rest[1:])
        return values


def drops_an_argument(before: str, after: str) -> bool:
    """Say whether an edit leaves a call with arguments that no call of that function had."""
    old, new = _calls(before), _calls(after)
    return any(
        name == other and (count < most or keywords < all_keywords)
        for name, count, keywords in new - old
        for other, most, all_keywords in old
    )


def _calls(source: str) -> Counter[tuple[str, int, frozenset[str | None]]]:
    return Counter(
        (
            getattr(node.func, "attr", None) or getattr(node.func, "id", ""),
            len(node.args),
            frozenset(keyword.arg for keyword in node.keywords),
        )
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call)
    )
