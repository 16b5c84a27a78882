"""What one search ends with, and the next stage starts from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from bisector.bisection.candidates import Candidate
from bisector.bisection.evidence import Reading
from bisector.bisection.search.step import Estimate, Status
from bisector.findings import Commit, Culprit, Line, Step
from bisector.model import Trial
from bisector.text import short

MOST_NAMED = 6


class Topic(Enum):
    LIMIT = "what the answer does not cover"
    SYMPTOM = "the failure changed, and did not go"
    ADVICE = "what to try next"


@dataclass(frozen=True)
class Caveat:
    text: str  # whole sentences
    topic: Topic = Topic.LIMIT


@dataclass(frozen=True)
class Boundary:
    """Two neighbouring candidates, the suspects between them, and the evidence."""

    status: Status
    estimate: Estimate  # of the search alone, which knows nothing of why a candidate was skipped
    readings: Mapping[Candidate, Reading]  # of those that were tried, from the good end to the bad
    fix: bool = False  # the good end is the newer
    good: Candidate | None = None
    bad: Candidate | None = None
    suspects: tuple[str, ...] = ()  # oldest first; one, if it is found
    confidence: float | None = None
    caveats: tuple[Caveat, ...] = ()
    commit: Commit | None = None
    culprits: tuple[Culprit, ...] = ()
    lines: tuple[Line, ...] = ()  # if several release lines each have a boundary
    proof: "Boundary | None" = None  # a narrower one, whose two sides prove this
    steps: tuple[Step, ...] = ()  # of a value or an output; one of them is this boundary
    ruled_out_change: float | None = None

    @property
    def located(self) -> bool:
        return self.status in (Status.FOUND, Status.RANGE)

    @property
    def found(self) -> str | None:
        return self.suspects[0] if self.status is Status.FOUND and self.suspects else None

    @property
    def example(self) -> tuple[Trial, bool] | None:
        """A failing trial as near the boundary as there is, and whether its verdict is final."""
        near = [self.readings[self.bad].trusted, self.readings[self.bad]] if self.bad else []
        readings = [*near, *self.readings.values()]
        trials = [(trial, True) for reading in readings for trial in reading.confirmed]
        trials += [(trial, False) for reading in readings for trial in reading.failures]
        trials += [(trial, True) for reading in readings[::-1] for trial in reading.others]
        return trials[0] if trials else None

    def noting(self, *texts: str) -> "Boundary":
        return replace(self, caveats=(*self.caveats, *map(Caveat, texts)))

    def after(self, *earlier: "Boundary") -> "Boundary":
        """An answer that rests on several searches is right only if they all are."""
        doubts = [1 - each.confidence for each in (self, *earlier) if each.confidence is not None]
        return replace(self, confidence=max(0.0, 1 - sum(doubts)) if doubts else None)

    def among(self, suspects: Sequence[str]) -> "Boundary":
        return replace(self, status=Status.RANGE, suspects=tuple(suspects), commit=None)

    def withdrawn(self, *reasons: str) -> "Boundary":
        return Boundary(Status.INCONCLUSIVE, self.estimate, self.readings).noting(*reasons)


def names(labels: Sequence[str], most: int = MOST_NAMED) -> str:
    more = f" and {len(labels) - most} more" if labels[most:] else ""
    return ", ".join(labels[:most]) + more


def interpret(
    candidates: Sequence[Candidate], readings: Mapping[int, Reading], estimate: Estimate, fix: bool
) -> Boundary:
    """Candidates run from the good end to the bad one."""
    tried = {candidates[index]: readings[index] for index in sorted(readings)}
    untested = {c: why for c, reading in tried.items() if (why := reading.untested)}
    suspects = [candidates[index] for index in estimate.every_suspect]
    labels = tuple(candidate.label for candidate in suspects)[:: -1 if fix else 1]
    boundary = Boundary(
        estimate.status, estimate, tried, fix, confidence=estimate.confidence or None
    )
    if boundary.located:
        good = None if estimate.last_good is None else candidates[estimate.last_good]
        boundary = replace(boundary, good=good, bad=suspects[-1], suspects=labels)
        boundary = _with_fix(boundary, suspects) if fix else boundary
        gaps = {c: untested[c] for c in suspects if c in untested}
        return boundary.noting(*_doubts(boundary, gaps))
    notes = [
        f"The {end} end, {short(candidate.label)}, {untested[candidate]}."
        for end, candidate in (("good", candidates[0]), ("bad", candidates[-1]))
        if candidate in untested
    ]
    if notes[1:] and untested[candidates[0]] == untested[candidates[-1]]:
        notes = [f"Each end {untested[candidates[0]]}."]
    if estimate.status is Status.ALWAYS_BAD and candidates[0] in untested:
        first = next(short(c.label) for c, reading in tried.items() if reading.failures)
        notes += [
            f"Nothing passed: the failure shows in {first} already. Give a good end that runs."
        ]
        boundary = boundary.withdrawn()
    elif estimate.status is Status.NOT_REPRODUCED and candidates[-1] in untested:
        notes += ["What could be tested passes, but the failure may be in what could not."]
        boundary = boundary.withdrawn()
    else:
        boundary = replace(boundary, suspects=labels)
    swapped = (estimate.background_rate or 0) > (estimate.failure_rate or 0)
    failing = (
        [t for t in readings[0].others if t.failed and not t.untested] if 0 in readings else []
    )
    if swapped or (estimate.status is Status.NOT_REPRODUCED and failing):
        notes += ["The good end fails and the bad end does not. Swap them to search the other way."]
    return boundary.noting(*notes)


def _with_fix(boundary: Boundary, suspects: Sequence[Candidate]) -> Boundary:
    """The fix is the first candidate that passes. A changed symptom on the way is no fix."""
    assert boundary.good
    tried = {c: r for c in suspects[:-1] if (r := boundary.readings.get(c)) and r.others}
    others = {
        c: r.other for c, r in tried.items() if r.others[0].failed and not r.others[0].untested
    }
    changes = {title: candidate.label for candidate, title in others.items()}
    caveats = tuple(
        Caveat(f"At {label} the symptom changes to: {title}. That is no fix.", Topic.SYMPTOM)
        for title, label in reversed(changes.items())
    )
    unknown = [boundary.good, *suspects[: suspects.index(next(iter(others), suspects[-1]))]]
    status = Status.RANGE if unknown[1:] else Status.FOUND
    labels = tuple(candidate.label for candidate in reversed(unknown))
    return replace(boundary, status=status, suspects=labels, caveats=caveats)


def _doubts(boundary: Boundary, gaps: Mapping[Candidate, str]) -> Iterator[str]:
    if boundary.status is Status.RANGE:
        for why in list(dict.fromkeys(gaps.values()))[:MOST_NAMED]:
            yield f"{names([short(c.label)[:40] for c in gaps if gaps[c] == why])}: {why}."
    if rate := boundary.estimate.background_rate:
        side = "after the fix" if boundary.fix else "before the boundary"
        yield f"The failure also shows {side}, in {rate:.0%} of trials."
