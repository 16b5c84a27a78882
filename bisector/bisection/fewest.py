"""Reduces all the changes between a good and a bad candidate to the fewest that fail.

The searches here only choose what is narrowed and proven next, so they take no closing proof.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import Boundary
from bisector.bisection.candidates import Candidate, Change, names_of
from bisector.bisection.clues import Clues
from bisector.bisection.factors.demands import conflicts, demands_of
from bisector.bisection.search.prior import Nearness
from bisector.packages.lock import lock_of
from bisector.text import count

_MOST_SHOWN = 3  # changes in a mixture's label


class Undecided(Exception):
    """A search that the answer needs found no boundary."""

    def __init__(self, boundary: Boundary) -> None:
        super().__init__(boundary)
        self.boundary = boundary


@dataclass(frozen=True)
class Reduction:
    needed: list[Change]  # the good side fails with these, and none of them could be dropped
    necessary: list[Change]  # those of them without which it was seen to pass


def mixture(
    good: Candidate, changes: Sequence[Change], near: Nearness = Nearness.CODE
) -> Candidate:
    """Return the good side with these changes, labelled by the last few of them."""
    if not changes:
        return good.labelled("the good side", "the good side")
    shown = changes if len(changes) <= _MOST_SHOWN else changes[-1:]
    label = " + ".join(change.title for change in shown)
    if others := len(changes) - len(shown):
        label += f" and {count(others, 'other change')}"
    title = f"the good side with {label}"
    focus = tuple(change.suspect for change in shown)
    return good.applying(changes).labelled(label, title, focus=focus, nearness=lambda _: near)


def fewest_changes(bisector: Bisector, good: Candidate, bad: Candidate) -> Reduction:
    """Find a set of the changes that fails, and from which no change can be dropped."""
    if len(changes := good.diff(bad)) == 1:
        return Reduction(changes, changes)
    return _Reducer(bisector, good, bad).reduce()


def set_apart(
    bisector: Bisector, good: Candidate, bad: Candidate, change: Change
) -> tuple[Candidate, Candidate]:
    """Return two sides that differ either in this change alone, or not in it at all.

    Failing that, they differ in it and in what moves in step with it, or they stay as they are. The
    bad side is kept where it can be, since its trials may have been long hangs.
    """
    factors = bisector.factors
    backwards = [each.reversed() for each in factors.in_step(bad, good).closed([change.reversed()])]
    forwards = factors.in_step(good, bad).closed([change])
    tries = [(bad, [change.reversed()]), (bad, [c.reversed() for c in backwards]), (good, forwards)]
    for side, changes in tries:
        if side.applying(changes) in (good, bad):
            continue
        titles = ", ".join(each.title for each in changes[:_MOST_SHOWN])
        label = f"{'the bad' if side is bad else 'the good'} side with {titles}"
        middle = side.applying(changes).labelled(label, label, focus=(change.suspect,))
        if _is_untestable(bisector, middle):
            continue
        path = [good.labelled("the good side"), middle, bad.labelled("the bad side")]
        boundary = _located(bisector, f"{change.name}, or what changed with it", path)
        if boundary.found:
            assert boundary.good and boundary.bad
            sides = bisector.observe_both(boundary.good, boundary.bad)
            if sides != (good, bad):
                return sides
    return good, bad


def _is_untestable(bisector: Bisector, candidate: Candidate) -> bool:
    """Try a mixture once, and say whether it cannot be tested.

    One that breaks its packages' requirements and fails differently gets no second try.
    """
    bisector.try_once(candidate)
    reading, environment = bisector.read(candidate), bisector.record(candidate).environment
    if not environment or not reading.failed_differently:
        return bool(reading.record.obstacle)
    return bool(conflicts(demands_of(environment), lock_of(environment)))


def _located(bisector: Bisector, title: str, path: Sequence[Candidate]) -> Boundary:
    boundary = bisector.boundary_among_mixtures(title, path)
    if not boundary.located or boundary.is_drift:
        raise Undecided(boundary)
    return boundary


class _Reducer:
    def __init__(self, bisector: Bisector, good: Candidate, bad: Candidate) -> None:
        self._bisector = bisector
        self._good = good
        self._in_step = bisector.factors.in_step(good, bad)
        self._nearness = _nearness(bisector, good, bad)

    def reduce(self) -> Reduction:
        needed, necessary = self._needed_groups(), list[Change]()
        # Most failures have one cause, even where many packages had to move with it.
        likeliest = self._in_step.leaders_first(needed)[0]
        likeliest = next(
            (c for c, near in self._nearness.items() if near and c in needed), likeliest
        )
        if len(needed) > 2 and self._fails([likeliest], needed, f"{likeliest.name} alone"):
            return Reduction([likeliest], [likeliest])
        # Dropping one change may free another that could not be installed without it.
        unsure = list(needed)
        while len(needed) > 1 and unsure:
            change = unsure.pop(0)
            others = [other for other in needed if other != change]
            fails = self._fails(others, needed, f"the changes without {change.name}")
            if fails:
                needed, unsure = others, [other for other in others if other not in necessary]
            elif fails is False:
                necessary.append(change)
        if len(needed) == 1:
            return Reduction(needed, needed)
        # Where no one change can be taken back, one may still fail alone.
        for change in needed if len(needed) > 2 else ():
            if set(necessary) <= {change} and self._fails([change], needed, f"{change.name} alone"):
                return Reduction([change], [change])
        return Reduction(needed, necessary)

    def _needed_groups(self) -> list[Change]:
        """Add the changes group by group, and search for the group with which the failure comes.

        That group is needed, and those after it are not. Those before it may be, so the search is
        repeated among them with the needed groups in place.
        """
        good, nearness, needed = self._good, self._nearness, list[Change]()
        rest = self._in_step.groups(change for change, near in nearness.items() if near)
        while rest:
            path = [mixture(good, [])]
            if needed:  # most failures have one cause, so these are likely to be enough
                path.append(mixture(good, needed, Nearness.AT_FAILURE))
            first_group = len(path)
            for number, group in enumerate(rest, 1):
                near = max(nearness.get(change, Nearness.CODE) for change in group)
                path.append(mixture(good, [*needed, *chain(*rest[:number])], near))
            title = f"the changes beside {names_of(needed)}" if needed else "the changes"
            suspects = _located(self._bisector, title, path).estimate.every_suspect
            low, high = (max(0, index - first_group) for index in (suspects[0], suspects[-1] + 1))
            needed = self._in_step.closed([*needed, *chain(*rest[low:high])])
            rest = [group for group in rest[:low] if group[0] not in needed]
        return needed

    def _fails(self, some: list[Change], every: list[Change], title: str) -> bool | None:
        """Say whether the good side fails with only some changes. None means unknown."""
        path = [mixture(self._good, changes) for changes in ([], some, every)]
        if _is_untestable(self._bisector, path[1]):
            return None
        self._bisector.try_once(path[2])
        # A package that is left out may be installed all the same, since another needs it.
        if self._bisector.observe(path[1]) == self._bisector.observe(path[2]):
            return None
        boundary = _located(self._bisector, title, path)
        return boundary.bad == path[1] if boundary.found else None


def _nearness(bisector: Bisector, good: Candidate, bad: Candidate) -> Mapping[Change, Nearness]:
    """Rate how near each changed package is to the failure at the bad side, the nearest first."""
    passed, ended = (bisector.record(side).trials for side in (good, bad))
    if bisector.oracle.relative or not ended:
        return {}
    failed = max(reversed(ended), key=lambda trial: trial.failed)
    packages = {change.pin.name: change for change in good.diff(bad) if change.pin}
    rated = Clues(failed, passed[:1]).of_packages(list(packages))
    return {packages[name]: near for name, near in rated.items()}
