"""Defines how a setting is spelled and described as a flag on the command line."""

from dataclasses import dataclass
from enum import StrEnum


class Group(StrEnum):
    """Lists the sections of a command's help, in their order."""

    RUN = "What to run"
    SEARCH = "What to search"
    JUDGE = "What counts as the failure"
    CASE = "How the case runs"
    INSTALL = "What to install"
    EFFORT = "How hard to look"
    NEWS = "Failing a CI job"
    WHERE = "Where it runs"


@dataclass(frozen=True)
class Flag:
    group: Group
    metavar: str  # empty for a switch
    help: str
    many: bool = False  # it may be repeated
    spelled: tuple[str, ...] = ()  # if not as the field is; a positional argument has no dashes
    variable: str | None = None  # gives the default

    def names(self, field: str) -> tuple[str, ...]:
        return self.spelled or (f"--{field.replace('_', '-')}",)
