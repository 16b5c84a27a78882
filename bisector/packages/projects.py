"""Reads what a project declares: its dependencies, extras and groups, and its workspace."""

import os
import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from bisector.errors import UsageError
from bisector.packages.poetry import main_requirements
from bisector.packages.requirement import name_of, parse

Table = dict[str, Any]
TEST_GROUPS = "test", "tests", "testing"
_PEP_723 = re.compile(r"(?m)^# /// script[ \t]*\n((?:#(?: .*)?\n)*?)# ///[ \t]*$")


class Files:
    """Reads this machine's files. A subclass reads those of a commit."""

    def read(self, path: Path) -> str | None:
        try:
            return path.read_text("utf-8-sig", "replace") if path.is_file() else None
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}. Check the file.") from error

    def exists(self, path: Path) -> bool:
        return os.path.exists(path)

    def matching(self, folder: Path, pattern: str) -> list[Path]:
        return sorted(folder.glob(pattern))

    def toml(self, path: Path) -> Table:
        try:
            return tomllib.loads(self.read(path) or "")
        except ValueError as error:
            raise UsageError(f"{path}: {error}. Correct the file.") from error


def extras_in(text: str) -> frozenset[str]:
    """Return the names in a text such as `[cpu, docs]`."""
    names = map(str.strip, text.strip("[]").split(","))
    return frozenset(canonicalize_name(name) for name in names if name)


def script_metadata(source: str) -> Table:
    """Return a script's PEP 723 block. Raise `ValueError` if it is not TOML."""
    block = _PEP_723.search(source.replace("\r\n", "\n"))
    return tomllib.loads("\n".join(line[2:] for line in block[1].splitlines())) if block else {}


def groups_of(config: Table) -> dict[str, list[str]]:
    """Return a pyproject's extras and dependency groups, with included groups expanded."""
    declared = dict(config.get("project", {}).get("optional-dependencies", {}))
    declared |= {"dev": config.get("tool", {}).get("uv", {}).get("dev-dependencies", [])}
    declared |= config.get("dependency-groups", {})

    def lines(name: str, above: tuple[str, ...]) -> list[str]:
        own = [] if name in above else declared.get(name, [])
        included = [item.get("include-group", "") for item in own if isinstance(item, dict)]
        below = [line for group in included for line in lines(group, (*above, name))]
        return [*(item for item in own if isinstance(item, str)), *below]

    return {canonicalize_name(name): lines(name, ()) for name in declared}


@dataclass(frozen=True)
class Pyproject:
    """Holds a project's `pyproject.toml`, or a script's metadata in the same form."""

    files: Files
    folder: Path
    config: Table

    @staticmethod
    def at(files: Files, folder: Path) -> "Pyproject":
        return Pyproject(files, folder, files.toml(folder / "pyproject.toml"))

    @staticmethod
    def of_script(folder: Path, metadata: Table) -> "Pyproject":
        project = {"dependencies": metadata.get("dependencies", [])}
        return Pyproject(Files(), folder, {"project": project, "tool": metadata.get("tool", {})})

    def tool(self, name: str) -> Table:
        return dict(self.config.get("tool", {}).get(name, {}))

    @property
    def name(self) -> str:
        own = self.config.get("project", {}).get("name") or self.tool("poetry").get("name")
        return name_of(str(own or ""))

    @property
    def builds(self) -> bool:
        """Say whether it is a package. If not, its code runs from the tree."""
        packaged = (
            "build-system" in self.config
            or self.files.exists(self.folder / "setup.py")
            or ("project" in self.config and self.files.exists(self.folder / "src"))
        )
        denied = self.tool("uv").get("package"), self.tool("poetry").get("package-mode")
        return packaged and False not in denied

    @property
    def default_groups(self) -> list[str]:
        """List the dependency groups that `uv sync` installs."""
        named = self.tool("uv").get("default-groups", ["dev"])
        return list(self.config.get("dependency-groups", ()) if named == "all" else named)

    def with_implied(self, chosen: Collection[str]) -> set[str]:
        """Return these extras and groups, and the extras that they bring by naming the project."""
        groups, due = groups_of(self.config), list(chosen)
        for group in due:
            for parsed in filter(None, map(parse, groups.get(group, ()))):
                if name_of(parsed.name) == self.name:
                    due += set(map(canonicalize_name, parsed.extras)).difference(due)
        return set(due)

    def dependencies(self, chosen: Collection[str]) -> list[str]:
        """List what the project needs with these extras and groups."""
        groups = groups_of(self.config)
        lines = list(map(str, self.config.get("project", {}).get("dependencies", ())))
        if not lines:
            lines = list(main_requirements(self.config, chosen))
        lines += [
            line for name in sorted(self.with_implied(chosen)) for line in groups.get(name, ())
        ]
        return [line for line in lines if name_of(line) != self.name]

    @cached_property
    def workspace(self) -> "Pyproject":
        """Return the root of the uv workspace that has this project, or else the project itself."""
        if "workspace" in self.tool("uv") or not self.name:
            return self
        for parent in self.folder.parents:
            if self.files.exists(parent / "pyproject.toml"):
                root = Pyproject.at(self.files, parent)
                return root if self.folder in root._member_folders else self
        return self

    @cached_property
    def members(self) -> dict[str, Path]:
        """Return the folder of each project in the workspace that this one is the root of."""
        folders = [self.folder, *self._member_folders]
        return {Pyproject.at(self.files, folder).name: folder for folder in folders}

    @property
    def _member_folders(self) -> list[Path]:
        listed = self.tool("uv").get("workspace", {})
        patterns = {os.path.normpath(pattern) for pattern in listed.get("members", ())} - {"."}
        excluded = [os.path.normpath(self.folder / each) for each in listed.get("exclude", ())]
        return [
            file.parent
            for pattern in sorted(patterns)
            for file in self.files.matching(self.folder, f"{pattern}/pyproject.toml")
            if not any(fnmatchcase(str(file.parent), each) for each in excluded)
        ]
