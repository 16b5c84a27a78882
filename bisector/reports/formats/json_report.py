"""Render the report as JSON. A field that does not apply is null."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bisector.findings import Finding
from bisector.hiding.replace import redact
from bisector.outcomes import Trial, signature_of
from bisector.reports.formats.plan import DryRun
from bisector.reports.inert import inert_json
from bisector.reports.view.answers import Answer
from bisector.reports.view.changes import Shift
from bisector.reports.view.entries import Entry
from bisector.reports.view.failures import Failure
from bisector.reports.view.view import View
from bisector.results.store import to_plain
from bisector.results.summary import rate_interval

SCHEMA = 1


def render_json(view: View | DryRun) -> str:
    if isinstance(view, DryRun):
        return dumps({"schema": SCHEMA, "run": None, "cells": view.cells()})
    return dumps(to_json(view))


def dumps(document: object) -> str:
    """Return JSON text that is safe to print in a CI log."""
    return inert_json(json.dumps(to_plain(document, redact), indent=1)) + "\n"


def to_json(view: View) -> dict[str, Any]:
    first = view.runs[0]
    head = {
        "schema": SCHEMA,
        "run": _path(first.path),
        "complete": not view.gaps,
        "incomplete": view.gaps,
    }
    if len(view.runs) == 1 and view.workarounds:
        return head | view.workarounds[0].to_json()
    if upgrade := view.upgrade:
        own = {"lock": _path(upgrade.lock), "summary": upgrade.headline}
        return head | asdict(upgrade.record) | own
    if len(view.runs) == 1 and first.info.kind == "bisect":
        trials = [trial for stored in first.cells for trial in stored.trials]
        stopped = Finding("inconclusive", trials=len(trials), environments=len(first.environments))
        return head | _finding(view.answers[-1] if view.answers else Answer(stopped, first))
    return head | {
        "runs": [_path(run.path) for run in view.runs],
        "baseline": _path(view.baseline.path) if view.baseline else None,
        "counts": view.counts,
        "cells": [cell_json(e) | _lettered(view, e) for e in view.entries if e.summary.trial],
        "not_run": [_place(entry) for entry in view.entries if not entry.summary.trial],
        "failures": [_failure(failure) for failure in view.failures],
        "changes": [_change(change) for change in view.changes],
        "findings": [_finding(answer) for answer in view.answers],
    }


def _lettered(view: View, entry: Entry) -> dict[str, Any]:
    return {"failure": view.letter(entry.summary.trial)}


def _place(entry: Entry) -> dict[str, Any]:
    cell = entry.cell
    return {
        "case": cell.case.name,
        "packages": cell.packages,
        "python": entry.python,
        "platform": cell.platform.name,
        "env": cell.env,
        "number": entry.number,
    }


def cell_json(entry: Entry, trial: Trial | None = None) -> dict[str, Any]:
    summary, environment, machine = entry.summary, entry.environment, entry.machine
    trial = trial or summary.trial
    if trial is None:
        return _place(entry) | {"outcome": None, "counts": {}}
    run = entry.origin(trial)[0].path.absolute()
    warnings = [entry.without_image, *(text for each in entry.trials for text in each.warnings)]
    return _place(entry) | {
        "backend": trial.backend,
        "gpu": trial.gpu,
        "driver": trial.driver,
        "outcome": trial.outcome.value,
        "signal": trial.signal,
        "exception": trial.exception,
        "exit_code": trial.exit_code,
        "signature": trial.signature.title if trial.signature else None,
        "stack": trial.stack,
        "seconds": round(trial.seconds, 3) if trial.outcome.ran else None,
        "cpu_seconds": trial.cpu_seconds and round(trial.cpu_seconds, 3),
        "peak_memory": trial.peak_memory,
        "log": _path(entry.log_path(trial)),
        "counts": summary.counts,
        "signatures": {signature_of(same[0]).title: len(same) for same in summary.failures},
        "failure_rate": summary.failed / summary.ran if summary.ran else None,
        "failure_interval": (
            [round(end, 4) for end in rate_interval(summary.failed, summary.ran)]
            if summary.flaky
            else None
        ),
        "out_of_memory": trial.out_of_memory,
        "reason": trial.reason,
        "warnings": list(dict.fromkeys(filter(None, warnings))),
        "control": entry.cell.control,
        "yanked": list(entry.cell.yanked),
        "runtime": trial.runtime,
        "machine": machine and machine.hostname,
        "srun": entry.cell.srun,
        "nodes": list(trial.nodes),
        "queued_seconds": round(trial.queued_seconds, 3),
        "image": environment and environment.image,
        "image_digest": environment and environment.image_digest,
        "lock": environment and f"{run}/locks/{environment.key}.txt",
        "artifacts": [f"{run}/{name}" for name in trial.artifacts],
        "run": str(run),
        "command": entry.command,
    }


def _failure(failure: Failure) -> dict[str, Any]:
    return {
        "letter": failure.letter,
        "signature": failure.signature.title,
        "variants": failure.variants,
        "cases": [
            {
                "case": showing.case,
                "cells": len(showing.cells),
                "condition": showing.explanation.condition,
                "rivals": list(showing.explanation.rivals),
                "caveat": showing.explanation.caveat,
                "log": _path(showing.example[0].log_path(showing.example[1])),
            }
            for showing in failure.showings
        ],
    }


def _change(change: Shift) -> dict[str, Any]:
    def state(entry: Entry, trial: Trial | None) -> dict[str, Any]:
        return _place(entry) | {
            "outcome": trial and trial.outcome.value,
            "signature": trial and trial.signature and trial.signature.title,
            "counts": entry.summary.counts,
        }

    return {
        "kind": change.kind.value,
        "news": change.is_news,
        **state(change.entry, change.trial),
        "baseline": change.before and state(change.before, change.before.summary.trial),
        "differences": change.differences,
    }


def _finding(answer: Answer) -> dict[str, Any]:
    finding = answer.finding
    plain: dict[str, Any] = json.loads(json.dumps(asdict(finding)))
    for side in filter(None, map((plain["proof"] or {}).get, ("good", "bad"))):
        side["lock"] = _path(answer.run.path / side["lock"])
    return plain | {
        "commit": finding.commit and finding.commit.hash,
        "commit_details": plain["commit"],
        "log": _path(answer.log),
        "summary": answer.headline,
        "warnings": answer.warnings,
    }


def _path(path: Path | None) -> str | None:
    return str(path.absolute()) if path else None
