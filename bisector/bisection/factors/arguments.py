"""This factor varies the words that are added to a case's command."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from bisector.bisection.candidates import Candidate, Change, Kind, Suspect, Value
from bisector.bisection.factors.base import COMMAND, Factor
from bisector.bisection.settings.arguments import Argument
from bisector.hiding.replace import redact
from bisector.model import Cell, Environment
from bisector.text import one_line


def argument_values(arguments: Sequence[Argument]) -> dict[Suspect, Value]:
    return {
        Suspect(Kind.ARGUMENT, argument.key): Value(
            shlex.join(argument.values), one_line(redact(shlex.join(argument.words)), 60), argument
        )
        for argument in arguments
    }


class ArgumentFactor(Factor):
    kind = Kind.ARGUMENT
    cause_kind = "argument"
    can_be_undone = True

    def apply(self, cell: Cell, candidate: Candidate) -> Cell:
        arguments = [value.detail for value in candidate.of_kind(self.kind).values()]
        if not arguments:
            return cell
        arguments.sort(key=lambda argument: argument.position)
        words = [word for argument in arguments for word in argument.words]
        return replace(cell, case=replace(cell.case, command=(*cell.case.command, *words)))

    def names(self, change: Change, cell: Cell, environment: Environment) -> list[str]:
        value = change.bad or change.good
        assert value
        return [value.detail.name, COMMAND]

    def shown(self, value: Value) -> str:
        values = value.detail.values
        return redact(values[0] if len(values) == 1 and values[0] else value.text)
