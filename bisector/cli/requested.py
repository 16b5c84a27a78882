"""Makes a command out of a function of the API, whose keywords become its flags."""

import inspect
import re
from collections.abc import Callable
from contextlib import closing
from typing import Any

import typer
from pydantic.fields import FieldInfo
from typer.core import TyperCommand

from bisector.cli.display import display
from bisector.cli.options import Json
from bisector.commands.requests import Request
from bisector.errors import BisectorError
from bisector.flags import Flag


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


def _parameter(name: str, flag: Flag, field: FieldInfo) -> inspect.Parameter:
    """Every flag is taken as text. The request then gives it its type."""
    kind = list[str] if flag.many else str if flag.metavar else bool
    help, names = flag.help, flag.names(name)
    if names[0].startswith("-"):
        if flag.many:
            help += " Repeatable."
        if flag.variable:
            help += f" [{flag.variable}]"
        elif field.default:
            help += f" [default: {field.default}]"
        declared = typer.Option(
            None, *names, metavar=flag.metavar or None, help=help, rich_help_panel=flag.group
        )
    else:
        default = ... if field.is_required() else None
        declared = typer.Argument(
            default, metavar=flag.metavar, help=help, rich_help_panel=flag.group
        )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=declared, annotation=kind
    )


def _print_report(result: Any, error: str) -> None:
    from bisector.reports.formats.plan import DryRun

    if isinstance(result._view, DryRun):
        typer.echo(result._view.text())
    else:
        from rich.console import Console

        from bisector.reports.formats.console import print_report

        print_report(result._view, Console(), error)


def command_for(
    call: Callable[..., Any], request: type[Request], fails: Callable[[Any], bool]
) -> Callable[..., None]:
    """Return the command. It exits with 1 if `fails` holds for the result."""

    def show(result: Any, as_json: bool, error: str = "") -> None:
        if as_json:
            typer.echo(result._json, nl=False)
        else:
            _print_report(result, error)

    def command(as_json: Json = False, **keywords: object) -> None:
        try:
            with closing(display()) as listener:
                result = call(progress=listener, **keywords)
        except (BisectorError, KeyboardInterrupt) as error:
            if kept := getattr(error, "result", None):
                show(kept, as_json, str(error))
            raise
        show(result, as_json)
        raise typer.Exit(int(fails(result)))

    own = (
        inspect.signature(command)
        .parameters["as_json"]
        .replace(kind=inspect.Parameter.KEYWORD_ONLY)
    )
    flags = [_parameter(name, flag, request.model_fields[name]) for name, flag in request.flags()]
    vars(command)["__signature__"] = inspect.Signature([*flags, own])
    command.__name__, command.__doc__ = call.__name__, call.__doc__
    return command
