"""Reads what libraries print for a bug report: `collect_env`, `show_versions()` and the like."""

import re

from bisector.packages.ends.conda import add_conda_row, conda_row
from bisector.packages.ends.entries import NAME, Entries, Given
from bisector.packages.ends.freeze import add_requirement
from bisector.packages.lock import Lock, Origin
from bisector.packages.requirement import name_of
from bisector.packages.versions import as_pep440

_FIELD = re.compile(
    rf"[\s*-]*`?({NAME})`?(?: version)?(?: \(\w+\?\))? *: +v?(\d+\.[\w.+!]+)(?:[ ,].*)?", re.I
)


def read_collect_env(given: Given) -> Lock | None:
    lines = enumerate(given.text.split("\n"), 1)
    rows = [(n, row) for n, line in lines if (row := re.match(r"\s*\[(pip3?|conda)\] +(.*)", line))]
    if not rows:
        return None
    pips, condas = Entries(given), Entries(given)
    for number, row in rows:
        if re.match("Could not collect|No relevant packages", row[2]):
            continue
        if row[1] != "conda" and re.match(rf"{NAME}(?:==| @ )", row[2]):
            add_requirement(pips, row[2], number)
        elif row[1] == "conda" and (fields := conda_row(row[2])):
            add_conda_row(condas, fields, number)
        else:
            raise pips.fault(number, f"'{row[0]}' is not a package and its version. Correct it.")
    # pip saw what Python imports. It lists conda's packages too, which then need no wheel.
    if pips.pins:
        own = {name: pin for name, pin in condas.pins.items() if pin.origin is Origin.CONDA}
        condas.pins, condas.lost = pips.pins | own, pips.lost
    return condas.lock("collect_env", partial=True)


def read_show_versions(given: Given) -> Lock | None:
    lines = enumerate(given.text.split("\n"), 1)
    rows = [(n, row) for n, line in lines if (row := _FIELD.fullmatch(line[:500]))]
    if len(rows) < 2 or not any(row[1].lower() == "python" for _, row in rows):
        return None
    entries = Entries(given)
    for number, row in rows:
        # A module stands for its package, as in `lxml.etree`.
        name = name_of(row[1].partition(".")[0])
        if name == "python":
            entries.add(name, ".".join(re.findall(r"\d+", row[2])[:3]), number)
        elif as_pep440(row[2]) and not name.startswith(("os-", "python-bits")):
            entries.add(name, row[2], number, Origin.ALIAS)
    return entries.lock("show_versions()", partial=True)
