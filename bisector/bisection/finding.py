"""This is the one place where a conclusion becomes the stored `Finding`."""

from collections.abc import Iterator
from dataclasses import replace

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import NO_ANSWER, Boundary, Caveat, Topic
from bisector.bisection.candidates import Kind, Suspect
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.promise import check, differences, names_of_change, oddities, side_of
from bisector.bisection.search.step import Status
from bisector.findings import Culprit, Finding, Proof, Symptom
from bisector.hiding.replace import redact
from bisector.outcomes import Outcome
from bisector.text import names


def finding(
    conclusion: Conclusion,
    bisector: Bisector,
    symptom: Symptom | None = None,
    command: str = "",
    hunted: str | None = None,
) -> Finding:
    """Build the finding to store. `hunted` is the failure's title, in case no trial showed it."""
    conclusion = _without_unproven_boundary(conclusion)
    lead, log, oracle = conclusion.lead, bisector.log, bisector.oracle
    explanation, undone = conclusion.explanation, conclusion.undone
    proof = explanation.proof if explanation else NO_ANSWER
    answer = Finding(
        lead.status.value,
        case=bisector.subject.case.name,
        kind=conclusion.kind,
        subject=conclusion.subject,
        suspects=lead.suspects,
        commit=conclusion.commit or lead.commit,
        suspect_commits=conclusion.suspect_commits or lead.suspect_commits,
        compiles=bisector.compiles,
        confidence=lead.confidence,
        failure_rate=lead.estimate.failure_rate or (conclusion.went or proof).estimate.failure_rate,
        ruled_out_rate=lead.estimate.ruled_out_rate if lead.confidence else None,
        trials=len(log.observations),
        reused_trials=log.reused,
        environments=len(log.environments),
        windows=conclusion.windows,
        stages=tuple(bisector.stages),
        held=_still_held(bisector.held or "", lead),
        command=command,
        lines=lead.lines,
        rebuilds=log.rebuilds,
        steps=lead.steps,
        measure=oracle.noun or None,
        unit=oracle.unit or None,
        ruled_out_change=lead.ruled_out_change,
        pins=undone.pins,
        other_failures=undone.other_failures,
        undone=None if undone.passes is None else "passes" if undone.passes else "fails",
        symptom=symptom,
        bad_end_cell=bisector.record(conclusion.bad_end).number if conclusion.bad_end else None,
    )
    answer = _with_failure(answer, conclusion, bisector, hunted)
    if explanation and explanation.causes:
        answer = _with_causes(answer, conclusion, bisector)
    elif lead.bad and not lead.good:
        answer = replace(
            answer, proof=Proof(None, side_of(lead.readings[lead.bad], lead.bad.label))
        )
    caveats = [*_caveats(conclusion, bisector, answer), *map(Caveat, answer.notes)]
    caveats.sort(key=lambda caveat: caveat.topic is Topic.ADVICE)
    notes = tuple(dict.fromkeys(caveat.text for caveat in caveats))
    return replace(_with_boundary(answer, conclusion), notes=notes)


def _without_unproven_boundary(conclusion: Conclusion) -> Conclusion:
    """Withdraw a boundary whose causes are not known.

    A boundary is an answer only once its causes are known, and that takes a side that passes.
    """
    lead, explanation = conclusion.boundary, conclusion.explanation
    if not lead or not lead.located or (explanation and explanation.causes):
        return conclusion
    if not conclusion.two_sided:
        return replace(conclusion, boundary=replace(lead, status=Status.INCONCLUSIVE))
    why = (
        f"The result changes at {names(lead.suspects)}, but that is not shown to be the cause: "
        "something else may have changed there too."
    )
    return replace(conclusion, boundary=lead.undecided().noting(why), went=None)


def _with_failure(
    answer: Finding, conclusion: Conclusion, bisector: Bisector, hunted: str | None
) -> Finding:
    """Add the failure as the boundary shows it, and as the bad end does if that is otherwise."""
    lead, oracle = conclusion.lead, bisector.oracle
    example, is_final = lead.example or (None, True)
    if not is_final:
        slow = "No failing trial ran long enough, so they may be slow and not hung."
        return replace(answer, signature=hunted, notes=(slow,))
    if not example or example.untested or lead.status is Status.NOT_REPRODUCED:
        return replace(answer, signature=hunted)
    answer = replace(answer, signature=oracle.title(example), stack=example.stack, log=example.log)
    readings = [*lead.readings.values(), *map(bisector.read, filter(None, [conclusion.bad_end]))]
    at_the_end = [trial for reading in readings for trial in reading.failures[-1:]]
    if lead.located and at_the_end and (other := oracle.title(at_the_end[-1])) != answer.signature:
        note = f"The bad end's failure reads differently: {other}."
        return replace(answer, bad_end_signature=other, notes=(note,))
    return answer


def _with_causes(answer: Finding, conclusion: Conclusion, bisector: Bisector) -> Finding:
    explanation, outer = conclusion.explanation, conclusion.two_sided
    assert explanation
    checked, went = check(bisector, explanation), conclusion.went
    confidence = explanation.confidence
    if confidence and went and went is not outer and went.confidence:
        confidence -= 1 - went.confidence
    answer = replace(
        answer,
        status=checked.status.value,
        causes=checked.causes,
        suspects=checked.suspects,
        proof=checked.proof,
        confidence=confidence,
        steps=answer.steps or explanation.proof.steps,
        notes=(*explanation.notes, *checked.notes, *conclusion.undone.notes, *answer.notes),
    )
    searched, causes = conclusion.searched, (change.suspect for change in explanation.causes)
    kinds = (searched.kind, Kind.COMMIT) if searched else ()
    own = searched and Suspect(Kind.PACKAGE, searched.name)
    if outer and any(suspect.kind in kinds or suspect == own for suspect in causes):
        return replace(answer, differences=_also_moved(bisector, outer, conclusion))
    culprits = [c for c in checked.causes if c.kind in ("package", "conda", "python")]
    answer = replace(answer, culprits=tuple(Culprit(c.name, c.good, c.bad) for c in culprits))
    if outer and conclusion.searched:
        note = (
            f"{conclusion.subject or 'The project'} is not the cause. Its boundary is only where "
            f"{names([cause.name for cause in checked.causes])} changed."
        )
        if conclusion.searched.kind is Kind.COMMIT:
            changed = names([cause.name for cause in checked.causes])
            note = f"The commit's code is not the cause, but the change of {changed} in it is."
        return replace(answer, notes=(note, *answer.notes))
    return answer


def _also_moved(bisector: Bisector, boundary: Boundary, conclusion: Conclusion) -> tuple[str, ...]:
    """Describe what changed at the boundary beside the thing searched, from older to newer."""
    assert boundary.good and boundary.bad
    sides = [boundary.bad, boundary.good] if boundary.fix else [boundary.good, boundary.bad]
    older, newer = map(bisector.record, sides)
    moved = differences(older, newer)
    for change in sides[0].diff(sides[1]):
        moved.pop(names_of_change(bisector, change, older, newer)[0], None)
    return tuple(
        redact(f"{name} {before or 'absent'} -> {after or 'absent'}")
        for name, (before, after) in moved.items()
    )


def _with_boundary(answer: Finding, conclusion: Conclusion) -> Finding:
    """Add the labels at which the failure came and went."""
    if not (lead := conclusion.boundary):
        return answer
    came, went = (NO_ANSWER, lead) if lead.fix else (lead, conclusion.went or NO_ANSWER)
    exact = answer.status == Status.FOUND
    return replace(
        answer,
        last_good=came.good.label if came.good else None,
        first_bad=came.found if exact else None,
        last_bad=went.bad.label if went.bad else None,
        first_fixed=went.found if exact or not lead.fix else None,
    )


def _caveats(conclusion: Conclusion, bisector: Bisector, answer: Finding) -> Iterator[Caveat]:
    lead, went, explanation = conclusion.lead, conclusion.went, conclusion.explanation
    yield from lead.caveats
    if went:
        yield from (caveat for caveat in went.caveats if caveat.topic is Topic.SYMPTOM)
        if not went.found:
            yield Caveat(f"It is fixed in one of: {names(went.suspects)}.")
    yield from conclusion.caveats
    if explanation:
        for search in filter(None, (*explanation.causes.values(), explanation.proof)):
            yield from search.caveats
    yield from map(Caveat, bisector.retractions)
    effort = bisector.effort
    if bisector.loop.is_spent and answer.status in (Status.INCONCLUSIVE, Status.NOT_REPRODUCED):
        limit = "its time budget" if effort.deadline else f"the limit of {effort.max_trials} trials"
        again = "again with more" if bisector.oracle.relative else "again to go on from its trials"
        yield Caveat(f"The search stopped at {limit}. Run it {again}.")
    yield from map(Caveat, oddities(lead))
    seen = (each.trial for reading in lead.readings.values() for each in reading.record.seen)
    unbuilt = [trial for trial in seen if trial.outcome is Outcome.BROKEN and not trial.ran]
    if unbuilt and lead.status is not Status.FOUND:
        yield Caveat(
            f"The log of a build that failed: {bisector.log.storage.log_path(unbuilt[-1])}"
        )


def _still_held(held: str, lead: Boundary) -> str:
    """Leave out the ends' Python if a candidate between them had to take another."""
    built = filter(None, (reading.record.environment for reading in lead.readings.values()))
    if len({environment.python.rpartition(".")[0] for environment in built}) < 2:
        return held
    return ", ".join(part for part in held.split(", ") if not part.startswith("python "))
