"""Reads the lock of a uv project or script, for what `uv sync --frozen` would install."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

from packaging.specifiers import SpecifierSet

from bisector.model import Indexes
from bisector.packages.ends.entries import Entries, Given
from bisector.packages.ends.lockfiles import start
from bisector.packages.lock import Lock
from bisector.packages.projects import Table, script_metadata
from bisector.packages.settings import index_options, named_index


def read_uv(given: Given, data: Table) -> Lock:
    entries, settings = start(given, data["version"], 1), _settings(given)
    declared = {index["url"].rstrip("/"): index for index in settings.get("index", ())}
    for package in _installed(entries, data, settings.get("default-groups", ["dev"])):
        name, source = package["name"], package["source"]
        if url := source.get("registry"):
            entries.add(name, package["version"])
            index = declared.get(url.rstrip("/"), {})
            is_flat = index.get("format") == "flat"
            url = named_index(index.get("name"), url)
            entries.index(url, name, index.get("explicit"), is_flat)
            if not is_flat:
                entries.indexes = entries.indexes.plus(Indexes(options=index_options(url, index)))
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
        files = filter(None, [*package.get("wheels", ()), package.get("sdist")])
        entries.files(name, [(_place(file), file.get("hash")) for file in files])
    return entries.lock("uv.lock", requires_python=data.get("requires-python"))


def _settings(given: Given) -> Table:
    """Return uv's settings from the script or the project that the lock belongs to."""
    if given.path.name.endswith(".py.lock"):
        config = script_metadata(given.beside(given.path.stem))
    else:
        config = given.pyproject()
    return dict(config.get("tool", {}).get("uv", {}))


def _place(file: Table) -> str:
    return str(file.get("url") or file.get("path") or file.get("filename") or "")


def _choice(package: str, kind: str = "project", name: str = "") -> str:
    """Return the name by which the lock's markers ask if an extra or a group is installed."""
    return f"{kind}-{len(package)}-{package}" + (f"-{name}" if name else "")


def _installed(entries: Entries, data: Table, default_groups: list[str] | str) -> list[Table]:
    """Return the packages that are reached along the dependencies whose markers hold."""
    given, manifest = entries.given, data.get("manifest", {})
    roots = _roots(data, given.member)
    edges = [{**root, "extra": list(given.extras)} for root in roots]
    edges += manifest.get("requirements", ())  # a script's own
    chosen = set(given.extras)
    tables = [("", manifest.get("dependency-groups", {}))]
    tables += [(root["name"], root.get("dev-dependencies", {})) for root in roots]
    for owner, table in tables:
        for name, own in table.items():
            if default_groups == "all" or name in (*default_groups, *given.groups):
                edges += own
                chosen.add(_choice(owner, "group", name))
    chosen.update(_choice(root["name"], "extra", name) for root in roots for name in given.extras)
    while True:
        # An extra may bring others, and markers then choose anew.
        reached = list(_reached(replace(given, extras=chosen), data["package"], list(edges)))
        found = {_choice(p["name"], "extra", e) if e else _choice(p["name"]) for p, e in reached}
        if found <= chosen or not data.get("conflicts"):
            break
        chosen |= found
    for conflict in data.get("conflicts", ()):
        if len(both := list(_chosen_of(conflict, chosen))) > 1:
            cause = f"{' and '.join(both)} are declared to conflict. Give --project one of them."
            raise entries.fault(None, cause)
    return [package for package, extra in reached if not extra]


def _chosen_of(conflict: list[Table], chosen: set[str]) -> Iterator[str]:
    """Yield the names of the extras, groups and projects in a conflict that are installed."""
    for item in conflict:
        kind = next((kind for kind in ("extra", "group") if kind in item), "project")
        if _choice(item["package"], kind, item.get(kind, "")) in chosen:
            yield str(item.get(kind, item["package"]))


def _roots(data: Table, member: str) -> list[Table]:
    """Return the projects that are installed: the one asked for, the top one, or else all."""
    members = data.get("manifest", {}).get("members", ())
    own = [p for p in data["package"] if "." in p["source"].values() or p["name"] in members]
    top = [package for package in own if "." in package["source"].values()]
    return [package for package in own if package["name"] == member] or top or own


def _reached(
    given: Given, packages: list[Table], edges: list[Table]
) -> Iterator[tuple[Table, str]]:
    """Yield each package that the edges lead to, once alone and once with each of its extras."""
    listed: dict[str, list[Table]] = defaultdict(list)
    for package in packages:
        listed[package["name"]].append(package)
    seen: set[tuple[int, str]] = set()
    while edges:
        if not given.applies((edge := edges.pop()).get("marker")):
            continue
        package = _target(given, edge, listed[edge["name"]])
        for extra in ("", *(edge.get("extra") or edge.get("extras") or ())):
            if (id(package), extra) not in seen:
                seen.add((id(package), extra))
                optional = package.get("optional-dependencies", {})
                edges += optional.get(extra, ()) if extra else package.get("dependencies", ())
                yield package, extra


def _target(given: Given, edge: Table, versions: list[Table]) -> Table:
    """Return the version that an edge leads to. One of a script or a group may not say which."""
    fitting = [
        package
        for package in versions
        if all(edge.get(key, package.get(key)) == package.get(key) for key in ("version", "source"))
    ]

    def merit(package: Table) -> tuple[bool, bool]:
        allowed = SpecifierSet(edge.get("specifier", "")).contains(
            package.get("version", "0"), True
        )
        return any(map(given.applies, package.get("resolution-markers", [None]))), allowed

    return max(fitting, key=merit) if len(fitting) > 1 else fitting[0]
