"""Gathers a matrix's `requirements`, reading `-r` files and finding local projects."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from bisector.matrix.file.cases import existing
from bisector.matrix.file.document import Document, Place
from bisector.packages.conda.specs import is_conda
from bisector.packages.reqfile import read_requirements
from bisector.packages.web import local_path
from bisector.text import note_credentials

_FILE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(.+)")
_PROJECT = re.compile(r"(?:(?:-e|--editable)[\s=]*)?(.+?)(\[[\w, .-]+\])?")


@dataclass
class Gathered:
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    projects: list[str] = field(default_factory=list)
    hashes: list[str] = field(default_factory=list)
    # Options that the files hold.
    index_url: str | None = None
    extra_index_urls: list[str] = field(default_factory=list)
    no_index: bool = False
    find_links: list[str] = field(default_factory=list)

    @property
    def lines(self) -> list[str]:
        return [*self.requirements, *self.constraints, *self.projects, *self.hashes]


def gather(document: Document, place: Place, folder: Path, lines: list[str]) -> Gathered:
    wanted = Gathered()
    for line in lines:
        if not (named := _FILE.fullmatch(line)):
            _add(wanted, document, place, folder, line)
            continue
        path = existing(document, place, folder, named[2], "requirements file")
        file = read_requirements(path)
        constraining = "-c" in named[1]
        for each in file.lines:
            if constraining or each.constraint:
                wanted.constraints.append(each.text)
            else:
                _add(wanted, document, place, each.folder, each.text)
        wanted.hashes += file.hashes
        wanted.index_url = file.indexes.index_url or wanted.index_url
        wanted.extra_index_urls += file.indexes.extra_index_urls
        wanted.find_links += file.indexes.find_links
        wanted.no_index |= file.indexes.no_index
    return wanted


def _add(wanted: Gathered, document: Document, place: Place, folder: Path, line: str) -> None:
    line = os.path.expandvars(line) if "://" in line else line
    note_credentials("", line)
    if is_conda(line):
        return wanted.requirements.append(line)
    parts = _PROJECT.fullmatch(line)
    assert parts
    location = re.sub(r"^[\w.\[\], -]+@\s*(?=file:)", "", parts[1])
    is_path = re.match(r"[./~]|file:|[^@;\s]*(/|\.whl$)", location)
    if is_path and (path := local_path(location)):
        found = existing(document, place, folder, str(path), "project")
        if found.is_file() and found.suffix != ".whl":
            message = f"'{line}' is not a wheel or a project's folder. For a list, write -r {line}."
            raise document.error(place, message)
        wanted.projects.append(f"{found}{parts[2] or ''}")
    else:
        wanted.requirements.append(parts[1] + (parts[2] or ""))
