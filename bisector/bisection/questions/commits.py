"""Searches between two commits that the user names."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import Boundary
from bisector.bisection.candidates import Candidate
from bisector.bisection.conclusion import Conclusion, concluded
from bisector.bisection.factors.commits import COMMIT
from bisector.bisection.questions.commit_search import CommitSearch
from bisector.bisection.questions.compiled.search import CompiledSearch
from bisector.bisection.questions.compiled.wheels import nearest_wheels
from bisector.bisection.questions.history import History, check_ref
from bisector.errors import CannotRun, InfrastructureError
from bisector.model import Recipe, Source
from bisector.packages.layout import NATIVE_SOURCE
from bisector.packages.requirement import name_of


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
    boundary = _over_wheels(search, good, bad) or search.between(good, bad)
    return concluded("commits", search.source.package, COMMIT, boundary)


def _over_wheels(search: CommitSearch, good: str, bad: str) -> Boundary | None:
    """Search with the binaries of the nearest releases, if the project is compiled and has any."""
    bisector, history = search.bisector, search.history
    if good == bad or not any(map(NATIVE_SOURCE.search, history.tree(bad))):
        return None
    fix = history.base(good, bad) == bad
    old, new = (bad, good) if fix else (good, bad)
    search.settle(new)
    packages = [search.source.package] if search.source.package else history.project_names(bad)
    if len(packages) != 1 or not search.may_use_wheels(bad):
        return None
    [package], cell, wheels = packages, bisector.factors.cell(search.around), None
    with suppress(CannotRun, InfrastructureError), bisector.listener.working("looking for wheels"):
        python = bisector.executor.resolve(replace(cell, recipe=Recipe(cell.recipe.python))).python
        releases = bisector.subject.listings.releases(package, cell.recipe.indexes)
        wheels = nearest_wheels(history, package, releases, Version(python or "").minor, old, new)
        search = replace(search, source=replace(search.source, package=package))
    if not wheels:
        return None
    return CompiledSearch(search, (good, bad), (wheels[fix], wheels[not fix]), fix).run()
