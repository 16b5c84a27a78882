"""Write lines of untrusted text to a terminal or a CI log."""

import textwrap
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from bisector.reports.inert import inert
from bisector.text import one_line

STYLES = {"pass": "green", "hang": "bold magenta", "crash": "bold red", "broken": "yellow"}
# Paths, links and commands are copied, so they stay on one line however long.
UNBROKEN = ("log", "link", "repeat", "artifact", "paste")


class Page:
    """A page collects lines, so that rich prints once and never wraps or interprets them."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._lines: list[Text] = []
        self.width = max(40, console.width)

    def line(self, *parts: str | tuple[str, str]) -> None:
        """Add one unwrapped line, made of texts and (text, style) pairs."""
        line = Text()
        for part in parts:
            text, style = (part, "") if isinstance(part, str) else part
            line.append(self._encodable(inert(text).replace("\n", " ")), style)
        line.rstrip()
        self._lines.append(line)

    def gap(self) -> None:
        if self._lines and self._lines[-1].plain:
            self.line()

    def say(self, text: str, style: str = "", lead: str = "", hang: int | None = None) -> None:
        """Add a paragraph that starts after `lead`, with later lines indented by `hang`."""
        hang = len(lead) if hang is None else hang
        room = max(20, min(self.width, 120) - max(hang, len(lead)))
        lines = textwrap.wrap(one_line(text, 2000), room, break_on_hyphens=False) or [""]
        for number, line in enumerate(lines):
            self.line(" " * hang if number else lead, (line, style))

    def facts(self, facts: Iterable[tuple[str, str]], indent: int = 2) -> None:
        listed = list(facts)
        widest = max((len(name) for name, _ in listed), default=0)
        for name, text in listed:
            lead = f"{' ' * indent}{name + ':':<{widest + 2}}"
            if name in UNBROKEN:
                self.line(lead, text)
            else:
                self.say(text, lead=lead)

    def block(self, text: str, indent: int = 0) -> None:
        self._lines.append(Text(self._encodable(textwrap.indent(inert(text), " " * indent))))

    def print(self) -> None:
        if self._lines:
            self._console.print(Text("\n").join(self._lines), soft_wrap=True, highlight=False)

    def _encodable(self, text: str) -> str:
        encoding = self._console.encoding
        return text.encode(encoding, "replace").decode(encoding)
