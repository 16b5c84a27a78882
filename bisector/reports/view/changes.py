"""Describe changes against a baseline, with the differences that may lie behind them."""

from collections.abc import Sequence
from dataclasses import dataclass

from bisector.outcomes import Trial, signature_of
from bisector.reports.view.entries import Entry
from bisector.results.compare import CellChangeKind, compare
from bisector.results.runs import Run
from bisector.results.summary import Summary
from bisector.text import size_text


@dataclass(frozen=True)
class Shift:
    kind: CellChangeKind
    is_news: bool
    entry: Entry
    trial: Trial | None  # one that shows the change
    before: Entry | None

    @property
    def title(self) -> str:
        return f"{self.entry.cell.case.name} ({self.entry.label})"

    @property
    def now(self) -> str:
        return _state(self.entry.summary, self.trial)

    @property
    def was(self) -> str:
        if not self.before:
            return "not in the baseline"
        state = _state(self.before.summary, self.before.summary.trial)
        ours, theirs = self.entry.cell.axes, self.before.cell.axes
        older = [f"{axis} {value}" for axis, value in theirs.items() if ours.get(axis) != value]
        return f"{state}, on {', '.join(older)}" if older else state

    @property
    def caveat(self) -> str | None:
        may_be_flake = self.kind in (
            CellChangeKind.NEW_FAILURE,
            CellChangeKind.CHANGED_SIGNATURE,
        ) or (
            self.kind is CellChangeKind.NEWLY_FLAKY
            and self.before
            and not self.before.summary.failures
        )
        if may_be_flake and not self.is_news:
            return "too few trials to tell it from a flake that the baseline missed"
        return None

    @property
    def differences(self) -> list[str] | None:
        """List what differs in the lock, machine and case. Return None unless both cells ran."""
        if not self.before or not self.before.summary.ran or not self.entry.summary.ran:
            return None
        old, new = _facts(self.before), _facts(self.entry)
        return [
            f"{name} {old.get(name) or 'none'} -> {new.get(name) or 'none'}"
            for name in new | old
            if old.get(name) != new.get(name)
        ]

    @property
    def facts(self) -> list[tuple[str, str]]:
        facts = [("now", self.now), ("was", self.was)]
        if (differences := self.differences) is not None:
            more = f", and {len(differences) - 12} more" if len(differences) > 12 else ""
            same = "nothing in the lock, the machine or the case"
            facts.append(("differs", (", ".join(differences[:12]) or same) + more))
        if self.caveat:
            facts.append(("not news", self.caveat))
        return facts


def find_shifts(entries: Sequence[Entry], baseline: Run) -> list[Shift]:
    """List the changes since the baseline: the significant ones first, then by kind."""
    earlier = {id(stored): Entry(((baseline, n),)) for n, stored in enumerate(baseline.cells)}
    shifts = [
        Shift(c.kind, c.is_news, entries[c.cell], c.trial, earlier.get(id(c.baseline)))
        for c in compare([entry.stored for entry in entries], baseline.cells)
    ]
    kinds = list(CellChangeKind)
    return sorted(shifts, key=lambda shift: (not shift.is_news, kinds.index(shift.kind)))


def _state(summary: Summary, trial: Trial | None) -> str:
    if trial is None:
        return "not run"
    if not trial.outcome.ran:
        return f"{trial.outcome}: {trial.reason}" if trial.reason else trial.outcome.value
    text, times = "pass", summary.passed
    if trial.outcome.failed:
        text = signature_of(trial).title
        times = next(len(same) for same in summary.failures if trial in same)
    return f"{text} ({times} of {summary.ran} trials)" if summary.ran > 1 else text


def _facts(entry: Entry) -> dict[str, str | None]:
    """Return the facts to compare. The package axes come first, being the likeliest cause."""
    facts: dict[str, str | None] = {}
    if environment := entry.environment:
        axes = {name.partition("[")[0].lower().replace("_", "-") for name in entry.cell.packages}
        facts |= sorted(environment.packages.items(), key=lambda p: (p[0] not in axes, p[0]))
        facts |= {f"{name} (its file)": stamp[:8] for name, stamp in environment.files.items()}
        facts["python"] = f"{environment.python} ({environment.provider})"
        facts["commit"] = environment.commit and environment.commit[:12]
        facts["image"] = environment.image
        facts["image digest"] = environment.image_digest and environment.image_digest[:19]
    if trial := entry.summary.trial:
        facts |= {"GPU": trial.gpu, "GPU driver": trial.driver, "GPU runtime": trial.runtime}
        facts |= {"run by": trial.backend, **{f"{n} (hash)": h for n, h in trial.inputs.items()}}
    # The host's name is left out: hosted CI has a new one every night.
    if machine := entry.machine:
        facts |= {"OS": machine.system, "CPU": machine.cpu, "CPU cores": str(machine.cores)}
        facts["RAM"] = size_text(machine.memory)
    facts |= {f"${name}": value for name, value in entry.cell.env.items()}
    facts["case files or limits"] = entry.cell.case.identity[:8]
    if environment:
        facts |= {f"{name} (image)": v for name, v in sorted(environment.image_packages.items())}
    return facts
