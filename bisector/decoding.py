"""Turns the bytes of a user's file into text."""

import json
from typing import Literal

from bisector.errors import UsageError


def encoding_of(content: bytes) -> str:
    """Tell UTF-8, UTF-16 and UTF-32 apart by the first bytes. PowerShell's `>` writes UTF-16.

    Other encodings are not guessed, since a guess mistakes some valid UTF-8 for Windows-1252.
    """
    return json.detect_encoding(content)


def decoded(
    content: bytes, name: str, errors: Literal["strict", "replace", "surrogateescape"] = "replace"
) -> str:
    """Return the text of the file that error messages call `name`.

    By default, bytes that are not valid text are replaced. That is safe for a list of packages,
    where only comments can hold such bytes.
    """
    try:
        return content.decode(encoding_of(content), errors).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name}:{line}: this is not UTF-8 text. Save it as UTF-8.") from error
