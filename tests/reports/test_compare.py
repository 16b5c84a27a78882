import pytest

from bisector.results.compare import compare, fisher
from bisector.results.runs import StoredCell
from tests.reports.stored import CUDA, cell, trial, trials


def stored(outcomes, lib="1.0", **more):
    made = [trial("crash", "KeyError in g") if o == "other" else trial(o) for o in outcomes.split()]
    return StoredCell(cell(lib=lib, **more), trials=made)


def changes(now, before):
    return [
        (change.kind, change.is_news, change.baseline and change.baseline.cell.packages["lib"])
        for change in compare(now, before)
    ]


@pytest.mark.parametrize(
    ("before", "now", "kind", "news"),
    [
        ("pass", "crash", "new failure", True),
        ("pass", "hang hang hang", "new failure", True),
        ("crash", "other", "changed signature", True),
        ("crash", "hang", "changed signature", True),
        ("pass", "crash pass pass", "newly flaky", False),
        ("pass " * 20, "crash pass " * 10, "newly flaky", True),
        ("crash crash", "crash pass", "newly flaky", False),
        ("crash", "pass", "fix", False),
        ("crash pass " * 10, "pass " * 20, "fix", False),
        ("pass", "broken", "lost coverage", True),
        ("crash", "skipped", "lost coverage", True),
        ("skipped", "crash", "added coverage", False),
        ("broken", "crash", "added coverage", False),
    ],
)
def test_changes(before, now, kind, news):
    assert changes([stored(now)], [stored(before)]) == [(kind, news, "1.0")]


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ("pass", "pass"),
        ("crash", "crash"),
        ("crash pass pass", "crash"),
        ("crash pass pass", "pass"),
        ("crash other", "other"),
        ("broken", "skipped"),
        ("pass", ""),
    ],
)
def test_no_change(before, now):
    assert changes([stored(now)], [stored(before)]) == []


def test_the_first_night_has_no_news():
    assert changes([stored("crash")], []) == []


def test_a_new_release_meets_its_nearest_older_one_that_ran():
    before = [stored("crash", "1.2"), stored("pass", "1.9"), stored("broken", "1.10")]
    before.append(stored("crash", "2.0"))
    assert changes([stored("crash", "1.11")], before) == [("new failure", True, "1.9")]
    assert changes([stored("crash", "2.1")], before) == []
    assert changes([stored("crash", "1.0")], before) == [("added coverage", False, None)]


def test_a_new_release_that_cannot_run_is_news_unless_the_last_could_not_either():
    before = [stored("pass", "1.0")]
    assert changes([stored("broken", "1.1")], before) == [("lost coverage", True, "1.0")]
    before.append(stored("broken", "1.1"))
    assert changes([stored("broken", "1.1"), stored("broken", "1.2")], before) == []
    assert changes([stored("skipped", "1.2")], before) == [("lost coverage", True, "1.0")]


def test_a_release_whose_wheels_came_late_is_still_news():
    before = [stored("pass", "1.0"), stored("broken", "1.1")]
    assert changes([stored("crash", "1.1")], before) == [("new failure", True, "1.0")]
    assert changes([stored("pass", "1.1")], before) == [("added coverage", False, "1.1")]


@pytest.mark.parametrize("other", [{"platform": CUDA}, {"case": "new"}, {"env": {"WORKERS": "1"}}])
def test_only_like_cells_are_compared(other):
    assert changes([stored("crash", **other)], [stored("pass")]) == [
        ("added coverage", False, None)
    ]


def test_a_bisections_candidates_are_not_compared():
    assert changes([StoredCell(cell(), True, trials("crash"))], [stored("pass")]) == []


def test_fisher_agrees_with_the_tea_tasting_table():
    assert fisher(4, 4, 0, 4) == pytest.approx(1 / 70)
    assert fisher(3, 4, 1, 4) == pytest.approx(17 / 70)


def test_a_test_that_was_red_does_not_hide_a_new_failure():
    new = trial("crash", "KeyError in g").signature
    now = StoredCell(cell(), trials=[trial("crash", later_failures=(new,))])
    [change] = compare([now], [stored("crash")])
    assert (change.kind, change.is_news, change.trial.signature) == ("changed signature", True, new)
    assert not compare([stored("other")], [now])
