"""The real searches and oracle, on histories in memory."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest

from bisector.bisection.bisector import Effort
from bisector.bisection.question import Day
from bisector.bisection.symptoms.failure import FailureOracle
from bisector.findings import Culprit
from tests.support.world import BUG, HANG, OTHER, PASS, START, End, World


@pytest.fixture
def series(tmp_path):
    def make(*ends):
        return World(tmp_path, lambda v: ends[v["lib"]], len(ends), lambda v: not ends[v["lib"]])

    return make


def boundary(found):
    return found.status, found.last_good, found.first_bad


@pytest.mark.parametrize("first", range(1, 9))
def test_a_crash_is_found_wherever_it_begins(series, first):
    found = series(*[PASS] * first, *[BUG] * (9 - first)).bisect()
    assert boundary(found) == ("found", f"1.{first - 1}", f"1.{first}")
    assert found.signature == "KeyError in work" and found.confidence >= 0.99


def test_what_cannot_be_tested_at_the_boundary_is_a_suspect(series):
    found = series(PASS, None, OTHER, BUG, BUG).bisect()
    assert (found.status, found.suspects) == ("range", ("1.1", "1.2", "1.3"))
    assert "cannot run" in found.notes[0] and "OSError" in found.notes[1]


def test_a_changed_symptom_is_no_fix(series):
    found = series(BUG, OTHER, OTHER, PASS).bisect(good="1.3", bad="1.0")
    assert (found.status, found.last_bad, found.first_fixed) == ("found", "1.0", "1.3")


def test_a_described_failure_is_hunted_in_place_of_the_bad_ends(series):
    world = series(PASS, replace(OTHER, log="disk is gone"), BUG)
    found = world.bisect(FailureOracle(pattern=re.compile("disk")), versions="*")
    assert (found.first_bad, found.signature) == ("1.1", "OSError in work")


def test_a_hang_is_waited_out_once(series):
    world = series(*[PASS] * 37, *[HANG] * 27)
    assert world.bisect().first_bad == "1.37"
    assert [lib for lib, trial in world.taken if trial.seconds >= 60] == [37]


def test_a_release_that_is_only_slower_is_not_blamed(series):
    assert series(PASS, PASS, End(seconds=9), End(seconds=9), HANG).bisect().first_bad == "1.4"


@pytest.mark.parametrize("most", [1, 2, 5])
def test_running_out_of_trials_names_no_culprit(series, most):
    found = series(*[PASS] * 40, *[BUG] * 60).bisect(effort=Effort(max_trials=most))
    assert (found.status, found.first_bad, found.trials) == ("inconclusive", None, most)
    assert "1.40" in found.suspects and f"limit of {most} trials" in found.notes[-1]


def test_few_passes_rule_out_only_a_frequent_failure(series):
    found = series(PASS, PASS).bisect(effort=Effort(max_trials=5))
    assert found.status == "not_reproduced" and (1 - found.ruled_out_rate) ** 4 == pytest.approx(
        0.01
    )


def test_each_window_of_a_scan_is_reported(series):
    found = series(PASS, BUG, PASS, OTHER, OTHER, PASS).bisect(versions="*")
    assert [(w.first_bad, w.first_fixed) for w in found.windows] == [("1.1", "1.2"), ("1.3", "1.5")]


def test_two_packages_that_fail_only_together_are_both_blamed(tmp_path):
    days = {name: [0, 21, 21, 21] for name in "abcde"}
    world = World(tmp_path, lambda v: BUG if v["b"] >= 2 and v["d"] >= 1 else PASS, 1, **days)
    found = world.bisect(good_date=Day(START + timedelta(1)), bad_date=Day(START + timedelta(99)))
    assert found.culprits == (Culprit("b", "1.1", "1.2"), Culprit("d", "1.0", "1.1"))
