"""Makes text from outside safe to store and to show."""

import hashlib
import json
import re
from collections.abc import Sequence

from bisector.hiding.known import known
from bisector.hiding.replace import redact

MOST_NAMED = 6
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\))")
_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def keep_secret(value: str) -> None:
    """Have `redact` hide this value wherever it turns up."""
    known().name_for(value)


def note_credentials(name: str, value: str) -> None:
    """Remember what is secret in a setting: all of it if its name says so, and URL passwords."""
    known().note_setting(name, value)


def printable(text: str) -> str:
    """Return the text without terminal escapes, and with other control characters replaced."""
    text = _ESCAPE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub("\ufffd", text)


def one_line(text: str, width: int = 200) -> str:
    """Return a line to show. Secrets are hidden first, since a cut one is hard to recognise."""
    line = " ".join(printable(redact(text[: width * 20])).split())
    return line if len(line) <= width else line[: width - 3] + "..."


def digest(*parts: object) -> str:
    """Return a short, stable hash of plain data."""
    data = json.dumps(parts, sort_keys=True, default=vars)
    return hashlib.sha256(data.encode()).hexdigest()[:16]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def names(labels: Sequence[str], most: int = MOST_NAMED) -> str:
    """List the first few labels, and count the rest."""
    more = f" and {len(labels) - most} more" if len(labels) > most else ""
    return ", ".join(labels[:most]) + more


def size_text(size: float) -> str:
    for unit in ("B", "KB", "MB"):
        if size < 1024:
            return f"{size:.0f} {unit}"
        size /= 1024
    return f"{size:.1f} GB"


def short(label: str) -> str:
    """Return a candidate's label, with a commit's hash cut to the length that people quote."""
    return label[:12] if re.fullmatch(r"[0-9a-f]{40,64}", label) else label


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return (
        f"{minutes} min"
        if seconds >= 300 or (seconds >= 100 and not seconds % 60)
        else f"{seconds:.0f} s"
    )
