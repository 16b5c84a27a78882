"""Reads Poetry's lock, for what `poetry install` would install."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector.packages.ends.entries import Given
from bisector.packages.ends.lockfiles import owned, start
from bisector.packages.lock import Lock
from bisector.packages.poetry import (
    admits,
    declared_dependencies,
    entries_of,
    marker_of,
    specifier_of,
)
from bisector.packages.projects import Table, groups_of
from bisector.packages.requirement import name_of, parse
from bisector.packages.settings import with_poetry_credentials
from bisector.packages.versions import as_pep440

_MOST_ROUNDS = 20


def read_poetry(given: Given, data: Table) -> Lock:
    entries, config = start(given, data["metadata"].get("lock-version", 1), 2), given.pyproject()
    sources = config.get("tool", {}).get("poetry", {}).get("source", ())
    explicit = {s["name"].lower() for s in sources if s.get("priority") == "explicit"}
    for package in _installed(given, data, config):
        name, source = package["name"], package.get("source", {})
        if source.get("type") == "git":
            commit = source.get("resolved_reference") or source["reference"]
            entries.repository(name, source["url"], commit, source.get("subdirectory"))
        elif source.get("type") in ("directory", "file"):
            entries.local(name, source["url"])
        elif source.get("type") == "url":
            entries.address(name, source["url"])
        else:
            entries.add(name, package["version"])
            if source:
                label = source.get("reference", "")
                url = with_poetry_credentials(label, source["url"])
                entries.index(url, name, label.lower() in explicit)
        files = package.get("files") or data["metadata"].get("files", {}).get(name, ())
        entries.files(name, [(file.get("file", ""), file.get("hash")) for file in files])
    owned(entries, "pyproject.toml")
    pythons = data["metadata"].get("python-versions", "")
    return entries.lock(
        "poetry.lock", requires_python=None if "|" in pythons else specifier_of(pythons)
    )


def _installed(given: Given, data: Table, config: Table) -> list[Table]:
    declared = config.get("tool", {}).get("poetry", {}).get("group", {})
    left_out = {name for name, group in declared.items() if group.get("optional")}
    left_out.difference_update(given.groups)
    asked = {
        canonicalize_name(re.split(r"[\s\[(]", line)[0])
        for extra, lines in data.get("extras", {}).items()
        if canonicalize_name(extra) in given.extras
        for line in lines
    }

    def is_marked(package: Table) -> bool:
        """Say whether the markers that format 2.1 gives each package ask for this one."""
        markers = package.get("markers")
        groups = [group for group in package["groups"] if group not in left_out]
        own = (markers.get(group) if isinstance(markers, dict) else markers for group in groups)
        unasked = package.get("optional") and not markers and _name(package) not in asked
        return not unasked and any(map(given.applies, own))

    has_markers = any("groups" in package for package in data["package"])
    packages = [p for p in data["package"] if "groups" not in p or is_marked(p)]
    listed: dict[str, list[Table]] = defaultdict(list)
    for package in packages:
        listed[_name(package)].append(package)
    if has_markers and len(listed) == len(packages):
        return packages
    # Otherwise markers and versions stand only on the dependencies that lead to a package.
    roots = list(_roots(given, config, {"dev", *declared} - left_out))
    named = {name for name, _, _ in roots}
    named.update(name for p in packages for name, _ in entries_of(p.get("dependencies", {})))
    edges = [(name, entry) for name, entry, is_needed in roots if is_needed]
    edges += [
        (name, {})
        for name, [package, *_] in listed.items()
        if has_markers or (name not in named and (name in asked or not package.get("optional")))
    ]
    return _reached(given, listed, edges)


def _name(package: Table) -> str:
    return canonicalize_name(package["name"])


def _roots(given: Given, config: Table, groups: set[str]) -> Iterator[tuple[str, Table, bool]]:
    """Yield each dependency that the project declares, and whether it is needed here."""
    chosen = {*given.extras, *map(canonicalize_name, groups), *config.get("dependency-groups", ())}
    for name, entry, is_needed in declared_dependencies(config, chosen):
        yield name, entry, is_needed and given.applies(marker_of(entry))
    standard = {"": config.get("project", {}).get("dependencies", ()), **groups_of(config)}
    for group, lines in standard.items():
        for parsed in filter(None, map(parse, lines)):
            entry = {"version": str(parsed.specifier), "extras": list(parsed.extras)}
            is_needed = (not group or group in chosen) and given.applies(str(parsed.marker or ""))
            yield name_of(parsed.name), entry, is_needed


def _reached(
    given: Given, listed: dict[str, list[Table]], roots: list[tuple[str, Table]]
) -> list[Table]:
    """Follow the dependencies that apply, and take for each package the version that they allow."""
    chosen: dict[str, Table] = {}
    for _ in range(_MOST_ROUNDS):
        demands: dict[str, list[Table]] = defaultdict(list)
        due, seen = list(roots), set[tuple[str, str]]()
        for name, entry in due:
            if name not in listed:
                continue
            demands[name].append(entry)
            package = chosen.get(name) or _best(given, listed[name], demands[name])
            for extra in ("", *map(canonicalize_name, entry.get("extras", ()))):
                if (name, extra) not in seen:
                    seen.add((name, extra))
                    due += _dependencies(replace(given, extras=[extra]), package, extra)
        best = {name: _best(given, listed[name], entries) for name, entries in demands.items()}
        if best == chosen:
            break
        chosen = best
    return list(chosen.values())


def _dependencies(given: Given, package: Table, extra: str) -> Iterator[tuple[str, Table]]:
    extras = package.get("extras", {}).items()
    brought = {name_of(n) for e, lines in extras if canonicalize_name(e) == extra for n in lines}
    for name, entry in entries_of(package.get("dependencies", {})):
        is_asked = not entry.get("optional") or name in brought or "extra" in marker_of(entry)
        if is_asked and given.applies(marker_of(entry)):
            yield name, entry


def _best(given: Given, versions: list[Table], demands: list[Table]) -> Table:
    def merit(package: Table) -> tuple[bool, bool, bool, Version]:
        source = package.get("source", {})
        label = source.get("reference", "pypi").lower()
        return (
            all(admits(each.get("version", "*"), package["version"]) for each in demands),
            all(
                each.get("source", label).lower() == label
                and each.get("url", source.get("url")) == source.get("url")
                for each in demands
            ),
            admits(package.get("python-versions", "*"), given.python),
            as_pep440(package["version"]) or Version("0"),
        )

    return max(versions, key=merit) if len(versions) > 1 else versions[0]
