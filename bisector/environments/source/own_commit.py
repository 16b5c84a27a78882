"""Completes a recipe for a commit of the user's own project, from that commit's files.

The commit says what the project needs, where that comes from, and in its lock at which versions.
A version that the recipe itself holds stays, so a search can mix two commits' packages.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from bisector.environments.cache import Data
from bisector.environments.source.commit_files import CommitFiles
from bisector.environments.source.repository import Mirror
from bisector.environments.uv import Uv
from bisector.errors import Broken, UsageError
from bisector.model import Indexes, Recipe, Rules, Source, TreeSettings
from bisector.packages.ends.entries import Given
from bisector.packages.ends.freeze import read_freeze
from bisector.packages.ends.shapes import read_end
from bisector.packages.lock import Lock
from bisector.packages.origins import Origins, read_origins, read_sources
from bisector.packages.projects import TEST_GROUPS, Pyproject, extras_in
from bisector.packages.reqfile import RequirementsFile, read_requirements
from bisector.packages.requirement import exact_version, is_exact, name_of, parse
from bisector.packages.settings import address_of
from bisector.packages.web import local_path
from bisector.paths import project_parts

_LOCKS = "uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock"


def with_own_commit(recipe: Recipe, python: str, uv: Uv, leases: ExitStack) -> Recipe:
    """Return the recipe with what each commit that has a `home` adds to it."""
    try:
        while source := next((each for each in recipe.sources if each.home), None):
            recipe = _OwnCommit(recipe, source, python, uv, leases).recipe()
    except UsageError as error:
        raise Broken(f"the commit's settings cannot be read: {error}") from error
    return recipe


class _OwnCommit:
    def __init__(
        self, recipe: Recipe, source: Source, python: str, uv: Uv, leases: ExitStack
    ) -> None:
        assert source.repository and source.commit and source.home
        self._recipe, self._source, self._python = recipe, source, python
        self._uv, self._leases = uv, leases
        self._commit, self._mirror = source.commit, Mirror(source.repository)
        if not self._mirror.has(source.commit):
            self._mirror.fetch()
        self._files = CommitFiles(self._mirror, source.commit, Path(source.home))
        self._project = Pyproject.at(self._files, Path(source.home, source.subdirectory))
        runs_tests = "pytest" in map(name_of, (*recipe.tools, *recipe.requirements))
        self._extras = extras_in(source.extras)
        self._groups = frozenset(TEST_GROUPS if runs_tests else ())
        # Without the case's project there is no tree to run in, so it has to be installed.
        self._builds = bool(source.build or not source.is_project or self._project.builds)

    def recipe(self) -> Recipe:
        recipe, project = self._recipe, self._project
        origins, lock = self._origins(), self._lock() if self._source.is_own else Lock()
        needs, listed = self._needs()
        held = self._held()
        paths = [path for name, path in origins.paths.items() if name not in held]
        paths += [path for line in needs if (path := _path_in(line, project.folder))]
        locked = [pin.line for pin in lock.without(held).pins.values()]
        addresses = [line for line in locked if not exact_version(line)]
        # Another choice of `deps` sets the lock's versions aside, as it does the release's date.
        is_dated = recipe.deps == "release-date"
        versions = [line for line in locked if is_dated and exact_version(line)]
        wanted = [line for line in needs if not _path_in(line, project.folder)]
        wanted += map(name_of, (*versions, *addresses))
        limits = [line.text for line in listed.lines if line.constraint]
        rules = Rules((*self._vendored(paths), *addresses)).plus(origins.rules)
        indexes = recipe.indexes.plus(listed.indexes).plus(origins.indexes)
        known = {project_parts(each)[0] for each in recipe.projects}
        outside = [p for p in paths if self._files.name_of(p) is None and p.exists()]
        return replace(
            recipe,
            requirements=(*recipe.requirements, *(r for r in wanted if name_of(r) not in held)),
            constraints=(*recipe.constraints, *(c for c in limits if name_of(c) not in held)),
            preferred=(*recipe.preferred, *versions),
            projects=(*recipe.projects, *(str(path) for path in outside if path not in known)),
            sources=self._sources(paths),
            indexes=self._with_locks(indexes, lock),
            hashes=(*recipe.hashes, *lock.hashes, *listed.hashes),
            from_tree=TreeSettings(rules=recipe.from_tree.rules.plus(rules)),
        )

    def _origins(self) -> Origins:
        if not self._source.is_own:
            return read_sources(self._project, self._extras, self._python)
        chosen = {*self._extras, *self._groups, *self._project.default_groups}
        return read_origins(self._project, chosen, self._python, self._uv.listings.default_index)

    def _held(self) -> set[str]:
        """Return the packages whose versions the recipe has settled."""
        recipe = self._recipe
        lines = (*recipe.pins, *recipe.requirements, *recipe.constraints, *recipe.preferred)
        built = (source.package for source in recipe.sources)
        return {*map(name_of, filter(is_exact, lines)), *built, self._project.name}

    def _lock(self) -> Lock:
        """Read the commit's lock. A requirements file counts as one if all of it is pinned."""
        project = self._project
        paths = [owner.folder / name for name in _LOCKS for owner in (project, project.workspace)]
        listing = project.folder / "requirements.txt"
        for path in paths:
            if text := self._files.read(path):
                given = Given(path.name, path, text, self._files.read, self._python, self._extras)
                given = replace(given, groups=self._groups, member=project.name)
                # The lock of a project with no dependencies may list nothing.
                if "[[package" not in text and '"_meta"' not in text:
                    return Lock()
                return read_end(given, may_be_empty=True)
        if self._files.read(listing) and not self._is_listed_in(listing):
            lines = [line for line in self._requirements(listing).lines if not line.constraint]
            if lines and all(is_exact(line.text) or not parse(line.text) for line in lines):
                text = self._files.read(listing) or ""
                given = Given(listing.name, listing, text, self._files.read, self._python)
                return read_freeze(given) or Lock()
        return Lock()

    def _is_listed_in(self, listing: Path) -> bool:
        """Say whether this file is the only place that says what the project needs."""
        declared = self._project.dependencies(self._extras)
        return not self._builds and not declared and self._files.exists(listing)

    def _needs(self) -> tuple[list[str], RequirementsFile]:
        """Return what a project that is no package needs, and the file that lists it, if any."""
        listing = self._project.folder / "requirements.txt"
        if self._is_listed_in(listing):
            listed = self._requirements(listing)
            return [line.text for line in listed.lines if not line.constraint], listed
        return [] if self._builds else self._project.dependencies(self._extras), RequirementsFile()

    def _requirements(self, listing: Path) -> RequirementsFile:
        def read(path: Path) -> str:
            if (text := self._files.read(path)) is None:
                raise UsageError(f"{listing.name} names {path.name}, which is not there")
            return text

        return read_requirements(listing, read)

    def _with_locks(self, indexes: Indexes, lock: Lock) -> Indexes:
        """Add the lock's indexes, with the logins that are known for them."""
        known = {address_of(url): url for url in indexes.urls}
        named = lock.indexes.each(lambda url: known.get(address_of(url), url))
        return indexes.plus(named.minus(self._uv.listings.implied(named, indexes)))

    def _sources(self, paths: list[Path]) -> tuple[Source, ...]:
        """Return the recipe's sources, with the commit's other projects that this one needs."""
        source, project = self._source, self._project
        own = replace(source, home=None, builds=self._builds or project.folder in paths)
        if not own.builds:
            own = replace(own, package=own.package or project.name or "project")
        sources = [own if each is source else each for each in self._recipe.sources]
        for path in dict.fromkeys(paths):
            name = self._files.name_of(path)
            built = [each.subdirectory for each in sources if each.commit == self._commit]
            if name is not None and name not in built and name not in self._wheels:
                package = Pyproject.at(self._files, path).name
                member = Source(package, source.repository, self._commit, name)
                sources.append(replace(member, timeout=source.timeout, clean=source.clean))
        return tuple(sources)

    @property
    def _wheels(self) -> dict[str, str]:
        return {name: blob for name, blob in self._files.blobs.items() if name.endswith(".whl")}

    def _vendored(self, paths: list[Path]) -> Iterator[str]:
        """Yield an address for each wheel that the commit holds and needs."""
        for name in filter(None, map(self._files.name_of, paths)):
            if blob := self._wheels.get(name):

                def copy(folder: str, name: str = name) -> Data:
                    with self._mirror.checkout(self._commit) as top:
                        self._uv.backend.copy((top / name).parent, folder, [Path(name).name])
                    return {"label": name}

                entry = self._uv.cache.obtain(f"shared/{blob}", self._leases, copy)
                file = Path(entry.folder, Path(name).name)
                yield f"{name_of(file.name.partition('-')[0])} @ {file.as_uri()}"


def _path_in(line: str, folder: Path) -> Path | None:
    """Return the folder or file that a line of a requirements file names, if it names one."""
    text = line.removeprefix("-e ")
    if parse(text) or not (path := local_path(text)):
        return None
    return Path(os.path.normpath(folder / project_parts(str(path))[0]))
