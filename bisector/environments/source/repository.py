"""Keeps a private mirror of a git repository. The mirror of a local one borrows its objects."""

import fcntl
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from bisector.environments.cache import locked
from bisector.environments.source.git import (
    Clone,
    GitFailed,
    Settings,
    clone_at,
    git,
    without_credentials,
)
from bisector.errors import Broken, InfrastructureError, TransientError, UsageError, retrying
from bisector.hiding.replace import redact
from bisector.packages import web
from bisector.paths import cache_dir, write_whole
from bisector.text import digest, note_credentials

_NOT_THERE = re.compile(
    r"not found|does not exist|not appear to be a git|not a git repo|not our ref|not valid"
    r"|did not contain|No url found|unadvertised object|unable to read|invalid object",
    re.IGNORECASE,
)
_UNREACHABLE = re.compile(r"unable to access|resolve host|Connection (refused|timed out)")
_REFUSED = re.compile(r"Authentication failed|could not read Username|error: 40[13]|\(publickey")


@cache
def _lease(folder: Path) -> ExitStack:
    """Stop `cache prune` from removing a mirror for as long as this process lives."""
    held = ExitStack()
    held.enter_context(locked(folder.with_suffix(".lease"), fcntl.LOCK_SH))
    return held


class Mirror:
    def __init__(self, location: str, purpose: str = "commits") -> None:
        note_credentials("", location)
        path = web.local_repository(location)
        self.location = str(path.expanduser().resolve()) if path else location
        self.url = without_credentials(self.location)
        self.is_local = path is not None
        key = digest(self.url, purpose) if self.is_local else digest(self.url)
        self.folder = cache_dir() / "repositories" / key
        self.git_dir = self.folder / ".git"
        _lease(self.folder)

    @property
    def clone(self) -> Clone | None:
        return (
            clone_at(Path(self.location))
            if self.is_local and Path(self.location).is_dir()
            else None
        )

    def git(
        self, *arguments: str, check: bool = True, settings: Settings = (), given: str = ""
    ) -> str:
        own = [("protocol.file.allow", "always")] if self.is_local else []
        if self.clone:
            own += self.clone.for_fetching
        # For the whole host, since a relative submodule is there too.
        if login := re.match(r"https?://[^/]*@[^/]*/", self._upstream):
            own.append((f"url.{login[0]}.insteadOf", without_credentials(login[0])))
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            return git(self.folder, arguments, [*own, *settings], given=given)
        except GitFailed:
            if check:
                raise
            return ""

    @property
    def _upstream(self) -> str:
        return (self.clone and self.clone.upstream) or self.location

    def upstream(self) -> str:
        """Return where people browse the project: a local checkout's own origin, if it has one."""
        return without_credentials(self._upstream)

    def fetch(self) -> None:
        """Bring the mirror up to date, with the source's own names for its branches."""
        clone_at.cache_clear()
        missing = UsageError(
            f"there is no repository at {redact(self.url)}. Check the path or URL."
        )
        if self.location.startswith("-") or (self.is_local and not self.clone):
            raise missing
        with self.locked():
            if not (self.git_dir / "HEAD").exists():
                hashes = (
                    dict(self.clone.config).get("extensions.objectformat") if self.clone else None
                )
                init = ["init", "--quiet", "--template="]
                if hashes:
                    init.append(f"--object-format={hashes}")
                self.git(*init)
            self.git("config", "remote.origin.url", self.upstream())
            if self.clone:
                return self._borrow(self.clone)
            options = ["--quiet", "--prune", "--update-shallow", "--update-head-ok"]
            options.append("--no-recurse-submodules")
            if (self.git_dir / "shallow").exists():
                options.append("--unshallow")
            # Files come later, and only those of the commits that are searched.
            options.append("--filter=blob:none")
            specs = "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"
            self._download(["fetch", *options, "origin", *specs], missing)
            self.git("fetch", "--quiet", "origin", "+HEAD:refs/source/HEAD", check=False)

    def _borrow(self, clone: Clone) -> None:
        """Share the clone's objects and copy only its refs, however long its history is."""
        source = Path(self.location)
        asked = [
            "for-each-ref",
            "--format=%(objectname) %(refname)",
            "refs/heads",
            "refs/tags",
            "refs/remotes",
        ]
        refs = git(source, asked)
        write_whole(self.git_dir / "objects/info/alternates", f"{clone.common / 'objects'}\n")
        write_whole(self.git_dir / "packed-refs", refs and f"{refs}\n")
        write_whole(self.git_dir / "HEAD", "ref: refs/heads/bisector/unborn\n")
        for name in ("shallow", "refs/source/HEAD"):
            (self.git_dir / name).unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(clone.common / "shallow", self.git_dir / "shallow")
        with suppress(GitFailed):
            head = git(source, ["rev-parse", "--verify", "HEAD"])
            write_whole(self.git_dir / "refs/source/HEAD", f"{head}\n")

    def fetch_blobs(self, hashes: Collection[str], commits: Sequence[str]) -> None:
        """Fetch those of these files that the mirror lacks, at once. The commits hold them."""
        if self.is_local or not hashes:
            return
        listing = "rev-list", "--objects", "--no-walk", "--missing=print", "--stdin"
        rows = self.git(*listing, given="".join(f"{commit}\n" for commit in commits)).splitlines()
        if lacking := sorted({row[1:] for row in rows if row[0] == "?"}.intersection(hashes)):
            fetch = "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--filter=blob:none"
            settings, given = [("fetch.negotiationAlgorithm", "noop")], "\n".join([*lacking, ""])
            # If this fails, git still fetches each file when it is read.
            self.git(*fetch, "--stdin", "origin", check=False, settings=settings, given=given)

    def blobs(self, hashes: Collection[str]) -> dict[str, bytes]:
        """Return the content of these files, each given by its hash."""
        asked = "".join(f"{each}\n" for each in hashes)
        listed = self.git("cat-file", "--batch", given=asked) if hashes else ""
        data, at, found = listed.encode("utf-8", "surrogateescape") + b"\n", 0, {}
        for name in hashes:
            header = data[at : data.index(b"\n", at)]
            if header.endswith(b" missing"):
                raise Broken(f"the repository lacks the file {name}")
            at += len(header) + 1
            found[name] = data[at : at + int(header.split()[2])]
            at += len(found[name]) + 1
        return found

    def has(self, commit: str) -> bool:
        exists = (self.git_dir / "HEAD").exists()
        return exists and self.git("cat-file", "-t", commit, check=False) == "commit"

    @contextmanager
    def checkout(self, commit: str) -> Iterator[Path]:
        """Check out the commit with its submodules, and lock the files until the block ends."""
        if not self.has(commit):
            self.fetch()
        with self.locked():
            lacking = Broken(f"the files of {commit[:12]} are not to be had")
            self._download(["checkout", "--quiet", "--force", "--detach", commit], lacking)
            if (self.folder / ".gitmodules").exists():
                self._update_submodules(commit)
            self.git("clean", "-ffdxq")
            yield self.folder

    def _update_submodules(self, commit: str) -> None:
        update = ["submodule", "update", "--quiet", "--init", "--recursive", "--force"]
        if copies := self.clone and self.clone.submodule_copies():
            with suppress(GitFailed):
                self.git(*update, settings=copies)
                return
        self.git("submodule", "sync", "--quiet", "--recursive", check=False)
        self._download(update, Broken(f"a submodule of {commit[:12]} is not to be had"))

    @contextmanager
    def locked(self) -> Iterator[None]:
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
                place = redact(self.upstream())
                if _REFUSED.search(str(error)):
                    raise InfrastructureError(
                        f"{place} refused the login. {error}. Check the URL and credentials."
                    ) from error
                if _NOT_THERE.search(str(error)) and not _UNREACHABLE.search(str(error)):
                    raise missing from error
                raise TransientError(
                    f"cannot fetch from {place}. {error}. Check the URL and the network."
                ) from error

        retrying(attempt)
