"""The `bisector` command."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from bisector import __version__
from bisector.cli.streams import prepare_streams
from bisector.errors import BisectorError, from_system
from bisector.hiding.replace import redact
from bisector.reports.inert import inert

# Each command, with the module of this package that defines it.
_COMMANDS = {
    "run": "trials",
    "bisect": "trials",
    "upgrade": "trials",
    "workaround": "workaround",
    "stacks": "stacks",
    "shrink": "shrink",
    "report": "report",
    "show": "show",
    "shell": "show",
    "export": "show",
    "init": "upkeep",
    "doctor": "upkeep",
    "cache": "upkeep",
}


def _application(words: list[str]) -> typer.Typer:
    """Load only the command that is asked for. Help, or a misspelt name, needs them all."""
    app = typer.Typer(
        help="Run repro cases across framework versions and containers, and bisect hangs and "
        "crashes.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [word for word in words[:1] if word in _COMMANDS] or _COMMANDS:
        module = import_module(f"bisector.cli.{_COMMANDS[name]}")
        command = getattr(module, name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(cls=getattr(module, "COMMAND_CLASS", None))(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"bisector {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def _interrupt(*_: object) -> None:
    # Once is enough. A second signal must not cut the cleaning up short.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _leave(code: int, message: str = "") -> NoReturn:
    """At once: threads may still be waiting on work that has been cancelled."""
    try:
        if message:
            print(inert(redact(message)), file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code)


def main() -> None:
    prepare_streams()
    # Both shorten the start: the imports to come make little garbage, and no plugin is wanted.
    gc.set_threshold(100_000)
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        _application(sys.argv[1:])(prog_name="bisector")
    except SystemExit as stop:
        _leave(stop.code if isinstance(stop.code, int) else 1)
    except BisectorError as error:
        _leave(error.exit_code, f"error: {error}")
    except KeyboardInterrupt:
        _leave(130)
    except OSError as error:
        _leave(3, f"error: {from_system(error)}")
