"""Two locks: the smallest set of their differences that fails, then each exact release."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from packaging.version import Version

from bisector.bisection.boundary import Boundary, names
from bisector.bisection.candidates import Candidate, Subject
from bisector.bisection.differences import sides
from bisector.bisection.driver import Driver
from bisector.bisection.kinds.demands import Demand, Steps, conflicts, demands_of
from bisector.bisection.search.prior import Nearness
from bisector.bisection.search.step import Status
from bisector.errors import CannotRun
from bisector.findings import Culprit
from bisector.model import Cell, Recipe
from bisector.packages.compatibility import installable
from bisector.packages.index import Release
from bisector.packages.lock import PYTHON, Lock
from bisector.packages.requirement import exact_version, name_of

# Enough for two culprits: by date, then finding, proving and narrowing each.
USUAL_SEARCHES = 8
_ABSENT = "not installed"


def pinned(lock: Lock) -> tuple[str, ...]:
    return tuple(filter(exact_version, lock.requirements))


def without_own(recipe: Recipe, listed: Collection[str]) -> Recipe:
    """What a lock lists takes the place of what the case asks for."""
    own = [line for line in (*recipe.pins, *recipe.requirements) if name_of(line) not in listed]
    tools = tuple(line for line in recipe.tools if name_of(line) not in listed)
    return replace(recipe, pins=(), requirements=tuple(own), tools=tools)


def on_python(version: str) -> tuple[str, ...]:
    """That very patch if it can be had, or else another of its minor version."""
    return tuple(dict.fromkeys([version, ".".join(version.split(".")[:2])]))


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
        every, deps = self._every.pins, "date" if cutoff else "latest"
        recipe = replace(without_own(cell.recipe, every), deps=deps, cutoff=cutoff)
        kept = {name: text for name, text in cell.packages.items() if name_of(name) not in every}
        self._cell = replace(cell, recipe=recipe, packages=kept)
        self._found: list[Boundary] = []
        self._notes: list[str] = []
        self._demands: list[Demand] = []
        self._contradictory = False

    def as_given(self) -> "Mixtures":
        """pip leaves environments whose packages contradict each other. Take those as they are."""
        self._contradictory = not self._ends_resolve()
        if self._contradictory and not self._ends_resolve():
            self._cell = replace(self._cell, recipe=replace(self._cell.recipe, deps="frozen"))
        return self

    def _ends_resolve(self) -> bool:
        try:
            for lock in (self._good, self._bad):
                self._driver.sampler.executor.resolve(self.holding(lock))
        except CannotRun:
            return False
        return True

    def _mixed(self, taken: Iterable[str]) -> Lock:
        return self._good.taking(self._bad, taken)

    def holding(self, lock: Lock, unread: bool = False) -> Cell:
        """Known conflicts are forced. With an `unread` release in it, any pin may conflict."""
        # If a package needs one that only the other side has, it gets that side's version.
        spare, recipe = self._every.without(lock.pins), self._cell.recipe
        denied = {d.requirement.name for d in conflicts(self._demands, lock, self._every.pins)}
        forced = lock if unread or self._contradictory else Lock().taking(lock, denied)
        recipe = replace(
            recipe,
            python=on_python(python) if (python := lock.label(PYTHON)) else recipe.python,
            requirements=(*recipe.requirements, *lock.requirements),
            constraints=(*recipe.constraints, *pinned(spare)),
            forced=pinned(forced),
            building=(*lock.tools, *spare.tools),
        )
        shown = {name: lock.label(name) or "removed" for name in self._good.diff(lock)}
        shown = shown if len(shown) <= 3 else {"changes:": f"{len(shown)} of {len(self.changed)}"}
        return replace(self._cell, recipe=recipe, packages=self._cell.packages | shown)

    def _candidate(self, taken: Sequence[str], near: Nearness = Nearness.CODE) -> Candidate:
        label = f"with {names(taken)}" if taken else "good side"
        label = "bad side" if len(taken) == len(self.changed) else label
        return Candidate(
            label,
            lambda: self.holding(self._mixed(taken)),
            nearness=lambda _: near,
            change="".join(taken[-1:]),
        )

    def _nearness(self) -> dict[str, Nearness]:
        """Of each change to the failure at the bad end, the nearest first."""
        ends = [self._candidate([]), self._candidate(self.changed)]
        clues = self._driver.clues_at(*ends)
        return clues.of_packages(self.changed) if clues else {}

    def _steps(self) -> Steps:
        """Both ends are built in any case, and their metadata tells every conflict between them."""
        sampler = self._driver.sampler
        ends = [self._candidate([]), self._candidate(self.changed)]
        sampler.start(ends)
        records = list(map(sampler.record, ends))
        for record in records:
            sampler.prepare(record)
        old, new = (demands_of(record.environment) for record in records)
        self._demands = [*old, *new]
        return Steps(self._good, self._bad, old, new)

    def _search(self, title: str, candidates: Sequence[Candidate]) -> Boundary:
        boundary = self._driver.search(title, candidates)
        self._found += [boundary] * boundary.located
        return boundary

    def blame(self, searched: Collection[str] = ()) -> Boundary:
        """If it is located, it has culprits. The releases of `searched` are known already."""
        self._driver.expect(USUAL_SEARCHES)
        needed: list[str] = []
        steps, proven = self._steps(), set[str]()
        near = self._nearness()
        rest = steps.groups(name for name, level in near.items() if level)
        while rest:
            # The first that fails is needed. Those after it are not; those before it may be.
            taken = [[*needed, *chain(*rest[:n])] for n in range(not needed, len(rest) + 1)]
            # Most failures have one cause, so what is needed already is likely to be enough.
            levels = [Nearness.AT_FAILURE] * bool(needed)
            levels += [max(near.get(name, Nearness.CODE) for name in group) for group in rest]
            candidates = [self._candidate([]), *map(self._candidate, taken, levels)]
            boundary = self._search("changed packages", candidates)
            if not boundary.located:
                left = (*needed, *chain(*rest))
                undecided = replace(boundary.withdrawn(), suspects=left, caveats=boundary.caveats)
                return undecided if needed else boundary
            suspects = boundary.estimate.every_suspect
            low, high = (max(0, i - bool(needed)) for i in (suspects[0] - 1, suspects[-1]))
            needed = steps.closed([*needed, *chain(*rest[low:high])])
            proven.update(needed if needed == taken[0] and not needed[1:] and not low else ())
            rest = [group for group in rest[:low] if group[0] not in needed]
        needed, blamed_names = self._fewest(needed, proven)
        if others := [name for name in steps.closed(blamed_names) if name not in needed]:
            self._notes.append(
                f"{names(blamed_names)} moves in step with {names(others)}, which the failure does "
                "not need."
            )
        narrowed = {
            name: self._narrow(name, needed, name not in searched) for name in sorted(blamed_names)
        }
        first, last = self._found[0], self._found[-1]
        if lost := next((step for step in narrowed.values() if not step.good), None):
            return replace(lost.withdrawn(), suspects=tuple(needed), caveats=lost.caveats)
        culprits = tuple(
            Culprit(
                self._every.pins[name].package,
                *(None if s.label == _ABSENT else s.label for s in (step.good, step.bad) if s),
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
        return blamed.after(*self._found).noting(*self._notes, *_forced(last), *caveats)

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
        # Where no one change can be taken back, one may still fail alone.
        for name in [name for name in needed if needed[2:] and proven <= {name}]:
            candidates = list(map(self._candidate, [[], [name], needed]))
            if self._search(f"{name} alone", candidates).estimate.first_bad == 1:
                return [name], [name]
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
        pin = self._every.pins[name]

        def of(label: str | None, lock: Lock) -> Candidate:
            return Candidate(label or _ABSENT, lambda: self.holding(lock))

        def at(release: Release) -> Candidate:
            lock = before.plus([pin.at(release.version)])
            make = partial(self.holding, lock, unread=True)
            return Candidate(str(release.version), make, release.date, release.yanked)

        self._driver.try_once(start := of(before.label(name), before))
        if not self._driver.passed(start):  # it cannot go back alone
            start, inside = of(start.label, self._good), []
        candidates = [start, *map(at, inside), of(after.label(name), after)]
        return self._search(f"releases of {name}", candidates)

    def _releases_between(self, name: str) -> list[Release]:
        """From the good side to the bad, which may be a downgrade."""
        pins = [side.pins.get(name) for side in (self._good, self._bad)]
        start, end = (pin and pin.version for pin in pins)
        if not start or not end:
            return []
        if name == PYTHON:
            step = 1 if start < end else -1
            minors = range(start.minor + step, end.minor, step)
            return [Release(Version(f"3.{minor}"), ()) for minor in minors]
        low, high = sorted([start, end])
        early, package = start.is_prerelease or end.is_prerelease, self._every.pins[name].package
        inside = [
            release
            for release in self._subject.listings.releases(package, self._cell.recipe.indexes)
            if low < release.version < high
            and release.version.local == end.local
            and (early or not release.version.is_prerelease)
            and installable(release)
        ]
        return inside if start < end else inside[::-1]


def _forced(proof: Boundary) -> Iterator[str]:
    environments = (environment for _, environment in sides(proof))
    denied = [d for e in environments for d in conflicts(demands_of(e), Lock.parse(e.lock))]
    if denied:
        said = "; ".join(list(dict.fromkeys(map(str, denied)))[:3])
        yield f"The proof installed versions past what other packages allow: {said}."
