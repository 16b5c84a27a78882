"""No end is known: find a failure among the releases, then where it came and where it went."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from bisector.bisection.candidates import Candidate, Subject
from bisector.bisection.driver import Driver, evidence
from bisector.bisection.findings import describe, joint, names, noted
from bisector.bisection.kinds.releases import Boundary, as_candidates, selected
from bisector.bisection.oracles.failure import group, read, stands
from bisector.model import Finding, Outcome, Signature, Stage, Window

# Past this time, a scan that has met a hang or a signal stops looking for others, and one that has
# met nothing starts no further round.
_SCAN_SECONDS = 180
_MOST_ROUNDS = 45  # rules out a failure in one trial of ten, at any one release
_MOST_FAILURES = 6


def scan_versions(driver: Driver, subject: Subject, package: str, versions: str) -> Boundary:
    candidates = as_candidates(subject, package, selected(subject, package, [versions]))
    rounds = _scan(driver, candidates)
    wanted = driver.sampler.rules.wanted
    signatures = _failures(driver, candidates)
    found: list[tuple[tuple[object, ...], Boundary]] = []
    for signature in signatures[:_MOST_FAILURES]:
        driver.target, driver.settled, driver.failure_rate = signature, True, None
        for position, boundary in _windows(driver, package, candidates):
            found.append(((_is_grave(signature), position), boundary))
    if not found:
        return Boundary(_nothing(driver, package, candidates, rounds))
    best = max(found, key=lambda item: item[0])[1]
    each = [b.finding for _, b in sorted(found, key=lambda item: item[0][1:])]
    windows = tuple(
        Window(f.signature or "", f.last_good, f.first_bad, f.first_fixed) for f in each
    )
    finding = replace(best.finding, windows=windows)
    untried = [c.label for c in candidates if not driver.sampler.record(c).seen]
    if untried and not wanted:
        finding = noted(
            finding, f"Other failures may hide in releases not tried: {names(untried)}."
        )
    return replace(best, finding=finding)


def _is_grave(signature: Signature) -> bool:
    return signature.kind == "hang" or signature.kind.startswith("SIG")


def _coarse_to_fine(size: int) -> list[int]:
    order, spans = [size - 1, 0], [(0, size - 1)]
    for low, high in spans:
        if high - low > 1:
            order.append(middle := (low + high + 1) // 2)
            spans += [(middle, high), (low, middle)]
    return list(dict.fromkeys(order))


def _failures(driver: Driver, candidates: Sequence[Candidate]) -> list[Signature]:
    """Those asked for, or else all: hangs and signals first, then the newest."""
    sampler, pace = driver.sampler, driver.sampler.pace
    seen = [each for c in reversed(candidates) if c.record for each in c.record.seen]
    failed = [
        e.trial for e in seen if stands(e.trial, pace) and (e.asked_for or not sampler.rules.wanted)
    ]
    groups = group(failed)
    return sorted(groups, key=lambda s: (not _is_grave(s), failed.index(groups[s][0])))


def _scan(driver: Driver, candidates: Sequence[Candidate]) -> int:
    """Try every release, and again while nothing fails. Gives the rounds completed."""
    sampler, start = driver.sampler, time.monotonic()
    list(sampler.recall(candidates))
    order = [candidates[index] for index in _coarse_to_fine(len(candidates))]

    def due(rounds: int) -> list[Candidate]:
        pace, waiting = sampler.pace, []
        for candidate in order:
            record = sampler.record(candidate)
            failed = any(stands(trial, pace) for trial in record.trials)
            passes = sum(trial.outcome is Outcome.PASS for trial in record.trials)
            waiting += [candidate] * (not record.obstacle and not failed and passes < rounds)
        return waiting

    for rounds in range(1, _MOST_ROUNDS + 1):
        while (waiting := due(rounds)) and sampler.trials_left:
            failures = _failures(driver, candidates)
            late = time.monotonic() - start > _SCAN_SECONDS
            if failures and (sampler.rules.wanted or (late and _is_grave(failures[0]))):
                return rounds - 1
            sampler.listener.search(
                _stage(driver, candidates), f"looking for a failure, round {rounds}"
            )
            # The first pass gives the healthy time, which lets later hangs be cut short.
            batch = waiting[: sampler.executor.width]
            sampler.take([(candidate, driver.cut(candidate)) for candidate in batch])
        if _confirm(driver, candidates) or waiting or time.monotonic() - start > _SCAN_SECONDS:
            return rounds - bool(waiting)
    return _MOST_ROUNDS


def _confirm(driver: Driver, candidates: Sequence[Candidate]) -> bool:
    """Whether a failure stands. What was only cut short may be a slow release."""
    sampler = driver.sampler
    while sampler.trials_left:
        for signature in _failures(driver, candidates):
            readings = [
                (c, read(sampler.record(c).seen, signature, sampler.pace)) for c in candidates
            ]
            failing = [(c, reading) for c, reading in readings if reading.failures]
            tried = sum(len(reading.others) + reading.passes for _, reading in failing[:1])
            if (
                not any(r.confirmed for _, r in failing)
                and tried < 2
                and not sampler.record(failing[0][0]).obstacle
            ):
                sampler.take([(failing[0][0], None)])
                break
        else:
            break
    return bool(_failures(driver, candidates))


def _stage(driver: Driver, candidates: Sequence[Candidate]) -> Stage:
    seen = (evidence(c, driver.read(c) if c.record else None) for c in candidates)
    return Stage("every release", tuple(seen))


def _windows(
    driver: Driver, package: str, candidates: Sequence[Candidate]
) -> Iterator[tuple[int, Boundary]]:
    """Each time that the driver's target came and went, with where it first showed."""

    def failing(start: int) -> list[int]:
        return [i for i in range(start, len(candidates)) if driver.read(candidates[i]).failures]

    start = 0
    while later := failing(start):
        came = _came(driver, package, candidates[start : later[0] + 1])
        went, start = None, len(candidates)
        # A pass between two failures is either a fix that did not last, or luck.
        gaps = [b - 1 for a, b in pairwise(later) if any(map(driver.passed, candidates[a + 1 : b]))]
        for end in [*gaps, len(candidates) - 1]:
            span = candidates[later[0] : end + 1]
            if any(map(driver.passed, span[1:])):
                searched = driver.search(f"where it went, in {package}", span[::-1], backwards=True)
                if searched.located and searched.last_good:
                    went = Boundary(
                        describe(searched, "releases", package, fix=True), searched, True
                    )
                    start = candidates.index(searched.last_good)
                    break
        if came.finding.signature:
            yield later[0], _combined(driver, came, went, candidates)


def _came(driver: Driver, package: str, span: Sequence[Candidate]) -> Boundary:
    sampler = driver.sampler
    for candidate in reversed(span[:-1]):  # a scan that stopped early may have left gaps
        if any(map(driver.passed, span[:-1])):
            break
        driver.try_once(candidate)
    if any(map(driver.passed, span[:-1])):
        searched = driver.search(f"where it came, in {package}", span)
        if searched.located or not any(driver.read(c).failures for c in span[:-1]):
            return Boundary(describe(searched, "releases", package), searched)
    first = next((c for c in span if driver.read(c).failures), None)
    while first and not (reading := driver.read(first)).confirmed and reading.failures:
        if not sampler.trials_left or sampler.record(first).obstacle or len(reading.others) > 4:
            return Boundary(Finding("inconclusive", subject=package))
        sampler.take([(first, None)])
    if not first or not driver.read(first).confirmed:
        return Boundary(Finding("inconclusive", subject=package))
    example = next(trial for trial in driver.read(first).failures if not trial.cut_short)
    assert example.signature
    shown = example.signature.title, example.stack, example.log
    finding = Finding("found", "", "releases", package, *shown, first_bad=first.label)
    return Boundary(
        noted(finding, f"No release before {first.label} passes, so it may have come earlier.")
    )


def _combined(
    driver: Driver, came: Boundary, went: Boundary | None, candidates: Sequence[Candidate]
) -> Boundary:
    finding = came.finding
    if went:
        fix = went.finding
        finding = replace(
            finding,
            last_bad=fix.last_bad,
            first_fixed=fix.first_fixed,
            confidence=joint(finding.confidence, fix.confidence),
            failure_rate=finding.failure_rate or fix.failure_rate,
        )
        unsure = [f"It is fixed in one of: {names(list(fix.suspects))}."] if fix.suspects else []
        finding = noted(finding, *(note for note in fix.notes if "no fix" in note), *unsure)
        return replace(came if came.searched else went, finding=finding)
    ends = (driver.read(candidate).failures for candidate in (candidates[0], candidates[-1]))
    if not came.searched and all(ends):
        driver.stages.append(_stage(driver, candidates))
        return Boundary(replace(finding, status="always_bad", first_bad=None, notes=()))
    return replace(came, finding=finding)


def _nothing(driver: Driver, package: str, candidates: Sequence[Candidate], rounds: int) -> Finding:
    driver.stages.append(_stage(driver, candidates))
    confidence = driver.sampler.rules.confidence
    untested = [candidate.label for candidate in candidates if not driver.passed(candidate)]
    if not rounds or len(untested) == len(candidates):
        return Finding("inconclusive", subject=package)
    rate = 1 - (1 - confidence) ** (1 / rounds)
    finding = Finding("not_reproduced", subject=package, confidence=confidence, ruled_out_rate=rate)
    return noted(finding, f"These could not be tested: {names(untested)}.") if untested else finding
