"""`bisector run`, `bisect` and `upgrade`."""

from bisector import api
from bisector.cli.requested import Grouped, command_for
from bisector.commands.requests import BisectRequest, RunRequest, UpgradeRequest

COMMAND_CLASS = Grouped

run = command_for(api.run, RunRequest, lambda result: result.tripped)
bisect = command_for(
    api.bisect, BisectRequest, lambda result: result.status not in ("found", "range")
)
upgrade = command_for(api.upgrade, UpgradeRequest, lambda result: result.status == "inconclusive")
