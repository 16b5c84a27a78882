"""`bisector shrink`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from bisector.cli.display import display
from bisector.cli.options import Json
from bisector.errors import require_linux
from bisector.text import count, duration, names


def shrink(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The script to write.")
    ],
    run: Annotated[
        str | None,
        typer.Argument(metavar="[RUN]", help="A run's folder or name. By default the latest."),
    ] = None,
    cell: Annotated[
        str | None,
        typer.Option("--cell", metavar="CELL", help="In a matrix: a failure's letter or a cell."),
    ] = None,
    budget: Annotated[str, typer.Option(metavar="TIME", help="Stop after this long.")] = "10 min",
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="network|processes|files", help="Let edited code reach these."),
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Run edited code even if it cannot be confined.")
    ] = False,
    pull: Annotated[
        Literal["missing", "always", "never"],
        typer.Option(envvar="BISECTOR_PULL", help="When an image may be downloaded."),
    ] = "missing",
    srun: Annotated[
        str | None, typer.Option(metavar="OPTIONS", help="For srun, in place of the run's own.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the smallest script that still fails on the bad side and passes on the good."""
    require_linux()
    from bisector.backends.slurm.options import checked_options
    from bisector.commands import shrink as command
    from bisector.commands.values import choice, parsed
    from bisector.matrix.file.schema import parse_duration
    from bisector.reports.formats.json_report import SCHEMA, dumps
    from bisector.trials.executor import ALLOWANCES

    seconds = parsed("--budget", parse_duration, budget) or 0.0
    allowed = tuple(str(parsed("--allow", choice(*ALLOWANCES), each)) for each in allow or ())
    parsed("--srun", checked_options, srun)
    with closing(display()) as listener:
        request = command.ShrinkRequest(run, cell, output, seconds, pull, allowed, yes, srun)
        done = command.shrink(request, listener)
    if as_json:
        typer.echo(dumps({"schema": SCHEMA, **done}), nl=False)
    else:
        _print(done, Path(done["output"]).read_text("utf-8"))
    raise typer.Exit(130 if done["stopped"] == "interrupted" else 0)


def _print(done: dict[str, Any], script: str) -> None:
    from rich.console import Console

    from bisector.reports.formats.terminal import Page
    from bisector.shrinking.header import MARK

    page, code = Page(Console()), script.partition(MARK)[2].splitlines()[1:]
    effort = f"{count(done['trials'], 'trial')} and {duration(done['seconds'])}"
    before, after = count(done["lines_before"], "line"), done["lines"]
    page.say(f"Shrunk from {before} to {after}, in {effort}: {done['output']}", "bold")
    page.gap()
    page.block("\n".join(code[:30] + ["..."] * (len(code) > 30)), 4)
    page.gap()
    facts = {
        "signature": done["signature"],
        "fails on": done["bad"],
        "passes on": done["good"],
        "dropped": _dropped(done["dropped"]),
        "still needs": ", ".join(done["needs"]),
        "repeat": done["command"],
    }
    page.facts((name, text) for name, text in facts.items() if text)
    for note in done["notes"]:
        page.gap()
        page.say(note, lead="  ")
    page.gap()
    page.say("`bisector export` writes a bug report with this script.")
    page.print()


def _dropped(parts: list[str]) -> str:
    """Name what was dropped. A shell has dozens of variables, so those are only counted."""
    from bisector.shrinking.repro import PartKind

    named = [part for part in parts if not part.startswith(PartKind.PASSED)]
    if inherited := len(parts) - len(named):
        named.append(f"{count(inherited, 'variable')} of your shell")
    return names(named, 12)
