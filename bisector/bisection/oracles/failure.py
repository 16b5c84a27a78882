"""Outcomes are facts. Good, bad and skip are a reading of them, for one failure. No I/O."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from bisector.bisection.search.step import Tally
from bisector.model import Case, Outcome, Signature, Trial
from bisector.trials.executor import Cut


@dataclass(frozen=True)
class Seen:
    trial: Trial
    asked_for: bool = False  # it fits --symptom and --match


@dataclass(frozen=True)
class Wanted:
    """The failure that the user described, if they did."""

    symptom: str | None = None
    pattern: re.Pattern[str] | None = None

    def __bool__(self) -> bool:
        return bool(self.symptom or self.pattern)

    def fits(self, trial: Trial, log: str) -> bool:
        if not self or not trial.signature or self.symptom not in (None, trial.outcome.value):
            return False
        texts = trial.signature.title, log, trial.stack or ""
        return not self.pattern or any(map(self.pattern.search, texts))


@dataclass(frozen=True)
class Pace:
    """The slowest pass so far, which says when a trial is probably hung."""

    seconds: float
    silence: float

    @staticmethod
    def of(trials: Iterable[Trial]) -> "Pace | None":
        passes = [trial for trial in trials if trial.outcome is Outcome.PASS]
        if not passes:
            return None
        return Pace(max(t.seconds for t in passes), max(t.longest_silence for t in passes))

    def cut(self, case: Case) -> Cut | None:
        # A first import can take three times as long as the next.
        timeout = min(case.timeout, 3 * self.seconds + 1)
        idle = min(case.idle_timeout or case.timeout, 3 * self.silence + 1)
        if idle >= timeout:
            return Cut(timeout, case.idle_timeout) if timeout < case.timeout else None
        return Cut(timeout, idle)

    def outlasted_by(self, trial: Trial) -> bool:
        # Looser than `cut`, so that a pass a little slower than the last retracts nothing.
        return (
            trial.seconds >= 2 * self.seconds + 0.5
            or trial.longest_silence >= 2 * self.silence + 0.5
        )


@dataclass
class Reading:
    """One candidate's trials, sorted by what they say about the failure being hunted."""

    passes: int = 0
    failures: list[Trial] = field(default_factory=list)
    others: list[Trial] = field(default_factory=list)  # another failure may hide ours
    needs_full: bool = False  # a trial was cut somewhere that says nothing

    @property
    def confirmed(self) -> bool:
        return any(not trial.cut_short for trial in self.failures)

    @property
    def runs(self) -> int:
        return self.passes + len(self.failures)

    def tally(self, patience: int, unrunnable: bool) -> Tally:
        hopeless = len(self.others) >= patience + 4 * self.runs
        return Tally(self.passes, len(self.failures), unrunnable or hopeless)


def stands(trial: Trial, pace: Pace | None) -> bool:
    """A trial that was cut short counts only while no pass has come near its time."""
    return trial.outcome.failed and (not trial.cut_short or bool(pace and pace.outlasted_by(trial)))


def read(seen: Sequence[Seen], target: Signature | Wanted | None, pace: Pace | None) -> Reading:
    reading = Reading()
    for each in seen:
        trial = each.trial
        if trial.outcome is Outcome.PASS:
            reading.passes += 1
        elif stands(trial, pace) and trial.signature:
            ours = (
                each.asked_for
                if isinstance(target, Wanted)
                else target and target.matches(trial.signature)
            )
            if ours:
                reading.failures.append(trial)
            elif trial.cut_short:
                reading.needs_full = True
            else:
                reading.others.append(trial)
    return reading


def group(trials: Iterable[Trial]) -> dict[Signature, list[Trial]]:
    """Failed trials by bug, commonest first."""
    groups: dict[Signature, list[Trial]] = {}
    for trial in trials:
        if signature := trial.signature:
            known = next((known for known in groups if known.matches(signature)), signature)
            groups.setdefault(known, []).append(trial)
    return dict(sorted(groups.items(), key=lambda item: -len(item[1])))


def learn(
    at_bad_end: Sequence[Seen], pace: Pace | None, before: Signature | None
) -> Signature | None:
    """The commonest failure at the bad end. It takes a clear lead to change our mind."""
    failed = [each.trial for each in at_bad_end if stands(each.trial, pace)]
    # What a trial does in the end outweighs where it was when it was cut short.
    groups = group([trial for trial in failed if not trial.cut_short] or failed)
    if not groups:
        return None
    leader = next(iter(groups))
    held = sum(len(trials) for known, trials in groups.items() if before and before.matches(known))
    return before if held and len(groups[leader]) <= held + 1 else leader
