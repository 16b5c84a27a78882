"""Tries the bad end with the causes undone, to see if that helps and what else still fails."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet

from bisector.bisection.bisector import Bisector
from bisector.bisection.candidates import Candidate, Change, Value
from bisector.bisection.explain import Explanation
from bisector.bisection.factors.demands import Demand, conflicts, demands_of
from bisector.findings import OtherFailure
from bisector.outcomes import Signature, Trial
from bisector.packages.lock import Origin, lock_of
from bisector.text import names

_MOST_FAILURES = 20


@dataclass(frozen=True)
class Undone:
    passes: bool | None = None  # None if it was not tried, or could not be told
    pins: tuple[str, ...] | None = None
    other_failures: tuple[OtherFailure, ...] = ()
    notes: tuple[str, ...] = ()


def undo(bisector: Bisector, bad_end: Candidate, explanation: Explanation) -> Undone:
    """Undo the packages among the causes or, if there are none, what else the user can undo."""
    factors = bisector.factors
    causes = [change for change in explanation.causes if factors.of(change).can_be_undone]
    causes = [change for change in causes if change.pin] or causes
    if not causes:
        return Undone()
    end = bisector.observe(bad_end)
    back = {change: factors.of(change).way_back(change) for change in causes}
    ways = _ways_back(bisector, end, back)
    # What was built for one release may exist for an earlier one that the same pin allows.
    earlier = {change: _start(change, explanation) or value for change, value in back.items()}
    if earlier != back and not ways[0].overrides:
        ways.insert(1, _ways_back(bisector, end, earlier)[0])
    candidate, failures = ways[0], None
    for candidate in ways:
        bisector.try_once(candidate)
        if bisector.record(candidate).trials:
            break
    record, observed = bisector.record(candidate), bisector.observe(candidate)
    if any(observed.values.get(c.suspect) != candidate.values.get(c.suspect) for c in causes):
        why = "another package needs what was removed"
    elif (failures := bisector.remaining_failures(candidate)) is None:
        why = f"it {bisector.read(candidate).why_no_evidence or 'needs more trials than are left'}"
    elif failures and (denied := _new_conflicts(bisector, end, observed)):
        # The override may itself be what fails, unless the bad end had that failure already.
        seen = {each.title for each in _signatures(bisector.record(bad_end).trials)}
        if not seen.intersection(each.title for each in _signatures(failures)):
            failures, why = None, f"{denied[0]}, and it fails in a new way with an override"
    if failures is None:
        return Undone(notes=(f"The bad end could not be tried with {_titles(back)}: {why}.",))
    if failures:
        return Undone(False, other_failures=_described(bisector, failures))
    assert record.cell and record.environment
    pins = [
        _pin(
            factors.of(change).names(change, record.cell, record.environment)[0],
            change,
            explanation,
        )
        for change in causes
        if change.pin
    ]
    notes = _what_else_it_takes(bisector, end, observed, causes)
    return Undone(True, tuple(filter(None, pins)) if pins else None, notes=tuple(notes))


def _titles(back: dict[Change, Value | None]) -> str:
    return names([value.title if value else f"no {c.name}" for c, value in back.items()])


def _start(change: Change, explanation: Explanation) -> Value | None:
    """Return the version at which the search of an upgraded package began."""
    search = explanation.causes[change]
    start = search.path[0].values.get(change.suspect) if search and search.path else None
    good, bad = (value and value.pin and value.pin.version for value in (change.good, change.bad))
    return start if good and bad and good < bad and good.public != bad.public else None


def _new_conflicts(bisector: Bisector, end: Candidate, other: Candidate) -> list[Demand]:
    demands = bisector.factors.packages.demands
    known = set(conflicts(demands, end.lock))
    return [demand for demand in conflicts(demands, other.lock) if demand not in known]


def _signatures(trials: Sequence[Trial]) -> list[Signature]:
    return [each for trial in trials for each in (trial.signature, *trial.later_failures) if each]


def _ways_back(
    bisector: Bisector, end: Candidate, back: dict[Change, Value | None]
) -> list[Candidate]:
    """Return the bad end with the old values, in each form worth trying, the best first."""
    title = f"the bad end with {_titles(back)}"
    focus = tuple(change.suspect for change in back)
    exact = end.having({change.suspect: value for change, value in back.items()})
    exact = exact.labelled(title, title, focus=focus[:3])
    held = frozenset(
        change.suspect
        for change, value in back.items()
        if value and value.pin and value.pin.version and value.pin.origin is not Origin.TOOL
    )
    if not held:
        return [exact]
    # The user's own resolver would move whatever does not allow the old versions.
    resolved = replace(exact, held=held, overrides=False)
    return [resolved, exact] if _new_conflicts(bisector, end, exact) else [exact, resolved]


def _pin(name: str, change: Change, explanation: Explanation) -> str | None:
    """Return the requirement that keeps a package on its good side. None can remove a package."""
    good, bad = (value and value.pin for value in (change.good, change.bad))
    if not good:
        return None
    name = good.package if good.origin in (Origin.TOOL, Origin.CONDA) else name
    if not good.version:
        return good.requirement
    if not bad or not bad.version or good.version.public == bad.version.public:
        return f"{name}=={good.version}"
    if good.version > bad.version:
        return f"{name}>={good.version.public}"
    search, below = explanation.causes[change], f"<{bad.version.public}"
    is_below = good.origin is Origin.CONDA or SpecifierSet(below).contains(good.version, True)
    if (not search or search.found) and is_below:
        return name + below
    return f"{name}<={good.version.public}"  # the releases between the two are not known to work


def _described(bisector: Bisector, failures: Sequence[Trial]) -> tuple[OtherFailure, ...]:
    tests: dict[str, dict[str, None]] = defaultdict(dict)
    for trial in failures:
        if not trial.signature:
            tests.setdefault(bisector.oracle.title(trial), {})
        for signature in filter(None, (trial.signature, *trial.later_failures)):
            title = signature.title.rpartition(" [")[0] if signature.test else signature.title
            own = tests[(title or signature.title).removesuffix(":")]
            own |= {signature.test: None} if signature.test else {}
    return tuple(OtherFailure(title, tuple(own)) for title, own in tests.items())[:_MOST_FAILURES]


def _what_else_it_takes(
    bisector: Bisector, end: Candidate, undone: Candidate, causes: Sequence[Change]
) -> Iterator[str]:
    own = {change.suspect for change in causes}
    if moved := [change.title for change in end.diff(undone) if change.suspect not in own]:
        yield f"Undoing the cause also took {names(moved)}."
    if tools := [c.pin.package for c in causes if c.pin and c.pin.origin is Origin.TOOL]:
        yield f"{names(tools)} only builds other packages, so give its pin as a build constraint."
    environment = bisector.record(undone).environment
    denied = conflicts(demands_of(environment), lock_of(environment)) if environment else []
    undone_names = {change.name for change in causes}
    if blocking := [str(demand) for demand in denied if demand.requirement.name in undone_names]:
        yield f"The pin installs only as an override, since {names(blocking, 3)}."
