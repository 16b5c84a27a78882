"""Tries both orders of installing, where two wheels write the same files."""

from collections.abc import Callable
from dataclasses import replace

from bisector.bisection.bisector import Bisector
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.search.step import Status
from bisector.bisection.subject import AdaptedSubject
from bisector.model import Cell

_OPPOSITES = {Status.ALWAYS_BAD, Status.NOT_REPRODUCED}


def in_either_order(bisector: Bisector, search: Callable[[], Conclusion]) -> Conclusion:
    """Return the search's conclusion or, if it has no answer, that of the opposite order.

    A list of versions does not say which of two such wheels was installed last.
    """
    subject, first = bisector.subject, search()
    groups = _overlapping(bisector)
    if not groups:
        return first
    if first.lead.located or bisector.loop.is_spent:
        return first.noting(*map(_order, groups))
    opposite = [group[::-1] for group in groups]
    last = tuple(dict.fromkeys(name for group in opposite for name in group))
    bisector.listener.note(f"Trying the other order of installing: {', then '.join(last)}.")

    def adapt(cell: Cell) -> Cell:
        return replace(cell, recipe=replace(cell.recipe, installed_last=last))

    bisector.change_subject(AdaptedSubject(subject, adapt))
    second = search().noting(*map(_order, opposite))
    if second.lead.located:
        return second.noting("In the other order, the search found no cause.")
    if {first.lead.status, second.lead.status} != _OPPOSITES:
        return second.noting("The other order gave no answer either.")
    here = "passes" if second.lead.status is Status.NOT_REPRODUCED else "fails"
    why = (
        f"The order of installing decides, and not a version: each end {here} in this order, and "
        "not in the other. Keep only one of those packages."
    )
    return replace(second, boundary=second.lead.withdrawn(why), explanation=None)


def _overlapping(bisector: Bisector) -> list[tuple[str, ...]]:
    """Return the groups of packages that share files which a trial may have used."""
    groups: dict[tuple[str, ...], None] = {}
    for record in bisector.log.records.values():
        used = {name for trial in record.trials for name in trial.imported}
        overlaps = record.environment.overlaps if record.environment else ()
        groups |= {tuple(group): None for group in overlaps if used.intersection(group)}
    return list(groups)


def _order(group: tuple[str, ...]) -> str:
    return f"{' and '.join(group)} write the same files, and were installed in that order."
