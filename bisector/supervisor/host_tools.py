"""Find programs on the PATH that belong to another Python, and so would test its packages.

Run as a module, it fills a folder with stand-ins that note each use and then run the real one.
"""

import os
import sys

from .processes import listing, read

_STAND_IN = """#!/bin/sh
echo "${BISECTOR_IN_PYTHON:-0} ${0##*/}" 2>/dev/null >>"$BISECTOR_RECORDS/all.tools"
unset PYTEST_PLUGINS
here=${0%%/*}
case "$PATH" in *":$here:"*) PATH="${PATH%%%%:"$here":*}:${PATH#*:"$here":}" ;; esac
exec %s "$@"
"""


def is_foreign(path: str) -> bool:
    folder, name = os.path.split(path)
    if name.startswith("python") and not name.endswith("-config"):
        return True
    first, _, rest = read(path, 300).partition(b"\n")
    # pip and uv write a shell line first when the interpreter's path is long.
    line = rest.partition(b"\n")[0] if rest.startswith(b"'''exec'") else first
    managed = folder.endswith("/shims") and (b"pyenv" in rest or b"python" in rest)
    return first.startswith(b"#!") and (managed or (b"python" in line and b"/env " not in line))


def main() -> None:
    import shlex

    target, seen = sys.argv[1], set()
    os.makedirs(target, exist_ok=True)
    for folder in filter(os.path.isabs, (sys.argv[2] or os.environ["PATH"]).split(":")):
        for name in listing(folder):
            path = os.path.join(folder, name)
            if name not in seen and os.path.isfile(path) and os.access(path, os.X_OK):
                seen.add(name)
                if is_foreign(path):
                    with open(os.path.join(target, name), "wb") as file:
                        file.write(os.fsencode(_STAND_IN % shlex.quote(path)))
                    os.chmod(file.name, 0o755)
