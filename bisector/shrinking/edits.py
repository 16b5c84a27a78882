"""These edits change several places at once, which pysource-minimize does not do."""

import ast
import builtins
import copy
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

Function = ast.FunctionDef
_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef


def _uses(tree: ast.AST) -> Counter[str]:
    """Count the uses of each name, as a variable or an attribute."""
    return Counter(
        node.id if isinstance(node, ast.Name) else node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Name | ast.Attribute) and not isinstance(node.ctx, ast.Store)
    )


def _bound(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name):
            return [name]
        case ast.alias(name, other):
            return [other or name.partition(".")[0]]
        case ast.MatchMapping(rest=str(name)):
            return [name]
    return [own] if isinstance(own := getattr(node, "name", None), str) else []


def undefined(source: str) -> set[str]:
    """Return the names that are read but never bound.

    An edit that adds one is not worth a trial.
    """
    nodes = list(ast.walk(ast.parse(source)))
    bound = {name for node in nodes for name in _bound(node)} | set(dir(builtins))
    read = {node.id for node in nodes if isinstance(node, ast.Name)}
    return set() if "*" in bound else {name for name in read - bound if name[:2] != "__"}


def _blocks(tree: ast.AST) -> Iterator[list[ast.stmt]]:
    for node in ast.walk(tree):
        for _, value in ast.iter_fields(node):
            if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                yield value


def _text(tree: ast.AST) -> str:
    for block in _blocks(tree):
        block[:] = [each for each in block if not isinstance(each, ast.Pass)] or block[:1]
    return ast.unparse(ast.fix_missing_locations(tree))


def without_unused(source: str, assignments: bool) -> str:
    """Remove docstrings and unused definitions and, with `assignments`, unused assignments."""
    tree = ast.parse(source)

    def is_idle(statement: ast.stmt, used: Counter[str]) -> bool:
        match statement:
            case ast.Expr(ast.Constant()):
                return True
            case ast.Import(names) | ast.ImportFrom(_, names, _):
                bound = [name for alias in names for name in _bound(alias)]
            case ast.Assign([ast.Name(name) | ast.Attribute(_, name)]) if assignments:
                bound = [name]
            case _:
                bound = [statement.name] if isinstance(statement, _DEFINITIONS) else []
        # These are called by something other than the script.
        called = any(name.startswith(("__", "test", "Test", "forward", "*")) for name in bound)
        return bool(bound) and not called and not any(used[name] for name in bound)

    before = None
    while before != (before := _text(tree)):
        used = _uses(tree)
        for block in _blocks(tree):
            block[:] = [ast.Pass() if is_idle(each, used) else each for each in block]
    return before


def slices(source: str, line: int) -> Iterator[str]:
    """Yield scripts of only the statement on this line and those that define its names.

    They are aggressive first guesses.
    """
    tree = ast.parse(re.sub(r"\bself\.(?=\w)", "", source))
    statements = sorted((s for block in _blocks(tree) for s in block), key=lambda s: s.lineno)
    givers: dict[str, list[ast.stmt]] = defaultdict(list)
    for each in statements:
        if isinstance(each, _DEFINITIONS):
            givers[each.name].append(each)
        elif not hasattr(each, "body"):
            for name in {name for node in ast.walk(each) for name in _bound(node)}:
                givers[name].append(each)

    def gather(statement: ast.stmt, seen: set[ast.stmt], first_only: bool) -> Iterator[ast.stmt]:
        seen.add(statement)
        inner = set(ast.walk(statement))
        own = {name for node in inner for name in _bound(node) if hasattr(statement, "body")}
        for name in sorted({node.id for node in inner if isinstance(node, ast.Name)} - own):
            for giver in givers[name][: 1 if first_only else None]:
                if giver not in seen and giver not in inner:
                    yield from gather(giver, seen, first_only)
        yield statement

    for failing in [each for each in statements if each.lineno == line][:1]:
        bare = (
            ast.Expr(failing.value) if isinstance(failing, ast.Return) and failing.value else None
        )
        for first_only in (True, False):
            body = list(gather(bare or failing, set(), first_only))
            body.sort(key=lambda each: not isinstance(each, ast.Import | ast.ImportFrom))
            yield ast.unparse(ast.Module(body, []))


def inlinings(source: str) -> Iterator[str]:
    """Yield scripts that each inline one function, class or variable that is used once."""
    tree = ast.parse(source)
    used, bound = _uses(tree), Counter(name for node in ast.walk(tree) for name in _bound(node))
    for number, node in enumerate(ast.walk(tree)):
        match node:
            case ast.ClassDef(body=body) if any(_is_called(each, used) for each in body):
                continue  # its methods go first
            case ast.FunctionDef(name) | ast.ClassDef(name) if used[name] == 1:
                edit = _inline_call
            case ast.Assign([ast.Name(name)]) if used[name] == bound[name] == 1:
                edit = _inline_variable
            case _:
                continue
        changed = copy.deepcopy(tree)
        if edit(changed, list(ast.walk(changed))[number], name):
            yield _text(changed)


def _is_called(member: ast.stmt, used: Counter[str]) -> bool:
    return isinstance(member, Function) and member.name != "__init__" and used[member.name] > 0


def _replace(tree: ast.AST, old: ast.AST, new: list[ast.stmt] | ast.expr) -> None:
    class Replacer(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> object:
            return new if node is old else self.generic_visit(node)

    Replacer().visit(tree)


def _inline_variable(tree: ast.AST, definition: ast.AST, name: str) -> bool:
    assert isinstance(definition, ast.Assign)
    _replace(tree, definition, [ast.Pass()])
    uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == name]
    for use in uses:
        _replace(tree, use, definition.value)
    return bool(uses)


def _inline_call(tree: ast.AST, definition: ast.AST, name: str) -> bool:
    """Inline a function's body at its call. An object's attributes become variables."""
    assert isinstance(definition, Function | ast.ClassDef)
    _replace(tree, definition, [ast.Pass()])
    calls = (
        (statement, call)
        for statement in ast.walk(tree)
        if isinstance(statement, ast.Expr | ast.Assign | ast.Return | ast.Assert | ast.AugAssign)
        for call in ast.walk(statement)
        if isinstance(call, ast.Call)
        and name in (getattr(call.func, f, None) for f in ("id", "attr"))
    )
    if not (found := next(calls, None)):
        return False
    (statement, call), function = found, definition
    given = [call.func.value, *call.args] if isinstance(call.func, ast.Attribute) else call.args
    if isinstance(function, ast.ClassDef):
        methods = (m for m in function.body if isinstance(m, Function) and m.name == "__init__")
        function = next(methods, None) or ast.parse("def f(self): pass").body[0]  # type: ignore[assignment]
        given = [ast.Name("self"), *call.args]
    assert isinstance(function, Function)
    body, result = _body(function, given, call.keywords)
    _replace(statement, call, result)
    _replace(tree, statement, [*body, statement])
    if isinstance(definition, ast.ClassDef):
        owners = {"self", *(name for node in ast.walk(statement) for name in _bound(node))}
        for node in list(ast.walk(tree)):
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in owners:
                _replace(tree, node, ast.Name(node.attr, node.ctx))
    return True


def _body(
    function: Function, given: list[ast.expr], keywords: list[ast.keyword]
) -> tuple[list[ast.stmt], ast.expr]:
    """Return statements that set the parameters and run the body, and the returned expression."""
    takes = function.args
    names = [each.arg for each in (*takes.posonlyargs, *takes.args)]
    values: dict[str | None, ast.expr | None]
    values = dict(zip(names[::-1], takes.defaults[::-1], strict=False))
    values |= zip((each.arg for each in takes.kwonlyargs), takes.kw_defaults, strict=True)
    values |= zip(names, given, strict=False)
    values |= {keyword.arg: keyword.value for keyword in keywords}
    setting = [
        ast.Assign([ast.Name(name, ast.Store())], value)
        for name, value in values.items()
        if name and value and getattr(value, "id", None) != name
    ]
    body = [each for each in function.body if not isinstance(each, ast.Global | ast.Nonlocal)]
    last = body.pop() if body and isinstance(body[-1], ast.Return) else None
    return [*setting, *body], getattr(last, "value", None) or ast.Constant(None)
