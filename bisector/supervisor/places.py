"""Look up the class and the text of each line that a failure's stacks name."""

import os
import re

from .processes import read

_PLACE = re.compile(rb"""(?:File "([^"\n]+)", line |\('([^'\n]+)', )(\d+)""")
_DEFINITION = re.compile(rb"(\s*)(class|def|async def) +(\w+)")
_MOST_PLACES = 5000


def look_up(texts: "list[bytes]", folder: str) -> "dict[tuple[str, int], tuple[str, str]]":
    stdlib = os.path.dirname(os.__file__) + "/"
    files: dict[str, list[bytes]] = {}
    found: dict[tuple[str, int], tuple[str, str]] = {}
    for text in texts:
        for dumped, raised, digits in _PLACE.findall(text):
            file, number = (dumped or raised).decode("utf-8", "replace"), int(digits)
            plumbing = file.startswith(stdlib) and "-packages/" not in file
            if (file, number) in found or plumbing or len(found) >= _MOST_PLACES:
                continue
            if file not in files:
                path = os.path.join(os.fsencode(folder), dumped or raised)
                files[file] = read(path, 2**22).splitlines() if os.path.isfile(path) else []  # type: ignore[arg-type]
            lines = files[file][:number]
            if 0 < number == len(lines):
                # A working tree may link to the installed package, whose lines are not the user's.
                linked = "-packages/" in os.path.realpath(os.path.join(folder, file))
                line = b"" if linked else lines[-1].strip()[:300]
                found[file, number] = _class(lines), line.decode("utf-8", "replace")
    return found


def _class(lines: "list[bytes]") -> str:
    """Return the name of the class that encloses the last of these lines."""
    depth = len(lines[-1]) - len(lines[-1].lstrip())
    if _DEFINITION.match(lines[-1]):
        depth += 1  # a definition's first line counts as inside it
    for line in reversed(lines):
        if not depth:
            break
        header = _DEFINITION.match(line)
        if header and len(header.group(1)) < depth:
            if header.group(2) == b"class":
                return header.group(3).decode()
            depth = len(header.group(1))
    return ""
