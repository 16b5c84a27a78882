"""`bisector shrink`."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bisector.bisection.loop import OutOfTrials
from bisector.clock import budget_clock
from bisector.commands.shrinkable import check_for, choose_pair, script_of, title_of, whole_cell
from bisector.commands.stored import missing_note
from bisector.environments.uv import public_index
from bisector.errors import NotShown, UsageError, from_system
from bisector.model import CaseFile, Cell
from bisector.outcomes import signature_of
from bisector.packages.index import Listings
from bisector.progress import Listener
from bisector.reports.view.pairs import Pair
from bisector.results.store import RunInfo, RunWriter, now
from bisector.shrinking.checks import EditCheck, GapCheck
from bisector.shrinking.header import command_for, header
from bisector.shrinking.lookups import looked_up, with_lookups
from bisector.shrinking.output import may_replace, write_script
from bisector.shrinking.repro import Part, PartKind, Repro, parts_of
from bisector.shrinking.shrinker import Kept, Shrinker
from bisector.shrinking.sides import BAD, GOOD, Sides
from bisector.text import count, duration, names
from bisector.trials.confinement import ConfinedExecutor, Consent, confined_hint
from bisector.trials.executor import Setup, under_srun
from bisector.trials.runner import Runner

_CONFIRMING_TRIALS = 12


@dataclass(frozen=True)
class ShrinkRequest:
    run: str | None
    cell: str | None
    output: Path
    budget: float
    pull: str
    allow: tuple[str, ...]  # what edited code may reach
    yes: bool  # to run it where the machine cannot confine it
    srun: str | None = None  # in place of the run's own options


def shrink(request: ShrinkRequest, listener: Listener) -> dict[str, Any]:
    """Return the JSON document. After Ctrl-C, `complete` is false and `stopped` says so."""
    start, deadline = time.monotonic(), budget_clock.now() + request.budget
    pair = choose_pair(request.run, request.cell)
    assert pair.trial
    script, source = script_of(pair)
    _check_output(request.output, script, pair)
    entries = {BAD: pair.bad, **({GOOD: pair.good} if pair.good else {})}
    cells = {
        side: under_srun(whole_cell(entry, script), request.srun) for side, entry in entries.items()
    }
    if missing := missing_note(pair.bad):
        listener.note(missing)
    setup = Setup(pair.trial.backend or "auto", request.pull)
    with closing(Runner(setup, Listings(public_index, listener.note), listener)) as runner:
        consent = Consent("edited code", listener, request.allow, request.yes)
        sides, first = Sides(ConfinedExecutor(runner, consent), cells), Repro(source)
        check = check_for(pair, sides, first)
        listener.note(f"Shrinking {script.path}, of {count(first.lines, 'line')}: {title_of(pair)}")
        _learn(check, first)
        held = (
            pair.finding.proof.differs if pair.finding and pair.finding.proof and pair.good else ()
        )
        shrinker = Shrinker(check, Kept(first, sides.taken), held, listener)

        def finish(kept: Kept) -> Repro:
            result = kept.last(BAD)
            assert result and result.environment
            borrowed = result.trial.imported if result.environment.provider == "system" else ()
            title = title_of(pair) if not result.trial.failed else signature_of(result.trial).title
            above = header(
                kept.repro.cell(cells[BAD]), result.environment, [*held, *borrowed], title
            )
            return replace(kept.repro, source=f"{above}{kept.repro.source}\n")

        try:
            stopped = _work(shrinker, check, finish, deadline, listener)
        except KeyboardInterrupt:
            stopped = "interrupted"
        except BaseException:
            _write(request.output, finish(shrinker.history[-1]))
            raise
    kept = shrinker.history[-1]
    output = _write(request.output, final := finish(kept))
    _store(pair, {side: final.cell(cell) for side, cell in cells.items()}, kept)
    cell, shown = final.cell(cells[BAD]), kept.last(BAD)
    assert shown
    needs = [p for p in parts_of(cell) if p.kind not in (PartKind.PACKAGE, PartKind.COMMAND)]
    needs += [Part(PartKind.VARIABLE, name) for name in looked_up(final.source)]
    notes = [*_notes(pair, check, cell, stopped, request), *check.notes]
    if prevented := list(shrinker.prevented):
        notes.append(f"Some edits were refused, since they made it try to {names(prevented, 3)}.")
    if output != request.output:
        notes.append(f"{request.output} has changed meanwhile, and was left as it is.")
    return {
        "run": str(pair.bad.run.path),
        "complete": not stopped,
        "stopped": stopped,
        "output": str(output),
        "command": command_for(cell, str(output)),
        "signature": signature_of(shown.trial).title if shown.trial.failed else title_of(pair),
        "good": pair.label(pair.good) if pair.good else None,
        "bad": pair.label(pair.bad),
        "lines_before": first.lines,
        "lines": final.lines,
        "dropped": [str(part) for part in sorted(final.dropped, key=_inherited_last)],
        "needs": list(map(str, needs)),
        "trials": sides.trials,
        "seconds": round(time.monotonic() - start, 1),
        "notes": notes,
    }


def _work(
    shrinker: Shrinker,
    check: EditCheck,
    finish: Callable[[Kept], Repro],
    deadline: float,
    listener: Listener,
) -> str | None:
    """Shrink and confirm the script. Return why that stopped early, if it did."""
    sides, stopped = check.sides, None
    longest = max(result.trial.seconds for _, result in sides.taken)
    closing_seconds = check.final_seconds + _CONFIRMING_TRIALS * (longest + 0.3)
    sides.loop.deadline = deadline - min(closing_seconds, (deadline - budget_clock.now()) / 2)
    try:
        shrinker.shrink()
    except OutOfTrials:
        stopped = "budget"
    sides.loop.deadline = deadline
    try:
        with listener.working("confirming the result"):
            return stopped if shrinker.confirm(finish) else "unconfirmed"
    except OutOfTrials:
        return "unconfirmed"


def _check_output(output: Path, script: CaseFile, pair: Pair) -> None:
    try:
        is_original = output.exists() and output.read_bytes() == script.content
        is_free = may_replace(output)
        output.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"cannot write {output}: {error.strerror}. Give --output a file."
        ) from error
    if is_original:
        raise UsageError(
            f"{output} is the script to shrink, and is never overwritten. Give --output a new file."
        )
    if not is_free:
        raise UsageError(
            f"{output} exists, and is not as `shrink` left it, so it is never overwritten. Give "
            "--output a new file."
        )
    if pair.trial and output.stem.lower().replace("_", "-") in pair.trial.imported:
        raise UsageError(f"{output} would hide the package {output.stem}. Give it another name.")


def _learn(check: EditCheck, first: Repro) -> None:
    if instead := check.sides.loop.run(check.learn(first)):
        way_out = "Bisect again, and shrink that run."
        if tried := check.sides.taken[-1][1].trial.attempts:
            way_out = f"{confined_hint(tried)} Or else bisect again, and shrink that run."
        raise NotShown(f"the failure no longer shows: {instead}. {way_out}")


def _write(output: Path, final: Repro) -> Path:
    try:
        return write_script(output, with_lookups(final.source))
    except OSError as error:
        raise from_system(error) from error


def _store(pair: Pair, cells: dict[str, Cell], kept: Kept) -> None:
    """Store the result for `export`. The script is written, so a failure here loses little."""
    with suppress(OSError):
        writer = RunWriter(RunInfo("shrink", now()), pair.shrunk_folder)
        numbers = dict(zip(cells, writer.add_cells(cells.values()), strict=True))
        for side, result in kept.results:
            writer.add_trial(numbers[side], result)
        writer.update(state="finished", ended=now())


def _notes(
    pair: Pair, check: EditCheck, cell: Cell, stopped: str | None, request: ShrinkRequest
) -> Iterator[str]:
    if stopped == "budget":
        yield f"The budget of {duration(request.budget)} ran out. A larger --budget may do better."
    elif stopped:
        why = "It was interrupted, so this" if stopped == "interrupted" else "This"
        yield f"{why} is the best so far, and has not been confirmed by the closing trials."
    if not pair.good:
        yield (
            "No side passes, so the signature alone decided. Check that the script does not fail "
            "for a reason that the edits brought in."
        )
    if cell.case.project_stamp not in (None, pair.bad.cell.case.project_stamp):
        yield "The project has changed since the run. Its present files were used."
    if (
        (rate := pair.finding and pair.finding.failure_rate)
        and rate < 1
        and not isinstance(check, GapCheck)
    ):
        yield f"It is flaky: the original failed in {rate:.0%} of trials."
    environment = pair.bad.environment
    if environment and (environment.image or environment.provider == "system"):
        place = environment.image or "the machine's own Python"
        yield f"Its trials ran in {place}, which `uv run` does not use. `bisector export` does."
    if environment and environment.conda_files:
        yield "Run it in the conda environment that fails. `bisector export` builds that."
    if any(source.build or not source.isolated for source in cell.recipe.sources):
        yield "`uv run` does not compile packages as the trials did. `bisector export` does."
    if cell.platform.accelerator:
        yield f"It ran on a {cell.platform.accelerator.upper()} GPU, with BISECTOR_DEVICE=cuda."


def _inherited_last(part: Part) -> tuple[bool, str]:
    return part.kind is PartKind.PASSED, str(part)
