"""These oracles read a number from each trial: its time, its memory, or one that it prints."""

import math
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median

from bisector.bisection.boundary import Boundary
from bisector.bisection.evidence import Observation, Record, Verdict
from bisector.bisection.search.paired import center, noise
from bisector.bisection.search.stalls import stalls_in
from bisector.bisection.symptoms.base import Oracle
from bisector.errors import UsageError
from bisector.findings import Step
from bisector.outcomes import Outcome, Trial, signature_of
from bisector.text import one_line, printable
from bisector.trials.executor import Limits

Pair = tuple[Observation, Observation]
# A slow trial is the very thing sought, so the limit is far beyond the slowest pass.
_PATIENCE = 20
_LEAST_WAIT = 0.1  # of the usual time; a wait that only some runs have counts from here
LEFT_OUT = re.compile(r"\n\[bisector: \d+ bytes of output left out\]\n")


class RelativeOracle(Oracle):
    """Compares each trial with another. A trial that fails is no evidence."""

    relative = True
    bad_title = ""

    def __init__(self, tolerance: float | None) -> None:
        self.tolerance = tolerance
        self._slowest = 0.0
        self._firsts: dict[str | None, Observation] = {}  # by environment

    def notice(self, seen: Observation) -> None:
        self._firsts.setdefault(seen.trial.environment, seen)
        if seen.trial.outcome is Outcome.PASS:
            self._slowest = max(self._slowest, seen.trial.seconds)

    def title(self, trial: Trial) -> str:
        return self.bad_title if trial.outcome is Outcome.PASS else signature_of(trial).title

    def timeout(self, record: Record) -> float:
        assert record.cell
        return max(record.cell.case.timeout, _PATIENCE * self._slowest)


class Measure(RelativeOracle):
    measures = True
    may_be_exact = False  # every run of one environment may give the very same value
    sign = 1  # of a change for the worse; 0 until the ends have shown it
    floor = 0.0  # two builds of the same code differ by about this much
    pattern: re.Pattern[str] | None = None  # finds the value in the case's output
    _is_stall: Callable[[float], bool] | None = None
    _usual = 0.0  # the value of a run that does not stall

    @abstractmethod
    def value(self, seen: Observation) -> float | None:
        """Return the value of a trial that passed."""

    def hunt_stalls(self, is_stall: Callable[[float], bool], usual: float) -> None:
        """Judge each trial by itself from now on, since only some runs show the change."""
        self._is_stall, self.measures = is_stall, False
        self._usual = usual

    def conclude(self, boundary: Boundary) -> Boundary:
        """Describe the stalls. Only a search by their rate ends here."""
        readings = boundary.readings.values()
        values = [self.value(s) for r in readings for s, verdict in r.judged if verdict.is_bad]
        stalled = sorted(value for value in values if value is not None)
        if not stalled:
            return boundary
        stall = stalled[len(stalled) // 2]
        if boundary.good and boundary.bad:
            step = Step(boundary.good.label, boundary.bad.label, stored(self._usual), stored(stall))
            boundary = replace(boundary, steps=(step,))
        note = (
            f"Only some runs show the change: their {self.noun} is about {stall:.4g}{self.unit} "
            f"instead of {self._usual:.4g}{self.unit}. Each such run counted as a failure."
        )
        return boundary.noting(note, *filter(None, [self.explain()]))

    def judge(self, seen: Observation) -> Verdict:
        value = self.value(seen) if seen.trial.outcome is Outcome.PASS else None
        if value is None:
            return Verdict.SKIP
        if not self._is_stall or not self._is_stall(value):
            return Verdict.GOOD
        # An environment's first trial may only have been filling its caches.
        is_first = self._firsts.get(seen.trial.environment) is seen
        return Verdict.UNDECIDED if is_first else Verdict.BAD

    def contrast(self, trial: Trial) -> str:
        return f"it gives no {self.noun}" if trial.outcome is Outcome.PASS else self.title(trial)

    def limits(self, record: Record, full: bool) -> Limits:
        return Limits(self.timeout(record), measured=True, metric=self.pattern)

    def learn(self, ends: Sequence[Pair]) -> None:
        """Choose how to measure, from the pairs of the first search's ends."""

    def explain(self) -> str | None:
        """Say what the user should know of how it was measured."""
        return None

    def lacking(self, seen: Observation) -> UsageError | None:
        """Say why a pass has no value, if the user can mend that."""
        return None


class Time(Measure):
    overlaps = False
    unit = "s"
    floor = 0.03

    def __init__(self, tolerance: float | None) -> None:
        super().__init__(tolerance)
        self._why_wall = ""

    @property
    def noun(self) -> str:  # type: ignore[override]
        return "wall time" if self._why_wall else "CPU time"

    @property
    def bad_title(self) -> str:  # type: ignore[override]
        return f"slower, in {self.noun}"

    def value(self, seen: Observation) -> float | None:
        return _wall(seen.trial) if self._why_wall else seen.trial.cpu_seconds

    def learn(self, ends: Sequence[Pair]) -> None:
        pairs = [(a.trial, b.trial) for a, b in ends]
        trials = [trial for pair in pairs for trial in pair]
        wall = median(map(_wall, trials))
        # Below zero, threads or processes worked side by side.
        waits = [(_wall(b) - _cpu(b)) - (_wall(a) - _cpu(a)) for a, b in pairs]
        slower = center([_wall(b) - _wall(a) for a, b in pairs])
        least = max(
            3 * noise([waits]) / math.sqrt(len(waits)), self.floor * wall, 0.4 * abs(slower)
        )
        if any(trial.gpu for trial in trials):
            self._why_wall = "the case has a GPU"
        elif median(_cpu(trial) / _wall(trial) for trial in trials) < 0.5:
            self._why_wall = "the case mostly waits"
        elif len(pairs) > 2 and abs(center(waits)) > least:
            self._why_wall = "CPU time does not explain the change"
        elif stalls_in(waits, _LEAST_WAIT * wall, 1).lead and not self._needs_more_cpu(pairs):
            self._why_wall = "some runs wait far longer than the rest"
        else:
            self._why_wall = ""

    def _needs_more_cpu(self, pairs: Sequence[tuple[Trial, Trial]]) -> bool:
        rises = [(_cpu(b) - _cpu(a)) / max(_cpu(a), 1e-6) for a, b in pairs]
        return center(rises) > self.floor + noise([rises]) / math.sqrt(len(rises))

    def explain(self) -> str:
        if not self._why_wall:
            return (
                "CPU time was compared, since the ends differ in no waiting and no parallel work."
            )
        return f"Wall time was compared, less any spent waiting for a core, since {self._why_wall}."


def stored(value: float) -> float | str:
    """Return nan and inf as text, since JSON has no such numbers."""
    return value if math.isfinite(value) else str(value)


def _cpu(trial: Trial) -> float:
    return trial.cpu_seconds or 0.0


def _wall(trial: Trial) -> float:
    return max(trial.seconds - trial.starved_seconds, trial.seconds / 20, 1e-6)


class Memory(Measure):
    overlaps = False
    noun = "peak memory"
    unit = "B"
    bad_title = "more memory at the peak"
    floor = 0.03

    def value(self, seen: Observation) -> float | None:
        return seen.trial.peak_memory


class Metric(Measure):
    overlaps = False  # it may well be a speed
    noun = "metric"
    may_be_exact = True
    sign = 0
    pattern: re.Pattern[str]

    def __init__(self, pattern: re.Pattern[str], tolerance: float | None) -> None:
        super().__init__(tolerance)
        self.pattern = pattern
        self._values: dict[Observation, float | None] = {}

    @property
    def bad_title(self) -> str:  # type: ignore[override]
        verb = {0: "changes", 1: "rises", -1: "falls"}[self.sign]
        return f"'{one_line(self.pattern.pattern, 60)}' {verb}"

    def _captured(self, seen: Observation) -> list[str]:
        matches = self.pattern.finditer(printable(LEFT_OUT.sub("\n", seen.read_log())))
        return [next(filter(None, found.groups()), "") for found in matches]

    def value(self, seen: Observation) -> float | None:
        if seen not in self._values:
            numbers = map(_number, reversed(self._captured(seen)))
            self._values[seen] = next((n for n in numbers if n is not None), None)
        return self._values[seen]

    def learn(self, ends: Sequence[Pair]) -> None:
        exact = all(len({repr(self.value(pair[side])) for pair in ends}) == 1 for side in (0, 1))
        self.floor = 0.0 if exact else 0.01

    def lacking(self, seen: Observation) -> UsageError:
        captured, last = self._captured(seen), seen.read_log().strip().rpartition("\n")[2]
        cause = (
            f"captures '{one_line(captured[-1], 60)}', which is no number"
            if captured
            else f"matches nothing in the case's output, which ends with '{one_line(last, 100)}'"
        )
        return UsageError(f"--metric '{self.pattern.pattern}' {cause}. Correct the expression.")


def _number(text: str) -> float | None:
    """Read a number. A full stop or comma may follow it, and commas may group its thousands."""
    text = text.strip().rstrip(".,;%)]")
    text = text.replace(",", "") if re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text) else text
    try:
        return float(text)
    except ValueError:
        return None
