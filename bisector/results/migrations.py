"""Fills in what the runs of earlier releases did not store."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

from bisector.findings import Finding, Symptom

_KINDS = {"CPU time": "slower", "wall time": "slower", "peak memory": "memory"}


def with_symptom(finding: Finding, command: Sequence[str]) -> Finding:
    """Recover a compared value's symptom from the flags that the run was started with."""
    if finding.symptom or not finding.measure:
        return finding
    flags = takewhile(lambda word: word != "--", command)  # the rest is the user's own command
    words = [part for w in flags for part in (w.split("=", 1) if w.startswith("--") else [w])]
    given, tolerance = dict(pairwise(words)), None
    if text := given.get("--tolerance"):
        tolerance = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    kind = _KINDS.get(finding.measure, finding.measure)
    return replace(
        finding, symptom=Symptom(kind, given.get("--metric"), int(re.MULTILINE), tolerance)
    )
