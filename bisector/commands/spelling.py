"""A keyword's value as the words that would be typed for it. They are shown, and never parsed."""

import re
from collections.abc import Mapping
from datetime import date, timedelta

from bisector.commands.values import items_of
from bisector.flags import Flag

_INLINE_FLAGS = {re.ASCII: "a", re.IGNORECASE: "i", re.DOTALL: "s", re.VERBOSE: "x"}


def spelled(name: str, flag: Flag, value: object) -> list[str]:
    """Return the flag and its value as words. A positional argument has only its value."""
    if not flag.metavar:
        return [name] if value else []
    if isinstance(value, Mapping):
        texts = [f"{key}={_text(item)}" for key, items in value.items() for item in items_of(items)]
    else:
        texts = list(map(_text, items_of(value)))
    if not flag.many:
        texts = [("/" if "/" in flag.metavar else ",").join(texts)]
    if not name.startswith("-"):
        return texts
    pairs = ([f"{name}={text}"] if text.startswith("-") else [name, text] for text in texts)
    return [word for pair in pairs for word in pair]


def _text(value: object) -> str:
    if isinstance(value, re.Pattern):
        lost = value.flags & ~re.compile(value.pattern).flags
        letters = "".join(letter for flag, letter in _INLINE_FLAGS.items() if lost & flag)
        return f"(?{letters}){value.pattern}" if letters else str(value.pattern)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():g}"
    if isinstance(value, date):
        return value.isoformat()
    return "null" if value is None else str(value)
