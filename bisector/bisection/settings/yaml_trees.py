"""Reads and writes YAML so that each value keeps its spelling, its quotes and its tag.

Loaders disagree on what `1e-3`, `no` and `!include a.yaml` mean, and only the case knows its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

_CORE = "tag:yaml.org,2002:"
_MOST_VALUES = 200_000


@dataclass(frozen=True)
class Scalar:
    text: str
    tag: str
    style: str | None = field(default=None, compare=False)  # None if it has no quotes

    @property
    def is_text(self) -> bool:
        return self.tag == f"{_CORE}str"

    @property
    def value(self) -> Any:
        """Return what PyYAML makes of it, or else its text."""
        try:
            return yaml.SafeLoader("").construct_object(yaml.ScalarNode(self.tag, self.text))
        except (yaml.YAMLError, ValueError, KeyError, AttributeError):
            return self.text


class _Table(dict[Any, Any]):
    tag = f"{_CORE}map"


class _List(list[Any]):
    tag = f"{_CORE}seq"


class Documents(list[Any]):
    """The documents of a file that has several."""


def own_tag(value: object) -> str:
    """Return a value's tag, such as `!include`, unless that is one of YAML's own."""
    tag = getattr(value, "tag", "")
    return "" if tag.startswith(_CORE) and "/" not in tag else tag.replace(_CORE, "!!")


def load(text: str) -> Any:
    """Return the file's tree, with aliases and merge keys written out. May raise `YAMLError`."""
    reader = _Reader()
    documents = [reader.read(node) for node in yaml.compose_all(text, yaml.SafeLoader)]
    documents = [each for each in documents if each != Scalar("", f"{_CORE}null")] or [{}]
    return Documents(documents) if len(documents) > 1 else documents[0]


def dump(tree: Any) -> str:
    documents = tree if isinstance(tree, Documents) else [tree]
    return yaml.dump_all(
        documents, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=2**30
    )


class _Reader:
    def __init__(self) -> None:
        self._values = 0

    def read(self, node: yaml.Node) -> Any:
        self._values += 1
        if self._values > _MOST_VALUES:
            problem = f"it is over the limit of {_MOST_VALUES:,} values, with its aliases"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        if isinstance(node, yaml.ScalarNode):
            return Scalar(node.value, node.tag, node.style)
        tree = (
            _Table(self._items(node))
            if isinstance(node, yaml.MappingNode)
            else _List(map(self.read, node.value))
        )
        tree.tag = node.tag
        return tree

    def _items(self, node: yaml.MappingNode) -> Iterator[tuple[Any, Any]]:
        """Yield the keys and values. Of two with one key, the later counts."""
        own = []
        for key, value in node.value:
            name, tree = self.read(key), self.read(value)
            merged = tree[::-1] if isinstance(tree, list) else [tree]
            if not isinstance(name, Scalar):
                problem = "a key is a list or a table"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            if key.tag == f"{_CORE}merge" and all(isinstance(each, dict) for each in merged):
                yield from (item for table in merged for item in table.items())
            else:
                own.append((name.text if name.is_text else name, tree))
        yield from own


class _Writer(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, Scalar):
            return yaml.ScalarNode(data.tag, data.text, style=data.style)
        if isinstance(data, _Table):
            return self.represent_mapping(data.tag, data)
        if isinstance(data, _List):
            return self.represent_sequence(data.tag, data)
        return super().represent_data(data)
