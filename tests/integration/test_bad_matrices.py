"""Matrix files as people save and mistype them."""

import re

import pytest

from tests.support.index import CASE, FINE
from tests.support.tool import outcomes

CASES = "cases:\n  a:\n    script: case.py\n"
BOMB = "x-0: &0 [a, a]\n" + "".join(f"x-{n + 1}: &{n + 1} [*{n}, *{n}]\n" for n in range(60))
WIDE = "env:\n" + "".join(f"  V{n}: [0, 1]\n" for n in range(40))
MISTAKES = {
    "mistyped key": (f"{CASES}    timout: 3\n", 4, "Did you mean 'timeout'"),
    "duplicate key": (f"{CASES}  a:\n    script: case.py\n", 4, "first on line 2"),
    "two spellings": (f"index-url: a\nindex_url: b\n{CASES}", 2, "duplicate"),
    "bare range": (f"packages:\n  lib: >=1.0\n{CASES}", 2, "quotes"),
    "bare exclusion": (f"packages:\n  lib: !=1.0\n{CASES}", 2, "quotes"),
    "split requirement": (f"requirements: [lib>=1,<2]\n{CASES}", 1, "quote"),
    "missing script": ("cases:\n  a:\n    script: cse.py\n", 3, "Did you mean 'case.py'"),
    "no release": (f'packages:\n  lib: ">=7"\n{CASES}', 2, "nearest are 1.0, 1.1"),
    "no package": (f"packages:\n  lbi: 1.0\n{CASES}", 2, "no package 'lbi'"),
    "empty": ("# nothing\n", 1, "bisector init"),
    "no cases": ("python: auto\n", 1, "'cases' is missing"),
    "tab": ("cases:\n\ta: {}\n", 2, "tab"),
    "tab before a range": (f'packages:\n\tlib: ">=1,<2,!=1.5"\n{CASES}', 2, "tab"),
    "fence": (f"```yaml\n{CASES}```\n", 1, "Markdown"),
    "no-break space": (f"{CASES}    timeout:\xa020s\n", 4, "no-break space"),
    "no-break indent": (f"{CASES}env:\n\xa0\xa0A: b\n", 5, "no-break space"),
    "duration": (f"{CASES}    timeout: soon\n", 4, "20s"),
    "size": (f"{CASES}    memory: 512\n", 4, "512MB"),
    "platform": (f"{CASES}    platforms: [gpu]\n", 4, "unknown platform"),
    "axis": (f"{CASES}exclude:\n  - {{torch: 1}}\n", 5, "unknown axis"),
    "pipe": ("cases:\n  a:\n    command: python x | tee\n", 3, "without a shell"),
    "alias bomb": (BOMB + CASES, 17, "limit"),
    "nesting": ("cases: " + "[" * 100_000, 1, "limit"),
    "too many cells": (WIDE + CASES, 1, "limit of 100,000"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_gives_file_line_and_remedy(tool, index, name):
    text, line, remedy = MISTAKES[name]
    index.series([FINE, FINE])
    tool.write("case.py", CASE)
    tool.write("m.yaml", text.encode())
    message = tool.error("run", "m.yaml")
    assert re.match(rf"error: m\.yaml:{line}: ", message) and remedy in message, message
    assert not (tool.folder / ".bisector").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bom_crlf_anchors_and_1_10_simply_work(tool, index, encoding):
    index.add("lib", "1.1", "raise KeyError")
    index.add("lib", "1.10")
    tool.write("case.py", CASE)
    text = "packages: {lib: 1.10}\ncases:\n  a: &a\n    script: case.py\n"
    text += "  b: {<<: *a, timeout: 2 min}\n"
    tool.write("m.yaml", text.replace("\n", "\r\n").encode(encoding))
    cells = tool.cells("m.yaml")
    assert (outcomes(cells), cells[0]["packages"]) == (["pass", "pass"], {"lib": "1.10"})
