"""Finds the credentials among arguments and in a configuration, so that they are never shown."""

import re
from collections.abc import Iterable
from typing import Any

from bisector.bisection.settings.arguments import Argument
from bisector.bisection.settings.config_files import key_text, text_of
from bisector.hiding.harmless import is_ordinary, is_secret_name, may_be_secret_name
from bisector.hiding.known import known

# A tokenizer's special tokens, such as <|endoftext|> and [PAD], have keys like `pad_token`.
_SPECIAL_TOKEN = re.compile(r"<.*>|\[.*\]")


def note_arguments(arguments: Iterable[Argument]) -> None:
    for argument in arguments:
        for value in argument.values:
            _note(argument.name, value)
            if found := re.fullmatch(r"(?s)([\w.-]+)\s*[=:]\s*(.+)", value):
                _note(found[1], found[2])


def note_config(tree: Any, key: str = "") -> None:
    if isinstance(tree, dict):
        for name, value in tree.items():
            note_config(value, key_text(name))
    elif isinstance(tree, list):
        for value in tree:
            note_config(value, key)
    elif text := text_of(tree):
        _note(key, text)


def _note(name: str, value: str) -> None:
    """Hide a value if its name says that it is secret, or may be and the value is no plain word."""
    if _SPECIAL_TOKEN.fullmatch(value):
        return
    name = re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_").upper()
    known().note_setting("", value)
    if is_secret_name(name) or (may_be_secret_name(name) and not is_ordinary(value)):
        known().name_for(value)
