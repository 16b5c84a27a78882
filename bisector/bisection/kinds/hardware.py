"""Searches that the GPU at hand cuts short: builds that cannot use it, or no GPU at all."""

from collections.abc import Sequence

from bisector.bisection.boundary import Boundary, interpret
from bisector.bisection.candidates import Candidate
from bisector.bisection.driver import Driver
from bisector.bisection.search.step import Estimate, Status
from bisector.text import count

_CONTROL_PASSES = 3


def control(driver: Driver, title: str, end: Candidate) -> Boundary | None:
    """A control shows only that the case works, so one end will do. None if it does not pass."""
    sampler = driver.sampler
    record, due = sampler.record(end), max(_CONTROL_PASSES, sampler.case.repeat)
    if not record.cell or driver.oracle.relative:
        return None
    cost = [count(due, "trial")]
    if not sampler.executor.is_built(record.cell):
        sources = ", ".join(source.package for source in record.cell.recipe.sources)
        cost[:0] = [
            "one environment to download",
            *[f"minutes to compile {sources}"] * bool(sources),
        ]
    sampler.listener.note(
        f"The control runs at one end only, {end.label}. It costs {', then '.join(cost)}. "
        "Ctrl-C skips it."
    )
    sampler.start([end])
    while (reading := driver.read(end)).trusted.passes < due:
        if record.obstacle or reading.passes < len(reading.judged) or not sampler.trials_left:
            return None
        sampler.take([record])
    driver.stages.append(driver.stage(title, [end]))
    boundary = interpret([end], {0: reading}, Estimate(Status.NOT_REPRODUCED), False)
    return boundary.noting(f"Only {end.label} was tried.")


def supported(driver: Driver, candidates: Sequence[Candidate]) -> tuple[list[Candidate], list[str]]:
    """Without the builds at either end that cannot use this GPU; and what to say of those."""
    kept, notes = list(candidates), []
    for step, side, edge in ((1, "before", "begins"), (-1, "after", "ends")):
        path = kept[::step]
        cell = driver.sampler.record(path[0]).cell
        if not (cell and cell.platform.accelerator and (why := _refusal(driver, path[0]))):
            continue
        low, unknown = 0, list(range(1, len(path)))
        while unknown:
            at = unknown[len(unknown) // 2]
            if reason := _refusal(driver, path[at]):
                low, why, unknown = at, reason, [each for each in unknown if each > at]
            elif driver.sampler.record(path[at]).obstacle:
                unknown.remove(at)
            else:
                unknown = [each for each in unknown if each < at]
        if path[low + 2 :]:
            kept, first = path[low + 1 :][::step], path[low + 1].label
            notes.append(
                f"The search {edge} at {first}, since the builds {side} it cannot use this GPU. "
                f"At {path[low].label}, {why}."
            )
            driver.sampler.listener.note(notes[-1])
    return kept, notes


def _refusal(driver: Driver, candidate: Candidate) -> str | None:
    driver.try_once(candidate)
    record = driver.sampler.record(candidate)
    refusals = [seen.trial.reason for seen in record.seen if seen.trial.unsupported]
    return refusals[0] if refusals and not record.trials else None
