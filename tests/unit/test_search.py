import itertools
import random
from collections.abc import Collection
from dataclasses import dataclass, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bisector.bisection.search.step import Estimate, Status, Tally, next_step


@dataclass(frozen=True)
class Outcome:
    answer: Estimate
    tallies: dict[int, Tally]

    @property
    def trials(self) -> int:
        return sum(tally.passes + tally.failures for tally in self.tallies.values())


def search(
    rates: list[float],
    *,
    skipped: Collection[int] = (),
    start: dict[int, Tally] | None = None,
    seed: int = 0,
    most: int = 2000,
    **options: float,
) -> Outcome:
    """Search candidates that fail at the given rates, checking each probe on the way."""
    draw = random.Random(seed)
    tallies = dict(start or {})
    for _ in range(most + len(rates) + 1):
        step = next_step(len(rates), tallies, **options)
        if step.probe is None:
            return Outcome(step.answer, tallies)
        tally = tallies.get(step.probe, Tally())
        assert 0 <= step.probe < len(rates)
        assert not tally.skipped
        if step.probe in skipped:
            tallies[step.probe] = replace(tally, skipped=True)
        else:
            failed = draw.random() < rates[step.probe]
            tallies[step.probe] = Tally(tally.passes + (not failed), tally.failures + failed)
    return Outcome(None, tallies)


def step_up(size: int, first_bad: int, rate: float = 1, background: float = 0) -> list[float]:
    return [background] * first_bad + [rate] * (size - first_bad)


def test_the_ends_are_tried_first():
    assert next_step(50, {}).probe == 0
    assert next_step(50, {0: Tally(passes=1)}).probe == 49


@pytest.mark.parametrize("size", [*range(2, 11), 64])
def test_a_plain_failure_is_found_wherever_it_begins(size):
    for first_bad in range(1, size):
        outcome = search(step_up(size, first_bad))
        answer = outcome.answer
        assert (answer.status, answer.first_bad) == (Status.FOUND, first_bad)
        assert answer.last_good == first_bad - 1
        assert (answer.failure_rate, answer.background_rate) == (1, 0)
        assert answer.confidence >= 0.99
        assert outcome.trials <= 15


@pytest.mark.parametrize("first_bad", [1, 4321, 9999])
def test_a_plain_failure_among_many_takes_few_builds(first_bad):
    outcome = search(step_up(10_000, first_bad))
    assert outcome.answer.first_bad == first_bad
    assert len(outcome.tallies) <= 18


@pytest.mark.parametrize(
    ("size", "rate", "background"),
    [(2, 0.1, 0), (6, 0.1, 0), (10, 0.3, 0), (100, 0.5, 0.05), (10, 1, 0.1)],
)
def test_a_flaky_failure_is_found_without_being_told_its_rate(size, rate, background):
    right = 0
    for seed in range(20):
        first_bad = random.Random(f"where {seed}").randrange(1, size)
        answer = search(step_up(size, first_bad, rate, background), seed=seed).answer
        right += answer.first_bad == first_bad
    assert right >= 18


def test_more_confidence_costs_more_trials():
    loose, strict = (search(step_up(20, 7), confidence=each) for each in (0.9, 0.9999))
    assert loose.answer.first_bad == strict.answer.first_bad == 7
    assert strict.answer.confidence >= 0.9999
    assert strict.trials > loose.trials


@pytest.mark.parametrize("size", range(2, 8))
def test_every_pattern_of_skips_keeps_exactly_the_possible_suspects(size):
    for first_bad, *mask in itertools.product(range(1, size), *[(False, True)] * size):
        skipped = set(itertools.compress(range(size), mask))
        good = [index for index in range(first_bad) if index not in skipped]
        bad = [index for index in range(first_bad, size) if index not in skipped]
        answer = search(step_up(size, first_bad), skipped=skipped, rarest=0.5).answer
        if good and bad:
            suspects = tuple(range(good[-1] + 1, bad[0] + 1))
            wanted = (Status.RANGE, None, suspects)
            if len(suspects) == 1:
                wanted = (Status.FOUND, first_bad, ())
            assert (answer.status, answer.first_bad, answer.suspects) == wanted, skipped
            assert answer.last_good == good[-1]
        elif len(bad) > 1:
            assert answer.status is Status.ALWAYS_BAD, skipped
        elif good and good[-1] > 0:
            assert answer.status is Status.NOT_REPRODUCED, skipped
        else:
            assert answer.status is Status.INCONCLUSIVE, skipped


def test_a_flaky_failure_behind_skips_gives_the_whole_range():
    answer = search(step_up(20, 10, 0.3), skipped={8, 9, 10, 11}).answer
    assert (answer.status, answer.suspects) == (Status.RANGE, (8, 9, 10, 11, 12))


def test_long_untestable_ends_are_left_in_strides():
    skipped = {*range(200), *range(900, 1000)}
    outcome = search(step_up(1000, 500), skipped=skipped)
    assert outcome.answer.first_bad == 500
    assert len(skipped & outcome.tallies.keys()) <= 25


def test_trials_made_before_a_skip_still_count():
    start = {4: Tally(failures=3, skipped=True)}
    assert search(step_up(10, 4), start=start).answer.first_bad == 4


def test_one_pass_before_a_skip_does_not_clear_a_flaky_candidate():
    start = {4: Tally(passes=1, skipped=True)}
    answer = search(step_up(10, 4, 0.3), start=start).answer
    assert (answer.status, answer.suspects) == (Status.RANGE, (4, 5))


@pytest.mark.parametrize("end", [0, 2])
def test_an_end_that_failed_before_its_skip_does_not_delay_always_bad(end):
    outcome = search([1] * 3, start={end: Tally(failures=1, skipped=True)})
    assert outcome.answer.status is Status.ALWAYS_BAD
    assert outcome.trials <= 10


def test_the_search_gives_up_when_nothing_can_be_tried():
    tallies = {0: Tally(passes=1, skipped=True), 1: Tally(failures=1, skipped=True)}
    step = next_step(2, tallies)
    assert (step.probe, step.answer.status) == (None, Status.INCONCLUSIVE)


@pytest.mark.parametrize("size", [2, 10])
@pytest.mark.parametrize(("rarest", "passes"), [(1, 1), (0.5, 7), (0.1, 44), (0.02, 228)])
def test_no_failure_is_not_reproduced_with_the_rate_ruled_out(size, rarest, passes):
    outcome = search([0] * size, rarest=rarest)
    answer = outcome.answer
    assert answer.status is Status.NOT_REPRODUCED
    assert outcome.tallies == {0: Tally(passes=1), size - 1: Tally(passes=passes)}
    assert answer.ruled_out_rate <= rarest
    assert (1 - answer.ruled_out_rate) ** passes == pytest.approx(0.01)


@pytest.mark.parametrize("size", [2, 3, 10, 1000])
def test_failing_everywhere_is_always_bad(size):
    outcome = search([1] * size)
    assert (outcome.answer.status, outcome.answer.failure_rate) == (Status.ALWAYS_BAD, 1)
    assert outcome.trials <= 8


def test_a_failure_equally_flaky_everywhere_blames_nobody():
    statuses = [search([0.5] * 8, seed=seed).answer.status for seed in range(20)]
    assert statuses.count(Status.ALWAYS_BAD) >= 19


def test_two_unlucky_failures_at_the_good_end_do_not_end_the_hunt():
    start = {0: Tally(failures=2), 9: Tally(failures=1)}
    assert search(step_up(10, 6, 1, 0.1), start=start).answer.first_bad == 6


def test_swapped_ends_blame_nobody_and_show_in_the_rates():
    answer = search(step_up(10, 5, rate=0, background=1)).answer
    assert (answer.status, answer.suspects) == (Status.INCONCLUSIVE, ())
    assert (answer.background_rate, answer.failure_rate) == (1, 0)


def test_a_built_candidate_is_preferred_to_a_slightly_better_one():
    tallies = {0: Tally(passes=1), 99: Tally(failures=1)}
    near = next_step(100, tallies).probe + 3
    assert next_step(100, tallies, built={near}).probe == near
    assert next_step(100, tallies, built={97}).probe != 97


def test_retracting_a_failure_reopens_the_search():
    tallies = search(step_up(30, 10)).tallies
    kept = {index: tally for index, tally in tallies.items() if index != 10}
    assert search(step_up(30, 11), start=kept).answer.first_bad == 11


@pytest.mark.parametrize(
    ("size", "tallies", "options", "message"),
    [
        (1, {}, {}, "two candidates"),
        (5, {}, {"confidence": 1}, "confidence"),
        (5, {}, {"rarest": 0}, "rarest"),
        (5, {5: Tally(passes=1)}, {}, "impossible"),
        (5, {2: Tally(failures=-1)}, {}, "impossible"),
    ],
)
def test_impossible_arguments_are_refused(size, tallies, options, message):
    with pytest.raises(ValueError, match=message):
        next_step(size, tallies, **options)


@st.composite
def evidence(draw, counts):
    size = draw(st.integers(2, 12))
    tally = st.builds(Tally, counts, counts, st.booleans())
    return size, draw(st.dictionaries(st.integers(0, size - 1), tally))


def check_claim(answer: Estimate, tallies: dict[int, Tally], confidence: float) -> None:
    assert 0 <= answer.confidence <= 1
    assert (answer.first_bad is not None) == (answer.status is Status.FOUND)
    if answer.status is not Status.INCONCLUSIVE:
        assert answer.confidence >= confidence - 1e-12
    if answer.status in (Status.FOUND, Status.RANGE):
        suspects = answer.suspects or (answer.first_bad,)
        assert suspects == tuple(range(answer.last_good + 1, suspects[-1] + 1))
        assert tallies[answer.last_good].passes > 0
        assert tallies[suspects[-1]].failures > 0
        assert all(tallies[index].skipped for index in suspects[:-1])
    if answer.status is Status.NOT_REPRODUCED:
        assert not any(tally.failures for tally in tallies.values())
        assert 0 < answer.ruled_out_rate < 1


CONFIDENCES = st.sampled_from([0.1, 0.5, 0.9, 0.99, 0.999999])


@settings(max_examples=400, deadline=None, derandomize=True)
@given(evidence(st.sampled_from([0, 0, 0, 1, 2, 10, 100, 5000])), CONFIDENCES)
def test_any_evidence_gives_a_legal_probe_or_a_witnessed_answer(drawn, confidence):
    size, tallies = drawn
    options = {"confidence": confidence}
    step = next_step(size, tallies, **options)
    assert step == next_step(size, dict(reversed(tallies.items())), **options)
    if step.probe is None:
        check_claim(step.answer, tallies, confidence)
    else:
        assert 0 <= step.probe < size
        assert not tallies.get(step.probe, Tally()).skipped


@settings(max_examples=150, deadline=None, derandomize=True)
@given(evidence(st.integers(0, 2)), CONFIDENCES, st.data())
def test_failures_that_break_the_assumptions_get_no_unwitnessed_answer(drawn, confidence, data):
    size, start = drawn
    rates = data.draw(st.lists(st.sampled_from([0, 0.1, 0.5, 1]), min_size=size, max_size=size))
    skipped = data.draw(st.sets(st.integers(0, size - 1)))
    outcome = search(rates, skipped=skipped, start=start, confidence=confidence, most=80)
    if outcome.answer:
        check_claim(outcome.answer, outcome.tallies, confidence)
