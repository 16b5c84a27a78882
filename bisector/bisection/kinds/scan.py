"""No end is known: find a failure among the releases, then where it came and where it went."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from bisector.bisection.boundary import Boundary, interpret, names
from bisector.bisection.candidates import Candidate, Subject
from bisector.bisection.conclusion import NO_ANSWER, Conclusion
from bisector.bisection.driver import Driver
from bisector.bisection.kinds.releases import as_candidates, selected
from bisector.bisection.oracles.failure import FailureOracle
from bisector.bisection.search.step import Estimate, Status
from bisector.model import Signature, Trial, Window, by_bug

# Past this time, a scan that has met a hang or a signal stops looking for others, and one that has
# met nothing starts no further round.
_SCAN_SECONDS = 180
_MOST_ROUNDS = 45  # rules out a failure in one trial of ten, at any one release
_MOST_FAILURES = 6
_TITLE = "every release"


def scan_versions(driver: Driver, subject: Subject, package: str, versions: str) -> Conclusion:
    assert isinstance(driver.oracle, FailureOracle)
    candidates = as_candidates(subject, package, selected(subject, package, [versions]))
    return _Scan(driver, driver.oracle, package, candidates).conclude()


def _is_grave(signature: Signature) -> bool:
    return signature.kind == "hang" or signature.kind.startswith("SIG")


def _coarse_to_fine(size: int) -> list[int]:
    order, spans = [size - 1, 0], [(0, size - 1)]
    for low, high in spans:
        if high - low > 1:
            order.append(middle := (low + high + 1) // 2)
            spans += [(middle, high), (low, middle)]
    return list(dict.fromkeys(order))


@dataclass
class _Scan:
    driver: Driver
    oracle: FailureOracle
    package: str
    candidates: Sequence[Candidate]

    def conclude(self) -> Conclusion:
        driver, rounds = self.driver, self._look()
        found: list[tuple[bool, int, Window, Conclusion]] = []
        for signature in list(self._failures())[:_MOST_FAILURES]:
            self.oracle.hunt(signature)
            driver.failure_rate = None
            for position, came, went in self._windows():
                assert came.example
                title, good = (
                    self.oracle.title(came.example[0]),
                    came.good.label if came.good else None,
                )
                window = Window(title, good, came.found, went.found if went else None)
                conclusion = Conclusion("releases", self.package, came, went)
                found.append((_is_grave(signature), position, window, conclusion))
        if not found:
            return Conclusion("releases", self.package, self._nothing(rounds))
        windows = tuple(each[2] for each in sorted(found, key=lambda each: each[1]))
        best = replace(max(found, key=lambda each: each[:2])[3], windows=windows)
        untried = [c.label for c in self.candidates if not driver.sampler.record(c).seen]
        if untried and not self.oracle.described:
            return best.noting(f"Other failures may hide in releases not tried: {names(untried)}.")
        return best

    def _failed(self, candidate: Candidate) -> list[Trial]:
        return self.oracle.failures(self.driver.sampler.record(candidate))

    def _failures(self) -> dict[Signature, list[Trial]]:
        """Those asked for, or else all: hangs and signals first, then the newest."""
        groups = by_bug(trial for c in reversed(self.candidates) for trial in self._failed(c))
        return dict(sorted(groups.items(), key=lambda group: not _is_grave(group[0])))

    def _look(self) -> int:
        """Try every release, and again while nothing fails. Gives the rounds completed."""
        driver, sampler, start = self.driver, self.driver.sampler, time.monotonic()
        list(sampler.recall(self.candidates))
        order = [self.candidates[index] for index in _coarse_to_fine(len(self.candidates))]

        def is_due(candidate: Candidate) -> bool:
            reading = driver.read(candidate)
            ended = reading.record.obstacle or reading.others or self._failed(candidate)
            return not ended and reading.passes < rounds

        for rounds in range(1, _MOST_ROUNDS + 1):
            while (waiting := list(filter(is_due, order))) and sampler.trials_left:
                first = next(iter(self._failures()), None)
                late = time.monotonic() - start > _SCAN_SECONDS
                if first and (self.oracle.described or (late and _is_grave(first))):
                    return rounds - 1
                stage = driver.stage(_TITLE, self.candidates)
                sampler.listener.search(stage, f"looking for a failure, round {rounds}")
                # The first pass gives the healthy time, which lets later hangs be cut short.
                sampler.take(waiting[: sampler.width])
            if self._confirm() or waiting or time.monotonic() - start > _SCAN_SECONDS:
                return rounds - bool(waiting)
        return _MOST_ROUNDS

    def _confirm(self) -> bool:
        """Whether a failure stands. What was only cut short may be a slow release."""
        sampler = self.driver.sampler
        while sampler.trials_left:
            for same in self._failures().values():
                first = next(c for c in self.candidates if same[-1] in self._failed(c))
                record = sampler.record(first)
                full = sum(not trial.cut_short for trial in record.trials)
                if all(trial.cut_short for trial in same) and full < 2 and not record.obstacle:
                    sampler.take([first], full=True)
                    break
            else:
                break
        return bool(self._failures())

    def _windows(self) -> Iterator[tuple[int, Boundary, Boundary | None]]:
        """Each time that the hunted failure came and went, with where it first showed."""
        driver, candidates, start = self.driver, self.candidates, 0
        while later := [
            i for i in range(start, len(candidates)) if driver.looks_bad(candidates[i])
        ]:
            came = self._came(candidates[start : later[0] + 1])
            went, start = None, len(candidates)
            # A pass between two failures is either a fix that did not last, or luck.
            pairs = pairwise(later)
            gaps = [b - 1 for a, b in pairs if any(map(driver.passed, candidates[a + 1 : b]))]
            for end in [*gaps, len(candidates) - 1]:
                span = candidates[later[0] : end + 1]
                if any(map(driver.passed, span[1:])):
                    fix = driver.search(f"where it went, in {self.package}", span, fix=True)
                    if fix.good:
                        went, start = fix, candidates.index(fix.good)
                        break
            everywhere = driver.looks_bad(candidates[0]) and driver.looks_bad(candidates[-1])
            if came.found and not came.good and not went and everywhere:
                driver.stages.append(driver.stage(_TITLE, candidates))
                came = Boundary(Status.ALWAYS_BAD, came.estimate, came.readings)
            if came.example and came.example[1] and came.status is not Status.NOT_REPRODUCED:
                yield later[0], came, went

    def _came(self, span: Sequence[Candidate]) -> Boundary:
        driver, sampler = self.driver, self.driver.sampler
        for candidate in reversed(span[:-1]):  # a scan that stopped early may have left gaps
            if any(map(driver.passed, span[:-1])):
                break
            driver.try_once(candidate)
        if any(map(driver.passed, span[:-1])):
            boundary = driver.search(f"where it came, in {self.package}", span)
            if boundary.located or not any(map(driver.looks_bad, span[:-1])):
                return boundary
        if not (first := next(filter(driver.looks_bad, span), None)):
            return NO_ANSWER
        while not (reading := driver.read(first)).confirmed:
            hopeless = reading.record.obstacle or len(reading.others) > 4 or not reading.failures
            if hopeless or not sampler.trials_left:
                return NO_ANSWER
            sampler.take([first], full=True)
        boundary = interpret([first], {0: reading}, Estimate(Status.FOUND, first_bad=0), False)
        return boundary.noting(
            f"No release before {first.label} passes, so it may have come earlier."
        )

    def _nothing(self, rounds: int) -> Boundary:
        driver = self.driver
        driver.stages.append(driver.stage(_TITLE, self.candidates))
        confidence = driver.sampler.rules.confidence
        untested = [c.label for c in self.candidates if not driver.passed(c)]
        if not rounds or len(untested) == len(self.candidates):
            return NO_ANSWER
        estimate = Estimate(
            Status.NOT_REPRODUCED, ruled_out_rate=1 - (1 - confidence) ** (1 / rounds)
        )
        boundary = Boundary(estimate.status, estimate, {}, confidence=confidence)
        return boundary.noting(*[f"These could not be tested: {names(untested)}."] * bool(untested))
