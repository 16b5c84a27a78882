"""Run srun, and take its job out of the queue once the tool is gone.

srun passes the end of standard input on to running tasks, which then clean up and exit. While it
waits in the queue it reads nothing, and would not notice. The tool sends one byte at the start, so
a pipe that still holds something means that no task has begun.
"""

import fcntl
import os
import select
import signal
import sys
import termios

_CLEANING_SECONDS = 15


def _has_begun() -> bool:
    return not any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))


def main() -> None:
    wakeups, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ)
    events = select.poll()
    events.register(wakeups, select.POLLIN)
    events.register(0, select.POLLHUP)
    patience = None
    while True:
        ready = dict(events.poll(patience))
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))
        if wakeups in ready:
            os.read(wakeups, 4096)
        elif 0 in ready:
            events.unregister(0)
            patience = _CLEANING_SECONDS * 1000 if _has_begun() else 0
        else:
            os.kill(pid, signal.SIGTERM)
            patience = _CLEANING_SECONDS * 1000
