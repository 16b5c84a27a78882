"""Applies the overrides and constraints that a project or a script sets, and checks its lock."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from bisector.model import Recipe, Rules, TreeSettings
from bisector.packages.lock import Lock
from bisector.packages.requirement import is_exact, name_of
from bisector.text import names

if TYPE_CHECKING:
    from bisector.environments.source.wheels import Wheel


def under_rules(recipe: Recipe, wheels: "Sequence[Wheel]") -> Recipe:
    """Return the recipe with its rules among its own constraints and overrides.

    A version that a search asks for comes first, so it takes the place of a rule on its package.
    """
    rules = recipe.rules.plus(recipe.from_tree.rules)
    if rules == Rules():
        return recipe
    asked = (*recipe.pins, *recipe.requirements)
    chosen = {name_of(line): line for line in asked if is_exact(line)}
    chosen |= {wheel.name: wheel.requirement([*asked, *rules.overrides]) for wheel in wheels}
    held = {*chosen, *(name_of(c) for c in (*recipe.constraints, *recipe.preferred) if is_exact(c))}
    overrides = _other_than(rules.overrides, set(map(name_of, recipe.forced)))
    return replace(
        recipe,
        constraints=(*recipe.constraints, *_other_than(rules.constraints, held)),
        forced=(*recipe.forced, *(chosen.get(name_of(line), line) for line in overrides)),
        rules=Rules(excluded=tuple(_other_than(rules.excluded, chosen))),
        from_tree=TreeSettings(),
    )


def lock_notes(asked: Recipe, whole: Recipe, resolved: Sequence[str]) -> tuple[str, ...]:
    """Say which versions of a commit's lock were not kept. `whole` is `asked` with that lock."""
    pins = Lock.of(resolved).pins
    locked = Lock.of(whole.preferred).without(map(name_of, asked.preferred)).pins.values()
    moved = [
        f"{pin.name} {other.version} for {pin.version}"
        for pin in locked
        if (other := pins.get(pin.name)) and other.version and not pin.same(other)
    ]
    return (
        (f"the commit's lock cannot be installed as it is, so it has {names(moved)}",)
        if moved
        else ()
    )


def _other_than(lines: Sequence[str], names: Collection[str]) -> list[str]:
    return [line for line in lines if name_of(line) not in names]
