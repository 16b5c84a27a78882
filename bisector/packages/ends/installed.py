"""Compares the files of an environment with those of its copy, which has the same versions."""

import filecmp
from collections import defaultdict
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name


@dataclass
class Departures:
    """Lists how the original's files depart from the copy's."""

    edited: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    unowned: list[str] = field(default_factory=list)  # code that belongs to no package
    rebuilt: list[str] = field(default_factory=list)  # packages of another build
    overlapping: list[tuple[str, ...]] = field(default_factory=list)  # packages that share files


def sites_of(folder: Path) -> list[Path]:
    # lib64 is often a link to lib.
    return sorted({site.resolve() for site in folder.glob("lib*/python3*/site-packages")})


def departures(original: Path, copy: Path) -> Departures:
    """Compare two site-packages folders."""
    found, theirs, ours = Departures(), _contents(original), _contents(copy)
    owners: dict[str, list[str]] = defaultdict(list)
    for package, files in ours.items():
        if package in theirs and theirs[package] != files:
            found.rebuilt.append(package)
        elif package in theirs:
            for file in files:
                owners[file].append(package)
    for file, packages in sorted(owners.items()):
        if not (original / file).exists():
            found.missing.append(file)
        elif (copy / file).exists() and not filecmp.cmp(original / file, copy / file):
            if len(packages) == 1:
                found.edited.append(file)
            elif tuple(packages) not in found.overlapping:
                found.overlapping.append(tuple(packages))
    owned = {file for contents in (theirs, ours) for files in contents.values() for file in files}
    code = (*original.glob("*.pth"), *original.rglob("*.py"), *original.rglob("*.so"))
    found.unowned = sorted(
        name
        for path in code
        if (name := str(path.relative_to(original))) not in owned and not (copy / name).exists()
    )
    return found


def _contents(site: Path) -> dict[str, dict[str, str]]:
    """Return the files that each package brought, with the hashes that its installer noted."""
    return {
        canonicalize_name(package.name): {
            str(file): file.hash.value if file.hash else ""
            for file in package.files or ()
            if file.suffix != ".pyc" and file.parts[0] != ".." and "-info" not in file.parts[0]
        }
        for package in metadata.distributions(path=[str(site)])
        if package.read_text("METADATA") or package.read_text("PKG-INFO")
    }
