"""Checks a document against the schema, and reports mistakes in the user's words."""

from collections.abc import Iterator
from typing import Any

from packaging.utils import canonicalize_name
from pydantic import ValidationError

from bisector.errors import did_you_mean
from bisector.hiding.replace import redact
from bisector.matrix.file.document import Document, Node, Place, plain
from bisector.matrix.file.schema import (
    Adjustment,
    CaseSection,
    Layer,
    MatrixFile,
    PlatformSection,
    Section,
    SourceSection,
)
from bisector.packages.versions import Selector
from bisector.text import one_line

_SECTIONS: dict[str, tuple[str, type[Section]]] = {
    "cases": ("case", CaseSection),
    "platforms": ("platform", PlatformSection),
    "adjust": ("adjustment", Adjustment),
    "sources": ("source", SourceSection),
}
_SHAPES = {
    "dict_type": "it must be a mapping, of 'name: value' lines",
    "model_type": "it must be a mapping, of 'name: value' lines",
    "list_type": "it must be a list, of '- item' lines",
    "string_type": "it must be one value. Quote it if it has brackets, braces or a colon",
    "too_short": "it is empty. Give it a value",
    "string_too_short": "it is empty. Give it a value",
    "string_pattern_mismatch": "that is not a valid name. Use letters, digits, '.', '-' and '_'",
    "bool_parsing": "it must be true or false",
    "int_parsing": "it must be a whole number",
}
BUILT_IN_AXES = ("case", "platform", "accelerator", "python")


def validate(document: Document) -> MatrixFile:
    if not isinstance(document.root.value, dict):
        raise document.error((), "a matrix is a mapping with 'cases:'. See `bisector init`.")
    _tidy(document, document.root, MatrixFile, "the matrix")
    for key, (noun, model) in _SECTIONS.items():
        group = document.root.value.get(key, Node(0, None)).value
        named = group.items() if isinstance(group, dict) else enumerate(group or (), 1)
        for name, node in named if not isinstance(group, str) else ():
            assert isinstance(node, Node)
            node.value = {} if node.value is None else node.value
            _tidy(document, node, model, f"{noun} {name!r}")
    return check(document, plain(document.root))


def check(document: Document, data: dict[str, Any]) -> MatrixFile:
    try:
        spec = MatrixFile.model_validate(data)
    except ValidationError as error:
        place, cause = first_fault(error)
        message = f"{'.'.join(step for step in place if isinstance(step, str))}: {cause}"
        message = f"'{place[-1]}' is missing. Add it" if not cause else message
        raise document.error(place, f"{one_line(redact(message), 500)}.") from error
    _check_names(document, spec)
    return spec


def first_fault(error: ValidationError) -> tuple[Place, str | None]:
    """Return the first mistake's place and cause. The cause is None for a missing key.

    The cause is in the user's words, not pydantic's.
    """
    first = error.errors()[0]
    place = tuple(step for step in first["loc"] if "[" not in str(step))
    cause = _SHAPES.get(first["type"]) or first["msg"].removeprefix("Value error, ")
    cause = _SHAPES["too_short"] if first["input"] is None else cause
    return place, None if first["type"] == "missing" else cause


def _tidy(document: Document, node: Node, model: type[Section], where: str) -> None:
    """Spell each key one way, and drop those left empty."""
    if not isinstance(node.value, dict):
        return
    known = [field.alias or name for name, field in model.model_fields.items()]
    tidied: dict[str, Node] = {}
    for typed, item in node.value.items():
        key = typed.replace("_", "-")
        if key.startswith(("x-", ".")) or key == "$schema":  # a place for anchors
            continue
        if key not in known:
            message = f"unknown key '{one_line(redact(typed))}' in {where}."
            raise document.error_at(item.line, f"{message} {did_you_mean(key.lower(), known)}")
        if key in tidied:
            message = f"duplicate key '{typed}', first on line {tidied[key].line}. Remove one."
            raise document.error_at(item.line, message)
        tidied[key] = item
    node.value = {key: item for key, item in tidied.items() if item.value is not None}


def layers(spec: MatrixFile) -> Iterator[tuple[Place, Layer]]:
    yield (), spec
    yield from ((("platforms", name), layer) for name, layer in spec.platforms.items())
    yield from ((("cases", name), layer) for name, layer in spec.cases.items())
    yield from ((("adjust", number), layer) for number, layer in enumerate(spec.adjust))


def bare_name(package: str) -> str:
    """Return the package's name without its extras."""
    return package.partition("[")[0]


def package_axis(spec: MatrixFile, name: str) -> str | None:
    wanted = canonicalize_name(bare_name(name))
    names = map(bare_name, spec.packages)
    return next((axis for axis in names if canonicalize_name(axis) == wanted), None)


def _check_names(document: Document, spec: MatrixFile) -> None:
    seen: set[str] = set()
    for package in spec.packages:
        name: str = canonicalize_name(bare_name(package))
        if name in {*seen, *BUILT_IN_AXES}:
            advice = "Remove one" if name in seen else f"Use the top-level key for '{name}'"
            raise document.error(
                ("packages", package), f"'{package}' is an axis already. {advice}."
            )
        seen.add(name)
    platforms = list(spec.platforms) or ["cpu"]
    choices = {"case": list(spec.cases), "platform": platforms}
    choices["accelerator"] = ["cuda", "rocm", "cpu"]
    variables = {name for _, layer in layers(spec) for name in layer.env}
    conditions = [(("exclude", number), each) for number, each in enumerate(spec.exclude)]
    checks: list[tuple[Place, dict[str, list[str | None]]]] = list(conditions)
    for place, layer in layers(spec):
        checks += [((*place, k), c) for k in ("only", "when") if (c := getattr(layer, k, None))]
        for name in getattr(layer, "platforms", ()) if place else ():
            if name not in platforms:
                message = f"unknown platform '{name}'. {did_you_mean(name, platforms)}"
                raise document.error((*place, "platforms"), message)
        for name in layer.install:
            if not package_axis(spec, name):
                message = f"'{name}' is not under 'packages'. {did_you_mean(name, spec.packages)}"
                raise document.error((*place, "install", name), message)
    for place, condition in checks:
        for axis, values in condition.items():
            try:
                _check_values(spec, axis, values, choices, variables)
            except ValueError as error:
                raise document.error((*place, axis), str(error)) from error


def _check_values(
    spec: MatrixFile,
    axis: str,
    values: list[str | None],
    choices: dict[str, list[str]],
    variables: set[str],
) -> None:
    if axis in choices:
        for value in filter(None, values):
            if value not in choices[axis]:
                raise ValueError(f"unknown {axis} '{value}'. {did_you_mean(value, choices[axis])}")
    elif package_axis(spec, axis):
        for text in values:
            Selector.parse(text or "")
    elif axis != "python" and axis not in variables:
        known = [*BUILT_IN_AXES, *spec.packages, *sorted(variables)]
        raise ValueError(f"unknown axis '{axis}'. {did_you_mean(axis, known)}")
