"""Make a shrunk script read its secrets from the environment, so that it holds none."""

import ast
import re

from bisector.hiding.references import REFERENCE, referenced
from bisector.hiding.replace import with_references

_HEADER = re.compile(r"(?:(?:#.*)?\n)*")


def with_lookups(source: str) -> str:
    """Return the script with `os.environ[NAME]` in the place of each secret."""
    header = _HEADER.match(source)
    assert header
    tree, lookups = ast.parse(source), _Lookups()
    lookups.visit(tree)
    if not lookups.names:
        return source
    if not any(ast.unparse(statement) == "import os" for statement in tree.body[:1]):
        futures = [
            number
            for number, statement in enumerate(tree.body, 1)
            if isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
        ]
        tree.body.insert(max(futures, default=0), ast.Import([ast.alias("os")]))
    return f"{header[0]}{ast.unparse(tree)}\n"


def looked_up(source: str) -> list[str]:
    """List the variables that `with_lookups` makes a script read."""
    lookups = _Lookups()
    lookups.visit(ast.parse(source))
    return list(dict.fromkeys(lookups.names))


class _Lookups(ast.NodeTransformer):
    def __init__(self) -> None:
        self.names: list[str] = []

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        value = node.value
        text = value.decode("latin-1") if isinstance(value, bytes) else value
        if not isinstance(text, str) or not referenced(hidden := with_references(text)):
            return node
        parts: list[ast.expr] = []
        for number, part in enumerate(REFERENCE.split(hidden)):
            if number % 2:
                self.names.append(part)
                lookup = f"os.environ[{part!r}]" + (".encode()" if isinstance(value, bytes) else "")
                parts.append(ast.parse(lookup, mode="eval").body)
            elif part:
                parts.append(ast.Constant(part.encode("latin-1") if text is not value else part))
        return _sum(parts)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        """Split an f-string that holds a secret into a sum, which every Python can read."""
        before = len(self.names)
        parts: list[ast.expr] = [self.visit(part) for part in node.values]
        if len(self.names) == before:
            return node
        return _sum([ast.JoinedStr([p]) if isinstance(p, ast.FormattedValue) else p for p in parts])


def _sum(parts: list[ast.expr]) -> ast.expr:
    total = parts[0]
    for part in parts[1:]:
        total = ast.BinOp(total, ast.Add(), part)
    return total
