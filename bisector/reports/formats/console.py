"""Print the report in a terminal or a CI log. Long lists are cut short, unlike in other formats."""

import shlex
from collections.abc import Iterator, Sequence
from io import StringIO
from itertools import groupby

from rich.cells import cell_len
from rich.console import Console

from bisector.reports.formats.cures import print_cures
from bisector.reports.formats.terminal import STYLES, Page
from bisector.reports.formats.upgrade import print_upgrade
from bisector.reports.inert import near
from bisector.reports.stacks import brief_stack
from bisector.reports.view import values
from bisector.reports.view.answers import Answer
from bisector.reports.view.layout import Row, Table
from bisector.reports.view.view import CONTROL, View
from bisector.text import count, one_line

MOST_TABLES = 8
MOST_ROWS = 40
MOST_BLOCKS = 4
MOST_FAILURES = 26
MOST_ITEMS = 10
WIDEST_LABEL = 32
NARROWEST_LABEL = 14


def print_report(view: View, console: Console, error: str = "") -> None:
    """Print the report, leaving out the `error` that stopped the run: the command prints that."""
    page = Page(console)
    if view.gaps:
        gaps = [gap.replace(f": {error}", ".") if error else gap for gap in view.gaps]
        page.say(" ".join(["Incomplete.", *gaps]), "bold yellow")
    _changes(page, view)
    for table in view.tables[:MOST_TABLES]:
        _table(page, view, table)
    _more(page, view.tables, MOST_TABLES, "table")
    if view.has_controls:
        page.gap()
        needs = {e.cell.case.accelerator or "" for e in view.entries if e.cell.control}
        page.say(f"control: the bug needs {' or '.join(sorted(needs))}. {CONTROL}", hang=2)
    _failures(page, view)
    _remarks(page, view)
    if view.upgrade:
        print_upgrade(page, view.upgrade)
    for answer in () if view.upgrade else view.answers:
        _answer(page, answer)
    for report in view.workarounds:
        print_cures(page, report)
    page.gap()
    if view.entries:
        page.say(view.tally, "bold")
    for run in view.runs[:MOST_ITEMS]:
        page.line("Results: ", near(run.path))
    if view.failures and len(view.runs) == 1:
        page.line("Details: bisector show A --run ", shlex.quote(near(view.runs[0].path)))
    page.print()


def render_text(view: View) -> str:
    text = StringIO()
    print_report(view, Console(file=text, width=100, color_system=None))
    return text.getvalue()


def _changes(page: Page, view: View) -> None:
    if not view.verdict:
        return
    page.gap()
    page.say(view.verdict, "bold red" if view.news else "bold")
    for kind, group in groupby(view.changes, lambda change: (change.kind, change.is_news)):
        changes = list(group)
        most = MOST_ITEMS if kind[1] else 3
        for change in changes[:most]:
            name = change.kind.upper() if change.is_news else change.kind
            page.say(f"{name}: {change.title}", "bold" if change.is_news else "", "  ", 4)
            page.facts(change.facts, 4)
        if len(changes) > most:
            page.say(f"{kind[0]}: and {count(len(changes) - most, 'more cell')}", lead="  ")


def _table(page: Page, view: View, table: Table) -> None:
    page.gap()
    if idle := view.idle(table):
        page.say(f"{table.title}: {idle}", "bold")
        return
    page.say(table.title, "bold")
    table, hidden = table.shortened(view.mark, MOST_ROWS)
    labels = [one_line(table.axis, WIDEST_LABEL), *(_label(row) for row in table.rows)]
    margin = max(cell_len(label) for label in labels)
    margin = min(margin, WIDEST_LABEL, page.width // 2)
    columns = _columns(view, table)
    # A long name on a line of its own reads better than a grid in two pieces.
    spare = page.width - sum(max(map(cell_len, column)) + 1 for column in columns)
    if spare >= NARROWEST_LABEL:
        margin = min(margin, spare)
    if len(list(_blocks(columns, page.width - margin))) > 2:
        table = table.folded(view.mark)
        columns = _columns(view, table)
    blocks = list(_blocks(columns, page.width - margin)) if table.rows else []
    most = max(1, min(MOST_BLOCKS, 2 * MOST_ROWS // max(1, len(table.rows))))
    for number, block in enumerate(blocks[:most]):
        if number:
            page.gap()
        _block(page, table, block, margin)
    if left := sum(map(len, blocks[most:])):
        hidden = " and ".join(filter(None, [hidden, count(left, "column")]))
    if hidden:
        page.say(f"Not shown: {hidden}. `bisector report --format html` has them all.", "dim")


def _label(row: Row) -> str:
    if row.detail:
        return f"  {one_line(row.detail)}"
    label = one_line(row.case)
    return f"{label} (control)" if row.control else label


def _columns(view: View, table: Table) -> list[list[str]]:
    """Return each column's texts: three lines of heading, then a mark for each row."""
    return [
        [
            one_line(column.value, 24),
            f"to {one_line(column.through, 24)}" if column.through else "",
            "yanked" if column.yanked else "",
            *(view.mark(row.entries[at]) or "-" for row in table.rows),
        ]
        for at, column in enumerate(table.columns)
    ]


def _blocks(columns: list[list[str]], room: int) -> Iterator[list[list[str]]]:
    block: list[list[str]] = []
    used = 0
    for column in columns:
        width = max(map(cell_len, column)) + 1
        if block and used + width > room:
            yield block
            block, used = [], 0
        block.append(column)
        used += width
    yield block


def _block(page: Page, table: Table, block: list[list[str]], margin: int) -> None:
    widths = [max(map(cell_len, column)) for column in block]
    space = "  " if margin + sum(widths) + 2 * len(widths) <= page.width else " "

    def line(label: str, at: int, style: str | None = None) -> None:
        if cell_len(label) > margin:
            page.say(label, lead=label[: len(label) - len(label.lstrip())], hang=4)
            label = ""
        parts: list[str | tuple[str, str]] = [
            (label, style or ""),
            " " * (margin - cell_len(label)),
        ]
        for column, width in zip(block, widths, strict=True):
            text = column[at]
            own = style or STYLES.get(text.partition(":")[0], "dim")
            parts += [space, (text, own), " " * (width - cell_len(text))]
        page.line(*parts)

    line(one_line(table.axis, margin), 0, "bold")
    for at in (1, 2):
        if any(column[at] for column in block):
            line("", at, "bold")
    heading = None
    for at, row in enumerate(table.rows, 3):
        if row.detail and heading != row.case:
            needs = next(entry for entry in row.entries if entry).cell.case.accelerator
            note = f" (control: the bug needs {needs})" if row.control else ""
            page.say(row.case + note, hang=4)
        heading = row.case
        line(_label(row), at)


def _failures(page: Page, view: View) -> None:
    for failure in view.failures[:MOST_FAILURES]:
        page.gap()
        outcome = failure.showings[0].example[1].outcome
        page.say(failure.signature.title, STYLES[outcome], f"{failure.letter}  ")
        for variant in failure.variants[:3]:
            page.say(f"also as {variant}", lead="   ", hang=5)
        for showing in failure.showings[:3]:
            entry, trial = showing.example
            page.say(f"{showing.case}: {showing.text}", lead="   ", hang=5)
            if log := entry.log_path(trial):
                page.line(f"   cell {entry.origin(trial)[1]}, log: ", near(log))
        if len(failure.showings) > 3:
            page.say(f"and in {count(len(failure.showings) - 3, 'more case')}", lead="   ")
    _more(page, view.failures, MOST_FAILURES, "failure")


def _remarks(page: Page, view: View) -> None:
    for kind, group in groupby(view.remarks, lambda remark: remark.kind):
        remarks = list(group)
        page.gap()
        for remark in remarks[:MOST_ITEMS]:
            page.say(f"{kind}: {remark.text}", STYLES.get(kind, ""), hang=3)
            page.say(remark.where, "dim", "   ")
            entry = remark.entries[0]
            if kind == "broken":
                trial = next(trial for trial in entry.trials if trial.outcome == kind)
                if log := entry.log_path(trial):
                    page.line(f"   cell {entry.number}, log: ", near(log))
        _more(page, remarks, MOST_ITEMS, "warning" if kind == "warning" else "reason")


def _answer(page: Page, answer: Answer) -> None:
    finding = answer.finding
    page.gap()
    page.say(answer.headline, "bold", hang=2)
    page.facts(answer.facts)
    if rows := values.table(finding):
        page.gap()
        page.block("\n".join(rows), 4)
    if finding.stack:
        page.gap()
        page.block(brief_stack(finding.stack, 16), 4)
    for note in finding.notes:
        page.gap()
        page.say(note, lead="  ")
    page.gap()
    ends = {"log": answer.log and near(answer.log), "repeat": finding.command}
    page.facts((name, text) for name, text in ends.items() if text)
    for sentence in answer.way_out:
        page.gap()
        page.say(sentence, "bold", hang=2)
    for sentence in answer.next_steps:
        page.gap()
        page.say(sentence, hang=2)


def _more(page: Page, items: Sequence[object], shown: int, noun: str) -> None:
    if len(items) > shown:
        left = count(len(items) - shown, f"more {noun}")
        page.say(f"Not shown: {left}. `bisector report --format html` has them all.", "dim")
