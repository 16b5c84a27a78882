"""Chooses the next candidates by giving the pure search clues, identical builds and costs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bisector.bisection.boundary import Query
from bisector.bisection.by_rate.contradictions import fails_only_in_a_crowd
from bisector.bisection.by_rate.identical import IdenticalBuilds
from bisector.bisection.clues import Clues
from bisector.bisection.evidence import Reading
from bisector.bisection.log import TrialLog
from bisector.bisection.search.prior import Nearness, weights
from bisector.bisection.search.step import NextProbe, Tally, next_step, spread


class ProbeChooser:
    def __init__(self, log: TrialLog, query: Query, built: set[int]) -> None:
        """Set up the choice of probes for one query.

        `built` has the indexes, along the query's path, of the candidates that need no build.
        """
        self._log = log
        self._query = query
        self._built = built
        self._prior: list[float] | None = None
        self._readings: Mapping[int, Reading] = {}
        self._tallies: dict[int, Tally] = {}
        self._rarest = 0.1

    def step(self, readings: Mapping[int, Reading], rarest: float) -> NextProbe:
        """Return the next probe and the answer so far. `rarest` is the failure rate to rule out."""
        self._readings, self._tallies, self._rarest = readings, _tallies(readings), rarest
        failures = [trial for reading in readings.values() for trial in reading.failures]
        if self._prior is None and failures:
            clues = Clues(failures[-1], [t for r in readings.values() for t in r.passed[:1]])
            # Each boundary is the change that the newer of its two sides made.
            path = self._query.path
            newer = path[:-1] if self._query.fix else path[1:]
            rated = weights([c.nearness(clues) if c.nearness else Nearness.CODE for c in newer])
            self._prior = [0.0, *rated] if rated else []
        return self._step(self._tallies)

    def _identical(self, tallies: Mapping[int, Tally]) -> IdenticalBuilds:
        contents = {i: r.record.content for i, r in self._readings.items() if r.record.content}
        return IdenticalBuilds(len(self._query.candidates), tallies, contents)

    def _step(self, tallies: Mapping[int, Tally]) -> NextProbe:
        builds = self._identical(tallies)
        step = next_step(
            builds.size,
            builds.tallies,
            confidence=1 - self._query.error_rate,
            rarest=self._rarest,
            built=set(map(builds.inward, self._built)),
            build_cost=self._log.costs.ratio,
            prior=builds.weights(self._prior or ()),
        )
        return builds.step(step)

    def together(self, probe: int, every: Sequence[Reading], others: bool) -> list[int]:
        """Return what to try at once for this probe: itself repeatedly, or `others` if allowed."""
        log, reading = self._log, self._readings.get(probe)
        if fails_only_in_a_crowd(every):
            return [probe]
        steady = any(r.failures for r in every) and not any(r.failures and r.passes for r in every)
        if others and not reading and steady and (many := log.costs.at_once(log.width)) > 1:
            builds = self._identical(self._tallies)
            cuts = spread(builds.size, builds.tallies, many, builds.weights(self._prior or ()))
            if len(cuts) > 1:
                return list(map(builds.outward, cuts))
        # A steady failure needs few repeats, and alone they also serve as its proof.
        if not reading or (steady and log.slowest_pass is not None):
            return [probe]
        # Once a candidate is being repeated, it will be repeated again: use the idle cores.
        repeats = reading.runs * 3 if log.slowest_pass is None else reading.runs
        return [probe] * max(1, min(log.width, repeats // 2))

    def worth_building(self, probe: int, bad_seconds: float) -> list[int]:
        """Return the two likely next probes, if this one leaves the time to build them."""
        log, tallies = self._log, self._tallies
        if log.slowest_pass is None or not log.executor.looks_ahead or log.width < 2:
            return []
        if (bad_seconds or log.slowest_pass) < max(0.5, log.costs.build / 2):
            return []
        now, chosen = tallies.get(probe, Tally()), []
        for imagined in (
            replace(now, passes=now.passes + 1),
            replace(now, failures=now.failures + 1),
        ):
            following = self._step({**tallies, probe: imagined}).probe
            if following is not None and following not in {probe, *self._built, *tallies}:
                self._built.add(following)
                chosen.append(following)
        return chosen


def _tallies(readings: Mapping[int, Reading]) -> dict[int, Tally]:
    # Where another failure comes and goes, a candidate that met it is worth more tries.
    patience = 5 if any(r.others and r.runs for r in readings.values()) else 1
    return {
        index: Tally(reading.passes, len(reading.failures), reading.is_exhausted(patience))
        for index, reading in readings.items()
    }
