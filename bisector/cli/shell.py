"""`bisector shell`."""

import os
import shlex
import signal
from contextlib import ExitStack, closing
from dataclasses import replace

import typer

from bisector.cli import options as shared
from bisector.cli.show import CaseOption, CellArgument, PlatformOption, RunOption, SetOption
from bisector.errors import CannotRun, InfrastructureError
from bisector.reports.inert import inert
from bisector.text import HIDDEN
from bisector.workflows.session import require_linux


def shell(
    cell: CellArgument = None,
    run: RunOption = None,
    case: CaseOption = None,
    settings: SetOption = None,
    platform: PlatformOption = None,
    pull: shared.Pull = shared.PullPolicy.MISSING,
) -> None:
    """Open a shell in one cell's environment, beside the case's files."""
    require_linux()
    from bisector.bisection.kinds.dates import own_lines
    from bisector.cli.display import Display
    from bisector.packages.index import Listings
    from bisector.reports.view.select import pick
    from bisector.results.runs import find_run, read_run
    from bisector.trials.request import make_request
    from bisector.trials.runner import Runner

    entry, trial = pick(read_run(find_run(run)), cell, case, settings, platform)
    chosen, environment = entry.cell, entry.environment
    if (
        environment
        and environment.image
        and not (chosen.platform.image and chosen.platform.image.name)
    ):
        from bisector.model import Image

        image = Image(environment.image_digest)
        chosen = replace(chosen, platform=replace(chosen.platform, image=image))
    options = shared.runner_options((trial and trial.backend) or "auto", pull)
    with (
        closing(Display()) as display,
        closing(Runner(options, Listings(), display)) as runner,
        ExitStack() as leases,
    ):
        try:
            builder = runner.builder(chosen)
            if not (ready := environment and builder.reopen(environment.key, leases)):
                if HIDDEN in repr(chosen.recipe.indexes):
                    raise CannotRun(
                        "its index's credentials are not stored; run the cell again first"
                    )
                locked = own_lines(environment.lock) if environment else []
                recipe = replace(chosen.recipe, constraints=(*chosen.recipe.constraints, *locked))
                ready = leases.enter_context(builder.prepare(recipe))
            devices = leases.enter_context(
                runner.gpus.take(chosen.platform.accelerator, chosen.case.gpus, False)
            )
        except CannotRun as error:
            raise InfrastructureError(
                f"this cell's environment cannot be opened: {error.reason}."
            ) from error
        request, limits = make_request(chosen, builder, ready, devices, leases)
        request["env"]["TERM"] = os.environ.get("TERM")
        request["shell"] = os.environ.get("SHELL") if builder.backend.name == "local" else None
        folder = builder.cache.scratch(leases)
        builder.backend.write(folder, {"request": ascii(request).encode()})
        display.close()
        typer.echo(
            inert(
                f"{chosen.case.name} ({entry.label}). Run it with: {shlex.join(request['command'])}"
            ),
            err=True,
        )
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the shell's
        code = builder.backend.interact([*ready.call("shell"), f"{folder}/request"], limits)
    raise typer.Exit(code)
