"""Run one build command, and end all that it started when it ends or when the tool does.

The end of standard input means that the tool is gone, or has given up on the command.
"""

import os
import select
import sys

from . import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal


def main() -> None:
    processes.adopt_orphans()
    wakeups, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    pid = os.fork()
    if not pid:
        try:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.nice(10)  # trials are timed, builds are not
            os.execvp(sys.argv[1], sys.argv[1:])
        except OSError as error:
            sys.stderr.write("cannot run %s: %s\n" % (sys.argv[1], error.strerror))
        finally:
            os._exit(127)
    code = 137
    while 0 not in select.select([0, wakeups], [], [])[0]:
        os.read(wakeups, 4096)
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            break
    processes.kill_all()
    os._exit(code)
