"""This factor varies the moment as of which the packages are resolved."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from bisector.bisection.candidates import Candidate, Kind, Suspect, Value
from bisector.bisection.factors.base import Factor
from bisector.model import Cell, Environment
from bisector.packages.index import timestamp

DATE = Suspect(Kind.DATE, "as of")
TODAY = Value("today", "today's dependencies")


def date_value(moment: datetime) -> Value:
    """Return the value that leaves out whatever was uploaded from this moment on."""
    last_second = timestamp(moment - timedelta(seconds=1))
    text = last_second[:19].replace("T", " ").removesuffix(" 23:59:59")
    return Value(text, f"the dependencies of {text}", timestamp(moment))


class DateFactor(Factor):
    kind = Kind.DATE
    cause_kind = "date"

    def apply(self, cell: Cell, candidate: Candidate) -> Cell:
        if not (value := candidate.values.get(DATE)):
            return cell
        recipe = replace(
            cell.recipe, deps="date" if value.detail else "latest", cutoff=value.detail
        )
        return replace(cell, recipe=recipe, packages={**cell.packages, DATE.name: value.text})

    def observe(
        self, candidate: Candidate, cell: Cell, environment: Environment
    ) -> Mapping[Suspect, Value]:
        return {}  # a date is never a cause: the packages that it chose are
