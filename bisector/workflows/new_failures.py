"""Bisecting what a run found to be new."""

import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bisector.bisection.driver import Driver
from bisector.bisection.findings import finish, noted
from bisector.bisection.kinds.dates import own_lines
from bisector.bisection.kinds.locks import Mixtures
from bisector.bisection.kinds.releases import search_releases
from bisector.bisection.sampler import Rules, Sampler
from bisector.errors import UsageError
from bisector.matrix.axes import Axes
from bisector.matrix.subject import MatrixSubject
from bisector.model import Cell, Finding, Signature
from bisector.packages.lock import from_lock
from bisector.progress import Listener
from bisector.results.compare import Change
from bisector.results.runs import Run
from bisector.results.store import RunWriter
from bisector.results.summary import signature_of, summarize
from bisector.trials.executor import Executor


def bisect_new_failures(
    changes: Sequence[Change],
    baseline: Run,
    axes: Axes,
    seconds: float,
    executor: Executor,
    writer: RunWriter,
    listener: Listener,
) -> None:
    """Each new failure once, in an equal share of the time that is left."""
    end = time.monotonic() + seconds
    distinct = list(_distinct(changes, writer.run))
    for number, (change, cell, signature) in enumerate(distinct):
        now = time.monotonic()
        rules = Rules(deadline=now + (end - now) / (len(distinct) - number))
        driver = Driver(Sampler(cell.case, rules, executor, writer, listener))
        driver.target, driver.settled = signature, True
        listener.note(f"Bisecting {cell.case.name} ({cell.label}): {signature.title}")
        try:
            finding = _bisect(driver, change, cell, baseline, axes, executor, writer.run)
        except UsageError as error:
            finding = noted(Finding("inconclusive"), str(error))
        writer.add_finding(
            finish(replace(finding, signature=finding.signature or signature.title), driver)
        )


def _distinct(changes: Sequence[Change], run: Run) -> Iterator[tuple[Change, Cell, Signature]]:
    seen: list[tuple[str, Signature]] = []
    for change in changes:
        if change.is_news and change.trial:
            cell, signature = run.cells[change.cell].cell, signature_of(change.trial)
            if not any(case == cell.case.name and signature.matches(known) for case, known in seen):
                seen.append((cell.case.name, signature))
                yield change, cell, signature


def _bisect(
    driver: Driver,
    change: Change,
    cell: Cell,
    baseline: Run,
    axes: Axes,
    executor: Executor,
    run: Run,
) -> Finding:
    assert change.baseline and change.trial
    before = change.baseline.cell
    moved = [name for name, text in cell.packages.items() if before.packages.get(name) != text]
    held = {name: text for name, text in cell.axes.items() if name != "platform"}
    held |= {name: "null" for name in cell.env_axes if cell.env[name] is None}
    searched = moved[0] if len(moved) == 1 else None
    settings = [f"{name}={text}" for name, text in held.items() if name != searched]
    case, platform = cell.case.name, cell.platform.name
    subject = MatrixSubject(
        Axes(axes.matrix, [case], [platform], settings, axes.listings, executor)
    )
    if searched:
        good, bad = before.packages[searched], cell.packages[searched]
        words = ["bisector", "bisect", "--matrix", axes.matrix.document.name, "--case", case]
        words += ["--platform", platform, *(w for setting in settings for w in ("--set", setting))]
        command = shlex.join([*words, "--package", searched, "--good", good, "--bad", bad])
        finding = replace(
            search_releases(driver, subject, searched, good, bad).finding, command=command
        )
        # If the old release fails now too, something under it has moved since the baseline.
        if finding.status != "always_bad":
            return finding
    trial = summarize(change.baseline.trials).trial
    old = baseline.environments.get(trial.environment or "") if trial else None
    new = run.environments.get(change.trial.environment or "")
    passing, failing = (from_lock(own_lines(each.lock if each else "")) for each in (old, new))
    if passing == failing:
        note = "The packages are as in the baseline, so look at the machine, the image or the case."
        return noted(Finding("inconclusive", kind="freezes"), note)
    return Mixtures(driver, subject, cell, passing, failing).blame("freezes")
