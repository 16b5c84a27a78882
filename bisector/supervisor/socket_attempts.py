"""Tell a confined trial's connections to itself from those to anything else."""

import _socket
import errno
import os
import struct

from .file_attempts import absolute
from .processes import descendants, listing, read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .seccomp import Call

CALLS = "bind", "connect", "sendto", "sendmsg", "sendmmsg"
_LOOPBACK = "127.", "::ffff:127."
_LISTENING, _UNCONNECTED = b"0A", b"07"
_MESSAGE_BYTES, _MOST_MESSAGES = 64, 1024
# The C library asks these who a user is. They change nothing.
_USER_SERVICES = "/var/lib/sss/pipes/nss", "/run/nslcd/socket", "/run/systemd/userdb/"
# It also tries these for a host's name, and does without them.
_NAME_SERVICES = "/run/nscd/", "/var/run/nscd/", "/run/systemd/resolve/"


def _addresses(call: "Call") -> "list[bytes]":
    if call.name in ("sendmsg", "sendmmsg"):
        count = 1 if call.name == "sendmsg" else min(call.integer(2), _MOST_MESSAGES)
        starts = (call.arguments[1] + number * _MESSAGE_BYTES for number in range(count))
        places = [struct.unpack("PI", call.memory(start, 12)) for start in starts]
    else:
        position = 4 if call.name == "sendto" else 1
        places = [(call.arguments[position], call.integer(position + 1))]
    return [call.memory(start, min(size, 128)) for start, size in places if start and size > 2]


class SocketAttempts:
    def __init__(
        self, allowed: "list[str]", shares_network: bool, spelled: "Callable[[str], str | None]"
    ) -> None:
        self._allowed, self._shares_network, self._spelled = allowed, shares_network, spelled
        self._own: set[object] = set()  # the ports and socket names that the trial has bound
        # Each attempt, with the port or name that would make it the trial's own.
        self._tried: dict[str, object] = {}

    def attempts(self) -> "list[str]":
        """List them at the end, since a client may well start before its own server."""
        tried = self._tried.copy()
        return ["connect to " + target for target in tried if tried[target] not in self._own]

    def decide(self, call: "Call") -> int:
        for address in _addresses(call):
            family = struct.unpack_from("H", address)[0]
            if family in (_socket.AF_INET, _socket.AF_INET6):
                self._see_port(call, family, address)
            elif family == _socket.AF_UNIX:
                if not self._may_reach_socket(call, address[2:]):
                    return errno.ECONNREFUSED
            elif family not in (_socket.AF_UNSPEC, _socket.AF_NETLINK) and call.name != "bind":
                self._tried["an address of family %d" % family] = None
                if "network" not in self._allowed:
                    return errno.ENETUNREACH  # no namespace holds in a virtual machine's sockets
        return 0

    def _see_port(self, call: "Call", family: int, address: bytes) -> None:
        port = int.from_bytes(address[2:4], "big")
        if call.name == "bind":
            self._own.add(port)
            return
        if not port:
            return  # the C library is sorting a name's addresses
        host = _socket.inet_ntop(
            family, address[4:8] if family == _socket.AF_INET else address[8:24]
        )
        is_loopback = host.startswith(_LOOPBACK) or host in ("::1", "::", "0.0.0.0")
        may_be_own = is_loopback or self._shares_network
        target = ("[%s]:%d" if ":" in host else "%s:%d") % (host, port)
        self._tried[target] = port if may_be_own else None
        if may_be_own and port not in self._own and self._listens_on(port):
            self._own.add(port)

    def _listens_on(self, port: int) -> bool:
        """Say whether the trial has this port, which the kernel may have chosen for it."""
        for table in ("tcp", "tcp6", "udp", "udp6"):
            for row in map(bytes.split, read("/proc/net/" + table).splitlines()[1:]):
                is_server = row[3] in (_LISTENING, _UNCONNECTED)
                if is_server and row[1].endswith(b":%04X" % port) and self._holds(row[9]):
                    return True
        return False

    def _holds(self, inode: bytes) -> bool:
        if not self._shares_network:
            return True
        for folder in ("/proc/%d/fd/" % pid for pid in descendants()):
            for number in listing(folder):
                try:
                    if os.readlink(folder + number) == "socket:[%s]" % inode.decode():
                        return True
                except OSError:
                    pass
        return False

    def _may_reach_socket(self, call: "Call", raw: bytes) -> bool:
        """Decide on a Unix socket. One with a path is in reach even on a read-only mount."""
        is_abstract = raw.startswith(b"\0")
        if is_abstract:
            name = "@" + os.fsdecode(raw.strip(b"\0"))
        else:
            name = os.path.realpath(absolute(call, os.fsdecode(raw.partition(b"\0")[0])))
        if call.name == "bind":
            # A bind fails where another process already has the name.
            if is_abstract or not os.path.lexists(name):
                self._own.add(name)
            return True
        target = name if is_abstract else self._spelled(name)
        if not target or name in self._own or name.startswith(_USER_SERVICES):
            return True
        if name.startswith(_NAME_SERVICES):
            return "network" in self._allowed
        self._tried[target] = name
        is_absent = not self._shares_network if is_abstract else not os.path.lexists(name)
        return is_absent or "processes" in self._allowed
