"""Judges a hang, a crash or a failure to install."""

from dataclasses import replace
from statistics import median

from bisector.bisection.evidence import Observation, Record
from bisector.bisection.loop import Search
from bisector.bisection.symptoms.base import Oracle
from bisector.identity import Identity
from bisector.outcomes import Outcome, Signature, Trial, signature_of, signatures_of
from bisector.text import count, duration
from bisector.trials.diagnosis.suites import has_passed
from bisector.trials.executor import Limits
from bisector.workarounds.bench import Bench
from bisector.workarounds.judges.base import Look, has_passed_wholly
from bisector.workarounds.judges.by_rate import RateJudge

_FIRST_LIMIT = 2.0  # in seconds, of a hang that no pass can be compared with
_GROWTH = 4


class FailureJudge(RateJudge):
    """Hunts the `target` if one is given, or else the first failure that the oracle accepts.

    Waiting out every hang would use up the budget. So a trial is cut short, and counts as hung if
    it is by then where the hang is. The search asks for more patience before it gives up.
    """

    def __init__(self, bench: Bench, oracle: Oracle, target: Signature | None = None) -> None:
        super().__init__(bench)
        self._oracle = oracle
        self._target = target
        self._identity = Identity()
        self._noticed: set[Observation] = set()
        self._to_reach_the_hang = _FIRST_LIMIT
        self._patience = 1
        self._other_hangs: set[str] = set()  # by title: a remedy was there early, and still later
        self._passes: dict[Record, list[float]] = {}  # their seconds

    @property
    def kind(self) -> str:  # type: ignore[override]
        if self.example and self.example.out_of_memory:
            return "memory"
        return self.example.outcome.value if self.example else ""

    @property
    def _hangs(self) -> bool:
        return bool(self._target and self._target.kind == "hang")

    # Judging trials

    def looks(self, record: Record) -> list[Look]:
        for seen in record.seen:
            if seen.trial.ran and seen not in self._noticed:
                self._noticed.add(seen)
                self._notice(record, seen)
        return super().looks(record)

    def _notice(self, record: Record, seen: Observation) -> None:
        trial = seen.trial
        if has_passed_wholly(trial):
            self._passes.setdefault(record, []).append(trial.seconds)
        elsewhere = self._elsewhere(record)
        if trial in elsewhere[1:] and record is not self.bench.uncured:
            title, earlier = signature_of(trial).title, elsewhere[elsewhere.index(trial) - 1]
            if title == signature_of(earlier).title and trial.seconds > 2 * earlier.seconds:
                self._other_hangs.add(title)
        if record is not self.bench.uncured or not trial.failed or trial.untested:
            return
        self._identity.learn(signature_of(t) for t in record.trials[-20:] if t.failed)
        if not self._target:
            self._oracle.notice(seen)
            if trial in self._oracle.sightings(record):
                self._target = signature_of(self._oracle.shown(trial))
        if found := self._hunted(trial):
            if not self.example:
                self.example, self.title = trial.showing(found), found.title
        elif trial.cut_short:
            self._to_reach_the_hang = _GROWTH * trial.seconds

    def _elsewhere(self, record: Record) -> list[Trial]:
        """Return the trials that were cut short at another place than the hang."""
        return [trial for trial in record.trials if trial.cut_short and not self._hunted(trial)]

    def _hunted(self, trial: Trial) -> Signature | None:
        return next(filter(self._is_target, signatures_of(trial)), None)

    def _is_target(self, failure: Signature) -> bool:
        if not (target := self._target):
            return False
        if target.kind == failure.kind == "hang" and target.calls and target.calls == failure.calls:
            return True  # a loop is seen at different depths
        identity = self._identity
        return identity.same(target, failure) or identity.differs_only_in_wording(target, failure)

    def classify(self, seen: Observation) -> Look | None:
        trial = seen.trial
        if trial.untested:
            return Look.OTHER
        is_too_short = trial.cut_short and 2 * trial.seconds < self._short_limit()
        if self._hunted(trial):
            return None if is_too_short else Look.SAME
        if trial.cut_short and not self._hangs:
            return Look.OTHER
        if trial.cut_short:
            is_stuck = signature_of(trial).title in self._other_hangs
            return Look.OTHER if is_stuck and not is_too_short and self._is_hurried() else None
        return Look.WORKS if self._is_healthy(trial) else Look.OTHER

    def _is_healthy(self, trial: Trial) -> bool:
        """Say whether the trial passed. In a suite, the tests that were red anyway may stay so."""
        if not self._target or not self._target.test:
            return trial.outcome is Outcome.PASS
        failed = {failure.test for failure in signatures_of(trial)}
        return has_passed(trial, self._target) and failed <= self._other_red_tests()

    def _other_red_tests(self) -> set[str]:
        red = {own.test for trial in self.bench.uncured.trials for own in signatures_of(trial)}
        return red - {"", self._target.test if self._target else ""}

    def notes(self) -> list[str]:
        notes = []
        if self._target and self._target.test and (others := self._other_red_tests()):
            notes.append(
                f"Besides {self._target.test}, {count(len(others), 'test')} failed, and may go on "
                "failing with a workaround. Choose another failure with --match."
            )
        if self._is_hurried():
            notes.append(
                f"A remedy that still hung after {duration(self._short_limit())} was "
                "given up, so a much slower one may have been missed."
            )
        return notes

    # Running trials

    def learn(self, most_trials: int) -> Search[bool]:
        if not (yield from super().learn(most_trials)):
            return False
        record = self.bench.uncured
        while self._is_hurried() and not self._passes and not self._was_seen_early(record):
            if not (yield from self.bench.trial(record, self._limits(self._short_limit()))):
                break
            self.looks(record)
        return True

    def _was_seen_early(self, record: Record) -> bool:
        """Say whether a short trial showed the hang, or that there is no use in trying one."""
        short = [t for t in record.trials if t.cut_short or t.outcome is not Outcome.HANG]
        return any(self._hunted(trial) or not trial.cut_short for trial in short)

    def _short_limit(self) -> float:
        healthy = median(map(min, self._passes.values())) if self._passes else 0.0
        return self._patience * max(self._to_reach_the_hang, _beyond(healthy))

    def _is_hurried(self) -> bool:
        return self._hangs and self._short_limit() < self.bench.cell.case.timeout

    def be_more_patient(self) -> bool:
        if not self._is_hurried():
            return False
        self._patience *= _GROWTH
        return True

    def limits(self, record: Record) -> Limits:
        case = self.bench.cell.case
        elsewhere = self._elsewhere(record) if record is not self.bench.uncured else []
        if not self._hangs:
            # One variable may hang its group. Each of them alone gets the full time.
            if self.bench.is_group(record) and not record.trials:
                failed = max(trial.seconds for trial in self.bench.uncured.trials)
                return self._limits(_beyond(_GROWTH * failed))
            return self._limits(case.timeout)
        if elsewhere and signature_of(elsewhere[-1]).title not in self._other_hangs:
            # It may be past the hang and at work, or hang in a place of its own.
            return self._limits(case.timeout if elsewhere[1:] else _GROWTH * self._short_limit())
        own = max(self._passes.get(record, [0.0]))
        return self._limits(max(self._short_limit(), _beyond(own)))

    def proof_limits(self, record: Record, cured: Record) -> Limits:
        if record is cured:
            return self._limits(self.bench.cell.case.timeout)
        limits, slowest = self.limits(record), max(trial.seconds for trial in cured.trials)
        return replace(limits, timeout=self._limits(max(limits.timeout, _beyond(slowest))).timeout)

    def _limits(self, timeout: float) -> Limits:
        case = self.bench.cell.case
        # A suite that stops at another test's failure may never come to the hunted one.
        all_tests = bool(self._target and self._target.test) or self._oracle.described
        return Limits(min(timeout, case.timeout), case.idle_timeout, all_tests=all_tests)


def _beyond(healthy: float) -> float:
    return 3 * healthy + 1
