"""`bisector show`, and the options with which every command chooses a stored cell."""

from typing import Annotated

import typer

CellArgument = Annotated[
    str | None,
    typer.Argument(
        metavar="[CELL]",
        help="A cell's number or a failure's letter, as reports print them, or a case's name.",
        show_default=False,
    ),
]
RunOption = Annotated[
    str | None,
    typer.Option("--run", metavar="RUN", help="A run's folder or name. By default the latest."),
]
CaseOption = Annotated[str | None, typer.Option("--case", metavar="NAME", help="The cell's case.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="AXIS=VALUE", help="The cell's value on an axis. Repeatable."),
]
PlatformOption = Annotated[
    str | None, typer.Option("--platform", metavar="NAME", help="The cell's platform.")
]


def show(
    cell: CellArgument = None,
    run: RunOption = None,
    case: CaseOption = None,
    settings: SetOption = None,
    platform: PlatformOption = None,
    full: Annotated[bool, typer.Option("--full", help="Leave nothing out of the log.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the cell as JSON.")] = False,
) -> None:
    """Show one cell's log, stacks and lock."""
    from rich.console import Console

    from bisector.reports.formats.detail import print_cell
    from bisector.reports.formats.json_report import SCHEMA, cell_json, dumps
    from bisector.reports.view.select import pick
    from bisector.results.runs import find_run, read_run

    entry, trial = pick(read_run(find_run(run)), cell, case, settings, platform)
    if as_json:
        typer.echo(dumps({"schema": SCHEMA, **cell_json(entry, trial)}), nl=False)
    else:
        print_cell(entry, trial, Console(), full)
