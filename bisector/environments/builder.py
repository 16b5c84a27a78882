"""`prepare`: from a recipe to an environment, leased so that nothing evicts it."""

import ast
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

from bisector.backends.base import Backend
from bisector.environments import supervision
from bisector.environments.budget import Budget
from bisector.environments.cache import CacheEntry, Data
from bisector.environments.downloads import first_downloads
from bisector.environments.interpreters import Interpreter, Interpreters, distributions
from bisector.environments.resolve import Resolution, Resolver, cutoff_for, date_flags
from bisector.environments.source.wheels import Wheel, Wheels, project_parts
from bisector.environments.uv import Uv, broken, check_infrastructure
from bisector.errors import Broken
from bisector.model import Environment, Recipe
from bisector.packages import web
from bisector.packages.index import Listings
from bisector.packages.lock import SYSTEM_REMARK
from bisector.packages.requirement import exact_version, name_of, satisfied
from bisector.packages.settings import user_settings
from bisector.paths import content_stamp
from bisector.progress import Listener
from bisector.text import digest, redact

_LAYOUT = 3  # raise it when what an environment or its manifest holds changes
_LIST_IMAGE = "dpkg-query -W || rpm -qa --qf '%{NAME}\\t%{VERSION}-%{RELEASE}\\n'"


@dataclass(frozen=True)
class Ready:
    """A built environment, and where its backend has it."""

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

    @property
    def python(self) -> str:
        return f"{self.folder}/bin/python"

    def call(self, module: str) -> list[str]:
        """The command that runs a module of the supervisor on this interpreter."""
        return supervision.call(self.python, self.code, module)


class Builder:
    """Builds on one backend. Safe to call from several threads."""

    def __init__(
        self, backend: Backend, listings: Listings, listener: Listener, budget: int | None = None
    ) -> None:
        self.backend = backend
        self.uv = Uv(backend)
        self.cache = self.uv.cache
        self.listings = listings
        self.listener = listener
        self.lasting = ExitStack()
        self.interpreters = Interpreters(self.uv, self.lasting, listener)
        self._budget = Budget(self.uv, budget, listener)
        self._wheels = Wheels(self.uv, listings, listener, self._for_building)
        # One command sees one resolution of a recipe, and tries a broken one once.
        self._resolved: dict[str, str | Broken] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._stamps: dict[str, str] = {}
        self._discards = 0

    @contextmanager
    def prepare(self, recipe: Recipe) -> Iterator[Ready]:
        with ExitStack() as counted, ExitStack() as leases:
            python = self.interpreters.find(recipe.python, recipe.python_provider)
            key = self._key(recipe, python)
            with self._locks[key]:
                if not (entry := self._known(recipe, key, leases)):
                    with self._budget.room():
                        entry = self._build(recipe, python, key, leases)
            counted.enter_context(self._budget.leased())
            yield self._ready(entry, leases)

    def reopen(self, key: str, leases: ExitStack) -> Ready | None:
        """The very environment of a stored trial, if it is still there."""
        entry = self.cache.lease(f"environments/{key}", leases) if key.isalnum() else None
        return self._ready(entry, leases) if entry and "worktree" in entry.data else None

    def _ready(self, entry: CacheEntry, leases: ExitStack) -> Ready:
        data = entry.data
        environment = Environment(
            **{**data["environment"], "notes": tuple(data["environment"]["notes"])}
        )
        python = Interpreter(f"{entry.folder}/bin/python", environment.python, environment.provider)
        return Ready(
            environment,
            entry.name,
            entry.folder,
            data["fingerprint"],
            data["source"],
            tuple(data["borrowed"]),
            data["modules"],
            tuple(data["built"]),
            supervision.install(self.cache, python, leases),
            data["worktree"],
        )

    def is_built(self, recipe: Recipe) -> bool:
        with suppress(Broken):
            python = self.interpreters.find(recipe.python, recipe.python_provider, fetch=False)
            name = self.cache.alias(self._key(recipe, python))
            return bool(name and self.cache.peek(name))
        return False

    def resolve(self, recipe: Recipe) -> Resolution:
        """What would be installed, with nothing built."""
        with ExitStack() as leases:
            python = self.interpreters.find(recipe.python, recipe.python_provider)
            return self._resolve(recipe, python, leases)[0]

    def fit_budget(self) -> None:
        """After a trial has added to a cache of its own."""
        with self._budget.room():
            pass

    def is_discarded(self, ready: Ready) -> bool:
        entry = self.cache.peek(ready.entry)
        return not entry or entry.folder != ready.folder

    def discard(self, ready: Ready) -> None:
        """A trial wrote into this environment, and so into every one that shares its files."""
        self._discards += 1
        spoiled = ready.environment.packages.items()
        for entry in self.cache.entries():
            if spoiled & entry.data.get("environment", {}).get("packages", {}).items():
                self.cache.forget(entry.name)
        self.cache.forget(ready.entry)
        self.cache.delete(f"{self.backend.root}/bytecode")
        self.uv.forget(sorted(ready.environment.packages))

    def _for_building(self, recipe: Recipe, leases: ExitStack) -> CacheEntry:
        python = self.interpreters.find(recipe.python, recipe.python_provider)
        key = self._key(recipe, python)
        return self._known(recipe, key, leases) or self._build(recipe, python, key, leases)

    def _key(self, recipe: Recipe, python: Interpreter) -> str:
        used = user_settings().apply(recipe.indexes)
        projects = (str(project_parts(project)[0]) for project in recipe.projects)
        places = (used.index_url, *used.extra_index_urls, *used.find_links, *projects)
        folders = [str(path) for place in places if place and (path := web.local_path(place))]
        for folder in folders:
            if folder not in self._stamps:
                self._stamps[folder] = content_stamp(Path(folder))
        asked = replace(recipe, python=(), python_provider=None, indexes=used)
        stamps = [self._stamps[folder] for folder in folders]
        return digest(asked, stamps, python, self.backend.toolchain, _LAYOUT)

    def _known(self, recipe: Recipe, key: str, leases: ExitStack) -> CacheEntry | None:
        name = self._resolved.get(key)
        if isinstance(name, Broken):
            raise name
        if not name and (alias := self.cache.alias(key)) and (entry := self.cache.peek(alias)):
            # It resolves the same for ever if it has a date, or pins all that it installs.
            asked = {name_of(r) for r in (*recipe.pins, *recipe.requirements) if exact_version(r)}
            dated = recipe.deps != "latest" and entry.data["environment"]["cutoff"]
            name = alias if dated or asked.issuperset(entry.data["downloaded"]) else None
        return self.cache.lease(name, leases) if name else None

    def _resolve(
        self, recipe: Recipe, python: Interpreter, leases: ExitStack
    ) -> tuple[Resolution, list[Wheel]]:
        missing = tuple(pin for pin in recipe.pins if not satisfied(pin, python.packages))
        cutoff = cutoff_for(replace(recipe, pins=missing), self.listings)
        wheels = self._wheels.for_recipe(recipe, python, cutoff, leases)
        asked = (*recipe.pins, *recipe.requirements)
        # A search of the project's own releases or commits installs those in its place.
        searched = {name_of(line) for line in asked if exact_version(line)}
        searched |= {wheel.name for wheel in wheels if wheel.commit}
        wheels = [wheel for wheel in wheels if not (wheel.worktree and wheel.name in searched)]
        built = {wheel.name: wheel for wheel in wheels}
        wanted = [line for line in asked if name_of(line) not in built]
        wanted += [wheel.requirement(asked) for wheel in wheels]
        return Resolver(self.uv, recipe, python, wanted, leases).resolve(cutoff), wheels

    def _build(
        self, recipe: Recipe, python: Interpreter, key: str, leases: ExitStack
    ) -> CacheEntry:
        discards = self._discards
        try:
            with ExitStack() as building:
                resolution, wheels = self._resolve(recipe, python, building)
                used = user_settings().apply(recipe.indexes)
                origin = used, _local_files(used.find_links, resolution.lines)
                contents = digest(resolution.lines, origin, python, self.backend.toolchain)
                identity = digest(contents, _LAYOUT)

                def make(folder: str) -> Data:
                    with self.listener.working(f"building {_label(recipe, python)}"):
                        made = self._make(identity, folder, recipe, python, resolution, wheels)
                    # Wheels are keyed on this, so that an upgrade of bisector recompiles nothing.
                    return {**made, "contents": contents}

                entry = self.cache.obtain(f"environments/{identity}", leases, make)
        except Broken as error:
            self._resolved[key] = error
            raise
        if discards != self._discards:  # it may hold the spoiled files
            self.cache.forget(entry.name)
            return self._build(recipe, python, key, leases)
        self._resolved[key] = entry.name
        self.cache.set_alias(key, entry.name)
        return entry

    def _make(
        self,
        key: str,
        folder: str,
        recipe: Recipe,
        python: Interpreter,
        resolution: Resolution,
        wheels: list[Wheel],
    ) -> Data:
        site = f"{folder}/lib/python{python.minor}/site-packages"
        if not (done := self.uv(["venv", "--no-project", "--python", python.path, folder])).ok:
            raise broken("making the environment", done)
        files = {"_bisector.pth": supervision.HOOK.encode()}
        if python.sites:
            lend = "".join(f"import site; site.addsitedir({path!a})\n" for path in python.sites)
            files["~system.pth"] = lend.encode()
        self.backend.write(site, files)
        if resolution.lines:
            with first_downloads(self.backend.catalog, resolution.lines, python.minor):
                self._install(folder, recipe, resolution)
        with ExitStack() as leases:
            code = supervision.install(self.cache, python, leases)
            finish = supervision.call(f"{folder}/bin/python", code, "finish")
            store = f"{self.backend.root}/bytecode"
            done = self.backend.run([*finish, folder, site, store, *python.scripts])
        check_infrastructure(done, self.backend.root)
        if not done.ok:
            raise broken("compiling bytecode", done)
        facts = ast.literal_eval(done.stdout.splitlines()[-1])
        installed = distributions(list(facts["installed"]))
        packages = python.packages | installed
        built = {wheel.name: wheel.lock_line for wheel in wheels}
        for line in (*recipe.pins, *resolution.lines):
            if exact_version(line) and name_of(line) not in built and not satisfied(line, packages):
                found = packages.get(name_of(line), "nothing")
                raise Broken(f"asked for {line}, but {found} was installed")
        lines = [built.get(name_of(line), line) for line in resolution.lines]
        lines += [f"{n}=={v}  # {SYSTEM_REMARK}" for n, v in packages.items() if n not in installed]
        commit = next((wheel for wheel in wheels if wheel.commit), None)
        environment = Environment(
            key,
            python.version,
            python.provider,
            dict(sorted(packages.items())),
            redact("".join(f"{line}\n" for line in sorted(lines))),
            self.backend.image,
            self.backend.image_digest,
            resolution.cutoff,
            commit.commit if commit else None,
            resolution.notes,
            self._image_packages,
            any(wheel.kept_tree for wheel in wheels),
            commit.content if commit else None,
        )
        return {
            "label": _label(recipe, python),
            "environment": asdict(environment),
            "modules": {
                name_of(n.partition("-")[0]): tops for n, tops in facts["installed"].items()
            },
            "built": [wheel.name for wheel in wheels if wheel.commit],
            "worktree": next((wheel.name for wheel in wheels if wheel.worktree), None),
            "fingerprint": facts["fingerprint"],
            "source": commit and commit.source,
            "borrowed": python.sites,
            "downloaded": sorted(installed.keys() - built.keys()),
            "uses": list(filter(None, [python.entry, commit and commit.entry])),
        }

    def _install(self, folder: str, recipe: Recipe, resolution: Resolution) -> None:
        with ExitStack() as leases:
            scratch = self.cache.scratch(leases)
            self.backend.write(scratch, {"lock.txt": "\n".join(resolution.lines).encode()})
            command = ["pip", "install", "--no-deps", "--python", f"{folder}/bin/python"]
            command += ["--requirements", f"{scratch}/lock.txt"]
            links = user_settings().apply(recipe.indexes).find_links
            command += [f"--refresh-package={n}" for n, _ in _local_files(links, resolution.lines)]
            env = self.uv.index_variables(recipe.indexes, leases)
            first = done = self.uv(command, env)
            if not done.ok and resolution.cutoff and "Failed to build" in done.stderr:
                # An old sdist may need the build tools of its day.
                dated = date_flags(resolution.cutoff, map(name_of, resolution.lines))
                done = self.uv([*command, *dated], env)
            if not done.ok:
                raise broken("installing", first)

    @cached_property
    def _image_packages(self) -> dict[str, str]:
        listing = self.backend.run(["sh", "-c", _LIST_IMAGE]).stdout if self.backend.image else ""
        rows = (line.split("\t") for line in listing.splitlines())
        return {row[0]: row[1] for row in rows if len(row) == 2}


def _label(recipe: Recipe, python: Interpreter) -> str:
    commits = [f"{s.package} commit {s.commit[:10]}".lstrip() for s in recipe.sources if s.commit]
    asked = [*commits, *recipe.pins] or list(recipe.requirements)
    shown = ", ".join(asked[:3]) + (", ..." if asked[3:] else "")
    return redact(f"{shown or 'an empty environment'} on Python {python.version}")


def _local_files(links: tuple[str, ...], lines: tuple[str, ...]) -> list[tuple[str, str]]:
    """A wheel in a folder may be rebuilt under its old name, which an index forbids."""
    folders = [path for link in links if (path := web.local_path(link)) and path.is_dir()]
    pinned = {(name_of(line), str(exact_version(line))) for line in lines} if folders else set()
    return [
        (name, content_stamp(path))
        for folder in folders
        for path in sorted(folder.glob("*-*-*.whl"))
        if (name := name_of(path.name.split("-")[0]), path.name.split("-")[1]) in pinned
    ]
