"""Reads `conda list` in each of its forms, and `conda env export`. Mamba's are the same."""

import re
from typing import Any

from bisector.packages.conda.settings import DEFAULTS
from bisector.packages.conda.specs import ANY_CHANNEL, Spec, dependency
from bisector.packages.ends.entries import Entries, Given
from bisector.packages.ends.freeze import add_requirement
from bisector.packages.lock import Lock
from bisector.packages.reqfile import with_option

_NAME = r"(?:(?P<channel>[\w./-]+)::)?(?P<name>\w[\w.-]*)"
_FORMS = (
    re.compile(
        r"(?P<name>\w[\w.-]*) +(?P<version>\S+) +(?P<build>[\w.+<>]+)(?: +(?P<channel>\S+))?"
    ),
    re.compile(_NAME + r"=(?P<version>[^=\s]+)=(?P<build>[^=\s]+)"),
    re.compile(
        r"(?P<channel>\w+://\S+(?=/)|\S+(?=::))(?:/|::)"
        r"(?P<name>[^/]+)-(?P<version>[^/-]+)-(?P<build>[^/-]+?)"
        r"(?:\.conda|\.tar\.bz2)?(?:#(?:sha256:)?(?P<hash>\S+))?"
    ),
)
_SAID = re.compile(r"(?m)^(?:# packages in environment|List of packages in env|@EXPLICIT)")
_HEADING = re.compile(r"#.*|List of packages in.*|@EXPLICIT|Name +Version +Build.*|[\u2500-]*")


def add_conda(
    entries: Entries,
    name: str,
    version: str,
    build: str,
    channel: str | None,
    line: int | None = None,
    checksum: str | None = None,
) -> None:
    """Add one of conda's rows, which may stand for a package that pip installed."""
    if build.startswith(("pypi_", "<pip>")) or (channel or "").lower() == "pypi":
        entries.add(name, version, line)
    elif build in ("dev_0", "<develop>"):
        entries.lose(name, f"{name} {version} (editable)", line)
    else:
        known = channel if channel != "<unknown>" else None
        spec = Spec(known or ANY_CHANNEL, name.lower(), f"=={version}={build}")
        entries.conda(spec, line, checksum)


def add_conda_row(entries: Entries, row: re.Match[str], line: int | None) -> None:
    fields = row.groupdict()
    channel = fields["channel"]
    if not channel and row.re is _FORMS[0]:
        entries.channel(DEFAULTS)  # `conda list` leaves that one out
    add_conda(entries, row["name"], row["version"], row["build"], channel, line, fields.get("hash"))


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
        add_conda_row(entries, row, number)
    return entries.lock("conda list")


def read_conda_json(given: Given, rows: list[dict[str, Any]]) -> Lock:
    entries = Entries(given)
    for row in rows:
        channel = row.get("channel") if row.get("channel") == "pypi" else row.get("base_url")
        build = row["build_string"]
        add_conda(entries, row["name"], row["version"], build, channel or row.get("channel"))
    return entries.lock("conda list")


def loaded_yaml(given: Given, what: str) -> Any:
    import yaml

    try:
        return yaml.load(given.text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "")
        cause = f"this is not the YAML of {what} ({problem}). Correct it."
        raise Entries(given).fault(mark and mark.line + 1, cause) from error


def read_conda_export(given: Given) -> Lock | None:
    if not re.search(r'(?m)^ *"?dependencies"?: *\[?$', given.text):
        return None
    entries, data = Entries(given), loaded_yaml(given, "`conda env export`")
    for channel in data.get("channels") or ():
        if channel != "nodefaults":
            entries.channel(channel)
    listed, is_loose = data["dependencies"], False
    for item in (item for item in listed if not isinstance(item, dict)):
        try:
            spec = dependency(item.strip()).normalised()
        except ValueError as error:
            raise entries.fault(None, f"{error}. Correct it.") from error
        if spec.limit.endswith(("=pypi_0", "=<pip>")):
            entries.add(spec.package, spec.limit.split("=")[2])
        else:
            entries.conda(spec)
            is_loose |= not spec.limit
    for line in (line for item in listed if isinstance(item, dict) for line in item["pip"]):
        if option := re.fullmatch(r"(--[a-z-]+|-[if])(?:[\s=]+|$)(.*)", line):
            entries.indexes = with_option(entries.indexes, option[1], option[2], given.folder)
        else:
            add_requirement(entries, line, None)
    return entries.lock("conda env export", partial=is_loose)
