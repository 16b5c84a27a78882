"""Putting a finished search into words, with every caveat that goes with it."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import canonicalize_name

from bisector.bisection.candidates import Candidate
from bisector.bisection.driver import Driver, Searched
from bisector.bisection.search.step import Status
from bisector.model import Finding, Trial

MOST_NAMED = 6


def names(labels: list[str]) -> str:
    more = f" and {len(labels) - MOST_NAMED} more" if labels[MOST_NAMED:] else ""
    return ", ".join(labels[:MOST_NAMED]) + more


def noted(finding: Finding, *notes: str) -> Finding:
    return replace(finding, notes=tuple(dict.fromkeys((*finding.notes, *notes))))


def joint(*confidences: float | None) -> float | None:
    """An answer that rests on several searches is right only if they all are."""
    doubts = [1 - confidence for confidence in confidences if confidence is not None]
    return max(0.0, 1 - sum(doubts)) if doubts else None


def describe(searched: Searched, kind: str, subject: str, fix: bool = False) -> Finding:
    """With `fix`, candidates run from new to old, and the boundary is where the failure went."""
    answer, status = searched.answer, searched.status
    example = searched.example or _any_failure(searched)
    finding = Finding(
        status.value,
        kind=kind,
        subject=subject,
        confidence=answer.confidence if answer.confidence else None,
        failure_rate=answer.failure_rate,
        ruled_out_rate=answer.ruled_out_rate,
    )
    if example and example.cut_short:
        finding = noted(finding, "Trials were only cut short, so they may be slow and not hung.")
    elif example and example.signature and status is not Status.NOT_REPRODUCED:
        shown = {"signature": example.signature.title, "stack": example.stack, "log": example.log}
        finding = replace(finding, **shown)  # type: ignore[arg-type]
    suspects = [candidate.label for candidate in searched.suspects]
    good = searched.last_good
    if searched.located and good:
        older, newer = (searched.suspects[-1], good) if fix else (good, searched.suspects[-1])
        finding = replace(finding, differences=differences(older, newer, subject))
        finding = _fixed(finding, searched) if fix else replace(finding, last_good=good.label)
        if not fix and status is Status.FOUND:
            finding = replace(finding, first_bad=suspects[0])
        elif not fix:
            finding = replace(finding, suspects=tuple(suspects))
    elif status is Status.ALWAYS_BAD and _untested(searched, 0):
        finding = replace(finding, status=Status.INCONCLUSIVE.value, confidence=None)
    elif status is Status.NOT_REPRODUCED and _untested(searched, len(searched.candidates) - 1):
        finding = replace(
            finding, status=Status.INCONCLUSIVE.value, confidence=None, ruled_out_rate=None
        )
    elif status is Status.INCONCLUSIVE:
        finding = replace(finding, suspects=tuple(suspects[::-1] if fix else suspects))
    return noted(finding, *_caveats(searched, finding, fix))


def _any_failure(searched: Searched) -> Trial | None:
    others = (
        t for _, reading in sorted(searched.readings.items(), reverse=True) for t in reading.others
    )
    return next(others, None)


def _untested(searched: Searched, index: int) -> str | None:
    """Why a candidate that was tried gave no evidence."""
    reading, record = searched.readings.get(index), searched.candidates[index].record
    if not reading or reading.runs or not record:
        return None
    failure = next((trial.signature for trial in reading.others), None)
    return (
        f"fails another way ({failure.title})"
        if failure
        else record.obstacle and f"cannot run ({record.obstacle})"
    )


def _fixed(finding: Finding, searched: Searched) -> Finding:
    """The fix is the first candidate that passes. A changed symptom on the way is no fix."""
    passing = searched.answer.last_good
    assert passing is not None
    labels = [candidate.label for candidate in searched.candidates]
    last_bad = labels.index(searched.suspects[-1].label, passing)
    between = range(passing + 1, last_bad)
    failing = [index for index in between if (r := searched.readings.get(index)) and r.others]
    finding = replace(finding, last_bad=labels[last_bad])
    changes: dict[str, str] = {}
    for index in reversed(failing):
        if signature := searched.readings[index].others[0].signature:
            changes.setdefault(signature.title, labels[index])
    notes = [
        f"At {label} the symptom changes to: {title}. That is no fix."
        for title, label in changes.items()
    ]
    unknown = labels[passing : min([*failing, last_bad])]
    if len(unknown) > 1:
        return noted(replace(finding, status="range", suspects=tuple(unknown[::-1])), *notes)
    return noted(replace(finding, status="found", first_fixed=labels[passing]), *notes)


def _caveats(searched: Searched, finding: Finding, fix: bool) -> Iterator[str]:
    answer, candidates = searched.answer, searched.candidates
    if not searched.located:
        for end, index in (("good", 0), ("bad", len(candidates) - 1)):
            if why := _untested(searched, index):
                yield f"The {end} end, {candidates[index].label}, {why}."
    if finding.status == "inconclusive" and searched.status is Status.ALWAYS_BAD:
        first = candidates[min(i for i, r in searched.readings.items() if r.failures)].label
        yield f"Nothing passed: the failure shows in {first} already. Give a good end that runs."
    if finding.status == "inconclusive" and searched.status is Status.NOT_REPRODUCED:
        yield "What could be tested passes, but the failure may be in what could not."
    good_end = searched.readings.get(0)
    swapped = (answer.background_rate or 0) > (answer.failure_rate or 0)
    if swapped or (searched.status is Status.NOT_REPRODUCED and good_end and good_end.others):
        yield "The good end fails and the bad end does not. Swap them to search the other way."
    if finding.status == "range":
        reasons: dict[str, list[str]] = {}
        for index in answer.suspects:
            if why := _untested(searched, index):
                reasons.setdefault(why, []).append(candidates[index].label[:40])
        for why, labels in list(reasons.items())[:MOST_NAMED]:
            yield f"{names(labels)}: {why}."
    if searched.located and answer.background_rate:
        side = "after the fix" if fix else "before the boundary"
        yield f"The failure also shows {side}, in {answer.background_rate:.0%} of trials."
    if any(change.startswith("platform ") for change in finding.differences):
        yield "The platform changes at this boundary too, so it may be the cause."
    elif finding.differences and finding.kind in ("releases", "commits"):
        yield (
            "More than the searched package changes at this boundary. To rule that out, pin it "
            "with --with, or use --deps latest."
        )


def differences(good: Candidate, bad: Candidate, subject: str) -> tuple[str, ...]:
    """What else changes between two environments."""
    one, other = good.record, bad.record
    if not (one and one.cell and one.environment and other and other.cell and other.environment):
        return ()
    before, after = one.environment, other.environment
    skip: set[str] = {canonicalize_name(subject)}
    # A package that is installed under another name on this platform, or built from a commit.
    skip |= {
        canonicalize_name(pin.partition("==")[0])
        for pin in set(one.cell.recipe.pins) ^ set(other.cell.recipe.pins)
        if pin.partition("==")[2] in (good.label, bad.label)
    }
    skip |= {
        line.split()[0] for line in after.lock.splitlines() if after.commit and after.commit in line
    }
    pairs = {
        "python": (before.python, after.python),
        "platform": (one.cell.platform.name, other.cell.platform.name),
    }
    changed = [
        f"{name} {a} -> {b}" for name, (a, b) in pairs.items() if a != b and name not in skip
    ]
    for old, new in (
        (before.packages, after.packages),
        (before.image_packages, after.image_packages),
        (one.cell.env, other.cell.env),
    ):
        changed += [
            f"{name} {old.get(name) or 'absent'} -> {new.get(name) or 'absent'}"
            for name in sorted({*old, *new} - skip)
            if old.get(name) != new.get(name)
        ]
    return tuple(changed)


def finish(finding: Finding, driver: Driver) -> Finding:
    """Add what the whole bisection took."""
    sampler = driver.sampler
    finding = replace(
        finding,
        case=sampler.case.name,
        trials=len(sampler.trials),
        reused_trials=sampler.reused,
        environments=sampler.environments,
        stages=tuple(driver.stages),
        held=sampler.held,
    )
    if not sampler.trials_left and finding.status not in ("found", "range", "always_bad"):
        timed = sampler.rules.deadline is not None
        limit = "its time budget" if timed else f"the limit of {sampler.rules.max_trials} trials"
        finding = noted(
            finding, f"The search stopped at {limit}. Run it again with more; it keeps its trials."
        )
    return finding
