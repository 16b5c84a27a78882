"""Compares two configurations key by key, and writes any mixture of the two.

Tables are compared by their keys, and so are two lists of as many tables. Any other list is one
value. A table that only one side has is in a mixture if any of its keys is.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

from bisector.bisection.settings.config_files import ConfigFile, key_text, literal
from bisector.bisection.settings.yaml_trees import own_tag
from bisector.errors import UsageError

ABSENT: Any = object()
_MOST_DIFFERENCES = 2000
Route = tuple[Any, ...]  # the keys and indexes that lead to a value


@dataclass(frozen=True)
class Difference:
    route: Route
    good: Any  # or `ABSENT`
    bad: Any


class Configs:
    """A good and a bad configuration. Every mixture has the bad one's format and order."""

    def __init__(self, good: ConfigFile, bad: ConfigFile) -> None:
        self.good, self.bad = good, bad
        found = list(_differences(good.tree, bad.tree, ()))
        if len(found) > _MOST_DIFFERENCES:
            raise UsageError(
                f"{good.name} and {bad.name} differ in more than the limit of "
                f"{_MOST_DIFFERENCES:,} keys. Give two that are closer."
            )
        uses = Counter(_name(each.route) for each in found)
        self.differences = {
            _name(each.route, exact=uses[_name(each.route)] > 1): each for each in found
        }
        self._routes = {each.route for each in found}
        self._tables = {route[:at] for route in self._routes for at in range(len(route))}
        self.mixture({each.route: each.good for each in found})  # the format may refuse a value

    def mixture(self, values: Mapping[Route, Any]) -> bytes:
        """Return the file with these values. A key that differs and is not given is left out."""
        tree = self._mixed(self.good.tree, self.bad.tree, (), values)
        return self.bad.holding({} if tree is ABSENT else tree)

    def as_saved(self) -> tuple[bytes, bytes]:
        """Return the good and the bad file as they are, unless the good one has another format."""
        is_alike = self.good.format == self.bad.format
        return self.good.content if is_alike else self.bad.holding(self.good.tree), self.bad.content

    def _mixed(self, good: Any, bad: Any, route: Route, values: Mapping[Route, Any]) -> Any:
        if route in self._routes:
            return values.get(route, ABSENT)
        if route not in self._tables:
            return bad
        mixed = copy(good if bad is ABSENT else bad)
        for key, before, after in _children(good, bad):
            mixed[key] = self._mixed(before, after, (*route, key), values)
            if mixed[key] is ABSENT:
                del mixed[key]
        is_in_both = good is not ABSENT and bad is not ABSENT
        return mixed if mixed or is_in_both else ABSENT


def _children(good: Any, bad: Any) -> list[tuple[Any, Any, Any]]:
    """Return each key with its two values, or nothing if the two can only be compared whole."""
    present = [side for side in (bad, good) if side is not ABSENT]
    if len(set(map(own_tag, present))) > 1:
        return []
    if all(isinstance(side, dict) for side in present):
        before, after = ({} if good is ABSENT else good), ({} if bad is ABSENT else bad)
        return [(key, before.get(key, ABSENT), after.get(key, ABSENT)) for key in after | before]
    are_lists = isinstance(good, list) and isinstance(bad, list) and len(good) == len(bad)
    if are_lists and all(isinstance(each, dict) for each in (*good, *bad)):
        return list(zip(range(len(bad)), good, bad, strict=True))
    return []


def _differences(good: Any, bad: Any, route: Route) -> Iterator[Difference]:
    if children := _children(good, bad):
        for key, before, after in children:
            yield from _differences(before, after, (*route, key))
    elif good is ABSENT or bad is ABSENT or literal(good) != literal(bad):
        yield Difference(route, good, bad)


def _name(route: Route, exact: bool = False) -> str:
    """Name a key, as `layers[2].size`. An `exact` name quotes a key that could be mistaken."""
    name = ""
    for key in route:
        if isinstance(key, int):
            name += f"[{key}]"
        elif exact and isinstance(key, str) and not key.isidentifier():
            name += f".{json.dumps(key, ensure_ascii=False)}"
        else:
            name += f".{key_text(key)}"
    return name.removeprefix(".") or "the whole file"
