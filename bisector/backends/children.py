"""Starts the processes of this machine that stop when their standard input closes."""

import os
import selectors
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from bisector import supervisor
from bisector.backends.base import OUTPUT_BYTES, Completed, Facts, pack, text
from bisector.errors import Cancelled

Child = subprocess.Popen[bytes]
_START = "import sys; sys.path.append(sys.argv.pop(1)); from supervisor.{} import main; main()"


def guarded(guard: str, command: Sequence[str]) -> list[str]:
    """Return the command with one of the supervisor's modules as its parent."""
    package = str(Path(supervisor.__file__).parent.parent)
    return [sys.executable, "-I", "-S", "-c", _START.format(guard), package, *command]


class Children:
    def __init__(self) -> None:
        self.closed = False
        self._running: set[Child] = set()
        self._lock = threading.Lock()

    def start(self, command: Sequence[str], env: Mapping[str, str], cwd: str = "/") -> Child:
        pipe = subprocess.PIPE
        with self._lock:
            if self.closed:
                raise Cancelled
            # Its own session keeps Ctrl-C away.
            child = subprocess.Popen(
                command, 0, None, pipe, pipe, pipe, cwd=cwd, env=env, start_new_session=True
            )
            self._running.add(child)
        return child

    def finish(self, child: Child) -> None:
        with child:  # closes its pipes, and waits
            pass
        with self._lock:
            self._running.discard(child)

    def run(
        self, command: Sequence[str], env: Mapping[str, str], cwd: str, timeout: float | None
    ) -> Completed:
        """Run a build step. Nothing that it starts outlives it, or this process."""
        child = self.start(guarded("guard", command), env, cwd)
        try:
            stdout, stderr, timed_out = collect(child, timeout, OUTPUT_BYTES)
        finally:
            self.finish(child)
        if self.closed:
            raise Cancelled
        return Completed(child.returncode, text(stdout), text(stderr), timed_out)

    def close(self, patience: float = 5) -> None:
        with self._lock:
            self.closed = True
            children = list(self._running)
        for child in children:
            hang_up(child)
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(patience)


def send(child: Child, message: Facts | bytes) -> None:
    """Write to a child. If it is gone, that shows in what it answers."""
    assert child.stdin
    with suppress(BrokenPipeError, ValueError):
        unsent = memoryview(message if isinstance(message, bytes) else pack(message))
        while unsent:
            unsent = unsent[child.stdin.write(unsent) :]


def hang_up(child: Child) -> None:
    assert child.stdin
    child.stdin.close()


def collect(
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
                hang_up(child)
    return stdout, stderr, timed_out
