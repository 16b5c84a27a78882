"""Render the report as Markdown that fits a GitHub issue, and so a step summary too."""

from collections.abc import Iterator

from bisector.reports.formats.cures import report_markdown
from bisector.reports.formats.markdown_text import bullets, code, fenced, folded, prose
from bisector.reports.formats.upgrade import upgrade_markdown
from bisector.reports.stacks import brief_stack
from bisector.reports.view import values
from bisector.reports.view.answers import Answer
from bisector.reports.view.changes import Shift
from bisector.reports.view.entries import Entry
from bisector.reports.view.failures import Failure
from bisector.reports.view.layout import Column, Row, Table
from bisector.reports.view.view import CONTROL, View, moment
from bisector.text import count

# An issue takes 65,536 characters. The rest is left for the words of whoever posts it.
MOST_BYTES = 60_000
MOST_BLOCKS = 300
MOST_ROWS = 40
MOST_COLUMNS = 10
ELSEWHERE = "`bisector report --format html` has more."


def render_markdown(view: View) -> str:
    if view.upgrade:
        return upgrade_markdown(view.upgrade, view.gaps, MOST_BYTES)
    head = [f"# bisector: {prose(view.title, 200)}"]
    if view.gaps:
        head.append(f"> **Incomplete.** {prose(' '.join(view.gaps), 1500)}")
    if view.verdict:
        head.append(f"**{view.verdict}**")
    head.append(prose(f"{view.tally}. {_when(view)}" if view.entries else _when(view)))
    grid = [block for table in view.tables for block in _table(view, table)]
    if view.has_controls:
        grid.insert(0, CONTROL)
    remarks = [f"- **{r.kind}**: {prose(r.text)} ({prose(r.where)})" for r in view.remarks]
    sections = {
        "Changes": ([_change(c) for c in view.changes[:MOST_BLOCKS]], len(view.changes), "change"),
        "Bisections": ([answer_markdown(a) for a in view.answers], len(view.answers), "bisection"),
        "Workarounds": (list(map(report_markdown, view.workarounds)), len(view.workarounds), "run"),
        "Grid": (grid, len(grid), "table"),
        "Failures": (
            [_failure(failure) for failure in view.failures[:MOST_BLOCKS]],
            len(view.failures),
            "failure",
        ),
        "Broken, skipped and warnings": (remarks, len(remarks), "reason"),
    }
    # The smallest sections go in whole, and leave what they do not use to the others.
    room = MOST_BYTES - _size(head)
    fitted = {}
    order = sorted(sections, key=lambda title: _size(sections[title][0]))
    for done, title in enumerate(order):
        blocks, total, noun = sections[title]
        kept = _fit(blocks, room // (len(order) - done) - 200)
        if len(kept) < total:
            kept.append(f"*Not shown: {count(total - len(kept), f'more {noun}')}.* {ELSEWHERE}")
        fitted[title] = [f"## {title}", *kept] if kept else []
        room -= _size(fitted[title])
    return "\n\n".join([*head, *(block for title in sections for block in fitted[title])]) + "\n"


def answer_markdown(answer: Answer) -> str:
    finding = answer.finding
    parts = [f"### {prose(answer.headline)}", bullets(answer.facts[:60])]
    if rows := values.table(finding):
        parts.append(fenced("\n".join(rows)))
    parts += [prose(note) for note in (*finding.notes[:10], *answer.way_out)]
    if finding.stack:
        parts.append(fenced(brief_stack(finding.stack, 24)))
    if finding.command:
        parts.append(f"Repeat the search: {code(finding.command)}")
    parts += answer.next_steps
    return "\n\n".join(parts)


def _when(view: View) -> str:
    merged = f", merged from {len(view.runs)} runs" if len(view.runs) > 1 else ""
    return f"Started {moment(view.started)}{merged}."


def _change(change: Shift) -> str:
    kind = f"**{change.kind.capitalize()}**" if change.is_news else change.kind.capitalize()
    return f"- {kind}: {prose(change.title)}\n{bullets(change.facts, '  ')}"


def _table(view: View, table: Table) -> Iterator[str]:
    title = f"**{prose(table.title)}**"
    if alike := view.idle(table):
        yield f"{title}: {alike}"
        return
    table, hidden = table.shortened(view.mark, MOST_ROWS)
    if len(table.columns) > MOST_COLUMNS:
        table = table.folded(view.mark)
    for start in range(0, len(table.columns) if table.rows else 0, MOST_COLUMNS):
        columns = table.columns[start : start + MOST_COLUMNS]
        lines = [[prose(table.axis), *map(_column, columns)], ["---"] * (len(columns) + 1)]
        for row in table.rows:
            entries = row.entries[start : start + MOST_COLUMNS]
            lines.append([_row(row), *(_mark(view, entry) for entry in entries)])
        yield f"{title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)
    if hidden:
        yield f"*Not shown of {prose(table.title)}: {hidden}.* {ELSEWHERE}"


def _column(column: Column) -> str:
    text = f"{column.value} to {column.through}" if column.through else column.value
    label = prose(text, 100)
    return f"{label} (yanked)" if column.yanked else label


def _row(row: Row) -> str:
    label = prose(", ".join(filter(None, [row.case, row.detail])), 150)
    return f"{label} (control)" if row.control else label


def _mark(view: View, entry: Entry | None) -> str:
    return f"**{view.mark(entry)}**" if entry and entry.summary.failures else view.mark(entry)


def _failure(failure: Failure) -> str:
    entry, trial = failure.showings[0].example
    facts = [f"- also as {prose(variant)}" for variant in failure.variants[:3]]
    facts += [f"- {prose(f'{s.case}: {s.text}')}" for s in failure.showings[:10]]
    if len(failure.showings) > 10:
        facts.append(f"- and in {count(len(failure.showings) - 10, 'more case')}")
    if entry.command:
        facts.append(f"- repeat: {code(entry.command)}")
    parts = [f"### {failure.letter}: {prose(failure.signature.title)}", "\n".join(facts)]
    if trial.stack:
        parts.append(folded("Stack", fenced(brief_stack(trial.stack, 24))))
    return "\n\n".join(parts)


def _fit(blocks: list[str], room: int) -> list[str]:
    """Return the blocks that fit. None is cut, so that no fence or table is left open."""
    kept = []
    for block in blocks:
        if (size := _size([block])) <= room:
            kept.append(block)
            room -= size
        elif kept:
            break
    return kept


def _size(blocks: list[str]) -> int:
    return sum(len(block.encode("utf-8", "replace")) + 2 for block in blocks)
