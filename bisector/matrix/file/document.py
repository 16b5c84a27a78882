"""Reads a YAML file as plain data, with every scalar as text and the line of every key."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from bisector.errors import UsageError
from bisector.hiding.replace import redact
from bisector.paths import read_limited
from bisector.text import one_line

MOST_BYTES = 4 * 2**20
MOST_DEPTH = 20
# As indentation or after a key, where YAML would silently take it for part of a name.
_NO_BREAK_SPACE = re.compile(rb"(?m)^[ -]*+(?:[\w.-]++: *+)?\xc2\xa0")
_TOO_DEEP = f"nested deeper than the limit of {MOST_DEPTH}. Flatten it."
MOST_VALUES = 500_000  # with aliases written out
Place = tuple[str | int, ...]
_NULLS = ("", "~", "null", "Null", "NULL")
_QUOTE = 'Put a range in quotes, as in ">=1.5,<2"'


@dataclass
class Node:
    line: int
    value: "str | list[Node] | dict[str, Node] | None"
    size: int = 1
    depth: int = 0


@dataclass(frozen=True)
class Document:
    name: str  # as the user typed it
    root: Node = field(default_factory=lambda: Node(0, None))

    def error(self, place: Place, message: str) -> UsageError:
        """Return an error at that key's line, or at the nearest key above it that the file has."""
        node = self.root
        for step in place:
            if isinstance(node.value, dict) and step in node.value:
                node = node.value[str(step)]
            elif isinstance(node.value, list) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
            else:
                break
        return self.error_at(node.line, message)

    def error_near(self, text: str, message: str) -> UsageError:
        """Return an error at the first value that holds this text."""
        nodes = [self.root]
        for node in nodes:
            if isinstance(node.value, str) and text in node.value:
                return self.error_at(node.line, message)
            if isinstance(node.value, dict | list):
                nodes += node.value.values() if isinstance(node.value, dict) else node.value
        return self.error((), message)

    def error_at(self, line: int, message: str) -> UsageError:
        return UsageError(redact(f"{self.name}:{line}: {message}" if line else message))


def plain(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {key: plain(item) for key, item in node.value.items()}
    return list(map(plain, node.value)) if isinstance(node.value, list) else node.value


def read_document(path: Path, name: str) -> Document:
    content = read_limited(path, name, MOST_BYTES)
    blank = Document(name)
    if pasted := _NO_BREAK_SPACE.search(content):
        raise blank.error_at(
            content.count(b"\n", 0, pasted.end()) + 1,
            "a no-break space, as pasted from a web page, stands for a space. Type it again.",
        )
    try:
        # Events, not `load`: nothing is built before its size and depth are known.
        events = yaml.parse(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        roots = list(_Reader(blank, events).documents())
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(blank, error, content) from error
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        message = f"this is not UTF-8 text ({error.reason}). Save the file as UTF-8."
        raise blank.error_at(line, message) from error
    roots = [root for root in roots if root.value is not None]
    if not roots:
        raise blank.error_at(1, "the file is empty. Add 'cases:', or start from `bisector init`.")
    if len(roots) > 1:
        raise blank.error_at(roots[1].line, "a second document begins here. Remove the '---'.")
    return Document(name, roots[0])


def _syntax_error(document: Document, error: yaml.MarkedYAMLError, content: bytes) -> UsageError:
    lines = content.decode("utf-8", "replace").splitlines()
    marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
    if "nesting depth" in str(error.problem):  # libyaml reads ahead, and meets its own limit
        return document.error_at(marks[0] + 1, _TOO_DEEP)
    for number in marks:
        line = "".join(lines[number : number + 1])
        if re.match(r" *\t", line):
            return document.error_at(number + 1, "a tab indents this line. Use spaces.")
        if line.lstrip().startswith("```"):
            return document.error_at(number + 1, "this is a Markdown code fence. Remove the line.")
        if re.search(r"(?:[:\[,]\s*|-\s+)(?:[>!]=?\s*\d|\*\s*$)", line):
            return document.error_at(number + 1, f"YAML cannot read a bare range. {_QUOTE}.")
    number = marks[-1] if "end of stream" in str(error.problem) else marks[0]
    cause = one_line(redact(" ".join(filter(None, [error.problem, error.context]))))
    return document.error_at(
        min(number + 1, len(lines)),
        f"this is not valid YAML: {cause}. Check the indentation, brackets and quotes.",
    )


class _Reader:
    def __init__(self, document: Document, events: Iterator[Any]) -> None:
        self._error = document.error_at
        self._events = events
        self._anchors: dict[str, Node] = {}

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                yield self._node(next(self._events), 0)

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if (known := self._anchors.get(str(event.anchor))) is None:
                raise self._error(
                    line, f"no anchor '&{event.anchor}' comes before. Add it or quote."
                )
            return known
        if depth > MOST_DEPTH:
            raise self._error(line, _TOO_DEEP)
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise self._error(line, f"YAML takes '{one_line(event.tag)}' for a tag. {_QUOTE}.")
        if isinstance(event, yaml.ScalarEvent):
            if "\0" in event.value:
                raise self._error(line, "this value holds a NUL character. Remove it.")
            if event.style == ">" and not event.value:
                raise self._error(line, f"YAML cannot read a bare range. {_QUOTE}.")
            null = not event.style and not event.tag and event.value in _NULLS
            node = Node(line, None if null else event.value)
        else:
            node = self._collection(line, isinstance(event, yaml.MappingStartEvent), depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, line: int, mapping: bool, depth: int) -> Node:
        node, items = Node(line, None), []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            items.append(item := self._node(event, depth + 1))
            node.size += item.size
            node.depth = max(node.depth, item.depth + 1)
            if node.size > MOST_VALUES or node.depth > MOST_DEPTH:
                raise self._error(
                    event.start_mark.line + 1,
                    f"with its aliases written out, the file is past the limit of {MOST_VALUES:,} "
                    f"values or {MOST_DEPTH} levels. Use fewer aliases, or split it.",
                )
        node.value = self._mapping(items) if mapping else items
        return node

    def _mapping(self, items: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, item in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key.value, str):
                raise self._error(
                    key.line, "a key must be a name. Quote a value that has {braces}."
                )
            if key.value in own:
                first = own[key.value].line
                raise self._error(
                    key.line, f"duplicate key '{key.value}', first on line {first}. Remove one."
                )
            if key.value != "<<":
                own[key.value] = Node(key.line, item.value, item.size, item.depth)
                continue
            for part in item.value if isinstance(item.value, list) else [item]:
                if not isinstance(part.value, dict):
                    raise self._error(key.line, "'<<' merges mappings. Point it at one.")
                merged = part.value | merged
        return merged | own
