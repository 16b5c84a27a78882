"""Finds the causes between a good and a bad candidate, each at its exact version.

Every kind of search ends in this one recursion:

1. Observe what really differs between the two sides.
2. Reduce that to the fewest changes that fail.
3. Narrow each of those along its versions.
4. Look inside each new boundary in the same way, since more than one thing may have moved there.

It ends when the two sides differ only in changes that have no version between them and that cannot
be tested apart. For example, a search of Pythons finds 3.9 to 3.10. Those two differ in click too.
Python 3.10 passes with the old click, so click is narrowed, and 8.2.2 to 8.3.0 is the cause.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import NO_ANSWER, Boundary
from bisector.bisection.candidates import Candidate, Change, Suspect, Value, names_of
from bisector.bisection.factors.base import Company
from bisector.bisection.fewest import Undecided, fewest_changes, set_apart
from bisector.bisection.search.step import Status
from bisector.text import names

# New trials can overturn a choice that was made without proof. The recursion then starts again.
_MOST_ATTEMPTS = 3
_MOST_NARROWED = 40
_NO_CHANGE = "The result differs between two environments, but no change was found that it follows."

# Changes whose versions have been searched, each with that search. None means that it has none.
Narrowed = Mapping[Change, Boundary | None]


@dataclass(frozen=True)
class Explanation:
    proof: Boundary  # its sides differ in the causes; if it is not located, there is no answer
    causes: Narrowed = field(default_factory=dict)
    claims: tuple[Boundary, ...] = ()  # the searches that must all be right
    notes: tuple[str, ...] = ()

    @property
    def confidence(self) -> float | None:
        errors = [1 - each.confidence for each in self.claims if each.confidence is not None]
        return max(0.0, 1 - sum(errors)) if errors else None


def explain_boundary(
    bisector: Bisector, boundary: Boundary, searched: Suspect | None, claims: int = 1
) -> Explanation:
    """Find the causes behind a boundary that was found among the versions of one suspect."""
    return _patiently(bisector, lambda explainer: explainer.inside(boundary, searched, {}, claims))


def explain_ends(bisector: Bisector, good: Candidate, bad: Candidate) -> Explanation:
    """Find the causes between two candidates that may differ in many ways."""
    bisector.try_once(good, bad)
    sides = bisector.observe_both(good, bad)
    return _patiently(bisector, lambda explainer: explainer.between(*sides, {}))


def _patiently(bisector: Bisector, explain: Callable[["_Explainer"], Explanation]) -> Explanation:
    for _ in range(_MOST_ATTEMPTS):
        explainer = _Explainer(bisector)
        try:
            return explain(explainer)
        except Undecided as stop:
            boundary = stop.boundary
        if boundary.status not in (Status.ALWAYS_BAD, Status.NOT_REPRODUCED):
            break
        if (boundary.path[0], boundary.path[-1]) == explainer.ends:
            return Explanation(boundary)  # that is said of the two ends themselves
    return Explanation(boundary if boundary.is_drift else boundary.undecided())


class _Explainer:
    def __init__(self, bisector: Bisector) -> None:
        self.ends: tuple[Candidate, Candidate] | None = None
        self._bisector = bisector

    def inside(
        self, boundary: Boundary, searched: Suspect | None, narrowed: Narrowed, claims: int = 1
    ) -> Explanation:
        """Explain a boundary whose search moved the `searched` suspect."""
        good, bad = self._sides(boundary)
        changes = good.diff(bad)
        own = next((change for change in changes if change.suspect == searched), None)
        if own and boundary.is_proven and (len(changes) == 1 or boundary.is_drift):
            return Explanation(boundary, {own: boundary}, (boundary,))
        if not changes or len(narrowed) > _MOST_NARROWED:
            raise Undecided(boundary.withdrawn(_NO_CHANGE))
        if own:
            narrowed = {**narrowed, own: boundary}
        # What was searched by its releases may show as a package, whose builds are finer.
        finer = (change for change in changes if searched and change.name == searched.name)
        if moved := own or next((change for change in finer if change.pin), None):
            good, bad = set_apart(self._bisector, good, bad, moved)
        return self.between(good, bad, narrowed, claims)

    def between(
        self, good: Candidate, bad: Candidate, narrowed: Narrowed, claims: int = 1
    ) -> Explanation:
        """Explain two complete candidates. Each cause is narrowed with the others in place."""
        self.ends = self.ends or (good, bad)
        reduction = fewest_changes(self._bisector, good, bad)
        groups = [[change] for change in reduction.necessary] or [reduction.needed]
        notes = self._notes(good, bad, reduction.needed, reduction.necessary)
        if len(groups) > 1:
            claims *= len(groups) + 1
        bad, parts = good.applying(reduction.needed), []
        for group in groups:
            suspects = {change.suspect for change in group}
            if changes := [change for change in good.diff(bad) if change.suspect in suspects]:
                parts.append(self._narrow(good, bad, changes, narrowed, claims))
                _, bad = self._sides(parts[-1].proof)
        whole = parts[0] if len(parts) == 1 else self._together(parts, bad, claims)
        return replace(whole, notes=(*notes, *whole.notes))

    def _narrow(
        self, good: Candidate, bad: Candidate, group: list[Change], narrowed: Narrowed, claims: int
    ) -> Explanation:
        """Narrow one change, or several that cannot be tested apart and so move in step."""
        bisector, before = self._bisector, bad.undoing(group)
        if before != good:
            bisector.try_once(before := _labelled(before, group, [c.good for c in group]))
            if not bisector.read(before).runs:  # an earlier cause was narrowed to where it cannot
                before, group = good, good.diff(bad)
        before, bad = bisector.observe_both(before, bad)
        if set(changes := before.diff(bad)) > set(group):  # a package brought another with it
            sides = set_apart(bisector, before, bad, group[0])
            if sides != (before, bad):
                return self.between(*sides, narrowed, claims)
        if not changes:
            raise Undecided(NO_ANSWER.noting(_NO_CHANGE))
        ordered = bisector.factors.in_step(before, bad).leaders_first(changes)
        for change in ordered:
            if change in narrowed:
                continue
            others = [other for other in ordered if other != change]
            company = Company(
                narrowed=[other for other in others if other in narrowed],
                following=[other for other in others if other not in narrowed],
            )
            if inside := bisector.factors.of(change).versions_between(change, before, bad, company):
                ends = (
                    _labelled(before, [change], [change.good]),
                    _labelled(bad, [change], [change.bad]),
                )
                path = [ends[0], *inside, ends[1]]
                boundary = self._prove(
                    f"releases of {change.name}", path, claims, is_explained=True
                )
                return self.inside(boundary, change.suspect, narrowed, claims)
            narrowed = {**narrowed, change: None}
        proof = self._prove(names_of(ordered), _two_sides(before, bad, ordered), claims)
        return Explanation(proof, {change: narrowed[change] for change in ordered}, (proof,))

    def _together(self, parts: Sequence[Explanation], bad: Candidate, claims: int) -> Explanation:
        """Join causes that fail only together, with a proof whose sides differ in all of them."""
        causes = {change: own for part in parts for change, own in part.causes.items()}
        changes = list(causes)
        path = _two_sides(bad.undoing(changes), bad, changes)
        joint = self._bisector.boundary(f"{names_of(changes)} together", path, claims=claims)
        searches = [search for part in parts for search in part.claims]
        return Explanation(
            joint if joint.located else parts[-1].proof,
            causes,
            (*searches, joint) if joint.located else tuple(searches),
            tuple(note for part in parts for note in part.notes),
        )

    def _prove(
        self, title: str, path: Sequence[Candidate], claims: int, is_explained: bool = False
    ) -> Boundary:
        boundary = self._bisector.boundary(title, path, claims=claims, is_explained=is_explained)
        if not boundary.located:
            raise Undecided(boundary)
        return boundary

    def _sides(self, boundary: Boundary) -> tuple[Candidate, Candidate]:
        assert boundary.good and boundary.bad
        return self._bisector.observe_both(boundary.good, boundary.bad)

    def _notes(
        self, good: Candidate, bad: Candidate, needed: list[Change], necessary: list[Change]
    ) -> list[str]:
        notes = []
        in_step = self._bisector.factors.in_step(good, bad).closed(necessary)
        if dropped := [change for change in in_step if change not in needed]:
            notes.append(
                f"{names_of(necessary)} moves in step with {names_of(dropped)}, which the failure "
                "does not need."
            )
        if necessary and (kept := [change for change in needed if change not in necessary]):
            notes.append(
                f"Both sides of the proof have the bad side's {names_of(kept)}, since no mixture "
                "without that could be both installed and judged."
            )
        return notes


def _labelled(
    side: Candidate, changes: Sequence[Change], values: Sequence[Value | None]
) -> Candidate:
    """Name a side by its values of these changes: by the version alone, if there is one change."""
    titles = [
        value.title if value else f"no {c.name}" for c, value in zip(changes, values, strict=True)
    ]
    title = names(titles, 3)
    version = values[0].text if len(values) == 1 and values[0] and values[0].pin else title
    return side.labelled(version, title, focus=tuple(change.suspect for change in changes[:3]))


def _two_sides(good: Candidate, bad: Candidate, changes: Sequence[Change]) -> list[Candidate]:
    return [
        _labelled(good, changes, [change.good for change in changes]),
        _labelled(bad, changes, [change.bad for change in changes]),
    ]
