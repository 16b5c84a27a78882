"""Running one search over candidates: the trials that it asks for, then those that prove it."""

import math
from collections.abc import Sequence
from dataclasses import replace

from bisector.bisection.boundary import Boundary, interpret
from bisector.bisection.candidates import Candidate
from bisector.bisection.contradictions import (
    Contradiction,
    check_machine,
    fails_only_in_a_crowd,
    find_contradiction,
)
from bisector.bisection.evidence import Reading, Record, Verdict
from bisector.bisection.proof import Due, closing_trial, is_spent, repeat_in_turn
from bisector.bisection.sampler import Sampler
from bisector.bisection.search.step import Estimate, Status, Step, Tally, next_step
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
        built, trouble = set(sampler.recall(path)), None
        while True:
            records = self._records(path)
            asked = self.oracle.study(records, len(path) - 1)
            if (every := self.retract()) is None:
                continue
            known = {reading.record: reading for reading in every}
            readings = {
                i: known.get(record) or Reading(record, []) for i, record in records.items()
            }
            tallies = _tallies(readings)
            step = self._step(path, tallies, built)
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
            if witness := check_machine(every, insist=alike):
                due, probe = Due(witness[0], full=True), None
                trouble = _MACHINE_CHANGED.format(witness[0].label[:40]) if witness[1] else None
            elif due and due.proves and is_spent(known[due.record]):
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
            sampler.listener.search(self.stage(title, candidates, estimate), _guess(path, estimate))
            if (due.proves and sampler.rebuild(due.record)) or sampler.prepare(due.record):
                continue
            repeats = 1
            if probe is not None:
                self._look_ahead(path, tallies, built, probe)
                repeats = self._batch(readings.get(probe), every)
            sampler.take([due.record] * repeats, due.full)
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
        return {i: record for i, record in known if record and (record.seen or record.obstacle)}

    def _step(self, path: Sequence[Candidate], tallies: dict[int, Tally], built: set[int]) -> Step:
        doubt = max(self._doubt_left / self._shares, 1e-12)
        rarest = 1 - doubt ** (1 / (self._passes_needed(path[-1]) - 0.01))
        return next_step(len(path), tallies, confidence=1 - doubt, rarest=rarest, built=built)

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

    def _batch(self, reading: Reading | None, every: Sequence[Reading]) -> int:
        """Once a candidate is being repeated, it will be repeated again: use the idle cores."""
        if not reading or fails_only_in_a_crowd(every):
            return 1
        # A steady failure needs few repeats, and alone they also serve as its proof.
        steady = any(r.failures for r in every) and not any(r.failures and r.passes for r in every)
        if steady and self.sampler.good_seconds is not None:
            return 1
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


def _guess(path: Sequence[Candidate], estimate: Estimate) -> str:
    if not (suspects := estimate.every_suspect):
        return "checking the ends"
    first, last = path[suspects[0]].label[:24], path[suspects[-1]].label[:24]
    return f"suspect {first}" if first == last else f"{len(suspects):,} suspects, {first} to {last}"
