"""Steps in words and in a chart."""

from types import SimpleNamespace

from bisector.findings import Evidence, Measured, Stage, Step
from bisector.reports.view.values import chart, step_facts

STEPS = Step("1.0", "1.1", 1, 4, 1.5), Step("1.1", "1.2", 4, 3, -0.5)
FINDING = SimpleNamespace(steps=STEPS, unit="s", measure="CPU time")


def stage(values):
    each = (Evidence(label, measured=Measured(v, v, v, 3)) for label, v in values.items())
    return Stage("releases", tuple(each), 0.99)


def test_the_shares_of_a_step_and_a_recovery_add_up():
    first, second = (text for _, text in step_facts(FINDING))
    assert "150% of the whole" in first and "-50% of the whole" in second


def test_a_step_is_marked_only_where_nothing_was_measured_inside_it():
    whole = chart(FINDING, stage({"1.0": 1, "1.1": 4, "1.2": 3}))
    assert [text for _, text in whole.steps] == ["+300%", "-25%"]
    inside = chart(FINDING, stage({"1.0": 1, "1.0 with the dependencies of 1.1": 1, "1.1": 4}))
    assert inside.steps == [] and inside.points[1].label == "1.0 with the …"
