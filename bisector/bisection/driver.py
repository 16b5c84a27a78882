"""Running one search over candidates: the trials it asks for, and what they are taken to mean."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisector.bisection.candidates import Candidate
from bisector.bisection.oracles.failure import Reading, Wanted, learn, read, stands
from bisector.bisection.sampler import Record, Sampler
from bisector.bisection.search.step import Estimate, Status, Step, Tally, next_step
from bisector.model import Evidence, Outcome, Signature, Stage, Trial
from bisector.trials.executor import Cut

# How long to go on passing before a failure is called absent, and the bounds on those trials.
_REPRODUCING_SECONDS = 90
_FEWEST_PASSES, _MOST_PASSES, _CONTROL_PASSES = 10, 60, 3


@dataclass(frozen=True)
class Searched:
    """A finished search. Its candidates run from the good end to the bad one."""

    candidates: Sequence[Candidate]
    readings: dict[int, Reading]
    answer: Estimate

    @property
    def status(self) -> Status:
        return self.answer.status

    @property
    def located(self) -> bool:
        return self.status in (Status.FOUND, Status.RANGE)

    @property
    def suspects(self) -> list[Candidate]:
        first = self.answer.first_bad
        return [self.candidates[i] for i in (self.answer.suspects if first is None else [first])]

    @property
    def last_good(self) -> Candidate | None:
        return None if self.answer.last_good is None else self.candidates[self.answer.last_good]

    @property
    def example(self) -> Trial | None:
        """A failing trial: one that ran its full time, as near the boundary as there is."""
        start = (self.answer.last_good or -1) + 1
        failed = [
            t
            for i in sorted(self.readings, key=lambda i: (i < start, i))
            for t in self.readings[i].failures
        ]
        return min(failed, key=lambda trial: trial.cut_short, default=None)


class Driver:
    """Hunts one failure through every search of a bisection."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.target: Signature | Wanted | None = sampler.rules.wanted or None
        self.settled = bool(self.target)  # the target no longer follows the bad end
        self.failure_rate: float | None = None
        self.stages: list[Stage] = []
        self._searches = 1

    def expect(self, searches: int) -> None:
        """The answer may rest on this many searches, so each gets a share of the doubt allowed."""
        self._searches = max(self._searches, searches)

    @property
    def _confidence(self) -> float:
        return 1 - (1 - self.sampler.rules.confidence) / self._searches

    def read(self, candidate: Candidate) -> Reading:
        return read(self.sampler.record(candidate).seen, self.target, self.sampler.pace)

    def try_once(self, *candidates: Candidate) -> None:
        """Make sure that each has had a trial, or cannot have one."""
        list(self.sampler.recall(candidates))
        for candidate in candidates:
            record = self.sampler.record(candidate)
            if not record.obstacle and not any(trial.outcome.ran for trial in record.trials):
                self.sampler.take([(candidate, self.cut(candidate))])

    def passed(self, candidate: Candidate) -> bool:
        return self.read(candidate).passes > 0

    def failed(self, candidate: Candidate) -> bool:
        """In any way."""
        pace = self.sampler.pace
        return any(stands(trial, pace) for trial in self.sampler.record(candidate).trials)

    def cut(self, candidate: Candidate) -> Cut | None:
        target, pace = self.target, self.sampler.pace
        hunts_hang = (
            target.symptom != "crash"
            if isinstance(target, Wanted)
            else not target or target.kind == "hang"
        )
        if not pace or not hunts_hang or (target and self.read(candidate).needs_full):
            return None
        return pace.cut(self.sampler.case)

    def search(
        self, title: str, candidates: Sequence[Candidate], backwards: bool = False
    ) -> Searched:
        """`backwards`: the candidates run from new to old, which only the drawing needs."""
        sampler = self.sampler
        built = set(sampler.recall(candidates))
        while True:
            readings, tallies = self._evidence(candidates)
            step = self._step(candidates, tallies, built)
            probe, full = step.probe, False
            last = len(candidates) - 1
            if not self.settled and 0 in readings and readings[0].others and last not in readings:
                probe = last  # only the bad end can say whether that is the failure we hunt
            if probe is None:
                probe, full = self._doubt(candidates, readings, step.answer), True
            stage = _stage(title, candidates, readings, step.answer, backwards)
            if probe is None or not sampler.trials_left:
                break
            sampler.listener.search(stage, _guess(candidates, step.answer))
            cut = None if full else self.cut(candidates[probe])
            if not sampler.prepare(sampler.record(candidates[probe])):
                self._look_ahead(candidates, tallies, built, probe, cut)
                repeats = 1 if full else self._batch(readings.get(probe, Reading()))
                sampler.take([(candidates[probe], cut)] * repeats)
        answer = step.answer
        if probe is not None:
            answer = _out_of_trials(answer, readings, len(candidates), sampler.rules.confidence)
        self.stages.append(replace(stage, confidence=answer.confidence))
        if answer.status in (Status.FOUND, Status.RANGE):
            self.settled, self.failure_rate = True, answer.failure_rate
        return Searched(candidates, readings, answer)

    def _evidence(
        self, candidates: Sequence[Candidate]
    ) -> tuple[dict[int, Reading], dict[int, Tally]]:
        pace = self.sampler.pace
        records: dict[int, Record] = {}
        for index, candidate in enumerate(candidates):
            record = candidate.record
            if record and (record.seen or record.obstacle):
                records[index] = record
        if not self.settled:
            ran = [i for i, record in records.items() if any(t.outcome.ran for t in record.trials)]
            blocked = all(i in records for i in range(max(ran, default=0), len(candidates)))
            top = max(ran, default=0)
            # Until the bad end has had its say, a failure at the good end is not the one we hunt.
            learning = top > 0 and (blocked or top > min(ran) or len(candidates) - 1 in records)
            before = self.target if isinstance(self.target, Signature) else None
            self.target = learn(records[top].seen, pace, before) if learning else None
        readings = {i: read(record.seen, self.target, pace) for i, record in records.items()}
        # Where another failure comes and goes, a candidate that met it is worth more tries.
        patience = 5 if any(r.others and r.runs for r in readings.values()) else 1
        tallies = {i: r.tally(patience, bool(records[i].obstacle)) for i, r in readings.items()}
        return readings, tallies

    def _step(
        self, candidates: Sequence[Candidate], tallies: dict[int, Tally], built: set[int]
    ) -> Step:
        confidence = self._confidence
        rarest = 1 - (1 - confidence) ** (1 / (self._passes_needed(candidates) - 0.01))
        return next_step(
            len(candidates),
            tallies,
            confidence=confidence,
            max_trials=10**9,
            rarest=rarest,
            built=built,
        )

    def _passes_needed(self, candidates: Sequence[Candidate]) -> int:
        """Before a failure is called absent. Cheap trials rule out a rarer one."""
        sampler, pace = self.sampler, self.sampler.pace
        if self.failure_rate:
            rate = min(self.failure_rate / 2, 0.5)
            return math.ceil(math.log(1 - sampler.rules.confidence) / math.log(1 - rate))
        cell = sampler.record(candidates[-1]).cell
        if cell and cell.control:
            return max(_CONTROL_PASSES, sampler.case.repeat)
        affordable = _REPRODUCING_SECONDS / max(pace.seconds if pace else 0, 0.001)
        return max(_FEWEST_PASSES, sampler.case.repeat, int(min(_MOST_PASSES, affordable)))

    def _doubt(
        self, candidates: Sequence[Candidate], readings: dict[int, Reading], answer: Estimate
    ) -> int | None:
        """A candidate that needs a full trial before the answer may be given."""

        def runnable(index: int) -> bool:
            return not self.sampler.record(candidates[index]).obstacle

        failing = sorted(index for index, reading in readings.items() if reading.failures)
        if answer.status in (Status.FOUND, Status.RANGE, Status.ALWAYS_BAD) and failing:
            edge = answer.suspects[-1] if answer.suspects else answer.first_bad or failing[0]
            reading = readings[edge]
            if not reading.confirmed and runnable(edge) and len(reading.others) < 5:
                return edge
        # One unrelated crash may have been chance, and would cost the exact answer.
        blocking = answer.suspects if answer.status is Status.RANGE else ()
        if answer.status is Status.INCONCLUSIVE and not answer.suspects:
            blocking = (0, len(candidates) - 1)
        for index in blocking:
            reading = readings.get(index, Reading())
            crashes = [trial for trial in reading.others if trial.outcome is Outcome.CRASH]
            if not reading.runs and crashes and len(reading.others) < 3 and runnable(index):
                return index
        return None

    def _batch(self, reading: Reading) -> int:
        """Once a candidate is being repeated, it will be repeated again: use the idle cores."""
        repeats = reading.runs if self.sampler.pace else reading.runs * 3
        return max(1, min(self.sampler.executor.width, repeats // 2))

    def _look_ahead(
        self,
        candidates: Sequence[Candidate],
        tallies: dict[int, Tally],
        built: set[int],
        probe: int,
        cut: Cut | None,
    ) -> None:
        """Build both likely next candidates while a trial runs, if it runs long enough to pay."""
        sampler, pace = self.sampler, self.sampler.pace
        if not pace or not sampler.executor.looks_ahead or sampler.executor.width < 2:
            return
        hanging = isinstance(self.target, Signature) and self.target.kind == "hang"
        expected = (cut.timeout if cut else sampler.case.timeout) if hanging else pace.seconds
        if expected < max(0.5, sampler.build_seconds / 2):
            return
        now = tallies.get(probe, Tally())
        for imagined in (
            replace(now, passes=now.passes + 1),
            replace(now, failures=now.failures + 1),
        ):
            following = self._step(candidates, {**tallies, probe: imagined}, built).probe
            if following is not None and following not in {probe, *built, *tallies}:
                built.add(following)
                sampler.prepare_ahead(candidates[following])


def _out_of_trials(
    guess: Estimate, readings: dict[int, Reading], size: int, confidence: float
) -> Estimate:
    passes = readings[size - 1].passes if size - 1 in readings else 0
    if passes and not any(reading.failures for reading in readings.values()):
        rate = 1 - (1 - confidence) ** (1 / passes)
        return Estimate(Status.NOT_REPRODUCED, confidence=confidence, ruled_out_rate=rate)
    suspects = guess.suspects if guess.first_bad is None else (guess.first_bad,)
    return replace(guess, status=Status.INCONCLUSIVE, first_bad=None, suspects=suspects)


def evidence(candidate: Candidate, reading: Reading | None) -> Evidence:
    reading = reading or Reading()
    titles = [trial.signature.title for trial in reading.others if trial.signature]
    other = next(iter(titles), candidate.record.obstacle if candidate.record else None)
    counts = reading.passes, len(reading.failures)
    return Evidence(candidate.label, candidate.date, candidate.yanked, *counts, other)


def _stage(
    title: str,
    candidates: Sequence[Candidate],
    readings: dict[int, Reading],
    answer: Estimate,
    backwards: bool,
) -> Stage:
    seen = [evidence(candidate, readings.get(index)) for index, candidate in enumerate(candidates)]
    return Stage(title, tuple(seen[::-1] if backwards else seen), answer.confidence)


def _guess(candidates: Sequence[Candidate], answer: Estimate) -> str:
    suspects = answer.suspects if answer.first_bad is None else (answer.first_bad,)
    if not suspects:
        return "checking the ends"
    first, last = candidates[suspects[0]].label[:24], candidates[suspects[-1]].label[:24]
    return f"suspect {first}" if first == last else f"{len(suspects):,} suspects, {first} to {last}"
