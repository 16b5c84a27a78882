"""A `pip freeze` file as pins, with whatever cannot be reproduced named."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from bisector.errors import UsageError
from bisector.model import Indexes
from bisector.packages.reqfile import read_requirements
from bisector.packages.requirement import exact_version, name_of, parse
from bisector.packages.web import local_path
from bisector.text import one_line, redact


@dataclass(frozen=True)
class Freeze:
    pins: dict[str, str]  # a requirement for each package, by its normalised name
    indexes: Indexes = Indexes()
    lost: dict[str, str] = field(default_factory=dict)  # lines that cannot be reproduced: places


def spelled(requirement: str | None) -> str | None:
    """A pin's version, or else where it comes from."""
    if requirement is None:
        return None
    parsed = parse(requirement)
    source = parsed and (parsed.url or str(parsed.specifier))
    return redact(str(exact_version(requirement) or source or "any"))


def same(one: str | None, other: str | None) -> bool:
    versions = [exact_version(line or "") for line in (one, other)]
    return versions[0] == versions[1] if all(versions) else one == other


def from_lock(lines: list[str] | tuple[str, ...]) -> Freeze:
    return Freeze({name_of(line): line.partition("  #")[0] for line in lines if line.strip()})


def read_freeze(path: Path) -> Freeze:
    file = read_requirements(path)
    pins: dict[str, str] = {}
    lost = {}
    for line in file.lines:
        text = line.text.removeprefix("-e ")
        if egg := re.fullmatch(r"(git\+\S+@\w+)#egg=([\w.-]+)(?:&(\S+))?", text):
            text = f"{egg[2]} @ {egg[1]}" + (f"#{egg[3]}" if egg[3] else "")
        parsed = parse(text)
        local = (
            parsed and parsed.url and local_path(parsed.url.removeprefix("git+").partition("#")[0])
        )
        # A wheel that is still there is the same wheel. A folder has moved on since.
        if (
            not parsed
            or (local and not (local.is_file() or ("git+" in text and "-e " not in line.text)))
            or (line.text.startswith("-e ") and not egg)
        ):
            lost[one_line(redact(line.text), 160)] = line.place
        elif not line.constraint and (not parsed.marker or parsed.marker.evaluate()):
            parsed.name, parsed.marker = name_of(text), None
            if not same(pins.setdefault(parsed.name, str(parsed)), str(parsed)):
                raise UsageError(
                    f"{line.place}: {parsed.name} is listed twice, with two versions. Keep one."
                )
    if not pins and not lost:
        raise UsageError(f"{path} lists no package. Save the output of `pip freeze` in it.")
    return Freeze(pins, file.indexes, lost)
