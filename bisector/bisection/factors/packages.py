"""This factor varies the version of each package in an environment."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from bisector.bisection.candidates import Candidate, Change, Kind, Suspect, Value
from bisector.bisection.factors.base import Company, Factor
from bisector.bisection.factors.demands import Demand, conflicts, demands_of
from bisector.bisection.factors.releases import installed_names
from bisector.bisection.subject import Subject
from bisector.model import Cell, Environment, Indexes, OwnIndex, Recipe
from bisector.packages.compatibility import installable
from bisector.packages.conda.specs import PYTHON as CONDA_PYTHON
from bisector.packages.conda.specs import is_conda
from bisector.packages.index import Release, find_release, nearest_unyanked, of_the_kind
from bisector.packages.lock import Lock, Origin, Pin, lock_of
from bisector.packages.requirement import exact_version, name_of


def package_values(lock: Lock) -> dict[Suspect, Value]:
    return {Suspect(Kind.PACKAGE, name): _value(pin) for name, pin in lock.pins.items()}


def _value(pin: Pin) -> Value:
    return Value(pin.label, f"{pin.name} {pin.label}", pin=pin)


def exact_pins(lock: Lock) -> tuple[str, ...]:
    return tuple(filter(exact_version, lock.requirements))


def without_listed(recipe: Recipe, listed: Collection[str]) -> Recipe:
    """Remove what the case asks for of the `listed` packages, since a lock takes its place."""

    def unlisted(lines: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(line for line in lines if name_of(line) not in listed)

    return replace(
        recipe,
        pins=unlisted(recipe.pins),
        requirements=unlisted(recipe.requirements),
        tools=unlisted(recipe.tools),
    )


class PackageFactor(Factor):
    """Remembers the packages of the environments that it has seen, and what those require."""

    kind = Kind.PACKAGE
    cause_kind = "package"
    can_be_undone = True

    def __init__(self, subject: Subject) -> None:
        self.demands: list[Demand] = []
        self.ends_conflict = False  # pip leaves environments whose packages contradict each other
        self._subject = subject
        self._seen = Lock()
        self._environments: set[str] = set()
        self._indexes = Indexes()
        self._assigned: dict[OwnIndex, None] = {}
        self._cutoff: str | None = None  # for what no candidate names, such as a build's tools

    def remember(self, lock: Lock) -> None:
        """Note a side's packages. A mixture that lacks one and needs it gets this version."""
        self._seen = self._seen.plus(lock.pins.values())

    def observe(
        self, candidate: Candidate, cell: Cell, environment: Environment
    ) -> Mapping[Suspect, Value]:
        searched = [
            installed
            for name, value in candidate.of_kind(Kind.RELEASE).items()
            if not is_conda(name)
            for installed in installed_names(name, value, cell)
        ]
        # An environment hides the login in an address, so those pins are kept as they were given.
        addresses = [pin for pin in candidate.lock.pins.values() if pin.origin is Origin.ADDRESS]
        lock = lock_of(environment).released().plus(addresses).without(searched)
        self.remember(lock)
        # A commit names indexes of its own, which show only in what was built.
        known = cell.recipe.indexes.plus(
            candidate.base.recipe.indexes if candidate.base else Indexes()
        )
        self._assigned |= dict.fromkeys(environment.own_indexes)
        self._indexes = known.plus(Indexes(assigned=tuple(self._assigned)))
        if environment.cutoff and not candidate.held:
            self._cutoff = environment.cutoff
        if environment.key not in self._environments:
            self._environments.add(environment.key)
            self.demands += demands_of(environment)
        return package_values(lock)

    def apply(self, cell: Cell, candidate: Candidate) -> Cell:
        if not candidate.complete:
            return cell
        lock = Lock().plus(v.pin for v in candidate.of_kind(self.kind).values() if v.pin)
        spare = self._seen.without(lock.pins)
        listed = {*lock.pins, *spare.pins} - candidate.of_kind(Kind.RELEASE).keys()
        recipe = without_listed(cell.recipe, listed)
        recipe = replace(
            recipe,
            deps=recipe.deps if recipe.deps == "frozen" else "date" if self._cutoff else "latest",
            cutoff=self._cutoff,
            building=(*lock.tools, *spare.tools),
        )
        whole = Lock.of(recipe.pins).plus(lock.pins.values())
        denied = {demand.requirement.name for demand in conflicts(self.demands, whole)}
        if candidate.held:
            recipe = _holding(recipe, lock, candidate, whole, denied)
        else:
            recipe = replace(
                recipe,
                requirements=(*recipe.requirements, *lock.requirements),
                constraints=(*recipe.constraints, *exact_pins(spare)),
                forced=exact_pins(whole if self.ends_conflict else Lock().taking(whole, denied)),
            )
        axes = {name: text for name, text in cell.packages.items() if name_of(name) not in listed}
        focus = [suspect.name for suspect in candidate.focus if suspect.kind is self.kind]
        shown = {name: lock.label(name) or "removed" for name in focus}
        return replace(cell, recipe=recipe, packages=axes | shown)

    def versions_between(
        self, change: Change, good: Candidate, bad: Candidate, company: Company
    ) -> list[Candidate]:
        """Return a candidate for each release inside the change.

        Each release comes with the versions that the packages which follow it had on its release
        date. A package that is narrowed already stays at its bad version, or at its good one where
        only that allows the release. A release that neither allows is no candidate.
        """
        if not change.pin:
            return []
        following = {
            each.suspect: _value(Pin.parse(each.name))
            for each in company.following
            if each.bad and each.pin and each.pin.origin in (Origin.INDEX, Origin.CONDA)
        }
        narrowed = {each.pin.name for each in company.narrowed if each.pin}
        limits = [
            demand
            for demand in self.demands
            if demand.asker.name in narrowed and demand.requirement.name == change.name
        ]
        held = frozenset() if change.pin.origin is Origin.TOOL else frozenset([change.suspect])
        candidates = []
        for release in self._releases_inside(change):
            value = _value(change.pin.at(release.version))
            sides = (side.having({**following, change.suspect: value}) for side in (bad, good))
            if allowed := next((side for side in sides if not conflicts(limits, side.lock)), None):
                facts = {"focus": (change.suspect,), "date": release.date, "yanked": release.yanked}
                candidates.append(
                    replace(allowed, held=held).labelled(value.text, value.title, **facts)
                )
        return candidates

    def names(self, change: Change, cell: Cell, environment: Environment) -> list[str]:
        return [change.name, *(["python"] if change.name == CONDA_PYTHON else [])]

    def way_back(self, change: Change) -> Value | None:
        good, bad = (self._release_of(value) for value in (change.good, change.bad))
        if not good or not bad or not change.pin:
            return change.good
        release = nearest_unyanked(self._releases(change.pin), good, bad)
        return change.good if release is good else _value(change.pin.at(release.version))

    def _releases(self, pin: Pin) -> list[Release]:
        return self._subject.listings.releases(pin.package, self._indexes)

    def _release_of(self, value: Value | None) -> Release | None:
        pin = value and value.pin
        return find_release(self._releases(pin), pin.version) if pin and pin.version else None

    def _releases_inside(self, change: Change) -> Iterator[Release]:
        """Yield the releases from the good side to the bad, which may be a downgrade."""
        good, bad = (value and value.pin for value in (change.good, change.bad))
        if not good or not bad or not good.version or not bad.version:
            return
        low, high = sorted([good.version, bad.version])
        releases = of_the_kind(self._releases(bad), good.version, bad.version)
        if good.package != bad.package:  # the two come from different channels
            return
        for release in releases if good.version < bad.version else reversed(releases):
            version = release.version
            if (
                low < version < high
                and (low.is_prerelease or high.is_prerelease or not version.is_prerelease)
                and installable(release)
            ):
                yield release


def _holding(
    recipe: Recipe, lock: Lock, candidate: Candidate, whole: Lock, denied: set[str]
) -> Recipe:
    """Pin the held packages, and keep the others only as far as the held ones allow.

    What has to move is resolved as of the held release's date.
    """
    held = {suspect.name for suspect in candidate.held}
    others = lock.without(held)
    preferred = exact_pins(others)
    unpinned = [name_of(line) if line in preferred else line for line in others.requirements]
    # The conflicts that were there before the held version came are left as they were.
    forced = {*held, *denied, *map(name_of, recipe.pins)} if candidate.overrides else set()
    return replace(
        recipe,
        deps="frozen" if recipe.deps == "frozen" else "release-date",
        cutoff=recipe.cutoff if recipe.sources else None,  # another date would compile them again
        pins=(*recipe.pins, *exact_pins(Lock().taking(lock, held))),
        requirements=(*recipe.requirements, *unpinned),
        preferred=preferred,
        forced=exact_pins(Lock().taking(whole, forced)),
    )
