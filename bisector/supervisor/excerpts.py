"""Keep the lines that hold a metric, from the part of a long output that is left out."""

import re
from collections import deque

_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_NUMBER = re.compile(r"(?i)\d|nan|inf")
_MOST_KEPT = 50
_CONTEXT = 1000  # characters of a long line, on each side of a match


class Excerpts:
    def __init__(self, pattern: str, flags: int) -> None:
        try:
            self._pattern = re.compile(pattern, flags)
        except re.error:
            # The pattern is too new for this Python, so any line with a number may be the one.
            self._pattern = re.compile(r"(?i)^(.*(?:\d|nan|inf).*)", re.MULTILINE)
        self._kept: deque[str] = deque(maxlen=_MOST_KEPT)
        self._earlier = ""  # the end of the last part, since a match may span two

    def search(self, part: bytearray) -> None:
        """Search the next part of the output."""
        new = _ESCAPE.sub("", part.decode("utf-8", "replace"))
        text = self._earlier + new.replace("\r\n", "\n").replace("\r", "\n")
        matches = (
            found
            for found in self._pattern.finditer(text)
            if found.end() >= len(self._earlier) and _NUMBER.search("".join(found.groups("")))
        )
        for found in deque(matches, maxlen=_MOST_KEPT):
            start, end = found.span()
            before = text[max(0, start - _CONTEXT) : start].rpartition("\n")[2]
            after = text[end : end + _CONTEXT].partition("\n")[0]
            self._kept.append(before + found.group() + after + "\n")
        self._earlier = text[-4 * _CONTEXT :]

    def text(self) -> bytes:
        return "".join(self._kept).encode()
