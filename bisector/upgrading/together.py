"""Searches for the causes of many failures side by side, with one probe serving them all.

It assumes that each failure has one cause, and so it may be misled. What it finds is proven later,
and a failure that it does not settle is searched for alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from packaging.version import Version

from bisector.packages.lock import Lock
from bisector.upgrading.bench import Attempt
from bisector.upgrading.holds import Hold
from bisector.upgrading.probing import Prober, hold_for, leader
from bisector.upgrading.regressions import Regression, Verdict
from bisector.upgrading.space import failed_release, versions_of
from bisector.upgrading.suspects import Axis, Range, Suspects, Versions

_MOST_HIDDEN = 3  # probes in which a test could not run, before it is left to a search of its own
# A bug may have been fixed and have come back, so releases past the first bad one get a few probes:
# at most the first number, fewer if the round has then taken the second, and always one.
_MOST_BEYOND, _USUAL_PROBES = 4, 7


@dataclass(eq=False)
class _Question:
    regression: Regression
    weights: dict[str, float]
    axis: Axis | None = None  # of the package that it has settled on
    hidden: int = 0


def _is_new(questions: Sequence[_Question], attempt: Attempt) -> bool:
    return not all(question.regression.verdict(attempt) for question in questions)


class Together:
    def __init__(
        self,
        prober: Prober,
        low: Lock,
        failing: Attempt,
        evidence: Sequence[Attempt],
        tell: Callable[[int, Attempt], None],
    ) -> None:
        """Search between `low` and the `failing` environment, starting from earlier `evidence`.

        After each probe, `tell` is given how many failures were open, and that probe.
        """
        self._prober = prober
        self._low = low
        self._failing = failing
        self._axes = prober.axes(low, failing.lock)
        self._evidence = {attempt: versions_of(attempt.lock) for attempt in (*evidence, failing)}
        self._tell = tell
        self._probes = 0

    def holds(self, regressions: Sequence[Regression]) -> list[Hold]:
        """Return a hold for each of the regressions that one release explains."""
        questions = [
            _Question(each, self._prober.weights(each, self._failing, self._axes))
            for each in regressions
        ]
        self._narrow(questions)
        settled = [question for question in questions if question.axis]
        for _ in range(max(1, min(_MOST_BEYOND, _USUAL_PROBES - self._probes))):
            if not self._look_beyond(settled):
                break
        return [hold_for(self._range(question), question.regression) for question in settled]

    def _narrow(self, questions: Sequence[_Question]) -> None:
        due = list(questions)
        while due:
            suspects = {question: self._suspects(question) for question in due}
            for question, own in suspects.items():
                if len(own) == 1:
                    question.axis = leader(own, self._failing).axis
            due = [q for q in due if len(suspects[q]) > 1 and q.hidden < _MOST_HIDDEN]
            attempt = self._prober.splitting(
                [suspects[question] for question in due],
                self._low,
                self._failing.lock,
                partial(_is_new, due),
            )
            if not attempt:
                for question in due:
                    question.axis = leader(suspects[question], self._failing).axis
                return
            self._probe(attempt, questions)
            self._tell(len(due), attempt)

    def _probe(self, attempt: Attempt, questions: Sequence[_Question]) -> None:
        self._prober.judge(attempt, [question.regression for question in questions])
        self._evidence[attempt] = versions_of(attempt.lock)
        self._probes += 1
        # A release that does not install is left out from now on, so it costs no question.
        for question in () if failed_release(attempt.obstacle or "") else questions:
            question.hidden += question.regression.verdict(attempt) is Verdict.HIDDEN

    def _where(self, question: _Question, *verdicts: Verdict) -> list[Versions]:
        judged = self._evidence.items()
        return [own for attempt, own in judged if question.regression.verdict(attempt) in verdicts]

    def _suspects(self, question: _Question) -> Suspects:
        # A test that fails in another way has most often got past this failure.
        passing = [versions_of(self._low), *self._where(question, Verdict.GOOD, Verdict.OTHER)]
        failing = [self._evidence[self._failing], *self._where(question, Verdict.BAD)]
        if not question.axis:
            return Suspects(self._axes, question.weights, passing, failing)
        return Suspects([question.axis], question.weights, *self._last_stretch(question))

    def _last_stretch(self, question: _Question) -> tuple[list[Versions], list[Versions]]:
        """Return the evidence on the newest stretch of bad releases of a settled question."""
        axis = question.axis
        assert axis
        failing = [self._evidence[self._failing], *self._where(question, Verdict.BAD)]
        passing = [
            v for v in self._where(question, Verdict.GOOD) if axis.reached(v) < len(axis.releases)
        ]
        passed = max(map(axis.reached, passing), default=0)
        failing = [each for each in failing if axis.reached(each) > passed]
        first = min(map(axis.reached, failing))
        others = [
            each for each in self._where(question, Verdict.OTHER) if axis.reached(each) < first
        ]
        return [*passing, *others], failing

    def _range(self, question: _Question) -> Range:
        [found] = self._suspects(question).ranges.values()
        return found

    def _look_beyond(self, settled: Sequence[_Question]) -> bool:
        """Try a later release of each package that is to be held. Return False if none is left."""
        ranges = {question: self._range(question) for question in settled}
        caps: dict[str, Version] = {}
        for question, found in sorted(ranges.items(), key=lambda each: -each[1].failed):
            caps.pop(found.axis.name, None)  # only its tightest hold matters
            if cap := self._untried_beyond(question, found):
                caps[found.axis.name] = cap
        attempt = self._prober.capped(self._low, self._failing.lock, caps)
        if not attempt or not _is_new(settled, attempt):
            return False
        self._probe(attempt, settled)
        self._narrow([q for q in settled if self._range(q).passed != ranges[q].passed])
        return True

    def _untried_beyond(self, question: _Question, found: Range) -> Version | None:
        """Return the middle of the longest stretch of later releases that were never tried."""
        axis = found.axis
        tried = set(map(axis.reached, self._where(question, *Verdict)))
        later = range(found.failed + 1, len(axis.releases))
        gaps = [list(gap) for known, gap in groupby(later, tried.__contains__) if not known]
        longest = max(reversed(gaps), key=len, default=None)
        return axis.version(longest[len(longest) // 2]) if longest else None
