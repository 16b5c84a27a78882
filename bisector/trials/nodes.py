"""Runs each trial as one srun, on the nodes that Slurm gives it."""

import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from bisector.backends.base import Confinement, Facts, Launch, text
from bisector.backends.children import Children
from bisector.backends.gpus.devices import VENDORS, Device
from bisector.backends.local import Local
from bisector.backends.slurm.options import in_allocation, in_step, words_of
from bisector.backends.slurm.srun import NODE_FAILED, NODE_GONE, Lost, Srun, wait_until_gone
from bisector.backends.slurm.step import Step
from bisector.clock import budget_clock
from bisector.environments.builder import Builder, Ready
from bisector.errors import InfrastructureError, Skipped
from bisector.model import Cell
from bisector.outcomes import Machine
from bisector.progress import Listener
from bisector.text import digest, names
from bisector.trials.diagnosis.ranks import joined
from bisector.trials.machine import cpu_model
from bisector.trials.sites import Observed

_SUBMISSIONS = 3
# A login node's many cores say nothing of how many jobs one user should have in the queue.
_USUAL_JOBS = 4
_CLOSING_SECONDS = 20


class Nodes:
    def __init__(self, jobs: int | None, listener: Listener) -> None:
        self._listener = listener
        self._children = Children()
        # Steps that overlap the tool's own are not kept apart by Slurm.
        self._room = threading.Semaphore(1 if in_step() else jobs or _USUAL_JOBS)
        self._chosen: dict[str, tuple[str, ...]] = {}  # by the options, for `Case.same_nodes`
        self._choosing: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._lacking: dict[tuple[str | None, str | None], str] = {}
        self._submitted: list[Srun] = []

    def check(self, cell: Cell) -> None:
        if reason := self._lacking.get((cell.srun, cell.platform.accelerator)):
            raise Skipped(reason)

    @contextmanager
    def take(self, cell: Cell) -> Iterator[list[Device]]:
        """Slurm gives each task its GPUs, so one device stands for them all."""
        vendor = cell.platform.accelerator
        with self._room:
            yield [Device(vendor, 0, "nodes' GPUs", "", "")] if vendor else []

    def hardware(self, cell: Cell) -> object:
        return "srun", cell.srun

    def supervise(
        self, cell: Cell, builder: Builder, ready: Ready, request: Facts, limits: Confinement
    ) -> Observed:
        backend, lost = builder.backend, list[str]()
        assert isinstance(backend, Local)  # or Apptainer; `Backends` refuses Docker
        limits = replace(limits, has_peers=True, network=limits.network or not limits.is_strict)
        launch = backend.launch(ready.call("task"), limits)
        data = [] if backend.contains_trials else request["data"].values()
        launch = replace(launch, needs=[ready.folder, ready.code, *launch.needs, *data])
        while len(lost) < _SUBMISSIONS:
            with ExitStack() as leases:
                folders = builder.cache.writable("shared-by-tasks", "the folders of jobs", leases)
                shared = f"{folders}/bisector-{os.urandom(5).hex()}"
                leases.callback(shutil.rmtree, shared, ignore_errors=True)
                try:
                    observed = self._submit(cell, launch, request | {"shared": shared})
                except Lost as loss:
                    lost.append(loss.reason)
                    self._after(loss, cell, again=len(lost) < _SUBMISSIONS)
                    continue
            warnings = [f"an earlier try is not counted, since {reason}" for reason in lost]
            return replace(observed, more=observed.more | {"warnings": tuple(warnings)})
        advice = ". Give srun a longer --time than the case's timeout" if "time" in lost[-1] else ""
        raise Skipped(f"Slurm ended all {_SUBMISSIONS} tries of the trial: {lost[-1]}{advice}")

    def close(self) -> None:
        self._children.close(_CLOSING_SECONDS)
        if not in_allocation():
            wait_until_gone([srun.job for srun in self._submitted if srun.job], 5)

    def _after(self, loss: Lost, cell: Cell, again: bool) -> None:
        if again:
            self._listener.note(
                f"A trial has no outcome, since {loss.reason}. Submitting it again."
            )
        if loss.reason in (NODE_FAILED, NODE_GONE) or "answering" in loss.reason:
            self._chosen.pop(cell.srun or "", None)

    def _submit(self, cell: Cell, launch: Launch, request: Facts) -> Observed:
        options = cell.srun or ""
        with ExitStack() as running:
            with ExitStack() as choosing:
                if cell.case.same_nodes:
                    choosing.enter_context(self._choosing[options])
                if nodes := self._chosen.get(options) if cell.case.same_nodes else None:
                    choosing.close()
                words = [*words_of(options), *(["--overlap"] if in_step() else [])]
                words += [f"--nodelist={','.join(nodes)}"] if nodes else []
                srun = running.enter_context(closing(Srun(self._children, words, launch)))
                self._submitted = [*self._submitted[-4 * _USUAL_JOBS :], srun]
                step = Step(srun, self._listener)
                step.wait_for_tasks(needs_its_nodes=bool(nodes))
                srun.job = step.tasks[0].place["job"]
                self._check_gpus(cell, step)
                if cell.case.same_nodes and not nodes:
                    self._chosen[options] = step.nodes
                    self._listener.note(f"Trials that are compared run on {names(step.nodes)}.")
            # Tasks in user namespaces of their own cannot share memory, as MPI and NCCL do.
            if step.shares_nodes and os.geteuid() and not request.get("confined"):
                request = request | {"sandbox": False}
            with budget_clock.running():
                tasks = step.run(request)
        if error := tasks[0].facts.get("error"):
            raise InfrastructureError(
                f"cannot set up a trial on {tasks[0].node}: {error}. Check that the node has room "
                "in its temporary folder, and may write to the cache."
            )
        # A trainer may well exit 0 when it is told to end.
        if srun.loss or any(task.facts.get("signalled") for task in tasks):
            raise Lost(srun.loss or "the job was sent a signal")
        more = {"nodes": step.nodes, "job": srun.job, "queued_seconds": step.queued_seconds}
        return Observed(joined(tasks), _machine(step), more=more)

    def _check_gpus(self, cell: Cell, step: Step) -> None:
        vendor = cell.platform.accelerator
        lacking = [task.node for task in step.tasks.values() if vendor not in task.place["gpus"]]
        if vendor and lacking and not cell.platform.optional_gpu:
            self._lacking[cell.srun, vendor] = (
                f"needs {vendor}: the node {lacking[0]} has no {VENDORS[vendor]} GPU. Ask for one "
                "in the options of srun"
            )
            self.check(cell)


def _machine(step: Step) -> Machine:
    """Describe the job's nodes by the first of them."""
    place = step.tasks[0].place
    facts = names(step.nodes), f"kernel {place['kernel']}", cpu_model(text(place["cpuinfo"]))
    return Machine(digest(place["cluster"], step.nodes), *facts, place["cores"], place["memory"])
