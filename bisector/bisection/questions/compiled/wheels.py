"""Ties a released wheel to the commit that it was built from."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from bisector.bisection.questions.history import History
from bisector.model import Overlay
from bisector.packages.index import Release
from bisector.packages.layout import mismatch, roots_of
from bisector.packages.wheel_files import WheelFiles, files_of, wheel_for

# A build may rewrite a file or two, such as one that holds the version.
_MOST_MISMATCH = 0.25
_MOST_LOOKED_AT = 400  # commits, for a release that names none
_MOST_DOWNLOADS = 3  # on each side, in search of a wheel that is this repository's
_BEFORE_RELEASE, _AFTER_RELEASE = timedelta(days=90), timedelta(days=2)


@dataclass(frozen=True, eq=False)
class ReleasedWheel:
    package: str
    release: Release
    files: WheelFiles
    commit: str
    roots: dict[str, str]
    is_faithful: bool  # its Python files are those of that commit

    @property
    def title(self) -> str:
        return f"{self.package} {self.release.version}"

    def overlay(self, loads: Sequence[str] = ()) -> Overlay:
        requirement = f"{self.package}=={self.release.version}"
        return Overlay(requirement, self.commit, self.roots, tuple(loads))


def released_wheel(
    history: History,
    package: str,
    release: Release,
    minor: int,
    known: str | None,
    is_newer: bool,
) -> ReleasedWheel | None:
    """Read a release's wheel, and find its commit. `known` is the one that a tag gives, if any.

    If several commits have its Python files, the one that leaves the widest range is taken.
    """
    if not (file := wheel_for(release, minor)):
        return None
    files = files_of(file)
    named = (commit for text in files.commits if (commit := history.find(text)))
    said = [*(on_main_line(history, commit) for commit in named), *filter(None, [known])]
    found = []
    for commits in (said, _around(history, release, is_newer)):
        for commit in commits:
            tree = history.tree(commit)
            roots = roots_of(files.blobs, tree)
            found.append((mismatch(files.blobs, tree, roots), commit, roots))
        share, commit, roots = min(found, key=lambda each: each[0], default=(1.0, "", {}))
        if share <= _MOST_MISMATCH:
            return ReleasedWheel(package, release, files, commit, roots, True)
    return ReleasedWheel(package, release, files, said[0], {}, False) if said else None


def on_main_line(history: History, commit: str) -> str:
    """Return the commit that a nightly's own commit stands for, which its subject names."""
    found = re.search(r"(?i)nightly.*\b([0-9a-f]{40})\b", history.subject(commit))
    return (found and history.find(found[1])) or commit


def _around(history: History, release: Release, newest_first: bool) -> Iterator[str]:
    if release.uploads:
        moment = release.uploads[0]
        commits = history.dated(moment - _BEFORE_RELEASE, moment + _AFTER_RELEASE, _MOST_LOOKED_AT)
        yield from commits if newest_first else reversed(commits)


def nearest_wheels(
    history: History, package: str, releases: Sequence[Release], minor: int, old: str, new: str
) -> tuple[ReleasedWheel, ReleasedWheel] | None:
    """Return the compiled wheels that are nearest to an older and a newer commit.

    Only a wheel whose Python files match a commit counts, since the index may have a stranger's
    package of the same name. Nothing is installed to tell.
    """
    usable = [r for r in releases if (f := wheel_for(r, minor)) and not f.name.endswith("-any.whl")]
    tags = history.tags_of(package, [release.version for release in usable])
    read: dict[Release, ReleasedWheel | None] = {}

    def distance(release: Release, commit: str, is_newer: bool) -> tuple[int, float]:
        if tag := tags.get(release.version):
            ahead, behind = history.apart(tag, commit)
            # Binaries from beyond an end have all that the commits up to it need.
            is_inside = bool(behind if is_newer else ahead and not behind)
            return int(is_inside), ahead + behind
        moment = release.uploads[0].timestamp() if release.uploads else 0
        return 2, abs(moment - history.moment(commit).timestamp())

    def nearest(commit: str, is_newer: bool) -> ReleasedWheel | None:
        ranked = sorted(usable, key=lambda release: distance(release, commit, is_newer))
        for release in ranked[:_MOST_DOWNLOADS]:
            if release not in read:
                tag = tags.get(release.version)
                read[release] = released_wheel(history, package, release, minor, tag, is_newer)
            if (wheel := read[release]) and wheel.is_faithful and wheel.files.is_compiled:
                return wheel
        return None

    older, newer = nearest(old, False), nearest(new, True)
    return (older or either, newer or either) if (either := older or newer) else None
