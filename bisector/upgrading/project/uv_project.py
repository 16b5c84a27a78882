"""Upgrades a copy of a uv project through uv itself, so that the trials test what uv locks."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import tomlkit

from bisector.backends.base import Completed
from bisector.backends.local import uv_binary
from bisector.environments.uv import broken, check_infrastructure
from bisector.errors import Broken, InfrastructureError, retrying
from bisector.packages.ends.entries import Given
from bisector.packages.ends.shapes import read_end
from bisector.packages.lock import Lock
from bisector.packages.requirement import parse
from bisector.paths import project_files
from bisector.text import names
from bisector.upgrading.project.files import MARK, UserFile, comment, write_all
from bisector.upgrading.project.keepers import Keeper
from bisector.upgrading.space import Space, versions_of

_KEY = "constraint-dependencies"
_OWN_HOLD = re.compile(rf"""(?m)^[ \t]*["']([^"'\n]+)["'],?[ \t]*# {MARK}.*\n""")
_BEFORE_A_TABLE = re.compile(rf"# {MARK}.*\n\]\n(?=[\[#])")
_MOST_COPIED_BYTES = 2**20  # a larger file is linked
# These would keep uv from locking, or point it at the user's own folder.
_UNWANTED = "UV_FROZEN", "UV_LOCKED", "UV_PROJECT", "UV_WORKING_DIR", "UV_PROJECT_ENVIRONMENT"


def with_holds(pyproject: str, reasons: Mapping[str, str]) -> str:
    """Return a `pyproject.toml` with these holds in place of those that an upgrade wrote before."""
    rest = _OWN_HOLD.sub("", pyproject)
    if not reasons and rest == pyproject:
        return pyproject
    document = tomlkit.parse(rest)
    if "tool" not in document:
        document["tool"] = tomlkit.table(is_super_table=True)
    is_new = "uv" not in document["tool"]
    settings = document["tool"].setdefault("uv", tomlkit.table())
    limits = settings.setdefault(_KEY, tomlkit.array())
    if not reasons and not limits and "#" not in limits.as_string():
        del settings[_KEY]
    elif reasons:
        # Each hold gets a line of its own, ahead of the user's entries, which stay as they are.
        own = "".join(f'\n    "{pin}",  # {comment(why)}' for pin, why in reasons.items())
        inner = limits.as_string()[1:-1]
        head, newline, body = inner.partition("\n")
        if newline and (not head.strip() or head.strip().startswith("#")):
            settings[_KEY] = tomlkit.array(f"[{head}{own}\n{body}]")
        else:
            theirs = f"    {inner.strip()}\n" if inner.strip() else ""
            settings[_KEY] = tomlkit.array(f"[{own}\n{theirs}]")
    text = tomlkit.dumps(document)
    # tomlkit puts no blank line between a table that it adds and the one that follows.
    return _BEFORE_A_TABLE.sub(r"\g<0>\n", text, 1) if is_new else text


class UvProject(Keeper):
    def __init__(self, given: Given, variables: Mapping[str, str]) -> None:
        """`given` is the project's lock. `variables` say where uv looks for packages."""
        self.given = given
        self._root = given.folder
        self._settings = UserFile(self._root / "pyproject.toml")
        self._lock = UserFile(self._root / "uv.lock")
        self._variables = variables
        self._locked: dict[tuple[str, ...], str] = {}
        self.holds = [str(parse(pin) or pin) for pin in _OWN_HOLD.findall(self._settings.text)]

    def newest(self, space: Space, pins: Sequence[str]) -> Lock:
        """Move only what the suite is run with. The rest of the lock stays, as it is not tested."""
        if tuple(pins) not in self._locked:
            self._locked[tuple(pins)] = self._relock(
                dict.fromkeys(pins, ""), [*versions_of(space.good)]
            )
        return space.completed(self._installed(self._locked[tuple(pins)]))

    def write(self, reasons: Mapping[str, str], proven: Lock) -> list[str]:
        versions, text = versions_of(proven), self._locked.get(tuple(reasons))
        try:
            text = text or self._relock(reasons, [f"{n}<={v.public}" for n, v in versions.items()])
        except Broken as error:
            raise InfrastructureError(f"uv cannot lock the upgrade: {error.reason}.") from error
        locked = versions_of(self._installed(text))
        if differing := [f"{n} {v}" for n, v in locked.items() if versions.get(n) != v]:
            raise InfrastructureError(
                f"uv locks {names(differing)}, which was not tested, so nothing is written. Leave "
                "out --bad-env and --deps to test what uv chooses."
            )
        return write_all(
            {self._settings: with_holds(self._settings.text, reasons), self._lock: text}
        )

    def commands(self, pins: Sequence[str], is_written: bool) -> list[str]:
        return ["uv sync"] if is_written else []

    def _installed(self, text: str) -> Lock:
        return read_end(replace(self.given, text=text))

    def _relock(self, reasons: Mapping[str, str], upgrades: Sequence[str]) -> str:
        env = {name: value for name, value in os.environ.items() if name not in _UNWANTED}
        env |= {**self._variables, "NO_COLOR": "1", "UV_NO_WRAP": "1", "GIT_OPTIONAL_LOCKS": "0"}
        # The user's own uv writes the format that the project has agreed on.
        command = [shutil.which("uv") or uv_binary(), "lock", "--no-progress"]
        command += [f"--upgrade-package={each}" for each in upgrades]
        with tempfile.TemporaryDirectory(prefix="bisector-lock-") as scratch:
            copy = self._copy(Path(scratch))
            (copy / "pyproject.toml").write_text(with_holds(self._settings.text, reasons), "utf-8")
            (copy / "uv.lock").write_text(self._lock.text, "utf-8")

            def attempt() -> Completed:
                ran = subprocess.run(
                    command,
                    cwd=copy,
                    env=env,
                    capture_output=True,
                    stdin=subprocess.DEVNULL,
                    text=True,
                    errors="replace",
                )
                check_infrastructure(
                    done := Completed(ran.returncode, ran.stdout, ran.stderr), scratch
                )
                return done

            if not (done := retrying(attempt)).ok:
                raise broken("locking", done)
            return (copy / "uv.lock").read_text("utf-8")

    def _copy(self, scratch: Path) -> Path:
        """Copy the project, among links to its neighbours, which it may name by their paths."""
        climbs = re.findall(r"(?:\.\./)*\.\.(?=[/\"'])", self._settings.text + self._lock.text)
        levels = min(max((each.count("..") for each in climbs), default=0), len(self._root.parents))
        copy = scratch
        for folder in reversed([self._root, *self._root.parents][:levels]):
            for neighbour in set(folder.parent.iterdir()) - {folder}:
                (copy / neighbour.name).symlink_to(neighbour)
            (copy := copy / folder.name).mkdir()
        for name in set(project_files(self._root)) - {"pyproject.toml", "uv.lock"}:
            source, target = self._root / name, copy / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_file() and source.stat().st_size <= _MOST_COPIED_BYTES:
                shutil.copy(source, target)
            else:
                target.symlink_to(source)
        # git may ignore these, and a build may ask git for the project's version.
        for name in ("uv.toml", ".python-version"):
            if (self._root / name).is_file():
                shutil.copy(self._root / name, copy / name)
        tops = (folder / ".git" for folder in (self._root, *self._root.parents))
        if repository := next(filter(Path.exists, tops), None):
            (copy / ".git").symlink_to(repository)
        return copy
