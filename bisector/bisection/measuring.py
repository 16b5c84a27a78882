"""Searches for a step in a measured value, with boundaries as every kind of search expects."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from bisector.bisection.boundary import Boundary, interpret
from bisector.bisection.candidates import Candidate
from bisector.bisection.driver import Driver
from bisector.bisection.evidence import Reading, Verdict
from bisector.bisection.gauge import Lost, PairGauge, Stopped
from bisector.bisection.oracles.measures import Measure
from bisector.bisection.search.changes import Changes, ChangeSearch, Jump, Span
from bisector.bisection.search.paired import center, levels, noise
from bisector.bisection.search.step import Estimate, Status
from bisector.findings import Measured, Stage, Step

_MOST_SURVEYED = 64


class MeasuringDriver(Driver):
    oracle: Measure
    _first: tuple[Candidate, float] | None = (
        None  # the first that was found: its good side and size
    )

    def try_once(self, *candidates: Candidate) -> None:
        self.sampler.start(candidates)
        super().try_once(*candidates)

    def looks_bad(self, candidate: Candidate) -> bool:
        """Nearer to the bad side of the step that was found than to its good side."""
        if not self._first:
            return False
        good, size = self._first
        gauge = PairGauge(self.sampler, self.oracle, [good, candidate], False, lambda _: None)
        with suppress(Lost, Stopped):
            while candidate is not good and gauge.usable(0) and gauge.usable(1):
                gauge.take((0, 1))
                votes = [self.oracle.sign * v > size / 2 for v in gauge.pairs.get((0, 1), ())]
                if abs(2 * sum(votes) - len(votes)) >= 3 or len(votes) >= 15:
                    return 2 * sum(votes) > len(votes)
        return False

    def passed(self, candidate: Candidate) -> bool:
        return super().passed(candidate) and not self.looks_bad(candidate)

    def either_way(self, title: str, candidates: Sequence[Candidate]) -> Boundary:
        worse = self.search(title, candidates)
        if worse.status is Status.NOT_REPRODUCED and self.oracle.sign:
            return better if (better := self.search(title, candidates, True)).located else worse
        return worse

    def search(self, title: str, candidates: Sequence[Candidate], fix: bool = False) -> Boundary:
        return self._measure(title, candidates, fix, ChangeSearch.between_ends)[0]

    def survey(
        self, title: str, candidates: Sequence[Candidate]
    ) -> tuple[Boundary, Boundary | None]:
        stride = math.ceil(len(candidates) / _MOST_SURVEYED)
        grid = sorted({*range(0, len(candidates), stride), len(candidates) - 1})
        came, went = self._measure(title, candidates, False, lambda s: s.everywhere(grid), True)
        note = f"One release in {stride} was measured, so a shorter spike may be missed."
        return came.noting(*[note] * (stride > 1)), went

    def _measure(
        self,
        title: str,
        candidates: Sequence[Candidate],
        fix: bool,
        look: Callable[[ChangeSearch], Changes],
        both_ways: bool = False,
    ) -> tuple[Boundary, Boundary | None]:
        sampler, measure, path = self.sampler, self.oracle, candidates[::-1] if fix else candidates
        sampler.start(path)

        def tell(span: Span) -> None:
            labels = " and ".join(path[index].label[:24] for index in span)
            sampler.listener.search(self.stage(title, candidates), f"comparing {labels}")

        gauge = PairGauge(sampler, measure, path, not self._first, tell)
        doubt = max(self._doubt_left / self._shares, 1e-12)
        floor = partial(self._floor, gauge)
        new_search = partial(ChangeSearch, gauge, len(path), doubt, floor, measure.sign)
        search, changes = new_search(), None
        while not changes:
            try:
                changes = look(search)
                # A commit that was built among another's leftovers proves nothing.
                sides = {gauge.tried[index] for jump in changes.jumps for index in jump.span}
                if any([sampler.rebuild(record) for record in sides]):  # noqa: C419
                    gauge.forget(sides)
                    search = new_search()
                    changes = None
            except Lost:
                continue
            except Stopped:
                changes = Changes(None)
        result = _Result(gauge, path, changes, measure, 1 - doubt)
        self.stages.append(result.stage(self.stage(title, candidates), fix))
        rises = [jump for jump in changes.jumps if jump.size * changes.sign > 0]
        main = max(rises, key=result.weight, default=None)
        back = [
            jump
            for jump in changes.jumps
            if both_ways and (not main or (jump.span > main.span and -jump.size / main.size > 0.5))
        ]
        came = result.boundary(main, fix)
        went = result.boundary(back[0], fix=True, reverse=True) if back else None
        if came.located or went:
            measure.sign, self._doubt_left = changes.sign, self._doubt_left - doubt
            self._shares = max(2.0, self._shares - 1)
            self._first = self._first or ((path[main.span[0]], abs(main.size)) if main else None)
        notes = filter(None, [measure.explain() if gauge.pairs else None])
        return (went.noting(*notes), None) if went and not main else (came.noting(*notes), went)

    def _floor(self, gauge: PairGauge) -> float:
        """A later stage must account for a fair part of the step that led to it."""
        tolerance = self.oracle.tolerance
        given = tolerance and (math.log1p(tolerance) if gauge.scale.is_ratio else tolerance)
        return max(
            self.oracle.floor if given is None else given, self._first[1] / 5 if self._first else 0
        )


class _Result:
    """What one search measured, as records."""

    def __init__(
        self,
        gauge: PairGauge,
        path: Sequence[Candidate],
        changes: Changes,
        measure: Measure,
        sure: float,
    ) -> None:
        self._gauge, self._path, self._changes, self._measure = gauge, path, changes, measure
        self._confidence = sure
        self._noise = noise(gauge.pairs.values())
        measured = sorted({index for span in gauge.pairs for index in span})
        self._values = {index: gauge.typical(index) for index in measured}
        # With noise, a value from another minute says less than the pairs that link it to the rest.
        if self._noise and all(abs(center(each)) < 100 for each in gauge.pairs.values()):
            first = self._values[measured[0]]
            heights = levels(gauge.pairs, measured[0]).items()
            self._values |= {index: gauge.scale.moved(first, height) for index, height in heights}

    def weight(self, jump: Jump) -> float:
        rise = self._values[jump.span[1]] - self._values[jump.span[0]]
        return abs(rise) if math.isfinite(rise) else math.inf

    def stage(self, plain: Stage, fix: bool) -> Stage:
        seen = list(plain.candidates[:: -1 if fix else 1])
        for index, value in self._values.items():
            pairs = sum(len(own) for span, own in self._gauge.pairs.items() if index in span)
            error = 2 * self._noise / math.sqrt(pairs)
            low, high = (_stored(self._gauge.scale.moved(value, side * error)) for side in (-1, 1))
            seen[index] = replace(seen[index], measured=Measured(_stored(value), low, high, pairs))
        sure = (
            self._confidence if self._changes.sign or self._changes.ruled_out is not None else None
        )
        return Stage(plain.title, tuple(seen[:: -1 if fix else 1]), sure)

    def _as_step(self, jump: Jump, whole: Span) -> Step:
        (before, after), (start, end) = ([self._values[i] for i in s] for s in (jump.span, whole))
        share = (after - before) / (end - start) if end != start else math.nan
        if len({each.size > 0 for each in self._changes.jumps}) == 1:
            share = min(share, 1.0)  # more is noise
        shown = math.isfinite(share) and abs(share) < 2
        good, bad = (self._path[index].label for index in jump.span)
        return Step(good, bad, _stored(before), _stored(after), round(share, 3) if shown else None)

    def boundary(self, jump: Jump | None, fix: bool, reverse: bool = False) -> Boundary:
        """With `reverse`, the jump is a recovery, and is read from its later side."""
        changes, gauge, last = self._changes, self._gauge, len(self._path) - 1
        span = jump.span if jump else changes.span if changes.sign else None
        readings = {index: self._measure.read(record) for index, record in gauge.tried.items()}
        estimate = Estimate(Status.INCONCLUSIVE)
        if span:
            readings |= self._proof(span, jump.proof if jump else 0)
            low, high = (last - span[1], last - span[0]) if reverse else span
            inside = tuple(range(low + 1, high + 1))
            status, first = (Status.RANGE, None) if inside[1:] else (Status.FOUND, high)
            estimate = Estimate(status, low, first, inside, self._confidence)
        elif changes.ruled_out is not None:
            estimate = Estimate(Status.NOT_REPRODUCED, confidence=self._confidence)
        readings = {last - i if reverse else i: reading for i, reading in readings.items()}
        found = interpret(self._path[:: -1 if reverse else 1], readings, estimate, fix)
        if changes.span and found.status is Status.NOT_REPRODUCED and changes.span != (0, last):
            found = found.withdrawn(*(caveat.text for caveat in found.caveats))
        steps = tuple(self._as_step(each, changes.span) for each in changes.jumps if changes.span)
        ruled_out = changes.ruled_out and gauge.scale.relative(changes.ruled_out)
        found = replace(
            found,
            steps=steps,
            ruled_out_change=None if found.status is Status.INCONCLUSIVE else ruled_out,
        )
        return found.noting(*self._remarks(jump, steps))

    def _proof(self, span: Span, pairs: int) -> dict[int, Reading]:
        """In each pair, the side that did worse counts as failed."""
        taken = list(zip(self._gauge.taken[span], self._gauge.pairs[span], strict=True))[-pairs:]
        readings = {}
        for side, index in enumerate(span):
            worse = self._changes.sign * (1 if side else -1)
            judged = [(p[side], Verdict.BAD if worse * d > 0 else Verdict.GOOD) for p, d in taken]
            readings[index] = Reading(self._gauge.tried[index], judged)
        return readings

    def _remarks(self, jump: Jump | None, steps: Sequence[Step]) -> Iterator[str]:
        changes, noun = self._changes, self._measure.noun
        if changes.sign and not changes.jumps:
            yield f"The {noun} changes between the ends, but no one step stands out: it drifts."
        elif changes.span and not changes.sign and changes.ruled_out is None:
            yield (
                f"The {noun} may have changed, but it is too noisy to tell. Make the case longer, "
                "or use a quieter machine."
            )
        elif changes.span and not changes.sign and self._measure.sign:
            pairs = self._gauge.pairs.get(changes.span, [0.0])
            if -center(pairs) * self._measure.sign > 0.1 + 3 * self._noise / math.sqrt(len(pairs)):
                yield "The good end is the worse one. Swap the ends to find the improvement."
        # After a recovery the ends differ by less than the steps, and shares mean little.
        one_way = len({each.size > 0 for each in changes.jumps}) == 1
        rest = 1 - sum(1 if step.share is None else step.share for step in steps)
        if jump and one_way and 0.4 < rest < 1:
            yield f"About {rest:.0%} of the change is in no step that stands out."
        values = (
            self._gauge.value(s) for own in self._gauge.taken.values() for p in own for s in p
        )
        if not all(map(math.isfinite, values)) and all(map(math.isfinite, self._values.values())):
            yield "Some trials gave nan or inf, though most did not. To hunt those, make them fail."


def _stored(value: float) -> float | str:
    """JSON has no nan."""
    return value if math.isfinite(value) else str(value)
