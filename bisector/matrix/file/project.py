"""Describes a working tree that a case runs in, and what it needs installed."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bisector.errors import UsageError
from bisector.packages.requirement import name_of

_MARKS = "pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile"
_TEST_GROUPS = "test", "tests", "testing"


@dataclass(frozen=True)
class Project:
    root: Path
    extras: str = ""  # such as "[cpu]"
    builds: bool = False  # it is a package; otherwise its code runs from the tree
    requirements: tuple[str, ...] = ()  # if it does not build
    test_requirements: tuple[str, ...] = ()
    requires_python: str | None = None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {error}. Correct the file.") from error


def groups_of(config: dict[str, Any]) -> dict[str, list[str]]:
    """Return a pyproject's extras and dependency groups, with included groups expanded."""
    declared = dict(config.get("project", {}).get("optional-dependencies", {}))
    declared |= {"dev": config.get("tool", {}).get("uv", {}).get("dev-dependencies", [])}
    declared |= config.get("dependency-groups", {})

    def lines(name: str, above: tuple[str, ...]) -> list[str]:
        own = [] if name in above else declared.get(name, [])
        included = [item.get("include-group", "") for item in own if isinstance(item, dict)]
        below = [line for group in included for line in lines(group, (*above, name))]
        return [*(item for item in own if isinstance(item, str)), *below]

    return {name: lines(name, ()) for name in declared}


def read_project(root: Path, extras: str) -> Project | None:
    """Read the project in a folder. Return None if the folder is not a project."""
    if not any((root / mark).is_file() for mark in _MARKS):
        return None
    config = read_toml(root / "pyproject.toml")
    own, groups = config.get("project", {}), groups_of(config)
    packaged = (
        "build-system" in config
        or (root / "setup.py").is_file()
        or (own and (root / "src").is_dir())
    )
    tool = config.get("tool", {})
    unpackaged = (
        tool.get("uv", {}).get("package") is False
        or tool.get("poetry", {}).get("package-mode") is False
    )
    builds = bool(packaged) and not unpackaged
    requirements = [] if builds else [*own.get("dependencies", ())]
    for extra in [] if builds else filter(None, extras.strip("[]").split(",")):
        requirements += groups.get(extra.strip(), [])
    if not builds and not requirements and (root / "requirements.txt").is_file():
        requirements = [f"-r {root / 'requirements.txt'}"]
    tests = [line for name in _TEST_GROUPS for line in groups.get(name, ())]
    # A group may name the project itself, to bring in its extras.
    itself = name_of(str(own.get("name", "")))
    tests = [line for line in tests if name_of(line) != itself]
    return Project(
        root, extras, builds, tuple(requirements), tuple(tests), own.get("requires-python")
    )
