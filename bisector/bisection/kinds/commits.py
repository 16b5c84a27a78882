"""Searching commits: along first parents, then into a merge that is blamed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from bisector.bisection.candidates import Candidate
from bisector.bisection.driver import Driver, Searched
from bisector.bisection.findings import describe, joint, noted
from bisector.bisection.kinds.history import History
from bisector.bisection.search.step import Status
from bisector.errors import UsageError
from bisector.model import Cell, Finding, Source
from bisector.packages.index import timestamp
from bisector.packages.requirement import name_of


@dataclass
class CommitSearch:
    driver: Driver
    history: History
    cell: Cell  # everything but the package
    source: Source

    def between(self, good: str, bad: str) -> Finding:
        """The commit that brought the failure or, if `good` is the newer, the one that ended it."""
        history = self.history
        if good == bad:
            raise UsageError(f"the good and bad ends are both {good[:12]}. Give two commits.")
        base = history.base(good, bad)
        fix = base == bad
        newest = good if fix else bad
        self._settle(newest)
        if base in (good, bad):
            return self._along(history.line(base, newest), fix)
        return self._across(good, base, bad, fix=False)

    def fixed_between(self, bad: str, good: str) -> Finding:
        """Where a failure went, between two commits that may be on different branches."""
        base = self.history.base(good, bad)
        self._settle(good)
        if base == bad:
            return self._along(self.history.line(bad, good), fix=True)
        return self._across(bad, base, good, fix=True)

    def _settle(self, newest: str) -> None:
        """One set of dependencies and one project folder serve every commit."""
        source, recipe = self.source, self.cell.recipe
        if not source.subdirectory and not source.build:
            self.source = replace(
                source, subdirectory=self.history.project_folder(newest, source.package)
            )
        if recipe.deps == "release-date" and not recipe.cutoff:
            moment = timestamp(datetime.fromisoformat(self.history.date(newest)))
            self.cell = replace(self.cell, recipe=replace(recipe, cutoff=moment))

    def _across(self, start: str, base: str, end: str, fix: bool) -> Finding:
        """`start` is on a branch of its own, as a release's tag often is. Go by way of the fork."""
        line = self.history.line(base, end) if base != end else [(base, self.history.date(base))]
        searched = self._search([(start, self.history.date(start)), *line], fix)
        finding = self._conclude(searched, fix)
        if base not in (finding.first_bad, finding.first_fixed):
            return finding
        finding = replace(finding, status="inconclusive", commit=None, confidence=None)
        return noted(
            replace(finding, first_bad=None, first_fixed=None),
            f"The two ends' merge base, {base[:12]}, already behaves like the newer end, so the "
            f"change is on the branch of {start[:12]}. To find it, search between those two.",
        )

    def _along(self, line: Sequence[tuple[str, str]], fix: bool) -> Finding:
        return self._conclude(self._search(line, fix), fix)

    def _search(self, line: Sequence[tuple[str, str]], fix: bool) -> Searched:
        candidates = [Candidate(commit, partial(self._cell, commit), date) for commit, date in line]
        title = f"commits of {self.source.package or self.history.name}"
        return self.driver.search(title, candidates[::-1] if fix else candidates, fix)

    def _cell(self, commit: str) -> Cell:
        cell, package = self.cell, self.source.package
        source = replace(self.source, repository=self.history.mirror.location, commit=commit)
        recipe = replace(
            cell.recipe,
            pins=tuple(pin for pin in cell.recipe.pins if name_of(pin) != package),
            sources=(source, *(each for each in cell.recipe.sources if each.package != package)),
        )
        others = {name: text for name, text in cell.packages.items() if name_of(name) != package}
        return replace(cell, recipe=recipe, packages={package or "commit": commit[:12], **others})

    def _conclude(self, searched: Searched, fix: bool) -> Finding:
        finding = describe(searched, "commits", self.source.package, fix)
        labels = [candidate.label for candidate in searched.candidates][:: -1 if fix else 1]
        if finding.status == "range":
            before = labels[labels.index(finding.suspects[0]) - 1]
            merged = self.history.between(before, finding.suspects[-1])
            return replace(finding, suspects=tuple(dict.fromkeys([*merged, *finding.suspects])))
        if not (blamed := finding.first_fixed if fix else finding.first_bad):
            return finding
        finding = replace(finding, commit=self.history.details(blamed))
        return self._descend(finding, labels[labels.index(blamed) - 1], blamed, fix)

    def _descend(self, finding: Finding, before: str, merge: str, fix: bool) -> Finding:
        history = self.history
        parents = history.parents(merge)
        if len(parents) < 2 or before not in parents:
            return finding
        for parent in parents:
            fork = history.common(before, parent)
            if not fork or fork == parent:
                continue
            line = history.line(fork, parent)
            searched = self._search(line, fix)
            if searched.located:
                inner = self._conclude(searched, fix)
                inner = replace(inner, confidence=joint(finding.confidence, inner.confidence))
                return noted(inner, f"It came into the main line with the merge {merge[:12]}.")
            innocent = Status.ALWAYS_BAD if fix else Status.NOT_REPRODUCED
            if describe(searched, "commits", "").status != innocent.value:
                suspects = tuple(history.between(before, merge))
                unsure = replace(
                    finding, status="range", first_bad=None, first_fixed=None, commit=None
                )
                return noted(
                    replace(unsure, suspects=suspects),
                    f"The merge {merge[:12]} brings the change, but its branch cannot be searched: "
                    "it does not build, or behaves the same from where it forked.",
                )
        return noted(
            finding, "This is a merge. No side shows the change alone; only the two together do."
        )
