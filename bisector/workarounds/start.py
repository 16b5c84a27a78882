"""Finds the cell in which the symptom shows, and the judge for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from bisector.bisection.evidence import Record
from bisector.bisection.loop import Search, TrialLoop
from bisector.bisection.symptoms.choice import oracle_for
from bisector.bisection.symptoms.measures import Measure
from bisector.findings import Finding, Symptom
from bisector.model import Cell
from bisector.outcomes import Signature
from bisector.workarounds.bench import Bench
from bisector.workarounds.judges.base import Judge
from bisector.workarounds.judges.by_value import ValueJudge
from bisector.workarounds.judges.failure import FailureJudge
from bisector.workarounds.judges.output import OutputJudge
from bisector.workarounds.judges.stalls import StallJudge
from bisector.workarounds.record import Origin

# Each cell gets the first number of trials, and then each the second. Those rule out a failure in
# one trial of ten.
_ROUNDS = 8, 45


@dataclass(frozen=True)
class Start:
    """Describes the failure to work around."""

    cells: Sequence[Cell]  # the ways in which the user may have it, the likeliest first
    symptom: Symptom
    target: Signature | None = None  # None: the first failure that fits the symptom
    good: Cell | None = None  # for a symptom that is a comparison
    finding: Finding | None = None
    blamed: Sequence[str] = ()  # packages
    origin: Origin | None = None
    notes: Sequence[str] = ()


def judges_for(start: Start, loop: TrialLoop) -> list[Judge]:
    return [_judge(start, Bench(loop, cell)) for cell in start.cells]


def _judge(start: Start, bench: Bench) -> Judge:
    oracle, finding = oracle_for(start.symptom), start.finding
    if not oracle.relative:
        return FailureJudge(bench, oracle, start.target)
    good = Record(start.good, "the good side")
    if not isinstance(oracle, Measure):
        return OutputJudge(bench, good, start.symptom.tolerance or 0)
    if finding and finding.failure_rate and finding.steps:
        return StallJudge(bench, good, oracle, finding)
    return ValueJudge(bench, good, oracle, start.symptom.kind)


def first_that_shows(judges: Sequence[Judge]) -> Search[Judge | None]:
    for trials in _ROUNDS if len(judges) > 1 else _ROUNDS[-1:]:
        for judge in judges:
            if (yield from judge.learn(trials)):
                return judge
    return None
