"""The installed command, in a project folder of its own."""

import json
import os
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

import bisector

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
SCRIPTS = ROOT / "tests" / "scripts"
BARE_IMAGE = "bisector-test:bare"
# A case's own traceback may be shown. One with a frame of the tool's code may not.
OUR_TRACEBACK = re.compile(rf'File "{re.escape(str(Path(bisector.__file__).parent))}/')


class Tool:
    flags = ()  # for every `run` and `bisect`

    def __init__(self, folder, cache=None, index=None):
        self.folder = Path(folder, "project")
        self.folder.mkdir(parents=True, exist_ok=True)
        self.cache = Path(cache or Path(folder, "cache"))
        # Without its bytecode the command takes a second longer to start.
        dropped = "BISECTOR", "PYTEST", "PYTHONDONTWRITEBYTECODE"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
        self.env = {k: v for k, v in self.env.items() if k not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
        self.env |= {
            "BISECTOR_CACHE_DIR": str(self.cache),
            "BISECTOR_PULL": "never",
            "UV_PYTHON_DOWNLOADS": "never",
            "CONDA_DEFAULT_CHANNELS": "http://127.0.0.1:9/defaults",  # never the real ones
            "COLUMNS": "80",
        }
        if index:
            self.env |= {"UV_DEFAULT_INDEX": index.url, "NO_PROXY": "127.0.0.1"}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    def matrix(self, scripts, settings=None, **keys):
        """Write m.yaml, with a case for each script's text."""
        for name, text in scripts.items():
            self.write(f"{name}.py", text)
        cases = {name: {"script": f"{name}.py", **(settings or {})} for name in scripts}
        self.write("m.yaml", json.dumps({**keys, "cases": cases}, indent=1))
        return "m.yaml"

    def start(self, *words, env=None, wrapper=(), **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
        return subprocess.Popen(
            [*wrapper, BIN / "bisector", *map(str, words)],
            cwd=self.folder,
            env=self.env | (env or {}),
            text=True,
            **pipes | options,
        )

    def __call__(self, *words, code=0, env=None, input="", wrapper=()):
        with self.start(*words, env=env, wrapper=wrapper) as process:
            try:
                stdout, stderr = process.communicate(input, timeout=3000)
            finally:
                process.kill()
        assert not OUR_TRACEBACK.search(stderr), stderr
        assert code is None or process.returncode == code, f"{process.returncode}\n{stdout}{stderr}"
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def json(self, command, *words, **options):
        done = self(
            command, "--json", *self.flags * (command in ("run", "bisect")), *words, **options
        )
        return {**json.loads(done.stdout), "progress": done.stderr}

    def cells(self, *words, **options):
        return self.json("run", *words, **options)["cells"]

    def cell(self, script, *words, env=None, **settings):
        """The one cell of a matrix that has only this script."""
        [cell] = self.cells(self.matrix({"case": script}, settings), *words, env=env)
        return cell

    def bisect(self, script, *words, **options):
        self.write("case.py", script)
        return self.json("bisect", "--case", "case.py", *words, **options)

    def error(self, *words, code=2, **options):
        return self(*words, code=code, **options).stderr

    def stored_trials(self):
        files = sorted(self.folder.glob(".bisector/*/trials.jsonl"))
        return [json.loads(line) for file in files for line in file.read_text().split("\n")[:-1]]

    def everything_kept(self):
        files = (path for path in (self.folder / ".bisector").rglob("*") if path.is_file())
        return "".join(path.read_text(errors="replace") for path in files)


def grid(cells, package="lib"):
    return {(cell["case"], cell["packages"][package]): cell["outcome"] for cell in cells}


def outcomes(cells):
    return [cell["outcome"] for cell in cells]


def fields(answer, *names):
    return tuple(answer[name] for name in names)


def wait_for(condition, seconds=90):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "the condition never held"
        time.sleep(0.05)
    return value


def processes_with(text):
    """The living processes whose command line holds this text."""
    listed = psutil.process_iter(["cmdline"])
    return [p for p in listed if str(text) in " ".join(p.info["cmdline"] or ())]
