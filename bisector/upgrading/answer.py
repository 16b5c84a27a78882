"""Makes the stored answer of an upgrade, from wherever its search has got to."""

from collections.abc import Iterator, Sequence

from bisector import findings
from bisector.bisection import promise
from bisector.findings import Cause, Culprit, Finding, ProofSide, Symptom
from bisector.packages.lock import Lock
from bisector.packages.requirement import name_of
from bisector.text import count, names
from bisector.upgrades import Breakage, Unexplained, Upgrade
from bisector.upgrading.bench import Attempt
from bisector.upgrading.holds import pins_of, tightest
from bisector.upgrading.probing import Prober
from bisector.upgrading.proof import Proof
from bisector.upgrading.readings import State, named
from bisector.upgrading.regressions import Regression
from bisector.upgrading.search import Upgrader
from bisector.upgrading.space import versions_of
from bisector.upgrading.triage import Sort


def answer(upgrader: Upgrader, prober: Prober) -> Upgrade:
    final, log, sorts = upgrader.final, prober.bench.log, upgrader.triage.sorted
    best = final or _best_so_far(upgrader, prober)
    environment = best and best.environment
    unexplained = tuple(_unexplained(upgrader))
    is_proven = final and not unexplained
    lost = upgrader.baseline.lost(best, State.ABSENT) if upgrader.baseline and best else ()
    return Upgrade(
        "inconclusive" if not is_proven else "held_back" if upgrader.holds else "clean",
        upgrader.good.cell.case.name,
        _texts(best.lock) if best else {},
        _texts(upgrader.good.lock),
        _texts(upgrader.first) if upgrader.first else {},
        environment.python if environment else None,
        tuple(_typed(pin, final.lock) for pin in pins_of(upgrader.holds)) if final else (),
        f"locks/{environment.key}.txt" if environment else None,
        upgrader.closing_trials,
        tuple(_breakage(proof, upgrader) for proof in _in_order(upgrader.proofs)),
        unexplained,
        named(test for test, sort in sorts.items() if sort is Sort.RED),
        named(test for test, sort in sorts.items() if sort in (Sort.FLAKY, Sort.DOUBTFUL)),
        named(lost),
        notes=tuple(_notes(upgrader, prober, best)),
        trials=len(log.observations),
        reused_trials=log.reused,
        environments=len(log.environments),
    )


def findings_of(upgrader: Upgrader) -> Iterator[Finding]:
    """Yield a finding for each proven cause, from which `export`, `shrink` and `shell` start."""
    for proof in _in_order(upgrader.proofs):
        if not proof.pairs or not proof.bad:
            continue
        causes, (shown, failure) = _causes(proof), proof.failure()
        sides = zip((proof.good, proof.bad), proof.counts(proof.regression), strict=True)
        good, bad = (_side(proof, attempt, failures) for attempt, failures in sides)
        yield Finding(
            "found",
            upgrader.good.cell.case.name,
            "freezes",
            signature=failure.title,
            stack=failure.stack or shown.trial.stack,
            log=shown.trial.log,
            culprits=tuple(Culprit(cause.name, cause.good, cause.bad) for cause in causes),
            trials=2 * len(proof.pairs),
            environments=2,
            proof=findings.Proof(good, bad, tuple(cause.name for cause in causes)),
            causes=causes,
            symptom=Symptom(),
        )


def _side(proof: Proof, attempt: Attempt, failures: int) -> ProofSide:
    assert attempt.environment
    label = f"{proof.hold.name} {attempt.lock.label(proof.hold.name) or 'absent'}"
    cell = attempt.record_of(attempt.whole[-1]).number
    return ProofSide(
        f"locks/{attempt.environment.key}.txt", len(proof.pairs), failures, label, cell
    )


def _in_order(proofs: Sequence[Proof]) -> list[Proof]:
    return sorted(proofs, key=lambda proof: (proof.hold.name, proof.hold.bad))


def _typed(pin: str, lock: Lock) -> str:
    """Return a hold as the user would type it, which is with a conda package's channel."""
    own = lock.pins.get(name_of(pin))
    return own.package + pin.removeprefix(own.name) if own else pin


def _texts(lock: Lock) -> dict[str, str]:
    return {name: str(version) for name, version in sorted(versions_of(lock).items())}


def _causes(proof: Proof) -> tuple[Cause, ...]:
    """Return the held package first, then all else in which the proof's sides differ."""
    hold, good = proof.hold, proof.good.lock
    own = Cause("package", hold.name, good.label(hold.name), str(hold.bad))
    if hold.obstacle or not proof.bad:
        return (promise.named(own),)
    bad = proof.bad.lock
    others = (name for name in good.diff(bad) if name != hold.name)
    causes = (Cause("package", name, good.label(name), bad.label(name)) for name in others)
    return tuple(map(promise.named, (own, *causes)))


def _breakage(proof: Proof, upgrader: Upgrader) -> Breakage:
    hold, causes, pin = proof.hold, _causes(proof), _typed(proof.hold.pin, proof.good.lock)
    environments = filter(None, (side.environment for side in (proof.bad, proof.good) if side))
    links = filter(None, (each.changelogs.get(hold.name) for each in environments))
    if hold.obstacle:
        told = f"{hold.title} failed to install twice"
        return Breakage(hold.obstacle, (), causes, pin, told, next(links, None), True)
    (good, bad), pairs = proof.counts(proof.regression), len(proof.pairs)
    told = (
        f"in fresh, alternating trials, {hold.name} {causes[0].good or 'absent'} passed "
        f"{pairs - good} of {pairs} and {hold.title} failed {bad} of {pairs}"
    )
    if hold.sides:
        told += "; to part it from the packages that choose it, the proof used an override"
    tests = proof.tests(upgrader.triage.sorted)
    return Breakage(proof.failure()[1].title, tests, causes, pin, told, next(links, None))


def _unexplained(upgrader: Upgrader) -> Iterator[Unexplained]:
    final = upgrader.final
    held = [h for h in upgrader.holds if h.is_unproven or not final]
    regressions: list[Regression] = [*(r for h in held for r in h.regressions), *upgrader.open]
    failures = [each.signature for each in regressions]
    for reading in final.readings if final else ():
        sorts = upgrader.triage.sorted
        failures += (s for test, s in reading.failures.items() if sorts.get(test) is Sort.DOUBTFUL)
    for title in dict.fromkeys(each.title for each in failures):
        yield Unexplained(title, named(each.test for each in failures if each.title == title))
    yield from (Unexplained(hold.obstacle) for hold in held if hold.obstacle)


def _best_so_far(upgrader: Upgrader, prober: Prober) -> Attempt | None:
    """Return the environment with the most packages moved in which the whole suite has passed."""
    if not (baseline := upgrader.baseline):
        return None
    blameless = {test for reading in upgrader.good.whole for test in reading.failures}
    blameless |= {test for test, sort in upgrader.triage.sorted.items() if sort is Sort.FLAKY}
    passing = (
        attempt
        for attempt in prober.bench.resolved
        if attempt.whole
        and all(blameless.issuperset(reading.failures) for reading in attempt.readings)
        and not any(reading.trial.untested for reading in attempt.whole)
        and not baseline.lost(attempt, State.HIDDEN)
    )
    return max(passing, key=lambda each: len(upgrader.good.lock.diff(each.lock)), default=None)


def _notes(upgrader: Upgrader, prober: Prober, best: Attempt | None) -> Iterator[str]:
    if not upgrader.final and best:
        yield (
            "The versions are those of the good end."
            if best is upgrader.good
            else "The versions are the newest in which the whole suite has passed so far, with no "
            "closing trials."
        )
    if unproven := [h.pin for h in upgrader.holds if h.is_unproven or not upgrader.final]:
        yield f"Likely, but not proven: {names(unproven, 20)}."
    if Sort.DOUBTFUL in upgrader.triage.sorted.values():
        yield (
            "A test fails now and then after the upgrade, too seldom to tell whether it did "
            "before. `bisector bisect` with that test alone can take more trials."
        )
    if (sort := upgrader.triage.sorted.get("")) in (Sort.RED, Sort.FLAKY):
        how = "fails" if sort is Sort.RED else "fails now and then"
        yield f"The command as a whole {how} with or without the upgrade, which blames nobody."
    for hold in upgrader.later:
        why = hold.obstacle or hold.regressions[0].signature.title
        yield f"Past its hold, {hold.title} fails in another way: {why}"
    for proof in upgrader.proofs:
        hold, start = proof.hold, versions_of(proof.good.lock).get(proof.hold.name)
        between = prober.space.releases(hold.name, start, hold.bad)[:-1] if start else []
        if between and not hold.obstacle:
            yield (
                f"{hold.name} {names(list(map(str, between)))} could not be installed with the "
                f"rest, so the failure may begin before {hold.bad}."
            )
    yield from _untried(upgrader, prober)


def _untried(upgrader: Upgrader, prober: Prober) -> Iterator[str]:
    """Say how many releases past the holds were never tried, since one of them may pass."""
    newest = versions_of(upgrader.first) if upgrader.first and upgrader.final else {}
    tried = [versions_of(each.lock) for each in prober.bench.attempts.values() if each.readings]
    untried = {
        hold.name: set(prober.space.releases(hold.name, hold.bad, newest[hold.name]))
        - {versions.get(hold.name) for versions in tried}
        for hold in tightest(upgrader.holds)
        if hold.regressions and hold.name in newest and newest[hold.name] > hold.bad
    }
    if listed := [f"{len(own)} of {name}" for name, own in untried.items() if own]:
        total = count(sum(map(len, untried.values())), "release")
        yield f"Not tried: {total} between a first bad one and the newest ({names(listed, 20)})."
