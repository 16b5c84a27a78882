"""Changes a user's files, and keeps their encoding, their line ends and their later edits."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from bisector.decoding import decoded, encoding_of
from bisector.errors import UsageError
from bisector.hiding.replace import redact
from bisector.text import one_line, printable

MARK = "bisector:"  # begins the comment of each hold that an upgrade wrote


def comment(reason: str) -> str:
    return f"{MARK} {printable(one_line(redact(reason), 200))}".rstrip("\\")


class UserFile:
    """Holds a file as it was when the upgrade began. It need not exist."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = self._read()
        text = decoded(self._content, str(path), "surrogateescape")
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self.text = text.replace("\r\n", "\n")

    def _read(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def check_unchanged(self) -> None:
        if self._read() != self._content:
            raise UsageError(
                f"{self.path} was changed while the upgrade ran, so nothing is written. Run the "
                "same command again."
            )

    def write(self, text: str) -> None:
        encoding = encoding_of(self._content)
        target = self.path.resolve()
        draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
        try:
            draft.write_text(text, encoding, "surrogateescape", self._newline)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_all(texts: Mapping[UserFile, str]) -> list[str]:
    """Write the files whose text differs, or none if one was edited. Return their names."""
    for file in texts:
        file.check_unchanged()
    changed = {file: text for file, text in texts.items() if text != file.text}
    for file, text in changed.items():
        file.write(text)
    return [file.path.name for file in changed]
