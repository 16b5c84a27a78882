"""Reads the catalogue of variables: the package's own, and those that users add."""

import re
import tomllib
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from packaging.utils import canonicalize_name
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from bisector.decoding import decoded
from bisector.errors import UsageError
from bisector.packages.conda.specs import PREFIX
from bisector.paths import read_limited
from bisector.workarounds.record import Setting

_MOST_BYTES = 2**20
_Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_Symptom = Literal["hang", "crash", "slower", "memory", "output", "metric"]


def _as_list(value: object) -> list[object]:
    """Take one item for a list of one, and a number or a boolean for its text."""
    items = value if isinstance(value, list) else [value]
    return [str(item).lower() if isinstance(item, int) else item for item in items]


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    values: Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)]
    packages: Annotated[list[str], BeforeValidator(_as_list)] = []
    symptoms: Annotated[list[_Symptom], BeforeValidator(_as_list)] = []
    caution: str | None = None
    unsafe: str | None = None

    def suits(self, installed: Collection[str], symptom: str) -> bool:
        patterns = map(canonicalize_name, self.packages)
        is_there = any(
            fnmatchcase(name.removeprefix(PREFIX), pattern)
            for pattern in patterns
            for name in installed
        )
        return (is_there or not self.packages) and (symptom in self.symptoms or not self.symptoms)


class Catalogue(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    variables: dict[_Name, Entry] = {}
    never: dict[str, Annotated[list[re.Pattern[str]], BeforeValidator(_as_list)]] = {}

    def danger(self, setting: Setting) -> str | None:
        """Say why a setting must not be tried on a guess, if it must not."""
        if entry := self.variables.get(setting.name):
            # Unsetting an unsafe variable only brings back the default.
            return "is unsafe" if entry.unsafe and setting.value is not None else None
        for reason, patterns in self.never.items():
            if any(pattern.search(setting.name.upper()) for pattern in patterns):
                return reason
        return None

    def caution(self, setting: Setting) -> str | None:
        if entry := self.variables.get(setting.name):
            return None if setting.value is None else entry.unsafe or entry.caution
        danger = self.danger(setting)
        return danger and f"Judging by its name, {setting.name} {danger}."


def load_catalogue(typed: Iterable[str] = ()) -> Catalogue:
    """Return the package's catalogue plus these files, whose entries take precedence."""
    own = (files("bisector.workarounds") / "catalogue.toml").read_text("utf-8")
    catalogue = _parsed(own, "catalogue.toml")
    for name in typed:
        content = read_limited(Path(name).expanduser(), name, _MOST_BYTES)
        added = _parsed(decoded(content, name, "strict"), name)
        never = dict(catalogue.never)
        for reason, patterns in added.never.items():
            never[reason] = [*never.get(reason, ()), *patterns]
        variables = added.variables | catalogue.variables | added.variables
        catalogue = Catalogue(variables=variables, never=never)
    return catalogue


def _parsed(text: str, name: str) -> Catalogue:
    example = 'Under [variables], write entries such as MY_SWITCH = { values = ["0"] }.'
    try:
        return Catalogue.model_validate(tomllib.loads(re.sub(r"\r\n?", "\n", text)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{name}: this is not valid TOML ({error}). {example}") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"] if isinstance(part, str))
        cause = "no such key" if first["type"] == "extra_forbidden" else first["msg"]
        raise UsageError(f"{name}: {place}: {cause}. {example}") from error
