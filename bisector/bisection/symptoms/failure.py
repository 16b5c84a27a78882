"""This oracle hunts one hang or crash."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from bisector.bisection.boundary import Boundary
from bisector.bisection.evidence import Observation, Reading, Record, Taint, Verdict
from bisector.bisection.symptoms.base import Oracle
from bisector.bisection.symptoms.matching import telling_part
from bisector.bisection.symptoms.pace import Pace
from bisector.bisection.symptoms.suites import Age, TestHistory
from bisector.identity import NOISY_VALUES, Identity, same_place
from bisector.model import Case
from bisector.outcomes import Outcome, Signature, Trial, signature_of, signatures_of
from bisector.trials.diagnosis.suites import has_passed, test_key
from bisector.trials.executor import Limits

_MOST_AT_THE_END = 8
_COSTLY_SECONDS = 90


class FailureOracle(Oracle):
    """The failure is the one that the user describes, or else the one at the bad end.

    Of a suite's failures at the bad end, it is one whose test passes at the good end.
    """

    def __init__(self, symptom: str | None = None, pattern: re.Pattern[str] | None = None) -> None:
        self._symptom = symptom
        self._pattern = pattern
        self.installs = symptom == Outcome.BROKEN
        # Installs fail in many ways, so the bad end says which one is hunted.
        self.described = bool((symptom and not self.installs) or pattern)
        self._settled = False  # later searches hunt the same failure
        self._target: Signature | None = None
        self._rewordings: dict[Signature, list[Signature]] = defaultdict(list)  # by target
        self._pace: Pace | None = None
        self._identity = Identity()
        self._history = TestHistory(self._identity)
        # The failures that fit the user's description, by the trial's id.
        self._fitting: dict[str, Sequence[Signature]] = {}
        self._matching_tests: dict[str, Signature] = {}
        self._other_tests: set[str] = set()  # they fail at an end, and are not hunted
        self._needs_all_tests = False
        self._repeats: dict[object, list[Signature]] = defaultdict(list)

    # Judging trials

    def notice(self, seen: Observation) -> None:
        trial = seen.trial
        if trial.untested:
            return
        self._history.add(trial)
        if trial.outcome is Outcome.PASS:
            self._pace = (self._pace or Pace()).including(trial)
        elif trial.signature:
            self._learn_what_varies(trial)
            if fitting := self._described_failures(seen):
                self._fitting[trial.id] = fitting
                if self.described:
                    self._matching_tests |= {failure.test: failure for failure in fitting}

    def _learn_what_varies(self, trial: Trial) -> None:
        """Compare each failure with its repeats. Two tests that fail together are no repeats."""
        failures = signatures_of(trial)
        alike = Counter((failure.kind, failure.place) for failure in failures)
        for failure in failures:
            is_alone = alike[failure.kind, failure.place] == 1
            test = "" if is_alone else failure.test
            key = (
                trial.environment,
                trial.sample,
                trial.cut_short,
                failure.kind,
                failure.place,
                test,
            )
            self._repeats[key].append(failure)
            self._identity.learn(self._repeats[key][-20:])

    def _described_failures(self, seen: Observation) -> Sequence[Signature]:
        trial, pattern = seen.trial, self._pattern
        failures = signatures_of(trial)
        if self._symptom in (Outcome.HANG, Outcome.CRASH):
            hangs = self._symptom == Outcome.HANG
            failures = tuple(own for own in failures if (own.kind == "hang") == hangs)
        elif self._symptom not in (None, trial.outcome.value):
            return ()
        if not pattern or not failures:
            return failures
        if named := [own for own in failures if any(map(pattern.search, (own.title, own.test)))]:
            return named
        stacks = ((own, telling_part(trial.showing(own).stack or "", trial)) for own in failures)
        if quoted := [own for own, stack in stacks if pattern.search(stack)]:
            return quoted
        return failures if pattern.search(telling_part(seen.read_log(), trial)) else ()

    def judge(self, seen: Observation) -> Verdict:
        trial = seen.trial
        if trial.outcome is Outcome.PASS:
            return Verdict.SKIP if self._unpassed(trial) else Verdict.GOOD
        hunted = self._hunted(trial)
        if hunted and hunted is not trial.signature:
            return Verdict.BAD  # that test had failed, whatever became of the trial afterwards
        if not hunted and self._is_good_despite_failures(trial):
            return Verdict.GOOD
        if not self._still_counts(trial):
            return Verdict.UNDECIDED
        if hunted:
            return Verdict.BAD if self._is_final(trial) else Verdict.LIKELY_BAD
        is_whole = self._is_final(trial) and not trial.stopped_early
        return Verdict.SKIP if is_whole else Verdict.UNDECIDED

    def _is_good_despite_failures(self, trial: Trial) -> bool:
        """Say whether the trial's failures cannot have hidden the hunted one."""
        target, failures = self._target, signatures_of(trial)
        unexpected = [own for own in failures if own.test not in self._other_tests]
        if self._hunted_tests():
            moved = target and any(_may_have_moved(target, own) for own in unexpected)
            return not moved and not self._unpassed(trial)
        if target:  # it belongs to no test, and has shown beside these very failures
            return not unexpected and not trial.cut_short and not trial.stopped_early
        return not self.described and self._history.has_only_old_failures(trial)

    def shown(self, trial: Trial) -> Trial:
        hunted = self._hunted(trial)
        return trial.showing(hunted) if hunted else trial

    def title(self, trial: Trial) -> str:
        return signature_of(self.shown(trial)).title

    def contrast(self, trial: Trial) -> str:
        if not trial.signature:
            test = self._unpassed(trial)[0].test
            is_skipped = any(
                test_key(p) in trial.skipped_tests for p in (test, test.split("::")[0])
            )
            return f"{test} {'is skipped, or expected to fail' if is_skipped else 'does not run'}"
        if self._target and self._target.test:
            own = (failure for failure in trial.later_failures if failure.test == self._target.test)
            trial = trial.showing(next(own, trial.signature))
        assert trial.signature
        parts = [trial.signature.title]
        if self._target and self._target.title == trial.signature.title:
            parts += self._identity.differences(self._target, trial.signature)
        return ", ".join(parts)

    def _wordings(self) -> list[Signature]:
        return [self._target, *self._rewordings[self._target]] if self._target else []

    def _is_target(self, signature: Signature) -> bool:
        return any(self._identity.same(known, signature) for known in self._wordings())

    def _hunted(self, trial: Trial) -> Signature | None:
        """Return the hunted failure as the trial shows it, if it does."""
        if self._target:
            found = (self._history.like(trial, known) for known in self._wordings())
            return next(filter(None, found), None)
        return next(iter(self._fitting.get(trial.id, ())), None) if self.described else None

    def _hunted_tests(self) -> list[Signature]:
        """Return a failure of each test that is hunted, if the failure belongs to certain tests."""
        if target := self._target:
            return [target] if target.test and not self._identity.is_noisy(target, "test") else []
        if "" in self._matching_tests:
            return []
        matching = list(self._matching_tests.values())
        return list(filter(self._history.has_ever_passed, matching)) or matching

    def _unpassed(self, trial: Trial) -> list[Signature]:
        return [failure for failure in self._hunted_tests() if not has_passed(trial, failure)]

    def _still_counts(self, trial: Trial) -> bool:
        """Say whether the trial is still evidence.

        A trial that was stopped counts only while no pass has come near its time.
        """
        pace = self._pace
        if trial.cut_short:
            return bool(pace and pace.outlasted_by(trial))
        return not _reached_limit(trial) or not pace or pace.passed_by(trial)

    def _is_final(self, trial: Trial) -> bool:
        """Say whether the trial's verdict is final.

        A trial is not known to hang if healthy trials come near the limit that it reached.
        """
        pace = self._pace
        slow = _reached_limit(trial) and pace and not pace.outlasted_by(trial)
        return not trial.cut_short and not slow

    # Running trials

    def limits(self, record: Record, full: bool) -> Limits | None:
        limits = self._time_limits(record, full)
        if not record.cell or not (self._needs_all_tests or self._stops_too_early(record)):
            return limits
        case = record.cell.case
        return replace(limits or Limits(case.timeout, case.idle_timeout), all_tests=True)

    def _stops_too_early(self, record: Record) -> bool:
        """Say whether another failure stopped the suite, before it had come to the hunted test."""
        stopped = (seen for seen in record.seen if seen.trial.stopped_early)
        return any(self.judge(seen) is Verdict.UNDECIDED for seen in stopped)

    def _time_limits(self, record: Record, full: bool) -> Limits | None:
        if not self._pace or not record.cell:
            return None
        may_hang = self._target.kind == "hang" if self._target else self._symptom != "crash"
        unfinished = [t for t in record.trials if self._still_counts(t) and not self._is_final(t)]
        # A trial that was cut short somewhere else has not shown how it would end.
        elsewhere = (self._target or self.described) and not all(map(self._hunted, unfinished))
        return self._pace.limits(record.cell.case, full or not may_hang or bool(elsewhere))

    def bad_seconds(self, case: Case) -> float:
        if not self._target or self._target.kind != "hang":
            return 0.0
        limits = self._pace and self._pace.limits(case, full=False)
        return limits.timeout if limits else case.timeout

    # During a search

    def study(self, records: Mapping[int, Record], last: int) -> int | None:
        ran = [i for i, record in records.items() if any(not t.untested for t in record.trials)]
        top = max(ran, default=0)
        earlier = [records[index] for index in sorted(ran) if index < top]
        age = None
        if not self._settled:
            blocked = all(index in records for index in range(top, last + 1))
            # Until the bad end has been tried, a failure at the good end is not the hunted one.
            learning = top > 0 and (blocked or top > min(ran) or last in records)
            self._target, age = self._choose(records[top], earlier) if learning else (None, None)
            self._other_tests = set()
        if not ran:
            return None
        self._learn_from_other_failures(records.values(), [*earlier[:1], records[top]])
        end = records[top]
        if age is Age.OLD and self._may_have_a_new_failure(end):
            self._needs_all_tests = True
            return top
        if self._target:
            trials = [trial for record in records.values() for trial in record.trials]
            if self.needs_repeat(end, trials) or self._needs_second_failure(records, top):
                return top
        return None

    def _may_have_a_new_failure(self, end: Record) -> bool:
        """Say whether a bad end with only old failures needs another trial.

        Its suite may have stopped before the new failure, or that may be a flaky one.
        """
        if end.obstacle or not any(t.passed_tests or t.stopped_early for t in end.trials):
            return False
        is_costly = sum(trial.seconds for trial in end.trials) > _COSTLY_SECONDS
        return len(end.seen) < (_MOST_AT_THE_END if is_costly else 2 * _MOST_AT_THE_END)

    def _by_bug(self, sightings: Iterable[Trial]) -> dict[Signature, list[Trial]]:
        return self._history.by_bug(sightings, lambda trial: self._fitting[trial.id])

    def _choose(
        self, end: Record, earlier: Sequence[Record]
    ) -> tuple[Signature | None, Age | None]:
        """Return the failure to hunt, and its age: the commonest of the bad end's newest ones.

        Another takes the target's place only with a clear lead.
        """
        failed = self.sightings(end)
        # What a trial does in the end outweighs where it was when it was cut short.
        groups = self._by_bug([trial for trial in failed if self._is_final(trial)] or failed)
        ranks = {
            failure: self._history.rank(failure, len(same), len(end.trials), earlier)
            for failure, same in groups.items()
        }
        if not ranks:
            return None, None
        age = min(own for own, _ in ranks.values())
        if self.described:
            # All that fits the description is hunted, unless some of it is red anyway.
            mixed = any(own is not age for own, _ in ranks.values())
            red_before = any(t.passed_tests for r in earlier[:1] for t in self.sightings(r))
            if age is not Age.NEW or not (mixed or red_before):
                return None, age
        leads = {failure: lead for failure, (own, lead) in ranks.items() if own is age}
        leader = max(leads, key=leads.__getitem__)
        held = sum(lead for failure, lead in leads.items() if self._is_target(failure))
        return self._target if held and leads[leader] <= held + 1 else leader, age

    def _learn_from_other_failures(self, records: Iterable[Record], ends: Sequence[Record]) -> None:
        """Learn which other tests are red at the ends, and how long a good but red trial takes."""
        target = self._target
        for trial in (trial for end in ends for trial in end.trials):
            hunted = self._hunted(trial)
            if target and (hunted or has_passed(trial, target)):
                others = (own for own in signatures_of(trial) if own is not hunted)
                self._other_tests.update(own.test for own in others if own.test)
        for record in records:
            self._needs_all_tests = self._needs_all_tests or self._stops_too_early(record)
            for seen in record.seen:
                is_red = seen.trial.failed and seen.trial.passed_tests
                if is_red and not _reached_limit(seen.trial) and self.judge(seen) is Verdict.GOOD:
                    self._pace = (self._pace or Pace()).including(seen.trial)

    def _needs_second_failure(self, records: Mapping[int, Record], top: int) -> bool:
        """Say whether the bad end must fail again before its failure is trusted.

        One failure at the bad end may be an outage, so it must recur after a pass elsewhere.
        """
        end = self.read(records[top])
        if self._settled or self.described or end.passes or end.record.obstacle:
            return False
        hunted = [seen for seen, verdict in end.judged if verdict.is_bad]
        stored_twice = any(Taint.EARLIER_RUN in seen.taints for seen in hunted[1:])
        if not hunted or stored_twice or len(end.judged) >= _MOST_AT_THE_END:
            return False
        later_passes = [
            seen.order
            for record in records.values()
            for seen in record.seen
            if seen.trial.outcome is Outcome.PASS and seen.order > hunted[0].order
        ]
        return bool(later_passes) and hunted[-1].order < min(later_passes)

    def follow_rewording(self, records: Mapping[int, Record]) -> int | None:
        """Learn other wordings of the failure. Return an index if that takes another trial.

        A failure that differs only in its message is the hunted one if nothing passes between. So
        the search looks for the two neighbours between which the message changed. If it meets a
        pass instead, the other wording is an older bug, and stays no evidence.
        """
        while self._target:
            readings = {index: self.read(record) for index, record in records.items()}
            edge = min((index for index, r in readings.items() if r.failures), default=0)
            below = [index for index in sorted(readings, reverse=True) if index < edge]
            nearest = next(
                (i for i in below if readings[i].passes or self._reworded(readings[i])), None
            )
            if nearest is None or readings[nearest].passes:
                break
            if untried := [index for index in range(nearest + 1, edge) if index not in records]:
                return untried[len(untried) // 2]
            self._rewordings[self._target] += self._reworded(readings[nearest])
        return None

    def _reworded(self, reading: Reading) -> list[Signature]:
        """Return the reading's failures that differ from the hunted one only in their message."""
        return [
            signature
            for seen, verdict in reading.judged
            if verdict is Verdict.SKIP
            for signature in self._fitting.get(seen.trial.id, ())
            if any(self._identity.differs_only_in_wording(w, signature) for w in self._wordings())
        ]

    def conclude(self, boundary: Boundary) -> Boundary:
        if boundary.located:
            self._settled = True
        elif self._matches_only_passes(list(boundary.readings.values())[-1:]):
            return boundary.noting(
                "--match matches only trials that pass, and a pass is never the failure. To hunt a "
                "warning, make it fail: add --env PYTHONWARNINGS=error, or give pytest -W error."
            )
        return boundary

    def _matches_only_passes(self, readings: Iterable[Reading]) -> bool:
        if not self._pattern or self._fitting:
            return False
        passes = [seen for r in readings for seen, verdict in r.judged if verdict is Verdict.GOOD]
        return any(self._pattern.search(telling_part(s.read_log(), s.trial)) for s in passes[:3])

    # During a scan

    def sightings(self, record: Record) -> list[Trial]:
        """Return the failures that fit the user's description, whichever bug they are."""
        return [t for t in record.trials if t.id in self._fitting and self._still_counts(t)]

    def targets(self, sightings: Sequence[Trial]) -> dict[Hashable, list[Trial]]:
        return dict(self._history.distinct(self._by_bug(sightings)).items())

    def is_severe(self, target: Signature) -> bool:
        return target.kind == "hang" or target.kind.startswith("SIG")

    def hunt(self, target: Signature) -> bool:
        reworded = [each for own in self._rewordings.values() for each in own]
        if not self._rewordings[target] and any(self._identity.same(r, target) for r in reworded):
            return False
        self._target, self._settled = target, True
        return True

    def needs_repeat(self, record: Record, sightings: Sequence[Trial]) -> bool:
        """Say whether repeats of this record may show that two failures are one.

        Similar failures may differ only in a part that varies from trial to trial.
        """
        own = [signature_of(self.shown(trial)) for trial in self.sightings(record)]
        if record.obstacle or not 0 < len(own) < NOISY_VALUES or len(record.seen) > 20 * len(own):
            return False
        if len(own) > 1 and self._identity.same(own[0], own[1]):
            return False
        shown = (self.shown(trial) for trial in sightings if not trial.untested)
        others = (trial.signature for trial in shown if trial.signature)
        return any(
            same_place(own[0], other) and not self._identity.same(own[0], other) for other in others
        )

    def looks_bad(self, record: Record) -> bool:
        if self._settled or self.described:
            return super().looks_bad(record)
        return not all(map(self._history.has_only_old_failures, self.sightings(record)))


def _reached_limit(trial: Trial) -> bool:
    """Say whether the trial ran into its time limit, so that it may only have been slow."""
    is_hang = trial.outcome is Outcome.HANG and not trial.stuck
    return is_hang and not signature_of(trial).is_test_timeout


def _may_have_moved(target: Signature, other: Signature) -> bool:
    """Say whether another test's failure may be the hunted bug, which struck elsewhere."""
    if target.kind.startswith("SIG"):  # spoiled memory can crash anywhere
        return other.kind == target.kind
    is_in_the_test = target.place in re.findall(r"\w+", target.test.partition("[")[0])
    messages = {f" {each.detail}".rsplit(" [", 1)[0] for each in (target, other)}  # without the ids
    return same_place(target, other) and len(messages) == 1 and not is_in_the_test
