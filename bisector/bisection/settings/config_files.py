"""Reads a configuration in JSON, YAML or TOML as a tree, and writes a tree in the same format."""

import json
import re
import tomllib
from dataclasses import dataclass
from datetime import date, time
from pathlib import Path
from typing import Any

import yaml

from bisector.bisection.settings import yaml_trees
from bisector.bisection.settings.yaml_trees import Scalar
from bisector.decoding import decoded, encoding_of
from bisector.errors import UsageError

MOST_BYTES = 2**20
_MOST_DEPTH = 60
_FORMATS = {".json": "JSON", ".toml": "TOML", ".yaml": "YAML", ".yml": "YAML"}


@dataclass(frozen=True)
class ConfigFile:
    name: str  # as it was typed
    path: Path
    content: bytes
    format: str
    tree: Any  # of tables and lists. The values are Python's own, or YAML's `Scalar`.

    def holding(self, tree: Any) -> bytes:
        """Return a file of this one's format and encoding, with another tree in it."""
        try:
            if self.format == "YAML":
                text = yaml_trees.dump(tree)
            elif self.format == "JSON":
                escapes = self.content.isascii()
                text = json.dumps(_plain(tree), indent=2, ensure_ascii=escapes, default=str) + "\n"
            else:
                import tomlkit

                text = tomlkit.dumps(_plain(tree))
            return text.encode(encoding_of(self.content), "backslashreplace")
        except (TypeError, ValueError, yaml.YAMLError) as error:
            raise UsageError(
                f"the good configuration has a value that {self.format} cannot hold, such as a "
                f"null. Save it in the format of {self.name}."
            ) from error


def read_config(name: str, path: Path, content: bytes) -> ConfigFile:
    """Read a file by its suffix, as in `a.json` or `a.json.old`, or else by what it holds."""
    if len(content) > MOST_BYTES:
        raise UsageError(
            f"{name}:1: the file is over the limit of {MOST_BYTES >> 20} MB. Split it."
        )
    text = decoded(content, name, "strict")
    known = [_FORMATS[suffix] for suffix in map(str.lower, path.suffixes) if suffix in _FORMATS]
    for format in known[-1:] or ["JSON", "TOML", "YAML"]:
        try:
            tree = _parsed(text, format)
        except (ValueError, yaml.YAMLError) as error:
            if known:
                raise _invalid(name, format, error) from error
            continue
        except RecursionError as error:
            raise _too_deep(name) from error
        if _is_deeper(tree, _MOST_DEPTH):
            raise _too_deep(name)
        if isinstance(tree, dict | list):
            return ConfigFile(name, path, content, format, tree)
    raise UsageError(f"{name}:1: this is no table of settings. Give a file of JSON, YAML or TOML.")


def _parsed(text: str, format: str) -> Any:
    if format == "JSON":
        return json.loads(text)
    return tomllib.loads(text) if format == "TOML" else yaml_trees.load(text)


def _invalid(name: str, format: str, error: Exception) -> UsageError:
    """Describe the fault without quoting its line, which may hold a password."""
    line, cause = 1, str(error).partition("\n")[0]
    if isinstance(error, json.JSONDecodeError):
        line, cause = error.lineno, error.msg.removesuffix(" at")
    elif isinstance(error, yaml.MarkedYAMLError) and error.problem and error.problem_mark:
        line, cause = error.problem_mark.line + 1, error.problem
    elif found := re.fullmatch(r"(.*) \(at line (\d+).*", cause):
        line, cause = int(found[2]), found[1]
    return UsageError(f"{name}:{line}: this cannot be read as {format}: {cause}. Correct the file.")


def _too_deep(name: str) -> UsageError:
    return UsageError(
        f"{name}:1: its tables are nested past the limit of {_MOST_DEPTH}, or one holds itself. "
        "Make it flatter."
    )


def _is_deeper(tree: Any, most: int) -> bool:
    if not isinstance(tree, dict | list):
        return False
    children = tree.values() if isinstance(tree, dict) else tree
    return not most or any(_is_deeper(child, most - 1) for child in children)


def key_text(key: object) -> str:
    return key.text if isinstance(key, Scalar) else str(key)


def _plain(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key_text(key): _plain(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return list(map(_plain, tree))
    return tree.value if isinstance(tree, Scalar) else tree


def literal(tree: Any) -> str:
    """Write a value much as JSON does. It tells `1` from `1.0`, `true` and `"1"`."""
    tag = yaml_trees.own_tag(tree)
    if isinstance(tree, dict):
        items = sorted(f"{literal(key)}: {literal(value)}" for key, value in tree.items())
        text = "{" + ", ".join(items) + "}"
    elif isinstance(tree, list):
        text = "[" + ", ".join(map(literal, tree)) + "]"
    elif isinstance(tree, Scalar):
        # Some loaders read a bare 1e-3 as a number, so it is not the same as '1e-3'.
        is_quoted = tree.is_text and (tree.style or not re.match(r"[-+.]?\d", tree.text))
        text = literal(tree.text) if is_quoted else tree.text or ("" if tag else "null")
    elif isinstance(tree, date | time):
        text = tree.isoformat()
    else:
        text = json.dumps(tree, ensure_ascii=False)
    return f"{tag} {text}".strip()


def text_of(tree: Any) -> str | None:
    """Return the value if it is text."""
    if isinstance(tree, Scalar) and tree.is_text:
        return tree.text
    return tree if isinstance(tree, str) else None
