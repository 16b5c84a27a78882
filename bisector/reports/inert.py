"""Escape what a case printed, so that no terminal or CI runner takes it for a command."""

import re
from contextlib import suppress
from pathlib import Path

from bisector.hiding.replace import redact
from bisector.text import printable

# CI runners obey `::name` at the start of a line, and `##[name]` or `##vso[name]` anywhere.
_LEADING = re.compile(r"^([^\S\n]*):(?=:)", re.MULTILINE)
_ANYWHERE = re.compile(r"##(?=(?:vso|teamcity)?\[)", re.IGNORECASE)


def inert(text: str) -> str:
    """Escape text for a terminal or a CI log. Wrap it first: a line break can uncover a command."""
    return _ANYWHERE.sub("# #", _LEADING.sub(r"\1: ", printable(redact(text))))


def inert_markup(markup: str) -> str:
    """Escape CI commands in XML or HTML, where a character reference reads as its character."""
    return _ANYWHERE.sub("#&#35;", _LEADING.sub(r"\1&#58;", markup))


def inert_json(document: str) -> str:
    return _ANYWHERE.sub(r"#\\u0023", document)


def excerpt(text: str, characters: int) -> str:
    """Return the start and the end of a long text, with more of the end, where failures show."""
    text = redact(text)
    if len(text) > characters:
        head, tail = text[: characters // 4], text[len(text) - characters * 3 // 4 :]
        head, tail = head.rpartition("\n")[0] or head, tail.partition("\n")[2] or tail
        text = (
            f"{head}\n[... {len(text) - len(head) - len(tail):,} characters left out ...]\n{tail}"
        )
    return printable(text).rstrip()


def few_lines(text: str, most: int, width: int = 200) -> str:
    """Cut a stack in the middle: Python puts the failing frame last, and native stacks first."""
    lines = printable(redact(text)).strip("\n").split("\n")
    if len(lines) > most + 1:
        cut = f"[... {len(lines) - most} lines left out ...]"
        lines = [*lines[: most // 2], cut, *lines[-(most - most // 2) :]]
    return "\n".join(line if len(line) <= width else line[: width - 3] + "..." for line in lines)


def near(path: Path) -> str:
    """Return the path relative to the current folder if it is inside it, and otherwise whole."""
    with suppress(ValueError, OSError):
        return str(path.relative_to(Path.cwd()))
    return str(path)
