"""Looks between two ends that both pass, for a failure that came and went."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import Boundary
from bisector.bisection.candidates import Candidate
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.glance import stands_out
from bisector.bisection.loop import OutOfTrials, Progress, Search
from bisector.bisection.search.step import Status
from bisector.bisection.symptoms.measures import Measure
from bisector.text import count, names, short

MOST_TRIED_BETWEEN = 8
_MOST_YANKED = 3
_MOST_REPEATS = 10  # to see a failure a second time
_TITLE = "between the ends"


def look_between(bisector: Bisector, conclusion: Conclusion) -> Conclusion:
    """Try a few candidates between ends that pass. If one fails, find where that came and went."""
    flat = conclusion.boundary
    if not flat or flat.status is not Status.NOT_REPRODUCED or not flat.search_part:
        return conclusion
    path = list(flat.path[::-1] if flat.fix else flat.path)
    if len(path) < 3 or bisector.subject.is_control:
        return conclusion
    with suppress(OutOfTrials):
        for index in _choice(path):
            if not bisector.loop.run(_fails_again(bisector, path, index)):
                continue
            came = flat.search_part(path[: index + 1], parts=2)
            if came.status is Status.NOT_REPRODUCED:
                continue
            went = flat.search_part(path[index:], fix=True, parts=2) if came.located else None
            return _window(conclusion, path[index], came, went)
    bisector.add_stage(bisector.stage(f"candidates {_TITLE}", path))
    return replace(conclusion, boundary=flat.noting(*_what_was_seen(bisector, path[1:-1])))


def _choice(path: Sequence[Candidate]) -> list[int]:
    """Return the indexes to try: yanked releases, and then others at even steps, newest first."""
    inside = range(len(path) - 2, 0, -1)
    yanked = [index for index in inside if path[index].yanked][:_MOST_YANKED]
    rest = [index for index in inside if index not in yanked]
    many = min(MOST_TRIED_BETWEEN - len(yanked), len(rest))
    return yanked + [rest[(n + 1) * (len(rest) + 1) // (many + 1) - 1] for n in range(many)]


def _fails_again(bisector: Bisector, path: Sequence[Candidate], index: int) -> Search[bool]:
    """Try a candidate. Return True if it looks bad, and does so in a second trial too."""
    oracle, record = bisector.oracle, bisector.record(path[index])
    ends = [bisector.record(path[0]), bisector.record(path[-1])]
    for _ in range(_MOST_REPEATS):
        if record.obstacle:
            return False
        if isinstance(oracle, Measure):
            bad = len(record.trials) if stands_out(oracle, record, ends) else 0
        else:
            bad = len(oracle.sightings(record)) if oracle.looks_bad(record) else 0
        if bad > 1 or (record.trials and not bad):
            return bad > 1
        progress = Progress(bisector.stage(f"candidates {_TITLE}", path), "both ends pass")
        yield oracle.request([record], progress=progress)
    return False


def _window(
    conclusion: Conclusion, failing: Candidate, came: Boundary, went: Boundary | None
) -> Conclusion:
    told = f"Both ends pass, but {short(failing.label)} does not."
    if not came.located:
        return replace(conclusion, boundary=came.undecided().noting(told))
    if not went or not went.good:
        went, told = None, f"{told} Where it passes again was not found."
    else:
        told = f"{told} It passes again at {short(went.good.label)}."
    return replace(conclusion, boundary=came.noting(told), went=went, bad_end=failing)


def _what_was_seen(bisector: Bisector, inside: Sequence[Candidate]) -> list[str]:
    """Say what the candidates between the ends did, and claim nothing of those not tried."""
    tried = [inside[index] for index in bisector.tried(inside)]
    passing = [c for c in tried if bisector.read(c).passes and not bisector.read(c).others]
    groups = {
        "showed nothing in a trial or more each": passing,
        "gave no clear result": [candidate for candidate in tried if candidate not in passing],
    }
    labels = {did: [short(c.label) for c in group] for did, group in groups.items() if group}
    notes = [
        f"Between the ends, these {did}: {names(own, MOST_TRIED_BETWEEN)}."
        for did, own in labels.items()
    ]
    if untried := len(inside) - len(tried):
        verb = "was" if untried == 1 else "were"
        notes.append(f"{count(untried, 'candidate')} between the ends {verb} not tried.")
    if passing and bisector.log.caches.is_shared_filled and not bisector.log.caches.are_separate:
        notes.append("Those between the ends shared their downloads. --caches off shares none.")
    return notes
