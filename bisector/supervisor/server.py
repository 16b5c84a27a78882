"""Fork a fresh supervisor for each local trial, which is cheaper than starting an interpreter.

The server never sees a request, so nothing carries over from one trial to the next.
"""

import os
import sys

# All at once: the folder that this was loaded from may be evicted while it serves.
from . import confinement, covers, excerpts, places, sandbox, stacks, worktree  # noqa: F401
from .main import main as supervise


def main() -> None:
    while True:
        pid = os.fork()
        if not pid:
            supervise()  # exits 0 once it has answered, and returns if the tool is gone
            sys.exit(1)
        if os.waitpid(pid, 0)[1]:
            os._exit(0)
