"""Finds the user's own modules that a case imports, so that no other file of a folder is shared."""

import ast
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bisector.model import Case


def local_modules(case: Case, root: Path) -> list[str]:
    """Return the files below `root` that the case's Python files import, directly or not."""
    sources = {file.path: file.content for file in case.files if file.path.endswith(".py")}
    tops = {case.workdir, *map(posixpath.dirname, sources)}
    found, waiting = set[str](), list(sources)
    for name in waiting:
        content = sources.get(name) or (root / name).read_bytes()
        for path in _imported(name, content, tops):
            if path not in found and not path.startswith("..") and (root / path).is_file():
                found.add(path)
                waiting.append(path)
    return sorted(found - sources.keys())


def _imported(name: str, content: bytes, tops: set[str]) -> Iterator[str]:
    """Yield each path that an import in this file may stand for."""
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(content)):
            if isinstance(node, ast.Import):
                modules, starts = [alias.name for alias in node.names], tops
            elif isinstance(node, ast.ImportFrom):
                modules = [f"{node.module or ''}.{alias.name}" for alias in node.names]
                starts = {posixpath.join(name, *[".."] * node.level)} if node.level else tops
            else:
                continue
            for start in starts:
                for module in modules:
                    yield from _paths(start, module.strip(".").split("."))


def _paths(start: str, parts: list[str]) -> Iterator[str]:
    for length in range(1, len(parts) + 1):
        stem = posixpath.normpath(posixpath.join(start, *parts[:length]))
        yield from (f"{stem}.py", f"{stem}/__init__.py")
