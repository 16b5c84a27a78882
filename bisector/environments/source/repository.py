"""A private mirror of a git repository. The user's own checkout is only ever fetched from."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from bisector.environments.cache import locked
from bisector.errors import (
    Broken,
    InfrastructureError,
    TransientError,
    UsageError,
    disk_full,
    retrying,
)
from bisector.packages import web
from bisector.paths import cache_dir
from bisector.text import digest, note_credentials, one_line, redact

_NOT_THERE = re.compile(
    r"not found|does not exist|not appear to be a git|not a git repo|not our ref|not valid"
    r"|did not contain|No url found|unadvertised object",
    re.IGNORECASE,
)
_REFUSED = re.compile(r"Authentication failed|could not read Username|error: 40[13]|\(publickey")


class GitFailed(Exception):
    pass


def local_repository(location: str) -> Path | None:
    return None if re.match(r"[\w.-]+@[\w.-]+:", location) else web.local_path(location)


def without_credentials(url: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


@cache
def _lease(folder: Path) -> ExitStack:
    """Keep `cache prune` from a mirror for as long as this process lives."""
    held = ExitStack()
    held.enter_context(locked(folder.with_suffix(".lease"), fcntl.LOCK_SH))
    return held


class Mirror:
    def __init__(self, location: str) -> None:
        note_credentials("", location)
        path = local_repository(location)
        self.location = str(path.expanduser().resolve()) if path else location
        self.url = without_credentials(self.location)
        self.is_local = path is not None
        self.folder = cache_dir() / "repositories" / digest(self.url)
        _lease(self.folder)

    def git(self, *arguments: str, check: bool = True) -> str:
        os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")
        import git

        # Credentials stay out of the mirror's settings, which are copied into builds.
        settings = {"core.hooksPath": os.devnull, "core.quotePath": "false", "gc.auto": "0"}
        settings |= {"core.autocrlf": "false", "safe.directory": "*"}
        if self.is_local:
            settings["protocol.file.allow"] = "always"
        elif self.url != self.location:
            settings[f"url.{self.location}.insteadOf"] = self.url
        env: dict[str, Any] = {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_COUNT": str(len(settings))}
        for number, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        # A hook that runs us has these set to the user's own repository.
        env |= {"GIT_DIR": str(self.folder / ".git"), "GIT_WORK_TREE": str(self.folder)}
        env["GIT_INDEX_FILE"] = str(self.folder / ".git" / "index")
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            status, output, errors = git.Git(self.folder).execute(
                ["git", *arguments], with_extended_output=True, with_exceptions=False, env=env
            )
        except git.GitCommandNotFound as error:
            raise InfrastructureError(
                "git is not installed. Install it to build commits."
            ) from error
        if status and "No space left" in errors:
            raise disk_full(str(self.folder))
        if status and check:
            raise GitFailed(one_line(redact(errors), 400))
        return "" if status else str(output)

    def fetch(self) -> None:
        """Bring the mirror up to date, with the source's own names for its branches."""
        if self.location.startswith("-") or (self.is_local and not os.path.isdir(self.location)):
            raise UsageError(
                f"there is no repository at {redact(self.url)}. Check the path or URL."
            )
        specs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
        specs += ["+refs/remotes/*:refs/remotes/*"] if self.is_local else []
        with self._locked():
            if not (self.folder / ".git" / "HEAD").exists():
                self.git("init", "--quiet", "--template=")
            self.git("config", "remote.origin.url", self.url)
            options = ["--quiet", "--prune", "--update-shallow", "--update-head-ok"]
            options += ["--no-recurse-submodules"]
            was_shallow = (self.folder / ".git" / "shallow").exists()
            options += ["--unshallow"] if was_shallow else []
            missing = UsageError(
                f"there is no repository at {redact(self.url)}. Check the path or URL."
            )
            self._download(["fetch", *options, "origin", *specs], missing)
            self.git("fetch", "--quiet", "origin", "+HEAD:refs/source/HEAD", check=False)

    def upstream(self) -> str:
        """Where people browse the project: a local checkout's own origin, if it has one."""
        asked = "config", "--file", f"{self.location}/.git/config", "remote.origin.url"
        return without_credentials(self.git(*asked, check=False)) if self.is_local else self.url

    def has(self, commit: str) -> bool:
        exists = (self.folder / ".git" / "HEAD").exists()
        return exists and self.git("cat-file", "-t", commit, check=False) == "commit"

    @contextmanager
    def checkout(self, commit: str) -> Iterator[Path]:
        """The commit's files with its submodules, held still until the block ends."""
        if not self.has(commit):
            self.fetch()
        with self._locked():
            self.git("checkout", "--quiet", "--force", "--detach", commit)
            if (self.folder / ".gitmodules").exists():
                self.git("submodule", "sync", "--quiet", "--recursive", check=False)
                update = ["submodule", "update", "--quiet", "--init", "--recursive", "--force"]
                self._download(update, Broken(f"a submodule of {commit[:12]} is not to be had"))
            self.git("clean", "-ffdxq")
            yield self.folder

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with locked(self.folder.with_suffix(".lock")):
            # Only a git that was killed can have left these, since we hold the mirror.
            for stale in self.folder.glob(".git/*.lock"):
                stale.unlink()
            yield

    def _download(self, arguments: list[str], missing: Exception) -> None:
        def attempt() -> None:
            try:
                self.git(*arguments)
            except GitFailed as error:
                if _REFUSED.search(str(error)):
                    raise InfrastructureError(
                        f"{redact(self.url)} refused git: {error}. Check the URL and credentials."
                    ) from error
                if _NOT_THERE.search(str(error)):
                    raise missing from error
                raise TransientError(
                    f"cannot fetch {redact(self.url)}: {error}. Check the URL and the network."
                ) from error

        retrying(attempt)
