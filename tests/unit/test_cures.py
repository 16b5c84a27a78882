"""The search for workarounds, on histories in memory."""

import random

import pytest

from tests.support.world import BUG, HANG, OTHER, PASS, End, World

USELESS = [f"USELESS_{number}" for number in range(40)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("cure", [[], ["CURE"]])
def test_luck_cures_no_flaky_failure_and_hides_no_cure(tmp_path, seed, cure):
    chance = random.Random(seed)
    world = World(tmp_path, lambda v: BUG if chance.random() < 0.3 and "CURE" not in v else PASS)
    assert world.cures([*USELESS, *cure]) == [f"{name}=1" for name in cure]


def test_a_variable_that_breaks_its_group_hides_no_cure(tmp_path):
    world = World(tmp_path, lambda v: OTHER if "HARM" in v else PASS if "CURE" in v else BUG)
    assert world.cures(["HARM", "CURE", *USELESS]) == ["CURE=1"]


def test_two_variables_that_cure_only_together(tmp_path):
    world = World(tmp_path, lambda v: PASS if "A" in v and "B" in v else BUG)
    assert world.cures(["A", *USELESS[:5], "B"]) == ["A=1 and B=1"]


def test_a_variable_with_a_hang_of_its_own_does_not_use_up_the_time(tmp_path):
    def behave(values):
        return End(seconds=1e9, place="elsewhere") if "HARM" in values else HANG

    world = World(tmp_path, lambda v: PASS if v["lib"] == 5 else behave(v))
    assert world.cures(["HARM", *USELESS[:11]]) == ["lib 1.5"]
    assert [trial.seconds for _, trial in world.taken].count(60) == 1


def test_a_variable_that_turns_a_crash_into_a_hang_is_waited_for_once(tmp_path):
    slow = End(seconds=30)
    world = World(tmp_path, lambda v: HANG if "HARM" in v else slow if "CURE" in v else BUG)
    assert world.cures(["HARM", "CURE", *USELESS[:10]]) == ["CURE=1"]
    assert [trial.seconds for _, trial in world.taken].count(60) == 1
