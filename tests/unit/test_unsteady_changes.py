"""Changes that only some runs show, and outputs that change by themselves."""

import itertools
import math
import os
import random
import re

import pytest

from bisector.bisection.symptoms.measures import Memory, Metric, Time
from bisector.bisection.symptoms.output import OutputOracle
from bisector.findings import Culprit
from bisector.supervisor.excerpts import Excerpts
from bisector.supervisor.output import HEAD_BYTES, Output
from tests.support.measurements import Noise, SimulatedMeasurements, stepping
from tests.support.world import End, World

# For each symptom: its oracle, and how a trial ends that is so many times worse than usual.
MEASURES = {
    "slower": (lambda: Time(None), lambda times: End(seconds=times)),
    "memory": (lambda: Memory(None), lambda times: End(memory=int(times * 1e8))),
    "speed": (lambda: Metric(re.compile(r"at (\S+)"), None), lambda x: End(log=f"at {9 / x}")),
}


def stalling(ending, is_bad, size=5):
    draw = random.Random(1)
    return lambda v: ending(
        draw.gauss(1, 0.02) * (size if is_bad(v) and draw.random() < 0.25 else 1)
    )


@pytest.mark.parametrize("symptom", MEASURES)
def test_a_stall_in_one_run_of_four_is_found(tmp_path, symptom):
    oracle, ending = MEASURES[symptom]
    found = World(tmp_path, stalling(ending, lambda v: v["lib"] >= 5)).bisect(oracle())
    assert (found.status, found.first_bad, found.pins) == ("found", "1.5", ("lib<1.5",))
    assert 0.1 < found.failure_rate < 0.4 and "Only some runs" in " ".join(found.notes)


@pytest.mark.parametrize("turn", range(4))
def test_a_stall_in_exactly_every_fourth_run_is_not_ruled_out(tmp_path, turn):
    runs, draw = itertools.count(), random.Random(0)

    def behave(installed):
        stalls = next(runs) % 4 == turn and installed["lib"] >= 5
        return End(seconds=draw.gauss(5 if stalls else 1, 0.02))

    found = World(tmp_path, behave).bisect(Time(None))
    assert found.status != "not_reproduced" and found.first_bad in ("1.5", None)


def test_a_stall_leads_to_a_dependency(tmp_path):
    oracle, ending = MEASURES["slower"]
    world = World(tmp_path, stalling(ending, lambda v: v["dep"] >= 2), dep=[0, 31, 32, 33])
    assert world.bisect(oracle()).culprits == (Culprit("dep", "1.1", "1.2"),)


def test_a_scan_finds_stalls_that_came_and_went(tmp_path):
    oracle, ending = MEASURES["slower"]
    world = World(tmp_path, stalling(ending, lambda v: 2 <= v["lib"] <= 4))
    found = world.bisect(oracle(), versions="*")
    assert (found.first_bad, found.first_fixed) == ("1.2", "1.5")


def test_a_stall_past_the_time_limit_is_not_ruled_out(tmp_path):
    oracle, ending = MEASURES["slower"]
    found = World(tmp_path, stalling(ending, lambda v: v["lib"] >= 5, 1e9)).bisect(oracle())
    assert found.status == "inconclusive" and "--symptom hang" in " ".join(found.notes)


def test_stalls_that_both_ends_have_are_no_change(tmp_path):
    oracle, ending = MEASURES["slower"]
    assert World(tmp_path, stalling(ending, lambda v: True)).bisect(oracle()).first_bad is None


@pytest.mark.parametrize("noise", [Noise(0.02), Noise(0.11)])
def test_stalls_are_seldom_missed(noise):
    missed = 0
    for seed in range(50):
        measured = SimulatedMeasurements(stepping(8), noise, seed)
        measured.stalls = dict.fromkeys(range(5, 8), (0.25, math.log(3)))
        missed += measured.between_ends().ruled_out is not None
    assert missed <= 1


@pytest.mark.parametrize("midnight", range(1, 24, 2))
def test_a_date_that_rolls_over_during_the_search_is_no_change(tmp_path, midnight):
    ticks = itertools.count()

    def behave(installed):
        day = 31 if next(ticks) >= midnight else 30
        return End(log=f"today is 2026-12-{day}\nsum {installed['dep'] >= 2}")

    found = World(tmp_path, behave, dep=[0, 31, 32, 33]).bisect(OutputOracle(None))
    assert found.culprits == (Culprit("dep", "1.1", "1.2"),) and found.trials < 30


def test_a_printed_version_is_no_change_but_a_result_that_looks_like_one_is(tmp_path):
    def behave(installed):
        return End(log=f"1.{installed['lib']}\nloss {1.5 if installed['lib'] >= 5 else 1.0}")

    assert World(tmp_path, behave).bisect(OutputOracle(None)).first_bad == "1.5"


@pytest.mark.parametrize("before", [HEAD_BYTES - 20, HEAD_BYTES + 10**5, 4 * 10**6])
@pytest.mark.parametrize("after", [10**6, 5 * 10**6])
def test_the_last_metric_stays_in_a_log_that_is_cut(before, after):
    reader, writer = os.pipe()
    output = Output(reader, excerpts=Excerpts(r"loss (\S+)", 0))
    printed = (
        b"loss 9\n" + b"x" * before + b" loss \x1b[1m0.123456789\x1b[0m\n" + b"y\n" * (after // 2)
    )
    for start in range(0, len(printed), 4096):
        os.write(writer, printed[start : start + 4096])
        output.read()
    os.close(reader)
    os.close(writer)
    log = output.log().decode()
    assert len(log) < 1.1 * 2**20 and re.findall(r"loss (\S+)", log)[-1] == "0.123456789"
