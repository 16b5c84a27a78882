"""From a stored run to what is shrunk: a script, its two sides, and a check of each edit."""

import ast
import posixpath
import re
from dataclasses import replace
from importlib.util import decode_source
from pathlib import Path

from bisector.bisection.symptoms.choice import oracle_for
from bisector.bisection.symptoms.measures import Measure
from bisector.commands.stored import revived
from bisector.errors import UsageError
from bisector.findings import Finding
from bisector.hiding.replace import redact
from bisector.matrix.file.notebooks import RUNNER
from bisector.model import CaseFile, Cell
from bisector.outcomes import Outcome, signature_of
from bisector.packages.lock import lock_of
from bisector.reports.view.entries import Entry
from bisector.reports.view.pairs import Pair, failing_script, pair_of
from bisector.reports.view.select import pick
from bisector.reports.view.view import build_view
from bisector.results.hidden import restored_cell
from bisector.results.runs import find_run, read_run
from bisector.shrinking.checks import EditCheck, FailureCheck, GapCheck, OutputCheck
from bisector.shrinking.identity import SameBug
from bisector.shrinking.notebook import as_script
from bisector.shrinking.repro import Repro
from bisector.shrinking.sides import BAD, Sides

_MOST_SCRIPT_BYTES = 2**20


def choose_pair(name: str | None, cell: str | None) -> Pair:
    run, letter = read_run(find_run(name)), cell
    hunted = [finding for finding in run.findings if finding.log]
    if letter is None and run.info.kind != "workaround" and (run.info.kind == "run" or not hunted):
        failures = build_view([run]).failures if run.info.kind == "run" else []
        if not failures:
            said = "".join(f" ({finding.status.replace('_', ' ')})" for finding in run.findings[:1])
            raise UsageError(
                f"{run.path} has no failure to shrink{said}. Give a run in which the case failed."
            )
        if failures[1:]:
            listed = "".join(f"\n  {f.letter}  {f.signature.title}" for f in failures[:26])
            raise UsageError(f"{run.path} has several failures. Choose one with --cell:{listed}")
        letter = failures[0].letter
    entry, trial = pick(run, letter)
    pair = pair_of(entry, trial, exactly=bool(cell and cell.isdecimal()))
    compared = pair.finding and pair.finding.measure and pair.good
    if pair.trial and pair.trial.outcome is Outcome.BROKEN:
        raise UsageError("this failure is one of installing, so there is no script to shrink.")
    if not pair.trial or not (pair.trial.failed or compared):
        raise UsageError(
            f"cell {entry.number} of {run.path} has no failure to shrink, and no step from a good "
            "side. Choose one that hung or crashed, with --cell."
        )
    return pair


def title_of(pair: Pair) -> str:
    assert pair.trial
    measured = pair.finding.signature if pair.finding and pair.finding.measure else None
    return measured or signature_of(pair.trial).title


def script_of(pair: Pair) -> tuple[CaseFile, str]:
    """Return the script, and its text with no comments and a statement to a line."""
    case = restored_cell(pair.bad.cell).case
    assert pair.trial
    if not (script := failing_script(case, pair.trial)):
        raise UsageError(
            f"the case is the command `{redact(' '.join(case.command))[:200]}`, with no Python "
            "script to edit. Put its code in a script, and bisect that with --case."
        )
    try:
        is_book = script.path.endswith(".ipynb")
        source = as_script(script.content) if is_book else decode_source(script.content)
        if len(source) > _MOST_SCRIPT_BYTES:
            raise ValueError("it is over the limit of 1 MB")
        return script, ast.unparse(ast.parse(source, script.path))
    except (SyntaxError, ValueError, RecursionError) as error:
        raise UsageError(
            f"{script.path} cannot be edited: {error}. It must be plain Python that bisector's own "
            "interpreter reads."
        ) from error


def whole_cell(entry: Entry, script: CaseFile) -> Cell:
    """Return the cell with a command that names the script as a file in the trial's folder."""
    cell = revived(entry)
    case, recipe = cell.case, cell.recipe
    own = replace(script, path=re.sub(r"\.ipynb$", ".py", script.path))
    here = posixpath.relpath(own.path, case.workdir or ".")
    words = [word for word in case.command if word != RUNNER or own.path == script.path]
    if case.script and case.script.path == script.path:
        named = [case.file_named(word) is case.script for word in words]
        words = [
            here + "".join(word.partition("::")[1:]) if is_script else word
            for word, is_script in zip(words, named, strict=True)
        ]
    else:
        # pytest was given a folder or other files. The one with the failing test is edited.
        others = [word for word in words[1:] if case.file_named(word) or _holds(word, here)]
        words = [*(word for word in words if word not in others), here]
    files = (own, *(file for file in case.files if file.path != script.path))
    case = replace(case, files=files, command=tuple(words))
    if recipe.worktree and entry.environment:
        # Should the project go, what it brought must be asked for by name.
        released = lock_of(entry.environment).released().pins
        used = {name for trial in entry.trials for name in trial.imported if name in released}
        recipe = replace(recipe, requirements=(*recipe.requirements, *sorted(used)))
    return replace(cell, case=case, recipe=recipe)


def _holds(word: str, path: str) -> bool:
    return not word.startswith("-") and Path(path).is_relative_to(word)


def check_for(pair: Pair, sides: Sides, first: Repro) -> EditCheck:
    finding, script = pair.finding, sides.cells[BAD].case.script
    assert pair.trial and script
    if finding and finding.measure and pair.good:
        assert finding.symptom
        if not isinstance(oracle := oracle_for(finding.symptom), Measure):
            return OutputCheck(sides, finding.symptom.tolerance or 0)
        return GapCheck(sides, oracle, _gap(finding))
    target, trials = signature_of(pair.trial), [t for t in pair.bad.trials if t.ran]
    seen = [signature_of(trial) for trial in trials if trial.failed]
    bug = SameBug(script.path, first.source, [target, *seen])
    rate = len(seen) / len(trials)
    # A few failures in a row do not outweigh what the whole search saw.
    rate = finding.failure_rate if finding and finding.failure_rate and pair.good else rate
    passes = [t.seconds for c in pair.bad.run.cells for t in c.trials if t.outcome is Outcome.PASS]
    return FailureCheck(
        sides, bug, 1 if rate >= 1 else max(0.02, 0.8 * rate), min(passes, default=None)
    )


def _gap(finding: Finding) -> float:
    """Return how much the value changes between the proof's sides: at a step, or over a drift."""
    assert finding.proof and finding.proof.good
    labels = finding.proof.good.label, finding.proof.bad.label
    for stage in reversed(finding.stages):
        values = {c.label: float(c.measured.value) for c in stage.candidates if c.measured}
        if values.keys() >= set(labels):
            return values[labels[1]] - values[labels[0]]
    step = max(finding.steps, key=lambda each: abs(each.share or 0))
    return float(step.after) - float(step.before)
