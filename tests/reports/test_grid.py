import pytest

from bisector.results.summary import percent, rate_interval, summarize
from tests.reports.stored import trial, trials


@pytest.mark.parametrize(
    ("outcomes", "shown"),
    [
        ("pass pass", "pass"),
        ("pass pass pass hang", "hang"),
        ("hang crash crash pass", "crash"),
        ("pass skipped", "pass"),
        ("broken", "broken"),
        ("", None),
    ],
)
def test_a_cell_shows_its_commonest_failure_if_any(outcomes, shown):
    assert summarize(trials(*outcomes.split())).outcome == shown


def test_the_commonest_failure_is_a_bug_and_not_an_outcome():
    crashes = [trial("crash", f"{kind} in f") for kind in ("KeyError", "OSError", "TypeError")]
    summary = summarize([*crashes, *trials("hang", "hang")])
    assert summary.outcome == "hang"
    assert summary.counts == {"crash": 3, "hang": 2}


def test_a_trial_cut_short_is_no_hang():
    summary = summarize([trial("hang", cut_short=True)])
    assert (summary.outcome, summary.counts, summary.still_running) == (None, {}, 1)


def test_wilson_interval():
    assert rate_interval(3, 10) == pytest.approx((0.1078, 0.6032), abs=1e-4)
    assert rate_interval(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)


def test_doubt_is_never_rounded_away():
    shares = [0, 0.0001, 0.004, 0.5, 0.9999, 1]
    assert list(map(percent, shares)) == ["0%", "under 0.1%", "0.4%", "50%", "99.9%", "100%"]
