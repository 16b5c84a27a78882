"""Fills in Git LFS files. git checks out only their pointers, so that none can stop a checkout."""

import re
import shutil
from pathlib import Path

from bisector.environments.source.repository import Mirror

_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\n")
_POINTER_BYTES = 1024


def fill_pointers(mirror: Mirror, commit: str) -> dict[str, bytes]:
    """Replace each pointer whose file is available. Return the remaining pointers, by name."""
    listed = mirror.git("ls-files", "-z", ":(attr:filter=lfs)", check=False).split("\0")
    paths = {name: mirror.folder / name for name in listed if name}
    small = {
        n: p
        for n, p in paths.items()
        if p.is_file() and not p.is_symlink() and p.stat().st_size < _POINTER_BYTES
    }
    pointers = {name: text for name, p in small.items() if _POINTER.match(text := p.read_bytes())}
    if (left := _fill(mirror, pointers)) and shutil.which("git-lfs"):
        mirror.git("lfs", "fetch", "origin", commit, check=False)
        left = _fill(mirror, left)
    return left


def _fill(mirror: Mirror, pointers: dict[str, bytes]) -> dict[str, bytes]:
    stores = [mirror.git_dir, *([mirror.clone.common] if mirror.clone else [])]
    left = {}
    for name, pointer in pointers.items():
        oid = _POINTER.findall(pointer)[0].decode()
        places = (Path(store, "lfs/objects", oid[:2], oid[2:4], oid) for store in stores)
        if found := next(filter(Path.is_file, places), None):
            shutil.copyfile(found, mirror.folder / name)
        else:
            left[name] = pointer
    return left
