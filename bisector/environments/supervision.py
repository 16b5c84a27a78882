"""Installs the supervisor's files beside the environments, so that an upgrade rebuilds none."""

import os
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from bisector import supervisor
from bisector.environments.cache import Cache, Data
from bisector.environments.interpreters import Interpreter
from bisector.text import digest

# All that an environment holds of the supervisor.
HOOK = (
    "import os, sys; 'BISECTOR_RECORDS' in os.environ and 'BISECTOR_CODE' in os.environ and ("
    "sys.path.append(os.environ['BISECTOR_CODE']), __import__('_bisector'), sys.path.pop(), "
    "__import__('_bisector.hook').hook.install())\n"
)


@cache
def _files() -> dict[str, bytes]:
    sources = sorted(Path(supervisor.__file__).parent.glob("*.py"))
    return {f"_bisector/{path.name}": path.read_bytes() for path in sources}


@cache
def version() -> str:
    return digest([content.decode() for content in _files().values()])


def call(python: str, code: str, module: str) -> list[str]:
    """Return the command that runs one of the supervisor's modules from the folder `code`."""
    start = f"import sys; sys.path.append({code!a}); from _bisector.{module} import main; main()"
    return [python, "-I", "-S", "-B", "-c", start]


def install(cache: Cache, python: Interpreter, leases: ExitStack) -> str:
    """Return the folder that holds `_bisector`, compiled for this interpreter."""

    def make(folder: str) -> Data:
        cache.backend.write(folder, _files())
        compile_all = "import compileall, sys; compileall.compile_dir(sys.argv[1], quiet=2)"
        cache.backend.run([python.path, "-I", "-S", "-c", compile_all, folder])
        return {"label": f"the supervisor for Python {python.version}"}

    return cache.obtain(f"shared/{digest(version(), python.version)}", leases, make).folder


def host_tools(cache: Cache, python: str, code: str, path: str, leases: ExitStack) -> str:
    """Return a folder of stand-ins for the Python programs on this PATH, or else on the image's."""
    backend, stamps = cache.backend, []
    for folder in path.split(":") if backend.shares_files else ():
        with suppress(OSError):
            stamps.append(os.stat(folder).st_mtime_ns)

    def make(folder: str) -> Data:
        backend.run([*call(python, code, "host_tools"), folder, path])
        return {"label": "the Python programs on the PATH"}

    name = f"shared/{digest(version(), path, stamps, backend.image_digest)}"
    return cache.obtain(name, leases, make).folder
