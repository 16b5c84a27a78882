"""Reads the files of a commit without checking it out."""

import os
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from bisector.decoding import decoded
from bisector.environments.source.repository import Mirror
from bisector.packages.projects import Files


class CommitFiles(Files):
    """Shows a commit as if it were checked out in `home`. What lies outside is this machine's."""

    def __init__(self, mirror: Mirror, commit: str, home: Path) -> None:
        self._mirror = mirror
        self._commit = commit
        self._home = home
        self._texts: dict[str, str] = {}

    @cached_property
    def blobs(self) -> dict[str, str]:
        """Return the hash of each file by its name. A submodule is listed with none."""
        rows = self._mirror.git("ls-tree", "-r", "-z", self._commit).split("\0")
        parts = (row.partition("\t") for row in rows if row)
        return {name: facts.split()[2] if " blob " in facts else "" for facts, _, name in parts}

    def name_of(self, path: Path) -> str | None:
        """Return a path's name in the commit, or None if it lies outside."""
        name = os.path.relpath(path, self._home)
        return None if name.partition("/")[0] == ".." else "" if name == "." else name

    def read(self, path: Path) -> str | None:
        if (name := self.name_of(path)) is None:
            return super().read(path)
        if not (blob := self.blobs.get(name)):
            return None
        if name not in self._texts:
            content = self._mirror.git("cat-file", "blob", blob).encode("utf-8", "surrogateescape")
            self._texts[name] = decoded(content, name)
        return self._texts[name]

    def exists(self, path: Path) -> bool:
        if (name := self.name_of(path)) is None:
            return super().exists(path)
        return not name or any(
            f"{each}/".startswith(f"{name}/") or (not blob and name.startswith(f"{each}/"))
            for each, blob in self.blobs.items()
        )

    def matching(self, folder: Path, pattern: str) -> list[Path]:
        if self.name_of(folder) is None:
            return super().matching(folder, pattern)
        whole = self.name_of(folder / pattern) or ""
        return [
            self._home / name
            for name in self.blobs
            if fnmatchcase(name, whole) and ("**" in whole or name.count("/") == whole.count("/"))
        ]
