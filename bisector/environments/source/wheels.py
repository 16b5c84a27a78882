"""Builds wheels from source. Each is cached by its source and by what it was built against."""

import re
import shlex
import time
import tomllib
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from bisector.backends.base import Completed
from bisector.environments.cache import CacheEntry, Data
from bisector.environments.interpreters import Interpreter
from bisector.environments.own_indexes import empty_wheel
from bisector.environments.resolve import date_flags
from bisector.environments.source import trees
from bisector.environments.source.overlays import Layer
from bisector.environments.source.repository import Mirror
from bisector.environments.source.trees import SourceTree
from bisector.environments.source.versioning import Reach, lend_git
from bisector.environments.uv import Uv, broken
from bisector.errors import Broken, BrokenProject
from bisector.hiding.replace import redact
from bisector.model import Indexes, Recipe, Rules, Source
from bisector.packages.index import Listings
from bisector.packages.lock import NO_PACKAGE_REMARK
from bisector.packages.requirement import exact_version, is_exact, name_of, parse
from bisector.packages.settings import address_of
from bisector.packages.wheel_files import downloaded, wheel_for
from bisector.paths import project_parts
from bisector.progress import Listener
from bisector.text import digest, one_line

# What PEP 517 prescribes for a project that names no build system.
_LEGACY_BUILD = ("setuptools", "wheel")
# A build this quick is always clean, so that no proof has to make it again.
_CHEAP_SECONDS = 10
_PRINT_CONTENT = (
    "import sys, zipfile; print(sorted((i.filename, i.external_attr >> 16 & 0o111, i.CRC, "
    "i.file_size) for i in zipfile.ZipFile(sys.argv[1]).infolist() "
    "if not i.filename.endswith('.dist-info/RECORD')))"
)
# setuptools packs whatever an earlier commit left in its staging folders.
_PREAMBLE = """
set -e
mkdir -p "$BISECTOR_WHEEL_DIR"
for links in /usr/lib/ccache /usr/lib64/ccache; do [ ! -d $links ] || PATH="$links:$PATH"; done
[ -z "$BISECTOR_TOOLS" ] || PATH="$BISECTOR_TOOLS:$PATH"
[ -z "$BISECTOR_GIT" ] || PATH="$PATH:$BISECTOR_GIT"
git --version >/dev/null 2>&1 || export SETUPTOOLS_SCM_PRETEND_VERSION=0+unknown
rm -rf build/lib build/lib.* build/bdist.* ./*.egg-info src/*.egg-info
set +e
"""


@dataclass(frozen=True)
class Wheel:
    name: str
    path: str
    lock_line: str
    entry: str | None = None
    commit: str | None = None
    source: str | None = None
    extras: str = ""
    worktree: bool = False
    kept_tree: bool = False
    content: str | None = None  # equal for wheels with the same files
    notes: tuple[str, ...] = ()
    layer: Layer | None = None  # if set, this goes over a release's wheel, and there is no `path`

    def requirement(self, asked: Sequence[str]) -> str:
        asked = [*asked, self.name + self.extras]
        same = [parsed for line in asked if name_of(line) == self.name and (parsed := parse(line))]
        extras = ",".join(sorted({extra for parsed in same for extra in parsed.extras}))
        name = f"{self.name}[{extras}]" if extras else self.name
        if self.layer:
            return name + self.layer.requirement.removeprefix(self.name)
        return f"{name} @ {Path(self.path).as_uri()}"


class Wheels:
    def __init__(
        self,
        uv: Uv,
        listings: Listings,
        listener: Listener,
        prepare: Callable[[Recipe, ExitStack], CacheEntry],
    ) -> None:
        self._uv = uv
        self._listings = listings
        self._listener = listener
        self._prepare = prepare

    def for_recipe(
        self, recipe: Recipe, python: Interpreter, cutoff: str | None, leases: ExitStack
    ) -> list[Wheel]:
        """Build the recipe's projects, then its sources, each source against those before it."""
        wheels = []
        for project in recipe.projects:
            path, extras = project_parts(project)
            if path.is_file():
                name = name_of(path.name.partition("-")[0])
                # A copy, whose path changes with it, so that a rebuilt wheel is installed anew.
                shared = f"{self._uv.share_together([path], leases)}/{path.name}"
                wheels.append(Wheel(name, shared, f"{name} @ {path.as_uri()}"))
            else:
                wheels.append(self._from_folder(path, None, recipe, python, cutoff, leases))
            wheels[-1] = replace(wheels[-1], extras=extras)
        for number, source in enumerate(recipe.sources):
            if source.commit and source.repository:
                origin = trees.commit_origin(source.repository, source.commit, source.subdirectory)
            else:
                origin = trees.sdist_origin(source.package, recipe, cutoff, self._listings)
            if source.over and source.commit and source.repository:
                layer = Layer(Mirror(source.repository), source.commit, source.over)
                name, remark = name_of(layer.requirement), f"over the wheel of {layer.requirement}"
                wheel = Wheel(
                    name, "", f"{name}{origin.lock_line}  # {remark}", None, source.commit
                )
                wheels.append(replace(wheel, content=layer.content, layer=layer))
            elif source.wheel_index and source.commit:
                wheels.append(self._published(source, python, leases))
            elif source.builds:
                wheel = self._wheel(source, origin, _tools(recipe, number, cutoff), python, leases)
                wheels.append(replace(wheel, extras=source.extras))
            else:
                wheels.append(self._without_package(source, origin, leases))
        if recipe.worktree:
            path, extras = project_parts(recipe.worktree)
            own = self._from_folder(path, recipe.worktree_stamp, recipe, python, cutoff, leases)
            wheels.append(replace(own, extras=extras, worktree=True))
        return wheels

    def _published(self, source: Source, python: Interpreter, leases: ExitStack) -> Wheel:
        """Return the wheel that the project has published for a commit."""
        index = str(source.wheel_index).replace("{commit}", str(source.commit))
        releases = self._listings.current(source.package, Indexes(index))
        files = (wheel_for(release, int(python.minor[2:])) for release in reversed(releases))
        if not (file := next(filter(None, files), None)):
            raise Broken(f"{redact(index)} has no wheel of {source.package} for this Python")

        def make(folder: str) -> Data:
            with self._listener.working(f"fetching {file.name}"), downloaded(file) as path:
                self._uv.backend.copy(path.parent, folder, [path.name])
            return {"label": file.name, "file": path.name}

        key = f"wheels/{digest(address_of(file.url), file.sha256)}"
        entry = self._uv.cache.obtain(key, leases, make)
        line = f"{source.package} @ {address_of(file.url)}  # of commit {source.commit}"
        path = f"{entry.folder}/{entry.data['file']}"
        return Wheel(source.package, path, line, entry.name, source.commit, content=key)

    def _without_package(self, source: Source, origin: SourceTree, leases: ExitStack) -> Wheel:
        """Return an empty wheel, by which an environment records a commit that is no package."""
        file, content = empty_wheel(source.package)

        def make(folder: str) -> Data:
            self._uv.backend.write(folder, {file: content})
            with origin.open(Reach.LIGHT) as tree:
                files = {n: top for n, top in tree.files.items() if not n.startswith(".git/")}
                trees.sync(self._uv.backend, files, f"{folder}/source", {})
            return {"label": f"{source.package} {origin.label}"}

        entry = self._uv.cache.obtain(f"wheels/{digest(origin.identity, file)}", leases, make)
        line = f"{source.package}{origin.lock_line}  # {NO_PACKAGE_REMARK}"
        wheel = Wheel(source.package, f"{entry.folder}/{file}", line, entry.name, source.commit)
        return replace(wheel, source=f"{entry.folder}/source", content=digest(file))

    def _from_folder(
        self,
        path: Path,
        stamp: str | None,
        recipe: Recipe,
        python: Interpreter,
        cutoff: str | None,
        leases: ExitStack,
    ) -> Wheel:
        tools = _bare(recipe, cutoff)
        try:
            return self._wheel(Source(""), trees.folder_origin(path, stamp), tools, python, leases)
        except Broken as error:
            raise BrokenProject(error.reason, error.log) from error

    def _wheel(
        self,
        source: Source,
        origin: SourceTree,
        tools: Recipe,
        python: Interpreter,
        leases: ExitStack,
    ) -> Wheel:
        against = None
        if source.build or not source.isolated:
            against = self._prepare(tools, leases)
        how = source.subdirectory, source.build, source.isolated, source.env, source.requirements
        machine = python, self._uv.backend.toolchain, against and against.data["contents"]
        label = f"{source.package} {origin.label}".strip()

        def make(clean: bool, folder: str) -> Data:
            doing = f"compiling {label}"
            if clean:
                doing += " again, in a clean tree"
            self._listener.compiled.extend(filter(None, [source.commit]))
            with self._listener.working(doing), ExitStack() as building:
                tree = f"trees/{digest(origin.lineage, how, machine)}"
                job = _Job(self._uv, source, origin, tools, python, folder, building)
                file = job.build(tree, self._prepare)
            listing = [python.path, "-I", "-S", "-c", _PRINT_CONTENT, f"{folder}/{file}"]
            listed = self._uv.backend.run(listing).stdout
            if source.needs_binaries and not re.search(r"\.so['.]", listed):
                raise Broken(
                    "its build left out the compiled parts, as some do when the compiler fails"
                )
            made = {"label": label, "file": file, "kept_tree": job.kept_tree}
            return {
                **made,
                "content": digest(listed or folder),
                "notes": _absent(job.pointers, listed),
            }

        key = f"wheels/{digest(origin.identity, how, machine)}{self._uv.attempt}"
        if source.needs_binaries:
            key += "compiled"
        entry = self._uv.cache.obtain(key, leases, partial(make, False))
        # A wheel from before this was recorded may well be from a kept tree.
        if source.clean and entry.data.get("kept_tree", True):
            entry = self._uv.cache.obtain(f"{key}clean", leases, partial(make, True))
        name = name_of(entry.data["file"].partition("-")[0])
        wheel = Wheel(
            name,
            f"{entry.folder}/{entry.data['file']}",
            name + origin.lock_line,
            notes=tuple(entry.data.get("notes", ())),
        )
        if source.commit:
            snapshot = f"{entry.folder}/source"
            wheel = replace(wheel, entry=entry.name, commit=source.commit, source=snapshot)
            return replace(
                wheel,
                kept_tree=entry.data.get("kept_tree", True),
                content=entry.data.get("content"),
            )
        return wheel


def _absent(pointers: dict[str, bytes], listed: str) -> list[str]:
    """Return a note on the LFS files that are absent.

    Raise `Broken` if the wheel holds a pointer to one, since it is then not the commit's real
    wheel.
    """
    for name, pointer in pointers.items():
        if f", {zlib.crc32(pointer)}, {len(pointer)})" in listed:
            raise Broken(f"it needs {name}, which Git LFS lacks; try `git lfs fetch --all`")
    if not pointers:
        return []
    names = one_line(", ".join(pointers), 100)
    return [f"Git LFS lacks {names}, so the build had only a pointer"]


def _bare(recipe: Recipe, cutoff: str | None) -> Recipe:
    """Return a recipe that installs nothing, and takes packages from where this one does."""
    overrides = recipe.rules.plus(recipe.from_tree.rules).overrides
    addresses = tuple(line for line in overrides if is_exact(line) and not exact_version(line))
    return Recipe(
        recipe.python,
        indexes=recipe.indexes,
        cutoff=cutoff,
        python_provider=recipe.python_provider,
        rules=Rules(addresses),
    )


def _tools(recipe: Recipe, number: int, cutoff: str | None) -> Recipe:
    """Return the recipe to build a source in, for one that is not isolated or has a command."""
    source = recipe.sources[number]
    if source.isolated:
        asked = source.requirements or _LEGACY_BUILD
        return replace(_bare(recipe, cutoff), requirements=asked)
    later = {each.package for each in recipe.sources[number:]}
    others = tuple(line for line in recipe.requirements if name_of(line) not in later)
    return replace(
        recipe,
        pins=tuple(pin for pin in recipe.pins if name_of(pin) not in later),
        requirements=(*others, *source.requirements, *_LEGACY_BUILD),
        sources=recipe.sources[:number],
        cutoff=cutoff,
    )


@dataclass
class _Job:
    uv: Uv
    source: Source
    origin: SourceTree
    tools: Recipe
    python: Interpreter
    output: str
    leases: ExitStack
    kept_tree: bool = False
    pointers: dict[str, bytes] = field(default_factory=dict)
    _tree: str = ""
    _kept_tools: bool = False

    def build(self, name: str, prepare: Callable[[Recipe, ExitStack], CacheEntry]) -> str:
        """Build in the tree of this name, and return the wheel's file name."""
        cache = self.uv.cache
        cache.obtain(name, self.leases, self._new_tree)
        with cache.exclusively(name):
            first = done = self._attempt(name, prepare, bool(self.uv.attempt), keep_tools=True)
            if not done.ok and not done.timed_out and self._kept_tools:
                # Its backend may ask for more tools than the project lists.
                first = done = self._attempt(name, prepare, fresh=False)
            may_pass_afresh = (self.kept_tree or self.tools.cutoff) and not self.uv.attempt
            if not done.ok and not done.timed_out and may_pass_afresh:
                # What earlier commits left, or today's build tools, must not condemn this one.
                done = self._attempt(name, prepare, fresh=True)
            if not self.source.commit:
                cache.forget(name)
                cache.delete(self._tree)
        if not done.ok:
            raise broken(f"building {self.origin.label}", first)
        found = self.uv.backend.run(["ls", self.output]).stdout.splitlines()
        wheels = [file for file in found if file.endswith(".whl")]
        if len(wheels) != 1:
            raise Broken(f"the build left {len(wheels)} wheels in $BISECTOR_WHEEL_DIR", done.log)
        return wheels[0]

    def _new_tree(self, folder: str) -> Data:
        self.uv.backend.write(folder, {".bisector-tree": b""})
        return {"label": f"build tree of {self.source.package or self.origin.label}", "state": {}}

    def _attempt(
        self,
        name: str,
        prepare: Callable[[Recipe, ExitStack], CacheEntry],
        fresh: bool,
        keep_tools: bool = False,
    ) -> Completed:
        cache, backend, source = self.uv.cache, self.uv.backend, self.source
        entry = cache.peek(name)
        tree = self._tree = entry.folder if entry else f"{self.output}-tree"
        seconds, start = entry.data.get("seconds", 0) if entry else 0, time.monotonic()
        isolate = bool(entry and entry.data.get("isolate"))
        # A command of the user's is promised its tree.
        cheap = not source.build and seconds < _CHEAP_SECONDS
        state = {} if fresh or cheap or source.clean or not entry else entry.data["state"]
        self.kept_tree = bool(state)
        if not state:
            cache.delete(tree)
        # If we are killed while the tree changes, the next build starts it afresh.
        data = self._new_tree(tree)
        cache.publish(name, tree, data)
        reach = (
            Reach.SHARED if backend.shares_files else Reach.WHOLE if source.build else Reach.LIGHT
        )
        with self.origin.open(reach) as sources:
            needs = _build_requirements(sources.root / source.subdirectory)
            state, self.pointers = trees.sync(backend, sources.files, tree, state), sources.pointers
        tools = None
        if source.build or not source.isolated:
            # The project's own list, but for what the matrix has chosen.
            chosen = set(map(name_of, (*self.tools.pins, *self.tools.requirements)))
            more = [] if source.build else [n for n in needs or () if name_of(n) not in chosen]
            wanted = (*self.tools.requirements, *more)
            tools = prepare(replace(self.tools, requirements=wanted), self.leases).folder
        elif needs and self._has_own_origin(needs):
            # uv's isolated build would take such a tool from the default index.
            cutoff = self.tools.cutoff if fresh else None
            own = replace(self.tools, requirements=tuple(needs), cutoff=cutoff, deps="latest")
            tools = prepare(own, self.leases).folder
        elif keep_tools and not (fresh or isolate):
            tools = self._lasting_tools(needs, prepare)
        done = self.uv.run(
            ["sh", "-c", _PREAMBLE + (source.build or self._standard_build(tools, fresh))],
            {
                **self.uv.index_variables(self.tools.indexes, self.leases),
                "BISECTOR_WHEEL_DIR": self.output,
                "BISECTOR_TOOLS": f"{tools}/bin" if tools else "",
                "BISECTOR_GIT": lend_git(cache, self.leases) if ".git/HEAD" in state else "",
                "CCACHE_DIR": f"{backend.root}/ccache",
                "CCACHE_BASEDIR": tree,
                "CCACHE_NOHASHDIR": "1",
                "PYTHONDONTWRITEBYTECODE": "1",
                "LANG": "C.UTF-8",
                **source.env,
            },
            tree if source.build else f"{tree}/{source.subdirectory}",
            source.timeout,
            self.tools.indexes,
        )
        if done.ok and source.commit:
            # Links are safe, since a later commit's files replace these and never edit them.
            backend.run(["cp", "-al", tree, f"{self.output}/source"])
            cache.delete(f"{self.output}/source/.git")
        if not done.timed_out:
            seconds = time.monotonic() - start if done.ok and not self.kept_tree else seconds
            if self._kept_tools and done.ok and not keep_tools:
                isolate = True
            learned = {"seconds": seconds, "isolate": isolate}
            cache.publish(name, tree, {**data, "state": state, **learned})
        return done

    def _has_own_origin(self, needs: list[str]) -> bool:
        named = {own.package for own in self.tools.indexes.assigned}
        named.update(map(name_of, self.tools.rules.overrides))
        return not named.isdisjoint(map(name_of, needs))

    def _lasting_tools(
        self, needs: list[str] | None, prepare: Callable[[Recipe, ExitStack], CacheEntry]
    ) -> str | None:
        """Return a cached environment of build tools, with their bytecode, if one can be used.

        An isolated build would install the same tools again for each commit.
        """
        if self.source.commit and needs != [] and not self.python.sites:
            wanted = tuple(needs or _LEGACY_BUILD)
            today = replace(self.tools, requirements=wanted, deps="latest", cutoff=None)
            with suppress(Broken):
                folder, self._kept_tools = prepare(today, self.leases).folder, True
                return folder
        return None

    def _standard_build(self, tools: str | None, dated: bool) -> str:
        command = [self.uv.backend.uv, "build", "--wheel", "--no-sources", "--out-dir", self.output]
        if tools:
            command += ["--no-build-isolation", "--python", f"{tools}/bin/python"]
        else:
            command += ["--python", self.python.path]
            command += date_flags(self.tools.cutoff if dated else None, ())
        return shlex.join([*command, "."])


def _build_requirements(project: Path) -> list[str] | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        config = tomllib.loads((project / "pyproject.toml").read_text("utf-8-sig"))
        return list(map(str, config["build-system"]["requires"]))
    return None
