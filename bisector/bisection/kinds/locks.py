"""Two locks: the smallest set of their differences that fails, then each exact release."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from bisector.bisection.boundary import Boundary, names
from bisector.bisection.candidates import Candidate, Subject, fixed
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.driver import Driver
from bisector.bisection.search.step import Status
from bisector.errors import CannotRun, UsageError
from bisector.model import Cell, Culprit
from bisector.packages.compatibility import installable
from bisector.packages.freeze import read_freeze
from bisector.packages.index import Release, find_release
from bisector.packages.lock import Lock
from bisector.packages.requirement import name_of

# Enough for two culprits: by date, then finding, proving and narrowing each.
USUAL_SEARCHES = 8
_ABSENT = "not installed"


class Mixtures:
    """Environments that take some packages from the bad side and the rest from the good."""

    def __init__(
        self,
        driver: Driver,
        subject: Subject,
        cell: Cell,
        good: Lock,
        bad: Lock,
        cutoff: str | None = None,
    ) -> None:
        """What neither lock has, such as a build's tools, is that of `cutoff`."""
        self._driver = driver
        self._subject = subject
        self._good, self._bad = good, bad
        self._every = good.taking(bad, bad.pins)
        self.changed = good.diff(bad)
        recipe, every = cell.recipe, self._every.pins
        own = [line for line in (*recipe.pins, *recipe.requirements) if name_of(line) not in every]
        recipe = replace(recipe, tools=tuple(t for t in recipe.tools if name_of(t) not in every))
        deps = "date" if cutoff else "latest"
        recipe = replace(recipe, pins=(), requirements=tuple(own), deps=deps, cutoff=cutoff)
        kept = {name: text for name, text in cell.packages.items() if name_of(name) not in every}
        self._cell = replace(cell, recipe=recipe, packages=kept)
        self._found: list[Boundary] = []
        self._notes: list[str] = []

    def as_given(self) -> "Mixtures":
        """pip leaves environments whose packages contradict each other. Take those as they are."""
        try:
            for lock in (self._good, self._bad):
                self._driver.sampler.executor.resolve(self.holding(lock))
        except CannotRun:
            self._cell = replace(self._cell, recipe=replace(self._cell.recipe, deps="frozen"))
        return self

    def _mixed(self, taken: Iterable[str]) -> Lock:
        return self._good.taking(self._bad, taken)

    def holding(self, lock: Lock) -> Cell:
        # If a package needs one that only the other side has, it gets that side's version.
        spare = [pin for pin in self._every.without(lock.pins).pins.values() if pin.version]
        recipe = self._cell.recipe
        recipe = replace(
            recipe,
            requirements=(*recipe.requirements, *lock.requirements),
            constraints=(*recipe.constraints, *sorted(pin.requirement for pin in spare)),
        )
        shown = {name: lock.label(name) or "removed" for name in self._good.diff(lock)}
        shown = shown if len(shown) <= 3 else {"changes:": f"{len(shown)} of {len(self.changed)}"}
        return replace(self._cell, recipe=recipe, packages=self._cell.packages | shown)

    def _candidate(self, taken: Sequence[str]) -> Candidate:
        label = f"with {names(taken)}" if taken else "good side"
        label = "bad side" if len(taken) == len(self.changed) else label
        return fixed(label, self.holding(self._mixed(taken)))

    def _search(self, title: str, candidates: Sequence[Candidate]) -> Boundary:
        boundary = self._driver.search(title, candidates)
        self._found += [boundary] * boundary.located
        return boundary

    def blame(self, searched: Collection[str] = ()) -> Boundary:
        """If it is located, it has culprits. The releases of `searched` are known already."""
        self._driver.expect(USUAL_SEARCHES)
        needed: list[str] = []
        rest, proven = list(self.changed), set[str]()
        while rest:
            # The first that fails is needed. Those after it are not; those before it may be.
            steps = [[], *([*needed, *rest[:n]] for n in range(not needed, len(rest) + 1))]
            boundary = self._search("changed packages", list(map(self._candidate, steps)))
            if not boundary.located:
                undecided = replace(
                    boundary.withdrawn(), suspects=(*needed, *rest), caveats=boundary.caveats
                )
                return undecided if needed else boundary
            suspects = boundary.estimate.every_suspect
            low, high = (len(steps[i]) - len(needed) for i in (suspects[0] - 1, suspects[-1]))
            low = max(low, 0)
            proven.update(rest[low:high] if len(suspects) == 1 and not needed and not low else ())
            needed, rest = [*needed, *rest[low:high]], rest[:low]
        needed, blamed_names = self._fewest(needed, proven)
        narrowed = {
            name: self._narrow(name, needed, name not in searched) for name in sorted(blamed_names)
        }
        first, last = self._found[0], self._found[-1]
        if lost := next((step for step in narrowed.values() if not step.good), None):
            return replace(lost.withdrawn(), suspects=tuple(needed), caveats=lost.caveats)
        culprits = tuple(
            Culprit(
                name, *(None if s.label == _ABSENT else s.label for s in (step.good, step.bad) if s)
            )
            for name, step in narrowed.items()
        )
        gaps = {name: step.suspects for name, step in narrowed.items() if not step.found}
        labels = [
            f"{name} {label}" if gaps.keys() - {name} else label
            for name in gaps
            for label in gaps[name]
        ]
        status = Status.RANGE if gaps else Status.FOUND
        blamed = Boundary(
            status,
            first.estimate,
            first.readings,
            suspects=tuple(labels),
            culprits=culprits,
            proof=last,
        )
        caveats = (caveat.text for name in gaps for caveat in narrowed[name].caveats)
        return blamed.after(*self._found).noting(*self._notes, *caveats)

    def _fewest(self, needed: list[str], proven: set[str]) -> tuple[list[str], list[str]]:
        """The changes that the failure needs, and those of them that are shown to be its cause."""
        # Dropping one may free another that could not be installed without it.
        unsure = [name for name in needed if name not in proven]
        while len(needed) > 1 and unsure:
            name = unsure.pop(0)
            others = [other for other in needed if other != name]
            candidates = list(map(self._candidate, [[], others, needed]))
            first_bad = self._search(f"without {name}", candidates).estimate.first_bad
            if first_bad == 1:
                needed, unsure = others, [other for other in others if other not in proven]
            elif first_bad == 2:
                proven.add(name)
        blamed = [name for name in needed if name in proven] or needed
        if len(needed) > 1 and (riders := [name for name in needed if name not in proven]):
            self._notes.append(
                f"{names(riders)} had to change too, and could not be tested apart: no mixture "
                "without that change installs and runs."
            )
        return needed, blamed

    def _narrow(self, name: str, needed: list[str], finely: bool) -> Boundary:
        """Among one package's releases, with the other changes that are needed in place."""
        before, after = self._mixed(set(needed) - {name}), self._mixed(needed)
        inside = self._releases_between(name) if finely else []
        self._driver.try_once(start := fixed(before.label(name) or _ABSENT, self.holding(before)))
        if not self._driver.passed(start):  # it cannot go back alone
            start, inside = fixed(start.label, self.holding(self._good)), []
        candidates = [start]
        for release in inside:
            cell = self.holding(before.taking(Lock.parse(f"{name}=={release.version}"), [name]))
            candidates.append(fixed(str(release.version), cell, release.date, release.yanked))
        candidates.append(fixed(after.label(name) or _ABSENT, self.holding(after)))
        return self._search(f"releases of {name}", candidates)

    def _releases_between(self, name: str) -> list[Release]:
        """From the good side to the bad, which may be a downgrade."""
        start, end = (
            pin and pin.version for pin in (s.pins.get(name) for s in (self._good, self._bad))
        )
        if not start or not end:
            return []
        low, high = sorted([start, end])
        early = start.is_prerelease or end.is_prerelease
        inside = [
            release
            for release in self._subject.listings.releases(name, self._cell.recipe.indexes)
            if low < release.version < high
            and release.version.local == end.local
            and (early or not release.version.is_prerelease)
            and installable(release)
        ]
        return inside if start < end else inside[::-1]


def search_freezes(driver: Driver, subject: Subject, good_file: Path, bad_file: Path) -> Conclusion:
    good, bad = read_freeze(good_file), read_freeze(bad_file)
    lost = {**good.lost, **bad.lost}
    notes = [
        f"Left out, as it cannot be reproduced: {line} ({place})." for line, place in lost.items()
    ]
    if not (changed := good.diff(bad)):
        raise _no_difference(good, bad, f"{good_file} and {bad_file}")
    indexes = subject.cell().recipe.indexes.plus(good.indexes).plus(bad.indexes)
    among, absent = [], []
    for name in sorted({*good.pins, *bad.pins}):
        pins = [side.pins[name] for side in (good, bad) if name in side.pins]
        versions = [pin.version for pin in pins if pin.version]
        listed = subject.listings.releases(name, indexes, versions) if versions else []
        among.append(list(filter(None, (find_release(listed, version) for version in versions))))
        # The same on both sides, so it is no culprit, and need not stop the search.
        if versions and not among[-1] and name not in changed:
            notes.append(f"Left out, as the index does not have it: {pins[0].requirement}.")
            absent.append(name)
    for note in notes:
        driver.sampler.listener.note(note)
    cell = subject.cell(among=among)
    cell = replace(cell, recipe=replace(cell.recipe, indexes=indexes))
    mixtures = Mixtures(driver, subject, cell, good.without(absent), bad.without(absent))
    return Conclusion("freezes", "", mixtures.as_given().blame()).noting(*notes)


def _no_difference(good: Lock, bad: Lock, files: str) -> UsageError:
    if differing := sorted(good.lost.keys() ^ bad.lost.keys()):
        return UsageError(
            f"{files} differ only in lines that cannot be reproduced: {names(differing)}. "
            "Search that project's commits with --repo."
        )
    return UsageError(
        f"{files} are identical: they list the same packages and versions, so the difference is "
        "elsewhere. Try --package python, or --images."
    )
