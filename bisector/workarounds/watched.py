"""Reads what the supervisor noted of a watched trial."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from bisector.outcomes import Trial

WATCH = "BISECTOR_WATCH"
RAN = "ran"


class Place(NamedTuple):
    file: str
    line: int


@dataclass(frozen=True)
class Switch:
    """A switch is a variable that an installed library asked for, and that was not set."""

    name: str
    default: str  # empty if there is none, and "?" if it is no plain word
    compared: tuple[str, ...]  # the words that the library's next lines compare something with


@dataclass
class Watched:
    # For each line, in the order of their first runs: `RAN`, or the exception that it raised last.
    lines: dict[Place, str] = field(default_factory=dict)
    switches: dict[str, Switch] = field(default_factory=dict)
    is_displaced: bool = False  # another tracer took over, so lines are missing


def read_watched(trials: Iterable[Trial]) -> Watched:
    watched = Watched()
    for note in (note for trial in trials for note in trial.watched):
        match note.split(" "):
            case ["line", state, number, *file] if number.isdecimal():
                watched.lines[Place(" ".join(file), int(number))] = state
            case ["switch", setting, *compared]:
                name, _, default = setting.partition("=")
                switch = Switch(name, default, tuple(filter(None, compared)))
                watched.switches.setdefault(name, switch)
            case ["displaced"]:
                watched.is_displaced = True
    return watched
