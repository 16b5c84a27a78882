"""The types of a request's fields. Each takes a value as it is typed, or as Python has it."""

import math
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Set
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, TypeVar

from pydantic import PlainValidator

from bisector.backends.slurm.options import checked_options
from bisector.bisection.question import Day
from bisector.errors import UsageError, did_you_mean
from bisector.matrix.file import schema

T = TypeVar("T")


def parsed(flag: str, parse: Callable[[Any], T], value: object) -> T | None:
    """Parse one flag's value, and name the flag in an error."""
    try:
        return None if value is None else parse(value)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}.") from error


def items_of(value: object) -> list[Any]:
    """Return the values of a repeatable flag, which may be given as one value or as many."""
    if isinstance(value, Set):
        return sorted(value, key=str)
    is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    return list(value) if is_many else [value]  # type: ignore[call-overload]


def _text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str | int | float):
        return str(value)
    raise ValueError(f"it takes text, and not {type(value).__name__}")


def _version(value: object) -> str:
    if isinstance(value, float):
        raise ValueError(f"give the version {value} as text, since 1.10 is the number 1.1")
    return _text(value) if isinstance(value, os.PathLike | Iterable) else str(value)


def each(parse: Callable[[Any], T]) -> PlainValidator:
    return PlainValidator(lambda value: tuple(map(parse, items_of(value))))


def choice(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if (text := _text(value)) not in choices:
            raise ValueError(f"'{text}' is not a choice. {did_you_mean(text, choices)[:-1]}")
        return text

    return parse


def whole_number(most: int = 10**9) -> PlainValidator:
    def parse(value: object) -> int:
        text = _text(value)
        if not text.isdecimal() or len(text) > 10 or not 1 <= int(text) <= most:
            raise ValueError(f"'{text}' is not a whole number from 1 to {most:,}")
        return int(text)

    return PlainValidator(parse)


def pairs_of(value: object, form: str) -> list[tuple[str, Any]]:
    """Return the names and values of a mapping, or of texts in the `form` NAME=VALUE."""
    if isinstance(value, Mapping):
        return [(_text(name), item) for name, item in value.items()]
    pairs = []
    for text in map(_text, items_of(value)):
        name, equals, item = text.partition("=")
        if not name or not equals:
            raise ValueError(f"write '{text}' as {form}")
        pairs.append((name, item))
    return pairs


def _variables(value: object) -> dict[str, str | None]:
    variables = {}
    for name, item in pairs_of(value, "NAME=VALUE. To pass on your own, use --pass-env"):
        if re.search(r"[=\s\0]", name):
            raise ValueError(f"'{name}' is not the name of a variable")
        variables[name] = None if item in (None, "null") else _text(item)
    return variables


def _data(value: object) -> dict[str, str]:
    data = {name: _text(path) for name, path in pairs_of(value, "NAME=PATH")}
    for name, path in data.items():
        if not re.fullmatch(r"\w[\w.-]*", name) or not path:
            raise ValueError(f"write '{name}={path}' as NAME=PATH, with a plain name for a folder")
    return data


def _build_arguments(value: object) -> dict[str, str]:
    return {name: _text(item) for name, item in pairs_of(value, "NAME=VALUE")}


def _settings(value: object) -> tuple[tuple[str, str], ...]:
    pairs = pairs_of(value, "AXIS=VALUE")
    return tuple(
        (axis, "null" if item is None else _version(item))
        for axis, items in pairs
        for item in items_of(items)
    )


def _command(value: object) -> tuple[str, ...]:
    return tuple(shlex.split(value) if isinstance(value, str) else map(_text, items_of(value)))


def _listed(value: object, separators: str) -> list[str]:
    texts = (_text(item) for item in items_of(value))
    return [word.strip() for text in texts for word in re.split(separators, text) if word.strip()]


def _devices(value: object) -> tuple[int, ...]:
    words = _listed(value, r"[,\s]")
    if not words or not all(word.isdecimal() and len(word) < 6 for word in words):
        raise ValueError(f"'{value}' is not a list of GPU numbers. Write it as 0,1")
    return tuple(map(int, words))


def _shard(value: object) -> tuple[int, int]:
    words = _listed(value, "/")
    numbers = [int(word) for word in words if word.isdecimal() and len(word) < 10]
    if len(words) != 2 or len(numbers) != 2 or not 1 <= numbers[0] <= numbers[1]:
        raise ValueError(f"'{value}' is not a shard. They count from 1: write 1/3, 2/3 or 3/3")
    return numbers[0], numbers[1]


def _seconds(value: object) -> float:
    value = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(value, int | float) and 0 < value < math.inf:
        return float(value)
    return schema.parse_duration(value)


def _day(value: object) -> Day:
    if isinstance(value, datetime):
        return Day(value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))
    if isinstance(value, date):
        return Day(datetime.combine(value + timedelta(days=1), time(), UTC), whole=True)
    text = _text(value)
    return Day(schema.parse_moment(text), whole=len(text) <= len("2024-01-31"))


def _deps(value: object) -> str:
    return value.isoformat() if isinstance(value, date) else schema.check_deps(_text(value))


def _pattern(value: object) -> re.Pattern[str]:
    text, flags = (value.pattern, value.flags) if isinstance(value, re.Pattern) else (value, 0)
    try:
        return re.compile(_text(text), flags | re.MULTILINE)
    except re.error as error:
        raise ValueError(
            f"'{text}' is not a regular expression ({error}). Escape ( [ * + with \\"
        ) from None


def _metric(value: object) -> re.Pattern[str]:
    if not (pattern := _pattern(value)).groups:
        raise ValueError(
            rf"'{pattern.pattern}' has no group. Put the number in brackets, as in 'loss (\S+)'"
        )
    return pattern


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _tolerance(value: object) -> float:
    text = _text(value)
    share = _number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= share < math.inf:
        raise ValueError(f"'{text}' is not a relative change, such as 1e-3 or 5%")
    return share


def _confidence(value: object) -> float:
    if not 0.5 <= (number := _number(_text(value))) < 1:
        raise ValueError(f"'{value}' is not a number from 0.5 to below 1, such as 0.99")
    return number


def _requirement(value: object) -> str:
    return schema.check_requirement(_text(value) if isinstance(value, os.PathLike) else str(value))


Switch = Annotated[bool, PlainValidator(bool)]
Text = Annotated[str, PlainValidator(_text)]
SrunOptions = Annotated[str, PlainValidator(lambda value: checked_options(_text(value)))]
Texts = Annotated[tuple[str, ...], each(_text)]
VersionText = Annotated[str, PlainValidator(_version)]
Command = Annotated[tuple[str, ...], PlainValidator(_command)]
Seconds = Annotated[float, PlainValidator(_seconds)]
Bytes = Annotated[int, PlainValidator(schema.parse_size)]
Date = Annotated[Day, PlainValidator(_day)]
Deps = Annotated[str, PlainValidator(_deps)]
Python = Annotated[str, PlainValidator(lambda value: schema.check_python(_version(value)))]
Requirements = Annotated[tuple[str, ...], each(_requirement)]
Pattern = Annotated[re.Pattern[str], PlainValidator(_pattern)]
MetricPattern = Annotated[re.Pattern[str], PlainValidator(_metric)]
Tolerance = Annotated[float, PlainValidator(_tolerance)]
Confidence = Annotated[float, PlainValidator(_confidence)]
Environ = Annotated[Mapping[str, str | None], PlainValidator(_variables)]
Data = Annotated[Mapping[str, str], PlainValidator(_data)]
BuildArguments = Annotated[Mapping[str, str], PlainValidator(_build_arguments)]
Settings = Annotated[tuple[tuple[str, str], ...], PlainValidator(_settings)]
Devices = Annotated[tuple[int, ...], PlainValidator(_devices)]
Images = Annotated[tuple[str, ...], PlainValidator(lambda value: tuple(_listed(value, ",")))]
Shard = Annotated[tuple[int, int], PlainValidator(_shard)]
Caches = Annotated[list[str], PlainValidator(lambda value: schema.check_caches(items_of(value)))]
