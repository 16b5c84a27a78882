"""Looks for a good end when only the bad one is known, by going back in time from it."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from enum import Enum

from packaging.version import Version

from bisector.bisection.bisector import Bisector
from bisector.bisection.boundary import NO_ANSWER, Boundary
from bisector.bisection.candidates import Candidate
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.factors.pythons import PYTHON
from bisector.bisection.questions.direction import may_pass_a_failed_test
from bisector.bisection.questions.ends.search import search_ends
from bisector.bisection.questions.ends.timeline import BEFORE, Timeline
from bisector.bisection.search.step import Status
from bisector.identity import same_place
from bisector.outcomes import signature_of
from bisector.text import names

# How long before the newest of its packages an environment is looked at. Most causes are recent.
_STEPS = tuple(timedelta(days=days) for days in (0, 30, 120, 365, 900, 2200, 7000))
_RECENT = _STEPS[2]
# Between a moment at which the case fails alike and one at which it cannot run, it may pass.
_MOST_TRIES_BETWEEN = 4
_OLDEST_PYTHON = 8
_OLDER_PYTHONS = 1, 2, 4  # minor versions before the bad end's


class _Seen(Enum):
    SAME = "it does as the bad end does"
    OTHER = "it cannot run, or fails in another way"


class _Answered(Exception):
    def __init__(self, conclusion: Conclusion) -> None:
        self.conclusion = conclusion


def search_the_past(
    bisector: Bisector, kind: str, bad: Candidate, fixed: Collection[str] = ()
) -> Conclusion:
    """Find a good end for a complete candidate, and then the causes between the two.

    The packages that the case imports go back first, and the Python with them. If that finds none,
    they go forward, then all packages go back, and last the Python goes further. The packages in
    `fixed` keep their versions, and then so does the Python.
    """
    bisector.try_once(bad := bad.labelled("the bad end", "the bad end"))
    if not bisector.record(bad).trials:
        why = bisector.read(bad).why_no_evidence or "had no trial"
        return Conclusion(kind).noting(f"The bad end {why}.")
    search = _Search(bisector, kind, bad, fixed)
    try:
        search.run()
    except _Answered as end:
        return end.conclusion
    return search.without_good_end()


class _Search:
    def __init__(
        self, bisector: Bisector, kind: str, bad: Candidate, fixed: Collection[str]
    ) -> None:
        self._bisector = bisector
        self._kind = kind
        self._bad = bisector.observe(bad)
        self._against = self._bad  # or the same packages on an older Python, where they fail alike
        self._fixed = set(fixed)
        self._seen: dict[Candidate, _Seen] = {self._bad: _Seen.SAME}
        self._last: Conclusion | None = None

    def run(self) -> None:
        bisector, bad = self._bisector, self._bad
        trials = bisector.record(bad).trials
        used = {name for trial in trials for name in (*trial.imported, *trial.implicated)}
        imported = Timeline(bisector, bad, used - self._fixed)
        self._go_back(imported, _STEPS, with_python=not self._fixed)
        self._try(imported.newest())
        # They may load others unseen, as torch does its libraries, and conda's Python too.
        if used or bad.lock.conda:
            every = Timeline(bisector, bad, bad.lock.pins.keys() - self._fixed)
            if every.moments != imported.moments:
                self._go_back(every, _STEPS[2::2])
        known = set(imported.moments)
        for candidate in self._on_older_pythons(imported) if not self._fixed else ():
            if self._try(candidate) is _Seen.SAME and candidate:
                # Releases that have no wheel for the user's Python may have one for this.
                older = Timeline(bisector, bisector.observe(candidate), used)
                older.moments = sorted(set(older.moments) - known)
                known.update(older.moments)
                self._against = bisector.observe(candidate)
                self._go_back(older, _STEPS)
                self._against = bad

    def _go_back(
        self, timeline: Timeline, steps: Sequence[timedelta], with_python: bool = False
    ) -> None:
        """Step back further each time, and look closer where the case stops running.

        `with_python`, an older Python is tried before packages that are much older than the bad
        end's Python. Those may pass too, and would hide that the Python is what changed.
        """
        moments, later = timeline.moments, None
        ran = True  # at the `later` moment
        for moment in dict.fromkeys(timeline.nearest(step) for step in steps if moments):
            if with_python and later and moments[-1] - moment > _RECENT:
                for version in _pythons_since(timeline.python, moment):
                    self._try(timeline.on_python(version))
            runs = self._try(timeline.before(moment)) is _Seen.SAME
            if ran and not runs:
                between = [
                    each for each in moments if moment < each and (not later or each < later)
                ]
                self._look_closer(timeline, between)
            later, ran = moment, runs

    def _look_closer(self, timeline: Timeline, moments: Sequence[datetime]) -> None:
        """Bisect toward the moment at which the case stops running. It may pass just after that."""
        for _ in range(_MOST_TRIES_BETWEEN):
            if not moments:
                return
            middle = len(moments) // 2
            runs = self._try(timeline.before(moments[middle])) is _Seen.SAME
            moments = moments[:middle] if runs else moments[middle + 1 :]

    def _on_older_pythons(self, timeline: Timeline) -> Iterator[Candidate | None]:
        if PYTHON in self._bad.values or self._bad.lock.conda:
            minors = (timeline.python.minor - back for back in _OLDER_PYTHONS)
            yield from (
                timeline.on_python(f"3.{minor}") for minor in minors if minor >= _OLDEST_PYTHON
            )

    def _try(self, candidate: Candidate | None) -> _Seen:
        """Search from a candidate if it may be a good end. Raise `_Answered` if that settles it."""
        bisector = self._bisector
        if not candidate:
            return _Seen.OTHER
        if candidate in self._seen:
            return self._seen[candidate]
        if bisector.loop.is_spent:
            raise _Answered(self._last or Conclusion(self._kind))
        bisector.try_once(candidate)
        seen = self._seen[candidate] = self._first_look(candidate) or self._search_from(candidate)
        return seen

    def _first_look(self, candidate: Candidate) -> _Seen | None:
        """Judge a candidate by one trial. Return None if it may be a good end."""
        bisector = self._bisector
        trials = [trial for trial in bisector.record(candidate).trials if not trial.untested]
        if not trials:
            return _Seen.OTHER
        if not trials[-1].failed or may_pass_a_failed_test(bisector, candidate, self._bad):
            return None
        hunted = bisector.oracle.sightings(bisector.record(self._bad))
        alike = any(same_place(signature_of(one), signature_of(trials[-1])) for one in hunted)
        return _Seen.SAME if alike else _Seen.OTHER

    def _search_from(self, good: Candidate) -> _Seen:
        bisector = self._bisector
        if good.values.get(PYTHON) != self._bad.values.get(PYTHON):
            bisector.held = None  # it names the user's Python
        conclusion = self._last = search_ends(bisector, self._kind, [good, self._against])
        status = conclusion.lead.status
        if status is Status.ALWAYS_BAD:
            return _Seen.SAME  # it passed by luck, or another of its tests did
        if status is Status.NOT_REPRODUCED and bisector.oracle.relative:
            return _Seen.SAME
        if status is Status.INCONCLUSIVE and not bisector.read(good).passes:
            return _Seen.OTHER
        if status is not Status.NOT_REPRODUCED:
            conclusion = conclusion.noting(f"The good end that was found has {good.label}.")
        if self._against != self._bad:
            conclusion = conclusion.noting(
                f"The search ran on {self._against.label}, where the case fails alike. The older "
                "releases have no wheel for your own Python, so a pin may need that one too."
            )
        raise _Answered(conclusion)

    def without_good_end(self) -> Conclusion:
        """Say what was tried, and claim nothing of the rest."""
        bisector, bad = self._bisector, self._bad
        tried = [candidate for candidate in self._seen if candidate != bad]
        alike = [candidate for candidate in tried if self._seen[candidate] is _Seen.SAME]
        if bisector.oracle.relative:
            boundary = self._last.lead if self._last else NO_ANSWER
        elif alike:
            boundary = bisector.boundary_among_mixtures("the past", [alike[-1], bad])
        else:
            boundary = self._alone()
        notes = []
        if alike:
            notes.append(f"The case does the same with {_listed(alike)}.")
        if others := [candidate for candidate in tried if candidate not in alike]:
            notes.append(f"It cannot run, or fails differently, with {_listed(others)}.")
        if not tried:
            notes.append("None of its packages has another release that installs from a wheel.")
        if boundary.located:  # a flaky failure, whose good end failed at first for another reason
            return search_ends(bisector, self._kind, [alike[-1], bad])
        return Conclusion(self._kind, boundary=boundary).noting(*notes)

    def _alone(self) -> Boundary:
        [episode, *_] = self._bisector.all_boundaries("the bad end", [self._bad])
        came = episode.came
        return came if came.status is Status.NOT_REPRODUCED else came.withdrawn()


def _pythons_since(own: Version, moment: datetime) -> Iterator[str]:
    """Yield the Pythons that stand for a moment before the user's own came out.

    A minor version comes each October, and a patch release about every two months.
    """
    first = datetime(2011 + own.minor, 10, 1, tzinfo=UTC)
    if own.micro and moment < first + own.micro * timedelta(days=61):
        yield f"3.{own.minor}.0"
    if own.minor > _OLDEST_PYTHON and moment < first:
        yield f"3.{own.minor - 1}"


def _listed(candidates: Sequence[Candidate]) -> str:
    labels = [candidate.label for candidate in candidates]
    days = sorted({label.removeprefix(BEFORE) for label in labels if label.startswith(BEFORE)})
    dated = [BEFORE + names(days, 12)] if days else []
    return "; and with ".join([*dated, *(each for each in labels if not each.startswith(BEFORE))])
