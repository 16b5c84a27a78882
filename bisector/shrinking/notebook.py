"""Turn a notebook's cells into one script."""

import json
import re
import textwrap


def as_script(content: bytes) -> str:
    parts = []
    for cell in json.loads(content)["cells"]:
        tags, source = cell["metadata"].get("tags", ()), _plain("".join(cell["source"]))
        if "raises-exception" in tags:
            source = f"try:\n{textwrap.indent(source, ' ')}\n pass\nexcept Exception:\n pass"
        if "skip-execution" not in tags:
            parts.append(source)
    return "\n".join(parts)


def _plain(source: str) -> str:
    """Translate the magics that change what the case does into Python, and drop the rest."""
    if cell := re.match(r"(?s)\s*%%(\w+) *([^\n]*)\n?(.*)", source):
        magic, argument, body = cell.groups()
        if magic in ("writefile", "file"):
            mode = "a" if argument.startswith("-a ") else "w"
            return f"open({argument.removeprefix('-a ').strip()!r}, {mode!r}).write({body!r})"
        if magic in ("bash", "sh"):
            return f"import os; os.system({body!r})"
        source = body if magic in ("time", "timeit", "capture", "prun") else ""
    return re.sub(r"(?m)^([ \t]*)(!(?!=)|%(?=[a-z]))(.*)", _line, source)


def _line(found: re.Match[str]) -> str:
    indent, mark, rest = found.groups()
    magic, _, argument = rest.partition(" ")
    if mark == "!":
        return f"{indent}import os; os.system({rest!r})"
    if magic == "env" and (setting := re.fullmatch(r"\s*(\w+)[= ](.*)", argument)):
        return f"{indent}import os; os.environ[{setting[1]!r}] = {setting[2]!r}"
    if magic == "cd":
        return f"{indent}import os; os.chdir({argument.strip()!r})"
    timed = re.sub(r"^(?:-\w *\d* +)*", "", argument) if magic in ("time", "timeit") else ""
    return indent + (timed or "pass")
