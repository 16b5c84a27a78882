"""Searches a package's releases when only one end is known. The other may lie on either side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from packaging.version import Version

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import Boundary
from bisector.bisection.candidates import Candidate
from bisector.bisection.conclusion import Conclusion, concluded
from bisector.bisection.factors.releases import release_candidates, release_suspect
from bisector.bisection.questions.direction import may_pass_a_failed_test
from bisector.bisection.questions.lines import across_lines, came_later
from bisector.bisection.questions.releases import between, named_release, with_no_fix
from bisector.bisection.search.step import Status
from bisector.errors import UsageError
from bisector.outcomes import signature_of
from bisector.packages.compatibility import WHEEL, rank_pythons, support
from bisector.packages.requirement import name_of
from bisector.packages.versions import version_of
from bisector.text import names

# The Python is chosen for this many releases near the known end, where the search likely stays.
_NEAR = 16
_NEWEST_TRIED = 3  # for one that shows whether the failure is fixed


def from_bad_end(bisector: Bisector, package: str, bad: str, claims: int) -> Conclusion:
    """Find where the failure came and whether it went, the cheap places first.

    Old releases that must be compiled come last, after the other packages have been questioned.
    """
    end = _KnownEnd(bisector, package, bad, claims, is_bad=True)
    older, newer = end.older(), end.newer()
    easy = end.from_first_wheel(older)
    came = end.widen(easy[::-1]) if len(easy) > 1 else None
    if came and came.status is Status.NOT_REPRODUCED and not bisector.oracle.relative:
        return end.conclusion(came)
    went, notes = end.fix_among(newer, is_hunted=bool(came and came.located))
    if came and came.located:
        return replace(end.conclusion(came), went=went if went and went.located else None).noting(
            *notes
        )
    if went and went.located:
        return end.conclusion(went).noting(*end.failing(older))
    if others := end.other_packages():
        return others.noting(*end.failing([*older, *newer[1:]]))
    if len(easy) < len(older) and not bisector.loop.is_spent:
        came = end.widen(older[::-1])
    lead = came or went or end.fix_among(newer, is_hunted=False)[0]
    if not lead:
        raise UsageError(f"{package} has no other release than {bad}. Search something else.")
    return end.conclusion(lead).noting(*(() if lead.located else end.failing(older)), *notes)


def from_good_end(bisector: Bisector, package: str, good: str, claims: int) -> Conclusion:
    """Find the first newer release that fails or, if there is no newer one, an older failure."""
    end = _KnownEnd(bisector, package, good, claims, is_bad=False)
    if len(newer := end.newer()) > 1:
        return end.conclusion(end.widen(newer))
    if len(older := end.older()) < 2:
        raise UsageError(f"{package} has no other release than {good}. Search something else.")
    return end.conclusion(end.widen(older[::-1]))


def older_failure(bisector: Bisector, package: str, good: str, claims: int) -> Conclusion | None:
    """Look below a good end whose newer releases pass, for a failure that it has fixed."""
    end = _KnownEnd(bisector, package, good, claims, is_bad=False)
    older = end.from_first_wheel(end.older())
    if len(older) < 2 or len(end.newer()) < 2 or not (fix := end.widen(older[::-1])).located:
        return None
    return end.conclusion(fix).noting(
        f"No release after {good} was seen to fail. This is an older failure, so check that it is "
        "yours."
    )


class _KnownEnd:
    def __init__(
        self, bisector: Bisector, package: str, version: str, claims: int, is_bad: bool
    ) -> None:
        self._bisector = bisector
        self._package = package
        self._release = named_release(bisector.subject, package, version)
        self._claims = claims
        self._is_bad = is_bad
        self._title = f"releases of {package}"
        self._below = between(bisector.subject, package, None, self._release)
        self._above = between(bisector.subject, package, self._release, None)
        use_below = len(self._above) < 2 or (is_bad and len(self._below) > 1)
        self._near = self._below[-_NEAR:] if use_below else self._above[:_NEAR]
        self._releases = {str(each.version): each for each in (*self._below, *self._above)}
        bisector.announce(self.older() if use_below else self.newer())

    def older(self) -> list[Candidate]:
        """Return the releases up to the known end, oldest first."""
        return release_candidates(self._package, self._below, self._near)

    def newer(self) -> list[Candidate]:
        return release_candidates(self._package, self._above, self._near)

    def conclusion(self, boundary: Boundary) -> Conclusion:
        return concluded("releases", self._package, release_suspect(self._package), boundary)

    def from_first_wheel(self, older: Sequence[Candidate]) -> list[Candidate]:
        """Leave out the oldest releases, as far as they would have to be compiled."""
        first = next((at for at, each in enumerate(older) if self._has_wheel(each)), 0)
        return list(older[first:])

    def _has_wheel(self, candidate: Candidate) -> bool:
        release = self._releases[candidate.label]
        minors = [self._fixed_minor] if self._fixed_minor else rank_pythons([[release]])
        return any(support(release, minor) == WHEEL for minor in minors)

    @cached_property
    def _fixed_minor(self) -> int | None:
        """Return the minor version of Python, or None if each release may get its own."""
        known = self.newer()[0]
        self._bisector.try_once(known)
        record = self._bisector.record(known)
        if record.cell and record.environment and record.cell.python != "auto":
            return Version(record.environment.python).minor
        return None

    def widen(self, path: Sequence[Candidate]) -> Boundary:
        """Find the missing end in doubling steps, along a path that starts at the known end."""
        bisector, relative = self._bisector, self._bisector.oracle.relative
        upward = version_of(path[-1].label) > version_of(path[0].label)
        ordered, fix = (path if upward else path[::-1]), upward == self._is_bad
        # An older line's later release may have the fix, and is no good end.
        fit = [
            at for at, c in enumerate(path) if upward or not came_later(c, path[0]) or c is path[-1]
        ]
        powers = range(len(fit).bit_length() + 1)
        steps = sorted({fit[min(2**power, len(fit) - 1)] for power in powers})
        too_near = Status.ALWAYS_BAD if self._is_bad and not relative else Status.NOT_REPRODUCED
        bisector.try_once(path[0])
        for step in steps:
            bisector.try_once(path[step])
            if step == steps[-1] or self._may_be_other_end(path[0], path[step]):
                span = path[: step + 1] if upward else path[step::-1]
                boundary = bisector.boundary(
                    self._title, span, fix, self._claims, is_explained=True
                )
                if boundary.estimate.status is not too_near:
                    break
        return across_lines(bisector, self._package, boundary, span, ordered)

    def _may_be_other_end(self, known: Candidate, other: Candidate) -> bool:
        bisector = self._bisector
        if bisector.oracle.relative:
            return True  # one trial cannot show a change of a value, so the two must be compared
        if self._is_bad:
            return bisector.passed(other) or may_pass_a_failed_test(bisector, other, known)
        if any(signature_of(t).test for t in bisector.oracle.sightings(bisector.record(known))):
            return may_pass_a_failed_test(bisector, known, other)
        return bisector.looks_bad(other)

    def fix_among(
        self, newer: Sequence[Candidate], is_hunted: bool
    ) -> tuple[Boundary | None, list[str]]:
        """Search the newer releases for a fix. `is_hunted` says that the failure is identified."""
        bisector = self._bisector
        easy = [each for each in newer[1:] if not each.yanked and self._has_wheel(each)]
        if len(newer) < 2:
            return None, [f"It is not fixed as of {newer[0].label}, the newest release."]
        for newest in (easy or newer[1:])[::-1][:_NEWEST_TRIED]:
            bisector.try_once(newest)
            if is_hunted and bisector.looks_bad(newest):
                return None, [f"It is not fixed as of {newest.label}."]
            if bisector.passed(newest) or (not is_hunted and bisector.record(newest).trials):
                span = newer[: newer.index(newest) + 1]
                title = f"{self._title}, for where it went"
                fix = bisector.boundary(title, span, fix=True, claims=2 * self._claims)
                return with_no_fix(fix), []
        return None, ["The newest releases gave no evidence on whether it is fixed."]

    def other_packages(self) -> Conclusion | None:
        """Hold the release, and look for a cause among the packages that are installed with it."""
        from bisector.bisection.questions.ends.past import search_the_past

        bisector, known = self._bisector, self.newer()[0]
        trials = bisector.record(known).trials
        if bisector.oracle.installs or bisector.loop.is_spent or not trials or trials[-1].misuse:
            return None
        if len(bisector.observe(known).lock.pins) < 2:
            return None
        found = search_the_past(bisector, "releases", known, fixed=[name_of(self._package)])
        return replace(found, subject=self._package) if found.lead.located else None

    def failing(self, candidates: Sequence[Candidate]) -> list[str]:
        """Name the other releases that were tried, if none of them passed."""
        others = [c for c in candidates if c.label != str(self._release.version)]
        tried = [others[index] for index in self._bisector.tried(others)]
        if not tried or any(self._bisector.read(each).passes for each in tried):
            return []
        labels = names([each.label for each in tried], 12)
        return [f"These other releases of {self._package} were tried, and none passed: {labels}."]
