"""Finds the statement that a cured case must still run, given the line at which it failed.

That is mostly the line's own. But a healthy case never runs the `raise` under `if result != 3:`, so
there it is the `if`.
"""

import ast
from collections.abc import Iterator, Sequence
from itertools import pairwise

# A call of one of these only reports a failure or waits, and is none of the case's work.
_ENDINGS = {"exit", "_exit", "quit", "abort", "fail", "kill", "sleep", "pause"}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef)


def deciding_lines(tree: ast.AST, line: int, only_reports: bool = False) -> range | None:
    """Return the lines of the statement that decides whether the case fails at this line.

    `only_reports` says that the line does no work, whatever it looks like. Return None if such a
    line follows from no condition in its own function, so that the caller's line must tell.
    """
    path = list(_enclosing(tree, line))
    scopes = [at for at, node in enumerate(path) if isinstance(node, _SCOPES)]
    if not path or scopes[-1:] == [len(path) - 1]:
        return range(line, line + 1)
    path = path[scopes[-1] :] if scopes else [tree, *path]
    for parent, node in pairwise(path):
        if isinstance(node, ast.ExceptHandler) and isinstance(parent, ast.Try | ast.TryStar):
            return _head(parent.body[0])
    guards = [node for node in path[:-1] if isinstance(node, ast.If | ast.While | ast.Match)]
    guard = guards[-1] if guards and not _is_main_guard(guards[-1]) else None
    if not only_reports and not _is_ending(path[-1], guard):
        return _head(path[-1])
    before = _statement_before(path[-2], path[-1])
    if before and _may_leave(before):
        return _head(before)
    return _head(guard) if guard else None


def _enclosing(node: ast.AST, line: int) -> Iterator[ast.AST]:
    """Yield the statements and handlers around a line, outermost first."""
    children = list(ast.iter_child_nodes(node))
    children += [s for child in children if isinstance(child, ast.match_case) for s in child.body]
    for child in children:
        is_block = isinstance(child, ast.stmt | ast.ExceptHandler)
        if is_block and child.lineno <= line <= child.end_lineno:  # type: ignore[attr-defined]
            yield child
            yield from _enclosing(child, line)
            return


def _head(node: ast.AST) -> range:
    """Return a statement's lines, without the block below it."""
    assert isinstance(node, ast.stmt | ast.ExceptHandler)
    if isinstance(node, ast.Try | ast.TryStar):
        return _head(node.body[0])
    last = node.end_lineno or node.lineno
    if isinstance(node, ast.Match):
        last = node.subject.end_lineno or node.lineno
    elif body := getattr(node, "body", None):
        last = max(node.lineno, body[0].lineno - 1)
    return range(node.lineno, last + 1)


def _is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "__name__" in _names(node.test)


def _is_ending(node: ast.AST, guard: ast.AST | None) -> bool:
    """Say whether the statement runs only because the case has found something wrong."""
    if isinstance(node, ast.Assert):
        return isinstance(node.test, ast.Constant)
    if isinstance(node, ast.Return):
        return isinstance(node.value, ast.Constant)
    call = node.exc if isinstance(node, ast.Raise) else getattr(node, "value", None)
    name = _called(call)
    if isinstance(call, ast.Call) and call.args and name.lower().endswith("exit"):
        # `exit(main())` runs in a healthy case too, unless a condition has looked at its status.
        status = call.args[0]
        is_fixed = isinstance(status, ast.Constant | ast.JoinedStr | ast.BinOp)
        return is_fixed or bool(_names(status) & _names(getattr(guard, "test", None)))
    return isinstance(node, ast.Raise | ast.Pass | ast.Continue) or name in _ENDINGS


def _called(node: ast.AST | None) -> str:
    node = node.value if isinstance(node, ast.Await) else node
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


def _names(node: ast.AST | None) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)} if node else set()


def _statement_before(parent: ast.AST, node: ast.AST) -> ast.AST | None:
    """Return the nearest statement before this one that does more than print or log."""
    for name in ("body", "orelse"):
        block: Sequence[ast.AST] = getattr(parent, name, ())
        if node in block:
            earlier = [each for each in block[: block.index(node)] if not _is_message(each)]
            is_else_of_loop = name == "orelse" and not isinstance(parent, ast.If)
            return earlier[-1] if earlier else parent if is_else_of_loop else None
    return None


def _is_message(node: ast.AST) -> bool:
    called = _called(node.value) if isinstance(node, ast.Expr) else ""
    return called in ("print", "write", "flush", "error", "warning", "critical")


def _may_leave(node: ast.AST) -> bool:
    """Say whether a healthy case may leave at this statement, before what follows it."""
    return any(
        isinstance(each, ast.Return | ast.Break | ast.Continue) or _called(each).endswith("exit")
        for each in ast.walk(node)
        if not isinstance(node, _SCOPES)
    )
