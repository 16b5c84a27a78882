"""Version order is not history: a project may keep several release lines at once."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import Boundary
from bisector.bisection.candidates import Candidate
from bisector.findings import Line
from bisector.packages.versions import version_of
from bisector.text import names


def came_later(one: Candidate, other: Candidate) -> bool:
    return bool(one.date and other.date and one.date > other.date)


def across_lines(
    bisector: Bisector,
    package: str,
    boundary: Boundary,
    inside: Sequence[Candidate],
    every: Sequence[Candidate],
) -> Boundary:
    """Check the other release lines. `inside` were searched, and `every` has those below too."""
    if not boundary.good or not boundary.bad:
        return boundary
    boundary = _past_backports(bisector, package, boundary, inside, every)
    if not boundary.good or not boundary.bad:
        return boundary
    older, newer = _by_age(boundary)
    lines = {name: list(same) for name, same in groupby(inside, _line)}
    own = [lines[_line(side)] for side in (older, newer)]
    found, notes = {_line(newer): boundary}, []
    for name, line in lines.items():
        if (
            name in found
            or len(line) < 2
            or not any(_overlap(line, each) for each in own if each is not line)
        ):
            continue
        ends = [line[0], line[-1]]
        bisector.try_once(*ends)
        changed = [
            bisector.looks_bad(end) != boundary.fix for end in ends if bisector.read(end).runs
        ]
        if changed == [False, True]:
            other = bisector.boundary(f"releases of {package} {name}", line, boundary.fix)
            if other.located:
                found[name] = other
        elif changed == [False, False] and inside.index(line[0]) > inside.index(newer):
            does = "still fails" if boundary.fix else "passes"
            at = " and ".join(end.label for end in ends)
            notes.append(f"The {name} line, kept at the same time, {does} at {at}.")
    if len(found) == 1:
        return boundary.noting(*notes)
    ordered = {name: found[name] for name in lines if name in found}
    first = next(iter(ordered.values()))
    firsts = [each.found or f"one of {names(each.suspects)}" for each in ordered.values()]
    key = "first_fixed" if boundary.fix else "first_bad"
    kept = tuple(Line(name, **{key: each.found}) for name, each in ordered.items())
    told = (
        f"Several release lines were kept at once. It {'was fixed' if boundary.fix else 'came'} "
        f"in {' and '.join(firsts)}."
    )
    return replace(first, lines=kept).noting(told, *notes)


def _past_backports(
    bisector: Bisector,
    package: str,
    boundary: Boundary,
    inside: Sequence[Candidate],
    every: Sequence[Candidate],
) -> Boundary:
    """Search the older releases if the boundary's lower side may hold a backport.

    If the lower side came out later, it may differ by a change that was backported to it.
    """
    older, newer = _by_age(boundary)
    if _line(older) == _line(newer) or not came_later(older, newer):
        return boundary
    ancestors = [c for c in every[: every.index(older)] if not came_later(c, newer)]
    if not ancestors:
        return boundary
    bisector.try_once(before := ancestors[-1])
    if not bisector.read(before).runs or bisector.looks_bad(before) == boundary.fix:
        return boundary
    note = (
        f"{older.label} came out after {newer.label}, on an older line. {before.label}, which "
        f"{newer.label} followed, already {'passes' if boundary.fix else 'fails'}."
    )
    if not (span := [c for c in ancestors if c in inside]):
        return boundary.withdrawn(f"{note} Give an older end.")
    title = f"releases of {package}, as they came out"
    return bisector.boundary(title, [*span, newer], boundary.fix).noting(note)


def _by_age(boundary: Boundary) -> tuple[Candidate, Candidate]:
    assert boundary.good and boundary.bad
    return (boundary.bad, boundary.good) if boundary.fix else (boundary.good, boundary.bad)


def _line(candidate: Candidate) -> str:
    return ".".join(map(str, version_of(candidate.label).release[:2]))


def _overlap(one: Sequence[Candidate], other: Sequence[Candidate]) -> bool:
    return came_later(one[-1], other[0]) and came_later(other[-1], one[0])
