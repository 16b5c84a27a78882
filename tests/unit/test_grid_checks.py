"""A matrix drops what its cells did to each other, and nothing else."""

import random
import threading
import time

import pytest

from bisector.commands.cells import Grid
from bisector.commands.run import run_grid
from bisector.progress import Listener
from bisector.results.runs import read_run
from bisector.results.store import RunInfo, RunWriter, now
from tests.support.caching import CachingWorld
from tests.support.world import BUG, OTHER, PASS, World


def night(world, releases, repeat=1):
    """Run a matrix of the first releases. Return each cell's stored trials, as o and x."""
    cells = [world.with_release("lib", each, ()) for each in world.releases("lib")[:releases]]
    writer = RunWriter(RunInfo("run", now(), matrix="m.yaml"), world.folder)
    run_grid(Grid(cells, world, writer, Listener()), repeat, None)
    writer.update(state="finished")
    stored = [cell.trials for cell in read_run(writer.path).cells]
    assert [[t.id for t in own] for own in stored] == [
        [t.id for t in cell.trials] for cell in writer.cells
    ]
    return " ".join("".join("ox"[trial.failed] for trial in own) for own in stored)


def side_by_side(folder, behave):
    """Return a world of two jobs. `behave` is told whether another trial began during its own."""
    last = []

    def trial(v):
        last.append(threading.get_ident())
        time.sleep(0.02)
        return behave(v, last[-1] != threading.get_ident())

    world = World(folder, trial)
    world.width = 2
    return world


def test_failures_that_need_a_crowd_are_dropped_and_a_real_one_is_kept(tmp_path):
    world = side_by_side(
        tmp_path, lambda v, clash: OTHER if clash else BUG if v["lib"] == 2 else PASS
    )
    assert night(world, 4) == "o o x o"


def test_a_steady_failure_costs_one_check_that_is_not_counted(tmp_path):
    world = side_by_side(tmp_path, lambda v, clash: BUG if v["lib"] else PASS)
    assert (night(world, 4, repeat=2), len(world.taken)) == ("oo xx xx xx", 9)


@pytest.mark.parametrize("rate", [0.1, 0.4])
def test_a_flaky_failure_is_kept_though_it_passes_alone(tmp_path, rate):
    for seed in range(3):
        draw = random.Random(seed)
        ends = [PASS if draw.random() > rate else BUG for _ in range(200)]
        ends = iter([BUG, PASS, PASS, PASS, *ends])
        world = side_by_side(tmp_path, lambda v, clash, ends=ends: next(ends))
        assert night(world, 2).count("x") == 1


def downloading(is_broken):
    def behave(v, cache):
        if not is_broken(v["lib"]):
            cache["model"] = True
        return PASS if cache else BUG

    return behave


def test_a_model_is_downloaded_for_new_releases_only(tmp_path):
    world = CachingWorld(tmp_path, downloading(lambda lib: False))
    assert (night(world, 6), world.downloads) == ("o o o o o o", 2)
    assert (night(world, 6), world.downloads) == ("o o o o o o", 2)
    assert (night(world, 7, repeat=2), world.downloads) == ("oo oo oo oo oo oo oo", 4)


def test_each_new_release_starts_from_an_empty_cache(tmp_path):
    world = CachingWorld(tmp_path, downloading(lambda lib: lib == 3))
    night(world, 3)
    assert night(world, 5) == "o o o x o"
    assert night(world, 5) == "o o o x o"


@pytest.mark.parametrize(
    "behave",
    [
        downloading(lambda lib: lib >= 2),
        lambda v, cache: BUG if cache.setdefault(v["lib"] >= 4, v["lib"] >= 2) else PASS,
    ],
)
def test_a_shared_cache_that_is_contradicted_is_given_up(tmp_path, behave):
    for _ in range(2):
        assert night(CachingWorld(tmp_path, behave), 6) == "o o x x x x"


def test_a_release_that_trips_over_the_last_ones_files_passes(tmp_path):
    def behave(v, cache):
        found, cache["by"] = cache.get("by", v["lib"]), v["lib"]
        return BUG if found < 3 <= v["lib"] else PASS

    assert night(CachingWorld(tmp_path, behave), 5) == "o o o o o"
