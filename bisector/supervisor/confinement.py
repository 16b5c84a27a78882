"""Confine one trial, and record what it tries to do outside itself.

Namespaces or a container keep the trial in. Its system calls show what it tried, and the few that
a namespace lets through are refused. This guards against accidents, and not against an attacker.
"""

import _socket
import _thread
import os

from . import file_attempts, namespaces, seccomp, socket_attempts
from .processes import descendants, read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .workspace import Workspace

_MOST_ATTEMPTS = 5000


class Confinement:
    """The steps that can fail return what the machine lacks, unless the user has consented."""

    def __init__(self, request: "dict[str, Any]") -> None:
        self._request = request
        self._is_apart = request["contained"]
        self._own_pids = range(0)
        self._attempts: set[str] = set()

    def enter(self) -> "str | None":
        """Move the supervisor into a local trial's namespaces."""
        lack = None if seccomp.is_supported() else "it needs Linux 5.5, on x86-64 or 64-bit Arm"
        if self._request["contained"]:
            self._own_pids = range(os.getpid() + 1, namespaces.RESERVED_PIDS.stop)
        elif not self._request["sandbox"]:
            lack = "BISECTOR_ISOLATE is 0"
        else:
            try:
                self._own_pids = namespaces.enter(self._request["allowed"])
                self._is_apart = True
            except OSError as error:
                lack = error.strerror
        return None if self._request["consented"] else lack

    def prepare(self, space: "Workspace") -> None:
        request, allowed = self._request, self._request["allowed"]
        has_own_network = self._is_apart and "network" not in allowed
        if has_own_network and not request["contained"]:
            namespaces.name_loopback(space.root)
        self._files = file_attempts.FileAttempts(request, space, self._note)
        self._sockets = socket_attempts.SocketAttempts(
            allowed, not has_own_network, self._files.spelled
        )

    def fork(self) -> int:
        """Fork the case's process. The parent returns once it answers the case's system calls."""
        mine, self._channel = _socket.socketpair()
        self._first_pid = os.fork()
        if self._first_pid:
            self._channel.close()
            listener = seccomp.receive(mine)
            if listener is not None:
                # A thread, since Yama lets only an ancestor read the case's memory.
                _thread.start_new_thread(seccomp.serve, (listener, self._decide))
        mine.close()
        return self._first_pid

    def in_case(self) -> "str | None":
        """Take the last steps in the case's own process, just before it is executed."""
        if self._is_apart and not self._request["contained"]:
            namespaces.drop_capabilities()
        try:
            if seccomp.is_supported():
                seccomp.install(self._channel, self._own_pids)
        except OSError as error:
            return None if self._request["consented"] else error.strerror
        return None

    def attempts(self) -> "list[bytes]":
        return sorted(map(os.fsencode, [*self._attempts.copy(), *self._sockets.attempts()]))

    def _note(self, attempt: str) -> None:
        if len(self._attempts) >= _MOST_ATTEMPTS and attempt not in self._attempts:
            attempt = os.path.join(os.path.dirname(attempt) or attempt, "*")
        self._attempts.add(attempt)

    def _decide(self, call: seccomp.Call) -> int:
        if call.name in file_attempts.CALLS:
            refusal = self._files.decide(call)
        elif call.name in socket_attempts.CALLS:
            refusal = self._sockets.decide(call)
        else:
            refusal = 0
            self._see_signal(call.integer(0))
        return refusal if self._is_apart else 0

    def _see_signal(self, target: int) -> None:
        pid = abs(target)
        if target == -1:
            self._note("signal every process")
        elif pid == os.getpid():
            self._note("signal its parent process")
        elif pid and pid not in self._own_pids and pid not in descendants():
            newest = int(read("/proc/loadavg").split()[-1])
            has_ended = self._first_pid <= pid <= newest and not os.path.exists("/proc/%d" % pid)
            if not has_ended:
                self._note("signal process %d" % pid)
