"""Defines what one search is asked, and what it ends with."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Protocol

from bisector.bisection.candidates import Candidate
from bisector.bisection.evidence import Reading
from bisector.bisection.search.step import Estimate, Status
from bisector.findings import Commit, Evidence, Line, Stage, Step
from bisector.outcomes import Trial
from bisector.text import MOST_NAMED, names, short


class Topic(Enum):
    LIMIT = "what the answer does not cover"
    SYMPTOM = "the failure changed, and did not go"
    ADVICE = "what to try next"


@dataclass(frozen=True)
class Caveat:
    text: str  # whole sentences
    topic: Topic = Topic.LIMIT


@dataclass(frozen=True)
class Query:
    """Asks where, among ordered candidates, the symptom begins."""

    title: str
    candidates: Sequence[Candidate]  # oldest first
    error_rate: float  # how often the answer may be wrong
    fix: bool = False  # the newest is the good end
    # Without a proof, the answer only chooses the next search, and takes fewer trials.
    needs_proof: bool = True
    are_versions: bool = True  # of one thing, and not mixtures of several changes
    is_explained: bool = False  # its two sides will be searched for what else differs

    @property
    def path(self) -> Sequence[Candidate]:
        """Return the candidates from the good end to the bad one."""
        return self.candidates[::-1] if self.fix else self.candidates


@dataclass(frozen=True)
class Boundary:
    """Holds two neighbouring candidates, the suspects between them, and the evidence."""

    status: Status
    estimate: Estimate  # of the search alone, which knows nothing of why a candidate was skipped
    readings: Mapping[Candidate, Reading]  # of those that were tried, from the good end to the bad
    fix: bool = False  # the good end is the newer
    good: Candidate | None = None
    bad: Candidate | None = None
    suspects: tuple[str, ...] = ()  # oldest first; one, if it is found
    confidence: float | None = None
    caveats: tuple[Caveat, ...] = ()
    stage: Stage | None = None
    path: Sequence[Candidate] = ()  # all that were searched, from the good end to the bad
    commit: Commit | None = None
    suspect_commits: tuple[str, ...] = ()  # where it ended, for want of a build
    lines: tuple[Line, ...] = ()  # if several release lines each have a boundary
    steps: tuple[Step, ...] = ()  # of a value or an output; one of them is this boundary
    ruled_out_change: float | None = None
    is_proven: bool = True
    is_drift: bool = False  # a value changes a little at each of the suspects
    search_part: "PartSearch | None" = field(default=None, compare=False)

    @property
    def located(self) -> bool:
        return self.status in (Status.FOUND, Status.RANGE)

    @property
    def found(self) -> str | None:
        return self.suspects[0] if self.status is Status.FOUND and self.suspects else None

    @property
    def example(self) -> tuple[Trial, bool] | None:
        """Return the failing trial nearest to the boundary, and whether its verdict is final."""
        near = [self.readings[self.bad].trusted, self.readings[self.bad]] if self.bad else []
        readings = [*near, *self.readings.values()]
        trials = [(trial, True) for reading in readings for trial in reading.confirmed]
        trials += [(trial, False) for reading in readings for trial in reading.failures]
        trials += [(trial, True) for reading in readings[::-1] for trial in reading.others]
        return trials[0] if trials else None

    def noting(self, *texts: str) -> "Boundary":
        return replace(self, caveats=(*self.caveats, *map(Caveat, texts)))

    def among(self, suspects: Sequence[str]) -> "Boundary":
        """Return the same boundary as a range of these suspects."""
        return replace(self, status=Status.RANGE, suspects=tuple(suspects), commit=None)

    def withdrawn(self, *reasons: str) -> "Boundary":
        """Return the same evidence with no answer."""
        kept = Boundary(Status.INCONCLUSIVE, self.estimate, self.readings, stage=self.stage)
        return kept.noting(*reasons)

    def undecided(self) -> "Boundary":
        """Return the same evidence, suspects and caveats with no answer."""
        return replace(self.withdrawn(), suspects=self.suspects, caveats=self.caveats)


class PartSearch(Protocol):
    def __call__(self, part: Sequence[Candidate], fix: bool = False, parts: int = 1) -> Boundary:
        """Search a stretch of a boundary's candidates, oldest first, as the whole was searched.

        The error rate is divided among so many `parts`.
        """


NO_ANSWER = Boundary(Status.INCONCLUSIVE, Estimate(Status.INCONCLUSIVE), {})


@dataclass(frozen=True)
class Episode:
    """Describes a stretch of candidates with one symptom: where it came, and where it went."""

    came: Boundary
    went: Boundary | None = None
    title: str = ""  # of the failure, if several kinds were looked for
    is_chief: bool = True  # of several, the answer describes this one


def stage_of(
    title: str,
    candidates: Sequence[Candidate],
    readings: Mapping[Candidate, Reading],
    confidence: float | None = None,
) -> Stage:
    """Summarise what was seen at each candidate, for progress and reports."""

    def evidence(candidate: Candidate) -> Evidence:
        untried = Evidence(candidate.label, candidate.date, candidate.yanked)
        if not (reading := readings.get(candidate)):
            return untried
        return replace(
            untried,
            passes=reading.passes,
            failures=len(reading.failures),
            other=reading.other or reading.record.obstacle,
            failed_differently=reading.failed_differently,
        )

    return Stage(title, tuple(map(evidence, candidates)), confidence)


def interpret(
    path: Sequence[Candidate], readings: Mapping[int, Reading], estimate: Estimate, fix: bool
) -> Boundary:
    """Turn a search's estimate, which has only indexes, into a boundary with its caveats."""
    tried = {path[index]: readings[index] for index in sorted(readings)}
    no_evidence = {c: why for c, reading in tried.items() if (why := reading.why_no_evidence)}
    suspects = [path[index] for index in estimate.every_suspect]
    labels = tuple(candidate.label for candidate in (reversed(suspects) if fix else suspects))
    boundary = Boundary(
        estimate.status,
        estimate,
        tried,
        fix,
        suspects=labels,
        confidence=estimate.confidence or None,
        path=path,
    )
    if not boundary.located:
        return _without_answer(boundary, no_evidence)
    good = None if estimate.last_good is None else path[estimate.last_good]
    boundary = replace(boundary, good=good, bad=suspects[-1])
    if fix:
        boundary = _with_fix(boundary, suspects)
    gaps = {candidate: no_evidence[candidate] for candidate in suspects if candidate in no_evidence}
    return boundary.noting(*_limits(boundary, gaps))


def _without_answer(boundary: Boundary, no_evidence: Mapping[Candidate, str]) -> Boundary:
    """Say what the ends did, and claim nothing of an end that gave no evidence."""
    estimate, good, bad = boundary.estimate, boundary.path[0], boundary.path[-1]
    notes = [
        f"The {end} end, {short(candidate.label)}, {no_evidence[candidate]}."
        for end, candidate in (("good", good), ("bad", bad))
        if candidate in no_evidence
    ]
    if len(notes) == 2 and no_evidence[good] == no_evidence[bad]:
        notes = [f"Each end {no_evidence[good]}."]
    at_good_end = boundary.readings.get(good)
    if estimate.status is Status.ALWAYS_BAD and good in no_evidence:
        first = next(short(c.label) for c, reading in boundary.readings.items() if reading.failures)
        notes.append(
            f"Nothing passed: the failure shows in {first} already. Give a good end that runs."
        )
        boundary = boundary.withdrawn()
    elif estimate.status is Status.NOT_REPRODUCED and bad in no_evidence:
        notes.append("What could be tested passes, but the failure may be in what could not.")
        boundary = boundary.withdrawn()
    swapped = (estimate.background_rate or 0) > (estimate.failure_rate or 0)
    good_end_fails = at_good_end and any(t.failed and not t.untested for t in at_good_end.others)
    if swapped or (estimate.status is Status.NOT_REPRODUCED and good_end_fails):
        notes.append(
            "The good end fails and the bad end does not. Swap them to search the other way."
        )
    return boundary.noting(*notes)


def _with_fix(boundary: Boundary, suspects: Sequence[Candidate]) -> Boundary:
    """Name the first candidate that passes as the fix. A changed symptom on the way is no fix."""
    assert boundary.good
    others = {
        candidate: reading.other
        for candidate in suspects[:-1]
        if (reading := boundary.readings.get(candidate)) and reading.failed_differently
    }
    changes = {title: candidate.label for candidate, title in others.items()}
    caveats = tuple(
        Caveat(f"At {label} the symptom changes to: {title}. That is no fix.", Topic.SYMPTOM)
        for title, label in reversed(changes.items())
    )
    unknown = [boundary.good, *suspects[: suspects.index(next(iter(others), suspects[-1]))]]
    status = Status.RANGE if len(unknown) > 1 else Status.FOUND
    labels = tuple(candidate.label for candidate in reversed(unknown))
    return replace(boundary, status=status, suspects=labels, caveats=caveats)


def _limits(boundary: Boundary, gaps: Mapping[Candidate, str]) -> Iterator[str]:
    if boundary.status is Status.RANGE:
        for why in list(dict.fromkeys(gaps.values()))[:MOST_NAMED]:
            yield f"{names([short(c.label) for c in gaps if gaps[c] == why])}: {why}."
    if rate := boundary.estimate.background_rate:
        side = "after the fix" if boundary.fix else "before the boundary"
        yield f"The failure also shows {side}, in {rate:.0%} of trials."
