"""Bisecting what a run found to be new."""

import shlex
import time
from collections.abc import Sequence

from bisector.bisection.conclusion import Conclusion, finding
from bisector.bisection.driver import Driver
from bisector.bisection.kinds.crossing import cross
from bisector.bisection.kinds.locks import Mixtures
from bisector.bisection.kinds.releases import search_releases
from bisector.bisection.oracles.failure import FailureOracle
from bisector.bisection.sampler import Rules, Sampler
from bisector.bisection.search.step import Status
from bisector.errors import UsageError
from bisector.matrix.axes import Axes
from bisector.matrix.subject import MatrixSubject
from bisector.model import by_bug
from bisector.packages.lock import Lock
from bisector.results.compare import Change
from bisector.results.store import Run, RunWriter
from bisector.results.summary import summarize
from bisector.workflows.session import Session


def bisect_new_failures(
    changes: Sequence[Change],
    baseline: Run,
    axes: Axes,
    seconds: float,
    session: Session,
    writer: RunWriter,
) -> None:
    """Each new failure once, in an equal share of the time that is left."""
    end = time.monotonic() + seconds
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
        cell, now, oracle = writer.cells[change.cell].cell, time.monotonic(), FailureOracle()
        oracle.hunt(signature)
        rules = Rules(deadline=now + (end - now) / (len(distinct) - number))
        driver = Driver(
            Sampler(cell.case, oracle, rules, session.executor, writer, session.listener)
        )
        session.listener.note(f"Bisecting {cell.case.name} ({cell.label}): {signature.title}")
        try:
            conclusion, command = _bisect(driver, change, baseline, axes, writer.run)
        except UsageError as error:
            conclusion, command = Conclusion("releases").noting(str(error)), ""
        writer.add_finding(finding(conclusion, driver, command, signature.title))


def _bisect(
    driver: Driver, change: Change, baseline: Run, axes: Axes, run: Run
) -> tuple[Conclusion, str]:
    """With the command that repeats it, if there is one."""
    assert change.baseline and change.trial
    cell, before = run.cells[change.cell].cell, change.baseline.cell
    moved = [name for name, text in cell.packages.items() if before.packages.get(name) != text]
    held = {name: text for name, text in cell.axes.items() if name != "platform"}
    held |= {name: "null" for name in cell.env_axes if cell.env[name] is None}
    searched = moved[0] if len(moved) == 1 else None
    settings = [f"{name}={text}" for name, text in held.items() if name != searched]
    case, platform, executor = cell.case.name, cell.platform.name, driver.sampler.executor
    subject = MatrixSubject(
        Axes(axes.matrix, [case], [platform], settings, axes.listings, executor)
    )
    if searched:
        good, bad = before.packages[searched], cell.packages[searched]
        words = ["bisector", "bisect", "--matrix", axes.matrix.document.name, "--case", case]
        words += ["--platform", platform, *(w for setting in settings for w in ("--set", setting))]
        command = shlex.join([*words, "--package", searched, "--good", good, "--bad", bad])
        boundary = search_releases(driver, subject, searched, good, bad)
        # If the old release fails now too, something under it has moved since the baseline.
        if boundary.status is not Status.ALWAYS_BAD:
            return cross(driver, subject, Conclusion("releases", searched, boundary)), command
    trial = summarize(change.baseline.trials).trial
    old = baseline.environments.get(trial.environment or "") if trial else None
    new = run.environments.get(change.trial.environment or "")
    passing, failing = (Lock.parse(each.lock if each else "").released() for each in (old, new))
    if not passing.diff(failing):
        note = "The packages are as in the baseline, so look at the machine, the image or the case."
        return Conclusion("freezes").noting(note), ""
    return Conclusion("freezes", "", Mixtures(driver, subject, cell, passing, failing).blame()), ""
