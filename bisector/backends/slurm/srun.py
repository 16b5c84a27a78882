"""Runs one srun, and carries messages to and from its tasks."""

import os
import re
import select
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress

from bisector.backends.base import Facts, Launch, text
from bisector.backends.children import Children, guarded, hang_up, send
from bisector.backends.slurm.options import client_variables
from bisector.errors import BisectorError, Cancelled, InfrastructureError, UsageError
from bisector.paths import cache_dir
from bisector.supervisor.lines import Reader
from bisector.text import one_line

_KEPT_ERRORS = 2**16
_ASKING_SECONDS = 30
# Each task first looks for the paths that it needs. A shared file system may show a new one late.
# Arguments: the cache, the paths, "--", and the command.
_LOOK_FIRST = """
cache=$1
shift
while [ "$1" != -- ]; do
    tries=0
    until [ -e "$1" ]; do
        case $1 in "$cache"/*) [ -d "${1%/*}" ] && tries=$((tries + 1)) ;; esac
        if [ $tries = 0 ] || [ $tries -gt 65 ]; then
            echo "@unseen $SLURMD_NODENAME $1" >&2
            exit 1
        fi
        ls "${1%/*}" >/dev/null
        sleep 1
    done
    shift
done
shift
exec "$@"
"""
_UNSEEN = re.compile(r"@unseen (\S*) (.*)")
_JOB = re.compile(r"job (\d+) queued")
NODE_FAILED, NODE_GONE = "a node failed", "a node is down, drained or reserved"
# What Slurm says when it ends a job, the most exact first.
_LOSSES = {
    r"DUE TO TIME LIMIT|exceeded its time limit": "the job reached its time limit",
    r"DUE TO PREEMPTION|has been preempted": "the job was preempted",
    r"DUE TO NODE FAILURE|[Nn]ode failure|Task launch for \S+ failed|Nodes \S+ are not ready": (
        NODE_FAILED
    ),
    r"CANCELLED AT|has been revoked|Force Terminated|[Ss]tep aborted": "the job was cancelled",
}
_ALLOCATION_ENDED = re.compile(
    r"Unable to confirm allocation|has expired|already completing or completed|Invalid job id"
)
_WRONG_OPTIONS = re.compile(
    r"(?i)unrecognized option|invalid (?!job id)|requires an argument|is ambiguous|execve"
    r"|configuration is not available|count specification|More processors requested|Only allocated"
)


class Lost(Exception):
    """Slurm, or the machine, ended a job. That says nothing about its case."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Srun:
    def __init__(self, children: Children, options: Sequence[str], launch: Launch) -> None:
        if not shutil.which("srun"):
            raise InfrastructureError(
                "srun is not on the PATH. Run this on a Slurm cluster, or leave out --srun."
            )
        look = ["/bin/sh", "-c", _LOOK_FIRST, "sh", str(cache_dir()), *launch.needs, "--"]
        own = ["--input=all", "--kill-on-bad-exit=1", "--wait=0"]
        command = ["srun", "--job-name=bisector", "--chdir=/", *options, *own, *look]
        self.variables = launch.env | client_variables()
        self.job: str | None = None
        self.errors = ""
        self._children = children
        self._child = children.start(
            guarded("srun_guard", [*command, *launch.command]), self.variables, os.getcwd()
        )
        assert self._child.stdout and self._child.stderr
        self._stdout = self._child.stdout.fileno()
        self._open = [self._stdout, self._child.stderr.fileno()]
        self._reader = Reader()
        send(self._child, b"\n")  # see `srun_guard`

    @property
    def has_ended(self) -> bool:
        return not self._open

    def tell(self, message: Facts) -> None:
        """Send a message to every task."""
        send(self._child, message)

    def hear(self, seconds: float) -> list[tuple[int, Facts]]:
        """Wait at most so long for srun to say something, and return the tasks' whole messages."""
        messages = []
        for pipe in select.select(self._open, [], [], seconds)[0]:
            if not (data := os.read(pipe, 2**18)):
                self._open.remove(pipe)
            elif pipe == self._stdout:
                messages += self._reader.feed(data)
            else:
                self.errors = (self.errors + text(data))[-_KEPT_ERRORS:]
        if not self.job and (queued := _JOB.search(self.errors)):
            self.job = queued[1]
        if self._children.closed:
            raise Cancelled
        return messages

    def close(self) -> None:
        """Tell the tasks to end, and wait until srun has."""
        hang_up(self._child)
        with suppress(Cancelled):
            while not self.has_ended:
                self.hear(1)
        self._children.finish(self._child)

    @property
    def loss(self) -> str | None:
        """Return why Slurm ended the job, if it has said so."""
        return next((why for said, why in _LOSSES.items() if re.search(said, self.errors)), None)

    def failure(self, had_begun: bool) -> Lost | BisectorError:
        """Explain why srun ended before its tasks had answered."""
        said = [line for line in self.errors.splitlines() if "queued and waiting" not in line]
        told = one_line("; ".join(said[:4]), 400).rstrip(".") or "it says nothing"
        if unseen := _UNSEEN.search(self.errors):
            return _unseen(*unseen.groups())
        if self.loss or had_begun:
            return Lost(self.loss or f"a task ended with no result ({told})")
        if _ALLOCATION_ENDED.search(self.errors):
            return InfrastructureError(
                "the allocation has ended. Finished trials and builds are kept, so run the same "
                "command in the next one."
            )
        if _WRONG_OPTIONS.search(self.errors):
            return UsageError(f"srun refuses its options: {told}. Correct --srun, or 'srun'.")
        return InfrastructureError(f"srun started no task: {told}. Run `bisector doctor`.")


def _unseen(node: str, path: str) -> InfrastructureError:
    if path.startswith(f"{cache_dir()}/"):
        return InfrastructureError(
            f"the node {node} cannot see the cache, {cache_dir()}, so nothing can run there. Set "
            "BISECTOR_CACHE_DIR to a folder that this machine and the nodes share."
        )
    return InfrastructureError(
        f"the node {node} cannot see {path}, so nothing can run there. Put that on a file system "
        "that the nodes share, or choose another with --python, --image or --data."
    )


def ask(*command: str) -> subprocess.CompletedProcess[str]:
    """Run one of Slurm's commands. One that is missing, or does not answer, fails."""
    try:
        return subprocess.run(
            command,
            env=client_variables(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_ASKING_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


def wait_until_gone(jobs: Sequence[str], seconds: float) -> None:
    """Wait for the jobs to leave the queue, where they stay while the nodes clean up."""
    end = time.monotonic() + seconds
    while jobs and time.monotonic() < end:
        if not ask(
            "squeue", "--noheader", "--format=%i", f"--jobs={','.join(jobs)}"
        ).stdout.strip():
            return
        time.sleep(0.25)
