"""This factor varies the keys of a configuration file that a case reads."""

import re
from dataclasses import dataclass, replace
from typing import Any

from bisector.bisection.candidates import Candidate, Change, Kind, Suspect, Value
from bisector.bisection.factors.base import Factor, file_fact
from bisector.bisection.settings.config import ABSENT, Configs, Route
from bisector.bisection.settings.config_files import literal, text_of
from bisector.hiding.replace import redact
from bisector.model import Case, Cell, Environment
from bisector.text import one_line

# Text like this keeps its quotes, so that it is not taken for another type.
_NOT_PLAINLY_TEXT = re.compile(r"(?is)|true|false|null|[-+.]?\d[\d._e+-]*|[\[{\s].*|.*\s")


@dataclass(frozen=True)
class _Entry:
    configs: Configs
    file: str  # the path of the case's file that holds the mixture
    route: Route
    value: Any


def config_values(configs: Configs, file: str) -> list[dict[Suspect, Value]]:
    """Return the good and the bad side's values of the keys that differ."""
    sides: list[dict[Suspect, Value]] = [{}, {}]
    for name, difference in configs.differences.items():
        for side, value in zip(sides, (difference.good, difference.bad), strict=True):
            if value is not ABSENT:
                entry = _Entry(configs, file, difference.route, value)
                title = f"{one_line(name)}={one_line(_shown(value), 60)}"
                side[Suspect(Kind.CONFIG, name)] = Value(literal(value), title, entry)
    return sides


def with_content(case: Case, path: str, content: bytes) -> Case:
    """Return the case with other content in one of its files."""
    files = (replace(file, content=content) if file.path == path else file for file in case.files)
    return replace(case, files=tuple(files))


def _shown(value: Any) -> str:
    text = text_of(value)
    return redact(literal(value) if text is None or _NOT_PLAINLY_TEXT.fullmatch(text) else text)


class ConfigFactor(Factor):
    """The cell that it is given holds the file already, without any of the keys that differ."""

    kind = Kind.CONFIG
    cause_kind = "config"
    can_be_undone = True

    def apply(self, cell: Cell, candidate: Candidate) -> Cell:
        entries = [value.detail for value in candidate.of_kind(self.kind).values()]
        if not entries:
            return cell
        content = entries[0].configs.mixture({entry.route: entry.value for entry in entries})
        return replace(cell, case=with_content(cell.case, entries[0].file, content))

    def names(self, change: Change, cell: Cell, environment: Environment) -> list[str]:
        value = change.bad or change.good
        assert value
        return [change.name, file_fact(value.detail.file)]

    def shown(self, value: Value) -> str:
        return _shown(value.detail.value)
