"""The keys of a matrix: as people type them, as editors check them, and as the docs list them."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from bisector.commands.requests import Request
from bisector.matrix.file.json_schema import json_schema
from bisector.matrix.file.load import load_matrix
from bisector.matrix.file.schema import CaseSection, Layer, parse_duration, parse_size
from bisector.matrix.file.settings import CASE_FLAGS
from tests.support.tool import ROOT

SCHEMA = json_schema()
EDITOR = Draft202012Validator(SCHEMA)


def test_the_published_schema_is_current():
    published = json.loads((ROOT / "docs" / "matrix.schema.json").read_text())
    assert published == SCHEMA, "run `nox -s schema`"


@pytest.mark.parametrize("path", sorted(ROOT.glob("matrices/*.yaml")), ids=lambda path: path.name)
def test_a_shipped_matrix_loads_and_pleases_an_editor(path):
    typed = yaml.safe_load(path.read_text())
    EDITOR.validate(typed)
    assert list(load_matrix(str(path)).cases) == list(typed["cases"])


def test_an_editor_takes_underscores_and_anchors_but_no_typo():
    case = {"script": "a.py", "idle_timeout": 20}
    assert EDITOR.is_valid({"x-base": case, "index_url": "u", "cases": {"a": case}})
    assert not EDITOR.is_valid({"cases": {"a": {**case, "timout": 5}}})


def test_every_setting_of_a_case_is_a_flag():
    elsewhere = {"script", "command", "description", "link", "platforms", "only", "accelerator"}
    settings = CaseSection.model_fields.keys() - Layer.model_fields.keys() - elsewhere
    assert "srun" in dict(Request.flags())  # of every command, and not only of a search
    assert settings - {"srun"} | {"env", "pass_env"} == CASE_FLAGS.keys()


def test_the_reference_has_every_key():
    reference = (ROOT / "docs" / "matrix.md").read_text()
    keys = {key for section in (SCHEMA, *SCHEMA["$defs"].values()) for key in section["properties"]}
    assert [key for key in sorted(keys) if f"`{key}`" not in reference] == []


@pytest.mark.parametrize(
    ("text", "seconds"), [("20", 20), ("20s", 20), ("2 min", 120), ("1h30m", 5400), (".5", 0.5)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("parse", [parse_duration, parse_size])
@settings(derandomize=True, database=None, deadline=None)
@given(st.text("0123456789 .,-+eEsmhgGbBinfa", max_size=8))
def test_a_quantity_is_above_zero_or_refused_with_an_example(parse, text):
    try:
        assert 0 < parse(text) < float("inf")
    except ValueError as error:
        assert "Write " in str(error)
