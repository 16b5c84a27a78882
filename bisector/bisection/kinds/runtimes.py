"""Searching what lies under the packages: Python versions, and images."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from packaging.version import Version

from bisector.bisection.boundary import Boundary
from bisector.bisection.candidates import Subject, fixed
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.driver import Driver
from bisector.environments import conda
from bisector.environments.interpreters import downloads_allowed, uv_versions
from bisector.errors import CannotRun, UsageError
from bisector.model import Cell, Image
from bisector.packages.compatibility import OLDEST
from bisector.packages.versions import Selector, as_version, nearest


def search_pythons(
    driver: Driver, subject: Subject, good: str | None, bad: str | None
) -> Conclusion:
    """Minor versions by their first and last patch, then the patches in between."""
    base = subject.cell()

    def on(version: Version, provider: str) -> Cell:
        recipe = replace(base.recipe, python=(str(version),), python_provider=provider)
        return replace(base, recipe=recipe, python=str(version))

    driver.sampler.executor.announce([base])
    driver.expect(2)
    # One provider for the whole search, since their builds differ in more than the version.
    provider, offered = "", uv_versions() if downloads_allowed() else []
    with suppress(UsageError, CannotRun):
        first = on(_ends(offered, good, bad)[0], "uv")
        provider = driver.sampler.executor.prepare(first).environment.provider
    if provider != "uv":
        provider, offered = "conda-forge", conda.versions()
    passing, failing = _ends(offered, good, bad)
    fix = passing > failing
    low, high = sorted([passing, failing])
    versions = [version for version in offered if low <= version <= high]
    minors = [list(same) for _, same in groupby(versions, key=lambda version: version.minor)]
    coarse = sorted({version for same in minors for version in (same[0], same[-1])})

    def search(title: str, chosen: Sequence[Version]) -> tuple[Boundary, list[Version]]:
        candidates = [fixed(str(version), on(version, provider)) for version in chosen]
        found = driver.search(title, candidates, fix)
        return found, sorted(Version(side.label) for side in (found.good, found.bad) if side)

    boundary, sides = search("minor versions of Python", coarse)
    if sides and (finer := [v for v in versions if sides[0] <= v <= sides[1]])[2:]:
        inner, sides = search("patch releases of Python", finer)
        boundary = inner.after(boundary)
    if sides:
        low, high = sides
        if high.micro > (low.micro + 1 if low.minor == high.minor else 0):
            boundary = boundary.noting(
                f"{provider} has no Python between {low} and {high}; one of those may be first."
            )
    return Conclusion("pythons", "python", boundary)


def _ends(offered: Sequence[Version], good: str | None, bad: str | None) -> tuple[Version, Version]:
    usable = [version for version in offered if version.minor >= OLDEST]
    if not usable:
        raise UsageError("no Python can be downloaded here. Check the network.")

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


def search_images(driver: Driver, subject: Subject, images: Sequence[str]) -> Conclusion:
    base = subject.cell()
    # What differs between images is often their Python's packages, so use it where there is one.
    python = ("system", *base.recipe.python) if base.python == "auto" else base.recipe.python
    recipe = replace(base.recipe, python=python)
    cells = [
        replace(
            base,
            recipe=recipe,
            platform=replace(base.platform, image=Image(name)),
            packages={**base.packages, "image": name},
        )
        for name in images
    ]
    candidates = [fixed(name, cell) for name, cell in zip(images, cells, strict=True)]
    return Conclusion("images", "image", driver.either_way("images", candidates))
