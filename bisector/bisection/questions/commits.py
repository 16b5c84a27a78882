"""Searches commits along first parents, and then inside a merge that is blamed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from itertools import islice

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import Boundary
from bisector.bisection.candidates import Candidate
from bisector.bisection.clues import Clues
from bisector.bisection.conclusion import Conclusion, concluded
from bisector.bisection.factors.commits import COMMIT, commit_value
from bisector.bisection.live import live_boundary
from bisector.bisection.questions.history import History, check_ref
from bisector.bisection.questions.reverts import reverts, stated_reverts
from bisector.bisection.search.prior import Nearness
from bisector.bisection.search.step import Status
from bisector.errors import CannotRun, UsageError
from bisector.model import Source
from bisector.packages.index import timestamp
from bisector.packages.requirement import name_of

# Looking for a name reads every changed file. One that many commits touch says nothing.
_MOST_READ_FILES, _MOST_NAMING = 20_000, 8
_MOST_REVERTS = 3  # that are tried


def fetch_history(bisector: Bisector, repository: str) -> History:
    with bisector.listener.working("fetching the repository"):
        return History(repository)


def search_commits(
    bisector: Bisector,
    repository: str,
    refs: tuple[str, str],
    package: str | None,
    source_of: Callable[[str | None], Source],
) -> Conclusion:
    """Search between a good and a bad ref. `package` is what they build, if the user said."""
    for ref in refs:
        check_ref(ref)
    subject, history = bisector.subject, fetch_history(bisector, repository)
    good, bad = map(history.resolve, refs)

    def search_of(package: str | None) -> CommitSearch:
        around = Candidate(base=subject.cell(without=package))
        return CommitSearch(bisector, history, around, source_of(package))

    # The repository may be one of the matrix's packages, or a project that uses them all.
    axes = {name_of(name): name for name in subject.packages}
    if not package and axes:
        if declared := history.project_names(bad):
            package = next((axes[name] for name in axes if name in declared), None)
        else:
            described = (n for n in axes.values() if subject.source(n) != Source(name_of(n)))
            package = next(described, None) or axes.get(search_of(None).built_name(bad) or "")
    search = search_of(package)
    return concluded("commits", search.source.package, COMMIT, search.between(good, bad))


@dataclass
class CommitSearch:
    bisector: Bisector
    history: History
    around: Candidate  # everything but the package
    source: Source
    cutoff: str | None = None  # of the dependencies; by default the date of the newer end
    claims: int = 1

    def between(self, good: str, bad: str, fix: bool | None = None) -> Boundary:
        """Find the commit that brought the failure or, with `fix`, the one that ended it.

        By default it is a fix if `good` descends from `bad`.
        """
        if good == bad:
            raise UsageError(f"the good and bad ends are both {good[:12]}. Give two commits.")
        base = self.history.base(good, bad)
        fix = fix or base == bad
        start, end = (bad, good) if fix else (good, bad)
        self._settle(end)
        line = self.history.line(base, end)
        if start == base:
            return self._search(line, fix)
        # `start` is on a branch of its own, as a release's tag often is. Go by way of the fork.
        boundary = self._search([(start, self.history.date(start)), *line], fix)
        if not boundary.located or base not in boundary.suspects:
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

    def built_name(self, commit: str) -> str | None:
        """Return the package of the matrix that a commit turns out to build, if it builds one."""
        self._settle(commit)
        with suppress(CannotRun):
            cell_of = self.bisector.factors.cell
            pins = self.bisector.executor.resolve(cell_of(self._candidate(commit))).pins
            held = set(map(name_of, cell_of(self.around).packages))
            return next((n for n, pin in pins.items() if not pin.version and n in held), None)
        return None

    def _settle(self, newest: str) -> None:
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
        commits = [commit for commit, _ in line]
        rate = cache(partial(self._nearness, commits))

        def nearness(commit: str, clues: Clues) -> Nearness:
            return rate(clues).get(commit, Nearness.CODE)

        candidates = [
            self._candidate(commit).labelled(commit, date=date, nearness=partial(nearness, commit))
            for commit, date in line
        ]
        title = f"commits of {self.source.package or self.history.name}"

        def search_part(part: Sequence[Candidate], fix: bool = False, parts: int = 1) -> Boundary:
            stretch = line[commits.index(part[0].label) :][: len(part)]
            return replace(self, claims=self.claims * parts)._search(stretch, fix)

        first = self.bisector.boundary(title, candidates, fix, self.claims, doubts=None)
        boundary = replace(first, search_part=search_part)
        live = live_boundary(self.bisector, boundary, self._reverts)
        if live is not boundary or not boundary.located:
            return live
        if not fix:
            boundary = boundary.noting(*self._failing_reverts(boundary))
        before, last = commits[commits.index(boundary.suspects[0]) - 1], boundary.suspects[-1]
        if boundary.found:
            return self._descend(replace(boundary, commit=self.history.details(last)), before, last)
        merged = (
            self.history.between(before, last) if self.history.is_ancestor(before, last) else []
        )
        return boundary.among(list(dict.fromkeys([*merged, *boundary.suspects])))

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

    def _candidate(self, commit: str) -> Candidate:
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
