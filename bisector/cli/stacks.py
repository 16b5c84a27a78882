"""`bisector stacks`."""

from typing import Annotated

import typer

from bisector.cli.options import Json
from bisector.errors import UsageError, require_linux
from bisector.reports.inert import inert


def stacks(
    pid: Annotated[
        int | None, typer.Argument(metavar="[PID]", min=1, help="The job's first process.")
    ] = None,
    job: Annotated[
        str | None, typer.Option(metavar="ID", help="A Slurm job of yours, on all its nodes.")
    ] = None,
    full: Annotated[
        bool,
        typer.Option("--full", help="Every native frame of every process, however long it takes."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Show where a running job is stuck, and leave it running."""
    require_linux()
    from bisector.commands.job_stacks import look_at_job
    from bisector.commands.stacks import look_at
    from bisector.reports.stacks import brief_stack

    if pid and not job:
        found = look_at(pid, full)
    elif job and not pid:
        found = look_at_job(job, full)
    else:
        raise UsageError("say which job: give its first process, or else --job for one of Slurm's.")
    if as_json:
        from bisector.reports.formats.json_report import SCHEMA, dumps

        typer.echo(dumps({"schema": SCHEMA, **found}), nl=False)
        return
    stack = found["stack"] if full else brief_stack(found["stack"])
    parts = [found["signature"], stack, *found["notes"]]
    if found["state"] != "working":
        parts.append(f"If it began with an upgrade, try this next:\n  {found['command']}")
    typer.echo(inert("\n\n".join(parts)))
