"""Chooses the oracle that judges a symptom."""

import re

from bisector.bisection.symptoms.base import Oracle
from bisector.findings import Symptom


def oracle_for(symptom: Symptom) -> Oracle:
    pattern = None if symptom.pattern is None else re.compile(symptom.pattern, symptom.flags)
    if symptom.kind == "output":
        from bisector.bisection.symptoms.output import OutputOracle

        return OutputOracle(symptom.tolerance)
    if symptom.kind in ("slower", "memory", "metric"):
        from bisector.bisection.symptoms.measures import Memory, Metric, Time

        if pattern:
            return Metric(pattern, symptom.tolerance)
        return Time(symptom.tolerance) if symptom.kind == "slower" else Memory(symptom.tolerance)
    from bisector.bisection.symptoms.failure import FailureOracle

    return FailureOracle(None if symptom.kind == "failure" else symptom.kind, pattern)
