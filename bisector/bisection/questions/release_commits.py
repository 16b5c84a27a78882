"""Narrows a boundary between two releases to the commit between them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector.bisection.bisector import Bisector
from bisector.bisection.candidates import Candidate
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.explain import explain_boundary
from bisector.bisection.factors.commits import COMMIT
from bisector.bisection.questions.commits import CommitSearch
from bisector.bisection.questions.history import History
from bisector.bisection.search.step import Status
from bisector.bisection.undo import Undone
from bisector.errors import InfrastructureError, UsageError
from bisector.model import Case, Cell, Source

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
    passing, failing = ends.values()
    if not passing or not failing:
        missing = " or ".join(end.label for end, commit in ends.items() if not commit)
        advice = "Give the commits with --repo, --good and --bad, or set 'commit-attribute'."
        return conclusion.noting(f"{history.name} has no tag for {missing}. {advice}")
    if passing == failing:
        return conclusion.noting(
            "Both releases come from one commit, so the packaging differs, not the source."
        )
    around = Candidate(base=record.cell)
    search = CommitSearch(bisector, history, around, source, record.environment.cutoff, claims=2)
    try:
        inner = search.between(passing, failing, boundary.fix)
    except UsageError as error:
        return conclusion.noting(f"The commits cannot be searched: {error}")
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
            notes = (f"Until it is fixed, the bad end passes with {pins}.",) if pins else ()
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
    return history.find(named[1]) if named else None
