"""A setting that is both a keyword in Python and a flag on the command line."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Flag:
    metavar: str  # empty for a switch; a|b lists the only choices
    help: str
    group: str = "Options"
    many: bool = False
    spelled: tuple[str, ...] = ()  # if not as the field is; a positional argument has no dashes
    variable: str | None = None  # gives the default
    key: str | None = None  # of a case in a matrix, if the flag sets one

    def names(self, field: str) -> tuple[str, ...]:
        return self.spelled or (f"--{field.replace('_', '-')}",)


def flag(group: str, metavar: str, help: str, default: object = None, **more: Any) -> Any:
    described = Flag(metavar, help, group, many=default == (), **more)
    return field(default=default if metavar else False, metadata={"flag": described})
