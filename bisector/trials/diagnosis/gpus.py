"""Say in a few lines what the GPUs were doing. It is pure, so recorded answers can test it."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from bisector.backends.base import text
from bisector.backends.gpus.devices import Device
from bisector.backends.gpus.state import GpuState, read_state
from bisector.supervisor.gpus import PATIENCE
from bisector.text import one_line, size_text
from bisector.trials.diagnosis.peers import Name

_IDLE_PERCENT = 5
_MOST_MESSAGES = 5


def describe_gpus(
    devices: Sequence[Device],
    answers: Sequence[bytes | None],
    holders: Sequence[int] | None = None,
    names: Mapping[int, Name] | None = None,
) -> Iterator[str]:
    """Yield lines on each GPU's state and users. `holders` is None once the job has ended."""
    said = [text(answer) for answer in answers if answer is not None]
    if None in answers:
        yield f"The GPU's driver gave no answer in {PATIENCE:.0f} s, so it is stuck itself."
    distinct = {device.gpu_id: device for device in devices} if said else {}
    for device in distinct.values():
        states = [state for answer in said if (state := read_state(device, answer))]
        told = _activity(states, holders) if states else f"gives no state: {one_line(said[0], 100)}"
        yield f"GPU {device.index} ({device.name}) {told}"
    if holders:
        known = names or {}
        listed = ["{} {}".format(*known.get(pid, ("process", pid))) for pid in holders]
        yield f"A GPU is open in: {one_line(', '.join(listed), 150)}"
    elif holders is not None:
        yield "None of these processes has a GPU open."


def _activity(states: Sequence[GpuState], holders: Sequence[int] | None) -> str:
    uses, last = [state.percent for state in states if state.percent is not None], states[-1]
    figures = [f"use {', '.join(f'{use:.0f}%' for use in uses)}" if uses else "use not reported"]
    if last.memory is not None and last.capacity:
        figures.append(f"{size_text(last.memory)} of {size_text(last.capacity)}")
    if last.watts is not None:
        figures.append(f"{last.watts:.0f} W")
    if holders is None:
        verdict = "just after the crash"
    elif not uses:
        verdict = "may be busy or idle"
    elif median(uses) < _IDLE_PERCENT:
        verdict = "is idle"
    else:
        verdict = "is busy while the host waits" if holders else "is busy with other work"
    return f"{verdict}: {'; '.join(figures)}"


def describe_messages(messages: Sequence[str] | None, when: str) -> list[str]:
    if messages is None:
        return ["The kernel's GPU messages cannot be read here; try `sudo dmesg`."]
    return [f"Kernel, {when}: {one_line(line)}" for line in messages[-_MOST_MESSAGES:]]
