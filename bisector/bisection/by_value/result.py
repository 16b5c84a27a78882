"""Presents what one search of measured values found as boundaries, steps and a stage."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bisector.bisection.boundary import Boundary, Query, interpret, stage_of
from bisector.bisection.by_value.measurements import PathMeasurements
from bisector.bisection.evidence import Reading, Verdict
from bisector.bisection.search.changes import Changes, Jump, Span
from bisector.bisection.search.paired import center, levels
from bisector.bisection.search.step import Estimate, Status
from bisector.bisection.symptoms.measures import stored
from bisector.findings import Measured, Stage, Step
from bisector.outcomes import Outcome
from bisector.text import count


class ValueResult:
    def __init__(self, query: Query, measured: PathMeasurements, changes: Changes) -> None:
        self._query = query
        self._path = query.path
        self._measured = measured
        self._pairs = measured.pairs
        self._changes = changes
        self._shared = measured.shared
        self._measure = measured.shared.measure
        self._confidence = 1 - query.error_rate
        self._values = self._levels()

    def _levels(self) -> dict[int, float]:
        """Return the value of each candidate that has one."""
        shared, records = self._shared, self._measured.records
        paired = sorted({index for span in self._pairs for index in span})
        known = [i for i in records if shared.values(records[i])] if shared.is_exact else paired
        values = {index: self._measured.typical(index) for index in known}
        # With noise, a value from another minute says less than the pairs that link it to the rest.
        if paired and shared.noise and all(abs(center(own)) < 100 for own in self._pairs.values()):
            heights = levels(self._pairs, paired[0]).items()
            values |= {i: shared.scale.moved(values[paired[0]], height) for i, height in heights}
        return values

    @property
    def largest_rise(self) -> Jump | None:
        """Return the step for the worse that changes the value most."""

        def weight(jump: Jump) -> float:
            rise = self._values[jump.span[1]] - self._values[jump.span[0]]
            return abs(rise) if math.isfinite(rise) else math.inf

        rises = [jump for jump in self._changes.jumps if jump.size * self._changes.sign > 0]
        return max(rises, key=weight, default=None)

    def stage(self) -> Stage:
        query, changes = self._query, self._changes
        readings = {self._path[i]: self._measure.read(r) for i, r in self._measured.records.items()}
        seen = list(stage_of(query.title, self._path, readings).candidates)
        for index, value in self._values.items():
            pairs = sum(len(own) for span, own in self._pairs.items() if index in span) or 1
            error = 2 * self._shared.noise / math.sqrt(pairs)
            low, high = (stored(self._shared.scale.moved(value, side * error)) for side in (-1, 1))
            seen[index] = replace(seen[index], measured=Measured(stored(value), low, high, pairs))
        answered = changes.sign or changes.ruled_out is not None
        ordered = tuple(reversed(seen) if query.fix else seen)
        return Stage(query.title, ordered, self._confidence if answered else None)

    def boundary(self, jump: Jump | None) -> Boundary:
        """Return the boundary at a step; with none, at a drift, or that of a flat history."""
        changes, last = self._changes, len(self._path) - 1
        span = jump.span if jump else changes.span if changes.sign else None
        estimate = Estimate(Status.INCONCLUSIVE)
        if span:
            estimate = self._estimate(*span)
        elif changes.ruled_out is not None:
            estimate = Estimate(Status.NOT_REPRODUCED, confidence=self._confidence)
        found = interpret(self._path, self._readings(span, jump), estimate, self._query.fix)
        only_a_part = found.status is Status.NOT_REPRODUCED and changes.span != (0, last)
        if found.status is Status.NOT_REPRODUCED and (hangs := self._hangs_at_the_bad_end()):
            return self._completed(found.undecided(), jump).noting(
                f"The trials that ended show no change, but {count(hangs, 'other')} did not end. "
                "Raise --timeout, or hunt those with --symptom hang."
            )
        if only_a_part or found.status is Status.INCONCLUSIVE:
            return self._completed(found.undecided(), jump)
        ruled_out = changes.ruled_out and self._shared.scale.relative(changes.ruled_out)
        is_drift = bool(span and not jump and found.status is Status.RANGE)
        found = replace(found, is_drift=is_drift, is_proven=not jump or jump.proof > 0)
        return self._completed(replace(found, ruled_out_change=ruled_out), jump)

    def _hangs_at_the_bad_end(self) -> int:
        """Count the hangs of the bad end, if the good end has none. They are in no pair."""
        hangs = {
            index: sum(trial.outcome is Outcome.HANG for trial in record.trials)
            for index, record in self._measured.records.items()
        }
        return 0 if hangs.get(0) else hangs.get(len(self._path) - 1, 0)

    def recovery(self, jump: Jump) -> Boundary:
        """Return the boundary at a step for the better, which is read from its later side."""
        last = len(self._path) - 1
        readings = {last - i: reading for i, reading in self._readings(jump.span, jump).items()}
        estimate = self._estimate(last - jump.span[1], last - jump.span[0])
        return self._completed(interpret(self._path[::-1], readings, estimate, True), jump)

    def unproven(self, likeliest: Span | None) -> Boundary:
        """Return the values so far, and the candidates among which the change seems to be."""
        inside = tuple(range(likeliest[0] + 1, likeliest[1] + 1)) if likeliest else ()
        estimate = Estimate(Status.INCONCLUSIVE, suspects=inside)
        found = interpret(self._path, self._readings(None, None), estimate, self._query.fix)
        said = "It had seen no clear change yet."
        if likeliest:
            good, bad = (self._path[index].label for index in likeliest)
            before, after = (self._values[index] for index in likeliest)
            said = (
                f"The best answer so far, not proven: the {self._measure.noun} goes from "
                f"{before:.4g} at {good} to {after:.4g} at {bad}."
            )
        found = replace(found, stage=self.stage())
        return found.noting(f"The search of {self._query.title} did not finish. {said}")

    def _estimate(self, low: int, high: int) -> Estimate:
        inside = tuple(range(low + 1, high + 1))
        if len(inside) > 1:
            return Estimate(Status.RANGE, low, None, inside, self._confidence)
        return Estimate(Status.FOUND, low, high, inside, self._confidence)

    def _readings(self, span: Span | None, jump: Jump | None) -> dict[int, Reading]:
        """Return each candidate's trials with their verdicts, by index.

        At the two sides of a change, the side that did worse in a pair counts as failed.
        """
        records = self._measured.records
        readings = {index: self._measure.read(record) for index, record in records.items()}
        if not span or span not in self._pairs:
            return readings
        taken = self._shared.taken[self._measured.sides(span)]
        proof = list(zip(taken, self._pairs[span], strict=True))[-jump.proof if jump else 0 :]
        for side, index in enumerate(span):
            worse = self._changes.sign * (1 if side else -1)
            judged = [(p[side], Verdict.BAD if worse * d > 0 else Verdict.GOOD) for p, d in proof]
            readings[index] = Reading(records[index], judged)
        return readings

    def _completed(self, found: Boundary, jump: Jump | None) -> Boundary:
        changes = self._changes
        steps = tuple(self._as_step(each, changes.span) for each in changes.jumps if changes.span)
        return replace(found, steps=steps, stage=self.stage()).noting(*self._remarks(jump, steps))

    def _as_step(self, jump: Jump, whole: Span) -> Step:
        (before, after), (start, end) = ([self._values[i] for i in s] for s in (jump.span, whole))
        share = (after - before) / (end - start) if end != start else math.nan
        if self._goes_one_way:
            share = min(share, 1.0)  # more is noise
        shown = math.isfinite(share) and abs(share) < 2
        good, bad = (self._path[index].label for index in jump.span)
        return Step(good, bad, stored(before), stored(after), round(share, 3) if shown else None)

    @property
    def _goes_one_way(self) -> bool:
        return len({jump.size > 0 for jump in self._changes.jumps}) == 1

    def _remarks(self, jump: Jump | None, steps: Sequence[Step]) -> Iterator[str]:
        changes, measure, noun = self._changes, self._measure, self._measure.noun
        if changes.sign and not changes.jumps:
            yield f"The {noun} changes between the ends, but no one step stands out: it drifts."
        elif changes.span and not changes.sign and changes.ruled_out is None:
            yield (
                f"The {noun} may have changed, but it is too noisy to tell. Make the case longer, "
                "or use a quieter machine."
            )
        elif changes.span and not changes.sign and measure.sign:
            pairs = self._pairs.get(changes.span, [0.0])
            if -center(pairs) * measure.sign > 0.1 + 3 * self._shared.noise / math.sqrt(len(pairs)):
                yield "The good end is the worse one. Swap the ends to find the improvement."
        # After a recovery the ends differ by less than the steps, and shares mean little.
        rest = 1 - sum(1 if step.share is None else step.share for step in steps)
        if jump and self._goes_one_way and 0.4 < rest < 1:
            yield f"About {rest:.0%} of the change is in no step that stands out."
        given = (v for r in self._measured.records.values() for v in self._shared.values(r))
        if not all(map(math.isfinite, given)) and all(map(math.isfinite, self._values.values())):
            yield "Some trials gave nan or inf, though most did not. To hunt those, make them fail."
        if self._pairs and (how := measure.explain()):
            yield how
