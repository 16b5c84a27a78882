"""Reads requirements and freeze files, as people really have them."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from bisector.decoding import decoded
from bisector.errors import UsageError
from bisector.hiding.replace import redact
from bisector.model import Indexes
from bisector.packages.hashes import hash_line, is_hash
from bisector.packages.requirement import parse
from bisector.paths import read_limited
from bisector.text import note_credentials, one_line

MOST_BYTES = 8 * 2**20
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[\s=]*(.*)")
_HASH = re.compile(r"--hash[=\s]+([\w:]+)")
_CHATTER = re.compile(r"Using Python \d|WARNING:|DEPRECATION:|\[notice\]|Package\s+Version|-{3,}\s")
_PIP_LIST = re.compile(r"([A-Za-z0-9][\w.-]*)\s+(\d\S*)(?:\s+(\S.*))?")
Read = Callable[[Path], str]


@dataclass(frozen=True)
class RequirementLine:
    text: str  # a requirement, a path, or either after "-e "
    place: str
    folder: Path
    constraint: bool = False
    hashes: tuple[str, ...] = ()


@dataclass
class RequirementsFile:
    lines: list[RequirementLine] = field(default_factory=list)
    indexes: Indexes = Indexes()

    @property
    def hashes(self) -> list[str]:
        """List the hashes of its lines, as a recipe has them."""
        return [hash_line(line.text, line.hashes) for line in self.lines if line.hashes]


def _text(path: Path) -> str:
    return decoded(read_limited(path, str(path), MOST_BYTES), str(path))


def read_requirements(path: Path, read: Read = _text) -> RequirementsFile:
    found = RequirementsFile()
    _read(path, read, found, False, set())
    return found


def _read(
    path: Path, read: Read, found: RequirementsFile, constraint: bool, seen: set[Path]
) -> None:
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    pending, start = "", 0
    for number, raw in enumerate([*read(path).splitlines(), ""], 1):
        start = start if pending else number
        line = re.split(r"(?:^|\s)#", raw.lstrip("\ufeff"), maxsplit=1)[0].strip()
        pending += line.removesuffix("\\")
        if line.endswith("\\"):
            continue
        hashes = tuple(filter(is_hash, _HASH.findall(pending)))
        text, pending = " ".join(_HASH.sub("", pending).split()), ""
        if not text or _CHATTER.match(text):
            continue
        text = os.path.expandvars(text)
        note_credentials("", text)
        option = _OPTION.fullmatch(text)
        if option and option[1] in ("-r", "--requirement", "-c", "--constraint"):
            _read(path.parent / option[2], read, found, constraint or "-c" in option[1], seen)
        elif option and option[1] not in ("-e", "--editable"):
            found.indexes = with_option(found.indexes, option[1], option[2], path.parent)
        else:
            place = f"{path}:{start}"
            text = f"-e {option[2]}" if option else _requirement(text, place)
            found.lines.append(
                RequirementLine(text, place, path.parent.absolute(), constraint, hashes)
            )


def _requirement(text: str, place: str) -> str:
    if parse(text) or re.match(r"[./~]|[\w+]+://|\S+\.whl$|[\w.-]+ ?@ ?\S", text):
        return text
    if (row := _PIP_LIST.fullmatch(text)) and (not row[3] or row[3].startswith("/")):
        return f"-e {row[3]}" if row[3] else f"{row[1]}=={row[2]}"
    raise UsageError(
        f"{place}: '{one_line(redact(text), 80)}' is not a requirement. "
        "Write name==version, as `pip freeze` does."
    )


def with_option(indexes: Indexes, name: str, value: str, folder: Path) -> Indexes:
    value = value if "://" in value else str(folder.absolute() / value)
    if name == "--no-index":
        return Indexes(find_links=indexes.find_links, no_index=True)
    if name in ("-i", "--index-url") and not indexes.no_index:
        return replace(indexes, index_url=value)
    if name == "--extra-index-url" and not indexes.no_index:
        return indexes.plus(Indexes(extra_index_urls=(value,), merged=(value,)))
    if name in ("-f", "--find-links"):
        return replace(indexes, find_links=(*indexes.find_links, value))
    return indexes
