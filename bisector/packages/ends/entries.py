"""Defines what every reader starts from, and what it collects its packages in."""

import os
import re
import sys
import tomllib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from bisector.errors import UsageError
from bisector.hiding.replace import redact
from bisector.model import Indexes, OwnIndex
from bisector.packages.compatibility import file_support, usable_here
from bisector.packages.conda.settings import name_of_channel, without_subdir
from bisector.packages.conda.specs import ANY_CHANNEL, PYTHON, Spec
from bisector.packages.hashes import hash_line, is_hash
from bisector.packages.lock import Lock, Lost, Origin, Pin
from bisector.packages.pages import File
from bisector.packages.requirement import git_address, holds, parse
from bisector.packages.versions import as_pep440
from bisector.packages.web import local_path
from bisector.text import one_line

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]*"
_CHOICE = re.compile(
    r"""extra (?P<sign>[=!])= ["'](?P<extra>[^"']*)["']"""
    r"""|["'](?P<member>[^"']*)["'] (?P<not>not )?in (?P<set>extras|dependency_groups)"""
)
# Where conda's packages were built. pip shows that folder as their origin.
CONDA_BUILD = re.compile(r"_\d+/(?:work|_h_env)|/(?:conda-bld|croot|feedstock_root)/")


@dataclass(frozen=True)
class Given:
    """Holds a file, and the settings that decide which of its entries count."""

    name: str  # as the user typed it
    path: Path
    text: str
    read: Callable[[Path], str | None]  # another file, as of the same revision
    python: str = "{}.{}.{}".format(*sys.version_info)
    extras: Collection[str] = ()
    groups: Collection[str] = ()  # beside the default ones
    member: str = ""  # the project to install, if the lock is that of a workspace
    lines_before: int = 0  # in the file, if the text is a part of it

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent

    def beside(self, name: str) -> str:
        return self.read(self.path.parent / name) or ""

    def pyproject(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.beside("pyproject.toml"))
        except ValueError as error:
            raise UsageError(f"the pyproject.toml of {self.name}: {error}. Correct it.") from error

    def applies(self, marker: str | None, groups: Collection[str] = ()) -> bool:
        """Say whether a marker holds on this machine, with this Python."""

        def decided(found: re.Match[str]) -> str:
            chosen = groups if found["set"] == "dependency_groups" else self.extras
            held = canonicalize_name(found["extra"] or found["member"] or "") in chosen
            denied = found["sign"] == "!" or bool(found["not"])
            return f"python_version {'<' if held == denied else '>='} '0'"

        return not marker or holds(_CHOICE.sub(decided, marker), self.python)


@dataclass
class Entries:
    given: Given
    pins: dict[str, Pin] = field(default_factory=dict)
    lost: list[Lost] = field(default_factory=list)
    conda_hashes: dict[str, str] = field(default_factory=dict)
    indexes: Indexes = field(default_factory=Indexes)
    assigned: dict[OwnIndex, None] = field(default_factory=dict)
    python: str | None = None
    project: Path | None = None
    folders: list[Path] = field(default_factory=list)
    hashes: list[str] = field(default_factory=list)
    unhashed: list[str] = field(default_factory=list)

    def _place(self, line: int | str | None) -> str:
        if isinstance(line, str):
            return line
        return f"{self.given.name}:{self.given.lines_before + line}" if line else self.given.name

    def fault(self, line: int | str | None, cause: str) -> UsageError:
        return UsageError(f"{self._place(line)}: {one_line(redact(cause), 300)}")

    def keep(self, pin: Pin, line: int | str | None = None) -> None:
        if not pin.same(self.pins.setdefault(pin.name, pin)):
            raise self.fault(line, f"{pin.name} is listed twice, with two versions. Keep one.")

    def add(
        self, name: str, version: str, line: int | str | None = None, origin: Origin = Origin.INDEX
    ) -> None:
        if not re.fullmatch(NAME, name):
            raise self.fault(line, f"'{name}' is not a package's name. Correct it.")
        name, parsed = canonicalize_name(name), as_pep440(version)
        if not parsed:
            self.lose(name, f"{name} {version}", line)
        elif name == "python":
            self.python = ".".join(map(str, parsed.release[:3]))
        else:
            self.keep(Pin(name, f"{name}=={parsed}", parsed, origin), line)

    def channel(self, typed: str) -> None:
        self.indexes = self.indexes.plus(Indexes(channels=(without_subdir(typed),)))

    def conda(self, spec: Spec, line: int | None = None, checksum: str | None = None) -> None:
        try:
            spec = spec.normalised()
        except ValueError as error:
            raise self.fault(line, f"{error}. Correct it.") from error
        if spec.channel != ANY_CHANNEL:
            self.channel(spec.channel)
            spec = replace(spec, channel=name_of_channel(spec.channel))
        self.keep(Pin.parse(spec.line), line)
        self.conda_hashes |= {spec.name: checksum.lower()} if checksum else {}
        if spec.name == PYTHON and (found := re.match(r"=+(3\.\d+(?:\.\d+)?)", spec.limit)):
            self.python = found[1]

    def lose(self, name: str, text: str, line: int | str | None = None) -> None:
        shown, built = one_line(redact(text), 160), bool(CONDA_BUILD.search(text))
        self.lost.append(Lost(canonicalize_name(name), shown, self._place(line), built))

    def address(self, name: str, url: str, line: int | str | None = None) -> None:
        """Add a package that came from a URL.

        A local file that is still there is taken to be the same file. A folder may have changed
        since, so its package is recorded as lost.
        """
        text, path = f"{canonicalize_name(name)} @ {url}", None
        if not parse(text):
            raise self.fault(line, f"'{text}' is not a package and its address. Correct it.")
        if "://" not in url or url.startswith("file:"):
            path = local_path(url.partition("#")[0])
        if not path or path.is_file():
            self.keep(Pin.parse(text), line)
        elif wheel := re.fullmatch(r"[^-]+-([^-]+)-.+\.whl", path.name):
            self.add(name, wheel[1], line, Origin.ALIAS)
        else:
            self.lose(name, text, line)

    def repository(self, name: str, url: str, commit: str, subdirectory: str | None = None) -> None:
        self.address(name, git_address(url, commit, subdirectory))

    def local(self, name: str, path: str) -> None:
        """Add a package that came from a folder or a file, given by its path from the lock."""
        place = (self.given.folder / (local_path(path) or path)).resolve()
        if not any((place / mark).is_file() for mark in ("pyproject.toml", "setup.py")):
            self.address(name, place.as_uri())
        elif place == self.given.folder.resolve():
            self.project = place
        else:
            self.folders.append(place)

    def index(
        self, url: str, package: str = "", explicit: bool = False, flat: bool = False
    ) -> None:
        """Add an index, or a page or folder of files, as the one that a package comes from.

        Packages that the lock does not list may come from it too, unless it is `explicit`.
        """
        package = canonicalize_name(package)
        url = url if "://" in url else os.path.normpath(self.given.folder / url)
        path = local_path(url)
        flat = (
            flat
            or url.endswith(".html")
            or bool(path and not (package and (path / package).is_dir()))
        )
        if package:
            self.assigned[OwnIndex(package, url, flat)] = None
        if not explicit and url not in self.indexes.urls:
            shared = Indexes(find_links=(url,)) if flat else Indexes(extra_index_urls=(url,))
            self.indexes = self.indexes.plus(shared)

    def files(self, name: str, files: Sequence[tuple[str, str | None]]) -> None:
        """Keep the hashes of a package's files, each given with its name or address if known."""
        if not (pin := self.pins.get(canonicalize_name(name))) or not files:
            return
        named = [(File(unquote(place).rpartition("/")[2]), each) for place, each in files]
        here = [(file, each) for file, each in named if usable_here(file)]
        minor = int(self.given.python.split(".")[1])
        if not any(file_support(file, minor) for file, _ in here):
            self.unhashed.append(pin.name)
        elif all(is_hash(each) for _, each in here):
            self.hashes.append(hash_line(pin.requirement, (each for _, each in here if each)))

    def lock(self, shape: str, partial: bool = False, requires_python: str | None = None) -> Lock:
        return Lock(
            self.pins,
            replace(self.indexes, assigned=tuple(self.assigned)),
            python=self.python,
            shape=shape,
            partial=partial,
            lost=tuple(self.lost),
            conda_hashes=self.conda_hashes,
            requires_python=requires_python and str(requires_python),
            project=self.project,
            folders=tuple(dict.fromkeys(self.folders)),
            hashes=tuple(dict.fromkeys(self.hashes)),
            unhashed=tuple(dict.fromkeys(self.unhashed)),
        )
