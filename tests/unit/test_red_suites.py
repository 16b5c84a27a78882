"""Which of a suite's failures is hunted, on histories in memory."""

import random
from dataclasses import replace

import pytest

from bisector.bisection.question import Day
from bisector.outcomes import Outcome, Signature
from bisector.trials.diagnosis import suites
from tests.support.world import PASS, START, World

NEW, OLD = "t.py::test_new", "t.py::test_old"


class Suite(World):
    """`results` gives each test's error, or None for a pass, by the installed minor versions."""

    def __init__(self, folder, results, **more):
        super().__init__(folder, lambda installed: PASS, **more)
        self.results = results

    def run(self, cell, cut=None):
        result = super().run(cell, cut)
        results = self.results({n: int(v[2:]) for n, v in result.environment.packages.items()})
        failures = [
            Signature(f"{kind} in work: [{test}]", kind, "work", f"[{test}]", test=test)
            for test, kind in results.items()
            if kind
        ]
        passed = "".join(suites.test_key(test) for test, kind in results.items() if not kind)
        trial = replace(result.trial, passed_tests=passed, later_failures=tuple(failures[1:]))
        if failures:
            trial = replace(trial, outcome=Outcome.CRASH, signature=failures[0])
        return replace(result, trial=trial)


def since(minor, installed, kind="KeyError"):
    return kind if installed["lib"] >= minor else None


@pytest.mark.parametrize(
    "others",
    [
        lambda v, draw: {OLD: "KeyError"},
        lambda v, draw: {OLD: "OSError" if draw.random() < 0.5 else None},
        lambda v, draw: {OLD: "KeyError" if v["lib"] < 3 else None},
        lambda v, draw: {OLD: "OSError" if 2 <= v["lib"] <= 5 else None},
        lambda v, draw: {OLD: "OSError"} if v["lib"] >= 2 else {},
        lambda v, draw: {f"{OLD}{n}": "KeyError" for n in draw.sample(range(9), 9)},
    ],
    ids=["always", "flaky", "fixed", "in between", "added", "in any order"],
)
@pytest.mark.parametrize("seed", range(3))
def test_the_new_failure_is_hunted_whatever_else_is_red(tmp_path, others, seed):
    draw = random.Random(seed)
    found = Suite(tmp_path, lambda v: others(v, draw) | {NEW: since(5, v)}).bisect()
    assert (found.status, found.first_bad) == ("found", "1.5") and NEW in found.signature


@pytest.mark.parametrize("seed", range(8))
def test_a_flaky_new_failure_is_hunted_beside_a_steady_old_one(tmp_path, seed):
    draw = random.Random(seed)

    def results(installed):
        return {OLD: "OSError", NEW: since(5, installed) if draw.random() < 0.4 else None}

    assert Suite(tmp_path, results).bisect().first_bad == "1.5"


def test_a_suite_with_only_old_failures_fails_at_both_ends(tmp_path):
    assert Suite(tmp_path, lambda v: {OLD: "OSError", NEW: None}).bisect().status == "always_bad"


def test_a_bug_that_may_have_moved_to_another_test_is_no_pass(tmp_path):
    def results(installed):
        return {OLD: "KeyError" if installed["lib"] in (3, 4) else None, NEW: since(5, installed)}

    assert Suite(tmp_path, results).bisect().suspects == ("1.3", "1.4", "1.5")


@pytest.mark.parametrize(
    "asked",
    [{"versions": "*"}, {"bad": "1.7"}, {"good_date": Day(START.replace(day=2))}],
    ids=["scan", "one end", "dates"],
)
def test_every_kind_of_search_looks_past_an_old_failure(tmp_path, asked):
    found = Suite(tmp_path, lambda v: {OLD: "OSError", NEW: since(5, v)}).bisect(**asked)
    assert [cause.bad for cause in found.causes] == ["1.5"]


def test_a_fix_is_found_beside_an_old_failure(tmp_path):
    def results(installed):
        return {OLD: "OSError", NEW: None if installed["lib"] >= 5 else "KeyError"}

    assert Suite(tmp_path, results).bisect(good="1.7", bad="1.0").first_fixed == "1.5"
