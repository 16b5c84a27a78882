"""`bisector run --dry-run`."""

from collections.abc import Sequence

import typer

from bisector.cli.display import Display
from bisector.matrix.expand import by_environment
from bisector.model import Cell
from bisector.reports.formats.json_report import SCHEMA, dumps
from bisector.reports.inert import inert
from bisector.text import count, one_line, redact
from bisector.trials.executor import Executor

_UNKNOWN = (
    "backend",
    "gpu",
    "driver",
    "outcome",
    "signal",
    "exception",
    "exit_code",
    "signature",
    "stack",
    "seconds",
    "log",
)


def print_plan(cells: Sequence[Cell], executor: Executor, display: Display, as_json: bool) -> None:
    obstacles = [executor.obstacle(cell) for cell in cells]
    built = [False] * len(cells)
    missing = 0
    for group in by_environment(cells):
        if runnable := [index for index in group if not obstacles[index]]:
            ready = executor.is_built(cells[runnable[0]])
            missing += not ready
            for index in runnable:
                built[index] = ready
    display.close()
    rows = list(zip(cells, built, obstacles, strict=True))
    if as_json:
        listed = [_cell_json(*row) for row in rows]
        typer.echo(redact(dumps({"schema": SCHEMA, "run": None, "cells": listed})), nl=False)
        return
    lines = []
    for cell, ready, obstacle in rows:
        state = "skipped" if obstacle else "built" if ready else "to build"
        marks = [*(["control"] * cell.control), *(f"{name} is yanked" for name in cell.yanked)]
        remark = "".join(f" ({mark})" for mark in ([obstacle] if obstacle else marks))
        lines.append(f"{state:<9} {one_line(f'{cell.case.name}: {cell.label}{remark}', 300)}")
    lines.append(f"{count(len(cells), 'cell')}; {count(missing, 'environment')} to build")
    typer.echo(inert(redact("\n".join(lines))))


def _cell_json(cell: Cell, built: bool, obstacle: str | None) -> dict[str, object]:
    return {
        "case": cell.case.name,
        "packages": cell.packages,
        "python": cell.recipe.python[0],
        "platform": cell.platform.name,
        "env": cell.env,
        **dict.fromkeys(_UNKNOWN),
        "counts": {},
        "control": cell.control,
        "yanked": list(cell.yanked),
        "built": built,
        "reason": obstacle,
    }
