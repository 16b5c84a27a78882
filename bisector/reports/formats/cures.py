"""Render workarounds for a terminal, and as Markdown."""

from collections.abc import Iterable, Sequence

from bisector.reports.formats.markdown_text import bullets, code, prose
from bisector.reports.formats.terminal import Page
from bisector.reports.inert import near
from bisector.reports.view.cures import CureReport, action, cure_facts
from bisector.workarounds.record import Cure

_MOST_CURES = 20  # in Markdown, which has to fit an issue


def print_cures(page: Page, report: CureReport) -> None:
    page.gap()
    page.say(report.headline, "bold", hang=2)
    page.facts(report.facts)
    for number, (heading, facts) in enumerate(report.cures, 1):
        page.gap()
        page.say(heading, "bold green", f"{number}. ")
        page.facts(facts, 3)
    for note in report.record.notes:
        page.gap()
        page.say(note, lead="  ")
    page.gap()
    ends = {"log": report.log and near(report.log), "repeat": report.record.command}
    page.facts((name, text) for name, text in ends.items() if text)


def report_markdown(report: CureReport) -> str:
    record = report.record
    parts = [f"### {prose(report.headline)}", bullets(report.facts), *_listed(record.cures)]
    return "\n\n".join([*parts, *map(prose, record.notes[:10])])


def workarounds_section(cures: Sequence[Cure]) -> list[str]:
    """Return the part of a bug report that lists the cures, if there are any."""
    return ["## Workarounds", *_listed(cures)] if cures else []


def _listed(cures: Sequence[Cure]) -> Iterable[str]:
    for cure in cures[:_MOST_CURES]:
        _, *facts = cure_facts(cure)
        yield f"- {prose(action(cure))}: {code(cure.line)}\n{bullets(facts, '  ')}"
