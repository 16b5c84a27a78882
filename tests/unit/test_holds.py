"""Holds are written into a `pyproject.toml`, and taken out again, with all else as it was."""

import tomllib

import pytest

from bisector.upgrading.project.uv_project import with_holds

HEAD = '[project]\nname = "app"  # ours\n\n'
TOOLS = [
    "",
    "[tool.ruff]\nfix = true\n\n[dependency-groups]\ndev = []\n",
    "[tool.uv]\npackage = false\n",
    "[tool.uv.sources]\nlib = { path = 'lib' }\n",
    '[tool.uv]\nconstraint-dependencies = ["own<2"]  # why\n',
    '[tool.uv]\nconstraint-dependencies = [  # why\n  "own<2",  # because\n]\n',
    "[tool.uv]\npackage = false\n\n[dependency-groups]\ndev = []\n\n[tool.ruff]\nfix = true\n",
    "[tool]\nuv.package = false\n",
    "[tool]\nuv = { package = false }\n",
]


def limits(text):
    return tomllib.loads(text).get("tool", {}).get("uv", {}).get("constraint-dependencies", [])


@pytest.mark.parametrize("tools", TOOLS)
def test_holds_come_and_go(tools):
    before = HEAD + tools
    held = with_holds(before, {"a<1": 'it says "no"\nand more', "b<2": "why"})
    assert limits(held) == ["a<1", "b<2", *limits(before)]
    assert all(line.partition("#")[2] in held for line in before.splitlines())
    assert "]\n[" not in held
    assert limits(with_holds(held, {"b<3": "why"})) == ["b<3", *limits(before)]
    assert limits(with_holds(held, {})) == limits(before)
