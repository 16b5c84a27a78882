"""What `found` promises, on histories in memory."""

import random
import re
from datetime import timedelta

import pytest

from bisector.bisection.bisector import Effort
from bisector.bisection.question import Day
from bisector.bisection.symptoms.measures import Metric, Time
from bisector.findings import Cause
from tests.support.world import BUG, OTHER, PASS, START, End, World, crash

DATES = {"good_date": Day(START + timedelta(1)), "bad_date": Day(START + timedelta(999))}


def causes(found):
    return {cause.name: (cause.good, cause.bad) for cause in found.causes}


def sides(found, folder):
    """Return the minor versions in the two locks of the proof."""
    locks = (max(folder.glob("*/")) / side.lock for side in (found.proof.good, found.proof.bad))
    return [dict(line.split("==") for line in lock.read_text().splitlines()) for lock in locks]


def test_packages_that_cannot_be_tested_apart_are_both_causes_at_their_exact_versions(tmp_path):
    def behave(v):
        return OTHER if v["lib"] != v["core"] else BUG if v["lib"] >= 3 else PASS

    world = World(tmp_path, behave, core=range(0, 80, 10))
    world.in_step = {"lib": "core"}
    found = world.bisect()
    assert (found.status, found.first_bad, found.proof.differs) == ("found", "1.3", ("core", "lib"))
    assert causes(found) == {"core": ("1.2", "1.3"), "lib": ("1.2", "1.3")}
    assert found.pins == ("lib<1.3", "core<1.3")


def test_a_follower_that_fails_alone_is_the_only_cause(tmp_path):
    world = World(tmp_path, lambda v: BUG if v["core"] >= 3 else PASS, core=range(0, 80, 10))
    world.in_step = {"lib": "core"}
    assert causes(world.bisect()) == {"core": ("1.2", "1.3")}


def test_the_proof_of_a_pair_differs_in_both_at_their_exact_versions(tmp_path):
    days = {name: [0, 21, 21, 21, 21] for name in "abc"}
    world = World(tmp_path, lambda v: BUG if v["a"] >= 2 and v["c"] >= 3 else PASS, 1, **days)
    found = world.bisect(**DATES)
    assert causes(found) == {"a": ("1.1", "1.2"), "c": ("1.2", "1.3")}
    assert [(side["a"], side["c"]) for side in sides(found, tmp_path)] == [
        ("1.1", "1.2"),
        ("1.2", "1.3"),
    ]
    assert found.confidence >= 0.99


def test_a_range_pins_only_what_was_seen_to_pass(tmp_path):
    ends = [PASS, PASS, OTHER, BUG]
    found = World(tmp_path, lambda v: ends[v["lib"]], 4).bisect()
    assert (found.status, found.pins) == ("range", ("lib<=1.1",))
    assert "1.2: failed differently (OSError in work)." in found.notes


def test_a_fix_is_pinned_from_below(tmp_path):
    found = World(tmp_path, lambda v: BUG if v["lib"] < 4 else PASS).bisect(good="1.7", bad="1.0")
    assert (causes(found), found.pins) == ({"lib": ("1.4", "1.3")}, ("lib>=1.4",))


def test_another_failure_at_the_bad_end_is_named_in_place_of_a_pin(tmp_path):
    def behave(v):
        return BUG if v["lib"] >= 2 else OTHER if v["dep"] else PASS

    found = World(tmp_path, behave, dep=[0, 55]).bisect()
    assert (found.status, found.pins, found.undone) == ("found", None, "fails")
    assert [failure.signature for failure in found.other_failures] == ["OSError in work"]


def test_a_boundary_that_is_not_explained_is_not_found(tmp_path):
    world = World(tmp_path, lambda v: BUG if v["dep"] else PASS, dep=[0, 35])
    whole = world.bisect(effort=Effort(reuse=False)).trials
    for most in range(1, whole):
        found = world.bisect(effort=Effort(max_trials=most, reuse=False))
        assert causes(found) == ({"dep": ("1.0", "1.1")} if found.status == "found" else {})


OLD, NEW = crash(detail="no key"), crash(detail="the key is missing")


@pytest.mark.parametrize("asked", [{}, {"versions": "*"}])
def test_a_reworded_failure_is_the_same_one(tmp_path, asked):
    ends = [*[PASS] * 5, *[OLD] * 20, *[NEW] * 7]
    found = World(tmp_path, lambda v: ends[v["lib"]], 32).bisect(**asked)
    assert (found.status, found.first_bad, len(found.windows)) == ("found", "1.5", len(asked))
    assert asked or (found.environments <= 14 and found.bad_end_signature == NEW.signature.title)


@pytest.mark.parametrize("passing", range(3, 14))
def test_a_pass_between_two_wordings_makes_them_two_bugs(tmp_path, passing):
    ends = [PASS, *[OLD] * (passing - 1), PASS, *[NEW] * (15 - passing)]
    assert World(tmp_path, lambda v: ends[v["lib"]], 16).bisect().first_bad == f"1.{passing + 1}"


def test_other_words_with_another_error_code_are_another_failure(tmp_path):
    ends = [PASS, crash(detail="no memory", code="2"), crash(detail="bad address", code="700")]
    assert World(tmp_path, lambda v: ends[v["lib"]], 3).bisect().suspects == ("1.1", "1.2")


def test_stored_trials_do_not_use_up_the_limit(tmp_path):
    world = World(tmp_path, lambda v: BUG if v["lib"] >= 40 else PASS, 100)
    answers = [world.bisect(effort=Effort(max_trials=6)) for _ in range(4)]
    assert answers[0].status == "inconclusive" and answers[-1].first_bad == "1.40"


def slowing(folder, seed, size=16, at=11, noise=0.03):
    draw = random.Random(seed)
    return World(
        folder, lambda v: End(seconds=draw.gauss(1, noise) * (1 + 4 * (v["lib"] >= at))), size
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_large_step_takes_few_trials(tmp_path, seed):
    found = slowing(tmp_path, seed, 3, 1).bisect(Time(None))
    assert found.first_bad == "1.1" and found.trials <= 24


def test_an_exact_number_takes_one_trial_for_each_probe(tmp_path):
    world = World(tmp_path, lambda v: End(log=f"loss {v['lib'] >= 41:d}"), 64)
    found = world.bisect(Metric(re.compile(r"loss (\S+)"), None))
    assert found.first_bad == "1.41" and found.trials <= 22


def test_a_number_that_is_tossed_like_a_coin_is_blamed_within_the_error_rate(tmp_path):
    def blamed(draw):
        world = World(tmp_path, lambda v: End(log=f"n {draw.choice('15')}"), 4)
        return world.bisect(Metric(re.compile(r"n (\S+)"), None), Effort(max_trials=24)).causes

    assert sum(bool(blamed(random.Random(seed))) for seed in range(100)) <= 1


def test_a_measured_search_at_its_limit_gives_its_best_answer(tmp_path):
    found = slowing(tmp_path, 0).bisect(Time(None), Effort(max_trials=14))
    assert found.status == "inconclusive" and "1.11" in found.suspects and len(found.suspects) <= 4
    assert "not proven: the CPU time goes from" in found.notes[0]
    assert sum(bool(each.measured) for each in found.stages[0].candidates) >= 3


def drawn_stack(draw, folder):
    """Return a world of several packages, of which one or two together fail from some release."""
    days = {name: sorted([0, *draw.sample(range(2, 70), 4)]) for name in "abcd"}
    guilty = {name: draw.randint(1, 4) for name in draw.sample(["lib", *days], draw.randint(1, 2))}
    fragile = draw.random() < 0.5

    def behave(v):
        if fragile and v["lib"] != v["core"]:
            return OTHER
        return BUG if all(v[name] >= first for name, first in guilty.items()) else PASS

    world = World(folder, behave, core=range(0, 80, 10), **days)
    world.in_step = {"lib": "core"}
    return world, guilty


@pytest.mark.parametrize("seed", range(40))
def test_the_sides_of_a_proof_differ_in_exactly_the_causes(tmp_path, seed):
    world, guilty = drawn_stack(random.Random(seed), tmp_path)
    found = world.bisect(**(DATES if seed % 2 else {}))
    good, bad = sides(found, tmp_path)
    moved = [Cause("package", n, good[n], bad[n]) for n in sorted(good) if good[n] != bad[n]]
    assert found.status == "found" and list(found.causes) == moved
    blamed = {cause.name: int(cause.bad[2:]) for cause in moved if cause.name != "core"}
    assert blamed and blamed.items() <= guilty.items() and found.pins
