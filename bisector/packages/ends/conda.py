"""Reads `conda list` in each of its forms, and `conda env export`. Mamba's are the same."""

import re
from typing import Any

from bisector.packages.ends.entries import Entries, Given
from bisector.packages.ends.freeze import add_requirement
from bisector.packages.lock import Lock, Origin
from bisector.packages.reqfile import with_option
from bisector.packages.requirement import name_of

_NAME = r"(?:[\w./-]+::)?(?P<name>\w[\w.-]*)"
_FORMS = (
    re.compile(_NAME + r" +(?P<version>\S+) +(?P<build>[\w.+<>]+)(?: +\S+)?"),
    re.compile(_NAME + r"=(?P<version>[^=\s]+)=(?P<build>[^=\s]+)"),
    re.compile(
        r"(?:\w+://\S+/|\S+::)(?P<name>[^/]+)-(?P<version>[^/-]+)-(?P<build>[^/-]+?)"
        r"(?:\.conda|\.tar\.bz2)?(?:#\S+)?"
    ),
)
_SAID = re.compile(r"(?m)^(?:# packages in environment|List of packages in env|@EXPLICIT)")
_HEADING = re.compile(r"#.*|List of packages in.*|@EXPLICIT|Name +Version +Build.*|[\u2500-]*")
_SPEC = re.compile(_NAME + r" *(?:={1,2} *(?P<version>[^=\s*]+)(?:[= ](?P<build>\S+))?$|.*)")


def add_conda(entries: Entries, name: str, version: str, build: str, line: int | None) -> None:
    """Add one of conda's rows, as a Python package or as a native one.

    A Python package's build string names a Python. With no build string, only the index can tell.
    """
    if build.startswith(("pypi_", "<pip>")):
        entries.add(name, version, line)
    elif build in ("dev_0", "<develop>"):
        entries.lose(name, f"{name} {version} (editable)", line)
    elif name == "python" or ("py" in (build or "py") and re.match(r"(?!_|libpython)", name)):
        entries.add(name, version, line, Origin.CONDA)
    else:
        entries.native[name] = version


def conda_row(line: str) -> re.Match[str] | None:
    return next(filter(None, (form.fullmatch(line) for form in _FORMS)), None)


def read_conda_list(given: Given) -> Lock | None:
    numbered = enumerate(map(str.strip, given.text.split("\n")), 1)
    lines = [(number, line) for number, line in numbered if not _HEADING.fullmatch(line)]
    rows, entries = [conda_row(line[:1000]) for _, line in lines], Entries(given)
    builds = sum(bool(row and re.fullmatch(r"\S*_\w+|\d+|<pip>", row["build"])) for row in rows)
    if 2 * builds <= len(lines) and not _SAID.search(given.text):
        return None
    last = max((at for at, row in enumerate(rows) if row), default=-1)
    first = next((at for at, row in enumerate(rows) if row), 0)
    for (number, line), row in list(zip(lines, rows, strict=True))[first : last + 1]:
        if not row:
            raise entries.fault(number, f"'{line}' is not a row of `conda list`. Correct it.")
        add_conda(entries, row["name"], row["version"], row["build"], number)
    return entries.lock("conda list")


def read_conda_json(given: Given, rows: list[dict[str, Any]]) -> Lock:
    entries = Entries(given)
    for row in rows:
        add_conda(entries, row["name"], row["version"], row["build_string"], None)
    return entries.lock("conda list")


def read_conda_export(given: Given) -> Lock | None:
    if not re.search(r'(?m)^ *"?dependencies"?: *\[?$', given.text):
        return None
    import yaml

    entries, loose = Entries(given), False
    try:
        listed = yaml.load(given.text, yaml.BaseLoader)["dependencies"]
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "")
        cause = f"this is not the YAML of `conda env export` ({problem}). Correct it."
        raise entries.fault(mark and mark.line + 1, cause) from error
    for item in listed:
        if isinstance(item, dict):
            continue
        if not (spec := _SPEC.fullmatch(item)):
            raise entries.fault(None, f"'{item}' is not one of conda's packages. Correct it.")
        if spec["version"]:
            add_conda(entries, spec["name"], spec["version"], spec["build"] or "", None)
        else:
            entries.lose(spec["name"], item)
            loose = True
    for line in (line for item in listed if isinstance(item, dict) for line in item["pip"]):
        if option := re.fullmatch(r"(--[a-z-]+|-[if])(?:[\s=]+|$)(.*)", line):
            entries.indexes = with_option(entries.indexes, option[1], option[2], given.folder)
        else:
            # pip has replaced conda's package of this name.
            if (pin := entries.pins.get(name_of(line))) and pin.origin is Origin.CONDA:
                del entries.pins[pin.name]
            add_requirement(entries, line, None)
    return entries.lock("conda env export", partial=loose)
