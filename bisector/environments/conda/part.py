"""Sets a recipe's conda part apart, so that uv sees a Python which already has some packages."""

import ast
import platform
import threading
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace

from bisector.environments.cache import Data
from bisector.environments.conda.prefixes import Prefixes
from bisector.environments.conda.recipes import without_conda
from bisector.environments.conda.solve import Solution, Solver
from bisector.environments.interpreters import CONDA, Interpreter, distributions
from bisector.environments.resolve import cutoff_for
from bisector.environments.uv import Uv, broken
from bisector.errors import Broken
from bisector.model import Recipe
from bisector.packages.conda.settings import conda_settings
from bisector.packages.index import Listings
from bisector.progress import Listener
from bisector.text import count, digest

_LIST = "import os, sysconfig; print(ascii(os.listdir(sysconfig.get_path('purelib'))))"


def unsolved_python(recipe: Recipe) -> Interpreter:
    """Return what stands for the Python in a recipe's key, which must need no channel."""
    settings = conda_settings()
    asked = digest(recipe.python, settings.channels, settings.alias, settings.places)
    return Interpreter("", platform.python_version(), CONDA, asked)


class CondaPart:
    def __init__(self, uv: Uv, listings: Listings, listener: Listener) -> None:
        self.prefixes = Prefixes(uv.backend, listings.conda)
        self._uv, self._listings, self._listener = uv, listings, listener
        self._solved: dict[str, Solution | Broken] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def apart(
        self, recipe: Recipe, leases: ExitStack, needs_python: bool = False
    ) -> tuple[Recipe, Interpreter, Solution]:
        """Return what is left for uv, the Python that it works with, and conda's builds.

        That Python is installed only if uv has something to do.
        """
        rest = without_conda(recipe)
        solution = self._solve(recipe, rest)
        python = Interpreter("", solution.python, CONDA, digest(solution.lines))
        work = rest.pins, rest.requirements, rest.tools, rest.projects, rest.sources, rest.worktree
        if needs_python or any(work):
            python = self._installed(python, solution, leases)
        cutoff = solution.cutoff if recipe.deps == "release-date" else rest.cutoff
        return replace(rest, python=(python.path,), cutoff=cutoff), python, solution

    def _solve(self, recipe: Recipe, rest: Recipe) -> Solution:
        with self._locks[key := digest(recipe)]:
            if key not in self._solved:
                try:
                    solver = Solver(self._listings.conda, recipe, self.prefixes.machine)
                    self._solved[key] = solver.solve(cutoff_for(rest, self._listings))
                except Broken as error:
                    self._solved[key] = error
        if isinstance(found := self._solved[key], Broken):
            raise found
        return found

    def _installed(self, python: Interpreter, solution: Solution, leases: ExitStack) -> Interpreter:
        label = f"{count(len(solution.builds), 'conda package')} with Python {python.version}"

        def make(folder: str) -> Data:
            with self._listener.working(f"installing {label}"):
                self.prefixes.install(solution.builds, folder)
            if not (done := self._uv.backend.run([f"{folder}/bin/python", "-IBc", _LIST])).ok:
                raise broken("starting conda's Python", done)
            listed = ast.literal_eval(done.stdout.splitlines()[-1])
            return {"label": label, "lends": distributions(listed), "conda": solution.packages}

        entry = self._uv.cache.obtain(f"pythons/conda-{python.build}", leases, make)
        return replace(python, path=f"{entry.folder}/bin/python", packages=entry.data["lends"])
