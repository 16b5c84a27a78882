"""Supplies the history, and git itself, to a build that takes its version from git."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from enum import Enum
from pathlib import Path

from bisector.backends.base import files_below
from bisector.environments.cache import Cache, Data
from bisector.environments.source.git import git
from bisector.environments.source.repository import Mirror
from bisector.paths import content_stamp, write_whole
from bisector.text import digest

Files = dict[str, Path]  # each name in a tree, and the folder that it is in here
_LEFT_OUT = {"objects", "lfs", "logs", "bisector"}


class Reach(Enum):
    """Says how a build gets at git's objects."""

    SHARED = "it reads this machine's"
    LIGHT = "a copy of every commit and tag, but of one commit's files only"
    WHOLE = "a copy of all, since a command of the user's may ask for any"


def history_files(mirror: Mirror, commit: str, reach: Reach) -> Files:
    """Return the files of a `.git` folder for a build tree. The caller holds the mirror's lock."""
    files: Files = {}
    for parent, folders, names in os.walk(mirror.git_dir):
        folders[:] = set(folders) - (_LEFT_OUT if parent == str(mirror.git_dir) else set())
        files |= {os.path.relpath(f"{parent}/{n}", mirror.folder): mirror.folder for n in names}
    folder = mirror.git_dir / "bisector" / ("shared" if reach is Reach.SHARED else "packed")
    objects = folder / ".git" / "objects"
    if reach is Reach.SHARED:
        write_whole(objects / "info" / "alternates", f"{mirror.git_dir / 'objects'}\n")
    else:
        _pack(mirror, commit, reach, objects)
    return files | dict.fromkeys(files_below(folder), folder)


def _pack(mirror: Mirror, commit: str, reach: Reach, objects: Path) -> None:
    (objects / "pack").mkdir(parents=True, exist_ok=True)
    listing = "rev-list", "--objects", "--no-object-names", "--missing=allow-any", commit
    history = ["--all"]
    if reach is Reach.LIGHT:
        history.append("--filter=tree:0")
    wanted = f"{mirror.git(*listing, *history)}\n{mirror.git(*listing, '--no-walk')}\n"
    there = {"GIT_OBJECT_DIRECTORY": str(objects), "GIT_NO_LAZY_FETCH": "1"}
    checked = git(mirror.folder, ["cat-file", "--batch-check"], env=there, given=wanted)
    if lacking := re.findall(r"(?m)^(\w+) missing$", checked):
        mirror.git(
            "pack-objects", "--quiet", f"{objects}/pack/pack", given="\n".join([*lacking, ""])
        )


def lend_git(cache: Cache, leases: ExitStack) -> str:
    """Return a folder with this machine's git and its libraries, for an image that has none."""
    backend, program = cache.backend, shutil.which("git")
    if backend.shares_files or not program or not shutil.which("ldd"):
        return ""
    binary = Path(program).resolve()

    def make(folder: str) -> Data:
        needs = subprocess.run(["ldd", binary], capture_output=True, text=True).stdout
        libraries = re.findall(r"(/\S+) \(0x", needs)
        loader = next((Path(path).name for path in libraries if "/ld-" in path), "")
        start = f"{folder}/lib/{loader} --library-path {folder}/lib " if loader else ""
        with tempfile.TemporaryDirectory() as draft:
            os.mkdir(f"{draft}/lib")
            for path in libraries:
                shutil.copy(path, f"{draft}/lib")
            shutil.copy(binary, f"{draft}/lib/git")
            Path(draft, "git").write_text(f'#!/bin/sh\nexec {start}{folder}/lib/git "$@"\n')
            Path(draft, "git").chmod(0o755)
            backend.copy(Path(draft), folder, files_below(Path(draft)))
        return {"label": "this machine's git"}

    return cache.obtain(f"shared/{digest('git', content_stamp(binary))}", leases, make).folder
