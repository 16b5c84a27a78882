"""Running one search over candidates: it takes the trials that the search asks for."""

import math
from collections.abc import Sequence
from dataclasses import replace

from bisector.bisection.boundary import Boundary, interpret
from bisector.bisection.candidates import Candidate
from bisector.bisection.evidence import Reading, Record
from bisector.bisection.sampler import Sampler
from bisector.bisection.search.step import Estimate, Status, Step, Tally, next_step
from bisector.model import Evidence, Outcome, Stage

# How long to go on passing before a failure is called absent, and the bounds on those trials.
_REPRODUCING_SECONDS = 90
_FEWEST_PASSES, _MOST_PASSES, _CONTROL_PASSES = 10, 60, 3


class Driver:
    """Runs every search of a bisection, with one oracle."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.oracle = sampler.oracle
        self.failure_rate: float | None = None
        self.stages: list[Stage] = []
        self._searches = 1

    def expect(self, searches: int) -> None:
        """The answer may rest on this many searches, so each gets a share of the doubt allowed."""
        self._searches = max(self._searches, searches)

    def read(self, candidate: Candidate) -> Reading:
        return self.oracle.read(self.sampler.record(candidate))

    def passed(self, candidate: Candidate) -> bool:
        return self.read(candidate).passes > 0

    def looks_bad(self, candidate: Candidate) -> bool:
        return self.oracle.looks_bad(self.sampler.record(candidate))

    def try_once(self, *candidates: Candidate) -> None:
        """Make sure that each has had a trial, or cannot have one."""
        list(self.sampler.recall(candidates))
        for candidate in candidates:
            record = self.sampler.record(candidate)
            if not record.obstacle and not record.trials:
                self.sampler.take([candidate])

    def either_way(self, title: str, candidates: Sequence[Candidate]) -> Boundary:
        """Nobody said which end is good, so the ends do."""
        oldest, newest = candidates[0], candidates[-1]
        self.try_once(oldest, newest)

        def looks_fixed() -> bool:
            return self.looks_bad(oldest) and self.passed(newest) and not self.looks_bad(newest)

        if not looks_fixed():
            boundary = self.search(title, candidates)
            if boundary.status is not Status.NOT_REPRODUCED or not looks_fixed():
                return boundary
        return self.search(title, candidates, fix=True)

    def search(self, title: str, candidates: Sequence[Candidate], fix: bool = False) -> Boundary:
        """Candidates are oldest first. With `fix`, the newest is the good end."""
        sampler, path = self.sampler, candidates[::-1] if fix else candidates
        built = set(sampler.recall(path))
        while True:
            records = self._records(path)
            asked = self.oracle.study(records, len(path) - 1)
            readings = {index: self.oracle.read(record) for index, record in records.items()}
            tallies = _tallies(readings)
            step = self._step(path, tallies, built)
            probe, full, estimate = step.probe if asked is None else asked, False, step.answer
            if probe is None:
                probe, full = _doubt(len(path), readings, estimate), True
            if probe is None or not sampler.trials_left:
                break
            sampler.listener.search(self.stage(title, candidates, estimate), _guess(path, estimate))
            if not sampler.prepare(sampler.record(path[probe])):
                self._look_ahead(path, tallies, built, probe)
                repeats = 1 if full or probe not in readings else self._batch(readings[probe])
                sampler.take([path[probe]] * repeats, full)
        if probe is not None:
            estimate = _out_of_trials(estimate, readings, len(path), sampler.rules.confidence)
        self.stages.append(self.stage(title, candidates, estimate))
        boundary = interpret(path, readings, estimate, fix)
        if boundary.located:
            self.oracle.settle()
            self.failure_rate = estimate.failure_rate
        return boundary

    def stage(
        self, title: str, candidates: Sequence[Candidate], estimate: Estimate | None = None
    ) -> Stage:
        seen = [Evidence(c.label, c.date, c.yanked) for c in candidates]
        for index, record in self._records(candidates).items():
            reading = self.oracle.read(record)
            seen[index] = replace(
                seen[index],
                passes=reading.passes,
                failures=len(reading.failures),
                other=reading.other or record.obstacle,
            )
        return Stage(title, tuple(seen), estimate.confidence if estimate else None)

    def _records(self, candidates: Sequence[Candidate]) -> dict[int, Record]:
        """Of those that were tried."""
        known = enumerate(map(self.sampler.known.get, candidates))
        return {i: record for i, record in known if record and (record.seen or record.obstacle)}

    def _step(self, path: Sequence[Candidate], tallies: dict[int, Tally], built: set[int]) -> Step:
        doubt = (1 - self.sampler.rules.confidence) / self._searches
        rarest = 1 - doubt ** (1 / (self._passes_needed(path[-1]) - 0.01))
        return next_step(len(path), tallies, confidence=1 - doubt, rarest=rarest, built=built)

    def _passes_needed(self, bad_end: Candidate) -> int:
        """Before a failure is called absent. Cheap trials rule out a rarer one."""
        sampler = self.sampler
        if self.failure_rate:
            rate = min(self.failure_rate / 2, 0.5)
            return math.ceil(math.log(1 - sampler.rules.confidence) / math.log(1 - rate))
        cell = sampler.record(bad_end).cell
        if cell and cell.control:
            return max(_CONTROL_PASSES, sampler.case.repeat)
        affordable = _REPRODUCING_SECONDS / max(sampler.good_seconds or 0, 0.001)
        return max(_FEWEST_PASSES, sampler.case.repeat, int(min(_MOST_PASSES, affordable)))

    def _batch(self, reading: Reading) -> int:
        """Once a candidate is being repeated, it will be repeated again: use the idle cores."""
        repeats = reading.runs * 3 if self.sampler.good_seconds is None else reading.runs
        return max(1, min(self.sampler.width, repeats // 2))

    def _look_ahead(
        self, path: Sequence[Candidate], tallies: dict[int, Tally], built: set[int], probe: int
    ) -> None:
        """Build both likely next candidates while a trial runs, if it runs long enough to pay."""
        sampler = self.sampler
        if sampler.good_seconds is None or not sampler.executor.looks_ahead or sampler.width < 2:
            return
        expected = self.oracle.bad_seconds(sampler.case) or sampler.good_seconds
        if expected < max(0.5, sampler.build_seconds / 2):
            return
        now = tallies.get(probe, Tally())
        for imagined in (
            replace(now, passes=now.passes + 1),
            replace(now, failures=now.failures + 1),
        ):
            following = self._step(path, {**tallies, probe: imagined}, built).probe
            if following is not None and following not in {probe, *built, *tallies}:
                built.add(following)
                sampler.prepare_ahead(path[following])


def _tallies(readings: dict[int, Reading]) -> dict[int, Tally]:
    # Where another failure comes and goes, a candidate that met it is worth more tries.
    patience = 5 if any(r.others and r.runs for r in readings.values()) else 1
    hopeless = {i for i, r in readings.items() if len(r.others) >= patience + 4 * r.runs}
    return {
        i: Tally(r.passes, len(r.failures), bool(r.record.obstacle) or i in hopeless)
        for i, r in readings.items()
    }


def _doubt(size: int, readings: dict[int, Reading], estimate: Estimate) -> int | None:
    """A candidate that needs a full trial before the answer may be given."""
    failing = sorted(index for index, reading in readings.items() if reading.failures)
    if estimate.status in (Status.FOUND, Status.RANGE, Status.ALWAYS_BAD) and failing:
        edge = (estimate.every_suspect or failing[:1])[-1]
        reading = readings[edge]
        if not reading.confirmed and not reading.record.obstacle and len(reading.others) < 5:
            return edge
    # One unrelated crash may have been chance, and would cost the exact answer.
    blocking = estimate.suspects if estimate.status is Status.RANGE else ()
    if estimate.status is Status.INCONCLUSIVE and not estimate.suspects:
        blocking = (0, size - 1)
    for index in filter(readings.__contains__, blocking):
        reading = readings[index]
        crashed = any(trial.outcome is Outcome.CRASH for trial in reading.others)
        if crashed and not reading.runs and len(reading.others) < 3 and not reading.record.obstacle:
            return index
    return None


def _out_of_trials(
    guess: Estimate, readings: dict[int, Reading], size: int, confidence: float
) -> Estimate:
    passes = readings[size - 1].passes if size - 1 in readings else 0
    if passes and not any(reading.failures for reading in readings.values()):
        rate = 1 - (1 - confidence) ** (1 / passes)
        return Estimate(Status.NOT_REPRODUCED, confidence=confidence, ruled_out_rate=rate)
    return replace(guess, status=Status.INCONCLUSIVE, first_bad=None, suspects=guess.every_suspect)


def _guess(path: Sequence[Candidate], estimate: Estimate) -> str:
    if not (suspects := estimate.every_suspect):
        return "checking the ends"
    first, last = path[suspects[0]].label[:24], path[suspects[-1]].label[:24]
    return f"suspect {first}" if first == last else f"{len(suspects):,} suspects, {first} to {last}"
