"""The reporting commands, called as the command line calls them."""

import typer
from typer.testing import CliRunner, Result

from bisector.cli.report import report
from bisector.cli.show import export, show

app = typer.Typer()
for command in (report, show, export):
    app.command()(command)


def call(*words: object) -> Result:
    """An error that would end the command is raised."""
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result
