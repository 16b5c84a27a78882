"""`bisector show`, `shell` and `export`, which each choose one stored cell."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from bisector.errors import require_linux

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

    entry, trial = _pick(run, cell, case, settings, platform)
    if as_json:
        typer.echo(dumps({"schema": SCHEMA, **cell_json(entry, trial)}), nl=False)
    else:
        print_cell(entry, trial, Console(), full)


def shell(
    cell: CellArgument = None,
    run: RunOption = None,
    case: CaseOption = None,
    settings: SetOption = None,
    platform: PlatformOption = None,
    pull: Annotated[
        Literal["missing", "always", "never"],
        typer.Option(envvar="BISECTOR_PULL", help="When an image may be downloaded."),
    ] = "missing",
) -> None:
    """Open a shell in one cell's environment, beside the case's files."""
    require_linux()
    from bisector.cli.display import display
    from bisector.commands.shell import open_shell

    raise typer.Exit(open_shell(*_pick(run, cell, case, settings, platform), pull, display()))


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
    original: Annotated[
        bool, typer.Option("--original", help="The case as it ran, even if it has been shrunk.")
    ] = False,
) -> None:
    """Write a folder that reproduces one cell without bisector."""
    from rich.console import Console

    from bisector.reports.export.folder import export_pair
    from bisector.reports.formats.terminal import Page
    from bisector.reports.view.pairs import pair_of

    exactly = bool(settings or platform or (cell or "").isdecimal())
    pair = pair_of(*_pick(run, cell, case, settings, platform), exactly)
    folder, limits = export_pair(pair, output, not original)
    page, shrunk = Page(Console()), ", shrunk" * bool(not original and pair.shrunk())
    page.say(f"Exported {pair.bad.cell.case.name}{shrunk} ({pair.label(pair.bad)}).", "bold")
    page.line("  reproduce it:  sh ", str(folder / "run.sh"))
    if (folder / "run-good.sh").exists():
        page.line("  the good side: sh ", str(folder / "run-good.sh"))
    page.line("  report it:     ", str(folder / "ISSUE.md"))
    page.say("Read it first: a secret that looks like an ordinary word is not hidden.", lead="  ")
    for limit in limits:
        page.say(limit, "yellow", "  ", 4)
    page.print()


def _pick(run: str | None, *choice: Any) -> tuple[Any, Any]:
    from bisector.reports.view.select import pick
    from bisector.results.runs import find_run, read_run

    return pick(read_run(find_run(run)), *choice)
