"""Adds to a recipe what a case's project, script and local folders say of their packages."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from bisector.environments.uv import public_index
from bisector.matrix.file.load import Matrix
from bisector.matrix.file.requirements import Gathered
from bisector.model import Indexes, Recipe, TreeSettings
from bisector.packages.origins import Origins, read_origins, read_sources
from bisector.packages.projects import TEST_GROUPS, Files, Pyproject, extras_in
from bisector.packages.requirement import name_of
from bisector.paths import project_parts


class CaseOrigins:
    """Holds where one case's packages come from, on one Python and with some layers' lists."""

    def __init__(self, matrix: Matrix, case: str, python: str, lists: Sequence[Gathered]) -> None:
        loaded = matrix.cases[case]
        self._project = loaded.project
        self._needs = matrix.project_needs.get(case) or Gathered()
        self._given = {*loaded.dependencies, *(line for each in lists for line in each.lines)}
        folders = [path for each in lists for path in each.projects]
        parts = [read_origins(loaded.script, (), python, public_index)] if loaded.script else []
        self._own = reduce(Origins.plus, [*parts, *_of_folders(folders, python)], Origins())
        self._tree = reduce(Origins.plus, _of_folders(self._needs.projects, python), Origins())
        if loaded.project and loaded.project.declared:
            groups = TEST_GROUPS if "pytest" in map(name_of, loaded.tools) else ()
            chosen = {*extras_in(loaded.project.extras), *groups}
            declared = read_origins(loaded.project.declared, chosen, python, public_index)
            self._tree = declared.plus(self._tree)

    @property
    def indexes(self) -> Indexes:
        extras = tuple(self._needs.extra_index_urls)
        listed = Indexes(self._needs.index_url, extras, tuple(self._needs.find_links), extras)
        listed = replace(listed, no_index=self._needs.no_index)
        return self._own.indexes.plus(listed).plus(self._tree.indexes)

    def add_to(self, recipe: Recipe) -> Recipe:
        """Return the recipe with these indexes, folders and rules, after its own."""
        pinned, tree = set(map(name_of, recipe.pins)), self._tree
        if self._project and self._project.declared and self._project.declared.name in pinned:
            # A release of the project needs releases of its neighbours, and not the tree's.
            tree = Origins(tree.indexes)
        own_paths, trees_paths = (
            [str(path) for name, path in each.paths.items() if name not in pinned]
            for each in (self._own, tree)
        )
        whole = replace(
            recipe,
            projects=tuple(dict.fromkeys([*recipe.projects, *own_paths, *trees_paths])),
            indexes=recipe.indexes.plus(self.indexes),
            rules=self._own.rules,
        )
        if not self._project:
            return whole
        given = {*self._given, *own_paths}
        from_tree = TreeSettings(
            self._project.extras,
            tree.rules,
            whole.indexes.minus(recipe.indexes.plus(self._own.indexes)),
            tuple(line for line in (*self._needs.lines, *trees_paths) if line not in given),
        )
        return replace(whole, from_tree=from_tree)


def _of_folders(projects: Sequence[str], python: str) -> list[Origins]:
    parts: list[tuple[Path, str]] = list(map(project_parts, projects))
    return [
        read_sources(Pyproject.at(Files(), path), extras_in(extras), python)
        for path, extras in parts
        if path.is_dir()
    ]
