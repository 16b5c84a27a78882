"""A matrix as the subject of a bisection: one axis moves, and the others are held."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import product

from bisector.errors import InfrastructureError, Skipped, UsageError
from bisector.matrix.axes import Axes, AxisValue, distinct
from bisector.matrix.cells import Point
from bisector.matrix.file.validate import bare_name, package_axis
from bisector.model import Cell, Source
from bisector.packages.compatibility import support
from bisector.packages.index import Release, describe


class MatrixSubject:
    """Offers a matrix's case to a bisection.

    Each other axis takes its first value that can run here.
    """

    def __init__(self, axes: Axes) -> None:
        self._axes = axes
        self.listings = axes.listings
        self.case = axes.matrix.cases[axes.pairs[0][0]].case
        self._values: dict[str, list[AxisValue]] = {}
        self._ranks: dict[object, list[int]] = {}
        obstacles = {platform: axes.obstacle(case, platform) for case, platform in axes.pairs}
        sections = axes.matrix.sections
        usable = [platform for platform, obstacle in obstacles.items() if not obstacle]
        if not usable:
            reasons = "; ".join(dict.fromkeys(filter(None, obstacles.values())))
            raise InfrastructureError(
                f"{self.case.name} can run on no platform here ({reasons}). See `bisector doctor`."
            )
        first = next(
            (p for p in usable if sections[p].accelerator == self.case.accelerator), usable[0]
        )
        self.accelerator = sections[first].accelerator
        self._platforms = [p for p in usable if sections[p].accelerator == self.accelerator]
        wanted = [
            o for p, o in obstacles.items() if sections[p].accelerator == self.case.accelerator
        ]
        self.missing = next(filter(None, wanted), None)
        self.deps = axes.matrix.spec.deps if "deps" in axes.matrix.spec.model_fields_set else None
        self.is_control = self.case.accelerator not in (None, self.accelerator)
        self.packages = [bare_name(key) for key in axes.matrix.spec.packages]

    def range_of(self, package: str) -> list[str]:
        """Return the version ranges that the matrix gives for a package."""
        spec = self._axes.matrix.spec
        axis = package_axis(spec, package)
        return next((texts for key, texts in spec.packages.items() if bare_name(key) == axis), [])

    def source(self, package: str) -> Source:
        return self._axes.matrix.source(package)

    def releases(self, package: str) -> list[Release]:
        found, indexes = self._axes.releases(bare_name(package))
        if not found:
            close = get_close_matches(package, self.packages)
            advice = f"Did you mean '{close[0]}'?" if close else "Check its name, or the index."
            raise UsageError(
                f"no package '{package}' is on {describe(indexes, bare_name(package))}. {advice}"
            )
        return found

    def searchable(self, package: str) -> list[Release]:
        return distinct(self.releases(package))

    def cell(self, without: str | None = None, among: Sequence[Sequence[Release]] = ()) -> Cell:
        """Return the cell with every axis held, except for the package `without`.

        `among` has the releases that the Python should suit.
        """
        for cell in self._cells(without, None, among):
            return cell
        raise UsageError("'exclude' and 'only' leave this case no cell. Choose one with --set.")

    def with_release(self, package: str, release: Release, among: Sequence[Release]) -> Cell:
        for cell in self._cells(package, release, [among]):
            return cell
        raise Skipped("the matrix leaves this release out")

    def _cells(
        self, package: str | None, release: Release | None, among: Sequence[Sequence[Release]]
    ) -> Iterator[Cell]:
        axes, case = self._axes, self.case.name
        moving = package and (package_axis(axes.matrix.spec, package) or package)
        others = {
            bare_name(k): self._axis(k) for k in axes.matrix.spec.packages if bare_name(k) != moving
        }
        for platform, chosen in product(self._platforms, product(*others.values())):
            values = dict(zip(others, chosen, strict=True))
            if moving and release:
                values = {moving: AxisValue(str(release.version), release), **values}
            packages = {name: value.text for name, value in values.items()}
            yanked = tuple(name for name, v in values.items() if v.release and v.release.yanked)
            for python in axes.pythons(case, platform):
                if python == "auto":
                    fixed = [[value.release] for value in chosen if value.release]
                    interpreters = self._auto(platform, [*among, *fixed], release)
                else:
                    interpreters = axes.interpreters(python, case, platform, ())
                yield from axes.maker.cells(
                    Point(case, platform, packages, python, interpreters, yanked)
                )

    def _axis(self, key: str) -> list[AxisValue]:
        if key not in self._values:
            self._values[key] = self._axes.values(key)
        return self._values[key]

    def _auto(
        self, platform: str, among: Sequence[Sequence[Release]], release: Release | None
    ) -> tuple[str, ...]:
        """Choose one Python for the whole range.

        Only a release that it cannot install gets another.
        """
        key = platform, *((len(axis), axis[0].version, axis[-1].version) for axis in among if axis)
        if key not in self._ranks:
            self._ranks[key] = self._axes.rank(self.case.name, platform, among)
        ranked = self._ranks[key]
        fitting = [minor for minor in ranked if not release or support(release, minor)]
        return tuple(f"3.{minor}" for minor in (fitting or ranked)[:3])
