"""`bisector export`."""

from pathlib import Path
from typing import Annotated

import typer

from bisector.cli.show import CaseOption, CellArgument, PlatformOption, RunOption, SetOption


def export(
    cell: CellArgument = None,
    run: RunOption = None,
    case: CaseOption = None,
    settings: SetOption = None,
    platform: PlatformOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="By default CASE-repro."),
    ] = None,
) -> None:
    """Write a folder that reproduces one cell without bisector."""
    from rich.console import Console

    from bisector.reports.export.folder import export_cell
    from bisector.reports.formats.terminal import Page
    from bisector.reports.view.select import pick
    from bisector.results.runs import find_run, read_run

    entry, trial = pick(read_run(find_run(run)), cell, case, settings, platform)
    folder, limits = export_cell(entry, trial, output)
    page = Page(Console())
    page.say(f"Exported {entry.cell.case.name} ({entry.label}).", "bold")
    page.line("  reproduce it:  sh ", str(folder / "run.sh"))
    page.line("  report it:     ", str(folder / "ISSUE.md"))
    for limit in limits:
        page.say(limit, "yellow", "  ", 4)
    page.print()
