"""Defines where a trial's processes run: on this machine, or on the nodes of a cluster."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

from bisector.backends.base import Confinement, Facts
from bisector.backends.gpus.devices import Device
from bisector.environments.builder import Builder, Ready
from bisector.errors import retrying
from bisector.model import Cell
from bisector.outcomes import Machine
from bisector.trials.gpus import GpuWatch
from bisector.trials.machine import this_machine
from bisector.trials.slots import Gpus


@dataclass(frozen=True)
class Observed:
    """Holds what one trial's supervisors saw."""

    facts: Facts
    machine: Machine
    gpu_lines: Sequence[str] = ()
    more: Facts = field(default_factory=dict)  # the fields of `Trial` that only this site knows


class Site(Protocol):
    def check(self, cell: Cell) -> None:
        """Raise `Skipped` if the hardware that the cell needs is known to be missing."""

    def take(self, cell: Cell) -> AbstractContextManager[list[Device]]:
        """Hold what a trial needs to itself, and give its GPUs."""

    def hardware(self, cell: Cell) -> object:
        """Return what two trials must have in common to be samples of the same thing."""

    def supervise(
        self, cell: Cell, builder: Builder, ready: Ready, request: Facts, limits: Confinement
    ) -> Observed: ...

    def close(self) -> None: ...


class Here:
    """Runs each trial on this machine, with GPUs of its own."""

    def __init__(self, gpus: Gpus) -> None:
        self._gpus = gpus

    def check(self, cell: Cell) -> None:
        if cell.platform.accelerator:
            self._gpus.usable(cell.platform.accelerator, cell.case.gpus)

    def take(self, cell: Cell) -> AbstractContextManager[list[Device]]:
        return self._gpus.take(cell, cell.case.share_gpu)

    def hardware(self, cell: Cell) -> object:
        machine = this_machine()
        # The next allocation has another node, and the same command must go on there.
        cluster = os.environ.get("SLURMD_NODENAME") and os.environ.get("SLURM_CLUSTER_NAME")
        which = (cluster, machine.system, machine.cpu, machine.cores) if cluster else machine.id
        return which, self.gpu_models(cell)

    def gpu_models(self, cell: Cell) -> list[tuple[str, str]]:
        accelerator = cell.platform.accelerator
        gpus = self._gpus.survey(accelerator).devices if accelerator else ()
        return sorted({(gpu.name, gpu.driver) for gpu in gpus})

    def supervise(
        self, cell: Cell, builder: Builder, ready: Ready, request: Facts, limits: Confinement
    ) -> Observed:
        backend, devices = builder.backend, limits.devices
        command = ready.call("main" if backend.contains_trials else "server")
        watch = GpuWatch(devices)
        facts = retrying(lambda: backend.supervise(command, request, limits))
        if "unconfined" in facts:
            return Observed(facts, this_machine())
        if facts["unkillable"]:
            self._gpus.retire(devices)
        more = {
            "gpu": ", ".join(dict.fromkeys(device.name for device in devices)) or None,
            "driver": devices[0].driver if devices else None,
        }
        return Observed(facts, this_machine(), watch.describe(facts), more)

    def close(self) -> None:
        pass
