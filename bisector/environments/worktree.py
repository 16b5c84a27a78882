"""Copies the files of a case's project to where a backend's trials can read them."""

import os
from contextlib import ExitStack
from pathlib import Path

from bisector.environments.cache import Cache, Data
from bisector.model import Cell, Source
from bisector.paths import folder_files, project_files
from bisector.text import digest

_TEST_FOLDERS = {"test", "tests"}


def snapshot(cache: Cache, cell: Cell, leases: ExitStack) -> str:
    """Return a copy of the working tree as it was when the work began.

    In a search of the project's commits, only the tests and the files that are not committed come
    from there. The rest is the commit's.
    """
    project, stamp = cell.case.project, cell.case.project_stamp
    assert project and stamp
    source = next((each for each in cell.recipe.sources if each.is_project), None)
    label = f"the working tree of {project}"
    if source and source.commit:
        label, stamp = f"{label} at {source.commit[:12]}", digest(stamp, source.commit)

    def make(folder: str) -> Data:
        for entry in cache.entries():
            if entry.data.get("label") == label:
                cache.remove(entry.name)
        cache.backend.write(folder, {".bisector-tree": b""})
        if source:
            _copy_over_commit(cache, Path(project), source, f"{folder}/tree")
        else:
            listed = folder_files if cell.case.whole_folder else project_files
            cache.backend.copy(Path(project), f"{folder}/tree", listed(Path(project)))
        return {"label": label}

    return f"{cache.obtain(f'shared/{stamp}', leases, make).folder}/tree"


def is_test(name: str) -> bool:
    *folders, file = name.split("/")
    named = file == "conftest.py" or (file.endswith(".py") and _is_test_module(file))
    return named or folders[:1] == ["testing"] or not _TEST_FOLDERS.isdisjoint(folders)


def _is_test_module(file: str) -> bool:
    return file.startswith("test_") or file.endswith("_test.py") or file == "tests.py"


def cases_files(project: Path, source: Source) -> list[str]:
    """List the files of a working tree that belong to the case: its tests, and what is new."""
    from bisector.environments.source.commit_files import CommitFiles
    from bisector.environments.source.repository import Mirror

    assert source.repository and source.commit
    mirror, tracked = Mirror(source.repository), set[str]()
    if not mirror.has(source.commit):
        mirror.fetch()
    for commit in filter(mirror.has, (source.commit, "refs/source/HEAD")):
        tracked.update(CommitFiles(mirror, commit, project).blobs)

    def is_tracked(name: str) -> bool:
        path = Path(source.subdirectory, name)
        return any(str(each) in tracked for each in (path, *path.parents))  # or its submodule

    return [name for name in project_files(project) if is_test(name) or not is_tracked(name)]


def _copy_over_commit(cache: Cache, project: Path, source: Source, tree: str) -> None:
    from bisector.backends.base import files_below
    from bisector.environments.source.lfs import fill_pointers
    from bisector.environments.source.repository import Mirror

    assert source.repository and source.commit
    own = cases_files(project, source)
    # A checkout apart from that of the builds, whose files must keep their times.
    mirror = Mirror(source.repository, "trees")
    with mirror.checkout(source.commit) as top:
        fill_pointers(mirror, source.commit)
        folder = top / source.subdirectory
        committed = [name for name in files_below(folder, without=".git") if not is_test(name)]
        cache.backend.copy(folder, tree, committed)
    # A new file gives way to a folder of the commit, and a new folder to a file.
    taken = {str(each) for name in committed for each in (Path(name), *Path(name).parents)}
    files = set(committed)
    fitting = [
        name
        for name in own
        if name not in taken and files.isdisjoint(map(os.fspath, Path(name).parents))
    ]
    cache.backend.copy(project, tree, fitting)
