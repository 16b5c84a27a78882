"""Merge the cells of one or several runs, so that each appears once."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from bisector.model import Cell, Environment
from bisector.outcomes import Machine, Trial
from bisector.results.runs import Run, StoredCell
from bisector.results.summary import Summary, summarize


@dataclass(frozen=True, eq=False)
class Entry:
    """An entry is one cell of a report."""

    origins: tuple[tuple[Run, int], ...]  # each run that holds its trials, and its number there
    where: dict[str, str] = field(default_factory=dict)  # tells it from the same cell elsewhere

    @cached_property
    def trials(self) -> list[Trial]:
        return [trial for run, number in self.origins for trial in run.cells[number].trials]

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.trials)

    @cached_property
    def cell(self) -> Cell:
        return self.run.cells[self.number].cell

    @cached_property
    def axes(self) -> dict[str, str]:
        return self.cell.axes | self.where

    @cached_property
    def run(self) -> Run:
        return self.origin(self.summary.trial)[0]

    @cached_property
    def number(self) -> int:
        return self.origin(self.summary.trial)[1]

    @property
    def stored(self) -> StoredCell:
        return StoredCell(self.cell, trials=self.trials)

    @property
    def label(self) -> str:
        return ", ".join([self.cell.label, *(f"{k} {v}" for k, v in self.where.items())])

    @property
    def environment(self) -> Environment | None:
        trial = self.summary.trial or next(iter(self.trials), None)
        found = self.run.environments.get(trial.environment or "") if trial else None
        if found and trial and trial.resolved:
            return replace(found, cutoff=trial.resolved[0], notes=trial.resolved[1])
        return found

    @property
    def without_image(self) -> str | None:
        return without_image(self.cell, self.trials)

    @property
    def machine(self) -> Machine | None:
        trial = self.summary.trial
        return self.run.machines.get(trial.machine or "") if trial else None

    @property
    def python(self) -> str | None:
        """Return the Python version that ran, or else the one that was asked for."""
        if environment := self.environment:
            return environment.python
        return None if self.cell.python == "auto" else self.cell.python

    def origin(self, trial: Trial | None) -> tuple[Run, int]:
        for run, number in self.origins[1:]:
            if any(trial is own for own in run.cells[number].trials):
                return run, number
        return self.origins[0]

    def log_path(self, trial: Trial | None) -> Path | None:
        return self.origin(trial)[0].path.absolute() / trial.log if trial and trial.log else None

    def read_log(self, trial: Trial | None) -> str:
        return self.origin(trial)[0].read_log(trial.log) if trial else ""

    @property
    def command(self) -> str | None:
        """Return the command that reruns this cell.

        A bisection's candidate has none, because it is in no matrix.
        """
        cell, info, trial = self.cell, self.run.info, self.summary.trial
        if not info.matrix or self.run.cells[self.number].searched:
            return None
        typed = _values(info.command, "--set")
        settings = {name: value for name, _, value in (word.partition("=") for word in typed)}
        settings = {name: value for name, value in settings.items() if name in cell.env}
        settings |= cell.packages
        if cell.python != "auto":
            settings["python"] = cell.python
        for name in cell.env.keys() & {*cell.env_axes, *settings}:
            settings[name] = "null" if (value := cell.env[name]) is None else value
        words = ["bisector", "run", info.matrix, "--case", cell.case.name]
        words += ["--platform", cell.platform.name]
        for name in [*cell.packages, "python", *cell.env]:
            if name in settings:
                words += ["--set", f"{name}={settings.pop(name)}"]
        if cell.platform.image and trial and trial.backend and trial.outcome.ran:
            words += ["--backend", trial.backend]
        for flag in ("--image", "--build-arg"):
            words += [word for value in _values(info.command, flag) for word in (flag, value)]
        if any(word.partition("=")[0] == "--srun" for word in info.command):
            words.append(f"--srun={cell.srun}")
        if self.summary.flaky:
            words += ["--repeat", str(self.summary.ran)]
        return shlex.join(words)


def without_image(cell: Cell, trials: Sequence[Trial]) -> str | None:
    """Return a warning if any of these trials ran outside the image that its platform names."""
    platform = cell.platform
    if platform.image and any(trial.backend == "local" and trial.ran for trial in trials):
        return (
            f"platform {platform.name} ran without its image {platform.image.label}, on the "
            "machine's own system libraries"
        )
    return None


def _values(command: Sequence[str], flag: str) -> list[str]:
    apart = [value for word, value in pairwise(command) if word == flag]
    return apart + [word[len(flag) + 1 :] for word in command if word.startswith(f"{flag}=")]


def merge(runs: Sequence[Run]) -> list[Entry]:
    duplicates: dict[object, list[Entry]] = defaultdict(list)
    for run in runs:
        for number, stored in enumerate(run.cells):
            if not stored.searched:
                entry = Entry(((run, number),))
                duplicates[stored.cell.case.name, frozenset(entry.axes.items())].append(entry)
    return [entry for same in duplicates.values() for entry in _reconcile(same)]


def _reconcile(duplicates: list[Entry]) -> list[Entry]:
    if len(duplicates) == 1:
        return duplicates
    ran = [entry for entry in duplicates if entry.summary.ran]
    if not ran:
        order = [None, "skipped", "broken"]
        return [max(duplicates, key=lambda entry: order.index(entry.summary.outcome))]
    # Pooling a pass on one machine with a crash on another would invent a flake.
    pools: dict[object, tuple[tuple[Run, int], ...]] = defaultdict(tuple)
    for entry in ran:
        trial, cell = entry.summary.trial, entry.cell
        assert trial is not None
        place = trial.environment, trial.machine, trial.backend, trial.gpu, trial.driver
        pools[place, cell.case.identity, frozenset(cell.env.items())] += entry.origins
    entries = [Entry(origins) for origins in pools.values()]
    places = [_place(entry) for entry in entries]
    # The driver is as likely a cause as the GPU, so the two are named together.
    for axes in (["gpu", "driver"], ["machine"], ["backend"], ["run"], ["cell"]):
        if len({tuple(entry.where.values()) for entry in entries}) < len(entries):
            varied = [axis for axis in axes if len({own[axis] for own in places}) > 1]
            entries = [
                replace(entry, where=entry.where | {axis: own[axis] or "none" for axis in varied})
                for entry, own in zip(entries, places, strict=True)
            ]
    return entries


def _place(entry: Entry) -> dict[str, str | None]:
    trial, machine = entry.summary.trial, entry.machine
    assert trial is not None
    return {
        "gpu": trial.gpu,
        "driver": trial.driver,
        "machine": machine.hostname if machine else None,
        "backend": trial.backend,
        "run": entry.run.path.name,
        "cell": str(entry.number),
    }
