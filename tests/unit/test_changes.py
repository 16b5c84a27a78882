"""The search for a step in a measured value, and the comparison of outputs."""

import math
import random

import pytest

from bisector.bisection.search.paired import evidence, upper_bound
from bisector.bisection.symptoms.texts import PrintedOutput, Reference
from tests.support.measurements import Noise, SimulatedMeasurements, stepping

QUIET, ROUGH = Noise(0.02), Noise(0.06, heavy=True, wander=0.05, trend=0.01)


def spans(found):
    return [jump.span for jump in found.jumps]


@pytest.mark.parametrize("at", [1, 11, 31])
@pytest.mark.parametrize("noise", [Noise(), QUIET, ROUGH])
def test_a_step_is_found_wherever_it_is(at, noise):
    found = SimulatedMeasurements(stepping(32, **{f"at{at}": 1.3}), noise, at).between_ends()
    assert spans(found) == [(at - 1, at)]


def test_each_step_is_found_whichever_way_it_goes():
    found = SimulatedMeasurements(stepping(32, at5=1.3, at20=3, at27=0.7), QUIET, 0).between_ends()
    assert spans(found) == [(4, 5), (19, 20), (26, 27)]
    assert [math.exp(jump.size) for jump in found.jumps] == pytest.approx([1.3, 3, 0.7], rel=0.05)


@pytest.mark.parametrize("size", [5, 8, 16, 64])
@pytest.mark.parametrize("noise", [Noise(), QUIET])
def test_an_even_drift_has_no_step(size, noise):
    heights = [math.log(1 + n / (size - 1)) for n in range(size)]
    found = SimulatedMeasurements(heights, noise, 0).between_ends()
    assert (found.sign, found.jumps) == (1, ())


def test_a_flat_history_on_a_rough_machine_blames_nothing():
    found = [SimulatedMeasurements(stepping(16), ROUGH, n).between_ends(0) for n in range(20)]
    assert not any(each.sign for each in found)
    assert all(0 < each.ruled_out < 0.3 for each in found if each.ruled_out)


def test_candidates_with_no_value_widen_the_step():
    heights = stepping(12, at6=2)
    heights[0] = heights[5] = heights[6] = None
    found = SimulatedMeasurements(heights, QUIET, 0).between_ends()
    assert (found.span, spans(found)) == ((1, 11), [(4, 7)])


def test_a_spike_is_seen_only_by_looking_everywhere():
    heights = stepping(10, at4=2, at5=0.5)
    assert SimulatedMeasurements(heights, QUIET, 0).between_ends().ruled_out
    found = SimulatedMeasurements(heights, QUIET, 0).everywhere()
    assert spans(found) == [(3, 4), (4, 5)]


def test_stopping_at_the_best_moment_gains_nothing():
    draw, claims, misses = random.Random(15), 0, 0
    for _ in range(300):
        wild = [math.tan(math.pi * (draw.random() - 0.5)) for _ in range(40)]
        claims += any(evidence(wild[:n], 0) >= 20 for n in range(1, 41))
        misses += any(upper_bound(wild[:n], 0.05) < 0 for n in range(1, 41, 3))
    assert 0 < claims <= 15 and misses <= 15


def differences(good, other, tolerance=0):
    runs = [PrintedOutput(text, {"lib": "1.0"}) for text in good]
    found = Reference(runs, tolerance).differences(PrintedOutput(other, {"lib": "1.4"}))
    return [(each.before, each.after) for each in found]


@pytest.mark.parametrize(
    ("good", "other"),
    [
        (["took 1.2s, loss 0.5", "took 1.3s, loss 0.5"], "took 9s, loss 0.5"),
        (["in /tmp/ab: 1", "in /tmp/cd: 1"], "in /tmp/ef: 1"),
        (["at 10:00:01 <X at 0x7f00de>", "at 10:00:02 <X at 0x7f22ab>"], "at 10:07:00 <X at 0x7e>"),
        (["t  9.5 s", "t  9.7 s"], "t 10.5 s"),
        (["took 2 s, ok", "took 1 min 2 s, ok"], "took 1 h 1 min 2 s, ok"),
        (["lib-v1.0.", "lib-v1.0."], "lib-v1.4."),
        (["lib 1.0"] * 2, "lib 1.4"),
        (["rank 0: 5\nrank 1: 7", "rank 1: 7\nrank 0: 5"], "rank 1: 7\nrank 0: 5"),
        (["wait 1\nloss 2", "wait 1\nwait 2\nloss 2"], "loss 2"),
    ],
)
def test_what_varies_or_means_the_same_is_no_difference(good, other):
    assert differences(good, other) == []


@pytest.mark.parametrize(
    ("good", "other", "lines"),
    [
        (["t 1, loss 0.5", "t 2, loss 0.5"], "t 3, loss 0.6", ("t 1, loss 0.5", "t 3, loss 0.6")),
        (["0.1000000000000001"] * 2, "0.1", ("0.1000000000000001", "0.1")),
        (["loss 1.0"] * 2, "loss nan", ("loss 1.0", "loss nan")),
        (["a\nb"] * 2, "a\nnew\nb", ("", "new")),
        (["a\nb"] * 2, "a\nb\n", ("", "(an empty line)")),
        (["r 0: 5\nr 1: 7", "r 1: 7\nr 0: 5"], "r 1: 8\nr 0: 5", ("r 1: 7", "r 1: 8")),
    ],
)
def test_a_difference_shows_its_lines(good, other, lines):
    assert differences(good, other) == [lines]


@pytest.mark.parametrize(
    ("good", "other"),
    [
        (["parsed 2021-03-14 02:30:00"], "parsed 2021-03-14 03:30:00"),
        (["crc 0x1badb002"], "crc 0x1badb003"),
        (["02134,3"], "2134.0,3.0"),
        (["0.50"], "0.5"),
        (['{\n  "a": 1\n}'], '{\n    "a": 1\n}'),
        (["a, b"], "a,b"),
        (["a\n"], "a"),
        (["12.25 a  b", "13.5 a  b"], "14.125 a b"),
        (["/tmp/ab/v1.bin", "/tmp/cd/v1.bin"], "/tmp/ef/v2.bin"),
        (["took 2 s, sum 5", "took 1 min 2 s, sum 5"], "took 3 s, sum 6"),
        (["a\nb\nr 0\nr 1", "a\nb\nr 1\nr 0"], "b\na\nr 0\nr 1"),
    ],
)
def test_whatever_was_not_seen_to_vary_is_compared_as_it_is(good, other):
    assert differences(good, other)


@pytest.mark.parametrize(
    ("good", "close", "far"),
    [
        ("The loss is 0.25.", "The loss is 0.2500001.", "The loss is 0.3."),
        ("It is 1.", "It is 0.9999999.", "It is 2."),
        ("at 0.25s", "at 0.2500001s", "at 0.25ms"),
        ("(1.5+2.5j)", "(1.5+2.5000001j)", "(1.5-2.5j)"),
        ("[0.25 0.5 ]\n[2.   3.  ]", "[0.2500001 0.5      ]\n[2.        3.       ]", "[0.25 0.6 ]"),
        ("2134", "2134.0", "02134"),
        ("2021-03-14", "2021-03-14", "2022-03-14"),
        ("2.0001.5", "2.0001.5", "2.0002.5"),
    ],
)
def test_a_tolerance_covers_a_number_wherever_it_stands(good, close, far):
    assert not differences([good], close, 1e-3) and differences([good], far, 1e-3)


def test_a_tolerance_is_relative():
    assert not differences(["1000.0"], "1000.9", 1e-3) and differences(["1000.0"], "1002", 1e-3)
