"""Supervise one task of a Slurm job, in step with the others.

The tool hears every task, and sends each of its messages to all:

1. Each task says that it is `ready`. Once all are, the request comes.
2. The first says that it has `filled` the folder that they share, and all are told to `go`.
3. A task that is `over` its time runs on, since it may only wait for one that is at work. Once all
   are over, they are told to `stop`. If one has `ended` in failure, the others are told so.
4. Each says that its stacks are `taken`. None is killed before all are told to `release`, since a
   dying rank makes its peers fail.
5. Each sends its `facts`, and exits at the end of standard input.
"""

import _socket
import os
import time

from . import lines
from . import main as supervisor
from .link import Abandoned, Link, read_exactly, receive
from .processes import listing, read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .workspace import Workspace

    Record = dict[str, Any]

PEER = "peer"  # the limit of a task that was stopped because another had failed
# A task gets this long to notice that another has failed. One that has a failure of its own gets
# longer to exit, since a framework shuts down slowly and its failure may be the first.
_GRACE_SECONDS, _EXITING_SECONDS = 1.0, 30.0
_DRIVERS = {"cuda": ("/dev/nvidiactl", "/dev/dxg"), "rocm": ("/dev/kfd",)}


class TaskLink(Link):
    def __init__(self) -> None:
        self._number = int(os.environ["SLURM_PROCID"])
        self._over: str | None = None
        self._stop: str | None = None
        self._peer_failed: float | None = None
        self._shared = self._records = ""
        self._times: dict[str, float] = {}

    def request(self) -> "Record":
        node = {
            "tasks": int(os.environ["SLURM_STEP_NUM_TASKS"]),
            "job": os.environ["SLURM_JOB_ID"],
            "cluster": os.environ.get("SLURM_CLUSTER_NAME", ""),
            "node": os.environ["SLURMD_NODENAME"],
            "gpus": [name for name, files in _DRIVERS.items() if any(map(os.path.exists, files))],
            "cpuinfo": read("/proc/cpuinfo", 2000),
            "kernel": os.uname().release,
            "cores": len(os.sched_getaffinity(0)),
            "memory": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
            "clock": time.time(),
        }
        self._say(ready=node)
        read_exactly(1)  # see `srun_guard`
        request = receive()
        # Slurm and the site's scripts tell each task its rank, its GPUs and its network.
        own = {name: value for name, value in os.environ.items() if name not in request["of_srun"]}
        temp = own.pop("TMPDIR", "")  # the node's, below which the task gets its own
        request["temp"] = temp if os.path.isdir(temp) else "/tmp"
        for name in ("HOME", "PWD", "OLDPWD"):
            own.pop(name, None)
        request["env"] = dict(own, **request["env"])
        if request["tree"] and "copies" in request["tree"]:
            # Then its locks need not reach another node.
            request["tree"]["copies"] += "/" + node["node"]  # type: ignore[operator]
        if self._number:
            request.update(artifacts=[], fingerprints=False)
        return request

    def fill(self, space: "Workspace", request: "Record") -> None:
        self._records = space.records
        if not self._number:
            self._shared = request["shared"]
            space.fill(request)
            self._say(filled={"top": space.top, "head": os.uname().nodename, "port": _free_port()})
        start = receive()["go"]
        self._times["told"] = time.time()
        if self._number:
            space.fill(dict(request, joined=start["top"]))
        meeting = {"BISECTOR_HEAD": start["head"], "BISECTOR_PORT": str(start["port"])}
        env = {name: value and _expand(value, meeting) for name, value in request["env"].items()}
        request["env"] = dict(env, **meeting)
        request["command"] = [_expand(word, meeting) for word in request["command"]]

    def listen(self) -> None:
        self._stop = receive()["stop"]
        if self._stop == PEER:
            self._peer_failed = time.time()

    def settle(self, limit: "str | None") -> "str | None":
        if limit not in (None, "wall", "idle"):
            return limit
        if self._peer_failed:
            since = self._peer_failed - _EXITING_SECONDS
            is_failing = any(written > since for written in self._failures().values())
            patience = _EXITING_SECONDS if is_failing else _GRACE_SECONDS
            return PEER if time.time() > self._peer_failed + patience else None
        if limit != self._over:
            self._over = limit
            self._say(over=limit)
        return self._stop

    def ended(self, facts: "Record") -> None:
        facts["times"] = dict(self._times, ended=time.time(), **self._failures())
        has_failed = (
            facts["status"] or facts["start_error"] or facts["limit"] in ("memory", "starved")
        )
        self._say(ended=bool(has_failed))

    def wait_for_others(self) -> None:
        self._say(taken=True)
        while "release" not in receive():
            pass

    def abandon(self) -> None:
        if self._shared:
            import shutil

            shutil.rmtree(self._shared, ignore_errors=True)

    def reply(self, facts: "Record") -> None:
        self._say(facts=facts)
        try:
            while True:
                read_exactly(2**20)
        except Abandoned:
            pass

    def _say(self, **message: object) -> None:
        try:
            lines.say(self._number, message)
        except BrokenPipeError as error:
            raise Abandoned from error

    def _failures(self) -> "dict[str, float]":
        """Return when each of the hook's records of a failure was written, by its name."""
        names = [name for name in listing(self._records) if name.endswith((".dump", ".events"))]
        files = {name: os.stat(os.path.join(self._records, name)) for name in names}
        return {name: status.st_mtime for name, status in files.items() if status.st_size}


def _free_port() -> int:
    probe = _socket.socket()
    try:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])
    finally:
        probe.close()


def _expand(text: str, variables: "dict[str, str]") -> str:
    for name, value in variables.items():
        text = text.replace("${%s}" % name, value).replace("$" + name, value)
    return text


def main() -> None:
    supervisor.main(TaskLink())
