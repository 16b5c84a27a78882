"""Guesses which packages a failing test depends on. A guess only chooses what is tried first."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from bisector.model import Case
from bisector.outcomes import Signature
from bisector.packages.requirement import name_of
from bisector.trials.diagnosis.frames import frames_in, without_test_runner
from bisector.upgrading.bench import Attempt
from bisector.upgrading.regressions import Regression

# The share of the suspicion that goes to each group of packages, if it has any.
_INNERMOST, _ON_STACK, _NAMED, _THEIRS, _HELD_BEFORE, _IMPORTED, _ANY = 12, 4, 8, 1, 12, 1, 0.2


def suspicion(
    regression: Regression, failing: Attempt, moved: Collection[str], held_before: Collection[str]
) -> dict[str, float]:
    """Return a weight for each of the packages that `moved`."""
    environment, signature = failing.environment, regression.signature
    if not environment:
        return {}
    owners = defaultdict(list)
    for package, modules in environment.modules.items():
        for module in modules:
            owners[module].append(package)

    def packages(words: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(package for word in words for package in owners.get(word, ())))

    files = [frame.file for frame in without_test_runner(frames_in(signature.stack))]
    stacked = packages(re.findall(r"-packages/(\w+)", "\n".join(reversed(files))))
    text = f"{signature.title} {_source(failing.cell.case, signature)}"
    named = packages(re.findall(r"\w+", text))
    theirs = [name_of(line) for p in (*stacked, *named) for line in environment.requires.get(p, ())]
    used = [set(r.trial.imported) for r in failing.readings if r.failure(signature)]
    imported = set.intersection(*used) if used else set()
    groups = [
        (_INNERMOST, stacked[:1]),
        (_ON_STACK, stacked),
        (_NAMED, named),
        (_THEIRS, theirs),
        (_HELD_BEFORE, imported.intersection(held_before)),
        (_IMPORTED, imported),
        (_ANY, moved),
    ]
    weights = dict.fromkeys(moved, 0.0)
    for share, group in groups:
        members = set(group).intersection(moved)
        for name in members:
            weights[name] += share / len(members)
    return weights


def _source(case: Case, signature: Signature) -> str:
    """Return the failed test's code, with the imports of its file that it uses."""
    file, _, rest = signature.test.partition("::")
    function = rest.partition("[")[0].rpartition("::")[2]
    for folder in (case.workdir, ""):
        path = Path(case.project or "", folder, file)
        with suppress(OSError, SyntaxError, ValueError, RecursionError):
            if path.suffix == ".py":
                return _with_imports(ast.parse(path.read_bytes()), function)
    return ""


def _with_imports(module: ast.Module, function: str) -> str:
    nodes = list(ast.walk(module))
    own = [n for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
    code = " ".join(ast.unparse(node) for node in own if node.name == function)
    words = set(re.findall(r"\w+", code))
    origins = [
        getattr(node, "module", None) or alias.name
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
        if (alias.asname or alias.name) in words
    ]
    return " ".join([code, *origins])
