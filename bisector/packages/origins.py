"""Reads where a project or a script takes its packages from, as uv, Poetry or PDM would."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from packaging.utils import canonicalize_name

from bisector.errors import UsageError
from bisector.model import Indexes, IndexOptions, OwnIndex, Rules
from bisector.packages.placeholders import filled
from bisector.packages.poetry import declared_dependencies, marker_of
from bisector.packages.projects import Pyproject, Table, groups_of
from bisector.packages.requirement import git_address, holds, name_of, parse, with_extras
from bisector.packages.settings import (
    index_options,
    named_index,
    user_settings,
    with_poetry_credentials,
    without_public,
)
from bisector.text import note_credentials


@dataclass(frozen=True)
class Origins:
    indexes: Indexes = field(default_factory=Indexes)
    rules: Rules = field(default_factory=Rules)
    paths: dict[str, Path] = field(default_factory=dict)  # the folders and files that it needs

    def plus(self, later: "Origins") -> "Origins":
        """Join two. Where both say where one package comes from, the earlier counts."""
        taken = {own.package for own in self.indexes.assigned}
        assigned = tuple(own for own in later.indexes.assigned if own.package not in taken)
        indexes = self.indexes.plus(replace(later.indexes, assigned=assigned))
        return Origins(indexes, self.rules.plus(later.rules), later.paths | self.paths)


def read_sources(project: Pyproject, chosen: Collection[str], python: str) -> Origins:
    """Read the source of each package, with these extras and groups and on this Python.

    That is all that counts of a project which is installed into another's environment.
    """
    with _checked(project):
        return _OriginReader(project.workspace, python).read(project, chosen)


def read_origins(
    project: Pyproject, chosen: Collection[str], python: str, public: Callable[[], str]
) -> Origins:
    """Read the sources, and the indexes and rules that hold for the project's whole environment.

    `public` returns the address of the public index.
    """
    with _checked(project):
        indexes = _uv_indexes(project).plus(_uv_indexes(project.workspace))
        indexes = indexes.plus(_poetry_indexes(project)).plus(_pdm_indexes(project))
        settings = project.workspace.tool("uv")
        overrides, constraints, excluded = (
            tuple(
                line for line in settings.get(f"{kind}-dependencies", ()) if isinstance(line, str)
            )
            for kind in ("override", "constraint", "exclude")
        )
    rules = Rules(overrides, constraints, tuple(map(name_of, excluded)))
    return read_sources(project, chosen, python).plus(
        Origins(without_public(indexes, public), rules)
    )


@contextmanager
def _checked(project: Pyproject) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        cause = f"one lacks {error}" if isinstance(error, KeyError) else str(error)
        raise UsageError(
            f"the sources and indexes that are set in {project.folder} are not valid: {cause}. "
            "Correct them."
        ) from error


def _location(project: Pyproject, text: str) -> str:
    note_credentials("", text)
    return text if "://" in text else os.path.normpath(project.folder / text)


class _OriginReader:
    def __init__(self, root: Pyproject, python: str) -> None:
        self._root = root
        self._python = python
        self._assigned: dict[str, OwnIndex] = {}
        self._addresses: dict[str, str] = {}
        self._paths: dict[str, Path] = {}
        self._extras: dict[str, set[str]] = {}
        self._seen: set[tuple[Path, frozenset[str]]] = set()

    def read(self, project: Pyproject, chosen: Collection[str]) -> Origins:
        self._visit(project, frozenset(chosen), top=True)
        self._paths.pop(project.name, None)
        addresses = tuple(
            f"{with_extras(name, self._extras.get(name, ()))} @ {url}"
            for name, url in self._addresses.items()
            if name != project.name
        )
        return Origins(
            Indexes(assigned=tuple(self._assigned.values())), Rules(addresses), self._paths
        )

    def _visit(self, project: Pyproject, chosen: frozenset[str], top: bool = False) -> None:
        """Note the project's sources, and those of each project that it takes from a folder."""
        if (project.folder, chosen) in self._seen:
            return
        self._seen.add((project.folder, chosen))
        needed: dict[str, set[str]] = {}
        for parsed in filter(None, map(parse, project.dependencies(chosen))):
            if self._holds(parsed.marker):
                extras = needed.setdefault(name_of(parsed.name), set())
                extras.update(map(canonicalize_name, parsed.extras))
        sources = list(self._uv_sources(project, project.with_implied(chosen), top))
        for name, entry, is_needed in declared_dependencies(project.config, chosen):
            if self._holds(marker_of(entry)):
                sources.append((name, entry, project))
                if is_needed:
                    needed.setdefault(name, set()).update(entry.get("extras", ()))
        for name, extras in needed.items():
            self._extras.setdefault(name, set()).update(extras)
        for name, source, owner in sources:
            if not (path := self._note(name, source, owner, project)):
                continue
            # An address is what keeps a namesake out, if the package is asked for in another way.
            self._addresses.setdefault(name, path.as_uri())
            is_sdist = path.name.endswith((".tar.gz", ".zip"))
            if name in needed and not is_sdist and project.files.exists(path):
                self._paths.setdefault(name, path)
                self._visit(Pyproject.at(project.files, path), frozenset(needed[name]))

    def _holds(self, marker: object) -> bool:
        return not marker or holds(str(marker), self._python)

    def _uv_sources(
        self, project: Pyproject, chosen: set[str], top: bool
    ) -> Iterator[tuple[str, Table, Pyproject]]:
        """Yield each source that applies, with the project that states it."""
        stated = {
            canonicalize_name(name): (entries if isinstance(entries, list) else [entries], owner)
            for owner in (project.workspace, project)
            for name, entries in owner.tool("uv").get("sources", {}).items()
        }
        active = {*chosen, *project.default_groups} if top else chosen
        lines = project.dependencies(groups_of(project.config))
        lines += project.config.get("build-system", {}).get("requires", ())
        for key in ("constraint-dependencies", "override-dependencies"):
            lines += [line for line in self._root.tool("uv").get(key, ()) if isinstance(line, str)]
        # uv ignores the source of a package that the project does not name itself.
        named = {name_of(p.name) for p in filter(None, map(parse, lines)) if self._holds(p.marker)}
        is_open = "dependencies" in project.config.get("project", {}).get("dynamic", ())
        for name, (entries, owner) in stated.items():
            for entry in entries if name in named or is_open or not project.name else ():
                scope = entry.get("extra") or entry.get("group")
                if self._holds(entry.get("marker")) and (
                    not scope or canonicalize_name(scope) in active
                ):
                    yield name, entry, owner
                    break

    def _note(self, name: str, source: Table, owner: Pyproject, user: Pyproject) -> Path | None:
        """Note a package's index or address, or else return its path."""
        below = source.get("subdirectory")
        if label := source.get("index"):
            self._assigned.setdefault(name, _uv_index(name, label, user))
        elif label := source.get("source"):
            if url := _poetry_index(label, owner):
                self._assigned.setdefault(name, OwnIndex(name, url))
        elif url := source.get("git"):
            note_credentials("", url)
            ref = source.get("rev") or source.get("tag") or source.get("branch")
            commit = self._locked_commit(name, url, ref)
            self._addresses.setdefault(name, git_address(url, commit or ref, below))
        elif url := source.get("url"):
            note_credentials("", url)
            self._addresses.setdefault(name, f"{url}#subdirectory={below}" if below else url)
        elif source.get("workspace"):
            if name not in user.workspace.members:
                raise ValueError(f"{name} is no member of the workspace")
            return user.workspace.members[name]
        elif path := source.get("path") or source.get("file"):
            return Path(os.path.normpath(owner.folder / path))
        return None

    def _locked_commit(self, name: str, url: str, ref: str | None) -> str | None:
        """Return the commit at which the project's lock holds a branch or a tag, if it does."""
        files, folder = self._root.files, self._root.folder
        with suppress(UsageError):
            for file in ("uv.lock", "poetry.lock"):
                for package in files.toml(folder / file).get("package", ()):
                    source = package.get("source", {})
                    parts = urlsplit(source.get("git") or source.get("url") or "")
                    refs = [each for values in parse_qs(parts.query).values() for each in values]
                    same = parts.path.removesuffix(".git") == urlsplit(url).path.removesuffix(
                        ".git"
                    )
                    asked = not ref or ref in (*refs, source.get("reference"))
                    if name_of(package["name"]) == name and same and asked:
                        return source.get("resolved_reference") or parts.fragment or None
        return None


def _uv_index(package: str, label: str, project: Pyproject) -> OwnIndex:
    for owner in (project, project.workspace):
        for index in owner.tool("uv").get("index", ()):
            if index.get("name") == label:
                url = named_index(label, _location(owner, index["url"]))
                return OwnIndex(package, url, index.get("format") == "flat")
    if url := named_index(label, ""):
        return OwnIndex(package, url)
    raise ValueError(f"{package} names the index '{label}', which no [[tool.uv.index]] defines")


def _uv_indexes(project: Pyproject) -> Indexes:
    """Return the indexes that any package may come from."""
    own = project.files.toml(project.folder / "uv.toml") if project.name else {}
    settings = project.tool("uv") | own
    default = settings.get("index-url") and _location(project, settings["index-url"])
    links = [_location(project, link) for link in settings.get("find-links", ())]
    extras, options = [], list[IndexOptions]()
    for index in settings.get("index", ()):
        if index.get("explicit"):
            continue
        url = named_index(index.get("name"), _location(project, index["url"]))
        options += index_options(url, index)
        if index.get("default"):
            default = url
        else:
            extras.append(url)
    extras += [_location(project, url) for url in settings.get("extra-index-url", ())]
    merged = extras if settings.get("index-strategy", "").startswith("unsafe") else []
    # uv's variables come before a project's settings.
    if os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        default = None
    if settings.get("no-index"):
        return Indexes(find_links=tuple(links), no_index=True)
    named = Indexes(default or None, tuple(extras), tuple(links), tuple(merged))
    return _beside_users(replace(named, options=tuple(options)))


def _poetry_index(label: str, project: Pyproject) -> str | None:
    """Return the address of a source. The public index has none."""
    for source in project.tool("poetry").get("source", ()):
        if source["name"].lower() == label.lower() and "url" in source:
            return with_poetry_credentials(source["name"], _location(project, source["url"]))
    if label.lower() != "pypi":
        raise ValueError(f"no [[tool.poetry.source]] defines '{label}'")
    return None


def _poetry_indexes(project: Pyproject) -> Indexes:
    """Return the sources that are not explicit. A primary one takes the public index's place."""
    primary, others, has_public = [], [], False
    for source in project.tool("poetry").get("source", ()):
        priority = source.get("priority") or ("secondary" if source.get("secondary") else "primary")
        if not (url := _poetry_index(source["name"], project)):
            has_public = True
        elif priority in ("primary", "default"):
            primary.append(url)
        elif priority != "explicit":
            others.append(url)
    default = primary.pop() if primary and not has_public else None
    extras = (*primary, *others)
    return _beside_users(Indexes(default, extras, merged=extras))


def _pdm_indexes(project: Pyproject) -> Indexes:
    """Return PDM's sources. One that lists its packages is the only one for those that it needs."""
    indexes = Indexes()
    needed = sorted(set(map(name_of, project.dependencies(groups_of(project.config)))))
    for source in project.tool("pdm").get("source", ()):
        if not source.get("url"):
            continue  # its address is in the user's own settings
        variables = {**os.environ, "PROJECT_ROOT": str(project.folder).lstrip("/")}
        url = _location(project, filled(source["url"], variables))
        is_flat = source.get("type") == "find_links"
        patterns = [pattern.lower() for pattern in source.get("include_packages", ())]
        own = [name for name in needed if any(fnmatchcase(name, each) for each in patterns)]
        indexes = indexes.plus(Indexes(assigned=tuple(OwnIndex(n, url, is_flat) for n in own)))
        if is_flat:
            indexes = indexes.plus(Indexes(find_links=(url,)))
        elif source.get("name") == "pypi":
            indexes = indexes.plus(Indexes(url))
        elif "*" not in source.get("exclude_packages", ()):
            indexes = indexes.plus(Indexes(extra_index_urls=(url,), merged=(url,)))
    return _beside_users(indexes)


def _beside_users(indexes: Indexes) -> Indexes:
    """Keep the user's other indexes, which naming a default index would otherwise drop."""
    return (
        replace(user_settings().indexes, index_url=None, no_index=False).plus(indexes)
        if indexes.index_url
        else indexes
    )
