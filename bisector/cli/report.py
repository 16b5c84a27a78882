"""`bisector report`."""

import gc
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bisector.errors import UsageError

if TYPE_CHECKING:
    from bisector.reports.view.view import View


class Format(StrEnum):
    TEXT = "text"
    HTML = "html"
    MARKDOWN = "markdown"
    JUNIT = "junit"
    JSON = "json"


_SUFFIXES = {
    ".html": Format.HTML,
    ".md": Format.MARKDOWN,
    ".xml": Format.JUNIT,
    ".json": Format.JSON,
}


def report(
    runs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RUN]...",
            help="Folders or names of runs, which are merged. By default the latest.",
            show_default=False,
        ),
    ] = None,
    format: Annotated[
        Format | None,
        typer.Option("--format", help="By default what the output's name suggests, or text."),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="The run to compare with. By default the run's own."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default standard output."),
    ] = None,
) -> None:
    """Report on stored runs as text, HTML, Markdown, JUnit or JSON."""
    from rich.console import Console

    from bisector.commands.baseline import stored_view
    from bisector.reports.formats.console import print_report
    from bisector.reports.inert import inert

    # Nearly every record lives until the end, so frequent collections only cost time.
    gc.set_threshold(200_000)
    format = format or _SUFFIXES.get(output.suffix.lower() if output else "", Format.TEXT)
    view = stored_view(runs or ["latest"], baseline, history=format is Format.HTML)
    if not view.baseline and (wanted := baseline or view.runs[0].info.baseline):
        typer.echo(inert(f"No earlier run at {wanted}, so nothing is compared."), err=True)
    if output is None or output == Path("-"):
        if format is Format.TEXT:
            print_report(view, Console())
        else:
            sys.stdout.flush()
            sys.stdout.buffer.write(_render(view, format))
            sys.stdout.buffer.flush()
        return
    content = _render(view, format)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(content)
    except OSError as error:
        raise UsageError(
            f"cannot write {output}: {error.strerror}. Give --output a file that you can write."
        ) from error
    typer.echo(f"Wrote {output}", err=True)


def _render(view: "View", format: Format) -> bytes:
    if format is Format.HTML:
        from bisector.reports.formats.html import render_html as render
    elif format is Format.MARKDOWN:
        from bisector.reports.formats.markdown import render_markdown as render
    elif format is Format.JUNIT:
        from bisector.reports.formats.junit import render_junit as render
    elif format is Format.JSON:
        from bisector.reports.formats.json_report import render_json as render
    else:
        from bisector.reports.formats.console import render_text as render
    return render(view).encode("utf-8", "replace")
