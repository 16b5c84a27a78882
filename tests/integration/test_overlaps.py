"""Wheels that write the same files are installed in one known order."""

import sys
from dataclasses import replace
from pathlib import Path

from bisector.model import Indexes, Recipe
from bisector.text import digest
from tests.support.building import builder_in


def test_the_last_package_wins_and_no_other_environment_changes(tmp_path, index, monkeypatch):
    for name in ("gui", "headless", "other"):
        shared = {} if name == "other" else {"cv/__init__.py": name}
        index.add(name, "1.0", files=shared)
    recipe = Recipe((sys.executable,), requirements=("gui", "headless", "other"))
    recipe = replace(recipe, indexes=Indexes(index.url))
    orders = {
        (): ("gui", "headless"),
        ("absent", "GUI"): ("headless", "gui"),
        ("gui", "headless"): ("gui", "headless"),
        ("other",): ("gui", "headless"),
    }
    winners = {}
    with builder_in(tmp_path, monkeypatch) as builder:
        for last, order in orders.items():
            with builder.prepare(replace(recipe, installed_last=last)) as ready:
                assert ready.environment.overlaps == (order,)
                winners[next(Path(ready.folder).glob("lib/*/*/cv/__init__.py"))] = order[-1]
    assert len(winners) == len(orders)
    assert {file: file.read_text() for file in winners} == winners


def test_an_unused_field_leaves_a_recipes_digest_as_it_was():
    assert digest(Recipe(("3.11",), ("lib==1.0",))) == "34a92a841df5f26c"
