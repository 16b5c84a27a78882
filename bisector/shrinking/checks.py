"""Check that an edited case still shows what was bisected. Each symptom has its own check."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from statistics import fmean, median

from bisector.bisection.evidence import Observation
from bisector.bisection.loop import Search
from bisector.bisection.symptoms.measures import Measure, Pair
from bisector.bisection.symptoms.output import printed_output
from bisector.bisection.symptoms.texts import Difference, PrintedOutput, Reference
from bisector.outcomes import Outcome, Signature, Trial, signature_of, signatures_of
from bisector.shrinking.identity import SameBug
from bisector.shrinking.repro import Repro
from bisector.shrinking.sides import BAD, GOOD, Sides
from bisector.text import one_line
from bisector.trials.diagnosis.suites import has_passed
from bisector.trials.executor import Limits

# How often a flaky failure may go unseen: in an edit that gets a second look, and for good.
_EDIT_LUCK, _FINAL_LUCK = 0.15, 0.005
_UNCHECKED_RATE = 0.7  # the most believed until it is checked: a short search can be lucky
_STEADY_CONFIRMATIONS = 3
_KEPT_GAP, _FINAL_GAP = 0.75, 0.6
_MOST_PAIRS = 15


class EditCheck(ABC):
    only_whole_statements = False  # since an edit within one could make it fail by itself
    final_seconds = 0.0  # what `confirm` takes beyond some short trials

    def __init__(self, sides: Sides) -> None:
        self.sides = sides
        self.case = sides.cells[BAD].case
        self.notes: list[str] = []
        self._seconds: float | None = None  # of a trial that ends by itself

    @abstractmethod
    def learn(self, repro: Repro) -> Search[str | None]:
        """Run the case before any edit. If the failure does not show, say what happens instead."""

    @abstractmethod
    def holds(self, repro: Repro) -> Search[bool]:
        """Say whether an edited case still shows the symptom."""

    @abstractmethod
    def confirm(self, repro: Repro) -> Search[bool]:
        """Say whether the final case shows the symptom, using more trials than `holds`."""

    def accept(self) -> None:  # noqa: B027
        """Take the case that held last as the one that later edits are compared with."""

    def look_closer(self) -> bool:
        """Refuse fewer edits by bad luck from now on. Return False if luck plays no part."""
        return False

    def timeout(self) -> float:
        """Return the time limit for an edited case.

        An edit may well make a loop endless, and a smaller script should be no slower.
        """
        if self._seconds is None:
            return self.case.timeout
        return min(max(self.case.timeout, self._seconds * 2), 3 * self._seconds + 1)


def _passed(trial: Trial) -> bool:
    return trial.outcome is Outcome.PASS and not trial.untested


def _instead(side: str, trial: Trial) -> str:
    what = trial.untested or (signature_of(trial).title if trial.failed else trial.reason)
    return f"the {side} side {f'gives: {one_line(what, 300)}' if what else 'passes'}"


class FailureCheck(EditCheck):
    def __init__(self, sides: Sides, bug: SameBug, rate: float, healthy: float | None) -> None:
        """Set up the check. `healthy` is how long a pass took, if one was seen."""
        super().__init__(sides)
        self._bug, self._rate, self._luck = bug, rate, _EDIT_LUCK
        self._hangs = bug.target.kind == "hang"
        self._seconds = healthy if self._hangs else None
        self._latest: Signature | None = None
        self._learning = True
        self.only_whole_statements = GOOD not in sides.cells and bug.is_in_script
        self.final_seconds = self.case.timeout if self._hangs else 0.0

    def _tries(self, luck: float) -> int:
        return 1 if self._rate >= 1 else math.ceil(math.log(luck) / math.log(1 - self._rate))

    def _trial(self, repro: Repro, side: str, limits: Limits) -> Search[Trial]:
        result = yield from self.sides.trial(repro, side, replace(limits, all_tests=True))
        return result.trial

    def _is_good(self, trial: Trial) -> bool:
        """Say whether the trial passed, or else the failure's own test, whatever else is red."""
        target = self._latest or self._bug.target
        return has_passed(trial, target) if target.test else _passed(trial)

    def _fails(self, repro: Repro, times: int, luck: float, limits: Limits) -> Search[bool]:
        """Say whether it fails so many times, with no more passes between than chance explains."""
        passes = 0
        while times and passes < self._tries(luck):
            trial = yield from self._trial(repro, BAD, limits)
            found = () if trial.untested else signatures_of(trial)
            same = next((s for s in found if self._bug.matches(s, self._learning)), None)
            if same:
                times, passes, self._latest = times - 1, 0, same
            elif self._is_good(trial):
                passes += 1
            else:
                return False
        return not times

    def _passes(self, repro: Repro, times: int, limits: Limits) -> Search[bool]:
        if GOOD not in self.sides.cells:
            return True
        for _ in range(times):
            if not self._is_good((yield from self._trial(repro, GOOD, limits))):
                return False
        return True

    def accept(self) -> None:
        assert self._latest
        self._bug.target, self._learning = self._latest, False
        ended = [
            r.trial.seconds for _, r in self.sides.taken if r.trial.outcome is not Outcome.HANG
        ]
        self._seconds = max(ended, default=self._seconds)

    def learn(self, repro: Repro) -> Search[str | None]:
        whole = Limits(self.case.timeout, self.case.idle_timeout)
        if not (yield from self._passes(repro, 1, whole)):
            return _instead(GOOD, self.sides.taken[-1][1].trial)
        if self.sides.taken and self.sides.taken[-1][1].trial.attempts:
            yield from self._passes(repro, 1, whole)  # to see which of its files' names vary
        if self._hangs:
            passes = [result.trial.seconds for _, result in self.sides.taken]
            self._seconds = max(passes, default=self._seconds or 0)
        believed, self._rate = self._rate, min(self._rate, _UNCHECKED_RATE)
        # With no pass to go by, the hang's place shows how long it takes to get there.
        while not (yield from self._fails(repro, 1, _FINAL_LUCK, Limits(self.timeout()))):
            trial = self.sides.taken[-1][1].trial
            if not trial.cut_short:
                return _instead(BAD, trial)
            self._seconds = trial.seconds
        self.accept()
        yield from self._fails(
            repro, _STEADY_CONFIRMATIONS - 1, _FINAL_LUCK, Limits(self.timeout())
        )
        self._rate = min(believed, fmean(r.trial.failed for s, r in self.sides.taken if s == BAD))
        return None

    def look_closer(self) -> bool:
        self._luck = _FINAL_LUCK
        return self._rate < 1

    def holds(self, repro: Repro) -> Search[bool]:
        # One failure could be the luck of an edit that made it much rarer.
        limits, times = Limits(self.timeout()), 1 if self._rate >= 1 else 2
        if not (yield from self._fails(repro, times, self._luck, limits)):
            return False
        return (yield from self._passes(repro, self._tries(_EDIT_LUCK), limits))

    def confirm(self, repro: Repro) -> Search[bool]:
        self._learning = True  # it may be an earlier wording that is confirmed
        short = Limits(self.timeout())
        short_failures = _STEADY_CONFIRMATIONS - 1 if self._hangs else _STEADY_CONFIRMATIONS
        passes = max(_STEADY_CONFIRMATIONS, self._tries(_FINAL_LUCK))
        if not (yield from self._fails(repro, short_failures, _FINAL_LUCK, short)):
            return False
        if not (yield from self._passes(repro, passes, short)):
            return False
        if not self._hangs:
            return True
        limit = max(short.timeout, min(self.case.timeout, self.sides.loop.seconds_left - 2))
        if not (
            yield from self._fails(repro, 1, _FINAL_LUCK, Limits(limit, self.case.idle_timeout))
        ):
            return False
        if self.sides.taken[-1][1].trial.cut_short:
            self.notes.append(
                f"The budget let the last trial hang for {limit:.0f} s, not the case's "
                f"{self.case.timeout:.0f} s."
            )
        return True


class GapCheck(EditCheck):
    """A time, a memory peak or a printed number must still differ between the sides."""

    def __init__(self, sides: Sides, measure: Measure, gap: float) -> None:
        """Set up the check. `gap` is the bad side's value minus the good side's, as bisected."""
        super().__init__(sides)
        self._measure, self._gap = measure, gap

    def _pair(self, repro: Repro, number: int) -> Search[Pair | None]:
        seen = {}
        for side in (GOOD, BAD) if number % 2 else (BAD, GOOD):
            result = yield from self.sides.trial(
                repro, side, Limits(self.timeout(), measured=True, metric=self._measure.pattern)
            )
            seen[side] = Observation(result.trial, result.log.__str__)
            if not _passed(result.trial) or self._measure.value(seen[side]) is None:
                return None
        return seen[GOOD], seen[BAD]

    def _share(self, pair: Pair) -> float:
        """Return how much of the gap a pair shows. A value that turns into nan has all or none."""
        before, after = (self._measure.value(seen) or 0.0 for seen in pair)
        if not math.isfinite(self._gap):
            return float(repr(after - before) == repr(self._gap) and repr(before) != repr(after))
        return (after - before) / self._gap

    def learn(self, repro: Repro) -> Search[str | None]:
        pairs = []
        for number in range(6):
            if not (pair := (yield from self._pair(repro, number))):
                side, result = self.sides.taken[-1]
                lacking = f" with no {self._measure.noun}" if _passed(result.trial) else ""
                return _instead(side, result.trial) + lacking
            pairs.append(pair)
        del pairs[0]  # it warmed the caches
        self._measure.learn(pairs)
        if not (share := median(map(self._share, pairs))) > 0.3:
            return f"the two sides' {self._measure.noun} no longer differs as it did"
        self._gap *= share
        self._seconds = 2 * max(seen.trial.seconds for pair in pairs for seen in pair)
        return None

    def _keeps(self, repro: Repro, least: float, lead: int) -> Search[bool]:
        exact, votes = self._measure.may_be_exact and not self._measure.floor, 0
        for number in range(_MOST_PAIRS):
            if not (pair := (yield from self._pair(repro, number))):
                return False
            share = self._share(pair)
            if share >= least:
                votes += 1
            elif share > least / 3:
                votes -= 1
            else:
                votes -= 2  # far too small a gap is seldom noise
            if exact or votes >= lead or votes <= min(-2, 1 - lead):
                break
        return votes >= (1 if exact else lead)

    def holds(self, repro: Repro) -> Search[bool]:
        return self._keeps(repro, _KEPT_GAP, 3)

    def confirm(self, repro: Repro) -> Search[bool]:
        return self._keeps(repro, _FINAL_GAP, 6)


class OutputCheck(EditCheck):
    """The first line that differed must still differ, in the same way."""

    def __init__(self, sides: Sides, tolerance: float) -> None:
        super().__init__(sides)
        self._tolerance = tolerance
        self._wanted: Difference | None = None

    def _output(self, repro: Repro, side: str) -> Search[PrintedOutput | None]:
        result = yield from self.sides.trial(repro, side, Limits(self.timeout(), stdout_apart=True))
        if not _passed(result.trial) or not result.environment:
            return None
        return printed_output(result.log, result.environment)

    def _differences(self, repro: Repro, good_runs: int) -> Search[list[Difference]]:
        """Compare a bad run with good ones. One of those comes before it, so that clocks vary."""
        first = yield from self._output(repro, GOOD)
        bad = (yield from self._output(repro, BAD)) if first else None
        if not first or not bad:
            return []
        runs = [first]
        while True:
            reference = Reference(runs, self._tolerance)
            reference.learn_versions(bad)
            found = reference.differences(bad)
            found = [each for each in found if not self._wanted or self._is_wanted(each)]
            if not found or len(runs) >= good_runs:
                return found
            if not (good := (yield from self._output(repro, GOOD))):
                return []
            runs.append(good)

    def _is_wanted(self, lines: Difference) -> bool:
        """Return True if the two lines differ in some of the words that first differed.

        The rest of the line may hold a time, or a label that an edit removed.
        """
        assert self._wanted
        before, after = set(self._wanted.before.split()), set(self._wanted.after.split())
        now = set(lines.before.split()), set(lines.after.split())
        return bool(now[0] - now[1]) == bool(before - after) and all(
            not moved or moved & words
            for moved, words in (
                (before - after, now[0] - now[1]),
                (after - before, now[1] - now[0]),
            )
        )

    def learn(self, repro: Repro) -> Search[str | None]:
        found = yield from self._differences(repro, 3)
        side, last = self.sides.taken[-1]
        if not found:
            return (
                "both sides print the same" if _passed(last.trial) else _instead(side, last.trial)
            )
        self._wanted = found[0]
        self._seconds = max(result.trial.seconds for _, result in self.sides.taken)
        return None

    def holds(self, repro: Repro) -> Search[bool]:
        return bool((yield from self._differences(repro, 2)))

    def confirm(self, repro: Repro) -> Search[bool]:
        return bool((yield from self._differences(repro, 4)))
