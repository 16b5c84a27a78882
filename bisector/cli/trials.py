"""`bisector run` and `bisector bisect`."""

from bisector import api
from bisector.cli.requested import Grouped, command_for
from bisector.commands.requests import BisectRequest, RunRequest

COMMAND_CLASS = Grouped

run = command_for(api.run, RunRequest, lambda result: result.tripped)
bisect = command_for(
    api.bisect, BisectRequest, lambda result: result.status not in ("found", "range")
)
