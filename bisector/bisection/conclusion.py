"""The boundaries that answer a question, and the one place where they become a `Finding`."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name

from bisector.bisection.boundary import Boundary, Caveat, Topic, names
from bisector.bisection.driver import Driver
from bisector.bisection.search.step import Estimate, Status
from bisector.model import Finding, Window
from bisector.packages.lock import Lock
from bisector.packages.requirement import name_of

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
    differences = {} if culprits else dict(_differences(lead, conclusion.subject))
    caveats = _caveats(conclusion, driver, differences, final)
    return Finding(
        settled.status.value,
        case=sampler.case.name,
        kind=conclusion.kind,
        subject=conclusion.subject,
        signature=driver.oracle.title(shown) if shown else hunted,
        stack=shown.stack if shown else None,
        log=shown.log if shown else None,
        last_good=came.good.label if came.good else None,
        first_bad=came.found if exact else None,
        last_bad=went.bad.label if went.bad else None,
        first_fixed=went.found if exact or settled is came else None,
        suspects=() if exact else settled.suspects,
        commit=(cause or lead).commit,
        culprits=culprits,
        confidence=lead.after(*filter(None, [conclusion.went, cause])).confidence,
        failure_rate=lead.estimate.failure_rate or went.estimate.failure_rate,
        ruled_out_rate=lead.estimate.ruled_out_rate if lead.confidence else None,
        trials=len(sampler.trials),
        reused_trials=sampler.reused,
        environments=sampler.environments,
        windows=conclusion.windows,
        differences=tuple(f"{name} {change}" for name, change in differences.items()),
        notes=tuple(dict.fromkeys(caveat.text for caveat in caveats)),
        stages=tuple(driver.stages),
        held=sampler.held,
        command=command,
    )


def _caveats(
    conclusion: Conclusion, driver: Driver, differences: Collection[str], final: bool
) -> Iterator[Caveat]:
    lead, went, cause = conclusion.boundary, conclusion.went, conclusion.cause
    if not final:
        yield Caveat("Trials were only cut short, so they may be slow and not hung.")
    yield from () if cause and cause.culprits else lead.caveats
    if "platform" in differences:
        yield Caveat("The platform changes at this boundary too, so it may be the cause.")
    elif differences and conclusion.kind in ("releases", "commits"):
        yield Caveat(
            "More than the searched package changes at this boundary. To rule that out, pin it "
            "with --with, or use --deps latest."
        )
    if went:
        yield from (caveat for caveat in went.caveats if caveat.topic is Topic.SYMPTOM)
        yield from [Caveat(f"It is fixed in one of: {names(went.suspects)}.")] * (not went.found)
    yield from conclusion.caveats
    yield from cause.caveats if cause else ()
    rules = driver.sampler.rules
    if not driver.sampler.trials_left and not lead.located and lead.status is not Status.ALWAYS_BAD:
        limit = "its time budget" if rules.deadline else f"the limit of {rules.max_trials} trials"
        yield Caveat(f"The search stopped at {limit}. Run it again with more; it keeps its trials.")


def _differences(boundary: Boundary, subject: str) -> Iterator[tuple[str, str]]:
    """What else changes between the two sides, from the older to the newer."""
    if not boundary.good or not boundary.bad:
        return
    sides = (boundary.good, boundary.bad)[:: -1 if boundary.fix else 1]
    one, other = (boundary.readings[side].record for side in sides)
    assert one.cell and one.environment and other.cell and other.environment
    before, after = one.environment, other.environment
    skip: set[str] = {canonicalize_name(subject)}
    # A package that is installed under another name on this platform, or built from a commit.
    moved = set(one.cell.recipe.pins) ^ set(other.cell.recipe.pins)
    skip |= {name_of(pin) for pin in moved if pin.partition("==")[2] in (s.label for s in sides)}
    pins = Lock.parse(after.lock).pins.values()
    skip |= {pin.name for pin in pins if after.commit and after.commit in pin.requirement}
    for old, new in (
        ({"python": before.python}, {"python": after.python}),
        ({"platform": one.cell.platform.name}, {"platform": other.cell.platform.name}),
        (before.packages, after.packages),
        (before.image_packages, after.image_packages),
        (one.cell.env, other.cell.env),
    ):
        for name in sorted({*old, *new} - skip):
            if old.get(name) != new.get(name):
                yield name, f"{old.get(name) or 'absent'} -> {new.get(name) or 'absent'}"
