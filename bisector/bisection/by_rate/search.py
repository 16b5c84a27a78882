"""Runs one search for the candidate at which the failure rate steps up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from bisector.bisection.advice import misuse
from bisector.bisection.boundary import Boundary, Query, interpret, stage_of
from bisector.bisection.by_rate.contradictions import Contradiction, check_machine, differs_by_cache
from bisector.bisection.by_rate.first_use import check_first_use
from bisector.bisection.by_rate.probes import ProbeChooser
from bisector.bisection.by_rate.progress import guess, seconds_left
from bisector.bisection.by_rate.proof import PATIENCE, NextTrial, closing_trial, repeat_in_turn
from bisector.bisection.caches import CACHES_SEPARATED
from bisector.bisection.evidence import Reading, Taint, Verdict
from bisector.bisection.loop import Progress, Search, TrialRequest
from bisector.bisection.search.step import Estimate, Status

if TYPE_CHECKING:
    from bisector.bisection.by_rate.method import RateMethod

# If this many candidates ran and none tested anything, the rest will not either.
_MOST_UNTESTED = 12

_CACHE_SUSPECTED = f"One release can spoil a shared cache for the rest. {CACHES_SEPARATED}"
_MACHINE_CHANGED = (
    "{} passed earlier, and now fails every time. So the machine changed, or something else that "
    "the case uses: a service, a file, the disk. Mend that, and search again."
)


@dataclass(frozen=True)
class SearchState:
    """Holds what the trials so far say."""

    query: Query
    readings: dict[int, Reading]  # of the candidates that were tried, by index along the path
    every: list[Reading]  # of the whole bisection
    estimate: Estimate
    posterior_probe: int | None  # None once the posterior has its answer
    oracle_probe: int | None  # what the oracle must see to know what is hunted
    position: int  # of the next trial, among all that this run takes
    first_use: NextTrial | Contradiction | None  # whether the failure needs an empty cache

    @property
    def last(self) -> int:
        return len(self.query.candidates) - 1


@dataclass(frozen=True)
class Probe:
    """Asks for a trial of the candidate at this index, which may be repeated on idle cores."""

    index: int
    may_widen: bool = True  # other candidates may be tried side by side in its place


@dataclass(frozen=True)
class GiveUp:
    reason: str = ""  # empty if the candidates' own notes tell it


Wish = Probe | NextTrial | GiveUp | None


def check_the_machine(state: SearchState) -> Wish:
    """Ask to rerun something that passed before, if nothing has passed for a while."""
    return _machine(state, insist=False)


def stop_if_nothing_is_tested(state: SearchState) -> Wish:
    def tests_nothing(reading: Reading) -> bool:
        return not reading.runs and bool(reading.others and reading.others[0].untested)

    readings = state.readings.values()
    hopeless = len(readings) >= _MOST_UNTESTED and all(map(tests_nothing, readings))
    return GiveUp() if hopeless else None


def check_the_bad_end(state: SearchState) -> Wish:
    """Ask for the bad end if the good end gives no evidence, to learn what that means."""
    good = state.readings.get(0)
    if good and good.others and not good.runs and state.last not in state.readings:
        return Probe(state.last)
    return None


def learn_the_symptom(state: SearchState) -> Wish:
    return None if state.oracle_probe is None else Probe(state.oracle_probe, may_widen=False)


def distrust_the_shared_cache(state: SearchState) -> Wish:
    """Ask for the bad end to run with its own cache, once it has passed with the shared one."""
    end = state.readings.get(state.last)
    if not end or not end.judged or end.record.obstacle:
        return None
    latest, verdict = end.judged[-1]
    in_doubt = verdict is Verdict.GOOD and Taint.SHARED_CACHE in latest.taints
    return NextTrial(end.record, proves=True) if in_doubt else None


def repeat_what_the_cache_may_decide(state: SearchState) -> Wish:
    if isinstance(state.first_use, NextTrial):
        return state.first_use
    record = differs_by_cache(state.every)
    return NextTrial(record, proves=True) if record else None


def probe_the_posterior(state: SearchState) -> Wish:
    if (probe := state.posterior_probe) is None:
        return None
    if state.query.needs_proof:
        sure = state.estimate.confidence
        return repeat_in_turn(state.readings, probe, sure, state.position) or Probe(probe)
    return Probe(probe)


def prove_the_answer(state: SearchState) -> Wish:
    due = closing_trial(
        state.last + 1, state.readings, state.estimate, state.query.needs_proof, state.position
    )
    side = next((r for r in state.readings.values() if due and r.record is due.record), None)
    if due and due.proves and side and side.is_exhausted(PATIENCE):
        return GiveUp(f"{due.record.label} can no longer be tested, so nothing is proven.")
    return due


def rule_out_a_broken_machine(state: SearchState) -> Wish:
    """Check that what once passed still does, before answering that everything fails."""
    return _machine(state, insist=True) if state.estimate.status is Status.ALWAYS_BAD else None


def _machine(state: SearchState, insist: bool) -> Wish:
    check = check_machine(state.every, state.readings.values(), insist)
    if check and check.failed:
        return GiveUp(_MACHINE_CHANGED.format(check.record.label))
    return NextTrial(check.record, full=True) if check else None


# The next trial is chosen by the first rule that wants one. If none does, the answer is in.
RULES: tuple[Callable[[SearchState], Wish], ...] = (
    check_the_machine,
    stop_if_nothing_is_tested,
    check_the_bad_end,
    learn_the_symptom,
    distrust_the_shared_cache,
    repeat_what_the_cache_may_decide,
    probe_the_posterior,
    prove_the_answer,
    rule_out_a_broken_machine,
)


class RateSearch:
    """Asks for trials until the `RULES` want no more.

    It keeps no tally of its own. Each step reads all the trials afresh, so a trial that is dropped,
    or that the oracle comes to judge differently, leaves no trace in the answer.
    """

    def __init__(self, method: "RateMethod", query: Query) -> None:
        self._method = method
        self._bisector = bisector = method.bisector
        self._query = query
        self._path = query.path
        self._probes = ProbeChooser(bisector.log, query, bisector.recall(self._path))

    def run(self) -> Search[Boundary]:
        bisector, log = self._bisector, self._bisector.log
        if log.width > 1 and log.executor.looks_ahead and not bisector.oracle.installs:
            log.prepare_ahead(bisector.record(self._path[-1]))  # the bad end is sure to be needed
        while True:
            yield from self._method.isolate_reference(bisector.tried(self._path))
            state = self._assess()
            if isinstance(state.first_use, Contradiction):
                log.caches.are_used_once = True
                bisector.retract(state.first_use.dropped, state.first_use.why, Taint.SHARED_CACHE)
                continue
            wish = next(filter(None, (rule(state) for rule in RULES)), None)
            if isinstance(wish, Probe | NextTrial):
                yield self._request(wish, state)
            elif not self._suspects_the_caches(wish, state):
                return self._answer(state, wish)

    def _assess(self) -> SearchState:
        oracle, last = self._bisector.oracle, len(self._path) - 1
        while True:
            records = self._bisector.tried(self._path)
            asked = oracle.study(records, last)
            if asked is None and self._query.are_versions:
                asked = oracle.follow_rewording(records)
            if (every := self._method.consistent_readings()) is not None:
                break
        known = {reading.record: reading for reading in every}
        readings = {i: known.get(record) or Reading(record, []) for i, record in records.items()}
        _check_the_command(readings.get(0), readings.get(last), every)
        rarest = self._method.rarest_failure(self._path[-1], self._query.error_rate)
        step = self._probes.step(readings, rarest)
        position, caches = self._bisector.log.fresh_trials, self._bisector.log.caches
        first_use = None if caches.are_used_once else check_first_use(every, caches.firsts)
        return SearchState(
            self._query, readings, every, step.answer, step.probe, asked, position, first_use
        )

    def _request(self, wish: Probe | NextTrial, state: SearchState) -> TrialRequest:
        bisector, progress = self._bisector, self._progress(state)
        if isinstance(wish, NextTrial):
            if wish.new_cache:
                bisector.log.caches.start_again(wish.record)
            return bisector.oracle.request(
                [wish.record], wish.full, clean=wish.proves, progress=progress
            )
        batch = self._probes.together(wish.index, state.every, wish.may_widen)
        ahead = []
        if len(set(batch)) == 1:
            bad_seconds = bisector.oracle.bad_seconds(bisector.subject.case)
            ahead = self._probes.worth_building(wish.index, bad_seconds)
        records, later = ([bisector.record(self._path[i]) for i in each] for each in (batch, ahead))
        return bisector.oracle.request(records, build_next=later, progress=progress)

    def _suspects_the_caches(self, wish: GiveUp | None, state: SearchState) -> bool:
        """Drop the trials that shared a cache, before giving up over failures that did.

        Return True to start again.
        """
        judged = (pair for reading in state.every for pair in reading.judged)
        shared = {seen: verdict for seen, verdict in judged if Taint.SHARED_CACHE in seen.taints}
        failed = any(verdict is not Verdict.GOOD for verdict in shared.values())
        if not failed or not (wish or state.estimate.status is Status.INCONCLUSIVE):
            return False
        self._bisector.retract(list(shared), _CACHE_SUSPECTED, Taint.SHARED_CACHE)
        return True

    def _answer(self, state: SearchState, given_up: GiveUp | None) -> Boundary:
        if given_up and given_up.reason:
            return self._boundary(state, state.estimate).withdrawn(given_up.reason)
        estimate = Estimate(Status.INCONCLUSIVE) if given_up else state.estimate
        return self._bisector.oracle.conclude(self._boundary(state, estimate))

    def _boundary(self, state: SearchState, estimate: Estimate) -> Boundary:
        query = self._query
        boundary = interpret(self._path, state.readings, estimate, query.fix)
        stage = stage_of(query.title, query.candidates, boundary.readings, estimate.confidence)
        return replace(boundary, stage=stage)

    def _progress(self, state: SearchState) -> Progress:
        bisector, query, case = self._bisector, self._query, self._bisector.subject.case
        confirmed = any(reading.trusted.confirmed for reading in state.readings.values())
        waits = bisector.oracle.bad_seconds(case) and not confirmed
        longest = (case.idle_timeout or case.timeout) if waits else 0
        readings = {self._path[index]: reading for index, reading in state.readings.items()}
        return Progress(
            stage_of(query.title, query.candidates, readings, state.estimate.confidence),
            guess(self._path, state.estimate),
            seconds_left(bisector.log.costs, state.estimate, longest),
            partial(self._best_so_far, state),
        )

    def _best_so_far(self, state: SearchState) -> Boundary:
        """Return what the trials so far rule out if none has failed, and else the likeliest."""
        estimate, end = state.estimate, state.readings.get(state.last)
        if end and end.trusted.passes and not any(r.failures for r in state.readings.values()):
            error_rate = self._query.error_rate
            rate = 1 - error_rate ** (1 / end.passes)
            absent = Estimate(Status.NOT_REPRODUCED, confidence=1 - error_rate, ruled_out_rate=rate)
            return self._bisector.oracle.conclude(self._boundary(state, absent))
        suspects = estimate.every_suspect
        said = guess(self._path, estimate)
        best = f"It was still {said}"
        if suspects and estimate.failure_rate:
            best = f"The best answer so far, not proven: {said}"
        unproven = replace(estimate, status=Status.INCONCLUSIVE, first_bad=None, suspects=suspects)
        boundary = self._boundary(state, unproven)
        return boundary.noting(f"The search of {self._query.title} did not finish. {best}.")


def _check_the_command(good: Reading | None, bad: Reading | None, every: list[Reading]) -> None:
    """Raise a usage error if both ends refuse the command, and nothing has passed."""
    if good and bad and not any(reading.passes for reading in every):
        refusals = [
            [t for t in end.trusted.others if t.misuse and t.untested] for end in (good, bad)
        ]
        if all(refusals):
            raise misuse(refusals[1][0])
