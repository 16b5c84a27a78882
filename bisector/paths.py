"""Says where bisector keeps things, and reads and writes files."""

import hashlib
import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bisector.errors import UsageError
from bisector.text import digest

# Never part of what a user means by a folder of theirs.
_LITTER = {".git", ".hg", ".bisector", ".venv", ".nox", ".tox", "__pycache__"}
_LITTER |= {".mypy_cache", ".pytest_cache", ".ruff_cache"}
_MOST_FILES = 100_000
_MOST_COPIED_BYTES = 4 * 2**30


def cache_dir() -> Path:
    if chosen := os.environ.get("BISECTOR_CACHE_DIR"):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    return platformdirs.user_cache_path("bisector").resolve()


def results_dir() -> Path:
    return Path(os.environ.get("BISECTOR_RESULTS_DIR") or ".bisector").expanduser().absolute()


def read_limited(path: Path, name: str, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(most + 1)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}. Check the path.") from error
    if len(content) > most:
        raise UsageError(f"{name}:1: the file is over the limit of {most >> 20} MB. Split it.")
    return content


def write_whole(path: Path, text: str) -> None:
    """Write so that a reader, or a kill, finds the old content or the new and nothing between."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="replace")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def own_files(folder: Path) -> list[str]:
    """Return the relative names of a user's files, without version control, caches and results."""
    paths = filter(os.path.isfile, _own_paths(folder))
    return sorted(os.path.relpath(path, folder) for path in paths)


def _own_paths(folder: Path) -> Iterator[str]:
    """Yield each file and link below a folder."""
    ours = {str(cache_dir()), str(results_dir())}
    for parent, folders, files in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if name not in _LITTER
            and (path := os.path.join(parent, name)) not in ours
            and not os.path.exists(os.path.join(path, "pyvenv.cfg"))
        ]
        yield from (os.path.join(parent, name) for name in files)
        yield from filter(os.path.islink, (os.path.join(parent, name) for name in folders))


def folder_files(folder: Path) -> list[str]:
    """Return all of a folder's files and links, to copy it. One that is too large is refused."""
    names, size = [], 0
    for path in _own_paths(folder):
        if os.path.islink(path) or os.path.isfile(path):
            names.append(os.path.relpath(path, folder))
            size += os.lstat(path).st_size
        if size > _MOST_COPIED_BYTES or len(names) > _MOST_FILES:
            raise UsageError(
                f"trials cannot see {folder} in place here, and it is past the limit for a copy: "
                f"{_MOST_COPIED_BYTES >> 30} GB, or {_MOST_FILES:,} files. Give --project . for "
                "the code, and --data for the large folders; or run from a smaller folder."
            )
    return names


def tree_stamp(folder: Path, is_whole: bool) -> str:
    """Return the stamp of a working tree or, if `is_whole`, of all that its folder holds."""
    return _folder_stamp(folder) if is_whole else project_stamp(folder)


def _folder_stamp(folder: Path) -> str:
    """Return a stamp that changes with any file below the folder. A huge one's is always new."""
    paths = sorted(islice(_own_paths(folder), _MOST_FILES + 1))
    if len(paths) > _MOST_FILES:
        return os.urandom(8).hex()
    facts = []
    for path in paths:
        with suppress(OSError):  # other programs may be at work there
            status = os.lstat(path)
            facts.append((path, status.st_size, status.st_mtime_ns, status.st_mode))
    return digest(str(folder), facts)


def project_files(folder: Path) -> list[str]:
    """Return a working tree's files and links that are tracked, or at least not ignored."""
    command = ["git", "--no-optional-locks", "-c", "safe.directory=*", "-C", str(folder)]
    command += ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        listed = subprocess.run(command, env=env, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        listed = b""
    every = set(map(os.fsdecode, filter(None, listed.split(b"\0"))))
    venvs = tuple(name.removesuffix("pyvenv.cfg") for name in every if name.endswith("/pyvenv.cfg"))
    ours = (*venvs, *(f"{os.path.relpath(own, folder)}/" for own in (cache_dir(), results_dir())))
    names = []
    for name in sorted(every):
        path = os.path.join(folder, name)
        if name.startswith(ours) or not _LITTER.isdisjoint(name.split("/")[:-1]):
            continue
        if os.path.islink(path) or os.path.isfile(path):
            names.append(name)
        elif os.path.exists(os.path.join(path, ".git")):  # a submodule, or a repository within
            names += [os.path.join(name, below) for below in project_files(Path(path))]
    return names if every else own_files(folder)


def project_stamp(folder: Path) -> str:
    statuses = ((name, os.lstat(folder / name)) for name in project_files(folder))
    return digest(
        str(folder), [(name, s.st_size, s.st_mtime_ns, s.st_mode) for name, s in statuses]
    )


def _linked_files(folder: Path) -> list[str]:
    """Return the files behind the folder's links to other folders, which data sets often have."""
    names, seen = [], {folder.resolve()}
    folders = [folder]
    for each in folders:
        for parent, below, _ in os.walk(each):
            below[:] = [name for name in below if name not in _LITTER]
            for link in (path for name in below if (path := Path(parent, name)).is_symlink()):
                if not any(
                    link.resolve().is_relative_to(known) or known.is_relative_to(link.resolve())
                    for known in seen
                ):
                    seen.add(link.resolve())
                    folders.append(link)
                    names += [str(link.relative_to(folder) / name) for name in own_files(link)]
    return names


def content_stamp(path: Path) -> str:
    """Return a stamp that changes when a file, or any file in a folder, does. No file is read."""
    stamp = hashlib.sha256()
    for name in own_files(path) + _linked_files(path) if path.is_dir() else [""]:
        status = (path / name).stat()
        stamp.update(ascii((name, status.st_size, status.st_mtime_ns)).encode())
    return stamp.hexdigest()[:16]


def project_parts(project: str) -> tuple[Path, str]:
    """Split a project into its path and its `[extras]`."""
    path, bracket, extras = project.rpartition("[")
    named = bracket and extras.endswith("]") and not Path(project).exists()
    return (Path(path), bracket + extras) if named else (Path(project), "")
