"""`bisector run` and `bisector bisect`, whose flags are the keywords of the API."""

import inspect
import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import MISSING
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from bisector import api
from bisector.cli.display import display
from bisector.errors import BisectorError
from bisector.flags import Flag
from bisector.workflows.options import BisectOptions, Options, RunOptions

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


class Grouped(TyperCommand):
    """Its help has a section for each purpose."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            group = getattr(parameter, "rich_help_panel", None) or "Output"
            groups.setdefault(group, []).extend(filter(None, [parameter.get_help_record(ctx)]))
        for group, rows in groups.items():
            with formatter.section(group):
                formatter.write_dl([(re.sub(r" <.*>$", "", name), help) for name, help in rows])


def _parameter(name: str, flag: Flag, default: object) -> inspect.Parameter:
    kind = list[str] if flag.many else str if flag.metavar else bool
    help, names = flag.help + " Repeatable." * flag.many, flag.names(name)
    if names[0].startswith("-"):
        help += f" [{flag.variable}]" if flag.variable else f" [default: {default}]" * bool(default)
        declared = typer.Option(
            None, *names, metavar=flag.metavar or None, help=help, rich_help_panel=flag.group
        )
    else:
        declared = typer.Argument(
            ... if default is MISSING else None,
            metavar=flag.metavar,
            help=flag.help,
            rich_help_panel=flag.group,
        )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=declared, annotation=kind
    )


def _command(
    call: Callable[..., Any], options: type[Options], fails: Callable[[Any], bool]
) -> Callable[..., None]:
    def command(as_json: Json = False, **keywords: object) -> None:
        try:
            with closing(display()) as listener:
                result = call(progress=listener, **keywords)
        except (BisectorError, KeyboardInterrupt) as error:
            if kept := getattr(error, "result", None):
                _show(kept, as_json, str(error))
            raise
        _show(result, as_json)
        raise typer.Exit(int(fails(result)))

    own = (
        inspect.signature(command)
        .parameters["as_json"]
        .replace(kind=inspect.Parameter.KEYWORD_ONLY)
    )
    flags = [_parameter(*described) for described in options.flags()]
    vars(command)["__signature__"] = inspect.Signature([*flags, own])
    command.__name__, command.__doc__ = call.__name__, call.__doc__
    return command


def _show(result: api.RunResult | api.BisectResult, as_json: bool, error: str = "") -> None:
    from bisector.reports.formats.plan import DryRun

    if as_json:
        typer.echo(result._json, nl=False)
    elif isinstance(result._view, DryRun):
        typer.echo(result._view.text())
    else:
        from rich.console import Console

        from bisector.reports.formats.console import print_report

        print_report(result._view, Console(), error)


run = _command(api.run, RunOptions, lambda result: result.tripped)
bisect = _command(api.bisect, BisectOptions, lambda result: result.status not in ("found", "range"))
