"""Two sets of pins: the smallest set of their differences that fails, then each exact release."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bisector.bisection.candidates import Candidate, Subject, fixed
from bisector.bisection.driver import Driver, Searched
from bisector.bisection.findings import describe, joint, names, noted
from bisector.errors import CannotRun, UsageError
from bisector.model import Cell, Culprit, Finding, Indexes
from bisector.packages.compatibility import installable
from bisector.packages.index import Release, find_release
from bisector.packages.lock import Freeze, read_freeze, same, spelled
from bisector.packages.requirement import exact_version, name_of

# Enough for two culprits: by date, then finding, proving and narrowing each.
USUAL_SEARCHES = 8


class Mixtures:
    """Environments that take some packages from the bad side and the rest from the good."""

    def __init__(
        self, driver: Driver, subject: Subject, cell: Cell, good: Freeze, bad: Freeze
    ) -> None:
        driver.expect(USUAL_SEARCHES)
        self._driver = driver
        self._subject = subject
        self._good, self._bad = good.pins, bad.pins
        every = sorted({*good.pins, *bad.pins})
        self.changed = [name for name in every if not same(good.pins.get(name), bad.pins.get(name))]
        recipe = cell.recipe
        own = [line for line in (*recipe.pins, *recipe.requirements) if name_of(line) not in every]
        recipe = replace(recipe, pins=(), requirements=tuple(own), deps="latest", cutoff=None)
        kept = {name: text for name, text in cell.packages.items() if name_of(name) not in every}
        self._cell = replace(cell, recipe=recipe, packages=kept)
        self._confidences: list[float | None] = []
        # pip leaves environments whose packages contradict each other. Take those as they are.
        if not (self._resolves(()) and self._resolves(self.changed)):
            self._cell = replace(self._cell, recipe=replace(recipe, deps="frozen"))

    def _resolves(self, taken: Iterable[str]) -> bool:
        try:
            self._driver.sampler.executor.resolve(self._mixed(taken))
        except CannotRun:
            return False
        return True

    def _mixed(self, taken: Iterable[str], special: Mapping[str, str] | None = None) -> Cell:
        lines = self._good | {name: self._bad.get(name, "") for name in taken} | dict(special or {})
        recipe = self._cell.recipe
        # If a package needs one that only the other side has, it gets that side's version.
        spare = (line for name, line in (self._good | self._bad).items() if not lines.get(name))
        recipe = replace(
            recipe,
            requirements=(*recipe.requirements, *sorted(filter(None, lines.values()))),
            constraints=(
                *recipe.constraints,
                *sorted(line for line in spare if exact_version(line)),
            ),
        )
        moved = [name for name in self.changed if lines.get(name, "") != self._good.get(name, "")]
        shown = {name: spelled(lines[name] or None) or "removed" for name in moved}
        shown = shown if len(shown) <= 3 else {"changes:": f"{len(moved)} of {len(self.changed)}"}
        return replace(self._cell, recipe=recipe, packages=self._cell.packages | shown)

    def _candidate(self, taken: Sequence[str]) -> Candidate:
        label = f"with {names(list(taken))}" if taken else "good side"
        return fixed("bad side" if len(taken) == len(self.changed) else label, self._mixed(taken))

    def _search(self, title: str, steps: Sequence[Sequence[str]]) -> Searched:
        searched = self._driver.search(title, [self._candidate(taken) for taken in steps])
        self._confidences.append(searched.answer.confidence if searched.located else None)
        return searched

    def blame(self, kind: str) -> Finding:
        needed: list[str] = []
        rest, finding = list(self.changed), None
        proven: set[str] = set()
        while rest:
            # The first that fails is needed. Those after it are not; those before it may be.
            steps = [[], *([*needed, *rest[:n]] for n in range(not needed, len(rest) + 1))]
            searched = self._search("changed packages", steps)
            finding = finding or describe(searched, kind, "")
            if not searched.located:
                return self._undecided(finding, [*needed, *rest] if needed else [])
            suspects = [searched.candidates.index(candidate) for candidate in searched.suspects]
            low, high = (len(steps[i]) - len(needed) for i in (suspects[0] - 1, suspects[-1]))
            low = max(low, 0)
            proven.update(rest[low:high] if len(suspects) == 1 and not needed and not low else ())
            needed, rest = [*needed, *rest[low:high]], rest[:low]
        assert finding
        finding = replace(finding, status="found", last_good=None, first_bad=None, suspects=())
        return self._conclude(replace(finding, differences=(), notes=()), needed, proven)

    def _undecided(self, finding: Finding, suspects: list[str]) -> Finding:
        if not suspects:
            return finding
        blank = replace(finding, last_good=None, first_bad=None, differences=(), notes=())
        return replace(blank, status="inconclusive", confidence=None, suspects=tuple(suspects))

    def _conclude(self, finding: Finding, needed: list[str], proven: set[str]) -> Finding:
        # Dropping one may free another that could not be installed without it.
        unsure = [name for name in needed if name not in proven]
        while len(needed) > 1 and unsure:
            name = unsure.pop(0)
            others = [other for other in needed if other != name]
            searched = self._search(f"without {name}", [[], others, needed])
            if searched.answer.first_bad == 1:
                needed, unsure = others, [other for other in others if other not in proven]
            elif searched.answer.first_bad == 2:
                proven.add(name)
        blamed = [name for name in needed if name in proven] or needed
        culprits, notes = zip(*(self._narrow(name, needed) for name in sorted(blamed)), strict=True)
        finding = noted(replace(finding, culprits=culprits), *filter(None, notes))
        if len(needed) > 1 and (riders := [name for name in needed if name not in proven]):
            finding = noted(
                finding,
                f"{names(riders)} had to change too, and could not be tested apart: no mixture "
                "without that change installs and runs.",
            )
        return replace(finding, confidence=joint(*self._confidences))

    def _narrow(self, name: str, needed: list[str]) -> tuple[Culprit, str | None]:
        good, bad = self._good.get(name), self._bad.get(name)
        coarse = Culprit(name, spelled(good), spelled(bad))
        if not (inside := self._releases_between(name, good or "", bad or "")):
            return coarse, None
        others = [other for other in needed if other != name]
        candidates = [fixed(str(coarse.last_good), self._mixed(others))]
        for release in inside:
            cell = self._mixed(others, {name: f"{name}=={release.version}"})
            candidates.append(
                replace(fixed(str(release.version), cell, release.date), yanked=release.yanked)
            )
        candidates.append(fixed(str(coarse.first_bad), self._mixed(needed)))
        searched = self._driver.search(f"releases of {name}", candidates)
        if not searched.located or not searched.last_good:
            return (
                coarse,
                f"The releases of {name} in between could not be tested; one of them may be first.",
            )
        self._confidences.append(searched.answer.confidence)
        labels = [candidate.label for candidate in searched.suspects]
        note = (
            f"{name} {names(labels[:-1])} could not be tested, and may be first."
            if labels[1:]
            else None
        )
        return Culprit(name, searched.last_good.label, labels[-1]), note

    def _releases_between(self, name: str, good: str, bad: str) -> list[Release]:
        """From the good side to the bad, which may be a downgrade."""
        start, end = exact_version(good), exact_version(bad)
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


def search_freezes(driver: Driver, subject: Subject, good_file: Path, bad_file: Path) -> Finding:
    good, bad = read_freeze(good_file), read_freeze(bad_file)
    lost = good.lost | bad.lost
    notes = [
        f"Left out, as it cannot be reproduced: {line} ({place})." for line, place in lost.items()
    ]
    _require_difference(good, bad, f"{good_file} and {bad_file}")
    indexes = _merged(subject.cell().recipe.indexes, good.indexes, bad.indexes)
    among = []
    for name in sorted({*good.pins, *bad.pins}):
        versions = [v for side in (good, bad) if (v := exact_version(side.pins.get(name, "")))]
        listed = subject.listings.releases(name, indexes, versions) if versions else []
        found = list(filter(None, (find_release(listed, version) for version in versions)))
        among.append(found)
        # The same on both sides, so it is no culprit, and need not stop the search.
        if versions and not found and same(good.pins.get(name), bad.pins.get(name)):
            notes.append(f"Left out, as the index does not have it: {good.pins[name]}.")
            del good.pins[name], bad.pins[name]
    for note in notes:
        driver.sampler.listener.note(note)
    cell = subject.cell(among=among)
    cell = replace(cell, recipe=replace(cell.recipe, indexes=indexes))
    return noted(Mixtures(driver, subject, cell, good, bad).blame("freezes"), *notes)


def _require_difference(good: Freeze, bad: Freeze, files: str) -> None:
    if any(not same(good.pins.get(name), bad.pins.get(name)) for name in {*good.pins, *bad.pins}):
        return
    if differing := sorted(good.lost.keys() ^ bad.lost.keys()):
        raise UsageError(
            f"{files} differ only in lines that cannot be reproduced: {names(differing)}. "
            "Search that project's commits with --repo."
        )
    raise UsageError(
        f"{files} are identical: they list the same packages and versions, so the difference is "
        "elsewhere. Try --package python, or --images."
    )


def _merged(*indexes: Indexes) -> Indexes:
    return Indexes(
        next((each.index_url for each in indexes if each.index_url), None),
        tuple(dict.fromkeys(url for each in indexes for url in each.extra_index_urls)),
        tuple(dict.fromkeys(url for each in indexes for url in each.find_links)),
    )
