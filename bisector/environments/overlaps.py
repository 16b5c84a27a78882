"""Finds the packages that write the same files, as two builds of OpenCV do."""

from collections.abc import Sequence
from pathlib import Path

from bisector.environments.uv import Uv, broken, check_infrastructure
from bisector.packages.requirement import name_of


def find_overlaps(
    uv: Uv, python: str, site: str, last: Sequence[str]
) -> tuple[tuple[str, ...], ...]:
    """Return each group of such packages in the order in which it is to be installed.

    That is by name, except that those of `last` follow the others in its order.
    """
    program = Path(__file__).with_name("overlap_program.py").read_text()
    done = uv.backend.run([python, "-I", "-S", "-c", program, site])
    check_infrastructure(done, uv.backend.root)
    if not done.ok:
        raise broken("listing the installed files", done)
    groups: list[set[str]] = []
    for line in done.stdout.splitlines():
        names = set(map(name_of, line.split()))
        joined = names.union(*(group for group in groups if group & names))
        groups = [*(group for group in groups if not group & names), joined]
    ordered = [
        (*sorted(group.difference(last)), *(name for name in last if name in group))
        for group in groups
    ]
    return tuple(sorted(ordered))
