"""Put a search for workarounds into words, and find the one that belongs to a stored failure."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bisector.errors import UsageError
from bisector.packages.conda.specs import is_conda
from bisector.results.runs import Run, list_runs, read_record, read_run
from bisector.text import count
from bisector.workarounds.record import RECORD, Cure, Workarounds

KIND = "workaround"
_NOTICEABLE = 1.15  # as a ratio of times; less is mostly noise


def stored_workarounds(run: Run) -> Workarounds | None:
    return read_record(run.path, RECORD, Workarounds) if run.info.kind == KIND else None


def original_run(run: Run) -> tuple[Run, int] | None:
    """Return the run and the cell whose failure this one worked around, if that run is kept."""
    origin = (record := stored_workarounds(run)) and record.origin
    if not origin or not (path := run.path.parent / Path(origin.run).name).is_dir():
        return None
    original = read_run(path)
    return (original, origin.cell) if 0 <= origin.cell < len(original.cells) else None


def cures_of(run: Run, cell: int) -> list[Cure]:
    """Return the cures for a cell's failure, from its own run and from those that took it up."""
    records = [own] if (own := stored_workarounds(run)) and own.cell == cell else []
    for path in list_runs(run.path.parent):
        with suppress(UsageError):  # another run's damage must not stop this one's report
            record = read_record(path, RECORD, Workarounds)
            origin = record and record.origin
            if record and origin and (origin.run, origin.cell) == (run.path.name, cell):
                records.append(record)
    latest = {_side(cure): cure for record in records for cure in record.cures}
    return list(latest.values())


def _side(cure: Cure) -> object:
    first = cure.settings[0]
    return (first.kind, first.name) if first.is_release else cure.settings


def action(cure: Cure) -> str:
    first = cure.settings[0]
    if first.is_release:
        return f"{first.kind} {first.name} to {first.value}"
    return (
        f"add {cure.title} to the command" if first.kind == "argument" else f"run with {cure.title}"
    )


def announcement(cure: Cure) -> str:
    return f"Proven: {action(cure)} ({cure.seconds:.2g} s a run). Paste: {cure.line}"


def cure_facts(cure: Cure) -> Iterator[tuple[str, str]]:
    proof, ratio = cure.proof, cure.time_ratio
    yield "paste", cure.line
    if cure.overrides:
        release = cure.settings[0]
        advice = f' With uv, add "{release.name}=={release.value}" to override-dependencies.'
        yield (
            "override",
            f"{' and '.join(cure.overrides[:3])}.{advice * (not is_conda(release.name))}",
        )
    cost = (
        f"{ratio:.1f} times the fastest" if ratio >= _NOTICEABLE else "as fast as any that passed"
    )
    yield "time", f"{cure.seconds:.3g} s, {cost}"
    yield (
        "proof",
        f"it worked in {count(cure.proof.cured_trials, 'fresh trial')}; without it, "
        f"{proof.uncured_failures} of {proof.uncured_trials} showed the symptom",
    )
    if cure.nearer_untried:
        yield "not tried", count(cure.nearer_untried, "nearer release")
    if cure.caution:
        yield "caution", cure.caution


@dataclass(frozen=True)
class CureReport:
    record: Workarounds
    run: Run

    @property
    def log(self) -> Path | None:
        return self.run.path.absolute() / self.record.log if self.record.log else None

    @property
    def headline(self) -> str:
        record = self.record
        if record.cures:
            verdict = count(len(record.cures), "workaround")
        else:
            verdict = "no workaround was found" if record.signature else "not reproduced"
        return f"{record.case}: {verdict}" if record.case else verdict

    @property
    def facts(self) -> list[tuple[str, str]]:
        record = self.record
        facts = {
            "signature": record.signature,
            "tried": ", ".join(record.tried),
            "evidence": f"{count(record.trials, 'trial')} in "
            f"{count(record.environments, 'environment')}",
        }
        return [(name, text) for name, text in facts.items() if text]

    @property
    def cures(self) -> list[tuple[str, list[tuple[str, str]]]]:
        """Return each cure's heading and facts."""
        return [(action(cure), list(cure_facts(cure))) for cure in self.record.cures]

    def to_json(self) -> dict[str, Any]:
        record = self.record
        return {
            "summary": self.headline,
            "case": record.case,
            "signature": record.signature,
            "workarounds": [each for cure in record.cures for each in _entries(cure)],
            "stopped": record.stopped,
            "tried": list(record.tried),
            "notes": list(record.notes),
            "trials": record.trials,
            "environments": record.environments,
            "log": str(self.log) if self.log else None,
            "command": record.command,
        }


def _entries(cure: Cure) -> Iterator[dict[str, Any]]:
    """Yield an entry for each setting. Those that cure only together name each other."""
    shared = {name: value for name, value in asdict(cure).items() if name != "settings"}
    for setting in cure.settings:
        others = [other.name for other in cure.settings if other is not setting]
        yield asdict(setting) | {"together_with": others} | shared


def cure_reports(runs: list[Run]) -> list[CureReport]:
    own = [run for run in runs if run.info.kind == KIND]
    return [CureReport(stored_workarounds(run) or Workarounds(""), run) for run in own]
