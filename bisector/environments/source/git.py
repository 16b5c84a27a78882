"""Calls git, and reads the layout and settings of a user's own clone."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bisector.errors import InfrastructureError, disk_full
from bisector.hiding.replace import redact
from bisector.packages.git_settings import git_variables, users_git_settings
from bisector.text import note_credentials, one_line

Settings = Sequence[tuple[str, str]]
_OURS = (
    ("core.hooksPath", os.devnull),
    ("core.quotePath", "false"),
    ("core.autocrlf", "false"),
    ("core.fsmonitor", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("safe.directory", "*"),
    *((f"filter.lfs.{key}", "") for key in ("smudge", "clean", "process")),
    ("filter.lfs.required", "false"),
)
# What a hook that runs us has set to the user's own repository.
_PLACES = "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"
_FOR_FETCHING = re.compile(r"(http|credential|url)\..*|core\.sshcommand|lfs\.url")


class GitFailed(InfrastructureError):
    pass


def git(
    folder: Path,
    arguments: Sequence[str],
    settings: Settings = (),
    env: Mapping[str, str] | None = None,
    given: str = "",
) -> str:
    """Run git in the repository at `folder`, never one above it. `given` is its standard input."""
    os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")
    from git import Git, GitCommandNotFound

    # As variables, so that no credential reaches a command line or a file that a build gets.
    variables: dict[str, str | None] = dict.fromkeys(_PLACES)
    variables |= {"GIT_TERMINAL_PROMPT": "0", "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    variables |= {"GIT_DEFAULT_REF_FORMAT": "files", **(env or {})}
    variables |= git_variables([*users_git_settings(), *_OURS, *settings])
    unset = [
        f"-u{name}" for name, value in variables.items() if value is None and name in os.environ
    ]
    with tempfile.TemporaryFile() as stdin:
        stdin.write(given.encode())
        stdin.seek(0)
        try:
            status, output, errors = Git(folder).execute(
                [*(["env", *unset] if unset else []), "git", *arguments],
                istream=stdin,
                with_extended_output=True,
                with_exceptions=False,
                env={name: value for name, value in variables.items() if value is not None},
            )
        except GitCommandNotFound as error:
            raise InfrastructureError(
                "git is not installed. Install it to build commits."
            ) from error
    if status and "No space left" in errors:
        raise disk_full(str(folder))
    if status:
        raise GitFailed(f"git {arguments[0]} failed: {one_line(redact(errors), 400)}")
    return str(output)


@dataclass(frozen=True)
class Clone:
    """A repository on this machine. It is only ever read."""

    own: Path  # holds its HEAD and index
    common: Path  # holds its objects, which the worktrees of one clone share
    config: tuple[tuple[str, str], ...]

    @property
    def upstream(self) -> str | None:
        urls = {k: v for k, v in self.config if re.fullmatch(r"remote\..*\.url", k)}
        return urls.get("remote.origin.url") or next(iter(urls.values()), None)

    @property
    def for_fetching(self) -> Settings:
        """Return the settings for its logins, and for where a partial clone fetches objects."""
        config = dict(self.config)
        kept = [(key, value) for key, value in self.config if _FOR_FETCHING.fullmatch(key)]
        for key, url in self.config:
            name = key.removeprefix("remote.").removesuffix(".url")
            promised = config.get(f"remote.{name}.promisor") == "true"
            if promised or (key != name and config.get("extensions.partialclone") == name):
                remote = {"url": url, "promisor": "true", "partialclonefilter": "blob:none"}
                kept += [(f"remote.promised-{name}.{part}", text) for part, text in remote.items()]
        return kept

    def submodule_copies(self) -> Settings:
        """Return settings that make git take each submodule from this clone's copy of it."""
        copies = []
        for parent, folders, files in os.walk(self.common / "modules"):
            if "HEAD" in files:
                folders[:] = set(folders) & {"modules"}
                url = dict(_config(self.common, "--file", f"{parent}/config")).get(
                    "remote.origin.url"
                )
                copies.append((f"submodule.{parent.rpartition('/modules/')[2]}.url", parent))
                if url:
                    copies.append((f"url.{parent}.insteadOf", without_credentials(url)))
        return copies


@cache
def clone_at(folder: Path) -> Clone | None:
    try:
        own, common = git(folder, ["rev-parse", "--git-dir", "--git-common-dir"]).splitlines()
    except GitFailed:
        return None
    return Clone(folder / own, folder / common, _config(folder, "--local", "--includes"))


def _config(folder: Path, *where: str) -> tuple[tuple[str, str], ...]:
    rows = git(folder, ["config", *where, "--list", "-z"]).split("\0")
    pairs = tuple((row.partition("\n")[0], row.partition("\n")[2]) for row in rows if row)
    for _, value in pairs:
        note_credentials("", value)
    return pairs


def without_credentials(url: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)
