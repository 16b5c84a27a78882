"""The bad end passes with the dependencies of its day. The user may have had later ones."""

from bisector.bisection.bisector import Bisector
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.explain import explain_boundary
from bisector.bisection.factors.dates import DATE, TODAY
from bisector.errors import CannotRun
from bisector.packages.lock import lock_of
from bisector.text import short


def with_todays_dependencies(bisector: Bisector, conclusion: Conclusion) -> Conclusion:
    """Try the last candidate that passed with today's dependencies, and explain a failure there."""
    passing = [c for c, reading in conclusion.lead.readings.items() if reading.passes]
    if not passing or not (environment := bisector.record(passing[-1]).environment):
        return conclusion
    dated, label = passing[-1], short(passing[-1].label)
    today = dated.having({DATE: TODAY}).labelled(f"{label} with {TODAY.title}")
    try:
        newest = bisector.executor.resolve(bisector.factors.cell(today))
    except CannotRun as error:
        return conclusion.noting(f"{label} cannot be installed with {TODAY.title}: {error.reason}.")
    if not lock_of(environment).released().diff(newest.released()):
        return conclusion
    boundary = bisector.boundary_among_mixtures(TODAY.title, [dated, today])
    if not boundary.located:
        reading, said = bisector.read(today), "gives no clear result"
        if reading.passes and not reading.failures:
            said = "passes too"
        return conclusion.noting(f"With {TODAY.title}, {label} {reading.why_no_evidence or said}.")
    explanation = explain_boundary(bisector, boundary, None)
    found = Conclusion(conclusion.kind, conclusion.subject, bad_end=today, explanation=explanation)
    return found.noting(f"{label} passes with the dependencies of its day, and fails with today's.")
