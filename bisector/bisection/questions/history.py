"""Answers the questions that a commit search asks of a repository's history."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector.environments.source.commit_files import CommitFiles
from bisector.environments.source.repository import Mirror
from bisector.errors import UsageError, did_you_mean
from bisector.findings import Commit
from bisector.hiding.replace import redact
from bisector.packages.versions import as_pep440
from bisector.text import one_line

_MOST_FILES = 500
_FORGES = {"github.com": "commit", "gitlab.com": "-/commit", "bitbucket.org": "commits"}


@dataclass(frozen=True)
class Edit:
    """Holds the lines that a commit put into one file and took out, without their indentation."""

    added: set[str] = field(default_factory=set)
    removed: set[str] = field(default_factory=set)


def check_ref(ref: str) -> None:
    if ref.startswith("-") or not ref.strip():
        raise UsageError(
            f"'{ref}' is not a ref: none starts with '-'. Give a tag, a branch or a hash."
        )


class History:
    def __init__(self, location: str) -> None:
        self.mirror = Mirror(location)
        self.mirror.fetch()
        self.name = redact(self.mirror.url)
        self._git = self.mirror.git

    def find(self, ref: str) -> str | None:
        check_ref(ref)
        # HEAD means the source's own, and a URL's branches have no "origin/".
        for spelling in (
            re.sub(r"^(HEAD|@)(?![\w{/-])", "refs/source/HEAD", ref),
            ref.removeprefix("origin/"),
        ):
            asked = "rev-parse", "--verify", "--quiet", "--end-of-options", f"{spelling}^{{commit}}"
            if spelling[:4] != "HEAD" and (found := self._git(*asked, check=False)):
                return found
        if re.fullmatch(r"[0-9a-f]{40}", ref) and not self.mirror.is_local:
            self._git("fetch", "--quiet", "origin", f"{ref}:refs/kept/{ref}", check=False)
        return ref if self.mirror.has(ref) and len(ref) == 40 else None

    def resolve(self, ref: str) -> str:
        if found := self.find(ref):
            return found
        refs = self._git("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/tags")
        advice = self._shallow() or did_you_mean(ref, refs.splitlines())
        raise UsageError(f"no ref '{ref}' in {self.name}. {advice}")

    def _shallow(self) -> str:
        if self._git("rev-parse", "--is-shallow-repository") != "true":
            return ""
        return "It is a shallow clone: run `git fetch --unshallow` in it, or give its URL."

    def base(self, one: str, other: str) -> str:
        if found := self._git("merge-base", one, other, check=False):
            return found
        advice = self._shallow() or "Their histories are unrelated; give two refs of one project."
        raise UsageError(
            f"{one[:12]} and {other[:12]} have no common ancestor in {self.name}. {advice}"
        )

    def common(self, one: str, other: str) -> str | None:
        return self._git("merge-base", one, other, check=False) or None

    def line(self, old: str, new: str) -> list[tuple[str, str]]:
        """Return hashes and dates from `old` to `new`, along first parents where possible."""
        rows = self._git("log", "--ancestry-path", "--format=%H %cI %P", f"{old}..{new}")
        known = {words[0]: words[1:] for words in map(str.split, rows.splitlines())}
        path = []
        while new != old:
            date, *parents = known[new]
            path.append((new, date))
            new = next(parent for parent in parents if parent in known or parent == old)
        return [(old, self.date(old)), *path[::-1]]

    def whole_line(self, new: str) -> list[tuple[str, str]]:
        """Return hashes and dates from the root to `new`, along first parents."""
        rows = self._git("log", "--first-parent", "--reverse", "--format=%H %cI", new).splitlines()
        return [(row.split()[0], row.split()[1]) for row in rows]

    def changed_files(self, commits: Sequence[str]) -> dict[str, list[str]]:
        """Return the files that each commit changes from the one before it.

        Only trees are read, which even a partial clone has.
        """
        listed = self._compare(commits, "--name-only", "--no-renames", "--always")
        parts = re.split(r"(?m)^([0-9a-f]{40,64})$", listed)[1:]
        return {c: files.split("\n")[1:] for c, files in zip(parts[::2], parts[1::2], strict=True)}

    def fetch_changes(self, commits: Sequence[str]) -> None:
        """Fetch at once the files that these commits change, which git would fetch one by one."""
        if not self.mirror.is_local:
            rows = self._compare(commits, "--raw", "--no-renames", "--no-abbrev")
            hashes = re.findall(r"(?m)^:\d+ \d+ (\w+) (\w+) ", rows)
            self.mirror.fetch_blobs({each for pair in hashes for each in pair}, commits)

    def tree(self, commit: str) -> dict[str, str]:
        """Return git's hash of each of the commit's files, by its path."""
        return CommitFiles(self.mirror, commit, self.mirror.folder).blobs

    def touching(self, commits: Sequence[str], word: str) -> set[str]:
        """Return the commits that add or remove a use of the word.

        Return none for a partial clone, which would have to fetch every file to tell.
        """
        if self._is_partial:
            return set()
        found = self._compare(commits, "--name-only", "--no-renames", f"-S{word}")
        return set(found.splitlines()).intersection(commits)

    def edits(
        self, pairs: Sequence[tuple[str, str]], paths: Sequence[str]
    ) -> dict[str, dict[str, Edit]]:
        """Return, for the newer commit of each pair, its edit of each of these files.

        Return none for a partial clone, which would have to fetch every file to tell.
        """
        if self._is_partial:
            return {}
        given = "".join(f"{new} {old}\n" for old, new in pairs)
        flags = "-r", "--stdin", "--patch", "--unified=0", "--no-renames", "--no-prefix"
        only = [f":(literal){path}" for path in paths[:_MOST_FILES]]
        listed = self._git("diff-tree", *flags, "--", *only, given=given, check=False)
        edits: dict[str, dict[str, Edit]] = {}
        files: dict[str, Edit] = {}
        edit, in_hunk = Edit(), False
        for row in listed.split("\n"):
            if re.fullmatch(r"[0-9a-f]{40,64}", row):
                files = edits[row] = {}
            elif row.startswith("diff --git "):
                header = row.removeprefix("diff --git ")
                edit, in_hunk = files.setdefault(header[: len(header) // 2], Edit()), False
            elif row.startswith("@@"):
                in_hunk = True
            elif in_hunk and row.startswith(("+", "-")) and re.search(r"\w", row):
                (edit.added if row[0] == "+" else edit.removed).add(row[1:].strip())
        return edits

    def messages(self, old: str, new: str) -> dict[str, str]:
        """Return the message of every commit that `new` has and `old` lacks, oldest first."""
        listed = self._git("log", "-z", "--reverse", "--format=%H %B", f"{old}..{new}")
        rows = (row.partition(" ") for row in listed.split("\0") if row)
        return {commit: message for commit, _, message in rows}

    def descendants(self, old: str, new: str) -> list[str]:
        """Return the commits that come from `old` and lead to `new`."""
        return self._git("rev-list", "--ancestry-path", f"{old}..{new}").split()

    @property
    def _is_partial(self) -> bool:
        clone = self.mirror.clone
        return bool(clone and any(key.endswith(".promisor") for key, _ in clone.for_fetching))

    def _compare(self, commits: Sequence[str], *flags: str) -> str:
        pairs = "".join(f"{new} {old}\n" for old, new in pairwise(commits))
        return self._git("diff-tree", "-r", "--stdin", *flags, given=pairs, check=False)

    def is_ancestor(self, old: str, new: str) -> bool:
        return self.common(old, new) == old

    def date(self, commit: str) -> str:
        return self._git("show", "--no-patch", "--format=%cI", commit)

    def moment(self, commit: str) -> datetime:
        return datetime.fromisoformat(self.date(commit))

    def subject(self, commit: str) -> str:
        return self._git("show", "--no-patch", "--format=%s", commit)

    def dated(self, start: datetime, end: datetime, most: int) -> list[str]:
        """Return the last commits of any branch between two moments, newest first."""
        limits = f"--since={start.isoformat()}", f"--until={end.isoformat()}", f"--max-count={most}"
        return self._git("rev-list", "--branches", "--tags", "--remotes", *limits).split()

    def apart(self, one: str, other: str) -> tuple[int, int]:
        """Count the commits that only the one has, and those that only the other has."""
        counts = self._git("rev-list", "--left-right", "--count", f"{one}...{other}").split()
        return int(counts[0]), int(counts[1])

    def parents(self, commit: str) -> list[str]:
        return self._git("show", "--no-patch", "--format=%P", commit).split()

    def between(self, old: str, new: str) -> list[str]:
        """Return every commit that `new` has and `old` lacks, merged ones too, oldest first."""
        return self._git("rev-list", "--reverse", "--topo-order", f"{old}..{new}").split()

    def has_merges(self, one: str, other: str) -> bool:
        return bool(self._git("rev-list", "--merges", "--max-count=1", f"{one}...{other}"))

    def project_folder(self, commit: str, package: str) -> str:
        """Return the project's folder: the repository's top, or else the only one that fits."""
        files = self._git("ls-tree", "-r", "--name-only", commit).splitlines()
        marks = (re.fullmatch(r"((?:[^/]+/){0,2})(?:pyproject\.toml|setup\.py)", f) for f in files)
        folders = sorted({mark[1].rstrip("/") for mark in marks if mark})
        named = [f for f in folders if canonicalize_name(f.rpartition("/")[2]) == package]
        if "" in folders or len(named or folders) == 1:
            return "" if "" in folders else (named or folders)[0]
        if not folders and "requirements.txt" in files:
            return ""  # an application, which runs from its files
        found = (
            f"several projects ({', '.join(folders[:6])})"
            if folders
            else "no pyproject.toml or setup.py"
        )
        raise UsageError(f"{self.name} has {found}. Give --subdirectory or --build.")

    def project_names(self, commit: str) -> set[str]:
        """Return the names that projects near the top of the repository state literally."""
        files = "pyproject.toml", "setup.cfg", "setup.py"
        places = [f":(glob){level}{name}" for level in ("", "*/") for name in files]
        rows = self._git("grep", "-h", "-w", "name", commit, "--", *places, check=False)
        found = re.findall(
            r"""(?m)(?:^|setup\()\s*name\s*=\s*(?:["']([\w.-]+)["']|([\w.-]+)$)""", rows
        )
        return {canonicalize_name(quoted or bare) for quoted, bare in found}

    def tag(self, package: str, version: Version) -> str | None:
        return self.tags_of(package, [version]).get(version)

    def tags_of(self, package: str, versions: Sequence[Version]) -> dict[Version, str]:
        """Return the commit of each of these releases that has a tag."""
        name = re.escape(canonicalize_name(package)).replace("\\-", "[-_.]?")
        tags, spelled = self._git("tag", "--list").splitlines(), dict[Version | None, str]()
        # A tag that names the package comes first, for a repository of several.
        for prefix in (
            rf"(?:\w+/)?{name}(?:[-_/@ ]|==)?v?",
            r"(?:(?:releases?|rel|version|tags?)[-_/]?)?v?\.?",
        ):
            for tag in tags:
                if found := re.fullmatch(rf"{prefix}(\d.*)", tag, re.IGNORECASE):
                    spelled.setdefault(as_pep440(re.sub(r"(?<=\d)[_-](?=\d)", ".", found[1])), tag)
        named = {version: spelled.get(as_pep440(version.public)) for version in versions}
        commits = {v: self.find(f"refs/tags/{tag}") for v, tag in named.items() if tag}
        return {version: commit for version, commit in commits.items() if commit}

    def details(self, commit: str) -> Commit:
        subject, author, date = self._git(
            "show", "--no-patch", "--format=%s%x00%an%x00%aI", commit
        ).split("\0")
        before = self.parents(commit)[:1] or ["--root"]
        files = self._git("diff-tree", "-r", "--name-only", "--no-commit-id", *before, commit)
        changed = tuple(files.splitlines()[:_MOST_FILES])
        links = self._link(commit), self._pull_request(commit)
        return Commit(commit, one_line(subject), one_line(author), date, changed, *links)

    def _pull_request(self, commit: str) -> str | None:
        """Return the address of the request that the commit's message names, as forges write it."""
        message = self._git("show", "--no-patch", "--format=%B", commit)
        if found := re.search(r"(?mi)^Pull[ -]Request(?: resolved)?: *(https://\S+/\d+)$", message):
            return found[1]
        found = re.match(r"Merge pull request #(\d+)|.*\(#(\d+)\)\n", f"{message}\n")
        found = found or re.search(r"(?m)^See merge request \S*!(\d+)$", message)
        if not found or not (link := self._link(commit)):
            return None
        project, place = re.split(r"(?:/-)?/commits?/\w+$", link)[0], "pull"
        place = "-/merge_requests" if "!" in found[0] and found.re.groups == 1 else place
        return f"{project}/{place}/{''.join(found.groups(''))}"

    def _link(self, commit: str) -> str | None:
        url = self.mirror.upstream()
        found = re.fullmatch(
            r"(?:\w+://)?(?:[^@/]+@)?([\w.-]+\.[a-z]+)(?::\d+)?[:/](.+?)(?:\.git)?/?", url
        )
        return found and f"https://{found[1]}/{found[2]}/{_FORGES.get(found[1], 'commit')}/{commit}"
