"""Connect a supervisor to the tool, through standard input and output.

A message is a length and a marshalled dictionary. The end of standard input means that the tool is
gone.
"""

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .workspace import Workspace

    Record = dict[str, Any]


class Abandoned(Exception):
    """Nobody is waiting for the result any more."""


def read_exactly(size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        part = os.read(0, min(size - len(data), 2**20))
        if not part:
            raise Abandoned
        data += part
    return bytes(data)


def receive() -> "Record":
    message: Record = marshal.loads(read_exactly(int.from_bytes(read_exactly(8), "big")))
    return message


class Link:
    """Serves a supervisor that has a trial to itself: one request comes, and its facts go back."""

    def request(self) -> "Record":
        return receive()

    def fill(self, space: "Workspace", request: "Record") -> None:
        """Make the trial's folder ready for the case."""
        space.fill(request)

    def listen(self) -> None:
        """Take what has come while the case runs."""
        raise Abandoned

    def settle(self, limit: "str | None") -> "str | None":
        """Return the limit that stops the case now, given the one that it has reached itself."""
        return limit

    def ended(self, facts: "Record") -> None:
        """Note that the case has ended, or has been stopped."""

    def wait_for_others(self) -> None:
        """Return once the case's processes may be killed."""

    def abandon(self) -> None:
        """Remove what the tool would have removed."""

    def reply(self, facts: "Record") -> None:
        data = marshal.dumps(facts, 4)
        sys.stdout.buffer.write(len(data).to_bytes(8, "big") + data)
        sys.stdout.buffer.flush()
