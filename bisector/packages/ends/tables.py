"""Reads listings with a row for each package: `pip list`, `poetry show` and `pdm list`."""

import re
from typing import Any

from bisector.packages.ends.entries import NAME, Entries, Given
from bisector.packages.lock import Lock

_HEADER = re.compile(r"(?:Package|name) +[Vv]ersion\b")
_ROW = re.compile(rf"({NAME}) +(\(!\) +)?(\d\S*)(?: +(.*))?")
_RULE = re.compile(r"[\s+:=\u2500-\u257f-]*|(?:WARNING:|DEPRECATION:|\[notice\]|Using Python |#).*")
_FOLDER = re.compile(r"/|[A-Z]:\\|-e ")


def _lines(given: Given) -> list[tuple[int, str]]:
    cells = (re.sub(r"[|\u2502\t]", " ", line).strip() for line in given.text.split("\n"))
    return [(number, line) for number, line in enumerate(cells, 1) if not _RULE.fullmatch(line)]


def _add(entries: Entries, number: int, row: re.Match[str], located: bool) -> None:
    if located and _FOLDER.match(row[4] or "") and "-packages" not in row[4]:
        entries.lose(row[1], f"-e {row[4].removeprefix('-e ')}", number)
    elif not row[2]:  # Poetry's mark for a package that is locked, and not installed
        entries.add(row[1], row[3], number)


def read_pip_list(given: Given) -> Lock | None:
    """Read the rows below a header, whatever comes before and after them."""
    lines, entries, header = _lines(given), Entries(given), ""
    inside = False
    for (number, line), (_, following) in zip(lines, [*lines[1:], (0, "")], strict=False):
        if _HEADER.match(line):
            header, inside = line, True
        elif inside and (row := _ROW.fullmatch(line)) and (not row[4] or len(header.split()) > 2):
            _add(entries, number, row, located=True)
        elif inside and re.fullmatch(rf"{NAME} +\d+\.\S+", following):
            raise entries.fault(number, f"'{line}' is not a name and a version. Correct the row.")
        else:
            inside = False
    return entries.lock("pip list", partial="Latest" in header) if header else None


def read_rows(given: Given) -> Lock | None:
    """Read a listing that has no header, in which every line must be a row."""
    lines, entries = _lines(given), Entries(given)
    rows = [_ROW.fullmatch(line) for _, line in lines]
    if 2 * sum(bool(row and "." in row[3]) for row in rows) <= len(lines):
        return None
    for (number, line), row in zip(lines, rows, strict=True):
        if not row:
            raise entries.fault(number, f"'{line}' is not a name and a version. Correct the row.")
        _add(entries, number, row, located=True)
    described = any(row and " " in (row[4] or "") for row in rows)
    return entries.lock("poetry show" if described else "pip list")


def read_pip_json(given: Given, rows: list[dict[str, Any]]) -> Lock:
    entries = Entries(given)
    for row in rows:
        if folder := row.get("editable_project_location"):
            entries.lose(row["name"], f"-e {folder}")
        else:
            entries.add(row["name"], row["version"])
    return entries.lock("pip list")
