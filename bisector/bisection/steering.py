"""What one search tries next: the pure search, told of the failure's clues, twins and costs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bisector.bisection.candidates import Candidate
from bisector.bisection.clues import Clues
from bisector.bisection.contradictions import fails_only_in_a_crowd
from bisector.bisection.evidence import Reading
from bisector.bisection.sampler import Sampler
from bisector.bisection.search.prior import Nearness, weights
from bisector.bisection.search.step import Step, Tally, next_step, spread
from bisector.bisection.twins import Twins


class Steering:
    def __init__(self, sampler: Sampler, path: Sequence[Candidate], fix: bool) -> None:
        self._sampler, self._path, self._fix = sampler, path, fix
        self._built = set(sampler.recall(path))
        self._prior: list[float] | None = None
        self._readings: Mapping[int, Reading] = {}
        self._tallies: dict[int, Tally] = {}
        self._limits = 0.99, 0.1
        # The bad end is sure to be needed.
        if sampler.width > 1 and sampler.executor.looks_ahead and not sampler.oracle.installs:
            sampler.prepare_ahead(path[-1])

    def step(self, readings: Mapping[int, Reading], confidence: float, rarest: float) -> Step:
        self._readings, self._tallies = readings, _tallies(readings)
        self._limits = confidence, rarest
        failures = [trial for reading in readings.values() for trial in reading.failures]
        if self._prior is None and failures:
            clues = Clues(failures[-1], [t for r in readings.values() for t in r.passed[:1]])
            # Each boundary is the change that the newer of its two sides made.
            newer = self._path[:-1] if self._fix else self._path[1:]
            rated = weights([c.nearness(clues) if c.nearness else Nearness.CODE for c in newer])
            self._prior = rated and [0.0, *rated]
        return self._step(self._tallies)

    def _twins(self, tallies: Mapping[int, Tally]) -> Twins:
        contents = {i: r.record.content for i, r in self._readings.items() if r.record.content}
        return Twins(len(self._path), tallies, contents)

    def _step(self, tallies: Mapping[int, Tally]) -> Step:
        twins = self._twins(tallies)
        step = next_step(
            twins.size,
            twins.tallies,
            confidence=self._limits[0],
            rarest=self._limits[1],
            built=set(map(twins.inward, self._built)),
            build_cost=self._sampler.costs.ratio,
            prior=twins.weights(self._prior or ()),
        )
        return twins.step(step)

    def together(self, probe: int, every: Sequence[Reading]) -> list[int]:
        """What to try at once in place of this probe: other candidates, or itself repeatedly."""
        sampler, reading = self._sampler, self._readings.get(probe)
        if fails_only_in_a_crowd(every):
            return [probe]
        steady = any(r.failures for r in every) and not any(r.failures and r.passes for r in every)
        if not reading and steady and (many := sampler.costs.at_once(sampler.width)) > 1:
            twins = self._twins(self._tallies)
            cuts = spread(twins.size, twins.tallies, many, twins.weights(self._prior or ()))
            if cuts[1:]:
                return list(map(twins.outward, cuts))
        # A steady failure needs few repeats, and alone they also serve as its proof.
        if not reading or (steady and sampler.good_seconds is not None):
            return [probe]
        # Once a candidate is being repeated, it will be repeated again: use the idle cores.
        repeats = reading.runs * 3 if sampler.good_seconds is None else reading.runs
        return [probe] * max(1, min(sampler.width, repeats // 2))

    def look_ahead(self, probe: int) -> None:
        """Build both likely next candidates while a trial runs, if it runs long enough to pay."""
        sampler, tallies = self._sampler, self._tallies
        if sampler.good_seconds is None or not sampler.executor.looks_ahead or sampler.width < 2:
            return
        expected = sampler.oracle.bad_seconds(sampler.case) or sampler.good_seconds
        if expected < max(0.5, sampler.costs.build / 2):
            return
        now = tallies.get(probe, Tally())
        for imagined in (
            replace(now, passes=now.passes + 1),
            replace(now, failures=now.failures + 1),
        ):
            following = self._step({**tallies, probe: imagined}).probe
            if following is not None and following not in {probe, *self._built, *tallies}:
                self._built.add(following)
                sampler.prepare_ahead(self._path[following])


def _tallies(readings: Mapping[int, Reading]) -> dict[int, Tally]:
    # Where another failure comes and goes, a candidate that met it is worth more tries.
    patience = 5 if any(r.others and r.runs for r in readings.values()) else 1
    hopeless = {i for i, r in readings.items() if len(r.others) >= patience + 4 * r.runs}
    return {
        i: Tally(r.passes, len(r.failures), bool(r.record.obstacle) or i in hopeless)
        for i, r in readings.items()
    }
