"""Defines who keeps a project's lock, and so how an upgrade reaches the project's files."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from bisector.errors import UsageError
from bisector.packages.lock import Lock
from bisector.packages.reqfile import read_requirements
from bisector.packages.requirement import parse
from bisector.upgrading.project.files import MARK, UserFile, comment, write_all
from bisector.upgrading.space import Space

# In the order in which they are looked for.
LOCKS = (
    *("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml", "pixi.lock"),
    *("conda-lock.yml", "requirements.txt", "environment.yml"),
)
# For each tool, the command that adds holds, and the one that then takes the newest of all.
_COMMANDS = {
    "poetry.lock": ("poetry add --lock", "poetry update"),
    "pdm.lock": ("pdm add --no-sync", "pdm update"),
    "Pipfile.lock": ("pipenv install", "pipenv update"),
}
_OWN_CONSTRAINT = re.compile(rf"(?m)^(\S+)[ \t]+# {MARK}.*\n?")


def find_lock(start: Path) -> Path:
    """Return the lock of the project that holds a folder."""
    for folder in (start, *start.parents):
        if found := next((folder / name for name in LOCKS if (folder / name).is_file()), None):
            return found
        if (folder / ".git").exists():
            break
    raise UsageError(
        f"there is no {', '.join(LOCKS[:-1])} or {LOCKS[-1]} in {start} or above it. Give the "
        "environment that works with --good-env, such as the output of `pip freeze`."
    )


class Keeper:
    """Stands for a tool whose files an upgrade does not write. It gives that tool's commands."""

    holds: Sequence[str] = ()  # that an earlier upgrade wrote
    limits: Sequence[str] = ()  # that the user wrote, where the recipe does not see them

    def __init__(self, shape: str) -> None:
        self._shape = shape

    def newest(self, space: Space, pins: Sequence[str]) -> Lock:
        """Return the newest lock within the pins. Raise `Broken` if there is none."""
        return space.newest(pins)

    def write(self, reasons: Mapping[str, str], proven: Lock) -> list[str]:
        """Record the pins, each with its reason. Return the names of the files that changed."""
        return []

    def commands(self, pins: Sequence[str], is_written: bool) -> list[str]:
        """Return the commands with which the user finishes the upgrade."""
        if self._shape not in _COMMANDS:
            return [shlex.join(["pip", "lock", ".", *pins])]
        add, update = _COMMANDS[self._shape]
        return [f"{add} {shlex.join(pins)}", update] if pins else [update]


class ConstraintsFile(Keeper):
    """Keeps the holds of a requirements file, or of any other listing, in `constraints.txt`."""

    def __init__(self, folder: Path, listing: str, source: str | None) -> None:
        """`source` is the file that the `listing` is compiled from, if there is one."""
        self._file = UserFile(folder / "constraints.txt")
        self._listing, self._source = listing, source
        self._others = _OWN_CONSTRAINT.sub("", self._file.text)
        self.holds = [str(parse(pin) or pin) for pin in _OWN_CONSTRAINT.findall(self._file.text)]
        if listing != self._file.path.name:
            self.limits = [
                line.text for line in read_requirements(self._file.path, self._read).lines
            ]

    def _read(self, path: Path) -> str:
        return self._others if path == self._file.path else UserFile(path).text

    def write(self, reasons: Mapping[str, str], proven: Lock) -> list[str]:
        own = "".join(f"{pin}  # {comment(reason)}\n" for pin, reason in reasons.items())
        ending = "\n" if own and self._others and not self._others.endswith("\n") else ""
        return write_all({self._file: self._others + ending + own})

    def commands(self, pins: Sequence[str], is_written: bool) -> list[str]:
        if not self._source or (pins and not is_written):
            return []
        limits = ["--constraint", self._file.path.name] if pins or self.limits else []
        head = UserFile(self._file.path.with_name(self._listing)).text[:500]
        tool = ["uv", "pip", "compile"] if "uv pip compile" in head else ["pip-compile"]
        return [shlex.join([*tool, "--upgrade", *limits, "-o", self._listing, self._source])]
