"""No end is known: find a failure among the releases, then where it came and where it went."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from bisector.bisection.boundary import Boundary, interpret, names
from bisector.bisection.candidates import Candidate, Subject
from bisector.bisection.conclusion import NO_ANSWER, Conclusion
from bisector.bisection.driver import Driver, misuse
from bisector.bisection.evidence import Doubt, Record
from bisector.bisection.kinds.releases import as_candidates, selected
from bisector.bisection.oracles.failure import FailureOracle
from bisector.bisection.search.step import Estimate, Status
from bisector.errors import UsageError
from bisector.findings import Window
from bisector.model import Signature, Trial

# Past this time, a scan that has met a hang or a signal stops looking for others, and one that has
# met nothing starts no further round.
_SCAN_SECONDS = 180
_MOST_ROUNDS = 45  # rules out a failure in one trial of ten, at any one release
_MOST_FAILURES = 6
_MOST_TRIES = 30  # to see a flaky failure again
_TITLE = "every release"


def scan_versions(driver: Driver, subject: Subject, package: str, versions: str) -> Conclusion:
    candidates = as_candidates(subject, package, selected(subject, package, [versions]))
    if not isinstance(driver.oracle, FailureOracle):
        if not candidates[1:]:
            raise UsageError(f"'{versions}' is one release of {package}. Give a range to compare.")
        return Conclusion("releases", package, *driver.survey(f"releases of {package}", candidates))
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
        driver = self.driver
        found: list[tuple[bool, int, Window, Conclusion, Signature]] = []
        dropped = None
        # What looked like failures may all be dropped, and then the looking starts again.
        while not found and dropped != len(driver.retractions):
            dropped, rounds = len(driver.retractions), self._look()
            for signature in list(self._failures())[:_MOST_FAILURES]:
                self.oracle.hunt(signature)
                for position, came, went in self._windows():
                    assert came.example
                    title = self.oracle.title(came.example[0])
                    good = came.good.label if came.good else None
                    window = Window(title, good, came.found, went.found if went else None)
                    conclusion = Conclusion("releases", self.package, came, went)
                    found.append((_is_grave(signature), position, window, conclusion, signature))
        if not found:
            return Conclusion("releases", self.package, self._nothing(rounds))
        windows = tuple(each[2] for each in sorted(found, key=lambda each: each[1]))
        *_, chosen, signature = max(found, key=lambda each: each[:2])
        best = replace(chosen, windows=windows)
        self.oracle.hunt(signature)
        driver.restart(*filter(None, [best.boundary, best.went]))
        untried = [c.label for c in self.candidates if not driver.sampler.record(c).seen]
        if untried and not self.oracle.described:
            return best.noting(f"Other failures may hide in releases not tried: {names(untried)}.")
        return best

    def _failed(self, candidate: Candidate) -> list[Trial]:
        return self.oracle.failures(self.driver.sampler.record(candidate))

    def _failures(self) -> dict[Signature, list[Trial]]:
        """Those asked for, or else all: hangs and signals first, then the newest."""
        groups = self.oracle.by_bug(
            trial for c in reversed(self.candidates) for trial in self._failed(c)
        )
        return dict(sorted(groups.items(), key=lambda group: not _is_grave(group[0])))

    def _look(self) -> int:
        """Try every release, and again while nothing fails. Gives the rounds completed."""
        driver, sampler, start = self.driver, self.driver.sampler, time.monotonic()
        list(sampler.recall(self.candidates))
        order = [self.candidates[index] for index in _coarse_to_fine(len(self.candidates))]

        def is_due(candidate: Candidate) -> bool:
            reading = driver.read(candidate)
            ended = reading.others or self._failed(candidate)
            fresh = any(Doubt.EARLIER_RUN not in seen.doubts for seen in reading.record.seen)
            # Stored trials count toward the rounds, but each release is seen afresh once.
            return not reading.record.obstacle and (
                not fresh or (not ended and reading.passes < rounds)
            )

        for rounds in range(1, _MOST_ROUNDS + 1):
            while (waiting := list(filter(is_due, order))) and sampler.trials_left:
                first = next(iter(self._failures()), None)
                late = time.monotonic() - start > _SCAN_SECONDS
                enough = first and (self.oracle.described or (late and _is_grave(first)))
                if enough and self._confirm():
                    return rounds - 1
                stage = driver.stage(_TITLE, self.candidates)
                sampler.listener.search(stage, f"looking for a failure, round {rounds}")
                # The first pass gives the healthy time, which lets later hangs be cut short.
                sampler.take(list(map(sampler.record, waiting[: sampler.width])))
            if self._confirm() or waiting or time.monotonic() - start > _SCAN_SECONDS:
                return rounds - bool(waiting)
        return _MOST_ROUNDS

    def _confirm(self) -> bool:
        """Whether a failure stands, once each has been seen afresh, alone and to its end."""
        sampler, tried = self.driver.sampler, Counter[Record]()
        while sampler.trials_left:
            if self.driver.retract() is None:
                continue
            failures, due = self._failures(), None
            every = [trial for same in failures.values() for trial in same]
            for signature, same in list(failures.items())[:_MOST_FAILURES]:
                self.oracle.hunt(signature)
                own = [
                    self.driver.read(c)
                    for c in self.candidates
                    if any(t in same for t in self._failed(c))
                ]
                record, unseen = (
                    own[0].record,
                    not any(reading.trusted.confirmed for reading in own),
                )
                if self.oracle.needs_repeat(record, every) or (
                    unseen and tried[record] < _MOST_TRIES and not record.obstacle
                ):
                    due = due or (record, unseen)
            if not due:
                break
            tried[due[0]] += 1
            sampler.take([due[0]], full=due[1])
        return bool(self._failures())

    def _windows(self) -> Iterator[tuple[int, Boundary, Boundary | None]]:
        """Each time that the hunted failure came and went, with where it first showed."""
        driver, candidates, start = self.driver, self.candidates, 0
        while later := [
            i for i in range(start, len(candidates)) if driver.looks_bad(candidates[i])
        ]:
            driver.restart()
            driver.expect(2)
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
        for _ in range(_MOST_TRIES):
            reading = driver.read(first)
            if reading.trusted.confirmed or reading.record.obstacle or not reading.failures:
                break
            sampler.take([reading.record], full=True)
        if not (reading := driver.read(first)).trusted.confirmed:
            return NO_ANSWER
        boundary = interpret([first], {0: reading}, Estimate(Status.FOUND, first_bad=0), False)
        return boundary.noting(
            f"No release before {first.label} passes, so it may have come earlier."
        )

    def _nothing(self, rounds: int) -> Boundary:
        driver = self.driver
        driver.stages.append(driver.stage(_TITLE, self.candidates))
        ends = [self.driver.read(end).others for end in (self.candidates[0], self.candidates[-1])]
        if not any(map(driver.passed, self.candidates)) and all(
            end and end[-1].misuse for end in ends
        ):
            raise misuse(ends[1][-1])
        confidence = driver.sampler.rules.confidence
        untested = [c.label for c in self.candidates if not driver.passed(c)]
        if not rounds or len(untested) == len(self.candidates):
            return NO_ANSWER
        estimate = Estimate(
            Status.NOT_REPRODUCED, ruled_out_rate=1 - (1 - confidence) ** (1 / rounds)
        )
        readings = {c: driver.read(c) for c in self.candidates if driver.passed(c)}
        boundary = Boundary(estimate.status, estimate, readings, confidence=confidence)
        boundary = boundary.noting(*self.oracle.remarks(list(readings.values())))
        return boundary.noting(*[f"These could not be tested: {names(untested)}."] * bool(untested))
