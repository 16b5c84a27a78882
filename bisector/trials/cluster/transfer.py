"""Send a worker the files that a cell names by path."""

import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from bisector.backends.base import files_below
from bisector.model import Cell
from bisector.packages.web import local_path, local_repository
from bisector.paths import cache_dir, content_stamp, own_files, project_parts
from bisector.text import digest

_CHUNK_BYTES = 16 * 2**20
_NAMED = ".named/"


def relocate(cell: Cell, move: Callable[[Path], Path]) -> Cell:
    """Return the cell with each of this machine's paths replaced."""

    def place(location: str) -> str:
        return str(move(path)) if (path := local_path(location)) else location

    def project(text: str) -> str:
        path, extras = project_parts(text)
        return f"{move(path)}{extras}"

    case, recipe, platform = cell.case, cell.recipe, cell.platform
    # A script that is named by its whole path runs from the copy that the case carries.
    named = {f.path.removeprefix(_NAMED): f.path for f in case.files if f.path.startswith(_NAMED)}
    command = [named.get(os.path.basename(w), w) if w[:1] == "/" else w for w in case.command]
    data = {name: place(path) for name, path in case.data.items()}
    sources = tuple(
        replace(source, repository=str(move(path)))
        if source.commit and (path := local_repository(source.repository or ""))
        else source
        for source in recipe.sources
    )
    projects = tuple(map(project, recipe.projects))
    if (image := platform.image) and image.context:
        from bisector.backends.docker.dockerfile import copied_paths

        context = place(image.context) if copied_paths(image) else None
        platform = replace(platform, image=replace(image, context=context))
    return replace(
        cell,
        case=replace(
            case, command=tuple(command), data=data, project=case.project and place(case.project)
        ),
        recipe=replace(
            recipe,
            indexes=recipe.indexes.each(place),
            sources=sources,
            projects=projects,
            worktree=recipe.worktree and project(recipe.worktree),
        ),
        platform=platform,
    )


def transfer_key(path: Path) -> str:
    history = content_stamp(path / ".git") if (path / ".git").is_dir() else None
    return digest(str(path), content_stamp(path), history)


def chunks(path: Path) -> Iterator[bytes]:
    names = own_files(path) if path.is_dir() else []
    names += [f".git/{name}" for name in files_below(path / ".git")]
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w", dereference=True) as archive:
            for name in ("", *names):
                archive.add(path / name, os.path.join(path.name, name), recursive=False)
        file.seek(0)
        yield from iter(lambda: file.read(_CHUNK_BYTES), b"")


# On the worker


def _folder(key: str) -> Path:
    return cache_dir() / "received" / key


def find(key: str) -> str | None:
    return str(_folder(key)) if _folder(key).is_dir() else None


def append(draft: str, chunk: bytes) -> None:
    _folder(draft).parent.mkdir(parents=True, exist_ok=True)
    with _folder(f"{draft}.tar").open("ab") as file:
        file.write(chunk)


def unpack(draft: str, key: str) -> str:
    try:
        with tarfile.open(_folder(f"{draft}.tar")) as archive:
            archive.extractall(_folder(draft), filter="data")
        if not find(key):  # another worker of this machine may have been quicker
            _folder(draft).rename(_folder(key))
    finally:
        _folder(f"{draft}.tar").unlink()
        shutil.rmtree(_folder(draft), ignore_errors=True)
    return str(_folder(key))
