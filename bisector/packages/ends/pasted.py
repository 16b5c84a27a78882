"""Strips what a terminal, a CI service or a bug tracker put around a listing."""

import re

from bisector.text import printable

_STAMP = re.compile(
    r"(?:[^\t]{1,200}\t[^\t]{1,200}\t)?\ufeff?"  # the job and step, from `gh run view --log`
    r"\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]?"
    r"(?: \d\d[OE]\+?)? ?"  # GitLab's stream
    r"|#\d+ \d+\.\d+ "  # BuildKit's step and seconds
    r"|(?:> ?)+(?!>)"
)
_COMMAND = re.compile(
    r"(?:^|[\s$>%!/])(?:pip[\d.]*|conda|(?:micro)?mamba|poetry|pdm|uv|cat|type) "
    r"(?:list|freeze|show|env|install|sync|pip|export|\S+\.(?:txt|ya?ml)$)\b"
    r"|^[^=]{0,200}[$%>\u276f] ?$"  # an empty prompt, or a tag such as <details>
)
# A command that prints pins. It is kept as a comment, so that a log's reader knows what follows.
FREEZE = re.compile(r"pip[\d.]* (?:freeze|list .*freeze)[^>]*$")
_FENCE = re.compile(r"\s*(?:```|~~~)")
_PYTHON = re.compile(
    r"(?:Using (?:CP|P)ython |Python version: |hostedtoolcache/Python/|platform \w+ -- Python )"
    r"(3\.\d+(?:\.\d+)?)|/python(3\.\d+)/(?:site|dist)-packages"
)


def is_fenced(text: str) -> bool:
    return any(map(_FENCE.match, text.splitlines()))


def blocks(text: str) -> list[str]:
    """Return each fenced block, or else the whole text. Blank lines keep the line numbers right."""
    found: list[list[str]] = []
    lines, inside = _lines(text), False
    for number, line in enumerate(lines):
        if _FENCE.match(line):
            inside = not inside
            if inside and len(found) > 100:
                break
            if inside:
                found.append([""] * (number + 1))
        elif inside:
            found[-1].append(line)
    return ["\n".join(block) for block in found if any(block)] or [_joined(lines)]


def without_fences(text: str) -> str:
    return _joined(_lines(text))


def outside_fences(text: str) -> str:
    """Return what lies in no fenced block. A fence that is never closed makes no block."""
    parts = re.split(r"(?m)^[ \t]*(?:```|~~~).*$", "\n".join(_lines(text)))
    outside = parts[::2]
    if len(parts) % 2 == 0 and parts[0].strip():
        outside.append(parts[-1])
    return "\n".join(outside)


def _joined(lines: list[str]) -> str:
    return "\n".join("" if _FENCE.match(line) else line for line in lines)


def _lines(text: str) -> list[str]:
    return list(map(_bare, printable(text).replace("\xa0", " ").split("\n")))


def _bare(line: str) -> str:
    line = line[stamp.end() :] if (stamp := _STAMP.match(line)) else line
    if line.startswith("#") or not _COMMAND.search(line[:300]):
        return line.rstrip()
    return "# pip freeze" if FREEZE.search(line[:300]) else ""


def python_in(text: str) -> str | None:
    """Return the Python that the text names last, with its patch number if that is named too."""
    named = [full or short for full, short in _PYTHON.findall(text)]
    return (
        next((v for v in named[::-1] if v.startswith(f"{named[-1]}.")), named[-1])
        if named
        else None
    )
