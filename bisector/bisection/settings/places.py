"""Puts a configuration where the case will look for it, and never writes to the user's file."""

import os
import re
from dataclasses import replace
from pathlib import Path

from bisector.bisection.settings.config_files import ConfigFile
from bisector.model import Case, CaseFile

_OUTSIDE = ".placed"


def with_config(case: Case, config: ConfigFile, start: Path) -> tuple[Case, str]:
    """Return the case with the configuration among its files, and that file's path.

    `start` is the folder on this machine that the case's own folder stands for.
    """
    path = Path(os.path.abspath(config.path))
    name = _name_in(case, config, path, start)
    files = (*(file for file in case.files if file.path != name), CaseFile(name, config.content))
    placed = dict.fromkeys([str(path), os.path.realpath(path)], name)
    command = tuple(anchored(word, config, start) for word in case.command)
    return replace(case, command=command, files=files, placed=placed), name


def anchored(word: str, config: ConfigFile, start: Path) -> str:
    """Spell out a path to the file that leads out of the case's folder, as `../a.yaml` does."""

    def whole(found: re.Match[str]) -> str:
        path = os.path.abspath(start / found[0])
        return path if path == os.path.abspath(config.path) else found[0]

    return re.sub(r"(?<![^\s=@,'\"])\.\./[^\s=,'\"]+", whole, word)


def _name_in(case: Case, config: ConfigFile, path: Path, start: Path) -> str:
    if case.project:
        # A write through a link or into another mount would reach the user's own file.
        top, folder = Path(case.project).resolve(), path.parent.resolve()
        name = os.path.relpath(folder / path.name, top)
        is_reachable = folder.stat().st_dev == top.stat().st_dev
    else:
        name, is_reachable = (
            os.path.normpath(Path(case.workdir, os.path.relpath(path, start))),
            True,
        )
    is_data = any(Path(name).is_relative_to(Path(case.workdir, data)) for data in case.data)
    if is_reachable and not is_data and not name.startswith("../"):
        return name
    listed = (f for f in case.files if Path(f.path).name == path.name)
    return next((f.path for f in listed if f.content == config.content), f"{_OUTSIDE}/{path.name}")
