"""Searches commits along first parents, and then inside a merge that is blamed."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from itertools import islice

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import NO_ANSWER, Boundary
from bisector.bisection.candidates import Candidate
from bisector.bisection.clues import Clues
from bisector.bisection.factors.commits import COMMIT, commit_value
from bisector.bisection.live import live_boundary
from bisector.bisection.log import reads_checkout
from bisector.bisection.questions.history import History
from bisector.bisection.questions.reverts import reverts, stated_reverts
from bisector.bisection.search.prior import Nearness
from bisector.bisection.search.step import Status
from bisector.errors import CannotRun, UsageError
from bisector.model import Source
from bisector.packages.index import timestamp
from bisector.packages.requirement import name_of
from bisector.text import count

# Looking for a name reads every changed file. One that many commits touch says nothing.
_MOST_READ_FILES, _MOST_NAMING = 20_000, 8
_SPREAD = 0.5, 0.25, 0.75  # where a line is tried, when neither of its ends builds
_MOST_REVERTS = 3  # that are tried


@dataclass
class CommitSearch:
    bisector: Bisector
    history: History
    around: Candidate  # everything but the package
    source: Source
    cutoff: str | None = None  # of the dependencies; by default the date of the newer end
    claims: int = 1
    # Gives the commits of a line that can make a difference. By default, all can.
    relevant: Callable[[Sequence[str]], list[str]] | None = None

    def between(self, good: str, bad: str, fix: bool | None = None) -> Boundary:
        """Find the commit that brought the failure or, with `fix`, the one that ended it.

        By default it is a fix if `good` descends from `bad`.
        """
        if good == bad:
            raise UsageError(f"the good and bad ends are both {good[:12]}. Give two commits.")
        base = self.history.base(good, bad)
        fix = fix or base == bad
        start, end = (bad, good) if fix else (good, bad)
        self.settle(end)
        boundary = self._search(self.line(good, bad, fix), fix)
        if start == base or not boundary.located or base not in boundary.suspects:
            return boundary
        if not boundary.found:
            return boundary.noting(
                f"The two ends' merge base, {base[:12]}, is among the suspects. If it behaves like "
                f"the newer end, the change is on the branch of {start[:12]} instead."
            )
        return boundary.withdrawn(
            f"The two ends' merge base, {base[:12]}, already behaves like the newer end, so the "
            f"change is on the branch of {start[:12]}. To find it, search between those two."
        )

    def line(self, good: str, bad: str, fix: bool) -> list[tuple[str, str]]:
        """Return the hashes and dates from the older end to the newer."""
        start, end = (bad, good) if fix else (good, bad)
        line = self.history.line(base := self.history.base(good, bad), end)
        # `start` may be on a branch of its own, as a release's tag often is. Go by way of the fork.
        return line if start == base else [(start, self.history.date(start)), *line]

    def may_use_wheels(self, commit: str) -> bool:
        """Say whether all that a trial gets of a commit is its installed package."""
        cell = self.bisector.factors.cell(self.candidate(commit))
        is_whole = reads_checkout(cell) or any(each.is_project for each in cell.recipe.sources)
        return not (is_whole or self.source.wheel_index or self.bisector.oracle.installs)

    def built_name(self, commit: str) -> str | None:
        """Return the package of the matrix that a commit turns out to build, if it builds one."""
        self.settle(commit)
        with suppress(CannotRun):
            cell_of = self.bisector.factors.cell
            pins = self.bisector.executor.resolve(cell_of(self.candidate(commit))).pins
            held = set(map(name_of, cell_of(self.around).packages))
            return next((n for n, pin in pins.items() if not pin.version and n in held), None)
        return None

    def settle(self, newest: str) -> None:
        """Choose the one project folder and the one dependency date that serve every commit."""
        source, recipe = self.source, self.bisector.factors.cell(self.around).recipe
        if not source.subdirectory and not source.build:
            self.source = replace(
                source, subdirectory=self.history.project_folder(newest, source.package)
            )
        self.cutoff = self.cutoff or recipe.cutoff
        if recipe.deps == "release-date" and not self.cutoff:
            self.cutoff = timestamp(datetime.fromisoformat(self.history.date(newest)))

    def _search(self, line: Sequence[tuple[str, str]], fix: bool) -> Boundary:
        """Search the relevant commits. Where that needs no build, prove one against its parent."""
        commits = [commit for commit, _ in line]
        self.history.fetch_changes(commits)
        kept = {commits[0], commits[-1], *(self.relevant(commits) if self.relevant else commits)}
        if len(kept) == len(line):
            return self._along(line, fix)
        few = [row for row in line if row[0] in kept]
        coarse = self._along(few, fix, is_whole=False)
        if not coarse.found:
            return coarse
        last = commits.index(coarse.found)
        first = max(index for index in range(last) if commits[index] in kept)
        if first == last - 1:
            return self._descend(coarse, commits[first], coarse.found)
        if not self.source.over:
            skipped = count(last - first - 1, "commit")
            return self._descend(
                coarse.noting(f"The {skipped} just before it cannot matter, and had no build."),
                commits[last - 1],
                coarse.found,
            )
        fine = self._along(line[last - 1 : last + 1], fix)
        fine = fine if fine.located else self._along(line[first : last + 1], fix)
        return replace(fine, caveats=(*coarse.caveats, *fine.caveats))

    def _along(self, line: Sequence[tuple[str, str]], fix: bool, is_whole: bool = True) -> Boundary:
        commits = [commit for commit, _ in line]
        rate = cache(partial(self._nearness, commits))

        def nearness(commit: str, clues: Clues) -> Nearness:
            return rate(clues).get(commit, Nearness.CODE)

        candidates = [
            self.candidate(commit).labelled(commit, date=date, nearness=partial(nearness, commit))
            for commit, date in line
        ]
        title = f"commits of {self.source.package or self.history.name}"

        if nothing_builds := self._if_nothing_builds(title, candidates):
            return nothing_builds

        def search_part(part: Sequence[Candidate], fix: bool = False, parts: int = 1) -> Boundary:
            stretch = line[commits.index(part[0].label) :][: len(part)]
            return replace(self, claims=self.claims * parts)._along(stretch, fix, is_whole)

        first = self.bisector.boundary(title, candidates, fix, self.claims, doubts=None)
        boundary = replace(first, search_part=search_part)
        live = live_boundary(self.bisector, boundary, self._reverts)
        if live is not boundary or not boundary.located:
            return live
        if not fix:
            boundary = boundary.noting(*self._failing_reverts(boundary))
        before, last = commits[commits.index(boundary.suspects[0]) - 1], boundary.suspects[-1]
        if boundary.found:
            boundary = replace(boundary, commit=self.history.details(last))
            return self._descend(boundary, before, last) if is_whole else boundary
        if is_whole and self.history.is_ancestor(before, last):
            merged = self.history.between(before, last)
            boundary = boundary.among(list(dict.fromkeys([*merged, *boundary.suspects])))
        is_unbuilt = any(reading.record.obstacle for reading in boundary.readings.values())
        return replace(boundary, suspect_commits=boundary.suspects if is_unbuilt else ())

    def _if_nothing_builds(self, title: str, candidates: Sequence[Candidate]) -> Boundary | None:
        """Give up if the ends, and commits spread between them, fail to build with one error."""
        bisector, last = self.bisector, len(candidates) - 1
        if bisector.oracle.installs:
            return None
        bisector.announce(candidates)
        errors, readings = set(), {}
        for index in dict.fromkeys([last, 0, *(round(last * share) for share in _SPREAD)]):
            bisector.log.prepare(record := bisector.record(candidates[index]))
            errors.add(re.sub(r"\S*[\d/]\S*", "", record.obstacle or ""))
            readings[candidates[index]] = bisector.read(candidates[index])
            if not record.obstacle or len(errors) > 1:
                return None
        stage = bisector.stage(title, candidates)
        bisector.add_stage(stage)
        suspects = tuple(candidate.label for candidate in candidates[1:])
        return replace(NO_ANSWER, readings=readings, stage=stage, suspect_commits=suspects).noting(
            f"The {count(len(readings), 'commit')} that were tried all fail to build in one way: "
            f"{record.obstacle}. To go on, give the command that builds one with --build."
        )

    def _reverts(self, bisector: Bisector, boundary: Boundary) -> Iterator[Candidate]:
        """Yield the commits that may take the boundary's change back, as far as the log tells."""
        line = [candidate.label for candidate in boundary.path]
        found = dict.fromkeys(reverts(self.history, line, boundary.suspects))
        for commit in islice((each for each in found if each != line[-1]), _MOST_REVERTS):
            # A revert that cannot be tested holds in the commits after it too.
            start = line.index(commit)
            for candidate in boundary.path[start:-1][:_MOST_REVERTS]:
                yield candidate
                if bisector.read(candidate).runs:
                    break

    def _failing_reverts(self, boundary: Boundary) -> Iterator[str]:
        line = {candidate.label: candidate for candidate in boundary.path}
        for commit in islice(stated_reverts(self.history, list(line), boundary.suspects), 1):
            if self.bisector.read(line[commit]).failures:
                yield (
                    f"The log says that {commit[:12]} reverts it, yet that commit fails too. So "
                    "the revert is not whole, or a second cause lies between the two."
                )

    def _nearness(self, commits: Sequence[str], clues: Clues) -> dict[str, Nearness]:
        files = self.history.changed_files(commits)
        rated = {commit: clues.of_files(filter(None, own)) for commit, own in files.items()}
        for name in clues.names if sum(map(len, files.values())) <= _MOST_READ_FILES else ():
            naming = [
                commit for commit in self.history.touching(commits, name) if rated.get(commit)
            ]
            if len(naming) <= _MOST_NAMING:
                rated |= dict.fromkeys(naming, Nearness.AT_FAILURE)
        return rated

    def candidate(self, commit: str) -> Candidate:
        source = replace(self.source, repository=self.history.mirror.location, commit=commit)
        return self.around.having({COMMIT: commit_value(source, self.cutoff)})

    def _descend(self, outer: Boundary, before: str, merge: str) -> Boundary:
        history = self.history
        parents = history.parents(merge)
        if len(parents) < 2 or before not in parents:
            return outer
        for parent in parents:
            fork = history.common(before, parent)
            if fork == parent:
                continue
            # A history that shares nothing with ours starts from its own root.
            line = (
                history.line(fork, parent)
                if fork
                else [(before, history.date(before)), *history.whole_line(parent)]
            )
            inner = self._search(line, outer.fix)
            if inner.located and not fork and line[1][0] in inner.suspects:
                inner = inner.withdrawn()  # another project's commit may fail for being that
            if inner.located:
                came = f"It came into the main line with the merge {merge[:12]}."
                return inner.noting(came)
            if inner.status is not (Status.ALWAYS_BAD if outer.fix else Status.NOT_REPRODUCED):
                return outer.among(history.between(before, merge)).noting(
                    f"The merge {merge[:12]} brings the change, but its branch cannot be searched: "
                    "it does not build, or behaves the same from where it forked."
                )
        if all(history.is_ancestor(parent, before) for parent in parents):
            return outer
        return outer.noting(
            "This is a merge. No side shows the change alone; only the two together do."
        )
