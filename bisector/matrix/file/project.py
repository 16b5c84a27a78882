"""Describes a working tree that a case runs in, and what it needs installed."""

from dataclasses import dataclass
from pathlib import Path

from bisector.packages.projects import TEST_GROUPS, Files, Pyproject, extras_in, groups_of
from bisector.packages.requirement import name_of

_MARKS = "pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile"


@dataclass(frozen=True)
class Project:
    root: Path
    extras: str = ""  # such as "[cpu]"
    builds: bool = False  # it is a package; otherwise its code runs from the tree
    requirements: tuple[str, ...] = ()  # if it does not build
    test_requirements: tuple[str, ...] = ()
    requires_python: str | None = None
    declared: Pyproject | None = None  # whose sources and indexes apply


def read_project(root: Path, extras: str) -> Project | None:
    """Read the project in a folder. Return None if the folder is not a project."""
    if not any((root / mark).is_file() for mark in _MARKS):
        return None
    declared = Pyproject.at(Files(), root)
    requirements = [] if declared.builds else declared.dependencies(extras_in(extras))
    if not declared.builds and not requirements and (root / "requirements.txt").is_file():
        requirements = [f"-r {root / 'requirements.txt'}"]
    groups = groups_of(declared.config)
    tests = [line for name in TEST_GROUPS for line in groups.get(name, ())]
    # A group may name the project itself, to bring in its extras.
    tests = [line for line in tests if name_of(line) != declared.name]
    pythons = declared.config.get("project", {}).get("requires-python")
    return Project(
        root, extras, declared.builds, tuple(requirements), tuple(tests), pythons, declared
    )
