"""The boundaries that answer a question, and the one place where they become a `Finding`."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from bisector.bisection.boundary import Boundary, Caveat, Topic, names
from bisector.bisection.differences import differences, subjects
from bisector.bisection.driver import Driver
from bisector.bisection.proof import proof_of
from bisector.bisection.search.step import Estimate, Status
from bisector.findings import Finding, Proof, Window
from bisector.model import Outcome, Trial

NO_ANSWER = Boundary(Status.INCONCLUSIVE, Estimate(Status.INCONCLUSIVE), {})


@dataclass(frozen=True)
class Conclusion:
    kind: str
    subject: str = ""
    boundary: Boundary = NO_ANSWER  # among the candidates that were asked about
    went: Boundary | None = None  # the fix, if `boundary` is where the failure came
    cause: Boundary | None = None  # the commit or the dependencies behind it
    windows: tuple[Window, ...] = ()
    caveats: tuple[Caveat, ...] = ()

    def noting(self, *texts: str, topic: Topic = Topic.LIMIT) -> "Conclusion":
        return replace(self, caveats=(*self.caveats, *(Caveat(text, topic) for text in texts)))

    @property
    def two_sided(self) -> Boundary:
        """The boundary that a later stage starts from."""
        return self.boundary if self.boundary.good else self.went or self.boundary


def finding(
    conclusion: Conclusion, driver: Driver, command: str = "", hunted: str | None = None
) -> Finding:
    """`hunted` is the failure's title, in case no trial showed it."""
    sampler, lead, cause = driver.sampler, conclusion.boundary, conclusion.cause
    culprits = cause.culprits if cause else lead.culprits
    # A cause that is known only roughly takes the place of the release in which it came.
    settled = cause if cause and (cause.culprits or not cause.found) else lead
    came, went = (NO_ANSWER, lead) if lead.fix else (lead, conclusion.went or NO_ANSWER)
    exact = settled.status is Status.FOUND
    example, final = lead.example or (None, True)
    shown = example if final and lead.status is not Status.NOT_REPRODUCED else None
    shown = None if shown and shown.untested else shown
    title = driver.oracle.title(shown) if shown else hunted
    at_end = [trial for reading in lead.readings.values() for trial in reading.failures[-1:]][-1:]
    other = next((t for t in map(driver.oracle.title, at_end) if lead.located and t != title), None)
    own = subjects(lead, conclusion.subject)
    moved = {} if culprits else {n: c for n, c in differences(lead).items() if n not in own}
    proof = _proof(cause or conclusion.two_sided)
    unproven = [name for name in moved if proof and name in proof.differs]
    caveats = [*_caveats(conclusion, driver, unproven, final), *_sides(lead)]
    unbuilt = [
        s.trial
        for r in lead.readings.values()
        for s in r.record.seen
        if s.trial.outcome is Outcome.BROKEN and not s.trial.ran
    ]
    if unbuilt and lead.status is not Status.FOUND:
        caveats.append(Caveat(f"The log of a build that failed: {sampler.log_path(unbuilt[-1])}"))
    if other:
        caveats.append(Caveat(f"The bad end's failure reads differently: {other}.", Topic.SYMPTOM))
    caveats.sort(key=lambda caveat: caveat.topic is Topic.ADVICE)
    return Finding(
        settled.status.value,
        case=sampler.case.name,
        kind=conclusion.kind,
        subject=conclusion.subject,
        signature=title,
        stack=shown.stack if shown else None,
        log=shown.log if shown else None,
        last_good=came.good.label if came.good else None,
        first_bad=came.found if exact else None,
        last_bad=went.bad.label if went.bad else None,
        first_fixed=went.found if exact or not lead.fix else None,
        suspects=() if exact else settled.suspects,
        commit=(cause and cause.commit) or lead.commit,
        culprits=culprits,
        confidence=lead.after(*filter(None, [conclusion.went, cause])).confidence,
        failure_rate=lead.estimate.failure_rate or went.estimate.failure_rate,
        ruled_out_rate=lead.estimate.ruled_out_rate if lead.confidence else None,
        trials=len(sampler.trials),
        reused_trials=sampler.reused,
        environments=len(sampler.environments),
        windows=conclusion.windows,
        differences=tuple(f"{name} {change}" for name, change in moved.items()),
        notes=tuple(dict.fromkeys(caveat.text for caveat in caveats)),
        stages=tuple(driver.stages),
        held=sampler.held,
        command=command,
        proof=proof,
        bad_end_signature=other,
        lines=lead.lines,
        rebuilds=sampler.rebuilds,
        steps=lead.steps or (lead.proof.steps if lead.proof else ()),
        measure=driver.oracle.noun or None,
        unit=driver.oracle.unit or None,
        ruled_out_change=lead.ruled_out_change,
    )


def _proof(boundary: Boundary) -> Proof | None:
    boundary = boundary.proof or boundary
    if not boundary.bad:
        return None
    good = boundary.readings[boundary.good] if boundary.good else None
    return proof_of(good, boundary.readings[boundary.bad], list(differences(boundary)))


def _caveats(
    conclusion: Conclusion, driver: Driver, unproven: Collection[str], final: bool
) -> Iterator[Caveat]:
    lead, went, cause = conclusion.boundary, conclusion.went, conclusion.cause
    if not final:
        yield Caveat("No failing trial ran long enough, so they may be slow and not hung.")
    yield from lead.caveats
    for name in {"platform", "python", "image"}.intersection(unproven):
        yield Caveat(
            f"The {name.replace('py', 'Py')} changes at this boundary too, so it may be the cause."
        )
    if went:
        yield from (caveat for caveat in went.caveats if caveat.topic is Topic.SYMPTOM)
        yield from [Caveat(f"It is fixed in one of: {names(went.suspects)}.")] * (not went.found)
    yield from conclusion.caveats
    yield from cause.caveats if cause else ()
    yield from map(Caveat, driver.retractions)
    rules = driver.sampler.rules
    if (
        not driver.sampler.trials_left
        and lead.status is not Status.ALWAYS_BAD
        and not (cause or lead).located
    ):
        limit = "its time budget" if rules.deadline else f"the limit of {rules.max_trials} trials"
        yield Caveat(f"The search stopped at {limit}. Run it again with more; it keeps its trials.")


def _sides(boundary: Boundary) -> Iterator[Caveat]:
    """What was odd about the trials that the answer rests on."""
    sides = [side for side in (boundary.good, boundary.bad) if side] or list(boundary.readings)[-1:]
    for side in sides:
        reading = boundary.readings[side]
        environment = reading.record.environment
        for note in environment.notes if environment else ():
            yield Caveat(f"At {side.label[:40]}, {note}.")
        passed: list[Trial] = reading.passed
        for warning in list(dict.fromkeys(w for trial in passed for w in trial.warnings))[:3]:
            yield Caveat(f"{side.label[:40]} exits 0, and so passes, despite this: {warning}")
