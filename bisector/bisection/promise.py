"""Checks what `found` promises, in one place for every kind of search.

The check reads the two environments of the proof as they were really built. It does not trust what
the searches meant to build, so it also catches a difference that no factor knows of.
"""

import hashlib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import Boundary
from bisector.bisection.candidates import SETTINGS, Change, Value
from bisector.bisection.evidence import Reading, Record
from bisector.bisection.explain import Explanation
from bisector.bisection.factors.base import COMMAND, file_fact
from bisector.bisection.factors.demands import conflicts, demands_of
from bisector.bisection.search.step import Status
from bisector.findings import Cause, Proof, ProofSide
from bisector.hiding.replace import redact
from bisector.packages.conda.specs import PREFIX, is_conda, spec_of
from bisector.packages.conda.specs import PYTHON as CONDA_PYTHON
from bisector.packages.lock import lock_of
from bisector.text import names, short

Difference = tuple[str | None, str | None]  # on the good side, and on the bad


@dataclass(frozen=True)
class Checked:
    status: Status  # found or range
    causes: tuple[Cause, ...]
    suspects: tuple[str, ...]  # for a range
    proof: Proof
    notes: tuple[str, ...]


def differences(good: Record, bad: Record) -> dict[str, Difference]:
    """Return, by name, all that differs between two built records."""
    before, after = _facts(good), _facts(bad)
    ordered = sorted({*before, *after}, key=lambda name: (name not in ("python", "platform"), name))
    both = {name: (before.get(name), after.get(name)) for name in ordered}
    return {name: values for name, values in both.items() if values[0] != values[1]}


def _facts(record: Record) -> dict[str, str | None]:
    cell, environment = record.cell, record.environment
    if not cell or not environment:
        return {}
    addresses = {
        name: pin.label for name, pin in lock_of(environment).pins.items() if not pin.version
    }
    own = {"python": environment.python, "platform": cell.platform.name, "image": environment.image}
    own[COMMAND] = shlex.join(cell.case.command)
    own |= {file_fact(f.path): hashlib.sha256(f.content).hexdigest()[:12] for f in cell.case.files}
    return {**environment.image_packages, **cell.env, **own, **environment.packages, **addresses}


def names_of_change(bisector: Bisector, change: Change, *records: Record) -> list[str]:
    """Return the names under which a change shows in `differences`. The first is its own."""
    factor, built = bisector.factors.of(change), ((r.cell, r.environment) for r in records)
    found = [name for c, e in built if c and e for name in factor.names(change, c, e)]
    return list(dict.fromkeys(found)) or [change.name]


def check(bisector: Bisector, explanation: Explanation) -> Checked:
    """Make the causes account for every difference in the proof, and say if each is exact."""
    boundary = explanation.proof
    assert boundary.good and boundary.bad
    good, bad = boundary.readings[boundary.good], boundary.readings[boundary.bad]
    unexplained = differences(good.record, bad.record)
    if bisector.oracle.installs:  # an install that failed did not come to every package
        unexplained = {name: values for name, values in unexplained.items() if values[1]}
    _, failing = bisector.observe_both(boundary.good, boundary.bad)
    causes, differs, inexact = [], [], {}
    differing = set(unexplained)  # two causes may show in one place, such as the command
    for change, search in explanation.causes.items():
        own = names_of_change(bisector, change, bad.record, good.record)
        unexplained = {name: values for name, values in unexplained.items() if name not in own}
        if differing.intersection(own) or boundary.is_drift:
            differs.append(own[0])
        causes.append(_cause(bisector, change, own[0]))
        if search and search.status is Status.RANGE:
            inexact[own[0]] = search.suspects
        elif failing.values.get(change.suspect) != change.bad:
            inexact[own[0]] = (causes[-1].bad or "removed",)  # it moved again with a later cause
    notes = list(_notes(explanation, good.record, bad.record))
    if unexplained and not boundary.is_drift:
        notes.append(f"{names(list(unexplained))} changed too, and could not be held back.")
        causes += [named(Cause("package", name, *values)) for name, values in unexplained.items()]
    suspects = [
        f"{name} {label}" if len(inexact) > 1 else label
        for name, labels in inexact.items()
        for label in labels
    ]
    labels = _labels(causes)
    proof = Proof(
        side_of(good, labels[0]), side_of(bad, labels[1]), tuple(sorted([*differs, *unexplained]))
    )
    status = Status.RANGE if inexact else Status.FOUND
    ordered = tuple(sorted(causes, key=lambda cause: cause.name.lower()))
    return Checked(status, ordered, tuple(suspects), proof, tuple(notes))


def _cause(bisector: Bisector, change: Change, name: str) -> Cause:
    factor = bisector.factors.of(change)

    def shown(value: Value | None) -> str | None:
        return redact(factor.shown(value)) if value else None

    if change.pin and change.pin.name == name:
        name = change.pin.package
    return named(Cause(factor.cause_kind, name, shown(change.good), shown(change.bad)))


def named(cause: Cause) -> Cause:
    """Give a conda package its own kind, and its name without the channel."""
    spec = spec_of(cause.name) if cause.kind == "package" else None
    return replace(cause, kind="conda", name=spec.package) if spec else cause


def _labels(causes: list[Cause]) -> tuple[str, str]:
    """Name the proof's two sides: by their versions, if one package or commit is the cause."""
    [first, *others] = causes
    if others or first.kind in SETTINGS or not first.good or not first.bad:
        return "the good side", "the bad side"
    return first.good, first.bad


def side_of(reading: Reading, label: str) -> ProofSide:
    fresh, record = reading.trusted, reading.record
    assert record.environment
    lock = f"locks/{record.environment.key}.txt"
    return ProofSide(lock, fresh.runs, len(fresh.failures), label, record.number)


def _notes(explanation: Explanation, *records: Record) -> Iterator[str]:
    environments = [record.environment for record in records if record.environment]
    denied = [str(d) for each in environments for d in conflicts(demands_of(each), lock_of(each))]
    if denied:
        said = "; ".join(list(dict.fromkeys(denied))[:3])
        yield f"The proof installed versions past what other packages allow: {said}."
    if len(explanation.causes) > 1 and len(explanation.claims) == 1:
        together = names([change.name for change in explanation.causes])
        yield (
            f"These move in step, and could not be tested apart: {together}. No mixture of their "
            "two sides installs and runs."
        )
    if len({record.cell.recipe.indexes for record in records if record.cell}) > 1:
        yield "The two sides take their packages from different indexes, whose builds may differ."
    values = [(change.good, change.bad, change.name) for change in explanation.causes]
    for *sides, name in (each for each in values if is_conda(each[2]) and not all(each[:2])):
        wheels = [c.name for c in explanation.causes if c.pin and not is_conda(c.name)]
        if wheels and name != CONDA_PYTHON:
            fails, passes = (
                f"conda's build of {name.removeprefix(PREFIX)}",
                f"pip's {names(wheels)}",
            )
            fails, passes = (fails, passes) if sides[1] else (passes, fails)
            yield f"It fails with {fails}, and not with {passes}."
            break
    providers = [environment.provider for environment in environments]
    if len(set(providers)) > 1:
        yield f"The two Pythons are different builds: {' and '.join(providers)}."


def oddities(boundary: Boundary) -> Iterator[str]:
    """Say what was odd about the trials that a boundary rests on."""
    sides = [side for side in (boundary.good, boundary.bad) if side] or list(boundary.readings)[-1:]
    for side in sides:
        reading, label = boundary.readings[side], short(side.label)
        environment = reading.record.environment
        for note in environment.notes if environment else ():
            yield f"At {label}, {note}."
        warnings = dict.fromkeys(warning for trial in reading.passed for warning in trial.warnings)
        for warning in list(warnings)[:3]:
            yield f"{label} exits 0, and so passes, despite this: {warning}"
