"""Turns the bytes of a user's file into text."""

import json
from typing import Literal

from bisector.errors import UsageError


def encoding_of(content: bytes) -> str:
    """Name the form of Unicode that the first bytes show. PowerShell's `>` writes UTF-16.

    No code page is guessed, since a guess takes some valid UTF-8 for Windows-1252.
    """
    return json.detect_encoding(content)


def decoded(
    content: bytes, name: str, errors: Literal["strict", "replace", "surrogateescape"] = "replace"
) -> str:
    """Return the text. The default suits listings, where only comments are not ASCII."""
    try:
        return content.decode(encoding_of(content), errors).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name}:{line}: this is not UTF-8 text. Save it as UTF-8.") from error
