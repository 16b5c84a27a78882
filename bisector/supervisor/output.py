"""Capture the case's output, keeping its head and its tail."""

import os
import select
import time

HEAD_BYTES = 256 * 1024
TAIL_BYTES = 768 * 1024


class Output:
    def __init__(self, pipe: int) -> None:
        os.set_blocking(pipe, False)
        self.pipes = [pipe]  # empty once every writer has closed it
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0

    def read(self) -> bool:
        """Take what is waiting, and say whether there was anything."""
        try:
            data = os.read(self.pipes[0], 2**18) if self.pipes else b""
        except BlockingIOError:
            return False
        if not data:
            self.pipes = []
        self._total += len(data)
        room = HEAD_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if len(self._tail) > 4 * TAIL_BYTES:
            del self._tail[:-TAIL_BYTES]
        return bool(data)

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
        tail = bytes(self._tail[-TAIL_BYTES:])
        missing = self._total - len(self._head) - len(tail)
        gap = b"\n[bisector: %d bytes of output left out]\n" % missing if missing else b""
        return bytes(self._head) + gap + tail
