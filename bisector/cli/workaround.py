"""`bisector workaround`."""

from typing import Any

from bisector import api
from bisector.cli.requested import Grouped, command_for
from bisector.commands.workaround_request import WorkaroundRequest


class RunOrCommand(Grouped):
    """A word before `--` names a run, and the words after it are a command."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        command = args[args.index("--") + 1 :] if "--" in args else []
        rest: list[str] = super().parse_args(ctx, args[: len(args) - len(command)])
        before = list(ctx.params.get("command") or ())
        # Several words with no `--` before them can only be a command.
        is_run = len(before) == 1
        ctx.params["run"] = before[0] if is_run else None
        ctx.params["command"] = tuple(command if is_run else before + command) or None
        return rest


COMMAND_CLASS = RunOrCommand

workaround = command_for(api.workaround, WorkaroundRequest, lambda result: not result.workarounds)
