"""Compares a run of the user's own with the copy of it that a search works on."""

from collections.abc import Sequence

from bisector.bisection.bisector import Bisector
from bisector.bisection.by_rate.proof import passes_needed
from bisector.bisection.candidates import Candidate
from bisector.bisection.conclusion import Conclusion
from bisector.bisection.evidence import Record, Taint
from bisector.bisection.loop import Search
from bisector.bisection.search.step import Status
from bisector.identity import Identity
from bisector.outcomes import Signature, Trial, signature_of, signatures_of
from bisector.text import count

# Two that differ in this many trials each are not searched at all.
_TRIALS_TO_DIFFER = 4
# Where the copy never fails, the original may: it gets up to this many trials, or seconds.
_MOST_TRIALS, _MOST_SECONDS = 10, 30


class Comparison:
    def __init__(
        self,
        bisector: Bisector,
        original: Candidate,
        copy: Candidate,
        is_said_to_fail: bool = True,
        any_failure: bool = False,
    ) -> None:
        """With `any_failure`, the two may differ in a failure that is not the symptom."""
        self.original, self.copy = original, copy
        self._bisector = bisector
        self._is_said_to_fail = is_said_to_fail
        self._any_failure = any_failure
        self._theirs, self._ours = map(bisector.record, (original, copy))

    @property
    def why_no_evidence(self) -> str | None:
        return self._bisector.oracle.read(self._theirs).why_no_evidence

    def differ_at_once(self) -> Search[bool]:
        """Say whether the two differ in every one of a few trials. A flaky failure takes more."""
        records = self._theirs, self._ours
        for trials in range(1, _TRIALS_TO_DIFFER + 1):
            for record in records:
                yield from self._until(record, trials)
            theirs, ours = (self._failures(record) for record in records)
            is_steady = all(len(failed) in (0, trials) for failed in (theirs, ours))
            if any(record.obstacle for record in records) or not is_steady or not theirs + ours:
                return False
            if shared_failures(theirs, ours):
                return False
        return True

    def confirms(self, conclusion: Conclusion) -> bool | None:
        """Say whether the original does what the search saw its copy do. None means unknown."""
        bisector, lead = self._bisector, conclusion.lead
        bisector.loop.run(self._until(self._theirs, 1))
        if self._theirs.obstacle:
            return None
        copy_fails = self._is_said_to_fail or bisector.oracle.read(self._ours).failures
        if copy_fails and lead.located and bisector.oracle.relative:
            remaining = bisector.remaining_failures(self.original)
            return None if remaining is None else bool(remaining)
        if bisector.oracle.relative:
            if lead.status is not Status.NOT_REPRODUCED:
                return True
            path = [self.copy, self.original]
            return not bisector.boundary_among_mixtures(
                f"{self.original.label} and its copy", path
            ).located
        if copy_fails and lead.located:
            return bisector.loop.run(self._shows_the_failure(lead.estimate.failure_rate or 1))
        return bisector.loop.run(self._shows_nothing_more())

    def _shows_the_failure(self, rate: float) -> Search[bool]:
        for trials in range(1, max(_TRIALS_TO_DIFFER, 2 * passes_needed(rate)) + 1):
            yield from self._until(self._theirs, trials)
            if self._bisector.oracle.read(self._theirs).failures:
                return True
        return False

    def _shows_nothing_more(self) -> Search[bool]:
        """Say whether each failure of the original has been seen in a copy too."""
        records = [each for each in self._bisector.log.records.values() if each is not self._theirs]
        seen = [trial for record in records for trial in self._sightings(record)]
        for trials in range(1, _MOST_TRIALS + 1):
            yield from self._until(self._theirs, trials)
            if failed := self._failures(self._theirs):
                return len(shared_failures(failed[:1], seen)) == len(_signatures(failed[:1]))
            if sum(trial.seconds for trial in self._theirs.trials) > _MOST_SECONDS:
                break
        return True

    def _until(self, record: Record, trials: int) -> Search[None]:
        """Give a record this many trials in this run, unless it cannot run."""
        while not record.obstacle and len(_fresh(record)) < trials:
            yield self._bisector.oracle.request([record], full=True)

    def _failures(self, record: Record) -> list[Trial]:
        return [trial for trial in self._sightings(record) if trial in _fresh(record)]

    def _sightings(self, record: Record) -> list[Trial]:
        if self._any_failure:
            return [trial for trial in record.trials if trial.failed]
        return self._bisector.oracle.sightings(record)

    def did(self, record: Record) -> str:
        if record.obstacle:
            return f"cannot be installed ({record.obstacle})"
        if failed := self._failures(record):
            return f"fails with `{signature_of(failed[-1]).title}`"
        return f"showed no failure in {count(len(_fresh(record)), 'trial')}"


def _fresh(record: Record) -> list[Trial]:
    return [s.trial for s in record.seen if s.trial.ran and Taint.EARLIER_RUN not in s.taints]


def _signatures(trials: Sequence[Trial]) -> list[Signature]:
    return [each for trial in trials for each in signatures_of(trial)]


def shared_failures(theirs: Sequence[Trial], ours: Sequence[Trial]) -> list[Signature]:
    """Return those of their failures that are among ours."""
    identity = Identity()
    for trials in (theirs, ours):
        identity.learn(map(signature_of, trials[-20:]))
    known = set(_signatures(ours))
    return [one for one in _signatures(theirs) if any(identity.same(one, own) for own in known)]
