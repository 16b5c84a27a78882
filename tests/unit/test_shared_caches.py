"""No candidate is judged by what another left in a cache, for every symptom and kind of search."""

import random
from dataclasses import replace
from datetime import timedelta

import pytest

from bisector.bisection.question import Day
from bisector.variables import Variables
from tests.support.caching import CachingWorld
from tests.support.world import BUG, HANG, OTHER, PASS, START, End
from tests.unit.test_symptoms import SYMPTOMS

DATES = {"good_date": Day(START + timedelta(1)), "bad_date": Day(START + timedelta(999))}


@pytest.fixture(params=SYMPTOMS)
def search(request, tmp_path):
    """Search a history in which `is_bad` is given the versions and the cache."""
    oracle, ending = SYMPTOMS[request.param]

    def search(is_bad, size=8, cached=None, days=None, **asked):
        draw = random.Random(0)
        world = CachingWorld(
            tmp_path,
            lambda v, cache: ending(is_bad(v, cache), draw.gauss(1, 0.02)),
            size,
            **days or {},
        )
        world.caches[""].update(cached or {})
        return world.bisect(oracle(), **asked), world

    return search


def cannot_download(is_broken):
    def is_bad(v, cache):
        if not is_broken(v):
            cache["model"] = True
        return not cache

    return is_bad


@pytest.mark.parametrize("asked", [{}, DATES])
def test_a_wrong_result_is_not_hidden_by_a_cached_right_one(search, asked):
    found, _ = search(lambda v, cache: cache.setdefault(v["lib"] >= 5, v["lib"] >= 2), **asked)
    assert [(cause.name, cause.bad) for cause in found.causes] == [("lib", "1.2")]
    assert found.status == "found"


@pytest.mark.parametrize("cached", [{}, {"model": True}])
def test_a_release_that_cannot_download_is_found(search, cached):
    found, _ = search(cannot_download(lambda v: v["lib"] >= 4), cached=cached)
    assert (found.first_bad, found.pins) == ("1.4", ("lib<1.4",))


def test_what_an_earlier_search_cached_does_not_judge_the_good_end(search):
    found, _ = search(lambda v, cache: cache.setdefault("sum", v["lib"] >= 3), cached={"sum": True})
    assert found.first_bad == "1.3"


def test_a_dependency_that_cannot_download_is_found(search):
    found, _ = search(cannot_download(lambda v: v["dep"] >= 2), days={"dep": [0, 31, 32, 33]})
    assert [(cause.name, cause.bad) for cause in found.causes] == [("dep", "1.2")]


def test_two_sides_in_one_environment_have_a_cache_each(search):
    good, bad = (Variables(text, {"A": text, "B": text, "C": text}) for text in "01")
    found, _ = search(cannot_download(lambda v: v["B"] == "1"), good_vars=good, bad_vars=bad)
    assert [cause.name for cause in found.causes] == ["B"]


def test_a_release_that_only_trips_over_an_older_ones_files_is_not_blamed(search):
    found, _ = search(lambda v, cache: cache.setdefault("format", v["lib"] >= 4) != (v["lib"] >= 4))
    assert (found.status, found.causes) == ("not_reproduced", ())


def test_a_model_is_not_downloaded_for_every_release(search):
    found, world = search(lambda v, cache: cache.setdefault("model", 1) and v["lib"] >= 37, 64)
    assert found.first_bad == "1.37" and world.downloads <= 4
    assert not any("dropped" in note for note in found.notes)


def test_a_case_that_caches_nothing_gets_no_cache_of_its_own(search):
    _, world = search(lambda v, cache: v["lib"] >= 3)
    assert list(world.caches) == [""]


def test_a_scan_tries_the_newest_release_with_an_empty_cache(search):
    is_bad = cannot_download(lambda v: v["lib"] >= 4)
    assert search(is_bad, cached={"model": True}, versions="*")[0].first_bad == "1.4"


@pytest.mark.parametrize("spoiled", [BUG, OTHER, HANG])
def test_a_cache_that_a_bad_release_spoiled_is_not_the_machine(tmp_path, spoiled):
    def behave(v, cache):
        if v["lib"] >= 5:
            cache["half a file"] = True
        return BUG if v["lib"] >= 5 else spoiled if cache else PASS

    found = CachingWorld(tmp_path, behave).bisect()
    assert found.first_bad == "1.5" and "caches of its own" in " ".join(found.notes)


def test_a_first_download_is_not_cut_short_as_a_hang(tmp_path):
    def behave(v, cache):
        seconds, cache["model"] = 0.1 if cache else 20, True
        return HANG if v["lib"] >= 37 else End(seconds=seconds)

    world = CachingWorld(tmp_path, behave, 64)
    world.caches[""]["model"] = True
    assert world.bisect().first_bad == "1.37" and world.downloads == 3
    assert sum(trial.seconds >= 60 for _, trial in world.taken) == 1


def test_a_line_that_only_a_download_prints_is_no_change_of_output(tmp_path):
    def behave(v, cache):
        said, cache["model"] = "" if cache else "fetching the model\n", True
        return replace(PASS, log=f"{said}sum {v['lib'] >= 5}\n")

    world = CachingWorld(tmp_path, behave)
    world.caches[""]["model"] = True
    assert world.bisect(SYMPTOMS["output"][0]()).first_bad == "1.5"


def test_a_flaky_failure_seldom_costs_a_download_for_every_release(tmp_path):
    def separated(seed):
        draw = random.Random(seed)

        def behave(v, cache):
            cache["model"] = True
            return BUG if v["lib"] >= 11 and draw.random() < 0.6 else PASS

        found = CachingWorld(tmp_path / str(seed), behave, 16).bisect()
        assert found.first_bad == "1.11"
        return any("caches of its own" in note for note in found.notes)

    assert sum(map(separated, range(10))) <= 2


def test_a_release_that_cannot_read_its_own_files_is_found(tmp_path):
    def behave(v, cache):
        is_warm, cache["model"] = bool(cache), True
        return BUG if v["lib"] >= 4 and is_warm else PASS

    assert CachingWorld(tmp_path, behave).bisect().first_bad == "1.4"


@pytest.mark.parametrize("asked", [{}, {"versions": "*"}])
@pytest.mark.parametrize("first", [1, 4, 7])
def test_a_crash_just_after_the_download_is_found(tmp_path, first, asked):
    def behave(v, cache):
        is_warm, cache["model"] = bool(cache), True
        return BUG if v["lib"] >= first and not is_warm else PASS

    found = CachingWorld(tmp_path, behave).bisect(**asked)
    assert found.first_bad == f"1.{first}" and found.trials < 50


@pytest.mark.parametrize("symptom", SYMPTOMS)
def test_nothing_is_blamed_if_no_release_can_download(tmp_path, symptom):
    oracle, ending = SYMPTOMS[symptom]
    world = CachingWorld(tmp_path, lambda v, cache: ending(v["lib"] >= 4, 1) if cache else OTHER)
    world.caches[""]["model"] = True
    found = world.bisect(oracle())
    assert found.status in ("always_bad", "inconclusive") and not found.causes
