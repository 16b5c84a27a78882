"""Builds the cells' sdists again, since a cached wheel hides that one no longer builds.

Its build tools may have had a release since, or the machine may have a new compiler.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from packaging.version import Version

from bisector.commands.cells import Grid
from bisector.errors import Broken, CannotRun, InfrastructureError
from bisector.model import Cell, Environment, Recipe
from bisector.outcomes import Result
from bisector.packages.compatibility import SDIST, support
from bisector.packages.index import Listings, find_release
from bisector.packages.lock import Origin, Pin, lock_of
from bisector.text import digest
from bisector.threads import run_all
from bisector.trials.executor import Executor
from bisector.trials.runner import not_run

_PAGES_AT_ONCE = 8


class Rebuilds:
    def __init__(self, grid: Grid, executor: Executor, listings: Listings) -> None:
        self._grid = grid
        self._executor = executor
        self._listings = listings
        self._installs: dict[str, Result] = {}
        self._unlisted: set[str] = set()

    def check(self) -> None:
        """Make each cell `broken` that a machine with an empty cache could not build."""
        grid, writer = self._grid, self._grid.writer
        environments = writer.run.environments
        failures: dict[str, Result | None] = {}
        for number in grid.numbers:
            cell, trials = grid.cell(number), list(grid.trials(number))
            trial = next((trial for trial in trials if trial.outcome.ran), None)
            if not trial or not (environment := environments.get(trial.environment or "")):
                continue
            if trial.resolved:
                environment = replace(environment, cutoff=trial.resolved[0])
            if (key := digest(environment.key, environment.cutoff)) not in failures:
                failures[key] = self._failure(cell, environment)
            if failure := failures[key]:
                writer.drop(trials)
                reason = f"only a cached wheel still installs: {failure.trial.reason}"
                result = not_run(Broken(reason, failure.log), trial.backend)
                grid.listener.expect(1)
                grid.listener.trial(cell, writer.add_trial(number, result))
        if self._unlisted:
            grid.listener.note(
                "The index does not answer, so no sdist was built again for: "
                f"{', '.join(sorted(self._unlisted))}."
            )

    def _failure(self, cell: Cell, environment: Environment) -> Result | None:
        """Return the install of the first sdist that builds with no tools of today or its date."""
        for recipe in self._sdists(cell.recipe, environment):
            today = self._install(replace(cell, recipe=recipe))
            if not today.trial.failed:
                continue
            dated = replace(cell, recipe=replace(recipe, cutoff=environment.cutoff))
            if self._install(dated).trial.failed:
                return today
        return None

    def _install(self, cell: Cell) -> Result:
        if (key := digest(cell.recipe, cell.platform.image)) not in self._installs:
            try:
                self._installs[key] = self._executor.install(cell)
            except CannotRun as error:  # the machine is at fault, and not the sdist
                self._installs[key] = not_run(error)
        return self._installs[key]

    def _sdists(self, recipe: Recipe, environment: Environment) -> Iterator[Recipe]:
        """Yield a recipe for each sdist of the environment, which installs that alone."""
        alone = Recipe(
            recipe.python,
            indexes=recipe.indexes,
            deps="frozen",
            python_provider=recipe.python_provider,
            rules=recipe.rules.plus(recipe.from_tree.rules),
        )
        pins, minor = lock_of(environment).pins, Version(environment.python).minor
        wheelless: set[str] = set()

        def look(pin: Pin) -> None:
            assert pin.version
            try:
                listed = self._listings.releases(pin.name, recipe.indexes, [pin.version])
            except InfrastructureError:
                return self._unlisted.add(pin.name)
            if (release := find_release(listed, pin.version)) and support(release, minor) == SDIST:
                wheelless.add(pin.name)

        indexed = [pin for pin in pins.values() if pin.origin is Origin.INDEX and pin.version]
        run_all([partial(look, pin) for pin in indexed], _PAGES_AT_ONCE)
        for name in sorted(wheelless):
            yield replace(alone, requirements=(pins[name].requirement,))
        for source in recipe.sources:
            pin = pins.get(source.package)
            # The others are cached by the tools that built them, or are commits.
            if pin and source.isolated and not source.build and not source.commit:
                yield replace(alone, requirements=(pin.requirement,), sources=(source,))
