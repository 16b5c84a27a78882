"""Source trees to build wheels from: a commit, an sdist, or a project's folder."""

import io
import os
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bisector.backends.base import Backend, files_below
from bisector.environments.source.repository import Mirror
from bisector.errors import Broken
from bisector.model import Recipe
from bisector.packages import web
from bisector.packages.index import File, Listings, describe
from bisector.packages.requirement import name_of, parse
from bisector.paths import content_stamp, own_files, project_files

State = dict[str, list[int]]
_NAMES_AT_ONCE = 500


@dataclass(frozen=True)
class Origin:
    label: str
    identity: str  # equal for equal sources
    lineage: str  # equal for sources that can share a build tree
    lock_line: str  # after the package's name
    open: Callable[[], AbstractContextManager[tuple[Path, list[str]]]]  # a folder and its files


def commit_origin(repository: str, commit: str, subdirectory: str) -> Origin:
    mirror = Mirror(repository)

    @contextmanager
    def files() -> Iterator[tuple[Path, list[str]]]:
        with mirror.checkout(commit) as folder:
            yield folder, files_below(folder)

    url = Path(mirror.url).as_uri() if mirror.is_local else mirror.url
    url = url if "://" in url else "ssh://" + url.replace(":", "/", 1)
    line = f" @ git+{url}@{commit}" + (f"#subdirectory={subdirectory}" if subdirectory else "")
    return Origin(f"commit {commit[:10]}", commit, mirror.url, line, files)


def folder_origin(folder: Path, worktree_stamp: str | None = None) -> Origin:
    """A working tree is without its ignored files."""

    @contextmanager
    def files() -> Iterator[tuple[Path, list[str]]]:
        # The history goes along, since a project may take its version from it.
        history = [f".git/{name}" for name in files_below(folder / ".git")]
        yield folder, (project_files if worktree_stamp else own_files)(folder) + history

    identity = worktree_stamp or content_stamp(folder)
    return Origin(folder.name, identity, str(folder), f" @ {folder.as_uri()}", files)


def sdist_origin(package: str, recipe: Recipe, cutoff: str | None, listings: Listings) -> Origin:
    """The newest sdist that the recipe allows. uv cannot choose: it would build to find out."""
    lines = [*recipe.pins, *recipe.requirements, *recipe.constraints]
    wanted = [parsed for line in lines if name_of(line) == package and (parsed := parse(line))]
    allowed = [
        (release, file)
        for release in listings.releases(package, recipe.indexes)
        for file in release.files
        if not file.name.endswith(".whl")
        and all(r.specifier.contains(release.version, prereleases=True) for r in wanted)
    ]
    if not allowed:
        asked = " and ".join(map(str, wanted)) or package
        raise Broken(f"no source release of {asked} is on {describe(recipe.indexes)}")
    usual = [(r, f) for r, f in allowed if not r.yanked and not r.version.is_prerelease] or allowed
    moment = datetime.fromisoformat(cutoff) if cutoff else None
    dated = [(r, f) for r, f in usual if not moment or not r.uploads or r.uploads[0] < moment]
    release, file = dated[-1] if dated else usual[0]
    line = f"=={release.version}  # built from its sdist, against the packages here"
    identity = f"{file.name} {describe(recipe.indexes)}"
    return Origin(str(release.version), identity, identity, line, lambda: _unpacked(file))


@contextmanager
def _unpacked(file: File) -> Iterator[tuple[Path, list[str]]]:
    if path := web.local_path(file.url):
        content = path.read_bytes()
    elif (response := web.get(file.url)) is not None:
        content = response.content
    else:
        raise Broken(f"the index lists {file.name}, but does not have it")
    with tempfile.TemporaryDirectory() as folder:
        try:
            if file.name.endswith(".zip"):
                zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
            else:
                with tarfile.open(fileobj=io.BytesIO(content)) as archive:
                    archive.extractall(folder, filter="data")
        except (tarfile.TarError, zipfile.BadZipFile) as error:
            raise Broken(f"{file.name} cannot be unpacked: {error}") from error
        tops = list(Path(folder).iterdir())
        root = tops[0] if len(tops) == 1 and tops[0].is_dir() else Path(folder)
        yield root, files_below(root)


def sync(backend: Backend, source: Path, names: list[str], tree: str, before: State) -> State:
    """Make the tree's sources those named. Unchanged files keep their times, so make skips them."""
    statuses = {name: os.lstat(source / name) for name in names}
    state = {name: [s.st_size, s.st_mtime_ns, s.st_ctime_ns] for name, s in statuses.items()}
    changed = [name for name in names if before.get(name) != state[name]]
    gone = [name for name in before if name not in state]
    # Git's own files need no new time.
    touched = [name for name in changed if not name.startswith(".git/")] if before else []
    if gone:
        _for_each(backend, ["rm", "-f", "--"], gone, tree)
        # An emptied folder would still be importable, and may stand where a file now goes.
        emptied = sorted({os.path.dirname(name) for name in gone if name[:5] != ".git/"} - {""})
        _for_each(backend, ["rmdir", "-p", "--"], emptied, tree)
    backend.copy(source, tree, changed)
    _for_each(backend, ["touch", "-c", "-h", "--"], touched, tree)
    return state


def _for_each(backend: Backend, command: list[str], names: list[str], folder: str) -> None:
    for start in range(0, len(names), _NAMES_AT_ONCE):
        backend.run([*command, *names[start : start + _NAMES_AT_ONCE]], cwd=folder)
