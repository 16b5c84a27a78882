"""Narrows a boundary between two releases to the commit between them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import Boundary
from bisector.bisection.candidates import Candidate, Kind
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.explain import explain_boundary
from bisector.bisection.factors.commits import COMMIT
from bisector.bisection.factors.releases import installed_names
from bisector.bisection.questions.commit_search import CommitSearch
from bisector.bisection.questions.compiled.search import CompiledSearch
from bisector.bisection.questions.compiled.wheels import ReleasedWheel, on_main_line, released_wheel
from bisector.bisection.questions.history import History
from bisector.bisection.search.step import Status
from bisector.bisection.undo import Undone
from bisector.errors import InfrastructureError, UsageError
from bisector.model import Case, Cell, Source
from bisector.packages.index import find_release
from bisector.packages.lock import Origin, lock_of
from bisector.packages.wheel_files import wheel_for

_PRINT_URLS = """
import glob, os, re, sys
for folder in sys.path:
    for path in glob.glob(os.path.join(folder, "*.dist-info", "METADATA")):
        name = os.path.basename(os.path.dirname(path)).split("-")[0]
        if re.sub("[-_.]+", "-", name).lower() == sys.argv[1]:
            print(open(path, encoding="utf-8", errors="replace").read().partition("\\n\\n")[0])
"""
_PRINT_ATTRIBUTE = """
import importlib, sys
names = sys.argv[1].split(".")
value = importlib.import_module(names[0])
for count, name in enumerate(names[1:], 2):
    value = getattr(value, name, None) or importlib.import_module(".".join(names[:count]))
print("commit:", value)
"""
_FORGE = re.compile(
    r"https?://(?:www\.)?(?:github\.com|bitbucket\.org|codeberg\.org)/(?!sponsors/)[\w.-]+/[\w.-]+"
)
_SOURCE_LABEL = re.compile(r"source|repo|code|git", re.IGNORECASE)


def to_commit(
    bisector: Bisector, conclusion: Conclusion, source: Source, history: History | None
) -> Conclusion:
    """Look inside a release that is a cause. Without a `history`, its metadata names one."""
    boundary, release = conclusion.two_sided, conclusion.explanation
    if not boundary or not release or all(c.suspect != conclusion.searched for c in release.causes):
        return conclusion
    good, bad = boundary.good, boundary.bad
    assert good and bad
    newer = good if boundary.fix else bad
    record = bisector.record(newer)
    assert record.cell and record.environment
    if not (history := history or _find_history(bisector, record.cell, source)):
        return conclusion.noting(
            f"{source.package}'s metadata names no repository that can be fetched. Give --repo."
        )
    ends = {end: _commit_of(bisector, history, end, source) for end in (good, bad)}
    wheels = {end: _wheel_of(bisector, history, end, ends[end], end is newer) for end in ends}
    ends |= {end: wheel.commit for end, wheel in wheels.items() if wheel}
    passing, failing = ends.values()
    if not passing or not failing:
        missing = " or ".join(end.label for end, commit in ends.items() if not commit)
        advice = "Give the commits with --repo, --good and --bad, or set 'commit-attribute'."
        return conclusion.noting(
            f"{history.name} has no tag for {missing}, and no commit with its files. {advice}"
        )
    if passing == failing:
        return conclusion.noting(
            "Both releases come from one commit, so the packaging differs, not the source."
        )
    around = Candidate(base=record.cell)
    search = CommitSearch(bisector, history, around, source, record.environment.cutoff, claims=2)
    try:
        inner = _search(search, (passing, failing), list(wheels.values()), boundary.fix)
    except UsageError as error:
        return conclusion.noting(f"The commits cannot be searched: {error}")
    conclusion = replace(conclusion, suspect_commits=inner.suspect_commits)
    if inner.status is Status.RANGE:
        conclusion = conclusion.noting(
            f"The boundary is between releases {good.label} and {bad.label}."
        )
    elif inner.found and not boundary.found:
        conclusion = conclusion.noting(
            "The commit is known, though not which release first had it."
        )
    if inner.located:
        explanation = explain_boundary(bisector, inner, COMMIT, claims=2)
        if explanation.causes:
            claims = (*release.claims, *explanation.claims)
            # The cause is now a commit, which has no pin. The release's pin is still a way out.
            pins = ", ".join(conclusion.undone.pins or ())
            lead = "The" if boundary.fix else "Until it is fixed, the"
            notes = (f"{lead} bad end passes with {pins}.",) if pins else ()
            return replace(
                conclusion,
                explanation=replace(explanation, claims=claims),
                commit=inner.commit,
                undone=Undone(notes=notes),
            )
        inner = explanation.proof.undecided()
    if inner.status is Status.INCONCLUSIVE:
        reasons = (caveat.text for caveat in inner.caveats)
        return conclusion.noting(
            "The commits gave no answer, so the search stops at the release.", *reasons
        )
    alike = "pass" if inner.status is Status.NOT_REPRODUCED else "fail"
    return conclusion.noting(
        f"Built from source with the same dependencies, {good.label} and {bad.label} both "
        f"{alike}. So the packaging differs, or a dependency does, and the search stops at "
        "the release."
    )


def _search(
    search: CommitSearch, ends: tuple[str, str], wheels: list[ReleasedWheel | None], fix: bool
) -> Boundary:
    """Search between the good and the bad commit, over their wheels if those are compiled."""
    good, bad = wheels
    search.settle(ends[0] if fix else ends[1])
    are_compiled = all(each and each.is_faithful and each.files.is_compiled for each in wheels)
    if good and bad and are_compiled and search.may_use_wheels(ends[1]):
        return CompiledSearch(search, ends, (good, bad), fix).run()
    return search.between(*ends, fix)


def _wheel_of(
    bisector: Bisector, history: History, end: Candidate, commit: str | None, is_newer: bool
) -> ReleasedWheel | None:
    """Read the wheel that a release installed, unless it is pure and its commit is known."""
    record = bisector.record(end)
    [(searched, value)] = end.of_kind(Kind.RELEASE).items()
    assert record.cell and record.environment
    pins, minor = lock_of(record.environment).pins, Version(record.environment.python).minor
    installed = (pins.get(name) for name in installed_names(searched, value, record.cell))
    if not (pin := next((pin for pin in installed if pin and pin.origin is Origin.INDEX), None)):
        return None
    assert pin.version
    listed = bisector.subject.listings.current(pin.name, record.cell.recipe.indexes, [pin.version])
    release = find_release(listed, pin.version)
    file = wheel_for(release, minor) if release else None
    if not release or not file or (commit and file.name.endswith("-any.whl")):
        return None
    with bisector.listener.working(f"reading {file.name}"):
        return released_wheel(history, pin.name, release, minor, commit, is_newer)


def _ask(bisector: Bisector, cell: Cell, script: str, argument: str) -> str:
    """Run a script that reads an environment's metadata. It is no trial of the case."""
    case = Case("metadata", ("python", "-c", script, argument), timeout=300)
    return bisector.executor.run(replace(cell, case=case)).log


def _find_history(bisector: Bisector, cell: Cell, source: Source) -> History | None:
    metadata = _ask(bisector, cell, _PRINT_URLS, canonicalize_name(source.package))
    for url in dict.fromkeys(repository_urls(metadata)):
        try:
            return History(url)
        except (UsageError, InfrastructureError) as error:
            bisector.listener.note(str(error))
    return None


def repository_urls(metadata: str) -> Iterator[str]:
    """Yield the addresses that may be the package's repository, the likeliest first."""
    rows = re.findall(
        r"(?mi)^(?:Project-URL: *([^,\n]*),|(Home-page|Download-URL):) *(?:git\+)?(\S+)", metadata
    )
    for label, _, url in sorted(rows, key=lambda row: not _SOURCE_LABEL.search(row[0])):
        if forge := _FORGE.match(url):
            yield forge[0]
        elif re.match(r"(https?|git|ssh|file)://|/", url):
            plainly = re.search(r"\.git/?$|gitlab|^file:|^/", url)
            if plainly or _SOURCE_LABEL.search(label):
                yield url.partition("/-/")[0]


def _commit_of(
    bisector: Bisector, history: History, release: Candidate, source: Source
) -> str | None:
    version, cell = Version(release.label), bisector.record(release).cell
    if tagged := history.tag(source.package, version):
        return tagged
    said = (
        _ask(bisector, cell, _PRINT_ATTRIBUTE, source.commit_attribute)
        if cell and source.commit_attribute
        else ""
    )
    named = re.search(r"(?m)^commit: g?([0-9a-f]{7,40})$", said) or re.search(
        r"(?:git|g)([0-9a-f]{7,40})", version.local or ""
    )
    commit = history.find(named[1]) if named else None
    return commit and on_main_line(history, commit)
