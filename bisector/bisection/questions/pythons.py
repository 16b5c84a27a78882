"""Searches the versions of Python."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import Boundary
from bisector.bisection.candidates import Candidate
from bisector.bisection.conclusion import Conclusion, concluded, scanned
from bisector.bisection.factors.pythons import PYTHON, coarse, offered_by, python_value
from bisector.environments.interpreters import downloads_allowed
from bisector.errors import CannotRun, UsageError
from bisector.packages.compatibility import OLDEST
from bisector.packages.versions import Selector, as_version, nearest

_MINORS = "minor versions of Python"


def search_pythons(bisector: Bisector, good: str | None, bad: str | None) -> Conclusion:
    """Search the minor versions by their first and last patch, then the patches in between."""
    pythons = _Pythons(bisector, lambda offered: _ends(offered, good, bad)[0])
    passing, failing = _ends(pythons.offered, good, bad)
    candidates = pythons.candidates(coarse(pythons.between(passing, failing)))
    boundary = bisector.boundary(_MINORS, candidates, fix=passing > failing)

    def search_part(part: Sequence[Candidate], fix: bool = False, parts: int = 1) -> Boundary:
        return pythons.to_the_patch(bisector.boundary(_MINORS, part, fix, parts), parts)

    boundary = replace(boundary, search_part=search_part)
    conclusion = concluded("pythons", "python", PYTHON, boundary)
    return replace(conclusion, boundary=pythons.to_the_patch(boundary))


def scan_pythons(bisector: Bisector, versions: str) -> Conclusion:
    """Look for failures in a range of Pythons, with no end known."""
    pythons = _Pythons(bisector, lambda offered: _selected(offered, versions)[0])
    candidates = pythons.candidates(coarse(_selected(pythons.offered, versions)))
    if len(candidates) < 2:
        raise UsageError(f"'{versions}' is one Python, {candidates[0].label}. Give a range.")
    episodes = bisector.all_boundaries(_MINORS, candidates)
    for index, episode in enumerate(episodes):
        if episode.is_chief:
            went = episode.went and pythons.to_the_patch(episode.went, claims=2)
            came = pythons.to_the_patch(episode.came, claims=2)
            episodes[index] = replace(episode, came=came, went=went)
    return scanned("pythons", "python", PYTHON, episodes)


class _Pythons:
    """One provider serves the whole search, since providers' builds differ in more than version."""

    def __init__(self, bisector: Bisector, first: Callable[[Sequence[Version]], Version]) -> None:
        """Choose uv as the provider if it can supply the version that `first` picks."""
        self._bisector = bisector
        self._base = bisector.subject.cell()
        self._provider = "uv"
        bisector.executor.announce([self._base])
        works = False
        if downloads_allowed():
            with suppress(UsageError, CannotRun):
                [candidate] = self.candidates([first(offered_by("uv"))])
                works = bool(bisector.executor.prepare(bisector.factors.cell(candidate)))
        self._provider = "uv" if works else "conda-forge"
        self.offered = offered_by(self._provider)

    def between(self, one: Version, other: Version) -> list[Version]:
        return [
            version for version in self.offered if min(one, other) <= version <= max(one, other)
        ]

    def candidates(self, versions: Sequence[Version]) -> list[Candidate]:
        values = (python_value(version, self._provider) for version in versions)
        return [Candidate(base=self._base).having({PYTHON: v}).labelled(v.text) for v in values]

    def to_the_patch(self, boundary: Boundary, claims: int = 1) -> Boundary:
        """Search the patch releases that lie inside a boundary."""
        if not boundary.good or not boundary.bad:
            return boundary
        inside = self.between(Version(boundary.good.label), Version(boundary.bad.label))
        if len(inside) > 2:
            title = "patch releases of Python"
            boundary = self._bisector.boundary(title, self.candidates(inside), boundary.fix, claims)
        if not boundary.good or not boundary.bad:
            return boundary
        low, high = sorted(Version(side.label) for side in (boundary.good, boundary.bad))
        if boundary.found and high.micro > (low.micro + 1 if low.minor == high.minor else 0):
            return boundary.noting(
                f"{self._provider} has no Python between {low} and {high}. "
                "One of those may be the first."
            )
        return boundary


def _usable(offered: Sequence[Version]) -> list[Version]:
    if not (usable := [version for version in offered if version.minor >= OLDEST]):
        raise UsageError("no Python can be downloaded here. Check the network.")
    return usable


def _selected(offered: Sequence[Version], versions: str) -> list[Version]:
    usable = _usable(offered)
    try:
        selector = Selector.parse(versions)
    except ValueError as error:
        raise UsageError(f"--versions: {error}.") from error
    if selector.exact and len(selector.exact.release) == 2:
        selector = Selector.parse(f"{selector.exact}.x")
    if not (chosen := selector.select(usable)):
        raise UsageError(
            f"no Python matches '{versions}'. The nearest are {nearest(selector, usable)}."
        )
    return chosen


def _ends(offered: Sequence[Version], good: str | None, bad: str | None) -> tuple[Version, Version]:
    usable = _usable(offered)

    def named(text: str) -> Version:
        version = as_version(text.removesuffix(".x"))
        # A minor version stands for its last patch.
        if version and (
            fitting := [v for v in usable if v.release[: len(version.release)] == version.release]
        ):
            return fitting[-1]
        near = nearest(Selector.parse(str(version or "latest")), usable)
        raise UsageError(f"no Python '{text}' can be had. The nearest are {near}.")

    passing, failing = named(good) if good else usable[0], named(bad) if bad else usable[-1]
    if passing == failing:
        raise UsageError(
            f"both ends are Python {passing}. Give two versions, with their patch numbers."
        )
    return passing, failing
