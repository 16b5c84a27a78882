"""Whether an edited case still shows what was bisected. There is a judge for each symptom."""

import math
from abc import ABC, abstractmethod
from statistics import fmean, median

from bisector.bisection.evidence import Observation
from bisector.bisection.oracles.measures import Measure, Metric
from bisector.bisection.oracles.texts import Output, Reference
from bisector.model import Outcome, Result, Signature, Trial, signature_of
from bisector.shrinking.identity import SameBug
from bisector.shrinking.repro import Repro
from bisector.shrinking.sides import BAD, GOOD, Sides
from bisector.text import one_line
from bisector.trials.executor import STDERR_MARK, Limits

# How often a flaky failure may go unseen: in an edit that gets a second look, and for good.
_EDIT_LUCK, _FINAL_LUCK = 0.15, 0.005
_UNCHECKED_RATE = 0.7  # the most believed until it is checked: a short search can be lucky
_STEADY_CONFIRMATIONS = 3
_KEPT_GAP, _FINAL_GAP = 0.75, 0.6
_MOST_PAIRS = 15


class Judge(ABC):
    only_whole_statements = False  # since an edit within one could make it fail by itself
    final_seconds = 0.0  # what `confirm` takes beyond some short trials

    def __init__(self, sides: Sides) -> None:
        self.sides = sides
        self.case = sides.cells[BAD].case
        self.notes: list[str] = []
        self._seconds: float | None = None  # of a trial that ends by itself

    @abstractmethod
    def learn(self, repro: Repro) -> str | None:
        """From the case before any edit. Says what it does in place of the failure, if so."""

    @abstractmethod
    def holds(self, repro: Repro) -> bool: ...

    @abstractmethod
    def confirm(self, repro: Repro) -> bool:
        """The same, with more care."""

    def look_closer(self) -> bool:
        """From now on, refuse fewer edits by bad luck. Says if there was any room for that."""
        return False

    def _timeout(self) -> float:
        """An edit may well make a loop endless, and a smaller script should be no slower."""
        limit = self.case.timeout
        return (
            limit
            if self._seconds is None
            else min(max(limit, self._seconds * 2), 3 * self._seconds + 1)
        )


def _passed(trial: Trial) -> bool:
    return trial.outcome is Outcome.PASS and not trial.untested


def _instead(side: str, trial: Trial) -> str:
    what = trial.untested or (signature_of(trial).title if trial.failed else trial.reason)
    return f"the {side} side {f'gives: {one_line(what, 300)}' if what else 'passes'}"


class FailureJudge(Judge):
    def __init__(self, sides: Sides, bug: SameBug, rate: float, healthy: float | None) -> None:
        """`healthy` is how long a pass took, if one was seen."""
        super().__init__(sides)
        self._bug, self._rate, self._luck = bug, rate, _EDIT_LUCK
        self._hangs = bug.target.kind == "hang"
        self._seconds = healthy if self._hangs else None
        self._latest: Signature | None = None
        self._learning = True
        self.only_whole_statements = GOOD not in sides.cells and bug.is_in_script
        self.final_seconds = self.case.timeout * self._hangs

    def _tries(self, luck: float) -> int:
        return 1 if self._rate >= 1 else math.ceil(math.log(luck) / math.log(1 - self._rate))

    def _fails(self, repro: Repro, times: int, luck: float, limits: Limits) -> bool:
        """So many times, and with no more passes between them than chance explains."""
        passes = 0
        while times and passes < self._tries(luck):
            trial = self.sides.run(repro, BAD, limits).trial
            found = (trial.signature, *trial.later_failures) if not trial.untested else ()
            same = next((s for s in found if s and self._bug.matches(s, self._learning)), None)
            if same:
                times, passes, self._latest = times - 1, 0, same
            elif _passed(trial):
                passes += 1
            else:
                return False
        return not times

    def _passes(self, repro: Repro, times: int, limits: Limits) -> bool:
        due = range(times if GOOD in self.sides.cells else 0)
        return all(_passed(self.sides.run(repro, GOOD, limits).trial) for _ in due)

    def _accept(self) -> bool:
        assert self._latest
        self._bug.target, self._learning = self._latest, False
        ended = [
            r.trial.seconds for _, r in self.sides.taken if r.trial.outcome is not Outcome.HANG
        ]
        self._seconds = max(ended, default=self._seconds)
        return True

    def learn(self, repro: Repro) -> str | None:
        whole = Limits(self.case.timeout, self.case.idle_timeout)
        if not self._passes(repro, 1, whole):
            return _instead(GOOD, self.sides.taken[-1][1].trial)
        if self._hangs:
            self._seconds = max(
                [r.trial.seconds for _, r in self.sides.taken] or [self._seconds or 0]
            )
        believed, self._rate = self._rate, min(self._rate, _UNCHECKED_RATE)
        # With no pass to go by, the hang's place shows how long it takes to get there.
        while not self._fails(repro, 1, _FINAL_LUCK, Limits(self._timeout())):
            trial = self.sides.taken[-1][1].trial
            if not trial.cut_short:
                return _instead(BAD, trial)
            self._seconds = trial.seconds
        self._accept()
        self._fails(repro, _STEADY_CONFIRMATIONS - 1, _FINAL_LUCK, Limits(self._timeout()))
        self._rate = min(believed, fmean(r.trial.failed for s, r in self.sides.taken if s == BAD))
        return None

    def look_closer(self) -> bool:
        self._luck = _FINAL_LUCK
        return self._rate < 1

    def holds(self, repro: Repro) -> bool:
        # One failure could be the luck of an edit that made it much rarer.
        limits, times = Limits(self._timeout()), 1 if self._rate >= 1 else 2
        return (
            self._fails(repro, times, self._luck, limits)
            and self._passes(repro, self._tries(_EDIT_LUCK), limits)
            and self._accept()
        )

    def confirm(self, repro: Repro) -> bool:
        self._learning = True  # it may be an earlier wording that is confirmed
        short, passes = (
            Limits(self._timeout()),
            max(_STEADY_CONFIRMATIONS, self._tries(_FINAL_LUCK)),
        )
        times = _STEADY_CONFIRMATIONS - self._hangs
        if not (
            self._fails(repro, times, _FINAL_LUCK, short) and self._passes(repro, passes, short)
        ):
            return False
        if not self._hangs:
            return True
        limit = max(short.timeout, min(self.case.timeout, self.sides.seconds_left - 2))
        if not self._fails(repro, 1, _FINAL_LUCK, Limits(limit, self.case.idle_timeout)):
            return False
        if self.sides.taken[-1][1].trial.cut_short:
            self.notes.append(
                f"The budget let the last trial hang for {limit:.0f} s, not the case's "
                f"{self.case.timeout:.0f} s."
            )
        return True


class GapJudge(Judge):
    """For a time, a memory peak or a printed number."""

    def __init__(self, sides: Sides, measure: Measure, gap: float) -> None:
        """`gap` is the bad side's value less the good side's, as the bisection measured it."""
        super().__init__(sides)
        self._measure, self._gap = measure, gap

    def _pair(self, repro: Repro, number: int) -> tuple[Observation, Observation] | None:
        seen = {}
        for side in (BAD, GOOD)[:: -1 if number % 2 else 1]:
            result = self.sides.run(repro, side, Limits(self._timeout(), measured=True))
            seen[side] = Observation(result.trial, result.log.__str__)
            if not _passed(result.trial) or self._measure.value(seen[side]) is None:
                return None
        return seen[GOOD], seen[BAD]

    def _share(self, pair: tuple[Observation, Observation]) -> float:
        """Of the gap. A value that turns into nan or inf has all of it, or none."""
        before, after = (self._measure.value(seen) or 0.0 for seen in pair)
        if not math.isfinite(self._gap):
            return float(repr(after - before) == repr(self._gap) and repr(before) != repr(after))
        return (after - before) / self._gap

    def learn(self, repro: Repro) -> str | None:
        pairs = []
        for number in range(6):
            if not (pair := self._pair(repro, number)):
                side, result = self.sides.taken[-1]
                return _instead(side, result.trial) + f" with no {self._measure.noun}" * _passed(
                    result.trial
                )
            pairs += [pair] * bool(number)  # the first warms the caches
        self._measure.learn(pairs)
        if not (share := median(map(self._share, pairs))) > 0.3:
            return f"the two sides' {self._measure.noun} no longer differs as it did"
        self._gap *= share
        self._seconds = 2 * max(seen.trial.seconds for pair in pairs for seen in pair)
        return None

    def _keeps(self, repro: Repro, least: float, lead: int) -> bool:
        exact, votes = isinstance(self._measure, Metric) and not self._measure.floor, 0
        for number in range(_MOST_PAIRS):
            if not (pair := self._pair(repro, number)):
                return False
            share = self._share(pair)
            # Far too small a gap is seldom noise.
            votes += 1 if share >= least else -1 if share > least / 3 else -2
            if exact or votes >= lead or votes <= min(-2, 1 - lead):
                break
        return votes >= (1 if exact else lead)

    def holds(self, repro: Repro) -> bool:
        return self._keeps(repro, _KEPT_GAP, 3)

    def confirm(self, repro: Repro) -> bool:
        return self._keeps(repro, _FINAL_GAP, 6)


class OutputJudge(Judge):
    """The first line that differed must still differ, in the same way."""

    def __init__(self, sides: Sides, tolerance: float) -> None:
        super().__init__(sides)
        self._tolerance = tolerance
        self._wanted: tuple[str, str] | None = None

    def _output(self, repro: Repro, side: str) -> Output | None:
        result: Result = self.sides.run(repro, side, Limits(self._timeout(), stdout_apart=True))
        if not _passed(result.trial) or not (environment := result.environment):
            return None
        versions = {**environment.packages, "python": environment.python}
        return Output(result.log.partition(STDERR_MARK)[0], versions)

    def _differences(self, repro: Repro, good_runs: int) -> list[tuple[str, str]]:
        bad, runs = self._output(repro, BAD), list[Output]()
        found: list[tuple[str, str]] = []
        while bad and len(runs) < good_runs and (found or not runs):
            if not (good := self._output(repro, GOOD)):
                return []
            runs.append(good)
            found = Reference(runs, self._tolerance).differences(bad)
            found = [pair for pair in found if not self._wanted or self._is_wanted(pair)]
        return found

    def _is_wanted(self, pair: tuple[str, str]) -> bool:
        """The rest of the line may hold a clock, or a label that an edit removed."""
        assert self._wanted
        before, after = (set(line.split()) for line in self._wanted)
        now = [set(line.split()) for line in pair]
        return bool(now[0] - now[1]) == bool(before - after) and all(
            not moved or moved & words
            for moved, words in (
                (before - after, now[0] - now[1]),
                (after - before, now[1] - now[0]),
            )
        )

    def learn(self, repro: Repro) -> str | None:
        found = self._differences(repro, 3)
        side, last = self.sides.taken[-1]
        if not found:
            return (
                "both sides print the same" if _passed(last.trial) else _instead(side, last.trial)
            )
        self._wanted = found[0]
        self._seconds = max(result.trial.seconds for _, result in self.sides.taken)
        return None

    def holds(self, repro: Repro) -> bool:
        return bool(self._differences(repro, 2))

    def confirm(self, repro: Repro) -> bool:
        return bool(self._differences(repro, 4))
