"""This backend runs everything on this machine."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from bisector.backends.base import (
    Completed,
    Confinement,
    Facts,
    Launch,
    is_whole,
    unpack,
)
from bisector.backends.children import Child, Children, collect, send
from bisector.errors import Cancelled
from bisector.paths import cache_dir
from bisector.text import digest

# What a compiler needs from the user's shell. PYTHON* and most UV_* would change the result.
_COMPILER_VARIABLES = (
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "PKG_CONFIG_PATH", "CUDA_HOME"),
    *("ROCM_PATH", "CMAKE_ARGS", "RUSTFLAGS", "TORCH_CUDA_ARCH_LIST", "PYTORCH_ROCM_ARCH"),
)
_BUILD_VARIABLES = (
    *("PATH", "HOME", "USER", "TMPDIR", "LANG", "XDG_DATA_HOME", "LD_LIBRARY_PATH", "MAX_JOBS"),
    *("CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT", "SSH_AUTH_SOCK", *_COMPILER_VARIABLES),
)


@cache
def uv_binary() -> str:
    import uv

    return uv.find_uv_bin()


class Local:
    name = "local"
    shares_files, contains_trials = True, False
    runs_here = True
    image: str | None = None
    image_digest: str | None = None

    def __init__(self, store: str = "local") -> None:
        """`store` names its part of the cache."""
        self.name = store
        self.root = str(cache_dir() / store)
        self.catalog = cache_dir() / "catalog" / store
        settings = {name: os.environ[name] for name in _COMPILER_VARIABLES if os.environ.get(name)}
        self.toolchain = digest(settings) if settings else None
        self._children = Children()
        self._idle: dict[object, list[Child]] = {}
        self._lock = threading.Lock()

    @property
    def uv(self) -> str:
        return uv_binary()

    @property
    def lack(self) -> str | None:
        return None  # the supervisor finds that out

    def run(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        timeout: float | None = None,
    ) -> Completed:
        variables = {name: os.environ[name] for name in _BUILD_VARIABLES if name in os.environ}
        return self._children.run(command, {**variables, **(env or {})}, cwd or "/", timeout)

    def write(self, folder: str, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def copy(
        self, source: Path, folder: str, names: Sequence[str], follow_links: bool = False
    ) -> None:
        for name in names:
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            if follow_links and (source / name).is_dir():
                path.mkdir(exist_ok=True)
                continue
            path.unlink(missing_ok=True)  # it may be a hard link
            shutil.copy2(source / name, path, follow_symlinks=follow_links)

    def lend(self, file: Path) -> str:
        return str(file)

    def remove(self, folders: Sequence[str]) -> None:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)

    def supervise(self, command: Sequence[str], request: Facts, limits: Confinement) -> Facts:
        """Send one request to a supervisor, and return its facts.

        The command starts a server, which is reused for any environment of the same interpreter.
        """
        with self._lock:
            idle = self._idle.setdefault((os.path.realpath(command[0]), *limits.env.items()), [])
            child = idle.pop() if idle and not self._children.closed else None
        if not child or child.poll() is not None:
            child = self._children.start(command, limits.env)
        reply = bytearray()
        try:
            send(child, request)
            reply, errors, _ = collect(child, None, sys.maxsize, is_whole)
        finally:
            if not is_whole(reply):
                self._children.finish(child)
        if self._children.closed:
            raise Cancelled
        facts: Facts = {}
        try:
            facts = unpack(reply, errors)
        finally:
            # A process namespace lasts as long as its last process, and the server waits for it.
            if is_whole(reply) and not facts.get("unkillable"):
                idle.append(child)
        return facts

    def launch(self, command: Sequence[str], limits: Confinement) -> Launch:
        """Say how another program starts this supervisor."""
        return Launch(list(command), limits.env, [os.path.realpath(command[0])])

    def interact(self, command: Sequence[str], limits: Confinement) -> int:
        return subprocess.call(command, env=limits.env)

    def close(self) -> None:
        self._children.close()
        for idle in self._idle.values():
            while idle:
                self._children.finish(idle.pop())
