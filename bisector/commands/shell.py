"""`bisector shell`."""

import os
import signal
from contextlib import ExitStack, closing
from dataclasses import replace

from bisector.backends.gpus.access import survey
from bisector.commands.stored import missing_note, revived
from bisector.environments.uv import public_index
from bisector.errors import CannotRun, InfrastructureError
from bisector.hiding.known import known
from bisector.hiding.references import shell_word
from bisector.hiding.replace import with_references
from bisector.outcomes import Trial
from bisector.packages.index import Listings
from bisector.progress import Listener
from bisector.reports.view.entries import Entry
from bisector.results.hidden import variables_in
from bisector.text import names
from bisector.trials.executor import Setup
from bisector.trials.request import make_request
from bisector.trials.runner import Runner


def open_shell(entry: Entry, trial: Trial | None, pull: str, listener: Listener) -> int:
    """Gives the shell's exit code."""
    chosen, environment = revived(entry, is_checked=False), entry.environment
    if missing := missing_note(entry):
        listener.note(missing)
    if chosen.srun is not None:
        listener.note(f"Its trials ran under `srun {chosen.srun}`. This shell is on this machine.")
        case, platform = replace(chosen.case, srun=None), replace(chosen.platform, srun=None)
        has_gpu = platform.accelerator and survey(platform.accelerator).devices
        platform = platform if has_gpu else replace(platform, accelerator=None)
        chosen = replace(chosen, case=case, platform=platform)
    runner = Runner(
        Setup((trial and trial.backend) or "auto", pull), Listings(public_index), listener
    )
    with closing(listener), closing(runner), ExitStack() as leases:
        try:
            builder = runner.builder(chosen)
            if not (ready := environment and builder.reopen(environment.key, leases)):
                if needed := variables_in(chosen.recipe):
                    raise CannotRun(f"building it again needs {names(needed)}; set that first")
                ready = leases.enter_context(builder.prepare(chosen.recipe))
            devices = leases.enter_context(runner.gpus.take(chosen, False))
        except CannotRun as error:
            raise InfrastructureError(
                f"this cell's environment cannot be opened: {error.reason}."
            ) from error
        request, limits = make_request(chosen, builder, ready, devices, leases)
        request["env"]["TERM"] = os.environ.get("TERM")
        request["shell"] = os.environ.get("SHELL") if builder.backend.shares_files else None
        values = known().values()
        command = " ".join(shell_word(with_references(word)) for word in request["command"])
        # So that the command works as it is shown.
        request["env"] |= {n: values[n] for n in variables_in(entry.cell.case) if n in values}
        folder = builder.cache.scratch(leases)
        builder.backend.write(folder, {"request": ascii(request).encode()})
        listener.note(f"{chosen.case.name} ({entry.label}). Run it with: {command}")
        listener.close()
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the shell's
        return builder.backend.interact([*ready.call("shell"), f"{folder}/request"], limits)
