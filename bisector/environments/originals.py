"""Lets a trial run in an environment of the user's own, without changing it."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from bisector.model import Recipe
from bisector.packages.web import local_path

# A recipe asks for the user's environment by this, followed by the environment's folder.
_LENT = "packages of "


def lending(folder: Path) -> tuple[str]:
    """Return a recipe's `python` that borrows every package from this environment."""
    return (f"{_LENT}{folder}",)


def lender(request: str) -> Path | None:
    return Path(request.removeprefix(_LENT)) if request.startswith(_LENT) else None


@cache
def can_cover(folder: str) -> bool:
    """Say whether a local trial can see this folder in place, with its writes kept apart."""
    if os.environ.get("BISECTOR_ISOLATE") == "0" or folder == os.sep:
        return False
    if os.geteuid() and any(map(_is_shared, Path(folder).glob("*/"))):
        return False
    program = "from bisector.supervisor.covers import main; main()"
    with tempfile.TemporaryDirectory(prefix="bisector-") as scratch:
        command = [sys.executable, "-P", "-c", program, folder, os.path.realpath(scratch)]
        return not subprocess.run(command, capture_output=True).returncode


def _is_shared(folder: Path) -> bool:
    """Say whether the user may write to another's folder, which the user's overlay cannot."""
    status = folder.stat()
    is_own = (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())
    return not is_own and not folder.is_symlink() and os.access(folder, os.W_OK)


def covered_for(recipe: Recipe) -> list[str]:
    """Return the user's folders that a recipe imports from, and that a trial must cover."""
    if not recipe.python or not (folder := lender(recipe.python[0])):
        return []
    return list(filter(can_cover, map(str, [folder.resolve(), *_editable_projects(folder)])))


def _editable_projects(folder: Path) -> list[Path]:
    records = folder.glob("lib/python3*/site-packages/*.dist-info/direct_url.json")
    origins = (json.loads(record.read_bytes()) for record in records)
    editable = (each["url"] for each in origins if each.get("dir_info", {}).get("editable"))
    return [path.resolve() for url in editable if (path := local_path(url)) and path.is_dir()]
