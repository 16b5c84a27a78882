"""Reads a log to its end: the install lines of pip, uv, Poetry and PDM, and listings among them."""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from bisector.packages.ends.entries import NAME, Entries, Given
from bisector.packages.ends.freeze import add_requirement
from bisector.packages.ends.pasted import FREEZE
from bisector.packages.lock import Lock, Pin
from bisector.packages.requirement import name_of

_PIP = re.compile(r"Successfully (un)?installed (.*)")
_PRESENT = re.compile(rf"Requirement already satisfied: ({NAME}).* \((\d[^()\s]*)\)")
_UV = re.compile(rf"([+~-]) ({NAME})(==\d\S*| @ \S+)(?: \(from (\S+)\))?")
_OTHERS = re.compile(
    rf"[-\u2022\u2714] (?:Install|Updat|Downgrad)(?:ing|e)? ({NAME}) \(?(?:\S+ -> )?(\d[^()\s]*)"
    r"(?:\)(?::.*)?| successful)"
)
_OTHERS_REMOVE = re.compile(
    rf"[-\u2022\u2714] Remov(?:ing|e) ({NAME}) \(?(\d[^()\s]*)(?:\).*| successful)"
)
_UV_REMOVES = re.compile(r"Uninstalled \d+ packages? in .*")
_PIN = re.compile(rf"{NAME}(?:==\d\S*| @ \S+)")
_HEADER = re.compile(
    r"[\s|]*Package[\s|]+Version\b|# packages in environment|List of packages in env"
)
_BUG_REPORT = re.compile(r"\s*\[(?:pip3?|conda)\] ")
_BUILD_STARTS = "Running command pip subprocess to install", "Running command installing"
_BUILD_ENDS = "Installing build dependencies", "Installing backend dependencies"
_SHAPE = "install log"


class _Change(NamedTuple):
    at: int  # the index of its line
    requirement: str
    added: bool


def read_in_order(given: Given, read: Callable[[Given], Lock | None]) -> Lock | None:
    """Read a text that may hold several listings and installs, for what holds at its end.

    `read` reads one listing. Each replaces what was known, and each install changes it.
    """
    lines = given.text.split("\n")
    changes = _changes_in(lines)
    starts = _starts(lines, {change.at for change in changes})
    if not starts or (len(starts) == 1 and not changes):
        return read(given)
    state, done = Lock(shape=_SHAPE), 0
    changed = [*(change.at for change in changes), len(lines)]
    for start, following in zip(starts, [*starts[1:], len(lines)], strict=True):
        due = changes[bisect_left(changed, done) : bisect_left(changed, start)]
        state = _changed(given, state, due)
        done = min(changed[bisect_left(changed, start + 1)], following)
        if listing := read(replace(given, text="\n".join(lines[start:done]), lines_before=start)):
            state = _after_listing(state, listing)
    return _changed(given, state, [each for each in changes if each.at >= done])


def read_install_log(given: Given) -> Lock | None:
    """Read the packages that a log installs. Later lines replace earlier ones, as installs do."""
    lock = _changed(given, Lock(), _changes_in(given.text.split("\n")))
    return lock if lock.pins or lock.lost else None


def installs(text: str) -> bool:
    """Say whether a text has a line that installs a package."""
    return any(change.added for change in _changes_in(text.split("\n")))


def _starts(lines: Sequence[str], changed: Collection[int]) -> list[int]:
    """Return the index of each listing's first line."""
    starts, in_report = [], False
    for at, line in enumerate(lines):
        if _BUG_REPORT.match(line):
            if not in_report:
                starts.append(at)
            in_report = True
        elif _HEADER.match(line):
            starts.append(at)
            in_report = False
        elif at in changed:
            in_report = False
    return starts


def _after_listing(known: Lock, listing: Lock) -> Lock:
    """Return what is installed once a listing is shown. An excerpt removes nothing."""
    repeats = all(pin.same(known.pins.get(name)) for name, pin in listing.pins.items())
    is_excerpt = listing.partial or (repeats and 2 * len(listing.pins) < len(known.pins))
    if not is_excerpt or not known.pins:
        return replace(listing, python=listing.python or known.python)
    lost = (each for each in known.lost if each.name not in listing.pins)
    merged = known.without(each.name for each in listing.lost).plus(listing.pins.values())
    partial = listing.partial and (known.partial or len(known.pins) < len(listing.pins))
    return replace(merged, lost=(*lost, *listing.lost), partial=partial)


def _changed(given: Given, known: Lock, changes: Sequence[_Change]) -> Lock:
    """Return what is installed after these changes."""
    if not changes:
        return known
    pins, lost = dict(known.pins), {each.name: each for each in known.lost}
    for at, requirement, added in changes:
        name = name_of(requirement)
        if added:
            entries = Entries(given)
            add_requirement(entries, requirement, at + 1)
            if name in pins and pins[name].same(entries.pins.get(name)):
                continue  # a listing knows better where it came from
            pins.pop(name, None)
            lost.pop(name, None)
            pins |= entries.pins
            lost |= {each.name: each for each in entries.lost}
        elif name not in pins or not pins[name].version or pins[name].same(Pin.parse(requirement)):
            pins.pop(name, None)
            lost.pop(name, None)
    shape = known.shape if known.partial else _SHAPE
    return replace(known, pins=pins, lost=tuple(lost.values()), shape=shape)


def _changes_in(raw: Sequence[str]) -> list[_Change]:
    lines = [line.strip() for line in raw]
    # Without uv's own lines, one that starts with a dash is an item of a list.
    from_uv = any(
        (line[:1] == "+" and _UV.fullmatch(line)) or _UV_REMOVES.fullmatch(line) for line in lines
    )
    changes, building = [], None
    for at, line in enumerate(lines):
        # With -v, pip shows what it installs into a build's own environment.
        depth = len(raw[at]) - len(raw[at].lstrip())
        if line.startswith(_BUILD_STARTS):
            building = depth
        elif line and building is not None and (depth < building or line.startswith(_BUILD_ENDS)):
            building = None
        if building is None:
            changes += [_Change(at, *change) for change in _changes(line, from_uv)]
    if changes or any(map(_HEADER.match, lines)):  # a freeze alone has a reader of its own
        changes += _frozen(lines)
    return sorted(changes, key=lambda change: change.at)


def _frozen(lines: Sequence[str]) -> Iterator[_Change]:
    """Yield the rows that `pip freeze` printed: those of the first run of pins after each call."""
    is_due = inside = False
    for at, line in enumerate(lines):
        if FREEZE.search(line):
            is_due, inside = True, False
        elif is_due and _PIN.fullmatch(line):
            inside = True
            yield _Change(at, line, True)
        elif inside and not line.startswith(("#", "-e ")):
            is_due = inside = False


def _changes(line: str, from_uv: bool) -> Iterator[tuple[str, bool]]:
    if found := _PIP.fullmatch(line):
        for word in found[2].split():
            if pair := re.fullmatch(rf"({NAME})-(\d[^-]*)", word):
                yield f"{name_of(pair[1])}=={pair[2]}", not found[1]
    elif found := _PRESENT.fullmatch(line[:2000]) or _OTHERS.fullmatch(line[:2000]):
        yield f"{name_of(found[1])}=={found[2]}", True
    elif found := _OTHERS_REMOVE.fullmatch(line[:2000]):
        yield f"{name_of(found[1])}=={found[2]}", False
    elif from_uv and (found := _UV.fullmatch(line)):
        yield name_of(found[2]) + (f" @ {found[4]}" if found[4] else found[3]), found[1] != "-"
