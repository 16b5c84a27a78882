"""Works out the values of a matrix's axes, from ranges against the real index and `--set`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from bisector.errors import UsageError, did_you_mean
from bisector.matrix.cells import CellMaker
from bisector.matrix.file.load import Matrix
from bisector.matrix.file.schema import check_python
from bisector.matrix.file.validate import bare_name, layers, package_axis
from bisector.model import Cell, Indexes, Recipe
from bisector.packages.compatibility import allows, installable, rank_pythons
from bisector.packages.conda.specs import has_build, is_conda
from bisector.packages.index import Listings, Release, describe, find_release
from bisector.packages.requirement import exact_version, name_of
from bisector.packages.versions import Selector, as_version, nearest
from bisector.trials.executor import Executor

_FALLBACK_PYTHONS = 3


@dataclass(frozen=True)
class AxisValue:
    """Holds one value of a package axis."""

    text: str
    release: Release | None = None  # None if only a platform that cannot run here has it


def apply_settings(
    matrix: Matrix, settings: Sequence[tuple[str, str]]
) -> tuple[Matrix, dict[str, list[str | None]]]:
    """Return the matrix with the `--set` packages and Pythons, and the values set for variables."""
    spec = matrix.spec
    variables = {name for _, layer in layers(spec) for name in layer.env}
    chosen: dict[str, list[str]] = {}
    for axis, value in settings:
        if axis not in (*variables, "python", "platform") and not package_axis(spec, axis):
            known = [*map(bare_name, spec.packages), "python", "platform", *sorted(variables)]
            raise UsageError(f"--set {axis}={value}: no axis '{axis}'. {did_you_mean(axis, known)}")
        chosen.setdefault(package_axis(spec, axis) or axis, []).append(value)
    try:
        packages = {
            key: [Selector.parse(text).text for text in chosen.pop(bare_name(key), texts)]
            for key, texts in spec.packages.items()
        }
        matrix = matrix.changed(packages=packages)
        if pythons := chosen.pop("python", None):
            matrix = with_python(matrix, [check_python(text) for text in pythons])
    except ValueError as error:
        raise UsageError(f"--set: {error}.") from error
    chosen.pop("platform", None)
    return matrix, {n: [None if v == "null" else v for v in values] for n, values in chosen.items()}


def with_python(matrix: Matrix, pythons: list[str]) -> Matrix:
    sections = {n: s.model_copy(update={"python": None}) for n, s in matrix.spec.platforms.items()}
    return matrix.changed(python=pythons, platforms=sections)


class Axes:
    def __init__(
        self,
        matrix: Matrix,
        cases: Sequence[str],
        platforms: Sequence[str],
        settings: Sequence[tuple[str, str]],
        listings: Listings,
        executor: Executor,
    ) -> None:
        named = [value for axis, value in settings if axis == "platform"]
        self.matrix, variables = apply_settings(matrix, settings)
        self.maker = CellMaker(self.matrix, variables)
        self.listings = listings
        chosen = matrix.select("platform", [*platforms, *named])
        self.pairs = [
            (case, platform)
            for case in matrix.select("case", list(cases))
            for platform in chosen
            if platform in (matrix.spec.cases[case].platforms or chosen)
        ]
        if not self.pairs:
            raise UsageError(
                f"{matrix.document.name} runs no chosen case on {' or '.join(chosen)}. "
                "Choose another platform or case."
            )
        self._executor = executor

    def obstacle(self, case: str, platform: str) -> str | None:
        matrix = self.matrix
        return self._executor.obstacle(
            Cell(matrix.cases[case].case, matrix.platforms[platform], Recipe(()))
        )

    def pythons(self, case: str, platform: str) -> list[str]:
        matrix = self.matrix
        requires = matrix.cases[case].requires_python
        asked = dict.fromkeys(matrix.sections[platform].python or matrix.spec.python)
        kept = [p for p in asked if not (v := as_version(p)) or allows(requires, v.minor)]
        if not kept:
            message = f"case '{case}' requires Python {requires}. Add one that fits, or use auto."
            raise matrix.document.error(("python",), message)
        return kept

    def interpreters(
        self, python: str, case: str, platform: str, axes: Sequence[Sequence[Release]]
    ) -> tuple[str, ...]:
        """Return the interpreters that a value of the Python axis stands for, best first."""
        if python != "auto":
            local = "/" in python and not python.startswith("/")
            return (str(self.matrix.folder / Path(python).expanduser()) if local else python,)
        return tuple(f"3.{minor}" for minor in self.rank(case, platform, axes)[:_FALLBACK_PYTHONS])

    def rank(self, case: str, platform: str, axes: Sequence[Sequence[Release]]) -> list[int]:
        matrix, loaded = self.matrix, self.matrix.cases[case]
        fixed = [layer for layer in self.maker.layers(case, platform) if not hasattr(layer, "when")]
        lines = [line for layer in fixed for line in matrix.wanted[id(layer)].requirements]
        pinned = []
        for line in () if self.obstacle(case, platform) else (*loaded.dependencies, *lines):
            if version := exact_version(line):
                package = line.partition("==")[0] if is_conda(line) else name_of(line)
                found = self.listings.releases(package, self.maker.indexes(fixed), [version])
                pinned.append(list(filter(None, [find_release(found, version)])))
        if not (ranked := rank_pythons([*axes, *pinned], loaded.requires_python)):
            message = f"no Python fits the script's requires-python, {loaded.requires_python}."
            raise matrix.document.error(("cases", case, "script"), f"{message} Loosen it.")
        return ranked

    def releases(
        self, package: str, exact: Sequence[Version] = ()
    ) -> tuple[list[Release], Indexes]:
        """Return a package's releases, and the indexes that have them.

        The matrix's own indexes come first, and then those of a platform that can run here.
        """
        places = self._indexes()
        for indexes in places:
            if found := self.listings.releases(package, indexes, exact):
                return found, indexes
        return [], places[0]

    def _indexes(self) -> list[Indexes]:
        matrix, first, later = self.matrix, [], []
        for case, platform in self.pairs:
            section = matrix.sections[platform]
            own = self.maker.indexes([matrix.spec, section, matrix.spec.cases[case], matrix.last])
            if not section.accelerator and own.index_url:
                first.append(own)
            elif not self.obstacle(case, platform):
                later.append(own)
        return list(dict.fromkeys([*first, self.maker.indexes([matrix.spec, matrix.last]), *later]))

    def values(self, key: str) -> list[AxisValue]:
        """Return a package axis's values in the order written, with each range oldest first."""
        selectors = [Selector.parse(text) for text in self.matrix.spec.packages[key]]
        exact = [selector.exact for selector in selectors if selector.exact]
        only_exact = len(exact) == len(selectors)
        if only_exact and all(self.pythons(*pair) == ["system"] for pair in self.pairs):
            return [AxisValue(str(version)) for version in exact]  # the image may have them already
        releases, indexes = self.releases(bare_name(key), exact if only_exact else ())
        values: dict[object, AxisValue] = {}
        for selector in selectors:
            found = _select(selector, releases)
            if not found and not self._may_be_elsewhere(key, selector, bool(releases)):
                raise self.matrix.document.error(
                    ("packages", key), no_release(bare_name(key), selector, releases, indexes)
                )
            for value in found or [AxisValue(str(selector.exact or selector.text))]:
                values.setdefault(as_version(value.text) or value.text, value)
        return list(values.values())

    def _may_be_elsewhere(self, key: str, selector: Selector, listed: bool) -> bool:
        if not selector.exact:
            return not listed and all(self.obstacle(*pair) for pair in self.pairs)
        others = [layer for place, layer in layers(self.matrix.spec) if place]
        own = any(layer.index_url or layer.extra_index_urls or layer.find_links for layer in others)
        renamed = any(layer.install for layer in (self.matrix.spec, *others))
        return (own or renamed) and bool(selector.exact.local or not listed)


def distinct(releases: Sequence[Release]) -> list[Release]:
    """Return the releases that install here.

    Keep a build such as 1.0+cu117 only if 1.0 is absent.
    """
    usable = [r for r in releases if installable(r) and not has_build(r.version)]
    plain = {release.version for release in usable}
    return [r for r in usable if not r.version.local or Version(r.version.public) not in plain]


def _select(selector: Selector, releases: Sequence[Release]) -> list[AxisValue]:
    if selector.exact:
        release = find_release(releases, selector.exact)
        same = release and release.version == selector.exact
        return (
            [AxisValue(str(release.version if same else selector.exact), release)]
            if release
            else []
        )
    offered = {r.version: r for r in distinct(releases) if not (selector.latest and r.yanked)}
    return [AxisValue(str(version), offered[version]) for version in selector.select(offered)]


def no_release(
    package: str, selector: Selector, releases: Sequence[Release], indexes: Indexes
) -> str:
    if not releases:
        where = describe(indexes, package)
        return f"no package '{package}' is on {where}. Check its name, or the index."
    near = nearest(selector, [release.version for release in releases])
    return f"no release of {package} matches '{selector.text}'. The nearest are {near}."
