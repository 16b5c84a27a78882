"""Bisecting what a run found to be new."""

import shlex
from collections.abc import Sequence

from bisector.bisection.answer import completed
from bisector.bisection.bisector import Bisector, Effort
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.finding import finding
from bisector.bisection.questions.ends.locks import lock_candidates
from bisector.bisection.questions.ends.search import search_ends
from bisector.bisection.questions.releases import search_releases
from bisector.bisection.search.step import Status
from bisector.bisection.symptoms.failure import FailureOracle
from bisector.clock import budget_clock
from bisector.commands.session import Session
from bisector.errors import UsageError
from bisector.findings import Symptom
from bisector.identity import by_bug
from bisector.matrix.axes import Axes
from bisector.matrix.subject import MatrixSubject
from bisector.model import Cell
from bisector.packages.lock import Lock, lock_of
from bisector.results.compare import CellChange
from bisector.results.store import Run, RunWriter
from bisector.results.summary import summarize


def bisect_new_failures(
    changes: Sequence[CellChange],
    baseline: Run,
    axes: Axes,
    seconds: float,
    session: Session,
    writer: RunWriter,
) -> None:
    """Bisect each new failure once, in an equal share of the time that is left."""
    end = budget_clock.now() + seconds
    news = {change.trial.id: change for change in changes if change.is_news and change.trial}
    distinct = [
        (news[trials[0].id], signature)
        for case in axes.matrix.spec.cases
        for signature, trials in by_bug(
            c.trial
            for c in news.values()
            if c.trial and writer.cells[c.cell].cell.case.name == case
        ).items()
    ]
    for number, (change, signature) in enumerate(distinct):
        cell, now, oracle = writer.cells[change.cell].cell, budget_clock.now(), FailureOracle()
        oracle.hunt(signature)
        effort = Effort(deadline=now + (end - now) / (len(distinct) - number))
        session.listener.note(f"Bisecting {cell.case.name} ({cell.label}): {signature.title}")
        assert change.baseline
        searched = _moved_package(change.baseline.cell, cell)
        settings = _settings(cell, searched)
        case, platform, executor = [cell.case.name], [cell.platform.name], session.executor
        subject = MatrixSubject(
            Axes(axes.matrix, case, platform, settings, axes.listings, executor)
        )
        bisector = Bisector(subject, oracle, effort, executor, writer, session.listener)
        conclusion, command = None, ""
        try:
            if searched:
                good, bad = change.baseline.cell.packages[searched], cell.packages[searched]
                conclusion = search_releases(bisector, searched, good, bad)
                command = _command(axes, cell, settings, searched, good)
            # If the old release fails now too, something under it has moved since the baseline.
            if not conclusion or conclusion.lead.status is Status.ALWAYS_BAD:
                conclusion, command = _between_runs(bisector, change, baseline, writer.run), ""
            conclusion = completed(bisector, conclusion, keep=lambda _: None)
        except UsageError as error:
            conclusion, command = Conclusion("releases").noting(str(error)), ""
        writer.add_finding(finding(conclusion, bisector, Symptom(), command, signature.title))


def _moved_package(before: Cell, now: Cell) -> str | None:
    moved = [name for name, text in now.packages.items() if before.packages.get(name) != text]
    return moved[0] if len(moved) == 1 else None


def _settings(cell: Cell, searched: str | None) -> list[tuple[str, str]]:
    """Return what `--set` must be given to hold the cell's other axes."""
    held = cell.axes | {name: "null" for name in cell.env_axes if cell.env[name] is None}
    return [(name, text) for name, text in held.items() if name not in ("platform", searched)]


def _command(
    axes: Axes, cell: Cell, settings: list[tuple[str, str]], package: str, good: str
) -> str:
    words = ["bisector", "bisect", "--matrix", axes.matrix.document.name]
    words += ["--case", cell.case.name, "--platform", cell.platform.name]
    for name, text in settings:
        words += ["--set", f"{name}={text}"]
    return shlex.join(
        [*words, "--package", package, "--good", good, "--bad", cell.packages[package]]
    )


def _between_runs(bisector: Bisector, change: CellChange, baseline: Run, run: Run) -> Conclusion:
    """Search between the packages that the baseline had and those of the failing trial."""
    assert change.baseline and change.trial
    trial = summarize(change.baseline.trials).trial
    old = baseline.environments.get(trial.environment or "") if trial else None
    new = run.environments.get(change.trial.environment or "")
    passing, failing = (lock_of(each).released() if each else Lock() for each in (old, new))
    if not passing.diff(failing):
        note = "The packages are as in the baseline, so look at the machine, the image or the case."
        return Conclusion("freezes").noting(note)
    ends = lock_candidates(bisector, run.cells[change.cell].cell, [passing, failing])
    return search_ends(bisector, "freezes", ends)
