"""Pair the failing cell of a stored run with the passing cell that it was compared with."""

from dataclasses import dataclass, replace
from pathlib import Path

from bisector.findings import Finding, ProofSide
from bisector.model import Case, CaseFile
from bisector.outcomes import Trial, signature_of
from bisector.reports.view.entries import Entry
from bisector.reports.view.settings import SETTING_KINDS, setting_text
from bisector.results.runs import Run, list_runs, read_run


@dataclass(frozen=True)
class Pair:
    bad: Entry
    trial: Trial | None  # of `bad`
    good: Entry | None = None
    finding: Finding | None = None

    def label(self, side: Entry) -> str:
        """Return a side's label. It names the causes in which the proof's sides differ, if few."""
        causes = self.finding.causes if self.finding and self.good else ()
        is_good = self.good and side.number == self.good.number
        settings = [
            setting_text(c, c.good if is_good else c.bad) for c in causes if c.kind in SETTING_KINDS
        ]
        return ", ".join([*settings[:3], self._packages_label(side)])

    def _packages_label(self, side: Entry) -> str:
        differs = self.finding.proof.differs if self.finding and self.finding.proof else ()
        own, every = side.environment, (self.bad, self.good or self.bad)
        known = {name for each in every if each.environment for name in each.environment.packages}
        if not own or own.commit or not 0 < len(differs) <= 3 or not known.issuperset(differs):
            return side.label
        packages = {name: text for name, text in side.cell.packages.items() if name in known}
        packages |= {name: own.packages.get(name, "removed") for name in differs}
        return replace(side.cell, packages=packages).label

    @property
    def shrunk_folder(self) -> Path:
        """Return the folder that holds a run for each time that the case was shrunk.

        Each run has the bad cell, then the good one.
        """
        return self.bad.run.path / "shrunk" / str(self.bad.number)

    def shrunk(self) -> "Pair | None":
        for path in reversed(list_runs(self.shrunk_folder)):
            if (run := read_run(path)).info.ended and run.cells:
                bad, *good = (Entry(((run, number),)) for number in range(len(run.cells)))
                trial = max(bad.trials[::-1], key=lambda each: each.failed, default=None)
                return Pair(bad, trial, next(iter(good), None), self.finding)
        return None


def pair_of(entry: Entry, trial: Trial | None, exactly: bool = False) -> Pair:
    """Return the pair for a cell.

    A bisection's failure selects the two sides of its proof. With `exactly`, it does so only if
    this cell is the proof's bad side.
    """
    run, title = entry.run, signature_of(trial).title if trial else None
    findings = [f for f in run.findings if f.case == entry.cell.case.name]
    found = [f for f in findings if trial and (f.log == trial.log or f.signature == title)]
    if found and trial:
        trial = trial.showing_title(found[0].signature)
        title = signature_of(trial).title
    if not (finding := next(iter(found), None)) or not finding.proof:
        return Pair(entry, trial, finding=finding)
    bad, good = (_side(run, finding, side) for side in (finding.proof.bad, finding.proof.good))
    if not bad or (exactly and bad.number != entry.number):
        return Pair(entry, trial, finding=finding)
    shown = [each.showing_title(title) for each in bad.trials]
    same = (each for each in shown if signature_of(each).title == title)
    own = trial if trial in shown else min(same, key=lambda t: t.cut_short, default=None)
    return Pair(bad, own or bad.summary.trial, good, finding)


def failing_script(case: Case, trial: Trial) -> CaseFile | None:
    """Return the failed test's file, which may be in the project, or else the command's script."""
    test = signature_of(trial).test.partition("::")[0]
    if test and (own := case.file_named(test)):
        return own
    if not test or not case.project:
        return case.script
    root = Path(case.project).resolve()
    for folder in (case.workdir, ""):
        if (path := (root / folder / test).resolve()).is_file() and path.is_relative_to(root):
            return CaseFile(str(path.relative_to(root)), path.read_bytes())
    return case.script


def _side(run: Run, finding: Finding, side: ProofSide | None) -> Entry | None:
    if side and side.cell is not None and 0 <= side.cell < len(run.cells):
        return Entry(((run, side.cell),))
    numbers = [  # runs of earlier releases name only the side's lock
        number
        for number, stored in enumerate(run.cells)
        if side
        and stored.cell.case.name == finding.case
        and any(f"locks/{trial.environment}.txt" == side.lock for trial in stored.trials)
    ]
    return Entry(((run, numbers[-1]),)) if numbers else None
