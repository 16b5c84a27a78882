"""Every symptom through every kind of search, on histories in memory."""

import random
import re
from datetime import timedelta

import pytest

from bisector.bisection.question import Day
from bisector.bisection.symptoms.failure import FailureOracle
from bisector.bisection.symptoms.measures import Memory, Metric, Time
from bisector.bisection.symptoms.output import OutputOracle
from bisector.findings import Cause, Culprit
from bisector.variables import Variables
from tests.support.world import BUG, HANG, PASS, START, End, World

# For each symptom: its oracle, and how a trial ends, given whether it is bad and a factor of noise.
SYMPTOMS = {
    "crash": (FailureOracle, lambda bad, noise: BUG if bad else PASS),
    "hang": (FailureOracle, lambda bad, noise: HANG if bad else PASS),
    "slower": (lambda: Time(None), lambda bad, noise: End(seconds=(1 + bad) * noise)),
    "memory": (lambda: Memory(None), lambda bad, noise: End(memory=int((1 + bad) * noise * 1e8))),
    "noisy metric": (
        lambda: Metric(re.compile(r"loss (\S+)"), None),
        lambda bad, noise: End(log=f"loss {(1 + bad) * noise}"),
    ),
    "exact metric": (
        lambda: Metric(re.compile(r"loss (\S+)"), None),
        lambda bad, noise: End(log=f"loss {0.5 + bad / 1000}"),
    ),
    "output": (lambda: OutputOracle(None), lambda bad, noise: End(log=f"at {noise}\nsum {bad}")),
}


@pytest.fixture(params=SYMPTOMS)
def bisect(request, tmp_path):
    """Search a history in which `is_bad` says which installed versions show the symptom."""
    oracle, ending = SYMPTOMS[request.param]

    def search(is_bad, days=None, **asked):
        draw = random.Random(0)
        world = World(tmp_path, lambda v: ending(is_bad(v), draw.gauss(1, 0.02)), **days or {})
        return world.bisect(oracle(), **asked)

    return search


def test_the_first_bad_release_is_found(bisect):
    found = bisect(lambda v: v["lib"] >= 5)
    assert (found.status, found.first_bad, found.proof.differs) == ("found", "1.5", ("lib",))
    assert (found.causes, found.pins) == ((Cause("package", "lib", "1.4", "1.5"),), ("lib<1.5",))


def test_a_flat_history_blames_nothing(bisect):
    assert bisect(lambda v: False).status == "not_reproduced"


def test_a_dependency_that_moved_with_a_release_is_blamed(bisect):
    found = bisect(lambda v: v["dep"] >= 2, {"dep": [0, 31, 32, 33], "idle": [0, 35]})
    assert found.culprits == (Culprit("dep", "1.1", "1.2"),) and found.proof.differs == ("dep",)


def test_dates_lead_to_a_package(bisect):
    ends = {"good_date": Day(START + timedelta(1)), "bad_date": Day(START + timedelta(99))}
    found = bisect(lambda v: v["dep"] >= 2, {"dep": [0, 31, 32, 33]}, **ends)
    assert found.culprits == (Culprit("dep", "1.1", "1.2"),)


def test_a_variable_is_blamed(bisect):
    good = Variables("good", {"A": "0", "B": "0", "C": "0"})
    bad = Variables("bad", {"A": "1", "B": "1", "D": "1"})
    found = bisect(lambda v: v.get("B") == "1", good_vars=good, bad_vars=bad)
    assert found.causes == (Cause("variable", "B", "0", "1"),)
    assert (found.pins, found.undone, found.environments) == (None, "passes", 1)


def test_a_second_cause_shows_once_the_first_is_undone(bisect):
    ends = {"good_date": Day(START + timedelta(1)), "bad_date": Day(START + timedelta(99))}
    found = bisect(lambda v: v["lib"] >= 2 or v["dep"] >= 1, {"dep": [0, 55]}, **ends)
    assert [cause.name for cause in found.causes] == ["lib"]
    assert found.pins is None and len(found.other_failures) == 1


def test_a_scan_finds_where_it_came_and_went(bisect):
    found = bisect(lambda v: 3 <= v["lib"] <= 4, versions="*")
    assert (found.last_good, found.first_bad, found.first_fixed) == ("1.2", "1.3", "1.5")
