"""Reads what a wheel holds, without installing it or running any of it."""

import hashlib
import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from bisector.errors import TransientError, retrying
from bisector.hiding.replace import redact
from bisector.packages import web
from bisector.packages.compatibility import WHEEL, file_support
from bisector.packages.index import Release
from bisector.packages.pages import File
from bisector.paths import cache_dir, write_whole
from bisector.text import digest

BINARY = re.compile(r"\.so(?:\.[\d.]+)?$")
_MOST_SOURCE_BYTES = 2**22
_GENERATED = re.compile(r"(?i)(?:[^/]+/){0,2}\w*(?:version|build|git|commit|config|meta)\w*\.py")
_COMMIT = re.compile(
    rb"""(?i)(?:git|commit|revision|sha|hash)\w*["']?\s*[=:]\s*["']g?([0-9a-f]{7,40})["']"""
)
_METADATA = re.compile(r"[^/]+\.(?:dist-info|data|libs)/")


@dataclass(frozen=True)
class WheelFiles:
    blobs: dict[str, str]  # git's hash of each file, by its name; empty for a binary or large one
    commits: list[str]  # that its generated files name, the likeliest first

    @property
    def is_compiled(self) -> bool:
        return any(map(BINARY.search, self.blobs))


def wheel_for(release: Release, minor: int) -> File | None:
    """Return the release's wheel for Python 3.`minor`, a compiled one before a pure one."""
    wheels = [file for file in release.files if file_support(file, minor) == WHEEL]
    return min(wheels, key=lambda file: (file.name.endswith("-any.whl"), file.name), default=None)


@contextmanager
def downloaded(file: File) -> Iterator[Path]:
    """Yield a file in a folder of its own, on the cache's disk since it may have gigabytes."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_dir(), prefix="download-") as folder:
        retrying(lambda: _download(file, Path(folder, Path(file.name).name)))
        yield Path(folder, Path(file.name).name)


def _download(file: File, target: Path) -> None:
    if path := web.local_path(file.url.partition("#")[0]):
        shutil.copyfile(path, target)
    elif (response := web.get(file.url, stream=True)) is not None:
        with target.open("wb") as output:
            output.writelines(web.chunks(response))
    if not target.exists() or not zipfile.is_zipfile(target):
        raise TransientError(
            f"{redact(file.url)} does not arrive as a wheel. Check the index and any proxy."
        )


def files_of(file: File) -> WheelFiles:
    """Read a wheel. One whose hash the index gives is downloaded for this only once."""
    kept = cache_dir() / "listings" / f"wheel-{digest(file.name, file.sha256)}.json"
    with suppress(OSError, ValueError, TypeError):
        if file.sha256:
            return WheelFiles(**json.loads(kept.read_bytes()))
    blobs, commits = {}, []
    with downloaded(file) as path, zipfile.ZipFile(path) as wheel:
        members = (
            m for m in wheel.infolist() if not m.is_dir() and not _METADATA.match(m.filename)
        )
        for member in sorted(members, key=lambda each: each.filename.count("/")):
            name = member.filename
            if BINARY.search(name) or member.file_size > _MOST_SOURCE_BYTES:
                blobs[name] = ""
                continue
            content = wheel.read(member)
            blobs[name] = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
            if _GENERATED.fullmatch(name):
                commits += [found.decode() for found in _COMMIT.findall(content)]
    found = WheelFiles(blobs, list(dict.fromkeys(commits)))
    if file.sha256:
        write_whole(kept, json.dumps(asdict(found)))
    return found
