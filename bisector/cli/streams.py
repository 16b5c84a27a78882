"""Standard streams that neither a closed pipe nor a narrow locale can break."""

import codecs
import errno
import io
import os
import sys
from typing import Any


class _Unbreakable(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            return len(data)  # the reader has gone; the results are stored all the same


def prepare_streams() -> None:
    if codecs.lookup(sys.getfilesystemencoding()).name == "ascii" and not sys.flags.utf8_mode:
        # Python could not even name a stored file with an accent.
        os.environ.setdefault("PYTHONIOENCODING", "ascii")
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    for name in ("stdout", "stderr"):
        if stream := getattr(sys, name):
            raw = io.BufferedWriter(_Unbreakable(stream.fileno(), "w", closefd=False))
            setattr(
                sys,
                name,
                io.TextIOWrapper(raw, stream.encoding, "backslashreplace", line_buffering=True),
            )
