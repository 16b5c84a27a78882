"""Open a shell where a trial would run, with nothing watching it."""

import ast
import os
import shutil
import signal
import subprocess
import sys

from . import sandbox
from .main import variables
from .workspace import Workspace


def main() -> None:
    with open(sys.argv[1]) as file:
        request = ast.literal_eval(file.read())
    space = Workspace(request["temp"])
    space.fill(request)
    env = variables(request, space)
    del env[b"BISECTOR_RECORDS"]
    env[b"PYTEST_PLUGINS"] = b",".join(env[b"PYTEST_PLUGINS"].split(b",")[1:])

    def confine() -> None:
        try:
            if request["sandbox"]:
                sandbox.enter(
                    request["environment"], request["read_only"], space.layer, request["writable"]
                )
        except OSError:
            os.write(2, b"The environment is shared with other cells here. Do not change it.\n")
        os.chdir(space.work)

    signal.signal(signal.SIGINT, lambda *_: None)
    try:
        shell = request["shell"] or shutil.which("bash") or "sh"
        code = subprocess.call([shell], env=env, preexec_fn=confine)
    finally:
        space.remove()
    sys.exit(code)
