"""Reads the output of `pip freeze`, and any requirements file."""

import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from bisector.errors import UsageError
from bisector.packages.ends.entries import NAME, Entries, Given
from bisector.packages.lock import Lock, Pin
from bisector.packages.reqfile import read_requirements
from bisector.packages.requirement import name_of, parse

_VERSIONED = re.compile(rf"(?m)^[^\S\n]*(?:{NAME}(?:\[[^\]\n]*\])? *(?:[<>=~]=|[<>@])|-[erc] )")
_EDITABLE = re.compile(rf"# Editable .*\(({NAME})==")


def read_freeze(given: Given) -> Lock | None:
    if not _VERSIONED.search(given.text):
        return None

    def read(path: Path) -> str:
        if (text := given.text if path == given.path else given.read(path)) is None:
            raise UsageError(f"{given.name} names {path}, which is not there. Correct the path.")
        return "\n" * given.lines_before + text if path == given.path else text

    file, entries = read_requirements(given.path, read), Entries(given)
    entries.indexes, entries.hashes = file.indexes, file.hashes
    for line in file.lines:
        if not line.constraint:
            add_requirement(entries, line.text, line.place.replace(str(given.path), given.name, 1))
    names = _editable_names(given.text)
    entries.lost = [replace(lost, name=names.get(lost.line, lost.name)) for lost in entries.lost]
    return entries.lock("pip freeze")


def _editable_names(text: str) -> dict[str, str]:
    """Return the name for each editable project's line. pip gives it only in a comment above."""
    names, name = {}, None
    for line in text.split("\n"):
        if found := _EDITABLE.match(line):
            name = name_of(found[1])
        elif not line.startswith("#"):
            if name and line.startswith("-e "):
                names[line.strip()] = name
            name = None
    return names


def add_requirement(entries: Entries, line: str, place: int | str | None) -> None:
    text = line.removeprefix("-e ")
    if egg := re.fullmatch(r"(git\+\S+?)#egg=([\w.-]+)(?:&(\S+))?", text):
        text = f"{egg[2]} @ {egg[1]}" + (f"#{egg[3]}" if egg[3] else "")
    parsed = parse(text)
    if not parsed or (line.startswith("-e ") and (not egg or "git+file:" in text)):
        name = egg[2] if egg else PureWindowsPath(text).name.removesuffix(".git")
        entries.lose(
            name_of(name.partition("-")[0] if name.endswith(".whl") else name), line, place
        )
    elif entries.given.applies(str(parsed.marker or "")):
        exact = [
            s.version for s in parsed.specifier if s.operator[:2] == "==" and "*" not in str(s)
        ]
        parsed.name, parsed.marker = name_of(text), None
        if parsed.url:
            entries.address(parsed.name, parsed.url, place)
        elif exact and not parsed.extras:
            entries.add(parsed.name, exact[0], place)
        else:
            entries.keep(Pin.parse(str(parsed)), place)
