"""Turns a Jupyter notebook into a case."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files

from bisector.model import CaseFile
from bisector.packages.requirement import parse

RUNNER = "run_notebook.py"
_INSTALL = re.compile(
    r"(?m)^([ \t]*)[%!][ \t]*(?:\S*python\S* -m |\{sys.executable\} -m |uv )?"
    r"(?:pip3?|conda|mamba) install\b((?:.*\\\n)*.*)"
)


@dataclass(frozen=True)
class Notebook:
    content: bytes  # without its outputs, which are no part of the case
    requirements: tuple[str, ...]  # what its cells would install


def runner(name: str) -> CaseFile:
    return CaseFile(name, (files("bisector.matrix.file") / RUNNER).read_bytes())


def read_notebook(content: bytes) -> Notebook:
    """Parse a notebook. Raise ValueError, with the cause and the way out, if it cannot be run."""
    try:
        book = json.loads(content)
        metadata = book.get("metadata", {})
        said = metadata.get("kernelspec", {}).get("language") or metadata.get(
            "language_info", {}
        ).get("name")
        kernel = metadata.get("kernelspec", {}).get("name", "")
        cells = [cell for cell in book["cells"] if cell["cell_type"] == "code"]
        sources = ["".join(cell["source"]) for cell in cells]
        tags = [cell.get("metadata", {}).get("tags", []) for cell in cells]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(
            "it is not a notebook in Jupyter's format 4. Save it again from Jupyter"
        ) from error
    language = str(
        said or {"ir": "R"}.get(kernel, kernel if kernel.startswith("julia") else "python")
    )
    if not language.lower().startswith("python"):
        raise ValueError(
            f"it is a notebook for {language}, and only Python ones can be run. Give a command "
            "that runs it"
        )
    # Left in, they would replace the version under test, or install into the machine's own Python.
    kept: list[dict[str, object]] = [
        {
            "cell_type": "code",
            "metadata": {"tags": own},
            "source": _INSTALL.sub(r"\1pass", source),
            "outputs": [],
            "execution_count": None,
        }
        for source, own in zip(sources, tags, strict=True)
    ]
    plain = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": kept}
    wanted = [line for source in sources for line in _installed(source)]
    return Notebook(json.dumps(plain, indent=1).encode(), tuple(wanted))


def _installed(source: str) -> Iterator[str]:
    for found in _INSTALL.finditer(source):
        try:
            words = shlex.split(re.split(r" [#|&]| \d?> ", found[2].replace("\\\n", " "))[0])
        except ValueError:
            continue
        for before, word in zip(["", *words], words, strict=False):
            is_value = re.fullmatch(
                r"-[rcefit]|--(\w+-)*(url|links|binary|target|requirement)", before
            )
            if parse(word) and not is_value and "pip" in found[0]:
                yield word
