"""Write a shrunk script, over nothing but an earlier one that nobody has touched."""

import hashlib
import re
from itertools import count
from pathlib import Path

from bisector.paths import write_whole
from bisector.shrinking.header import MARK

_MARKED = re.compile(rf"(?m)^{re.escape(MARK)}.*")
_CHECKSUM = re.compile(r" \[checksum (\w{8})\]$", re.MULTILINE)


def may_replace(path: Path) -> bool:
    """Say whether nothing of the user's would be lost at this path."""
    text = path.read_bytes().decode("utf-8", "replace") if path.exists() else ""
    found = _CHECKSUM.search(text)
    return not text or bool(found and found[1] == _checksum(_CHECKSUM.sub("", text, 1)))


def write_script(path: Path, source: str) -> Path:
    """Write the script and return its path, which is a new one if the user has since taken it."""
    others = (path.with_stem(f"{path.stem}_{number}") for number in count(2))
    free = path if may_replace(path) else next(other for other in others if not other.exists())
    signed = _MARKED.sub(lambda line: f"{line[0]} [checksum {_checksum(source)}]", source, 1)
    write_whole(free, signed)
    return free


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:8]
