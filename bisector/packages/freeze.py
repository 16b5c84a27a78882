"""A `pip freeze` file as pins, with whatever cannot be reproduced named."""

import re
from pathlib import Path

from bisector.errors import UsageError
from bisector.packages.lock import Lock, Pin
from bisector.packages.reqfile import read_requirements
from bisector.packages.requirement import name_of, parse
from bisector.packages.web import local_path
from bisector.text import one_line, redact


def read_freeze(path: Path) -> Lock:
    file = read_requirements(path)
    pins: dict[str, Pin] = {}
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
            pin = Pin.parse(str(parsed))
            if not pin.same(pins.setdefault(pin.name, pin)):
                raise UsageError(
                    f"{line.place}: {parsed.name} is listed twice, with two versions. Keep one."
                )
    if not pins and not lost:
        raise UsageError(f"{path} lists no package. Save the output of `pip freeze` in it.")
    return Lock(pins, file.indexes, lost)
