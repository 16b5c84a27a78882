"""Render the answer of an upgrade for a terminal, and as the body of a pull request."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from bisector.reports.formats.markdown_text import bullets, code, fenced, folded, prose
from bisector.reports.formats.terminal import Page
from bisector.reports.inert import near
from bisector.reports.view.upgrade import UpgradeAnswer
from bisector.text import count, one_line

MOST_TESTS = 3
MOST_ITEMS = 10


def print_upgrade(page: Page, answer: UpgradeAnswer) -> None:
    record = answer.record
    page.gap()
    page.say(answer.headline, "bold")
    _print_table(page, answer)
    for failure in record.failures:
        page.gap()
        page.say(f"{failure.causes[0].name} {failure.causes[0].bad}", "bold", "  ")
        link = [("link", failure.changelog)] if failure.changelog else []
        page.facts([*answer.facts(failure), *link], 4)
    for title, items in answer.lists:
        page.gap()
        page.say(f"{title}:", "bold", "  ")
        for item in _few(items, MOST_ITEMS):
            page.say(item, lead="    ", hang=6)
    for note in (*answer.notes, answer.evidence):
        page.gap()
        page.say(note, lead="  ")
    page.gap()
    if record.pins:
        page.facts([("pins", " ".join(record.pins))])
    if answer.lock:
        page.line("  lock: ", near(answer.lock))
    page.gap()
    if answer.next_step:
        page.say(answer.next_step, "bold")
    for command in record.apply:
        page.line(("Then run: " if answer.next_step else "Run: ", "bold"), command)


def _print_table(page: Page, answer: UpgradeAnswer) -> None:
    """Print the holds. A link would not fit beside them, so it follows with each cause."""
    if not answer.rows:
        return
    lines = [list(answer.columns[:4])]
    for row in answer.rows:
        first, *more = _few(row.tests, MOST_TESTS)
        lines += [
            [row.package, row.held_at, row.first_bad, first],
            *(["", "", "", t] for t in more),
        ]
    widths = [max(len(line[at]) for line in lines) + 2 for at in range(3)]
    page.gap()
    for number, line in enumerate(lines):
        start = "".join(text.ljust(width) for text, width in zip(line, widths, strict=False))
        page.line("  ", (start + one_line(line[3]), "" if number else "bold"))


def upgrade_markdown(answer: UpgradeAnswer, gaps: Sequence[str], room: int) -> str:
    """Return the report. It names no path of the machine that it was made on."""
    kept, left_out = [], False
    for block in _blocks(answer, gaps):
        size = len(block.encode("utf-8", "replace")) + 2
        if size <= room:
            kept.append(block)
            room -= size
        else:
            left_out = True
    more = (
        ["*Some parts did not fit.* `bisector report --format html` has them."] if left_out else []
    )
    return "\n\n".join([*kept, *more]) + "\n"


def _blocks(answer: UpgradeAnswer, gaps: Sequence[str]) -> Iterator[str]:
    record = answer.record
    yield f"# {prose(answer.headline)}"
    if gaps:
        yield f"> **Incomplete.** {prose(' '.join(gaps), 1500)}"
    if answer.rows:
        rows = [
            [
                *map(prose, (row.package, row.held_at, row.first_bad)),
                "<br>".join(map(prose, _few(row.tests, MOST_TESTS))),
                f"[changelog]({quote(row.changelog, ':/?#&=%+@~')})" if row.changelog else "",
            ]
            for row in answer.rows
        ]
        yield _table(answer.columns, rows)
    yield prose(answer.evidence)
    for failure in record.failures:
        cause = failure.causes[0]
        yield f"**{prose(f'{cause.name} {cause.bad}')}**\n\n{bullets(answer.facts(failure))}"
    for title, items in answer.lists:
        yield f"**{title}**\n\n" + "\n".join(f"- {prose(item)}" for item in _few(items, 30))
    yield from map(prose, answer.notes)
    if moves := answer.moves:
        table = _table(("package", "from", "to"), [list(map(prose, move)) for move in moves])
        yield folded(f"{count(len(moves), 'package')} moved", table)
    if record.apply:
        yield fenced("\n".join(record.apply), "sh")
    if record.command:
        yield f"Repeat it: {code(record.command)}"


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (columns, ["---"] * len(columns), *rows))


def _few(items: Sequence[str], most: int) -> list[str]:
    return (
        list(items)
        if len(items) <= most + 1
        else [*items[:most], f"and {len(items) - most:,} more"]
    )
