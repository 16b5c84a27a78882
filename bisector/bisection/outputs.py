"""Searches for a change of output: the first, by the usual search, and then any later ones."""

from collections.abc import Sequence
from dataclasses import replace

from bisector.bisection.boundary import Boundary
from bisector.bisection.candidates import Candidate
from bisector.bisection.driver import Driver
from bisector.bisection.oracles.output import OutputOracle
from bisector.bisection.search.step import Status
from bisector.findings import Step
from bisector.text import one_line

_MOST_STEPS, _MOST_LINES = 4, 8


class OutputDriver(Driver):
    oracle: OutputOracle

    def search(self, title: str, candidates: Sequence[Candidate], fix: bool = False) -> Boundary:
        path, first = candidates[::-1] if fix else candidates, not self.oracle.settled
        boundary = super().search(title, candidates, fix)
        moved = self.oracle.good is not self.sampler.record(path[0])
        if first and moved and boundary.status is Status.NOT_REPRODUCED:
            return boundary.withdrawn(*(caveat.text for caveat in boundary.caveats))
        if boundary.good and boundary.bad:
            later = (
                self._later(title, path[path.index(boundary.bad) :]) if first and not fix else []
            )
            boundary = replace(boundary, steps=(self._as_step(boundary), *later))
        return boundary.noting(*self.oracle.limits_of_comparison()) if first else boundary

    def _as_step(self, boundary: Boundary) -> Step:
        assert boundary.good and boundary.bad
        seen = next(s for s, verdict in boundary.readings[boundary.bad].judged if verdict.is_bad)
        lines = self.oracle.differences(seen)[:_MOST_LINES]
        before, after = ("\n".join(one_line(pair[side]) for pair in lines) for side in (0, 1))
        return Step(boundary.good.label, boundary.bad.label, before, after)

    def _later(self, title: str, rest: Sequence[Candidate]) -> list[Step]:
        """Each with the step before it as its good end. The answer does not rest on these."""
        steps, oracle, good = list[Step](), self.oracle, self.oracle.good
        budget = self._doubt_left, self._shares, self._failure_rate
        while len(steps) + 1 < _MOST_STEPS and rest[1:] and self.sampler.trials_left:
            oracle.good = self.sampler.record(rest[0])
            if not self.looks_bad(rest[-1]):
                break
            self._doubt_left, self._shares = 1 - self.sampler.rules.confidence, 1.01
            found = super().search(f"{title}, after {rest[0].label[:12]}", rest)
            if not found.good or not found.bad:
                break
            steps.append(self._as_step(found))
            rest = rest[rest.index(found.bad) :]
        oracle.good, (self._doubt_left, self._shares, self._failure_rate) = good, budget
        return steps

    def survey(
        self, title: str, candidates: Sequence[Candidate]
    ) -> tuple[Boundary, Boundary | None]:
        self.try_once(*candidates)
        usable = [c for c in candidates if self.read(c).runs] or list(candidates)
        self.oracle.good = self.sampler.record(usable[0])
        self.sampler.take([self.oracle.good] * 2)
        changed = next((c for c in usable if self.looks_bad(c)), candidates[-1])
        came = self.search(
            title, candidates[candidates.index(usable[0]) : candidates.index(changed) + 1]
        )
        rest = candidates[candidates.index(changed) :]
        back = next((at for at, c in enumerate(rest) if self.passed(c)), 0) if came.located else 0
        went = self.search(title, rest[: back + 1], fix=True) if back else None
        return came, went if went and went.located else None
