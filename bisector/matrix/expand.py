"""Expands a whole matrix to cells, and divides them into shards."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from bisector.matrix.axes import Axes
from bisector.matrix.cells import Point
from bisector.matrix.file.validate import bare_name
from bisector.model import Cell
from bisector.text import digest

MOST_CELLS = 100_000


def expand(axes: Axes) -> list[Cell]:
    keys = axes.matrix.spec.packages
    _check_size(axes, math.prod(map(len, keys.values())))  # before any index is asked
    values = {bare_name(key): axes.values(key) for key in keys}
    _check_size(axes, math.prod(map(len, values.values())))
    releases = [[value.release for value in axis if value.release] for axis in values.values()]
    combinations = []
    for chosen in product(*values.values()):
        named = dict(zip(values, chosen, strict=True))
        yanked = tuple(name for name, v in named.items() if v.release and v.release.yanked)
        combinations.append(({name: value.text for name, value in named.items()}, yanked))
    cells: list[Cell] = []
    for case, platform in axes.pairs:
        for python in axes.pythons(case, platform):
            interpreters = axes.interpreters(python, case, platform, releases)
            for packages, yanked in combinations:
                cells += axes.maker.cells(
                    Point(case, platform, packages, python, interpreters, yanked)
                )
    if not cells:
        message = "'exclude' and 'only' leave no cell to run. Loosen them, or choose other cells."
        raise axes.matrix.document.error(("exclude",), message)
    return cells


def _check_size(axes: Axes, combinations: int) -> None:
    total = 0
    for case, platform in axes.pairs:
        widths: dict[str, int] = {}
        for layer in axes.maker.layers(case, platform):
            widths |= {name: max(len(v), widths.get(name, 1)) for name, v in layer.env.items()}
        total += combinations * len(axes.pythons(case, platform)) * math.prod(widths.values())
    if total > MOST_CELLS:
        shown = f"{total:,}" if total < 10**15 else "countless"
        message = f"the axes multiply to {shown} cells, past the limit of {MOST_CELLS:,}."
        raise axes.matrix.document.error(
            ("packages",), f"{message} Narrow them, or split the file."
        )


def by_environment(cells: Sequence[Cell]) -> list[list[int]]:
    """Return the cells' indexes, in groups that share an environment."""
    groups: dict[str, list[int]] = defaultdict(list)
    keys: dict[tuple[int, int], str] = {}
    for index, cell in enumerate(cells):
        if (pair := (id(cell.recipe), id(cell.platform))) not in keys:
            keys[pair] = digest(cell.recipe, cell.platform.image)
        groups[keys[pair]].append(index)
    return list(groups.values())


def plan_of(cells: Sequence[Cell]) -> str:
    """Return a digest that is equal on every machine that expands the matrix to the same cells."""
    return digest([(cell.case.name, cell.axes) for cell in cells])


def shard(cells: Sequence[Cell], number: int, total: int) -> list[Cell]:
    """Return one shard's cells, counting from 1. Cells that share an environment stay together."""
    groups: dict[object, list[int]] = defaultdict(list)
    for index, cell in enumerate(cells):
        # Only what the matrix itself says, since each shard's machine must divide alike.
        groups[cell.python, cell.recipe.pins, cell.recipe.requirements].append(index)
    loads = [0] * min(total, len(groups))
    mine: list[int] = []
    for group in sorted(groups.values(), key=len, reverse=True):
        lightest = loads.index(min(loads))
        loads[lightest] += len(group)
        if lightest == number - 1:
            mine += group
    return [cells[index] for index in sorted(mine)]
