from itertools import product

import pytest

from bisector.reports.view.explain import Explainer, ObservedCell

LIBS = ["1.2", "1.9", "1.10", "1.11", "2.0"]
GRID = [{"lib": lib, "WORKERS": workers} for lib, workers in product(LIBS, "01")]


def explain(cells, fails, ran=1, failed=1):
    failing = {at: failed for at, axes in enumerate(cells) if fails(*axes.values())}
    points = [ObservedCell(axes, ran - failing.get(at, 0), ran) for at, axes in enumerate(cells)]
    return Explainer(points, {"lib"}).explain(failing)


@pytest.mark.parametrize(
    ("fails", "condition"),
    [
        (lambda lib, w: lib in LIBS[2:], "lib >= 1.10"),
        (lambda lib, w: lib in LIBS[:2], "lib <= 1.9"),
        (lambda lib, w: lib in LIBS[1:3], "1.9 <= lib <= 1.10"),
        (lambda lib, w: lib == "1.10", "lib == 1.10"),
        (lambda lib, w: lib != "1.10", "lib != 1.10"),
        (lambda lib, w: w == "1", "WORKERS=1"),
        (lambda lib, w: lib in LIBS[2:] and w == "1", "lib >= 1.10 and WORKERS=1"),
        (lambda lib, w: lib in LIBS[3:] or w == "1", "WORKERS=1 or lib >= 1.11"),
    ],
)
def test_the_simplest_condition(fails, condition):
    assert explain(GRID, fails).text == f"when {condition}"


def test_axes_that_move_together_cannot_be_told_apart():
    cells = [{"gpu": "A100", "driver": "old"}, {"gpu": "H100", "driver": "new"}]
    found = explain(cells, lambda gpu, driver: gpu == "H100")
    assert found.text == "when gpu=H100; these cells cannot tell that from driver=new"


def test_a_failure_everywhere_has_no_condition():
    assert explain(GRID, lambda *_: True).text == "in every cell that ran"


def test_noise_is_not_explained():
    scattered = [("1.2", "0"), ("2.0", "1")]
    assert explain(GRID, lambda *axes: axes in scattered).condition is None


def test_few_passes_do_not_rule_a_flake_out():
    assert "too few trials" in explain(GRID, lambda lib, w: w == "1", ran=4).text
    assert explain(GRID, lambda lib, w: w == "1", ran=40, failed=10).text == "when WORKERS=1"


def test_a_cell_that_fails_otherwise_is_evidence_for_neither_side():
    points = [
        ObservedCell({"lib": lib}, passed, 1)
        for lib, passed in zip(LIBS, [1, 0, 0, 0, 0], strict=True)
    ]
    assert Explainer(points, {"lib"}).explain({1: 1, 3: 1, 4: 1}).condition == "lib >= 1.9"
