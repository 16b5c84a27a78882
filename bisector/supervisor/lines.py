"""Send messages through srun, which joins the output of all tasks and keeps only short lines whole.

A message is cut into lines of `MARK SENDER PIECE`. An empty piece ends it.
"""

import binascii
import marshal
import os
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MARK = b"@bisector"
_PIECE_BYTES = 600


def say(sender: int, message: "dict[str, Any]") -> None:
    data = zlib.compress(marshal.dumps(message, 4), 1)
    pieces = [data[at : at + _PIECE_BYTES] for at in range(0, len(data), _PIECE_BYTES)]
    for piece in (*pieces, b""):
        os.write(1, b"%s %d %s" % (MARK, sender, binascii.b2a_base64(piece)))


class Reader:
    """Puts the messages together again, and passes over what else a site's scripts print."""

    def __init__(self) -> None:
        self._rest = b""
        self._pieces: dict[int, list[bytes]] = {}

    def feed(self, data: bytes) -> "list[tuple[int, dict[str, Any]]]":
        """Return the messages that are now whole, each with its sender."""
        *lines, self._rest = (self._rest + data).split(b"\n")
        messages = []
        for line in lines:
            sender, _, piece = line.partition(MARK + b" ")[2].partition(b" ")
            if not sender.isdigit():
                continue
            pieces = self._pieces.setdefault(int(sender), [])
            if piece:
                pieces.append(binascii.a2b_base64(piece))
            else:
                messages.append((int(sender), marshal.loads(zlib.decompress(b"".join(pieces)))))
                pieces.clear()
        return messages
