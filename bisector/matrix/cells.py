"""Turns one point of a matrix into cells, by adding up the layers that apply to a recipe."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from platform import python_version

from packaging.utils import canonicalize_name

from bisector.errors import did_you_mean
from bisector.matrix.file.load import Matrix
from bisector.matrix.file.origins import CaseOrigins
from bisector.matrix.file.schema import Adjustment, Layer, parse_moment
from bisector.matrix.file.validate import bare_name, package_axis
from bisector.model import Case, Cell, Indexes, Recipe
from bisector.packages.conda.specs import is_conda
from bisector.packages.index import timestamp
from bisector.packages.requirement import exact_version, name_of
from bisector.packages.versions import Selector, as_version
from bisector.packages.web import local_path
from bisector.text import note_credentials

Condition = Mapping[str, Sequence[str | None]]
_TEMPLATE = re.compile(r"(?<!\$)\{([\w-]+(?:\.[\w-]+)*?)(?:\.(major|minor))?\}")


@dataclass(frozen=True)
class Point:
    case: str
    platform: str
    packages: dict[str, str]
    python: str  # as the matrix spells it
    interpreters: tuple[str, ...]  # what that stands for
    yanked: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Branch:
    """Holds the layers so far, with one value for each variable."""

    layers: tuple[Layer, ...] = ()
    env: dict[str, str | None] = field(default_factory=dict)
    axes: tuple[str, ...] = ()


class CellMaker:
    def __init__(self, matrix: Matrix, variables: Mapping[str, Sequence[str | None]]) -> None:
        self._matrix = matrix
        self._fixed = variables  # by --set
        self._recipes: dict[object, Recipe] = {}
        self._cases: dict[object, Case] = {}
        self._origins_read: dict[object, CaseOrigins] = {}

    def layers(self, case: str, platform: str) -> list[Layer]:
        spec = self._matrix.spec
        return [
            spec,
            self._matrix.sections[platform],
            spec.cases[case],
            *spec.adjust,
            self._matrix.last,
        ]

    def cells(self, point: Point) -> Iterator[Cell]:
        """Yield a cell for each value of the variables, except those that the matrix leaves out."""
        matrix = self._matrix
        branches = [_Branch()]
        for layer in self.layers(point.case, point.platform):
            branches = [new for branch in branches for new in self._add(branch, layer, point)]
        limits = matrix.sections[point.platform].only, matrix.spec.cases[point.case].only
        seen = set()
        for branch in branches:
            allowed = all(self._holds(only, point, branch) for only in limits if only)
            excluded = any(self._holds(each, point, branch) for each in matrix.spec.exclude)
            if allowed and not excluded and (key := tuple(branch.env.items())) not in seen:
                seen.add(key)
                yield self._cell(point, branch)

    def indexes(self, layers: Sequence[Layer], point: Point | None = None) -> Indexes:
        """Return the indexes of the layers, and those that the case's project or script names.

        Without a point, leave out addresses that depend on one. If the layers name no case either,
        what any case names counts.
        """
        cases = self._matrix.spec.cases
        named = [name for name, case in cases.items() if any(case is each for each in layers)]
        indexes = self._given_indexes(layers, point)
        for case in [point.case] if point else named or cases:
            own = self._origins(case, layers, point).indexes
            is_sure = point or named or len(cases) == 1
            indexes = indexes.plus(own if is_sure else Indexes(assigned=own.assigned))
        return indexes

    def _origins(self, case: str, layers: Sequence[Layer], point: Point | None) -> CaseOrigins:
        named = point and point.interpreters[0]
        python = named if named and as_version(named) else python_version()
        key = case, python, *map(id, layers)
        if key not in self._origins_read:
            lists = [self._matrix.wanted[id(layer)] for layer in layers]
            self._origins_read[key] = CaseOrigins(self._matrix, case, python, lists)
        return self._origins_read[key]

    def _given_indexes(self, layers: Sequence[Layer], point: Point | None) -> Indexes:
        def located(texts: Sequence[str | None]) -> tuple[str, ...]:
            usable = [text for text in texts if text and (point or not _TEMPLATE.search(text))]
            filled = (os.path.expandvars(self._fill(t, point) if point else t) for t in usable)
            return tuple(dict.fromkeys(map(self._location, filled)))

        both = [part for layer in layers for part in (self._matrix.wanted[id(layer)], layer)]
        default = next(iter(located([part.index_url for part in reversed(both)])), None)
        no_index = any(self._matrix.wanted[id(layer)].no_index for layer in layers)
        return Indexes(
            default,
            located([url for part in reversed(both) for url in part.extra_index_urls]),
            located([url for part in both for url in part.find_links]),
            # A requirements file is pip's, and means what it means to pip.
            located(
                [u for part in both if not isinstance(part, Layer) for u in part.extra_index_urls]
            ),
            no_index=no_index and not default,
        )

    def _location(self, text: str) -> str:
        note_credentials("", text)
        if not (path := local_path(text)):
            return text
        found = os.path.normpath(self._matrix.folder / path.expanduser())
        if not os.path.exists(found):
            message = (
                f"'{text}' is neither a URL nor a folder. Correct it; a URL starts with https://."
            )
            raise self._matrix.document.error_near(text, message)
        return found

    def _add(self, branch: _Branch, layer: Layer, point: Point) -> Iterator[_Branch]:
        if isinstance(layer, Adjustment) and not self._holds(layer.when, point, branch):
            yield branch
            return
        kept = tuple(name for name in branch.axes if name not in layer.env)
        axes = kept + tuple(name for name, values in layer.env.items() if len(values) > 1)
        choices = [self._fixed.get(name, values) for name, values in layer.env.items()]
        for values in product(*choices):
            env = branch.env | dict(zip(layer.env, values, strict=True))
            yield _Branch((*branch.layers, layer), env, axes)

    def _holds(self, condition: Condition, point: Point, branch: _Branch) -> bool:
        return all(
            any(self._matches(axis, value, point, branch) for value in values)
            for axis, values in condition.items()
        )

    def _matches(self, axis: str, value: str | None, point: Point, branch: _Branch) -> bool:
        if axis in ("case", "platform"):
            return bool(getattr(point, axis) == value)
        if axis == "accelerator":
            return (self._matrix.sections[point.platform].accelerator or "cpu") == (value or "cpu")
        if axis == "python":
            python = point.interpreters[0]
            ranged = value and value[0] in "<>=!~" and (version := as_version(python))
            if ranged and value and version:
                return Selector.parse(value).contains(version)
            return value == point.python or f"{python}.".startswith(f"{value}.")
        if package := package_axis(self._matrix.spec, axis):
            version = as_version(point.packages.get(package, ""))
            return bool(version and Selector.parse(value or "").contains(version))
        return branch.env.get(axis) == value

    def _fill(self, text: str, point: Point, strict: bool = True) -> str:
        def value(found: re.Match[str]) -> str:
            names = {"platform": point.platform, "python": point.interpreters[0], **point.packages}
            if (known := names.get(package_axis(self._matrix.spec, found[1]) or found[1])) is None:
                if not strict:
                    return found[0]
                message = f"unknown name in '{found[0]}'. {did_you_mean(found[1], names)}"
                raise self._matrix.document.error_near(found[0], message)
            return ".".join(known.split(".")[: {"major": 1, "minor": 2}.get(found[2])])

        return _TEMPLATE.sub(value, text) if "{" in text else text

    def _cell(self, point: Point, branch: _Branch) -> Cell:
        matrix = self._matrix
        applied = tuple(map(id, branch.layers))
        if (point.case, applied) not in self._cases:
            names = tuple(dict.fromkeys(name for layer in branch.layers for name in layer.pass_env))
            self._cases[point.case, applied] = replace(
                matrix.cases[point.case].case, pass_env=names
            )
        key = point.case, applied, point.interpreters, *point.packages.items()
        if key not in self._recipes:
            self._recipes[key] = self._recipe(point, branch.layers)
        platform = matrix.platforms[point.platform]
        if (image := platform.image) and any("{" in text for text in image.build_args.values()):
            arguments = {name: self._fill(text, point) for name, text in image.build_args.items()}
            platform = replace(platform, image=replace(image, build_args=arguments))
        env = {name: text and self._fill(text, point, False) for name, text in branch.env.items()}
        case, recipe = self._cases[point.case, applied], self._recipes[key]
        return Cell(
            case, platform, recipe, point.packages, point.python, env, branch.axes, point.yanked
        )

    def _recipe(self, point: Point, layers: Sequence[Layer]) -> Recipe:
        matrix = self._matrix
        spelled = {bare_name(key): key for key in matrix.spec.packages}
        install = {name: f"{spelled.get(name, name)}=={v}" for name, v in point.packages.items()}
        for layer in layers:
            for name, text in layer.install.items():
                if (axis := package_axis(matrix.spec, name)) in install:
                    line = self._fill(text, point)
                    # A bare name, such as mxnet-cu102, takes the axis's version.
                    named = re.fullmatch(r"[\w.\[\],-]+", line)
                    install[axis] = f"{line}=={point.packages[axis]}" if named else line
        parts = [matrix.wanted[id(layer)] for layer in layers]
        if needs := matrix.project_needs.get(point.case):
            parts.insert(0, needs)
        loaded, project = matrix.cases[point.case], matrix.cases[point.case].project
        lines = [*loaded.dependencies, *(r for p in parts for r in p.requirements)]
        axes = set(map(name_of, point.packages))
        # An axis decides its package's version, whatever a script or a list says. Extras stay.
        lines = [
            re.sub(r"(?<=[\w\]])\s*[<>=!~][^;]*", "", r, count=1) if name_of(r) in axes else r
            for r in lines
        ]
        lines = [line for line in lines if canonicalize_name(line) not in axes]
        lines = [line for line in lines if not (is_conda(line) and name_of(line) in axes)]
        lines += [line for line in install.values() if not exact_version(line)]
        # What the user says of a tool takes the place of what was inferred.
        runners = set(map(name_of, loaded.tools)) - axes
        chosen = [line for line in lines if name_of(line) in runners and not exact_version(line)]
        told = {*axes, *map(name_of, lines)}
        tools = [*chosen, *(line for line in loaded.tools if name_of(line) not in told)]
        lines = [line for line in lines if line not in chosen]
        compiled = dict.fromkeys(name for layer in layers for name in layer.from_source)
        dated = matrix.spec.deps not in ("release-date", "latest")
        recipe = Recipe(
            point.interpreters,
            tuple(line for line in install.values() if exact_version(line)),
            tuple(dict.fromkeys(self._fill(line, point) for line in lines)),
            tuple(line for part in parts for line in part.constraints),
            tuple(dict.fromkeys(path for part in parts for path in part.projects)),
            tuple(replace(matrix.source(name), isolated=False) for name in compiled),
            self._given_indexes(layers, point),
            "date" if dated else matrix.spec.deps,
            timestamp(parse_moment(matrix.spec.deps)) if dated else None,
            tuple(self._fill(line, point) for line in tools),
            f"{project.root}{project.extras}" if project and project.builds else None,
            loaded.case.project_stamp if project and project.builds else None,
            hashes=tuple(line for part in parts for line in part.hashes),
        )
        return self._origins(point.case, layers, point).add_to(recipe)
