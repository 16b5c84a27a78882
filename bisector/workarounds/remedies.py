"""A remedy is something to try. This module applies one to a cell, and puts it into words."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace

from bisector.bisection.factors.demands import conflicts, demands_of
from bisector.bisection.factors.packages import exact_pins, without_listed
from bisector.bisection.settings.arguments import paired
from bisector.hiding.harmless import is_secret_name
from bisector.hiding.references import HIDDEN
from bisector.hiding.replace import redact
from bisector.model import Cell, Environment
from bisector.packages.lock import Lock, lock_of
from bisector.packages.requirement import name_of
from bisector.text import one_line
from bisector.workarounds.record import Setting


@dataclass(frozen=True)
class Remedy:
    """An empty remedy leaves the case as it is."""

    settings: tuple[Setting, ...] = ()
    words: tuple[str, ...] = ()  # added to the command; the settings describe them

    @staticmethod
    def of(settings: Iterable[Setting]) -> "Remedy":
        return Remedy(tuple(settings))

    @staticmethod
    def of_words(words: Iterable[str]) -> "Remedy":
        words = tuple(words)
        settings = (
            Setting("argument", argument.name, redact(" ".join(argument.values)))
            for argument in paired([], words)[1]
        )
        return Remedy(tuple(settings), words)

    @property
    def is_switch(self) -> bool:
        """Say whether it changes how the case runs, as opposed to what is installed."""
        return any(not setting.is_release for setting in self.settings)

    @property
    def title(self) -> str:
        if self.words:
            return redact(shlex.join(self.words))
        return " and ".join(map(_title, self.settings))

    @property
    def line(self) -> str:
        """Return a switch as it is typed."""
        if self.words:
            return self.title
        given = [f"{s.name}={_quoted(s)}" for s in self.settings if s.value is not None]
        unset = [shlex.quote(s.name) for s in self.settings if s.value is None]
        commands = (("export", given), ("unset", unset))
        return "; ".join(" ".join([command, *words]) for command, words in commands if words)

    def apply(self, cell: Cell, environment: Environment | None) -> Cell:
        """Return the cell with this remedy. `environment` is what the cell has installed."""
        if self.words:
            cell = replace(cell, case=replace(cell.case, command=(*cell.case.command, *self.words)))
        if variables := {s.name: s.value for s in self.settings if s.kind == "variable"}:
            axes = tuple(dict.fromkeys([*cell.env_axes, *variables]))
            cell = replace(cell, env=cell.env | variables, env_axes=axes)
        for setting in self.settings:
            if setting.is_release:
                assert environment
                cell = _with_release(cell, environment, setting)
        return cell


def shown_value(setting: Setting) -> str | None:
    if setting.value and not setting.is_release and is_secret_name(setting.name):
        return HIDDEN
    return setting.value and redact(setting.value)


def _quoted(setting: Setting) -> str:
    return shlex.quote(shown_value(setting) or "")


def _title(setting: Setting) -> str:
    if setting.is_release:
        return f"{setting.name} {setting.value}"
    if setting.value is None:
        return f"{setting.name} unset"
    return f"{setting.name}={one_line(shown_value(setting) or '', 80)}"


def _with_release(cell: Cell, environment: Environment, release: Setting) -> Cell:
    """Install the release whatever other packages ask for. They move only where it needs that."""
    package = lock_of(environment).pins[release.name].package
    pin, lock = f"{package}=={release.value}", lock_of(environment).released()
    others = lock.without([release.name])
    listed, kept = {release.name, *lock.pins}, exact_pins(others)
    # pip leaves environments whose packages contradict each other, and those stay as they are.
    denied = {
        demand.requirement.name
        for demand in conflicts(demands_of(environment), lock)
        if demand.asker.name != release.name
    }
    recipe = without_listed(cell.recipe, listed)
    recipe = replace(
        recipe,
        deps="frozen" if recipe.deps == "frozen" else "release-date",
        cutoff=recipe.cutoff if recipe.sources else None,  # another date would compile them again
        pins=(*recipe.pins, pin),
        requirements=(*recipe.requirements, *map(name_of, kept)),
        constraints=tuple(line for line in recipe.constraints if name_of(line) not in listed),
        preferred=kept,
        forced=(pin, *exact_pins(Lock().taking(others, denied))),
    )
    axes = {name: text for name, text in cell.packages.items() if name_of(name) not in listed}
    return replace(cell, recipe=recipe, packages=axes | {release.name: str(release.value)})
