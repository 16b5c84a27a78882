"""Runs only some tests of a suite. A variable names them, by short keys so that it stays small."""

import os
import re
import zlib

VARIABLE = "BISECTOR_ONLY_TESTS"


def key(test: str) -> str:
    """Return the key of a test with all its parameters, or of a class, a module or a folder."""
    return "%08x" % zlib.crc32(test.partition("[")[0].encode("utf-8", "replace"))


def includes(test: str) -> bool:
    """Say whether the test is to run. Without the variable, every test is."""
    chosen = os.environ.get(VARIABLE, "").split()
    name = test.partition("[")[0]
    ends = [found.start() for found in re.finditer("::|/|$", name)]
    return not chosen or any(key(name[:end]) in chosen for end in ends)
