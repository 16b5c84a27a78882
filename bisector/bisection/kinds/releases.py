"""Searching a package's releases."""

from collections.abc import Sequence
from functools import partial

from packaging.version import Version

from bisector.bisection.boundary import Boundary
from bisector.bisection.candidates import Candidate, Subject
from bisector.bisection.driver import Driver
from bisector.bisection.kinds.hardware import control, supported
from bisector.bisection.kinds.lines import across_lines, came_later
from bisector.bisection.search.step import Status
from bisector.errors import UsageError
from bisector.packages.index import Release, find_release
from bisector.packages.versions import Selector, nearest


def as_candidates(
    subject: Subject, package: str, releases: Sequence[Release], among: Sequence[Release] = ()
) -> list[Candidate]:
    return [
        Candidate(
            str(r.version),
            partial(subject.with_release, package, r, among or releases),
            r.date,
            r.yanked,
        )
        for r in releases
    ]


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
    """Oldest first, with the ends. A pre-release as an end brings in the others."""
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
        if (not low or Version(release.version.public) > Version(low.version.public))
        and (not high or Version(release.version.public) < Version(high.version.public))
        and (early or not release.version.is_prerelease)
        and all(specifier.contains(release.version, prereleases=True) for specifier in barred)
    ]
    return [*filter(None, [low]), *inside, *filter(None, [high])]


def search_releases(
    driver: Driver, subject: Subject, package: str, good: str | None, bad: str | None
) -> Boundary:
    passing, failing = (
        (text and named_release(subject, package, text)) or None for text in (good, bad)
    )
    if passing and failing:
        if passing.version == failing.version:
            raise UsageError(
                f"--good and --bad are both {package} {passing.version}. Give two releases."
            )
        fix = passing.version > failing.version
        releases = between(subject, package, *((failing, passing) if fix else (passing, failing)))
        return _between_ends(driver, subject, package, releases, fix)
    if passing or failing:
        releases = between(subject, package, passing, failing)
        if len(releases) < 2:
            side, flag = ("newer", "--bad") if passing else ("older", "--good")
            raise UsageError(
                f"{package} has no release {side} than {good or bad}. Give {flag} too."
            )
        return _widen(driver, subject, package, releases, upward=bool(passing))
    chosen = selected(subject, package, subject.range_of(package) or ["*"])
    if len(chosen) < 2:
        raise UsageError(
            f"the matrix has one release of {package}, {chosen[0].version}. "
            "Give --good and --bad, or --versions."
        )
    releases = between(subject, package, chosen[0], chosen[-1])
    return _between_ends(driver, subject, package, releases, None)


def _between_ends(
    driver: Driver, subject: Subject, package: str, releases: list[Release], fix: bool | None
) -> Boundary:
    """`fix` is None if nobody said which end is good."""
    title, every = f"releases of {package}", as_candidates(subject, package, releases)
    if subject.is_control and (passed := control(driver, title, every[0 if fix else -1])):
        return passed
    driver.sampler.start(every)
    candidates, notes = supported(driver, every)
    if fix is None:
        boundary = driver.either_way(title, candidates)
    else:
        boundary = driver.search(title, candidates, fix)
        # The ends that were named are claims, which the part that runs cannot refute.
        good, bad = (every[-1], every[0]) if fix else (every[0], every[-1])
        if {Status.ALWAYS_BAD: good, Status.NOT_REPRODUCED: bad}.get(boundary.status) not in (
            None,
            *candidates,
        ):
            alike = "fail" if boundary.status is Status.ALWAYS_BAD else "pass"
            boundary = boundary.withdrawn(f"All the builds that run here {alike}. Try another GPU.")
    boundary = boundary.noting(*notes)
    below = as_candidates(
        subject, package, between(subject, package, None, releases[0])[:-1], releases
    )
    return across_lines(driver, package, boundary, candidates, [*below, *candidates])


def _widen(
    driver: Driver, subject: Subject, package: str, releases: list[Release], upward: bool
) -> Boundary:
    """Find the missing end in doubling steps."""
    title = f"releases of {package}"
    # The Python is chosen for the releases near the known end, where the search most likely stays.
    near = releases[:16] if upward else releases[-16:]
    candidates = as_candidates(subject, package, releases, near)
    path = candidates if upward else candidates[::-1]
    # An older line's later release may have the fix, and is no good end.
    fit = [at for at, c in enumerate(path) if upward or not came_later(c, path[0]) or c is path[-1]]
    steps = sorted({fit[min(2**power, len(fit) - 1)] for power in range(len(fit).bit_length() + 1)})
    driver.sampler.start(path)
    driver.try_once(path[0])
    for step in steps:
        driver.try_once(path[step])
        # One trial cannot show a change of a value, so each step is a comparison of two ends.
        relative = driver.oracle.relative
        if (
            step == steps[-1]
            or relative
            or (driver.looks_bad if upward else driver.passed)(path[step])
        ):
            span = path[: step + 1] if upward else path[step::-1]
            boundary = driver.search(title, span)
            misled = Status.NOT_REPRODUCED if upward or relative else Status.ALWAYS_BAD
            if boundary.estimate.status is not misled:
                break
    if boundary.status is Status.ALWAYS_BAD and not upward:
        return boundary.noting(f"No older release of {package} passes.")
    return across_lines(driver, package, boundary, span, candidates)
