"""Lays a commit's Python files over a release's wheel, so that nothing is compiled.

Only the files that differ between the wheel's commit and this one are touched. So what the wheel's
build generated stays, and no submodule is needed.
"""

import hashlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bisector.backends.base import Backend
from bisector.environments.source.repository import Mirror
from bisector.environments.source.trees import for_each
from bisector.model import Overlay
from bisector.packages.layout import NATIVE_SOURCE, name_in_wheel
from bisector.text import digest

_NAMES_AT_ONCE = 500
_REGULAR = "100644", "100755"


@dataclass(frozen=True)
class _Change:
    name: str  # in the wheel
    before: str | None  # git's hash of the file; None if that commit lacks it
    after: str | None


class Layer:
    """Holds what one commit changes in one wheel."""

    def __init__(self, mirror: Mirror, commit: str, over: Overlay) -> None:
        self.requirement = over.requirement
        self._mirror, self._commits = mirror, (over.commit, commit)
        if not mirror.has(commit):
            mirror.fetch()
        self._changes = list(_changes(mirror, over.commit, commit, over.roots))

    @property
    def content(self) -> str:
        """Return a text that is equal for two commits which leave the same files."""
        return digest(self.requirement, self._changes)

    def lay(self, backend: Backend, site: str) -> None:
        hashes = {blob for each in self._changes for blob in (each.before, each.after) if blob}
        self._mirror.fetch_blobs(hashes, self._commits)
        blobs = self._mirror.blobs(hashes)
        installed = _checksums(backend, site, [change.name for change in self._changes])
        files = {}
        for change in self._changes:
            if not change.after or (change.before and change.name not in installed):
                continue  # it is gone, or it is one of the files that the wheel leaves out
            files[change.name] = blobs[change.after]
            before = blobs[change.before] if change.before else None
            if before is not None and installed[change.name] != hashlib.sha256(before).hexdigest():
                built = backend.run(["cat", f"{site}/{change.name}"]).stdout.encode()
                files[change.name] = self._merged(built, before, files[change.name])
        # An installed file is a hard link into uv's cache, so it is never written to.
        for_each(backend, ["rm", "-f", "--"], sorted(installed), site)
        emptied = {name.rpartition("/")[0] for name in installed if name not in files} - {""}
        for_each(backend, ["rmdir", "-p", "--"], sorted(emptied), site)
        backend.write(site, files)

    def _merged(self, built: bytes, before: bytes, after: bytes) -> bytes:
        """Keep what the build wrote into a file, such as a version, beside the commit's edit."""
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, name) for name in ("built", "before", "after")]
            for path, content in zip(paths, (built, before, after), strict=True):
                path.write_bytes(content)
            self._mirror.git("merge-file", "--theirs", *map(str, paths), check=False)
            return paths[0].read_bytes() if b"\0" not in after else after


def _changes(mirror: Mirror, old: str, new: str, roots: Mapping[str, str]) -> Iterator[_Change]:
    folders = [f":(literal){root}" for root in roots.values()]
    parts = mirror.git("diff-tree", "-r", "-z", "--no-renames", old, new, "--", *folders).split(
        "\0"
    )
    for facts, path in zip(parts[::2], parts[1::2], strict=False):
        old_mode, new_mode, before, after, _ = facts.lstrip(":").split()
        if (name := name_in_wheel(path, roots)) and not NATIVE_SOURCE.search(name):
            yield _Change(
                name,
                before if old_mode in _REGULAR else None,
                after if new_mode in _REGULAR else None,
            )


def _checksums(backend: Backend, site: str, names: Sequence[str]) -> dict[str, str]:
    """Return the SHA-256 of each of these files that is installed."""
    found = {}
    for start in range(0, len(names), _NAMES_AT_ONCE):
        command = ["sha256sum", "--", *names[start : start + _NAMES_AT_ONCE]]
        for line in backend.run(command, cwd=site).stdout.splitlines():
            found[line[66:]] = line[:64]
    return found
