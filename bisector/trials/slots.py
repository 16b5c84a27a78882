"""Make trials take turns at the GPUs, at ports, and at having the machine alone."""

import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from bisector.backends.gpus import access
from bisector.backends.gpus.devices import Device
from bisector.errors import Skipped
from bisector.model import Case, Cell
from bisector.text import count

_PORT_TAKEN = re.compile(r"[Aa]ddress (?:already )?in use|EADDRINUSE")


class Gpus:
    """This gives each device to one trial at a time, unless the case shares its GPU."""

    def __init__(self, chosen: Sequence[int] | None) -> None:
        self.survey = cache(lambda accelerator: access.survey(accelerator, chosen))
        self._changed = threading.Condition()
        self._sharers: Counter[Device] = Counter()
        self._taken: set[Device] = set()
        self._retired: set[Device] = set()

    def usable(self, accelerator: str, wanted: int, every: bool = False) -> list[Device]:
        found = self.survey(accelerator)
        if not found.devices:
            raise Skipped(f"needs {accelerator}: {found.trouble}")
        devices = [device for device in found.devices if device not in self._retired]
        if len(devices) < wanted <= len(found.devices):
            raise Skipped("an earlier trial left a process stuck on the GPU; reset the GPU")
        if wanted > 1 and not every and any(device.parent for device in devices):
            devices = [device for device in devices if not device.parent]
            if len(devices) < wanted:
                raise Skipped(f"needs {wanted} whole GPUs: a process sees only one MIG instance")
        if len(devices) < wanted:
            raise Skipped(f"needs {count(wanted, 'GPU')}, and there are {len(devices)} to use")
        return devices

    @contextmanager
    def take(self, cell: Cell, share: bool) -> Iterator[list[Device]]:
        accelerator, every = cell.platform.accelerator, cell.platform.callers_gpus
        if accelerator is None:
            yield []
            return
        wanted = len(self.survey(accelerator).devices) if every else cell.case.gpus
        with self._changed:
            while True:
                idle = (d for d in self.usable(accelerator, wanted, every) if d not in self._taken)
                free = [device for device in idle if share or not self._sharers[device]]
                if len(free) >= wanted:
                    break
                self._changed.wait()
            devices = sorted(free, key=self._sharers.__getitem__)[:wanted]
            self._sharers.update(devices)
            if not share:
                self._taken.update(devices)
        try:
            yield devices
        finally:
            with self._changed:
                self._sharers.subtract(devices)
                self._taken.difference_update(devices)
                self._changed.notify_all()

    def retire(self, devices: Sequence[Device]) -> None:
        self._retired.update(devices)


@dataclass(eq=False)
class Turn:
    shared: bool = False  # other work of ours ran beside it


class Turns:
    """Trials and builds run side by side, until a trial needs the machine to itself."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._turns: set[Turn] = set()
        self._waiting_alone = 0

    @contextmanager
    def turn(self, alone: bool = False) -> Iterator[Turn]:
        turn = Turn()
        with self._changed:
            if alone:
                self._waiting_alone += 1
            self._changed.wait_for(lambda: not (self._turns if alone else self._waiting_alone))
            for other in self._turns:
                other.shared = turn.shared = True
            self._turns.add(turn)
        try:
            yield turn
        finally:
            with self._changed:
                if alone:
                    self._waiting_alone -= 1
                self._turns.remove(turn)
                self._changed.notify_all()


class Ports:
    """Local trials share the machine's ports, and launchers such as torchrun take a fixed one.

    A clash can also fail the trial that got the port, by sending it the other's workers.
    """

    def __init__(self) -> None:
        self.clashes = 0
        self._cases: set[str] = set()

    def notice(self, case: Case, log: str) -> None:
        if _PORT_TAKEN.search(log):
            self.clashes += 1
            self._cases.add(case.identity)

    def needs_alone(self, case: Case) -> bool:
        return case.identity in self._cases
