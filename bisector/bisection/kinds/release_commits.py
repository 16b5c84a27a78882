"""From two boundary releases to the commit between them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector.bisection.candidates import Candidate
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.driver import Driver
from bisector.bisection.kinds.commits import CommitSearch
from bisector.bisection.kinds.history import History
from bisector.bisection.search.step import Status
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
    driver: Driver, conclusion: Conclusion, source: Source, history: History | None
) -> Conclusion:
    """Without a `history`, the package's metadata names the repository."""
    boundary = conclusion.two_sided
    good, bad = boundary.good, boundary.bad
    if not good or not bad or conclusion.cause:
        return conclusion
    record = driver.sampler.record(good if boundary.fix else bad)
    assert record.cell and record.environment
    if not (history := history or _find_history(driver, record.cell, source)):
        return conclusion.noting(
            f"{source.package}'s metadata names no repository that can be fetched. Give --repo."
        )
    ends = {end: _commit_of(driver, history, end, source) for end in (good, bad)}
    passing, failing = ends.values()
    if not passing or not failing:
        missing = " or ".join(end.label for end, commit in ends.items() if not commit)
        advice = "Give the commits with --repo, --good and --bad, or set 'commit-attribute'."
        return conclusion.noting(f"{history.name} has no tag for {missing}. {advice}")
    if passing == failing:
        return conclusion.noting(
            "Both releases come from one commit, so the packaging differs, not the source."
        )
    recipe = replace(record.cell.recipe, cutoff=record.environment.cutoff)
    search = CommitSearch(driver, history, replace(record.cell, recipe=recipe), source)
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
        return replace(conclusion, cause=inner)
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


def _ask(driver: Driver, cell: Cell, script: str, argument: str) -> str:
    case = Case("metadata", ("python", "-c", script, argument), timeout=300)
    return driver.sampler.executor.run(replace(cell, case=case)).log  # no trial of the bisection


def _find_history(driver: Driver, cell: Cell, source: Source) -> History | None:
    metadata = _ask(driver, cell, _PRINT_URLS, canonicalize_name(source.package))
    for url in dict.fromkeys(repository_urls(metadata)):
        try:
            return History(url)
        except (UsageError, InfrastructureError) as error:
            driver.sampler.listener.note(str(error))
    return None


def repository_urls(metadata: str) -> Iterator[str]:
    """The likeliest first."""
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


def _commit_of(driver: Driver, history: History, release: Candidate, source: Source) -> str | None:
    version, cell = Version(release.label), driver.sampler.record(release).cell
    if tagged := history.tag(source.package, version):
        return tagged
    said = (
        _ask(driver, cell, _PRINT_ATTRIBUTE, source.commit_attribute)
        if cell and source.commit_attribute
        else ""
    )
    named = re.search(r"(?m)^commit: g?([0-9a-f]{7,40})$", said) or re.search(
        r"(?:git|g)([0-9a-f]{7,40})", version.local or ""
    )
    return history.find(named[1]) if named else None
