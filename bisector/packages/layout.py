"""Learns where a wheel's packages lie in their repository, from the files that both have."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

NATIVE_SOURCE = re.compile(
    r"(?i)\.(?:c|cc|cpp|cxx|h|hh|hpp|hxx|inl|cu|cuh|hip|f|f\d\d|rs|go|s|pyx|pxd|pxi|pyf|cmake)"
    r"(?:\.(?:in|tp|src))?$|(?:^|/)(?:meson\.build|CMakeLists\.txt)$"
)


def roots_of(wheel: Mapping[str, str], tree: Mapping[str, str]) -> dict[str, str]:
    """Return the path in the tree of each of the wheel's top-level packages and modules.

    Both are given as git's hash of each file by its name. Equal content counts most.
    """
    by_ending: dict[str, list[str]] = defaultdict(list)
    for path in (path for path in tree if path.endswith(".py")):
        by_ending[path.rpartition("/")[2]].append(path)
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for name in (name for name in wheel if name.endswith(".py")):
        top, slash, inner = name.partition("/")
        for path in by_ending[name.rpartition("/")[2]]:
            is_same = tree[path] == wheel[name]
            # A folder may have another name in the repository, if the content bears that out.
            if f"/{path}".endswith(f"/{name}") or (
                slash and is_same and path.endswith(f"/{inner}")
            ):
                root = path.removesuffix(slash + inner)
                votes[top][root] += (2 if is_same else 1) + (root.rpartition("/")[2] == top)
    return {top: max(own, key=lambda root: (own[root], -len(root))) for top, own in votes.items()}


def name_in_wheel(path: str, roots: Mapping[str, str]) -> str | None:
    """Return the name that a file of the repository has, or would have, in the wheel."""
    for top, root in roots.items():
        if path == root or path.startswith(f"{root}/"):
            return top + path.removeprefix(root)
    return None


def mismatch(wheel: Mapping[str, str], tree: Mapping[str, str], roots: Mapping[str, str]) -> float:
    """Return the share of the Python files that differ between the wheel and the tree.

    A file that only the wheel has may be generated, and counts for little.
    """
    tracked = {name_in_wheel(path, roots): blob for path, blob in tree.items()}
    names = [name for name in wheel if name.endswith(".py")]
    weights = [
        (1.0 if name in tracked else 0.1, tracked.get(name) != wheel[name]) for name in names
    ]
    if not any(name in tracked for name in names):
        return 1.0
    return sum(weight for weight, differs in weights if differs) / sum(w for w, _ in weights)
