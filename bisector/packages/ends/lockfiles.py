"""Reads the locks of uv, pip, Poetry, PDM and Pipenv, as each tool would install by default."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs, urlsplit

from packaging.utils import canonicalize_name

from bisector.packages.compatibility import allows
from bisector.packages.ends.entries import Entries, Given
from bisector.packages.lock import Lock
from bisector.packages.settings import with_credentials

Table = dict[str, Any]


def _start(given: Given, version: object, newest: int) -> Entries:
    entries = Entries(given)
    if int(str(version).partition(".")[0]) > newest:
        raise entries.fault(
            None,
            f"its format, {version}, is newer than this bisector reads ({newest}). Upgrade "
            "bisector, or export the lock as requirements.",
        )
    named = re.match(r"\s*(?:cpython[@-])?(3\.\d+(?:\.\d+)?)\b", given.beside(".python-version"))
    entries.python = named[1] if named else None
    return entries


def _owned(entries: Entries, *marks: str) -> None:
    """Take the lock's folder as its project if one of these files is there.

    This is for a lock that does not list its own project.
    """
    if any((entries.given.folder / mark).is_file() for mark in marks):
        entries.project = entries.given.folder


def read_uv(given: Given, data: Table) -> Lock:
    entries, settings = _start(given, data["version"], 1), given.pyproject().get("tool", {})
    named = {i["url"].rstrip("/"): i.get("name") for i in settings.get("uv", {}).get("index", ())}
    for package in _reached(given, data, settings.get("uv", {}).get("default-groups", ["dev"])):
        name, source = package["name"], package["source"]
        if url := source.get("registry"):
            entries.add(name, package["version"])
            label = named.get(url.rstrip("/"))
            entries.index(with_credentials(f"{label}={url}") if label else url)
        elif "git" in source:
            parts = urlsplit(source["git"])
            below = parse_qs(parts.query).get("subdirectory", [None])[0]
            entries.repository(
                name, source["git"].partition("#")[0].partition("?")[0], parts.fragment, below
            )
        elif "url" in source:
            below = source.get("subdirectory")
            fragment = f"#subdirectory={below}" if below else ""
            entries.address(name, source["url"] + fragment)
        elif source.get("virtual", ".") == ".":
            entries.local(name, next(iter(source.values())))
    return entries.lock("uv.lock", requires_python=data.get("requires-python"))


def _reached(given: Given, data: Table, groups: list[str] | str) -> Iterator[Table]:
    """Yield the packages that the project reaches along the dependencies whose markers hold."""
    listed: dict[str, list[Table]] = defaultdict(list)
    for package in data["package"]:
        listed[package["name"]].append(package)
    manifest = data.get("manifest", {})
    roots = [p for p in data["package"] if "." in p["source"].values()]
    roots = roots or [listed[name][0] for name in manifest["members"]]
    edges = [{**root, "extra": list(given.extras)} for root in roots]
    for table in (
        manifest.get("dependency-groups", {}),
        *(r.get("dev-dependencies", {}) for r in roots),
    ):
        edges += [
            e for name, own in table.items() if groups == "all" or name in groups for e in own
        ]
    seen: set[tuple[int, str]] = set()
    while edges:
        if not given.applies((edge := edges.pop()).get("marker")):
            continue
        fitting = [
            p
            for p in listed[edge["name"]]
            if all(edge.get(key, p.get(key)) == p.get(key) for key in ("version", "source"))
        ]
        forks = (p for p in fitting if any(map(given.applies, p.get("resolution-markers", ()))))
        package = next(forks, fitting[0]) if len(fitting) > 1 else fitting[0]
        for extra in {"", *edge.get("extra", edge.get("extras", ()))}:
            if (id(package), extra) not in seen:
                seen.add((id(package), extra))
                optional = package.get("optional-dependencies", {})
                edges += optional.get(extra, ()) if extra else package.get("dependencies", ())
                if not extra:
                    yield package


def read_pylock(given: Given, data: Table) -> Lock:
    entries = _start(given, data["lock-version"], 1)
    for package in data["packages"]:
        name = package["name"]
        if not given.applies(package.get("marker"), data.get("default-groups", ())):
            continue
        if vcs := package.get("vcs"):
            url = vcs.get("url") or (given.folder / vcs["path"]).as_uri()
            entries.repository(name, url, vcs["commit-id"], vcs.get("subdirectory"))
        elif "path" in (place := package.get("directory") or package.get("archive") or {}):
            entries.local(name, place["path"])
        elif place:
            entries.address(name, place["url"])
        else:
            entries.add(name, package["version"])
            if index := package.get("index"):
                entries.index(index)
    if not entries.project:
        _owned(entries, "pyproject.toml")
    return entries.lock("pylock.toml", requires_python=data.get("requires-python"))


def read_poetry(given: Given, data: Table) -> Lock:
    entries = _start(given, data["metadata"].get("lock-version", 1), 2)
    config = given.pyproject()
    declared = config.get("tool", {}).get("poetry", {}).get("group", {})
    left_out = {name for name, group in declared.items() if group.get("optional")}
    chosen = {
        canonicalize_name(re.split(r"[\s\[(]", line)[0])
        for extra in given.extras
        for line in data.get("extras", {}).get(extra, ())
    }
    unwanted = _only_elsewhere(given, data["package"], config)
    for package in data["package"]:
        name, source = package["name"], package.get("source", {})
        markers = package.get("markers")
        groups = [group for group in package.get("groups", ["main"]) if group not in left_out]
        own = (markers.get(group) if isinstance(markers, dict) else markers for group in groups)
        unasked = package.get("optional") and not markers and canonicalize_name(name) not in chosen
        if unasked or not any(map(given.applies, own)) or id(package) in unwanted:
            continue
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
                entries.index(source["url"])
    _owned(entries, "pyproject.toml")
    return entries.lock("poetry.lock", requires_python=data["metadata"].get("python-versions"))


def _only_elsewhere(given: Given, packages: list[Table], config: Table) -> set[int]:
    """Return the `id` of each package that only other platforms or Pythons need.

    Before format 2.1, markers stand only on the dependencies that lead to a package.
    """
    if any("groups" in package for package in packages):
        return set()
    tool = config.get("tool", {}).get("poetry", {})
    tables = [tool.get("dependencies", {}), tool.get("dev-dependencies", {})]
    tables += [group.get("dependencies", {}) for group in tool.get("group", {}).values()]
    minor = int(given.python.split(".")[1])

    def needs(table: Table) -> Iterator[str]:
        for name, specs in table.items():
            each = [
                s if isinstance(s, dict) else {}
                for s in (specs if isinstance(specs, list) else [specs])
            ]
            if any(given.applies(s.get("markers")) for s in each):
                yield canonicalize_name(name)

    listed: dict[str, Table] = {}
    for package in sorted(packages, key=lambda p: allows(p.get("python-versions"), minor)):
        listed[canonicalize_name(package["name"])] = package
    led_to = {canonicalize_name(name) for p in packages for name in p.get("dependencies", ())}
    due, reached = [*(listed.keys() - led_to), *(n for t in tables for n in needs(t))], set[int]()
    while due:
        if (found := listed.get(due.pop())) and id(found) not in reached:
            reached.add(id(found))
            due += needs(found.get("dependencies", {}))
    return set(map(id, packages)) - reached


def read_pdm(given: Given, data: Table) -> Lock:
    entries, config = _start(given, data["metadata"]["lock_version"], 4), given.pyproject()
    extras = config.get("project", {}).get("optional-dependencies", {})
    left_out = {name for name in extras if canonicalize_name(name) not in given.extras}
    for package in data["package"]:
        name = package["name"]
        if set(package.get("groups", [""])) <= left_out or not given.applies(package.get("marker")):
            continue
        if "git" in package:
            entries.repository(
                name, package["git"], package["revision"], package.get("subdirectory")
            )
        elif path := package.get("path") or package.get("url", "").partition("${PROJECT_ROOT}/")[2]:
            entries.local(name, path)
        elif "url" in package:
            entries.address(name, package["url"])
        else:
            entries.add(name, package["version"])
    for source in config.get("tool", {}).get("pdm", {}).get("source", ()):
        with suppress(KeyError):  # its address is in the user's own settings
            entries.index(source["url"])
    _owned(entries, "pyproject.toml")
    targets = data["metadata"].get("targets", [{}])
    requires_python = None if len(targets) > 1 else targets[0].get("requires_python")
    return entries.lock("pdm.lock", requires_python=requires_python)


def read_pipfile(given: Given, data: Table) -> Lock:
    entries, asked = _start(given, data["_meta"]["pipfile-spec"], 6), data["_meta"]["requires"]
    for name, package in {**data.get("develop", {}), **data["default"]}.items():
        if not given.applies(package.get("markers")):
            continue
        if "git" in package:
            entries.repository(name, package["git"], package["ref"], package.get("subdirectory"))
        elif "://" in (place := package.get("file") or package.get("path") or ""):
            entries.address(name, place)
        elif place:
            entries.local(name, place)
        else:
            entries.add(name, package["version"].lstrip("="))
    for source in data["_meta"].get("sources", ()):
        entries.index(source["url"])
    if python := asked.get("python_full_version") or asked.get("python_version"):
        entries.add("python", python)
    _owned(entries, "Pipfile")
    return entries.lock("Pipfile.lock")
