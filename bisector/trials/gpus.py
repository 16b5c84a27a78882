"""Run the platform's probe before a GPU trial, and describe the GPUs' state at a failure."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from bisector.backends.base import Facts
from bisector.backends.gpus.devices import Device
from bisector.backends.gpus.state import kernel_messages, state_query
from bisector.errors import Unsupported
from bisector.model import Case, Cell
from bisector.outcomes import Outcome, Result
from bisector.supervisor.gpus import sample
from bisector.text import digest, one_line
from bisector.trials.diagnosis.gpus import describe_gpus, describe_messages
from bisector.trials.diagnosis.peers import names_of
from bisector.trials.variables import passed_on

# A first kernel may be compiled on the spot.
_PROBE_SECONDS = 600.0


class Probes:
    """Probes check, once for each environment and device, that a kernel runs."""

    def __init__(self) -> None:
        self._verdicts: dict[object, str | Unsupported] = {}
        self._locks: dict[object, threading.Lock] = defaultdict(threading.Lock)

    def check(
        self,
        cell: Cell,
        environment: str,
        devices: Sequence[Device],
        run: Callable[[Cell, Device], Result],
    ) -> str | None:
        """Run the probe on each device, and return its last line.

        Raise `Unsupported` if it fails.
        """
        script, said = cell.platform.probe, None
        if not script:
            return None
        for device in devices:
            key = environment, device, cell.srun, script, digest(cell.env, passed_on(cell))
            with self._locks[key]:
                if key not in self._verdicts:
                    case = Case("probe", ("python", script.path), (script,), timeout=_PROBE_SECONDS)
                    probing = replace(
                        cell, case=replace(case, pass_env=cell.case.pass_env, srun=cell.case.srun)
                    )
                    self._verdicts[key] = _verdict(run(probing, device), device)
            if isinstance(verdict := self._verdicts[key], Unsupported):
                raise verdict
            said = verdict
        return said


def _verdict(result: Result, device: Device) -> str | Unsupported:
    trial = result.trial
    if trial.outcome is Outcome.PASS:
        return one_line(result.log.strip().rpartition("\n")[2])
    cause = trial.signature.title if trial.signature else trial.reason
    return Unsupported(f"the platform's probe fails on the {device.name}: {cause}", result.log)


class GpuWatch:
    """This describes a trial's GPUs.

    Create it just before the trial, so that the kernel's older messages are left out.
    """

    def __init__(self, devices: Sequence[Device]) -> None:
        self._devices = devices
        self._before = set((devices and kernel_messages()) or ())

    def describe(self, facts: Facts) -> list[str]:
        if "gpus" in facts:
            names = names_of(facts["processes"])
            lines = describe_gpus(self._devices, facts["gpus"], facts["holders"], names)
        elif facts["status"] and facts["used_device"]:
            lines = describe_gpus(self._devices, sample(state_query(self._devices), 1))
        else:
            return []
        messages = kernel_messages()
        new = messages and [line for line in messages if line not in self._before]
        return [*lines, *describe_messages(new, "during the trial")]
