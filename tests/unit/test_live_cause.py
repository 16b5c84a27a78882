"""Failures that come and go: among the candidates, and from one run to the next."""

import random
from datetime import timedelta
from itertools import cycle

import pytest

from bisector.bisection.bisector import Effort
from bisector.bisection.question import Day
from bisector.reports.view.answers import Answer
from tests.support.world import BUG, OTHER, PASS, START, End, World
from tests.unit.test_symptoms import SYMPTOMS

DATES = {"good_date": Day(START + timedelta(1)), "bad_date": Day(START + timedelta(999))}


@pytest.fixture(params=SYMPTOMS)
def search(request, tmp_path):
    """Search releases of which those marked x show the symptom."""
    oracle, ending = SYMPTOMS[request.param]

    def search(marks, **asked):
        draw = random.Random(0)
        world = World(
            tmp_path, lambda v: ending(marks[v["lib"]] == "x", draw.gauss(1, 0.02)), len(marks)
        )
        return world.bisect(oracle(), **asked)

    return search


@pytest.mark.parametrize("asked", [{}, DATES])
@pytest.mark.parametrize("marks", ["..xxxxxxxxxxxx.x", "..xxxxxxx.....xx", ".x.x"])
def test_the_cause_after_the_last_pass_is_named(search, marks, asked):
    live = f"1.{marks.rindex('.') + 1}"
    for _ in range(2):  # the second search starts from the first one's trials
        found = search(marks, **asked)
        assert [cause.bad for cause in found.causes] == [live]
        assert (found.status, found.pins) == ("found", (f"lib<{live}",))


def test_the_check_takes_two_builds_and_starts_before_the_bad_end(tmp_path):
    world = World(tmp_path, lambda v: BUG if v["lib"] >= 5 else PASS, 64)
    found = world.bisect()
    last_of_proof = max(at for at, (lib, _) in enumerate(world.taken) if lib in (4, 5))
    later = [lib for lib, _ in world.taken[last_of_proof + 1 :]]
    assert found.first_bad == "1.5" and len(later) == 2 and later[0] == 62


@pytest.mark.parametrize("seed", range(10))
def test_a_flaky_failures_lucky_pass_does_not_move_the_boundary(tmp_path, seed):
    draw = random.Random(seed)
    world = World(tmp_path, lambda v: BUG if v["lib"] >= 3 and draw.random() < 0.5 else PASS, 12)
    assert world.bisect(effort=Effort(0.999)).first_bad == "1.3"


@pytest.mark.parametrize("asked", [{}, DATES, {"good": "1.15", "bad": "1.0"}])
def test_a_failure_between_two_ends_that_pass_is_found(search, asked):
    found = search(".....xxx........", **asked)
    assert found.status == "found" and [cause.bad for cause in found.causes] == ["1.5"]
    assert any("Both ends pass" in note and "passes again" in note for note in found.notes)
    assert asked == DATES or (found.first_bad, found.first_fixed) == ("1.5", "1.8")
    assert found.confidence >= 0.99


@pytest.mark.parametrize("bad", range(1, 9))
def test_one_bad_release_among_eight_is_found(tmp_path, bad):
    found = World(tmp_path, lambda v: BUG if v["lib"] == bad else PASS, 10).bisect()
    assert (found.first_bad, found.first_fixed) == (f"1.{bad}", f"1.{bad + 1}")


def test_no_more_than_eight_are_tried_and_nothing_is_claimed_of_the_rest(search):
    found = search("." * 30)
    assert (found.status, found.environments) == ("not_reproduced", 10)
    assert "20 candidates between the ends were not tried." in found.notes


def test_a_rate_is_ruled_out_only_where_it_was_tried(tmp_path):
    found = World(tmp_path, lambda v: PASS, 30).bisect()
    assert Answer(found, None)._evidence().endswith("or more at 1.29")


def test_one_stray_failure_between_the_ends_is_not_hunted(tmp_path):
    ends = iter([OTHER])
    found = World(tmp_path, lambda v: next(ends, PASS) if v["lib"] == 3 else PASS).bisect()
    assert found.status == "not_reproduced" and "no clear result: 1.3." in " ".join(found.notes)


def test_a_slow_release_between_the_ends_is_no_hang(tmp_path):
    found = World(tmp_path, lambda v: End(seconds=9) if v["lib"] == 3 else PASS).bisect()
    assert found.status == "not_reproduced"


@pytest.mark.parametrize("turns", ["xo", "ox", "xoo", "oxx"])
@pytest.mark.parametrize("size", [2, 4, 8])
def test_a_failure_that_takes_turns_with_passes_blames_nobody(tmp_path, size, turns):
    ends = cycle(turns)
    world = World(tmp_path, lambda v: BUG if next(ends) == "x" else PASS, size)
    for _ in range(2):
        found = world.bisect()
        assert found.status in ("always_bad", "inconclusive") and not found.causes
        assert found.trials - found.reused_trials < 300


@pytest.mark.parametrize("phase", [0, 1])
def test_a_release_that_fails_in_every_second_run_is_found(tmp_path, phase):
    def behave(v):
        return BUG if v["lib"] >= 5 and len(world.taken) % 2 == phase else PASS

    world = World(tmp_path, behave)
    assert world.bisect().first_bad == "1.5"
