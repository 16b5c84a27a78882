"""Searches a package's releases."""

from collections.abc import Sequence

from packaging.version import Version

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import Boundary
from bisector.bisection.conclusion import Conclusion, concluded, scanned
from bisector.bisection.factors.releases import release_candidates, release_suspect
from bisector.bisection.questions.direction import either_way
from bisector.bisection.questions.hardware import control, supported
from bisector.bisection.questions.lines import across_lines
from bisector.bisection.search.step import Status
from bisector.bisection.subject import Subject
from bisector.errors import UsageError
from bisector.packages.index import Release, find_release
from bisector.packages.versions import Selector, nearest


def named_release(subject: Subject, package: str, text: str) -> Release:
    releases = subject.releases(package)
    try:
        selector = Selector.parse(text)
    except ValueError:
        selector = Selector.parse("latest")
    else:
        if selector.exact and (release := find_release(releases, selector.exact)):
            return release
        if selector.latest == 1 and (chosen := selected(subject, package, [text])):
            return chosen[-1]
    near = nearest(selector, [release.version for release in releases])
    raise UsageError(f"{package} has no release '{text}'. The nearest are {near}.")


def selected(subject: Subject, package: str, texts: Sequence[str]) -> list[Release]:
    try:
        selectors = [Selector.parse(text) for text in texts]
    except ValueError as error:
        raise UsageError(f"{error}.") from error
    offered = {release.version: release for release in subject.searchable(package)}
    chosen: dict[Version, Release] = {}
    for selector in selectors:
        usable = [v for v, release in offered.items() if not (selector.latest and release.yanked)]
        found = [offered[version] for version in selector.select(usable)]
        if selector.exact:
            found = list(filter(None, [find_release(subject.releases(package), selector.exact)]))
        if not found:
            near = nearest(selector, [release.version for release in subject.releases(package)])
            raise UsageError(
                f"no release of {package} matches '{selector.text}'. The nearest are {near}."
            )
        chosen |= {release.version: release for release in found}
    return [chosen[version] for version in sorted(chosen)]


def between(
    subject: Subject, package: str, low: Release | None, high: Release | None
) -> list[Release]:
    """Return the releases from one end to the other. A pre-release as an end brings in the rest."""
    ends = [end for end in (low, high) if end]
    selectors = [Selector.parse(text) for text in subject.range_of(package)]
    barred = [s for selector in selectors for s in selector.specifiers if s.operator == "!="]
    early = any(end.version.is_prerelease for end in ends)
    # Between two builds of one kind, such as +cu117, only that kind will do.
    kinds = {end.version.local for end in ends}
    build = kinds.pop() if len(kinds) == 1 else None
    pool = (
        [r for r in subject.releases(package) if r.version.local == build]
        if build
        else subject.searchable(package)
    )
    inside = [
        release
        for release in pool
        if (not low or release.plain > low.plain)
        and (not high or release.plain < high.plain)
        and (early or not release.version.is_prerelease)
        and all(specifier.contains(release.version, prereleases=True) for specifier in barred)
    ]
    return [*filter(None, [low]), *inside, *filter(None, [high])]


def search_releases(
    bisector: Bisector, package: str, good: str | None, bad: str | None, claims: int = 1
) -> Conclusion:
    """Search between two releases. If none is given, they are the ends of the matrix's range."""
    subject = bisector.subject
    passing, failing = (named_release(subject, package, t) if t else None for t in (good, bad))
    if passing and failing:
        if passing.version == failing.version:
            raise UsageError(
                f"--good and --bad are both {package} {passing.version}. Give two releases."
            )
        fix = passing.version > failing.version
        releases = between(subject, package, *((failing, passing) if fix else (passing, failing)))
        boundary = with_no_fix(_between_ends(bisector, package, releases, fix, claims))
    else:
        chosen = selected(subject, package, subject.range_of(package) or ["*"])
        if len(chosen) < 2:
            raise UsageError(
                f"the matrix has one release of {package}, {chosen[0].version}. "
                "Give --good and --bad, or --versions."
            )
        releases = between(subject, package, chosen[0], chosen[-1])
        boundary = _between_ends(bisector, package, releases, None, claims)
    return concluded("releases", package, release_suspect(package), boundary)


def scan_releases(bisector: Bisector, package: str, versions: str) -> Conclusion:
    """Look for failures in a range of releases, with no end known."""
    candidates = release_candidates(package, selected(bisector.subject, package, [versions]))
    if len(candidates) < 2 and bisector.oracle.relative:
        raise UsageError(f"'{versions}' is one release of {package}. Give a range to compare.")
    episodes = bisector.all_boundaries(f"releases of {package}", candidates)
    return scanned("releases", package, release_suspect(package), episodes)


def _between_ends(
    bisector: Bisector, package: str, releases: list[Release], fix: bool | None, claims: int
) -> Boundary:
    """Search from the first release to the last. `fix` is None if nobody said which end is good."""
    subject = bisector.subject
    title, every = f"releases of {package}", release_candidates(package, releases)
    good, bad = (every[-1], every[0]) if fix else (every[0], every[-1])
    if subject.is_control and (passed := control(bisector, title, bad)):
        return passed
    bisector.announce(every)
    candidates, notes = supported(bisector, every)
    if fix is None:
        boundary = either_way(bisector, title, candidates, claims)
    else:
        boundary = bisector.boundary(title, candidates, fix, claims, is_explained=True)
        # The ends that were named are claims, which the part that runs cannot refute.
        if boundary.status is Status.ALWAYS_BAD and good not in candidates:
            boundary = boundary.withdrawn("The builds that were tried here fail. Try another GPU.")
        elif boundary.status is Status.NOT_REPRODUCED and bad not in candidates:
            boundary = boundary.withdrawn("The builds that were tried here pass. Try another GPU.")
    below = release_candidates(package, between(subject, package, None, releases[0])[:-1], releases)
    return across_lines(
        bisector, package, boundary.noting(*notes), candidates, [*below, *candidates]
    )


def with_no_fix(boundary: Boundary) -> Boundary:
    """Say so if a search for a fix found the failure at its newest end."""
    if boundary.fix and boundary.status is Status.ALWAYS_BAD:
        return boundary.noting(f"It is not fixed as of {boundary.path[0].label}.")
    return boundary
