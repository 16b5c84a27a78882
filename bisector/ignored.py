"""Asks git which files it ignores."""

import os
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path


def ignored_by_git(paths: Iterable[Path]) -> set[Path]:
    """Return those of the paths that their repository ignores. Outside one, none is ignored."""

    @cache
    def place(folder: Path) -> tuple[Path, Path | None]:
        real = folder.resolve()
        return real, next((top for top in (real, *real.parents) if _is_repository(top)), None)

    by_repository: dict[Path, dict[bytes, Path]] = {}
    for path in paths:
        folder, top = place(path.parent)
        if top:
            name = b"./" + os.fsencode((folder / path.name).relative_to(top))
            by_repository.setdefault(top, {})[name] = path
    return {
        names[name]
        for top, names in by_repository.items()
        for name in _check_ignore(top, names)
        if name in names
    }


def _is_repository(folder: Path) -> bool:
    return os.path.exists(folder / ".git")


def _check_ignore(top: Path, names: Iterable[bytes]) -> list[bytes]:
    command = ["git", "--no-optional-locks", "-c", "safe.directory=*", "-C", str(top)]
    command += ["check-ignore", "-z", "--stdin"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    with suppress(OSError):  # git may not be installed
        asked = b"".join(name + b"\0" for name in names)
        return subprocess.run(command, input=asked, env=env, capture_output=True).stdout.split(
            b"\0"
        )
    return []
