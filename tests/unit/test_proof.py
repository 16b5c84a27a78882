"""Evidence that looks sound and is not, through the real searches."""

import random
from collections import Counter
from dataclasses import replace
from itertools import chain, cycle

import pytest

from bisector.bisection.bisector import Effort
from bisector.findings import Culprit
from tests.support.world import BUG, HANG, OTHER, PASS, End, World, crash
from tests.unit.test_search import search, step_up


def breaking_at(first, end=BUG):
    return lambda v: end if v["lib"] >= first else PASS


def during(world, moments, end):
    """Make every trial at these moments end so."""
    healthy = world.behave
    world.behave = lambda v: end if len(world.taken) in moments else healthy(v)


@pytest.mark.parametrize("size", [2, 8, 64])
def test_the_proof_is_fresh_and_alternates_even_when_every_trial_is_stored(tmp_path, size):
    world = World(tmp_path, breaking_at(size // 2), size)
    world.bisect()
    world.taken.clear()
    found = world.bisect()
    assert [lib - size // 2 for lib, _ in world.taken] == [0, -1, -1, 0, -1, 0]
    good, bad = found.proof.good, found.proof.bad
    assert (good.trials, good.failures, bad.trials, bad.failures) == (3, 0, 3, 3)
    assert found.proof.differs == ("lib",)


@pytest.mark.parametrize("end", [BUG, HANG])
@pytest.mark.parametrize("size", [2, 4, 8, 32])
def test_the_proof_adds_few_trials_and_no_full_timeout(tmp_path, size, end):
    for first in range(1, size, 1 + size // 10):
        world = World(tmp_path, breaking_at(first, end), size)
        unproven = search(step_up(size, first)).trials + (end is HANG)
        later = min(2, size - first - 2) if first < size - 1 else 0  # is the cause the live one?
        assert world.bisect(effort=Effort(reuse=False)).trials <= unproven + 3 + later
        assert sum(trial.seconds >= 60 for _, trial in world.taken) == (end is HANG)


@pytest.mark.parametrize("then", [breaking_at(0), breaking_at(2), breaking_at(6), breaking_at(99)])
@pytest.mark.parametrize(("first", "now"), [(4, ("found", "1.4")), (99, ("not_reproduced", None))])
def test_no_answer_rests_on_an_earlier_run(tmp_path, then, first, now):
    world = World(tmp_path, then)
    world.bisect()
    world.behave = breaking_at(first)
    for _ in range(2):
        found = world.bisect()
        assert (found.status, found.first_bad) == now
    assert not any("dropped" in note for note in found.notes)


@pytest.mark.parametrize("end", [BUG, OTHER, HANG])
@pytest.mark.parametrize("moment", range(1, 9))
def test_a_machine_that_goes_bad_blames_no_release(tmp_path, moment, end):
    world = World(tmp_path, breaking_at(27), 32)
    during(world, range(moment, 9999), end)
    found = world.bisect()
    assert found.status == "inconclusive" and "machine changed" in " ".join(found.notes)
    assert found.trials < 30


@pytest.mark.parametrize(
    ("first", "luck"), [(5, "xx o x o xxxxxx"), (3, "oo x ooo xxxxxx"), (6, "x oooooo xxxx")]
)
def test_a_flaky_bugs_run_of_failures_is_no_changed_machine(tmp_path, first, luck):
    ends = chain(luck.replace(" ", ""), cycle("oxxo"))
    world = World(tmp_path, lambda v: BUG if v["lib"] >= first and next(ends) == "x" else PASS)
    found = world.bisect()
    assert (found.status, found.first_bad) == ("found", f"1.{first}"), found.notes


def test_what_passed_in_an_earlier_run_and_always_fails_now_is_no_old_bug(tmp_path):
    world = World(tmp_path, breaking_at(4))
    world.bisect()
    world.behave = breaking_at(0)
    assert [world.bisect().status for _ in range(2)] == ["inconclusive", "always_bad"]


def test_slow_is_not_hung(tmp_path):
    world = World(tmp_path, lambda v: End(seconds=[52, 52, 52, 68, 68, 68, 1e9, 1e9][v["lib"]]))
    assert world.bisect().first_bad == "1.6"


def test_a_dependency_that_came_out_between_two_releases_is_blamed(tmp_path):
    world = World(
        tmp_path, lambda v: BUG if v["dep"] >= 2 else PASS, dep=[0, 31, 32, 33], idle=[0, 35]
    )
    found = world.bisect()
    assert (found.first_bad, found.culprits) == ("1.4", (Culprit("dep", "1.1", "1.2"),))
    assert found.proof.differs == ("dep",) and found.confidence >= 0.99


def test_a_fix_that_is_a_dependencys_keeps_the_culprits_keys(tmp_path):
    world = World(tmp_path, lambda v: BUG if v["dep"] < 2 else PASS, dep=[0, 31, 32, 33])
    found = world.bisect(good="1.7", bad="1.0")
    assert (found.first_fixed, found.culprits) == ("1.4", (Culprit("dep", "1.2", "1.1"),))


@pytest.mark.parametrize("broken", [lambda v: False, lambda v: v["lib"] < 4 and v["dep"] > 0])
def test_a_package_that_flips_the_result_alone_is_proven(tmp_path, broken):
    world = World(tmp_path, breaking_at(4, HANG), broken=broken, dep=[0, 35])
    found = world.bisect()
    assert (found.first_bad, found.culprits, found.proof.differs) == ("1.4", (), ("lib",))
    assert found.differences == ("dep 1.0 -> 1.1",) and found.pins == ("lib<1.4",)


def test_a_dependency_that_cannot_be_held_back_is_named(tmp_path):
    world = World(
        tmp_path, breaking_at(4), broken=lambda v: (v["lib"] >= 4) != v["dep"], dep=[0, 35]
    )
    found = world.bisect()
    assert found.first_bad == "1.4" and found.proof.differs == ("dep", "lib")
    assert [(cause.name, cause.bad) for cause in found.causes] == [("dep", "1.1"), ("lib", "1.4")]
    assert "could not be tested apart: dep, lib" in found.notes[0]


def test_todays_dependencies_are_tried_unless_the_user_chose(tmp_path):
    world = World(tmp_path, lambda v: BUG if v["dep"] >= 2 else PASS, dep=[0, 100, 200, 300])
    found = world.bisect()
    assert (found.status, found.first_bad) == ("found", None)
    assert found.culprits == (Culprit("dep", "1.1", "1.2"),)
    world.deps = "release-date"
    assert world.bisect().status == "not_reproduced"


def test_a_gap_at_a_dependencys_boundary_is_a_range(tmp_path):
    world = World(
        tmp_path,
        lambda v: BUG if v["dep"] >= 2 else PASS,
        8,
        lambda v: v["dep"] == 2,
        dep=[0, 31, 32, 33],
    )
    found = world.bisect()
    assert (found.status, found.first_bad, found.suspects) == ("range", None, ("1.2", "1.3"))


@pytest.mark.parametrize(
    ("ours", "other", "said"),
    [
        ({"owner": "lib:Attn", "namesakes": ("lib:Conv",)}, {"owner": "lib:Conv"}, "in lib.Conv"),
        ({"calls": ("close(b)", "raise")}, {"calls": ("close(a)", "raise")}, "`close(a)`"),
        ({"code": "700"}, {"code": "2"}, "error code 2"),
        ({"output": "loss is nan"}, {"output": "no such file"}, "no such file"),
    ],
)
def test_two_bugs_of_one_title_are_told_apart(tmp_path, ours, other, said):
    ends = [PASS, PASS, *[crash(**other)] * 2, *[crash(**ours)] * 2]
    found = World(tmp_path, lambda v: ends[v["lib"]], 6).bisect()
    assert found.suspects == ("1.2", "1.3", "1.4") and said in found.notes[0]


@pytest.mark.parametrize("asked", [{}, {"versions": "*"}])
@pytest.mark.parametrize(
    "failure",
    [
        lambda lib, word: crash(detail=f"no key '{word}' in the table"),
        lambda lib, word: crash(code=word),
        lambda lib, word: crash(owner=f"lib.{'new' if lib > 9 else 'old'}:Net", namesakes=()),
    ],
)
def test_one_bug_that_looks_like_many_is_one(tmp_path, failure, asked):
    draw = random.Random(0)
    world = World(
        tmp_path, lambda v: failure(v["lib"], str(draw.random())) if v["lib"] >= 6 else PASS, 16
    )
    found = world.bisect(**asked)
    assert (found.status, found.first_bad, len(found.windows)) == ("found", "1.6", len(asked))


def drawn_history(draw, folder):
    """A world, and the answer: a release of lib or of dep, or None if it cannot be decided."""
    size = draw.randint(3, 24)
    first, guilty = draw.randrange(1, size), draw.choice(["lib", "lib", "dep"])
    days = sorted(draw.sample(range(1, 10 * size - 10), draw.randint(1, 4)))
    threshold = first if guilty == "lib" else draw.randint(1, len(days))
    inner = range(1, size - 1)
    skipped = {n for n in inner if draw.random() < 0.2} if draw.random() < 0.3 else set()
    start = draw.randrange(size)
    masked = (
        set(inner) & set(range(start, start + draw.randint(1, 4))) if draw.random() < 0.3 else set()
    )
    ours, second = (
        draw.choice([BUG, BUG, HANG]),
        draw.choice([OTHER, crash(code="2"), crash(place="load")]),
    )
    ours = replace(ours, signature=ours.signature and replace(ours.signature, code="700"))

    def behaviour(limit):
        return lambda v: second if v["lib"] in masked else ours if v[guilty] >= limit else PASS

    world = World(folder, behaviour(threshold), size, lambda v: v["lib"] in skipped, dep=[0, *days])
    if draw.random() < 0.15:  # an input was edited since an earlier search
        world.behave = behaviour(draw.randint(0, size))
        world.bisect()
        world.behave = behaviour(threshold)
    now, lasting = len(world.taken), False
    for _ in range(draw.choice([0, 0, 1, 1, 2])):
        begins, length = now + draw.randrange(20), draw.choice([1, 1, 2, 3, 5, 9999])
        during(world, range(begins, begins + length), draw.choice([ours, OTHER]))
        lasting |= length > 5
    hidden = guilty == "lib" and {first - 1, first} & (skipped | masked)
    return world, (guilty, f"1.{threshold}"), not (lasting or hidden)


@pytest.mark.parametrize(
    "part", [pytest.param(n, marks=pytest.mark.slow if n else pytest.mark.heavy) for n in range(8)]
)
def test_no_found_is_wrong_and_most_that_can_be_decided_are(tmp_path, part):
    """250 histories a part. CI has the first."""
    tally = Counter()
    for seed in range(250 * part, 250 * (part + 1)):
        world, truth, decidable = drawn_history(random.Random(seed), tmp_path / str(seed))
        found = world.bisect()
        named = [(c.package, c.first_bad) for c in found.culprits] or [("lib", found.first_bad)]
        if found.status == "found":
            assert named == [truth] and found.confidence >= 0.99, seed
        tally[decidable, found.status == "found"] += 1
    assert tally[True, True] >= 0.9 * (tally[True, True] + tally[True, False]), tally
