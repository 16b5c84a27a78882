"""This backend runs everything on this machine."""

import os
import selectors
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from bisector import supervisor
from bisector.backends.base import (
    OUTPUT_BYTES,
    Completed,
    Confinement,
    Facts,
    is_whole,
    pack,
    text,
    unpack,
)
from bisector.errors import Cancelled
from bisector.paths import cache_dir
from bisector.text import digest

Child = subprocess.Popen[bytes]
_GUARD = "import sys; sys.path.append(sys.argv.pop(1)); from supervisor.guard import main; main()"
# What a compiler needs from the user's shell. PYTHON* and most UV_* would change the result.
_COMPILER_VARIABLES = (
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "PKG_CONFIG_PATH", "CUDA_HOME"),
    *("ROCM_PATH", "CMAKE_ARGS", "RUSTFLAGS", "TORCH_CUDA_ARCH_LIST", "PYTORCH_ROCM_ARCH"),
)
_BUILD_VARIABLES = (
    *("PATH", "HOME", "USER", "TMPDIR", "LANG", "XDG_DATA_HOME", "LD_LIBRARY_PATH", "MAX_JOBS"),
    *("CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT", "SSH_AUTH_SOCK", *_COMPILER_VARIABLES),
)


def uv_binary() -> str:
    import uv

    return uv.find_uv_bin()


class Local:
    name = "local"
    shares_files, contains_trials = True, False
    image: str | None = None
    image_digest: str | None = None

    def __init__(self) -> None:
        self.root = str(cache_dir() / "local")
        self.catalog = cache_dir() / "catalog" / "local"
        settings = {name: os.environ[name] for name in _COMPILER_VARIABLES if os.environ.get(name)}
        self.toolchain = digest(settings) if settings else None
        self._children: set[Child] = set()
        self._idle: dict[object, list[Child]] = {}
        self._lock = threading.Lock()
        self._closed = False

    @cached_property
    def uv(self) -> str:
        return uv_binary()

    def run(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        timeout: float | None = None,
    ) -> Completed:
        variables = {name: os.environ[name] for name in _BUILD_VARIABLES if name in os.environ}
        package = str(Path(supervisor.__file__).parent.parent)
        guarded = [sys.executable, "-I", "-S", "-c", _GUARD, package, *command]
        child = self._start(guarded, {**variables, **(env or {})}, cwd or "/")
        try:
            stdout, stderr, timed_out = _collect(child, timeout, OUTPUT_BYTES)
        finally:
            self._finish(child)
        if self._closed:
            raise Cancelled
        return Completed(child.returncode, text(stdout), text(stderr), timed_out)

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
            server = idle.pop() if idle and not self._closed else None
        child = (
            server if server and server.poll() is None else self._start(command, limits.env, "/")
        )
        assert child.stdin
        reply = bytearray()
        try:
            with suppress(BrokenPipeError, ValueError):
                unsent = memoryview(pack(request))
                while unsent:
                    unsent = unsent[child.stdin.write(unsent) :]
            reply, errors, _ = _collect(child, None, sys.maxsize, is_whole)
        finally:
            if not is_whole(reply):
                self._finish(child)
        if self._closed:
            raise Cancelled
        facts: Facts = {}
        try:
            facts = unpack(reply, errors)
        finally:
            # A process namespace lasts as long as its last process, and the server waits for it.
            if is_whole(reply) and not facts.get("unkillable"):
                idle.append(child)
        return facts

    def interact(self, command: Sequence[str], limits: Confinement) -> int:
        return subprocess.call(command, env=limits.env)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            children = list(self._children)
        for child in children:
            _hang_up(child)
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(5)
        for idle in self._idle.values():
            while idle:
                self._finish(idle.pop())

    def _start(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> Child:
        pipe = subprocess.PIPE
        with self._lock:
            if self._closed:
                raise Cancelled
            # Its own session keeps Ctrl-C away. It stops when its standard input closes.
            child = subprocess.Popen(
                command, 0, None, pipe, pipe, pipe, cwd=cwd, env=env, start_new_session=True
            )
            self._children.add(child)
        return child

    def _finish(self, child: Child) -> None:
        with child:  # closes its pipes, and waits
            pass
        with self._lock:
            self._children.discard(child)


def _hang_up(child: Child) -> None:
    assert child.stdin
    child.stdin.close()


def _collect(
    child: Child,
    timeout: float | None,
    most: int,
    enough: Callable[[bytearray], bool] = lambda stdout: False,
) -> tuple[bytearray, bytearray, bool]:
    """Read to the end, or until `enough`.

    `communicate` would close standard input, which tells the child to stop.
    """
    assert child.stdout and child.stderr
    stdout, stderr = bytearray(), bytearray()
    end = None if timeout is None else time.monotonic() + timeout
    timed_out = False
    with selectors.DefaultSelector() as selector:
        selector.register(child.stdout, selectors.EVENT_READ, stdout)
        selector.register(child.stderr, selectors.EVENT_READ, stderr)
        while selector.get_map() and not enough(stdout):
            for key, _ in selector.select(end and max(0.0, end - time.monotonic())):
                if not (data := os.read(key.fd, 2**18)):
                    selector.unregister(key.fileobj)
                key.data.extend(data)
                del key.data[:-most]
            if end and time.monotonic() >= end:
                end, timed_out = None, True
                _hang_up(child)
    return stdout, stderr, timed_out
