"""Reads the install lines of pip, uv, Poetry and PDM from a log that holds much else."""

import re
from collections.abc import Iterator

from bisector.packages.ends.entries import NAME, Entries, Given
from bisector.packages.ends.freeze import add_requirement
from bisector.packages.lock import Lock
from bisector.packages.requirement import name_of

_PIP = re.compile(r"Successfully (un)?installed (.*)")
_PRESENT = re.compile(rf"Requirement already satisfied: ({NAME}).* \((\d[^()\s]*)\)")
_UV = re.compile(rf"([+~-]) ({NAME})(==\d\S*| @ \S+)(?: \(from (\S+)\))?")
_OTHERS = re.compile(
    rf"[-\u2022\u2714] (?:Install|Updat|Downgrad)(?:ing|e)? ({NAME}) \(?(?:\S+ -> )?(\d[^()\s]*)"
    r"(?:\)(?::.*)?| successful)"
)


def read_install_log(given: Given) -> Lock | None:
    """Read the packages that a log installs. Later lines replace earlier ones, as installs do."""
    installed: dict[str, tuple[int, str]] = {}
    lines = [line.strip() for line in given.text.split("\n")]
    # Without uv's plus signs, a line that starts with a dash is an item of a list.
    from_uv = any(line[:1] == "+" and _UV.fullmatch(line) for line in lines)
    for number, line in enumerate(lines, 1):
        for requirement, added in _changes(line, from_uv):
            if added:
                installed[name_of(requirement)] = number, requirement
            elif installed.get(name_of(requirement), (0, ""))[1] == requirement:
                del installed[name_of(requirement)]
    if not installed:
        return None
    entries = Entries(given)
    for number, requirement in installed.values():
        add_requirement(entries, requirement, number)
    return entries.lock("install log")


def _changes(line: str, from_uv: bool) -> Iterator[tuple[str, bool]]:
    if found := _PIP.fullmatch(line):
        for word in found[2].split():
            if pair := re.fullmatch(rf"({NAME})-(\d[^-]*)", word):
                yield f"{name_of(pair[1])}=={pair[2]}", not found[1]
    elif found := _PRESENT.fullmatch(line[:2000]) or _OTHERS.fullmatch(line[:2000]):
        yield f"{name_of(found[1])}=={found[2]}", True
    elif from_uv and (found := _UV.fullmatch(line)):
        yield name_of(found[2]) + (f" @ {found[4]}" if found[4] else found[3]), found[1] != "-"
