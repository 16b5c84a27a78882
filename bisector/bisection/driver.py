"""Running one search over candidates: the trials that it asks for, then those that prove it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from bisector.bisection.boundary import Boundary, interpret
from bisector.bisection.candidates import Candidate
from bisector.bisection.clues import Clues
from bisector.bisection.contradictions import (
    Contradiction,
    check_machine,
    find_contradiction,
)
from bisector.bisection.evidence import Reading, Record, Verdict
from bisector.bisection.outlook import as_it_stands, guess, seconds_left
from bisector.bisection.proof import Due, closing_trial, is_spent, repeat_in_turn
from bisector.bisection.sampler import Sampler
from bisector.bisection.search.step import Estimate, Status
from bisector.bisection.steering import Steering
from bisector.errors import UsageError
from bisector.findings import Evidence, Stage
from bisector.model import Trial

# How long to go on passing before a failure is called absent, and the bounds on those trials.
_REPRODUCING_SECONDS = 90
_FEWEST_PASSES, _MOST_PASSES, _CONTROL_PASSES = 10, 60, 3
# If this many candidates ran and none tested anything, the rest will not either.
_MOST_UNTESTED = 12


_EMPTIED = (
    "Everything failed with the downloads and kernels that trials share, which one release can "
    "spoil for the rest. Those failures were dropped, and each environment got empty caches of its "
    "own. `bisector cache prune` removes the shared ones."
)
_MACHINE_CHANGED = (
    "{} passed earlier, and now fails every time. So the machine changed, or something else that "
    "the case uses: a service, a file, the disk. Mend that, and search again."
)


class Driver:
    """Runs every search of a bisection, with one oracle."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.oracle = sampler.oracle
        self.stages: list[Stage] = []
        self.retractions: list[str] = []  # why evidence was dropped
        self._unfinished: tuple[Stage, Callable[[], Boundary]] | None = None
        self.restart()

    def restart(self, *kept: Boundary) -> None:
        """The searches from here on make an answer with these, and with no other so far."""
        self._failure_rate = next((boundary.estimate.failure_rate for boundary in kept), None)
        spent = sum(1 - boundary.confidence for boundary in kept if boundary.confidence)
        self._doubt_left = 1 - self.sampler.rules.confidence - spent
        self._shares = 2.0 if kept else 1.01  # a little is kept for a stage that nobody expected

    def expect(self, searches: int) -> None:
        """The answer may rest on this many more, so each gets a share of the doubt allowed."""
        self._shares = max(self._shares, searches + 0.01)

    def read(self, candidate: Candidate) -> Reading:
        return self.oracle.read(self.sampler.record(candidate))

    def passed(self, candidate: Candidate) -> bool:
        return self.read(candidate).passes > 0

    def looks_bad(self, candidate: Candidate) -> bool:
        return self.oracle.looks_bad(self.sampler.record(candidate))

    def try_once(self, *candidates: Candidate) -> None:
        """Make sure that each has had a trial, or cannot have one."""
        list(self.sampler.recall(candidates))
        for record in map(self.sampler.record, candidates):
            if not record.obstacle and not record.trials:
                self.sampler.take([record])

    def clues_at(self, good: Candidate, bad: Candidate) -> Clues | None:
        """For a kind that orders its candidates by them. A search would try both ends anyway."""
        if self.oracle.relative:
            return None
        self.try_once(good, bad)
        passed, ended = (self.sampler.record(end).trials for end in (good, bad))
        ended.sort(key=lambda trial: trial.failed)
        return Clues(ended[-1], passed[:1]) if ended else None

    def either_way(self, title: str, candidates: Sequence[Candidate]) -> Boundary:
        """Nobody said which end is good, so the ends do."""
        oldest, newest = candidates[0], candidates[-1]
        self.try_once(oldest, newest)

        def looks_fixed() -> bool:
            return self.looks_bad(oldest) and self.passed(newest) and not self.looks_bad(newest)

        fix = looks_fixed()
        boundary = self.search(title, candidates, fix)
        if boundary.status is Status.NOT_REPRODUCED and looks_fixed() != fix:
            return self.search(title, candidates, not fix)
        return boundary

    def survey(
        self, title: str, candidates: Sequence[Candidate]
    ) -> tuple[Boundary, Boundary | None]:
        """For a `relative` oracle, with no end known: where a change came, and where it went."""
        raise NotImplementedError

    def retract(self) -> list[Reading] | None:
        """Drop evidence that is contradicted. If there is none, give the readings of all."""
        readings = [self.oracle.read(r) for r in self.sampler.records.values() if r.seen]
        if not (contradiction := find_contradiction(readings)):
            return readings
        self._drop(contradiction)
        return None

    def _drop(self, contradiction: Contradiction) -> None:
        self.sampler.drop(contradiction)
        self.sampler.listener.note(contradiction.why)
        self.retractions.append(contradiction.why)

    def search(self, title: str, candidates: Sequence[Candidate], fix: bool = False) -> Boundary:
        """Candidates are oldest first. With `fix`, the newest is the good end."""
        sampler, path = self.sampler, candidates[::-1] if fix else candidates
        steering, trouble = Steering(sampler, path, fix), None
        while True:
            records = self._records(path)
            asked = self.oracle.study(records, len(path) - 1)
            if (every := self.retract()) is None:
                continue
            known = {reading.record: reading for reading in every}
            readings = {
                i: known.get(record) or Reading(record, []) for i, record in records.items()
            }
            step = steering.step(readings, *self._limits(path[-1]))
            estimate = step.answer
            wishes = (_other_end(len(path), readings, every), asked, step.probe)
            probe = next((index for index in wishes if index is not None), None)
            if probe is None:
                due = closing_trial(len(path), readings, estimate)
            else:
                turn = (
                    repeat_in_turn(readings, probe, estimate.confidence) if asked is None else None
                )
                due = turn or Due(sampler.record(path[probe]))
            alike = not due and estimate.status is Status.ALWAYS_BAD
            if witness := check_machine(every, readings.values(), insist=alike):
                due, probe = Due(witness[0], full=True), None
                trouble = _MACHINE_CHANGED.format(witness[0].label[:40]) if witness[1] else None
            elif due and due.proves and is_spent(self.oracle.read(due.record)):
                trouble = f"{due.record.label[:40]} can no longer be tested, so nothing is proven."
            elif len(readings) >= _MOST_UNTESTED and all(map(_tests_nothing, readings.values())):
                due, estimate = None, Estimate(Status.INCONCLUSIVE)
            hopeless = trouble or (not due and not any(r.trusted.passes for r in every))
            if hopeless and sampler.empty_caches():
                failed = [seen for r in every for seen, v in r.judged if v is not Verdict.GOOD]
                self._drop(Contradiction(failed, _EMPTIED))
                trouble = None
                continue
            if not due or trouble or not sampler.trials_left:
                break
            self._tell(self.stage(title, candidates, estimate), path, readings, estimate)
            if (due.proves and sampler.rebuild(due.record)) or sampler.prepare(due.record):
                continue
            batch = [] if probe is None else steering.together(probe, every)
            if len(set(batch)) > 1 and asked is None:
                sampler.take([sampler.record(path[index]) for index in batch])
                continue
            if probe is not None:
                steering.look_ahead(probe)
            sampler.take([due.record] * max(1, batch.count(probe or 0)), due.full)
        self._unfinished = None
        if due and not trouble:
            estimate = _out_of_trials(estimate, readings, len(path), sampler.rules.confidence)
        self.stages.append(self.stage(title, candidates, estimate))
        boundary = interpret(path, readings, estimate, fix)
        if trouble:
            return boundary.withdrawn(trouble)
        if not boundary.located:
            return boundary.noting(*self.oracle.remarks(list(boundary.readings.values())))
        self.oracle.settle()
        self._failure_rate = estimate.failure_rate
        self._doubt_left -= 1 - estimate.confidence
        self._shares = max(2.0, self._shares - 1)
        return boundary

    def stage(
        self, title: str, candidates: Sequence[Candidate], estimate: Estimate | None = None
    ) -> Stage:
        seen = [Evidence(c.label, c.date, c.yanked) for c in candidates]
        for index, record in self._records(candidates).items():
            reading = self.oracle.read(record)
            counts = {"passes": reading.passes, "failures": len(reading.failures)}
            seen[index] = replace(seen[index], other=reading.other or record.obstacle, **counts)  # type: ignore[arg-type]
        return Stage(title, tuple(seen), estimate.confidence if estimate else None)

    def _records(self, candidates: Sequence[Candidate]) -> dict[int, Record]:
        """Of those that were tried."""
        known = enumerate(map(self.sampler.known.get, candidates))
        return {i: r for i, r in known if r and (r.seen or r.obstacle or self.sampler.has_twin(r))}

    def _tell(
        self,
        stage: Stage,
        path: Sequence[Candidate],
        readings: dict[int, Reading],
        estimate: Estimate,
    ) -> None:
        sampler = self.sampler
        self._unfinished = stage, partial(as_it_stands, stage, path, readings, estimate)
        waiting = self.oracle.bad_seconds(sampler.case) and not any(
            reading.trusted.confirmed for reading in readings.values()
        )
        longest = (sampler.case.idle_timeout or sampler.case.timeout) if waiting else 0
        sampler.listener.remaining(seconds_left(sampler.costs, estimate, longest))
        sampler.listener.search(stage, guess(path, estimate))

    def interrupt(self) -> Boundary | None:
        """The search that was under way, as it stands."""
        if not self._unfinished:
            return None
        self.stages.append(self._unfinished[0])
        return self._unfinished[1]()

    def _limits(self, bad_end: Candidate) -> tuple[float, float]:
        """The confidence that this search must reach, and the rarest failure to rule out."""
        doubt = max(self._doubt_left / self._shares, 1e-12)
        return 1 - doubt, 1 - doubt ** (1 / (self._passes_needed(bad_end) - 0.01))

    def _passes_needed(self, bad_end: Candidate) -> int:
        """Before a failure is called absent. Cheap trials rule out a rarer one."""
        sampler = self.sampler
        if self._failure_rate:
            rate = min(self._failure_rate / 2, 0.5)
            return math.ceil(math.log(1 - sampler.rules.confidence) / math.log(1 - rate))
        cell = sampler.record(bad_end).cell
        if cell and cell.control:
            return max(_CONTROL_PASSES, sampler.case.repeat)
        affordable = _REPRODUCING_SECONDS / max(sampler.good_seconds or 0, 0.001)
        return max(_FEWEST_PASSES, sampler.case.repeat, int(min(_MOST_PASSES, affordable)))


def _other_end(size: int, readings: dict[int, Reading], every: Sequence[Reading]) -> int | None:
    """If the good end gives no evidence, only the bad end can say what that means."""
    good, bad = readings.get(0), readings.get(size - 1)
    if good and bad and not any(reading.passes for reading in every):
        refused = [
            [t for t in end.trusted.others if t.misuse and t.untested] for end in (good, bad)
        ]
        if all(refused):
            raise misuse(refused[1][0])
    return size - 1 if good and good.others and not good.runs and not bad else None


def misuse(trial: Trial) -> UsageError:
    return UsageError(f"at both ends, {trial.misuse}. Correct the command, or the case's files.")


def _tests_nothing(reading: Reading) -> bool:
    return not reading.runs and bool(reading.others) and bool(reading.others[0].untested)


def _out_of_trials(
    guess: Estimate, readings: dict[int, Reading], size: int, confidence: float
) -> Estimate:
    end = readings.get(size - 1)
    if end and end.trusted.passes and not any(reading.failures for reading in readings.values()):
        rate = 1 - (1 - confidence) ** (1 / end.passes)
        return Estimate(Status.NOT_REPRODUCED, confidence=confidence, ruled_out_rate=rate)
    return replace(guess, status=Status.INCONCLUSIVE, first_bad=None, suspects=guess.every_suspect)
