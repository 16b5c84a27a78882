"""Shortens a search when some builds cannot use this machine's GPU, or when it has no GPU."""

from collections.abc import Sequence

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import Boundary, interpret
from bisector.bisection.by_rate.method import CONTROL_PASSES
from bisector.bisection.candidates import Candidate
from bisector.bisection.loop import OutOfTrials, Search
from bisector.bisection.search.step import Estimate, Status
from bisector.text import count


def control(bisector: Bisector, title: str, end: Candidate) -> Boundary | None:
    """Run the case as a control at one end. Return None if it fails.

    A control shows only that the case works, so one end is enough.
    """
    record, due = bisector.record(end), max(CONTROL_PASSES, bisector.subject.case.repeat)
    if not record.cell or bisector.oracle.relative:
        return None
    costs = []
    if not bisector.executor.is_built(record.cell):
        costs.append("one environment to download")
        if sources := ", ".join(source.package for source in record.cell.recipe.sources):
            costs.append(f"minutes to compile {sources}")
    costs.append(count(due, "trial"))
    bisector.listener.note(
        f"The control runs at one end only, {end.label}. It costs {', then '.join(costs)}. "
        "Ctrl-C skips it."
    )
    bisector.announce([end])

    def passes() -> Search[bool]:
        while (reading := bisector.read(end)).trusted.passes < due:
            if record.obstacle or reading.passes < len(reading.judged):
                return False
            yield bisector.oracle.request([record], clean=bool(reading.passes))
        return True

    try:
        if not bisector.loop.run(passes()):
            return None
    except OutOfTrials:
        return None
    bisector.add_stage(bisector.stage(title, [end]))
    boundary = interpret([end], {0: bisector.read(end)}, Estimate(Status.NOT_REPRODUCED), False)
    return boundary.noting(f"Only {end.label} was tried.")


def supported(
    bisector: Bisector, candidates: Sequence[Candidate]
) -> tuple[list[Candidate], list[str]]:
    """Leave out the builds at either end that cannot use this GPU, and say which those are."""
    kept, notes = list(candidates), []
    for step, side, edge in ((1, "before", "begins"), (-1, "after", "ends")):
        path = kept[::step]
        cell = bisector.record(path[0]).cell
        if not (cell and cell.platform.accelerator and (why := _refusal(bisector, path[0]))):
            continue
        low, unknown = 0, list(range(1, len(path)))
        while unknown:
            at = unknown[len(unknown) // 2]
            if reason := _refusal(bisector, path[at]):
                low, why, unknown = at, reason, [each for each in unknown if each > at]
            elif bisector.record(path[at]).obstacle:
                unknown.remove(at)
            else:
                unknown = [each for each in unknown if each < at]
        if len(path) > low + 2:
            kept, first = path[low + 1 :][::step], path[low + 1].label
            notes.append(
                f"The search {edge} at {first}, since the builds {side} it that were tried cannot "
                f"use this GPU. "
                f"At {path[low].label}, {why}."
            )
            bisector.listener.note(notes[-1])
    return kept, notes


def _refusal(bisector: Bisector, candidate: Candidate) -> str | None:
    bisector.try_once(candidate)
    record = bisector.record(candidate)
    refusals = [seen.trial.reason for seen in record.seen if seen.trial.unsupported]
    return refusals[0] if refusals and not record.trials else None
