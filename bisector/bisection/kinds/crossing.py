"""One change at a time: whether the searched package did it, or a dependency that moved with it."""

from dataclasses import replace

from bisector.bisection.boundary import Boundary, names
from bisector.bisection.candidates import Subject, fixed
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.differences import sides, subjects
from bisector.bisection.driver import Driver
from bisector.bisection.kinds.locks import Mixtures
from bisector.errors import CannotRun
from bisector.packages.lock import Lock


def cross(driver: Driver, subject: Subject, conclusion: Conclusion) -> Conclusion:
    """Give each side the other's dependencies, and see which way it goes."""
    boundary = conclusion.two_sided
    if not (ends := sides(boundary)) or not boundary.good or not boundary.bad:
        return conclusion
    own = subjects(boundary, conclusion.subject)
    whole = [Lock.parse(environment.lock).released() for _, environment in ends]
    good, bad = (lock.without(own) for lock in whole)
    if not (moved := good.diff(bad)):
        return conclusion
    name = conclusion.subject or "the project"
    # The bad side's dependencies first: that way its proof, which may be a long hang, serves again.
    for number, (cell, environment) in enumerate(ends):
        label, other = (
            side.label[:12] for side in (boundary.good, boundary.bad)[:: 1 - 2 * number]
        )
        mixtures = Mixtures(driver, subject, cell, good, bad, environment.cutoff)
        crossed = fixed(
            f"{label} with the dependencies of {other}", mixtures.holding((bad, good)[number])
        )
        tried = driver.search(f"{name} or its dependencies", [boundary.good, crossed, boundary.bad])
        if not tried.located:
            return _unproven(conclusion, tried, moved)
        if tried.found and (tried.bad is crossed) == bool(number):
            return _proven(conclusion, tried)
        if tried.found:
            return _blamed(conclusion, mixtures.blame().after(tried), name, moved)
    if own.isdisjoint(whole[1].pins):
        return _inseparable(conclusion, name, moved)
    # Each release asks for its own dependencies. Some of those that moved may still be free.
    cell, environment = ends[1]
    blamed = Mixtures(driver, subject, cell, whole[0], whole[1], environment.cutoff).blame(own)
    if blamed.culprits and own.issuperset(culprit.package for culprit in blamed.culprits):
        return _proven(conclusion, blamed.proof or blamed).noting(*(c.text for c in blamed.caveats))
    if blamed.culprits and own.isdisjoint(culprit.package for culprit in blamed.culprits):
        return _blamed(conclusion, blamed, name, moved)
    return _inseparable(
        conclusion, name, [c.package for c in blamed.culprits if c.package not in own] or moved
    )


def _proven(conclusion: Conclusion, proof: Boundary) -> Conclusion:
    proven = replace(conclusion.two_sided.after(proof), proof=proof)
    return (
        replace(conclusion, boundary=proven)
        if conclusion.boundary.good
        else replace(conclusion, went=proven)
    )


def _blamed(conclusion: Conclusion, blamed: Boundary, name: str, moved: list[str]) -> Conclusion:
    if not blamed.culprits:
        return _unproven(conclusion, blamed, moved)
    return replace(conclusion, cause=blamed).noting(
        f"The result changes with the dependencies alone. The boundary of {name} is only where "
        "they moved."
    )


def _inseparable(conclusion: Conclusion, name: str, moved: list[str]) -> Conclusion:
    return conclusion.noting(
        f"{names(moved)} changed at this boundary too, and may be the cause: neither side of "
        f"{name} installs and runs with the other's."
    )


def _unproven(conclusion: Conclusion, tried: Boundary, moved: list[str]) -> Conclusion:
    """The boundary is there, but nothing shows that the package is its cause."""
    suspects = conclusion.two_sided.suspects
    why = (
        f"The result changes at {names(suspects)}, but so does {names(moved)}, and they could not "
        "be told apart."
    )
    withdrawn = replace(conclusion.two_sided.withdrawn(why), suspects=suspects)
    return replace(conclusion, boundary=withdrawn, went=None, caveats=tried.caveats)


def with_todays_dependencies(
    driver: Driver, subject: Subject, conclusion: Conclusion
) -> Conclusion:
    """The bad end passes with the dependencies of its day. The user may have had later ones."""
    passing = [c for c, reading in conclusion.boundary.readings.items() if reading.passes]
    record = driver.sampler.record(passing[-1])
    assert record.cell and record.environment
    today = replace(record.cell, recipe=replace(record.cell.recipe, deps="latest", cutoff=None))
    then, label = Lock.parse(record.environment.lock).released(), passing[-1].label[:12]
    try:
        now = driver.sampler.executor.resolve(today).released()
    except CannotRun as error:
        return conclusion.noting(
            f"{label} cannot be installed with today's dependencies: {error.reason}."
        )
    if not then.diff(now):
        return conclusion
    mixtures = Mixtures(driver, subject, record.cell, then, now, record.environment.cutoff)
    newest = fixed(f"{label} with today's dependencies", mixtures.holding(now))
    tried = driver.search("today's dependencies", [passing[-1], newest])
    if not tried.located:
        reading = tried.readings.get(newest)
        said = reading and (reading.untested or ("" if reading.failures else "passes too"))
        return conclusion.noting(
            f"With today's dependencies, {label} {said or 'gives no clear result'}."
        )
    if not (blamed := mixtures.blame().after(tried)).culprits:
        blamed = replace(tried.withdrawn(), suspects=tuple(then.diff(now)))
    return Conclusion(conclusion.kind, conclusion.subject, blamed).noting(
        f"{label} passes with the dependencies of its day, and fails with today's."
    )
