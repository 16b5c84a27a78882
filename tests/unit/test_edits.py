"""The edits that shrinking makes itself."""

import json

import pytest

from bisector.shrinking import edits
from bisector.shrinking.notebook import as_script

CLASS = """\
import lib, os
class Model:
    def __init__(self, size):
        self.graph = lib.graph(size)
    def step(self, rate=2):
        return self.graph.walk(rate)
model = Model(3)
model.step()"""


def test_inlining_flattens_a_class_to_its_calls():
    source = CLASS
    while following := next((s for s in edits.inlinings(source) if not edits.undefined(s)), None):
        source = edits.without_unused(following, True)
    assert source == "import lib, os\ngraph = lib.graph(3)\ngraph.walk(2)"


def test_a_slice_brings_what_gives_its_names():
    source = (
        "import os\nimport lib\ndef f(self):\n    self.g.walk()\ndef h(self):\n    self.g = lib.G()"
    )
    assert next(edits.slices(source, 4)) == "import lib\ng = lib.G()\ng.walk()"


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("import a.b\na.c(d)", {"d"}),
        ("try: pass\nexcept E as e: print(e, __file__)", {"E"}),
        ("from a import *\nb", set()),
        ("[x for x in y]; lambda z: z", {"y"}),
    ],
)
def test_undefined_names(source, names):
    assert edits.undefined(source) == names


@pytest.mark.parametrize(
    ("cell", "script"),
    [
        ("%%time\nf()", "f()"),
        ("if a:\n    %time f()", "if a:\n    f()"),
        ("%matplotlib inline", "pass"),
        ("%env A=1", "import os; os.environ['A'] = '1'"),
        ("x = (1\n  % 2\n  != 3)", "x = (1\n  % 2\n  != 3)"),
        ("%%writefile a.txt\nb", "open('a.txt', 'w').write('b')"),
    ],
)
def test_a_cell_as_python(cell, script):
    assert as_script(json.dumps({"cells": [{"metadata": {}, "source": cell}]})) == script
