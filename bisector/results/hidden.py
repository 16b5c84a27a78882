"""Takes the secrets out of a cell before it is stored, and puts them back before it runs again."""

import io
import re
import tokenize
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from bisector.hiding.known import Kind, is_made_up, known
from bisector.hiding.references import REFERENCE, filled, filled_bytes, referenced
from bisector.hiding.replace import bytes_with_references, redact_for_store, with_references
from bisector.model import Case, CaseFile, Cell, Recipe
from bisector.variables import note_dotenv

T = TypeVar("T")
_DOTENV = re.compile(r"\.env(?:rc|\.(?!example|sample|template|dist)[\w.-]+)?|[\w.-]+\.env")
_CONFIG_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties")
_MOST_SETTINGS_BYTES = 2**20


def with_texts(record: T, change: Callable[[str], str]) -> T:
    """Return a copy of a record with each of its texts changed. Files stay as they are."""
    value: Any = record
    if isinstance(value, str) and not isinstance(value, Enum):
        value = change(value)
    elif isinstance(value, dict):
        value = {key: with_texts(item, change) for key, item in value.items()}
    elif isinstance(value, tuple | list):
        value = type(value)(with_texts(item, change) for item in value)
    elif is_dataclass(value) and not isinstance(value, type | CaseFile):
        before = {field.name: getattr(value, field.name) for field in fields(value)}
        value = replace(value, **with_texts(before, change))
    changed: T = value
    return changed


def variables_in(record: object) -> list[str]:
    """List the variables that a record's texts refer to."""
    found: list[str] = []

    def look(text: str) -> str:
        found.extend(referenced(text))
        return text

    with_texts(record, look)
    return list(dict.fromkeys(found))


def variables_in_file(content: bytes) -> list[str]:
    return list(dict.fromkeys(referenced(content.decode("latin-1"))))


def needed_by_files(case: Case) -> list[str]:
    """List the variables without which a case's files are not fit to run.

    What only looked like a secret in another file than the script may be a test's example.
    """
    names = [
        name
        for file in case.files
        for name in variables_in_file(file.content)
        if file is case.script or not is_made_up(name)
    ]
    return list(dict.fromkeys(names))


def note_cell(cell: Cell) -> None:
    """Learn which of a cell's values are secrets, and which are the subject of the search."""
    image, sources = cell.platform.image, cell.recipe.sources
    public = [*cell.packages, *cell.packages.values(), cell.platform.name]
    public += [part or "" for source in sources for part in (source.package, source.commit)]
    known().keep_public([*public, (image and image.name) or ""])
    every: list[Mapping[str, str | None]] = [cell.env, image.build_args if image else {}]
    for settings in (*every, *(each.env for each in sources)):
        for name, value in settings.items():
            known().note_setting(name, value or "")
    case = cell.case
    known().keep_public([case.name, case.project or "", *case.data.values(), *case.command[:1]])
    known().note_words(case.command)
    _note_files(known(), case.files, case.project if case.whole_folder else None, case.workdir)


def note_file(name: str, content: bytes) -> None:
    """Learn the secrets of a dotenv file or of a file of settings."""
    if len(content) <= _MOST_SETTINGS_BYTES:
        if _DOTENV.fullmatch(Path(name).name):
            note_dotenv(content)
        elif name.endswith(_CONFIG_SUFFIXES):
            known().note_config(content.decode("utf-8", "replace"))


@lru_cache(maxsize=64)
def _note_files(_: object, files: tuple[CaseFile, ...], folder: str | None, workdir: str) -> None:
    """Read a case's files once. A case that sees a whole folder may also load its `.env`."""
    for file in files:
        note_file(file.path, file.content)
    for path in {Path(folder, below, ".env") for below in ("", workdir)} if folder else ():
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= _MOST_SETTINGS_BYTES:
                note_file(path.name, path.read_bytes())
    for file in files:
        if file.path.endswith(".py"):
            known().keep_words(_secrets_that_are_names(file.content))
        bytes_with_references(file.content)  # so that a log hides what the file's copy hides


def _secrets_that_are_names(source: bytes) -> Iterator[str]:
    """Yield the secrets that the code uses as names. Hiding those would break it."""
    words = {each.value for each in known().secrets if each.value.isidentifier()}
    if any(word.encode() in source for word in words):
        with suppress(SyntaxError, ValueError, tokenize.TokenError):
            for token in tokenize.tokenize(io.BytesIO(source).readline):
                if token.type == tokenize.NAME and token.string in words:
                    yield token.string


def hidden_file(file: CaseFile) -> CaseFile:
    return replace(file, content=bytes_with_references(file.content))


def hidden_case(case: Case) -> Case:
    return replace(with_texts(case, with_references), files=tuple(map(hidden_file, case.files)))


def hidden_recipe(recipe: Recipe) -> Recipe:
    """Hide a recipe's secrets. A login that no variable holds is dropped: uv has other sources."""
    shown = with_texts(recipe, _hidden_address)
    sources = tuple(
        replace(
            own,
            env=with_texts(source.env, with_references),
            build=with_texts(source.build, with_references),
        )
        for source, own in zip(recipe.sources, shown.sources, strict=True)
    )
    return replace(shown, sources=sources)


def _hidden_address(text: str) -> str:
    shown, whole = redact_for_store(text), known().get(text)
    if whole and whole.kind is Kind.ADDRESS and any(map(is_made_up, referenced(shown))):
        return with_references(text)  # a reference that any shell can fill
    return shown


def hidden_cell(cell: Cell) -> Cell:
    note_cell(cell)
    return replace(
        cell,
        case=hidden_case(cell.case),
        platform=with_texts(cell.platform, with_references),
        recipe=hidden_recipe(cell.recipe),
        env=with_texts(cell.env, with_references),
    )


def restored_cell(cell: Cell) -> Cell:
    """Fill a stored cell's references from the user's own files and shell. A missing one stays."""
    probe = cell.platform.probe
    every = [*cell.case.files, *filter(None, [probe])]
    values = known().values()
    wanted = [*variables_in(cell), *(n for f in every for n in variables_in_file(f.content))]
    known().note_variables({name: values[name] for name in wanted if name in values})
    originals = {file: _values_in_original(file) for file in every}
    for own in originals.values():
        values = own | values

    def restored(file: CaseFile) -> CaseFile:
        return replace(file, content=filled_bytes(file.content, values | originals[file]))

    cell = with_texts(cell, lambda text: filled(text, values))
    return replace(
        cell,
        case=replace(cell.case, files=tuple(map(restored, cell.case.files))),
        platform=replace(cell.platform, probe=probe and restored(probe)),
    )


def _values_in_original(file: CaseFile) -> dict[str, str]:
    """Read the hidden values from the file that was copied, if nothing else in it has changed."""
    if not file.origin or not variables_in_file(file.content):
        return {}
    stored = file.content.decode("utf-8", "surrogateescape")
    try:
        path = Path(file.origin)
        original = path.read_bytes().decode("utf-8", "surrogateescape") if path.is_file() else ""
    except OSError:
        return {}
    first, *rest = REFERENCE.split(stored)
    values, start = {}, len(first)
    for name, after in zip(rest[::2], rest[1::2], strict=True):
        end = original.find(after, start + 1) if after else len(original)
        values[name], start = original[start:end], end + len(after)
    is_one_value = all("\n" not in own or own.startswith("-----") for own in values.values())
    return values if is_one_value and filled(stored, values) == original else {}
