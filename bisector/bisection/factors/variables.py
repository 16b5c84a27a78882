"""This factor varies the environment variables that a case gets."""

from collections.abc import Mapping
from dataclasses import replace

from bisector.bisection.candidates import Candidate, Kind, Suspect, Value
from bisector.bisection.factors.base import Factor
from bisector.hiding.harmless import is_secret_name
from bisector.hiding.references import HIDDEN
from bisector.hiding.replace import redact
from bisector.model import Cell, Environment
from bisector.text import one_line


def variable_values(variables: Mapping[str, str | None]) -> dict[Suspect, Value]:
    values = {}
    for name, text in variables.items():
        if text is not None:
            shown = HIDDEN if text and is_secret_name(name) else redact(text)
            title = f"{name}={one_line(shown, 60)}"
            values[Suspect(Kind.VARIABLE, name)] = Value(text, title, shown)
    return values


class VariableFactor(Factor):
    kind = Kind.VARIABLE
    cause_kind = "variable"
    can_be_undone = True

    def apply(self, cell: Cell, candidate: Candidate) -> Cell:
        values = {name: value.text for name, value in candidate.of_kind(self.kind).items()}
        if not values and not candidate.complete:
            return cell
        others = dict.fromkeys(cell.env) if candidate.complete else cell.env
        return replace(cell, env={**others, **values})

    def observe(
        self, candidate: Candidate, cell: Cell, environment: Environment
    ) -> Mapping[Suspect, Value]:
        return variable_values(cell.env)

    def shown(self, value: Value) -> str:
        return str(value.detail)
