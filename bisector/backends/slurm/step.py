"""Takes the tasks of one srun through a trial. `supervisor/task.py` describes the messages."""

import re
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field

from bisector.backends.base import Facts
from bisector.backends.slurm.srun import NODE_GONE, Lost, Srun, ask
from bisector.clock import budget_clock
from bisector.errors import UsageError
from bisector.progress import Listener
from bisector.supervisor.task import PEER

_QUIET_SECONDS = 2.0  # in the queue, before progress mentions it
_ASK_AGAIN_SECONDS = 20.0
# Past the trial's own limits, for taking stacks and cleaning up.
_SILENT_SECONDS = 300.0
# A job that waits for one of these asks for more than it may ever have.
_NEVER_STARTS = re.compile(r"Partition(Config|NodeLimit|TimeLimit)|\w+Max\w+PerJob(Limit)?")


@dataclass
class Task:
    number: int
    place: Facts  # what it said of its node when it was ready
    heard: float  # when that came, by this machine's clock
    facts: Facts = field(default_factory=dict)
    ahead: float = 0.0  # its clock is at least this far from this machine's

    @property
    def node(self) -> str:
        return str(self.place["node"])


class Step:
    def __init__(self, srun: Srun, listener: Listener) -> None:
        self.tasks: dict[int, Task] = {}
        self.queued_seconds = 0.0
        self._srun, self._listener = srun, listener

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.tasks[number].node for number in sorted(self.tasks)))

    @property
    def shares_nodes(self) -> bool:
        """Say whether several tasks run on one node."""
        return max(Counter(task.node for task in self.tasks.values()).values()) > 1

    def wait_for_tasks(self, needs_its_nodes: bool) -> None:
        """Wait until every task is ready, however long the queue is.

        If it `needs_its_nodes`, which it has named, it gives up once they cannot be had.
        """
        start, asked, reason = time.monotonic(), None, ""
        with ExitStack() as waiting:
            while (
                not self.tasks or len(self.tasks) < next(iter(self.tasks.values())).place["tasks"]
            ):
                for number, message in self._hear():
                    self.tasks[number] = Task(number, message["ready"], time.time())
                now = time.monotonic()
                if self.tasks or now < (
                    asked + _ASK_AGAIN_SECONDS if asked else start + _QUIET_SECONDS
                ):
                    continue
                if not asked:
                    waiting.enter_context(self._listener.working("waiting in Slurm's queue"))
                    waiting.enter_context(budget_clock.queued())
                asked, before, reason = now, reason, self._why_pending()
                if needs_its_nodes and ("ReqNodeNotAvail" in reason or "DOWN" in reason):
                    raise Lost(NODE_GONE)
                if _NEVER_STARTS.fullmatch(reason):
                    raise UsageError(
                        f"Slurm cannot start such a job ({reason}). Correct --srun, or 'srun'."
                    )
                if reason and reason != before:
                    self._listener.step(f"job {self._srun.job} waits for this reason: {reason}")
        self.queued_seconds = time.monotonic() - start

    def run(self, request: Facts) -> list[Task]:
        """Return the tasks with their facts, or only the first that could not begin."""
        srun, tasks = self._srun, self.tasks
        srun.tell(request | {"of_srun": [n for n in srun.variables if not n.startswith("SLURM")]})
        deadline = time.monotonic() + request["timeout"] * request["patience"] + _SILENT_SECONDS
        running, unreleased = dict[int, str | None].fromkeys(tasks), set(tasks)
        is_stopping, told = False, 0.0
        while not all(task.facts for task in tasks.values()):
            if time.monotonic() > deadline:
                raise Lost("a node stopped answering")
            for number, message in self._hear():
                has_failed = False
                if "filled" in message:
                    told = time.time()
                    srun.tell({"go": message["filled"]})
                elif "over" in message:
                    running[number] = message["over"]
                elif "ended" in message:
                    has_failed = message["ended"]
                    del running[number]
                elif "taken" in message:
                    unreleased.discard(number)
                    if not unreleased:
                        srun.tell({"release": True})
                elif "times" not in (facts := message["facts"]):
                    tasks[number].facts = facts
                    return [tasks[number]]
                else:
                    tasks[number].facts = facts
                if running and not is_stopping and (has_failed or all(running.values())):
                    is_stopping = True
                    limit = "wall" if "wall" in running.values() else "idle"
                    srun.tell({"stop": PEER if has_failed else limit})
        for task in tasks.values():
            # No message arrives before it is sent, which bounds how wrong a clock can be.
            least, most = task.place["clock"] - task.heard, task.facts["times"]["told"] - told
            task.ahead = min(max(0.0, least), most)
        return [tasks[number] for number in sorted(tasks)]

    def _hear(self) -> list[tuple[int, Facts]]:
        srun = self._srun
        messages = srun.hear(0.5)
        if srun.has_ended or srun.loss:
            srun.close()
            raise srun.failure(had_begun=bool(self.tasks))
        return messages

    def _why_pending(self) -> str:
        job = self._srun.job
        reason = ask("squeue", "--noheader", "--format=%r", f"--jobs={job}").stdout if job else ""
        return "" if reason.strip() == "None" else reason.strip()
