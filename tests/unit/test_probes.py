"""What steers a search and enters no answer: clues, priors, identical builds and costs."""

import random

import pytest

from bisector.bisection.by_rate.identical import IdenticalBuilds
from bisector.bisection.clues import Clues
from bisector.bisection.costs import Costs
from bisector.bisection.search.prior import Nearness, weights
from bisector.bisection.search.step import Status, Tally, next_step, spread
from bisector.outcomes import Outcome, Signature, Trial
from tests.support.world import BUG, PASS, World

STACK = """Traceback (most recent call last):
  File "case.py", line 2, in <module>
  File "/cache/env/lib/python3.11/site-packages/pkg/api.py", line 5, in load
  File "/cache/env/lib/python3.11/site-packages/pkg/core/graph.py", line 9, in adj
PkgError: /opt/build/src/array/spmm.cu:71: Check failed
"""
TITLE = "PkgError in adj: module 'pkg.formats' has no attribute 'to_coo'"


def trial(seconds=0.0, **more):
    return Trial("", Outcome.PASS, "", seconds, **more)


@pytest.mark.parametrize(
    ("file", "nearness"),
    [
        ("python/pkg/core/graph.py", Nearness.AT_FAILURE),
        ("python/pkg/api.py", Nearness.ON_STACK),
        ("src/array/spmm.cu", Nearness.ON_STACK),
        ("python/pkg/formats/__init__.py", Nearness.ON_STACK),
        ("python/pkg/util.py", Nearness.LOADED),
        ("python/pkg/fast.pyx", Nearness.LOADED),
        ("python/pkg/other/graph.py", Nearness.CODE),
        ("setup.py", Nearness.CODE),
        ("tests/core/graph.py", Nearness.UNRELATED),
        ("README.md", Nearness.UNRELATED),
    ],
)
def test_how_near_a_file_is_to_the_failure(file, nearness):
    failed = trial(signature=Signature(TITLE, "PkgError", "adj"), stack=STACK)
    clues = Clues(failed, [trial(loaded=("pkg", "pkg.util", "pkg.fast"))])
    assert (clues.of_files([file]), clues.names) == (nearness, ("to_coo",))


def test_no_candidate_gets_zero_and_nearer_ones_get_more():
    rated = weights([*Nearness, *[Nearness.UNRELATED] * 1000])
    assert 0 < rated[0] < rated[1] < rated[2] < rated[3] < rated[4]
    assert sum(rated) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(10))
def test_a_prior_changes_no_answer_and_no_confidence(seed):
    draw, tallies = random.Random(seed), {}
    prior, first = weights(draw.choices(list(Nearness), [20, 5, 2, 1, 1], k=40)), 1 + 4 * seed
    while (step := next_step(40, tallies, prior=prior)).probe is not None:
        assert next_step(40, tallies).answer == step.answer
        seen, failed = tallies.get(step.probe, Tally()), step.probe >= first
        tallies[step.probe] = Tally(seen.passes + (not failed), seen.failures + failed)
    assert step == next_step(40, tallies) and step.answer.first_bad == first


def test_identical_builds_count_their_trials_once_and_leave_no_suspect_between_them():
    tallies = {0: Tally(5), 6: Tally(), 7: Tally(), 9: Tally(0, 5)}
    builds = IdenticalBuilds(10, tallies, {0: "a", 6: "a", 7: "b", 9: "b"})
    assert (builds.size, builds.tallies) == (2, {0: Tally(5), 1: Tally(0, 5)})
    found = builds.step(next_step(builds.size, builds.tallies)).answer
    assert (found.status, found.last_good, found.first_bad) == (Status.FOUND, 6, 7)


def test_identical_builds_that_behave_differently_share_nothing():
    tallies = {0: Tally(2), 3: Tally(), 6: Tally(0, 1), 9: Tally(0, 2)}
    assert IdenticalBuilds(10, tallies, {0: "a", 3: "a", 6: "a", 9: "b"}).size == 10


def test_probes_side_by_side_cut_the_suspects_evenly():
    cuts = spread(101, {0: Tally(3), 100: Tally(0, 3)}, 3)
    assert cuts == pytest.approx([25, 50, 75], abs=1)


@pytest.mark.parametrize(
    ("build", "seconds", "cpu", "many"),
    [(1, 60, 5, 4), (1, 60, 120, 2), (1, 60, 240, 1), (600, 60, 5, 1), (0.1, 0.5, 0.1, 1)],
)
def test_candidates_are_tried_together_only_where_that_is_quicker(build, seconds, cpu, many):
    costs = Costs()
    costs.built(build)
    costs.ran([trial(seconds, cpu_seconds=cpu)], seconds)
    assert costs.at_once(4) == many
    costs.ran([trial(60), trial(60)], 120)  # they waited for one GPU
    assert costs.at_once(4) == 1


@pytest.mark.parametrize("first", [1, 17, 40, 63])
def test_a_search_with_probes_side_by_side_is_right(tmp_path, monkeypatch, first):
    monkeypatch.setattr(Costs, "at_once", lambda _, cores: cores)
    world = World(tmp_path, lambda v: BUG if v["lib"] >= first else PASS, 64)
    world.width = 3
    found = world.bisect()
    assert (found.status, found.first_bad) == ("found", f"1.{first}")
    assert {minor for minor, _ in world.taken[2:5]} == {16, 32, 48}
