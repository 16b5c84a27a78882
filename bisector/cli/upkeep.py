"""`bisector init`, `doctor` and `cache`."""

import time
from dataclasses import asdict
from typing import Annotated, Any

import typer

from bisector.cli.options import Json
from bisector.errors import UsageError, require_linux
from bisector.hiding.replace import redact
from bisector.reports.inert import inert
from bisector.text import one_line, size_text

cache = typer.Typer(
    help="List or prune environments, images and the Docker volume.", rich_markup_mode=None
)


def init(
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="For --weekly: the tests, if not pytest."),
    ] = None,
    workflow: Annotated[
        bool, typer.Option("--workflow", help="Also write a nightly GitHub Actions workflow.")
    ] = False,
    weekly: Annotated[
        bool, typer.Option("--weekly", help="Write a workflow that proposes an upgrade each week.")
    ] = False,
) -> None:
    """Write a matrix and a case to start from, or a scheduled workflow."""
    from bisector.commands.init import write_examples, write_weekly

    if command and not weekly:
        raise UsageError("only --weekly takes a command. Add it, or leave the command out.")
    lines = list(write_weekly(command or ())) if weekly else []
    if workflow or not weekly:
        lines += write_examples(workflow)
    typer.echo("\n".join(dict.fromkeys(lines)))


def doctor(as_json: Json = False) -> None:
    """Check uv, the index, the disk, Docker, the GPUs, Apptainer and Slurm."""
    require_linux()
    from bisector.commands.doctor import run_checks

    checks = run_checks()
    lines = [
        f"{c.state:<8}{c.name:<12}{c.found}" + (f"\n{' ' * 20}{c.remedy}" if c.remedy else "")
        for c in checks
    ]
    _echo({"checks": list(map(asdict, checks))}, lines, as_json)
    raise typer.Exit(3 * any(check.state == "problem" for check in checks))


@cache.callback(invoke_without_command=True)
def _default(context: typer.Context, as_json: Json = False) -> None:
    require_linux()
    if not context.invoked_subcommand:
        list_cache(as_json)


@cache.command("list")
def list_cache(as_json: Json = False) -> None:
    """Show what is kept, least recently used first."""
    from bisector.commands.cache import contents

    kept, lines = contents(), []
    for store in kept["stores"]:
        lines.append(f"{store['backend']}: {size_text(store['bytes'])} in {store['place']}")
        for entry in store["entries"]:
            day = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry["used"]))
            lines.append(f"  {day}  {entry['kind']:<12} {one_line(str(entry['label']))}")
    for image in kept["images"]:
        lines.append(f"image: {image['tag']}, {size_text(image['bytes'])}, from {image['source']}")
    _echo(kept, lines, as_json)


@cache.command()
def prune(
    older_than: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Only what has been idle this long, such as 30d."),
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Only until each store is within this size.")
    ] = None,
) -> None:
    """Remove what is not in use. Results are never touched."""
    from bisector.commands.cache import prune
    from bisector.commands.values import parsed
    from bisector.matrix.file.schema import parse_duration, parse_size

    age, size = parsed("--older-than", parse_duration, older_than), parsed("--to", parse_size, to)
    for line in prune(age, size):
        typer.echo(line)


def _echo(document: dict[str, Any], lines: list[str], as_json: bool) -> None:
    from bisector.reports.formats.json_report import SCHEMA, dumps

    text = dumps({"schema": SCHEMA, **document}) if as_json else inert("\n".join(lines)) + "\n"
    typer.echo(redact(text), nl=False)
