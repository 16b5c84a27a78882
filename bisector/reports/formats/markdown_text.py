"""Build pieces of GitHub Markdown in which untrusted text is never read as markup."""

import re
from collections.abc import Iterable

from bisector.reports.inert import inert
from bisector.text import one_line

# An underscore inside a word, and `<` before a space or `=`, are never markup.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#>+=-]|(?<=^\d)[.)](?= )")
_HTML = re.compile(r"&(?=#?\w+;)|<(?![ =\d])")
# GitHub notifies `@name` and links `#12` even when they are escaped.
_MENTION = re.compile(r"(?<![\w/])@(?=\w)|#(?=\d)")


def prose(text: str, width: int = 600) -> str:
    text = _MENTION.sub("\\g<0>\u2060", inert(one_line(text, width)))
    text = _HTML.sub(lambda found: "&amp;" if found[0] == "&" else "&lt;", text)
    return _MARKUP.sub(r"\\\g<0>", text)


def code(text: str, width: int = 1000) -> str:
    text = inert(one_line(text, width))
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"{ticks}{text}{ticks}"


def fenced(text: str, language: str = "text") -> str:
    text = inert(text).strip("\n")
    return f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"


def folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def bullets(facts: Iterable[tuple[str, str]], indent: str = "") -> str:
    return "\n".join(f"{indent}- {name}: {prose(text)}" for name, text in facts)


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])
