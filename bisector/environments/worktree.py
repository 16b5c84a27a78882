"""Copies a working tree, as it was when the work began, to where a backend's trials can read it."""

from contextlib import ExitStack
from pathlib import Path

from bisector.environments.cache import Cache, Data
from bisector.paths import project_files


def snapshot(cache: Cache, project: str, stamp: str, leases: ExitStack) -> str:
    label = f"the working tree of {project}"

    def make(folder: str) -> Data:
        for entry in cache.entries():
            if entry.data.get("label") == label:
                cache.remove(entry.name)
        cache.backend.write(folder, {".bisector-tree": b""})
        cache.backend.copy(Path(project), f"{folder}/tree", project_files(Path(project)))
        return {"label": label}

    return f"{cache.obtain(f'shared/{stamp}', leases, make).folder}/tree"
