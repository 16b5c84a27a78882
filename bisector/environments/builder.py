"""`prepare` turns a recipe into an environment, leased so that nothing evicts it."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from bisector.backends.base import Backend
from bisector.environments import supervision
from bisector.environments.budget import Budget, forget
from bisector.environments.cache import CacheEntry, Data
from bisector.environments.conda.recipes import has_conda, without_conda
from bisector.environments.install import Installer, installed_last, label_of
from bisector.environments.interpreters import Interpreter, Interpreters
from bisector.environments.republished import Republished
from bisector.environments.resolve import Resolution, Resolver, cutoff_for
from bisector.environments.rules import lock_notes, under_rules
from bisector.environments.uv import Uv
from bisector.errors import Broken, retrying
from bisector.model import Environment, OwnIndex, Recipe
from bisector.packages import web
from bisector.packages.hashes import with_hashes
from bisector.packages.index import Listings
from bisector.packages.requirement import exact_version, name_of, satisfied
from bisector.packages.settings import user_settings, without_logins
from bisector.paths import content_stamp, project_parts
from bisector.progress import Listener
from bisector.text import digest

if TYPE_CHECKING:
    from bisector.environments.attempt import Attempt
    from bisector.environments.conda.part import CondaPart
    from bisector.environments.conda.solve import Solution
    from bisector.environments.source.wheels import Wheel

_LAYOUT = 8  # raise it when what an environment or its manifest holds changes


@dataclass(frozen=True)
class Ready:
    """Describes a built environment, and where its backend has it."""

    environment: Environment
    entry: str
    folder: str
    fingerprint: int
    source: str | None  # the checkout that it was built from
    borrowed: tuple[str, ...]  # the system's folders that it imports from
    modules: dict[str, list[str]]  # the names that each package is imported by
    built: tuple[str, ...]  # the packages that came from a commit
    code: str  # the folder of the supervisor
    worktree: str | None = None  # the package that came from the case's working tree
    activation: dict[str, str] = field(default_factory=dict)  # what conda's scripts set

    @property
    def python(self) -> str:
        return f"{self.folder}/bin/python"

    def call(self, module: str) -> list[str]:
        """Return the command that runs a module of the supervisor on this interpreter."""
        return supervision.call(self.python, self.code, module)


@dataclass(frozen=True)
class Alias:
    """Records what one recipe resolved to. Others may resolve to the same environment."""

    entry: str
    cutoff: str | None
    notes: Sequence[str]
    settled: bool


class Builder:
    """Builds environments on one backend. It is safe to call from several threads."""

    def __init__(
        self,
        backend: Backend,
        listings: Listings,
        listener: Listener,
        budget: int | None = None,
        turn: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """Set up a builder. Each build runs inside `turn`, which may make it wait."""
        self.backend = backend
        self.uv = Uv(backend, listings)
        self._turn = turn
        self._installer = Installer(self.uv, listings)
        self._republished = Republished(listings)
        self._told: set[str] = set()
        self.cache = self.uv.cache
        self.listings = listings
        self.listener = listener
        self.lasting = ExitStack()
        self.interpreters = Interpreters(self.uv, listings, self.lasting, listener)
        self._budget = Budget(self.uv, budget, listener)
        # One command sees one resolution of a recipe, and tries a broken one once.
        self._resolved: dict[str, Alias | Broken] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._stamps: dict[str, str] = {}
        self._discards = 0

    @contextmanager
    def prepare(self, recipe: Recipe, about: str = "") -> Iterator[Ready]:
        """Build the recipe, or find it built. Progress names it by what it is `about`, if given."""
        with ExitStack() as counted, ExitStack() as leases:
            python = self._python(recipe)
            key = self._key(recipe, python)
            with self._locks[key]:
                if not (entry := self._known(recipe, python, key, leases)):
                    with self._budget.room(), self._turn():
                        entry = retrying(lambda: self._build(recipe, python, key, leases, about))
                alias = self._resolved[key]
            assert isinstance(alias, Alias)
            python = replace(python, version=entry.data["environment"]["python"])
            for note in set(alias.notes) - self._told:
                self._told.add(note)
                self.listener.note(f"For {label_of(recipe, python, about)}, {note}.")
            counted.enter_context(self._budget.leased())
            ready = self._ready(entry, leases)
            notes = (*ready.environment.notes, *alias.notes)
            yield replace(
                ready, environment=replace(ready.environment, cutoff=alias.cutoff, notes=notes)
            )

    def _python(self, recipe: Recipe, fetch: bool = True) -> Interpreter:
        """Return the Python that goes into a recipe's key."""
        if not has_conda(recipe):
            return self.interpreters.find(recipe.python, recipe.python_provider, fetch)
        from bisector.environments.conda.part import unsolved_python

        return unsolved_python(recipe)

    def _for_uv(
        self, recipe: Recipe, python: Interpreter, leases: ExitStack, needs_python: bool = False
    ) -> "tuple[Recipe, Interpreter, Solution | None]":
        """Return the whole of what uv is to install, its Python, and any builds of conda's."""
        solution = None
        if has_conda(recipe):
            recipe, python, solution = self._conda.apart(recipe, leases, needs_python)
        recipe = without_conda(recipe)
        return self._whole(recipe, python), python, solution

    @cached_property
    def _conda(self) -> "CondaPart":
        from bisector.environments.conda.part import CondaPart

        return CondaPart(self.uv, self.listings, self.listener)

    def reopen(self, key: str, leases: ExitStack) -> Ready | None:
        """Return the exact environment of a stored trial, if it is still in the cache."""
        entry = self._lease(f"environments/{key}", leases) if key.isalnum() else None
        return (
            self._ready(entry, leases) if entry and "modules" in entry.data["environment"] else None
        )

    def _lease(self, name: str, leases: ExitStack) -> CacheEntry | None:
        """Lease an environment and, if it borrows another's folder, that one too."""
        entry = self.cache.lease(name, leases)
        if entry and (twin := entry.data.get("twin")):
            lender = self.cache.lease(twin[0], leases)
            if not lender or lender.folder != twin[1]:
                self.cache.forget(name)
                return None
        return entry

    def _ready(self, entry: CacheEntry, leases: ExitStack) -> Ready:
        data = entry.data
        stored = Environment(**data["environment"])
        environment = replace(
            stored,
            notes=tuple(stored.notes),
            overlaps=tuple(map(tuple, stored.overlaps)),
            conda_files=tuple(stored.conda_files),
            own_indexes=tuple(
                OwnIndex(**own) for own in data["environment"].get("own_indexes", ())
            ),
        )
        name, folder = data.get("twin") or (entry.name, entry.folder)
        python = Interpreter(f"{folder}/bin/python", environment.python, environment.provider)
        return Ready(
            environment,
            name,
            folder,
            data["fingerprint"],
            data["source"],
            tuple(data["borrowed"]),
            environment.modules,
            tuple(data["built"]),
            supervision.install(self.cache, python, leases),
            data["worktree"],
            data.get("activation", {}),
        )

    def is_built(self, recipe: Recipe) -> bool:
        with suppress(Broken):
            alias = self.cache.alias(self._key(recipe, self._python(recipe, fetch=False)))
            return bool(alias and self.cache.peek(alias["entry"]))
        return False

    def resolve(self, recipe: Recipe) -> Resolution:
        """Return what would be installed, without making an environment."""
        with ExitStack() as leases, self._turn():
            recipe, python, solution = self._for_uv(recipe, self._python(recipe), leases)
            resolution, wheels = self._resolve(recipe, python, leases, self.uv)
        built = {wheel.name: wheel.lock_line for wheel in wheels}
        lines = tuple(built.get(name_of(line), line) for line in resolution.lines)
        return replace(resolution, lines=(*(solution.lines if solution else ()), *lines))

    def attempt(self, recipe: Recipe) -> "Attempt":
        """Install the recipe, building every sdist and project anew with the tools of its date."""
        from bisector.environments.attempt import attempt_install

        python = self._python(recipe)
        with ExitStack() as leases, self._budget.room(), self._turn():
            recipe, python, _ = self._for_uv(recipe, python, leases, needs_python=True)
            resolve = partial(self._resolve, recipe, python)
            with self.listener.working(f"installing {label_of(recipe, python)}"):
                return attempt_install(self.uv, self.listings, recipe, python, resolve)

    def fit_budget(self) -> None:
        """Shrink the cache to its budget, after a trial has added to a cache of its own."""
        with self._budget.room():
            pass

    def is_discarded(self, ready: Ready) -> bool:
        entry = self.cache.peek(ready.entry)
        return not entry or entry.folder != ready.folder

    def discard(self, ready: Ready) -> None:
        """Discard an environment that a trial wrote into, and every one that shares its files."""
        self._discards += 1
        spoiled = ready.environment.packages.items()
        for entry in self.cache.entries():
            if spoiled & entry.data.get("environment", {}).get("packages", {}).items():
                self.cache.forget(entry.name)
        self.cache.forget(ready.entry)
        self.cache.delete(f"{self.backend.root}/bytecode")
        forget(self.uv, spoiled, ())

    def _for_building(self, recipe: Recipe, leases: ExitStack) -> CacheEntry:
        python = self.interpreters.find(recipe.python, recipe.python_provider)
        key = self._key(recipe, python)
        entry = self._known(recipe, python, key, leases) or self._build(recipe, python, key, leases)
        return replace(entry, folder=entry.data["twin"][1]) if "twin" in entry.data else entry

    def _whole(self, recipe: Recipe, python: Interpreter) -> Recipe:
        """Add what a commit of the user's own project says. Its key is that of the recipe alone."""
        if not any(source.home for source in recipe.sources):
            return recipe
        from bisector.environments.source.own_commit import with_own_commit

        return with_own_commit(recipe, python.version, self.uv, self.lasting)

    def _key(self, recipe: Recipe, python: Interpreter) -> str:
        used = user_settings().apply(recipe.indexes)
        projects = (str(project_parts(project)[0]) for project in recipe.projects)
        folders = [
            str(path) for place in (*used.urls, *projects) if (path := web.local_path(place))
        ]
        for folder in folders:
            if folder not in self._stamps:
                self._stamps[folder] = content_stamp(Path(folder))
        asked = replace(recipe, python=(), python_provider=None, indexes=without_logins(used))
        stamps = [self._stamps[folder] for folder in folders]
        return digest(
            asked, stamps, python, self.backend.toolchain, user_settings().strategy, _LAYOUT
        )

    def _known(
        self, recipe: Recipe, python: Interpreter, key: str, leases: ExitStack
    ) -> CacheEntry | None:
        alias = self._resolved.get(key)
        if isinstance(alias, Broken):
            raise alias
        if not alias and (stored := self.cache.alias(key)) and stored["settled"]:
            made = (entry := self.cache.peek(stored["entry"])) and entry.data["environment"]
            lines = made["lock"].splitlines() if made else []
            if (
                made
                and self._republished.stamps(self._whole(recipe, python), lines) == made["files"]
            ):
                alias = self._resolved[key] = Alias(**stored)
        return self._lease(alias.entry, leases) if alias else None

    def _resolve(
        self, recipe: Recipe, python: Interpreter, leases: ExitStack, uv: Uv
    ) -> "tuple[Resolution, list[Wheel]]":
        from bisector.environments.source.wheels import Wheels

        missing = tuple(pin for pin in recipe.pins if not satisfied(pin, python.packages))
        cutoff = cutoff_for(replace(recipe, pins=missing), self.listings)
        maker = Wheels(uv, self.listings, self.listener, self._for_building)
        wheels = maker.for_recipe(recipe, python, cutoff, leases)
        asked = (*recipe.pins, *recipe.requirements)
        # A search of the project's own releases or commits installs those in its place.
        searched = {name_of(line) for line in asked if exact_version(line)}
        searched |= {wheel.name for wheel in wheels if wheel.commit}
        wheels = [wheel for wheel in wheels if not (wheel.worktree and wheel.name in searched)]
        # A commit also takes the place of a folder, and a folder may be named twice.
        built = {wheel.name: wheel for wheel in sorted(wheels, key=lambda w: bool(w.commit))}
        wheels = [wheel for wheel in wheels if built[wheel.name] is wheel]
        wanted = [line for line in asked if name_of(line) not in built]
        wanted += [wheel.requirement(asked) for wheel in wheels]
        resolver = Resolver(uv, self.listings, under_rules(recipe, wheels), python, wanted, leases)
        # A new file under an old name may need other packages.
        afresh = bool(self._republished.replaced(recipe, missing))
        resolution = resolver.resolve(cutoff, afresh)
        if not afresh and self._republished.replaced(recipe, resolution.lines):
            resolution = resolver.resolve(cutoff, True)
        resolution = replace(
            resolution, replaced=tuple(self._republished.replaced(recipe, resolution.lines))
        )
        notes = tuple(note for wheel in wheels for note in wheel.notes)
        return replace(resolution, notes=(*resolution.notes, *notes)), wheels

    def _build(
        self, recipe: Recipe, python: Interpreter, key: str, leases: ExitStack, about: str = ""
    ) -> CacheEntry:
        discards = self._discards
        try:
            with ExitStack() as building, self.cache.unless_deleted():
                asked, keyed = recipe, python
                recipe, python, solution = self._for_uv(recipe, python, building)
                resolution, wheels = self._resolve(recipe, python, building, self.uv)
                stamps = self._republished.stamps(recipe, resolution.lines)
                origin = without_logins(user_settings().apply(recipe.indexes)), stamps
                laid = [wheel.lock_line for wheel in wheels if wheel.layer]
                contents = digest(
                    (*resolution.lines, *laid), origin, python, self.backend.toolchain
                )
                checked = set(with_hashes(resolution.lines, recipe.hashes)) - set(resolution.lines)
                how = installed_last(recipe, resolution), sorted(checked)
                is_tree = any(source.is_project for source in recipe.sources)
                identity = digest(contents, how, is_tree, _LAYOUT)
                held = {wheel.name: wheel.content for wheel in wheels if wheel.content}
                lines = [held.get(name_of(line), line) for line in resolution.lines]
                files = held and digest(lines, how, origin, python, self.backend.toolchain, _LAYOUT)

                named = asked if solution else recipe

                def make(folder: str) -> Data:
                    label, same = label_of(named, python, about), files and self.cache.alias(files)
                    if same and (twin := self.cache.lease(same["entry"], leases)):
                        made = self._installer.borrow(twin, identity, folder, label, recipe, wheels)
                        return {**made, "contents": contents}
                    with self.listener.working(f"building {label}"):
                        made = self._installer.make(
                            identity, folder, recipe, python, resolution, wheels, stamps, solution
                        )
                    # Wheels are keyed on this, so that an upgrade of bisector recompiles nothing.
                    return {**made, "contents": contents, "label": label_of(named, python)}

                name = f"environments/{identity}"
                entry = self._lease(name, leases) or self.cache.obtain(name, leases, make)
                if files and "twin" not in entry.data:
                    self.cache.set_alias(files, {"entry": name})
        except Broken as error:
            self._resolved[key] = error
            raise
        if discards != self._discards:  # it may hold the spoiled files
            self.cache.forget(entry.name)
            return self._build(asked, keyed, key, leases, about)
        notes = (*resolution.notes, *lock_notes(asked, recipe, resolution.lines))
        alias = Alias(entry.name, resolution.cutoff, notes, resolution.settled)
        if solution:
            cutoff, settled = alias.cutoff or solution.cutoff, alias.settled and solution.settled
            alias = Alias(entry.name, cutoff, (*solution.notes, *notes), settled)
        self._resolved[key] = alias
        self.cache.set_alias(key, asdict(alias))
        return entry
