"""Reads Poetry's own way to write dependencies, versions and markers."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector.packages.requirement import with_extras

Table = dict[str, Any]
_LIMIT = re.compile(r"(\^|~=?|[<>!=]=?)?\s*(\*|\d[\w.*+!-]*)")


def entries_of(table: Table) -> Iterator[tuple[str, Table]]:
    """Yield each package of a table of dependencies, once for each of its alternatives."""
    for name, given in table.items():
        for entry in given if isinstance(given, list) else [given]:
            if name != "python":
                yield (
                    canonicalize_name(name),
                    entry if isinstance(entry, dict) else {"version": entry},
                )


def declared_dependencies(
    config: Table, chosen: Collection[str]
) -> Iterator[tuple[str, Table, bool]]:
    """Yield each dependency in `[tool.poetry]`, and whether these extras and groups need it."""
    tool = config.get("tool", {}).get("poetry", {})
    extras = tool.get("extras", {}).items()
    asked = {
        canonicalize_name(n) for e, names in extras if canonicalize_name(e) in chosen for n in names
    }
    for name, entry in entries_of(tool.get("dependencies", {})):
        yield name, entry, not entry.get("optional") or name in asked
    groups = {name: group.get("dependencies", {}) for name, group in tool.get("group", {}).items()}
    for group, table in (("dev", tool.get("dev-dependencies", {})), *groups.items()):
        for name, entry in entries_of(table):
            yield name, entry, canonicalize_name(group) in chosen


def main_requirements(config: Table, extras: Collection[str]) -> Iterator[str]:
    """Yield what `[tool.poetry.dependencies]` asks for with these extras, in the standard form."""
    tool = config.get("tool", {}).get("poetry", {})
    main = {"tool": {"poetry": {key: tool.get(key, {}) for key in ("dependencies", "extras")}}}
    for name, entry, is_needed in declared_dependencies(main, extras):
        if is_needed:
            line = with_extras(name, entry.get("extras", ())) + specifier_of(
                entry.get("version", "*")
            )
            yield f"{line}; {marker}" if (marker := marker_of(entry)) else line


def marker_of(entry: Table) -> str:
    """Return the marker that a dependency's `markers`, `platform` and `python` amount to."""
    parts = [entry.get("markers")]
    if platform := entry.get("platform"):
        parts.append(f"sys_platform == '{platform}'")
    alternatives = [
        " and ".join(f"{_python_variable(v)} {sign} '{v}'" for sign, v in limits)
        for limits in _alternatives(entry.get("python", "*"))
    ]
    if all(alternatives):
        parts.append(" or ".join(alternatives))
    return " and ".join(f"({part})" for part in parts if part)


def admits(constraint: str, version: str) -> bool:
    """Say whether a version meets a constraint such as `^1.2 || 3.*`."""
    try:
        return any(
            SpecifierSet(",".join(map("".join, limits))).contains(version, prereleases=True)
            for limits in _alternatives(constraint)
        )
    except (InvalidSpecifier, ValueError):
        return True


def specifier_of(constraint: str) -> str:
    """Return the standard form of a constraint. Of several alternatives, it takes the last."""
    return ",".join(map("".join, _alternatives(constraint)[-1]))


def _python_variable(version: str) -> str:
    return "python_full_version" if version.count(".") > 1 else "python_version"


def _alternatives(constraint: str) -> list[list[tuple[str, str]]]:
    return [
        [limit for sign, version in _LIMIT.findall(part) for limit in _limits(sign, version)]
        for part in re.split(r"\|\|?", constraint)
    ]


def _limits(sign: str, version: str) -> list[tuple[str, str]]:
    if version == "*":
        return []
    if sign not in ("^", "~"):
        return [("==" if sign in ("", "=") else sign, version)]
    release = Version(version.removesuffix(".*")).release
    if sign == "^":
        place = next((at for at, number in enumerate(release) if number), len(release) - 1)
    else:
        place = min(1, len(release) - 1)
    above = ".".join(map(str, [*release[:place], release[place] + 1]))
    return [(">=", version.removesuffix(".*")), ("<", above)]
