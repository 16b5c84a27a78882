"""Capture the case's output, keeping its head and its tail."""

import os
import select
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .excerpts import Excerpts

HEAD_BYTES = 256 * 1024
TAIL_BYTES = 768 * 1024
COMPARED_BYTES = 32 * 2**20  # the head of an output that is compared with another
_LONGEST_LINE = 2048


class Output:
    def __init__(
        self, pipe: int, head_bytes: int = HEAD_BYTES, excerpts: "Excerpts | None" = None
    ) -> None:
        """Read from a pipe. The `excerpts` are taken from what is left out, and stay in the log."""
        os.set_blocking(pipe, False)
        self.pipes = [pipe]  # empty once every writer has closed it
        self._head_bytes = head_bytes
        self._excerpts = excerpts
        self._head = bytearray()
        self._tail = bytearray()
        self._missing = 0

    def read(self) -> bool:
        """Take what is waiting, and say whether there was anything."""
        try:
            data = os.read(self.pipes[0], 2**18) if self.pipes else b""
        except BlockingIOError:
            return False
        if not data:
            self.pipes = []
        room = self._head_bytes - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if len(self._tail) > 4 * TAIL_BYTES:
            self._cut()
        return bool(data)

    def _cut(self) -> None:
        """Shorten the tail, so that it starts with a whole line if one is near."""
        size = len(self._tail) - TAIL_BYTES
        size = self._tail.find(b"\n", size, size + _LONGEST_LINE) + 1 or size
        if self._excerpts:
            if not self._missing:
                self._excerpts.search(self._head)
            self._excerpts.search(self._tail[:size])
        self._missing += size
        del self._tail[:size]

    def drain(self) -> None:
        # A descendant may hold the pipe open, or write for ever, so never wait for its end.
        for _ in range(32):
            if not self.read():
                return

    def pause(self, seconds: float) -> None:
        """Sleep without letting a full pipe stop the case."""
        end = time.monotonic() + seconds
        while seconds > 0:
            if select.select(self.pipes, [], [], seconds)[0]:
                self.read()
            seconds = end - time.monotonic()

    def log(self) -> bytes:
        if len(self._tail) > TAIL_BYTES:
            self._cut()
        if not self._missing:
            return bytes(self._head + self._tail)
        gap = b"\n[bisector: %d bytes of output left out]\n" % self._missing
        kept = self._excerpts.text() if self._excerpts else b""
        return bytes(self._head + gap + kept + self._tail)
