"""Tells the conda part of a recipe from the rest."""

from dataclasses import replace
from typing import Any

from bisector.model import Recipe
from bisector.packages.conda.specs import is_conda


def has_conda(recipe: Recipe) -> bool:
    return any(map(is_conda, (*recipe.pins, *recipe.requirements)))


def without_conda(recipe: Recipe) -> Recipe:
    """Return the part of a recipe that is uv's."""
    lists = "pins", "requirements", "constraints", "forced", "preferred", "building"
    own: dict[str, Any] = {
        name: tuple(line for line in getattr(recipe, name) if not is_conda(line)) for name in lists
    }
    is_same = all(lines == getattr(recipe, name) for name, lines in own.items())
    return recipe if is_same else replace(recipe, **own)
