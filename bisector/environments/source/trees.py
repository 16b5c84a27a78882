"""Provides source trees to build wheels from: a commit, an sdist, or a project's folder."""

import io
import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from bisector.backends.base import Backend, files_below
from bisector.environments.deliveries import check_content, not_served
from bisector.environments.source.git import clone_at
from bisector.environments.source.lfs import fill_pointers
from bisector.environments.source.repository import Mirror
from bisector.environments.source.versioning import Files, Reach, history_files
from bisector.errors import Broken
from bisector.model import Recipe
from bisector.packages import web
from bisector.packages.index import Listings, describe
from bisector.packages.pages import File
from bisector.packages.requirement import name_of, parse
from bisector.paths import content_stamp, own_files, project_files

State = dict[str, list[int]]
_NAMES_AT_ONCE = 500


@dataclass(frozen=True)
class Tree:
    root: Path
    files: Files
    pointers: dict[str, bytes] = field(default_factory=dict)  # of the LFS files that are absent


@dataclass(frozen=True)
class SourceTree:
    label: str
    identity: str  # equal for equal sources
    lineage: str  # equal for sources that can share a build tree
    lock_line: str  # after the package's name
    open: Callable[[Reach], AbstractContextManager[Tree]]


def commit_origin(repository: str, commit: str, subdirectory: str) -> SourceTree:
    mirror = Mirror(repository)

    @contextmanager
    def files(reach: Reach) -> Iterator[Tree]:
        with mirror.checkout(commit) as folder:
            pointers = fill_pointers(mirror, commit)
            own = dict.fromkeys(files_below(folder, without=".git"), folder)
            yield Tree(folder, own | history_files(mirror, commit, reach), pointers)

    url = Path(mirror.url).as_uri() if mirror.is_local else mirror.url
    url = url if "://" in url else "ssh://" + url.replace(":", "/", 1)
    line = f" @ git+{url}@{commit}" + (f"#subdirectory={subdirectory}" if subdirectory else "")
    return SourceTree(f"commit {commit[:10]}", commit, mirror.url, line, files)


def folder_origin(folder: Path, worktree_stamp: str | None = None) -> SourceTree:
    """Return a folder as a source tree. A working tree leaves out its ignored files."""

    @contextmanager
    def files(reach: Reach) -> Iterator[Tree]:
        own = dict.fromkeys((project_files if worktree_stamp else own_files)(folder), folder)
        own.pop(".git", None)
        if not (folder / ".git").exists() or not shutil.which("git") or not clone_at(folder):
            yield Tree(folder, own)
            return
        (mirror := Mirror(str(folder), "working tree")).fetch()
        with mirror.locked():
            if not (head := mirror.git("rev-parse", "--verify", "refs/source/HEAD", check=False)):
                yield Tree(folder, own)
                return
            mirror.git("update-ref", "--no-deref", "HEAD", head)
            mirror.git("read-tree", head)
            assert mirror.clone
            for index in (mirror.clone.own / "index", *mirror.clone.own.glob("sharedindex.*")):
                with suppress(FileNotFoundError):
                    shutil.copy(index, mirror.git_dir)  # it has the files that are only staged
            yield Tree(folder, own | history_files(mirror, head, reach))

    identity = worktree_stamp or content_stamp(folder)
    return SourceTree(folder.name, identity, str(folder), f" @ {folder.as_uri()}", files)


def sdist_origin(
    package: str, recipe: Recipe, cutoff: str | None, listings: Listings
) -> SourceTree:
    """Return the newest sdist that the recipe allows. uv would have to build one to choose."""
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
        raise Broken(f"no source release of {asked} is on {describe(recipe.indexes, package)}")
    usual = [(r, f) for r, f in allowed if not r.yanked and not r.version.is_prerelease] or allowed
    moment = datetime.fromisoformat(cutoff) if cutoff else None
    dated = [(r, f) for r, f in usual if not moment or not r.uploads or r.uploads[0] < moment]
    release, file = dated[-1] if dated else usual[0]
    line = f"=={release.version}  # built from its sdist, against the packages here"
    identity = f"{file.name} {describe(recipe.indexes)}"
    return SourceTree(str(release.version), identity, identity, line, lambda reach: _unpacked(file))


@contextmanager
def _unpacked(file: File) -> Iterator[Tree]:
    if path := web.local_path(file.url):
        content = path.read_bytes()
    elif (response := web.get(file.url)) is not None:
        check_content(file, content := response.content)
    else:
        raise not_served(file)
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
        yield Tree(root, dict.fromkeys(files_below(root), root))


def sync(backend: Backend, files: Files, tree: str, before: State) -> State:
    """Make the tree's sources those named. Unchanged files keep their times, so make skips them."""
    statuses = {name: os.lstat(f"{folder}/{name}") for name, folder in files.items()}
    state = {name: [s.st_size, s.st_mtime_ns, s.st_ctime_ns] for name, s in statuses.items()}
    changed = [name for name in files if before.get(name) != state[name]]
    gone = [name for name in before if name not in state]
    # Git's own files need no new time.
    touched = [name for name in changed if not name.startswith(".git/")] if before else []
    if gone:
        for_each(backend, ["rm", "-f", "--"], gone, tree)
        # An emptied folder would still be importable, and may stand where a file now goes.
        emptied = sorted(
            {os.path.dirname(name) for name in gone if not name.startswith(".git/")} - {""}
        )
        for_each(backend, ["rmdir", "-p", "--"], emptied, tree)
    for folder in set(files.values()):
        backend.copy(folder, tree, [name for name in changed if files[name] == folder])
    for_each(backend, ["touch", "-c", "-h", "--"], touched, tree)
    return state


def for_each(backend: Backend, command: list[str], names: list[str], folder: str) -> None:
    for start in range(0, len(names), _NAMES_AT_ONCE):
        backend.run([*command, *names[start : start + _NAMES_AT_ONCE]], cwd=folder)
