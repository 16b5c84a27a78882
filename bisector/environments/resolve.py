"""Resolves requirements to exact versions, as of a date."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from packaging.requirements import Requirement
from packaging.version import Version

from bisector.backends.base import Completed
from bisector.environments.interpreters import Interpreter
from bisector.environments.own_indexes import OwnIndexes
from bisector.environments.uv import Uv, broken
from bisector.errors import Broken
from bisector.hiding.replace import redact
from bisector.model import Recipe
from bisector.packages.index import Listings, describe, find_release, timestamp
from bisector.packages.lock import Lock, Pin
from bisector.packages.pages import File
from bisector.packages.requirement import exact_version, holds, is_exact, name_of, satisfied
from bisector.packages.settings import user_settings
from bisector.packages.versions import as_version
from bisector.text import one_line

# How far a release's date may give way, when nothing that old can be installed with it.
_WIDENINGS = (timedelta(days=31), timedelta(days=366))
_YANKED = re.compile(r"([\w.-]+)(?:\[[^]]*\]|\{[^}]*\})?==(\S+)\s+was\s+yanked")


@dataclass(frozen=True)
class Resolution:
    lines: tuple[str, ...]
    cutoff: str | None = None
    notes: tuple[str, ...] = ()
    undated: tuple[str, ...] = ()  # today's, where a date was wanted
    offered: tuple[File, ...] = ()  # as `Uv.index_variables` takes them
    replaced: tuple[str, ...] = ()  # the lines that must not come from uv's cache
    settled: bool = False  # the same recipe will always resolve to this
    exempt: tuple[str, ...] = ()  # the packages that uv must not hold to the cutoff
    python: str = ""


def cutoff_for(recipe: Recipe, listings: Listings) -> str | None:
    """Return the moment as of which to resolve, if there is one.

    This also checks that each pin exists, since uv's message would not say where it looked.
    """
    cutoffs = [datetime.fromisoformat(recipe.cutoff)] if recipe.cutoff else []
    for pin in recipe.pins:
        if not (version := exact_version(pin)):
            continue
        release = find_release(listings.releases(name_of(pin), recipe.indexes, [version]), version)
        if not release:
            lacking = "".join(f"; {_no_page(page)}" for page in listings.missing(recipe.indexes))
            raise Broken(f"{pin} is not on {describe(recipe.indexes, name_of(pin))}{lacking}")
        if recipe.deps == "release-date" and release.cutoff:
            cutoffs.append(release.cutoff)
    return timestamp(max(cutoffs)) if cutoffs else None


def date_flags(cutoff: str | None, exempt: Iterable[str]) -> list[str]:
    exemptions = [f"--exclude-newer-package={name}=false" for name in sorted(set(exempt))]
    return [f"--exclude-newer={cutoff}", *exemptions] if cutoff else []


class Resolver:
    def __init__(
        self,
        uv: Uv,
        listings: Listings,
        recipe: Recipe,
        python: Interpreter,
        wanted: list[str],
        leases: ExitStack,
    ) -> None:
        self._uv = uv
        self._listings = listings
        self._recipe = recipe
        self._python = python
        self._leases = leases
        # With `python: system`, what is there is used as it is, unless another version is asked.
        self._wanted = [line for line in wanted if not satisfied(line, python.packages)]
        self._tools = [line for line in recipe.tools if not satisfied(line, python.packages)]
        self._provided = sorted(
            (python.packages.keys() - set(map(name_of, [*self._wanted, *self._tools])))
            | set(recipe.rules.excluded)
        )
        # The date chooses among releases. An exact pin has chosen already.
        chosen = (*recipe.building, *self._wanted, *recipe.constraints)
        self._exact = {name_of(line): v for line in chosen if (v := exact_version(line))}
        self._exempt = set(self._exact)
        self._untimed: set[str] = set()  # uv sees no upload time for these, so we apply the date
        self._offered: dict[str, list[File]] = {}
        self._yanked: dict[str, Version] = {}  # releases that nothing resolves without
        self._afresh = False
        self._used = used = user_settings().apply(recipe.indexes)
        self._own = OwnIndexes(uv, used, leases)
        # uv has one strategy for all indexes, and here only some are to be merged.
        self._mixed = bool(used.merged) and user_settings().strategy_for(used) == "first-index"

    def resolve(self, cutoff: str | None, afresh: bool = False) -> Resolution:
        """Resolve the requirements as of `cutoff`. With `afresh`, bypass uv's cache."""
        self._exempt, self._afresh = set(self._exact), afresh
        if self._used.extra_index_urls:
            self._offer(name for name, version in self._exact.items() if version.local)
        pages = list(map(_no_page, self._listings.missing(self._used)))
        try:
            self._pin_preferred(cutoff)
            found = self._with_tools(main := self._dated(self._wanted, cutoff), cutoff)
        except Broken as error:
            raise Broken("; ".join([*pages, error.reason]), error.log) from error
        pins = Lock.of(found.lines).pins
        dated = pins if self._recipe.deps == "date" else set(map(name_of, main.lines))
        free = [p for p in pins.values() if p.version and p.name not in self._exact]
        undated, notes = self._undated([p for p in free if p.name in dated], found.cutoff)
        moving = free or any(not pin.version and "@ file:" not in pin.line for pin in pins.values())
        fixed = bool(found.cutoff) and self._recipe.deps != "latest"
        return replace(
            found,
            notes=(*found.notes, *notes, *(f"{page}, so nothing came from it" for page in pages)),
            undated=undated,
            offered=self._files_offered(),
            exempt=tuple(self._exempt | self._untimed),
            python=self._python.version,
            settled=not pages and (not moving or (fixed and not undated)),
        )

    def _pin_preferred(self, cutoff: str | None) -> None:
        """Pin each preferred version that the other packages allow. The date chooses the rest."""
        wanted = set(map(name_of, self._wanted)) - self._exact.keys()
        preferred = [line for line in self._recipe.preferred if name_of(line) in wanted]
        if not preferred:
            return
        self._exempt |= set(map(name_of, preferred))
        done = self._compile(self._wanted, cutoff, preferred=preferred)
        if not done.ok and cutoff:
            done = self._compile(self._wanted, None, preferred=preferred)
        if not done.ok:
            raise broken("resolving", done)
        resolved = Lock.of(_lines(done)).pins
        for pin in Lock.of(preferred).pins.values():
            if pin.version and pin.same(resolved.get(pin.name)):
                self._wanted.append(pin.line)
                self._exact[pin.name] = pin.version
        self._exempt, self._yanked = set(self._exact), {}

    def _undated(
        self, free: Sequence[Pin], cutoff: str | None
    ) -> tuple[tuple[str, ...], list[str]]:
        """Return the packages that are today's for lack of upload times, and notes about them."""

        def has_time(name: str, version: Version | None) -> bool:
            listed = self._listings.releases(name, self._used, [version]) if version else []
            release = version and find_release(listed, version)
            return not release or bool(release.uploads)

        notes = []
        if free and self._recipe.deps == "release-date":
            pinned = {name_of(pin) for pin in self._recipe.pins} & self._exact.keys()
            if lacking := sorted(n for n in pinned if not has_time(n, self._exact[n])):
                when = "of another package's release" if cutoff else "today's"
                notes.append(
                    f"the index gives no upload time for {', '.join(lacking)}, so the "
                    f"dependencies are {when}, not those of its day"
                )
                if not cutoff:
                    return tuple(pin.name for pin in free), notes
        names = [
            p.name
            for p in free
            if cutoff and p.name in self._untimed and not has_time(p.name, p.version)
        ]
        if names:
            notes.append(
                f"the index gives no upload time for {one_line(', '.join(names), 120)}, so today's "
                "release is used, whatever the date"
            )
        return tuple(names), notes

    def _with_tools(self, main: Resolution, cutoff: str | None) -> Resolution:
        """Add the tools, such as pytest, in versions that fit the resolved packages.

        They are resolved apart, since the tools of an old date might not read the tests.
        """
        resolved = set(map(name_of, main.lines))
        if not (tools := [line for line in self._tools if name_of(line) not in resolved]):
            return main
        self._exempt |= resolved
        chosen = cutoff if self._recipe.deps == "date" else None
        done = self._compile(tools, chosen, main.lines, deps=True)
        if done.ok:
            lines = {name_of(line): line for line in (*_lines(done), *main.lines)}
            return replace(main, lines=tuple(sorted(lines.values())), cutoff=main.cutoff or chosen)
        if self._recipe.deps == "frozen":
            raise broken("resolving", done)
        self._exempt = set(self._exact)
        return self._dated([*self._wanted, *tools], cutoff)

    def _dated(self, wanted: Sequence[str], cutoff: str | None) -> Resolution:
        if not wanted:
            return Resolution(())
        first = self._compile(wanted, cutoff)
        if first.ok:
            return Resolution(_lines(first), cutoff)
        if cutoff and self._recipe.deps == "release-date":
            undated = self._compile(wanted, None)
            if undated.ok:
                for widening in _WIDENINGS:
                    later = timestamp(datetime.fromisoformat(cutoff) + widening)
                    if (done := self._compile(wanted, later)).ok:
                        return Resolution(_lines(done), later, (_widened(later[:10]),))
                return Resolution(_lines(undated), None, (_widened("today"),))
            first = undated
        raise broken("resolving", first)

    def _compile(
        self,
        wanted: Sequence[str],
        cutoff: str | None,
        limits: Sequence[str] = (),
        deps: bool = False,
        preferred: Sequence[str] = (),
    ) -> Completed:
        """Run uv's resolver, and again while it lacks a date, a file or a yanked release."""
        folder = self._uv.cache.scratch(self._leases)
        command = ["pip", "compile", f"{folder}/in.txt", "--python", self._python.path]
        command += ["--no-header", "--no-annotate"]
        if self._recipe.deps == "frozen" and not deps:
            command += ["--no-deps"]
        command += [
            "--constraints",
            f"{folder}/limits.txt",
            "--constraints",
            f"{folder}/yanked.txt",
        ]
        if self._provided:
            command += ["--excludes", f"{folder}/provided.txt"]
        if self._recipe.forced or self._own.names:
            command += ["--overrides", f"{folder}/forced.txt"]
        if self._afresh:
            command += ["--no-cache"]
        # uv keeps the versions that it finds in its output file, where it can.
        if preferred:
            command += ["--output-file", f"{folder}/preferred.txt"]
        known = (*self._recipe.preferred, *self._recipe.constraints, *limits)
        likely = {name_of(line): v for line in known if (v := exact_version(line))} | self._exact
        forced, versions = self._overrides(cutoff, likely)
        addressed = {name_of(line) for line in wanted if is_exact(line) and not exact_version(line)}
        guarded = self._own.names - addressed - {*map(name_of, forced), *self._provided}
        own = [line for line in self._own.among(wanted) if name_of(line) in guarded]
        while True:
            # These have an index of their own, and nothing is yet known to need them.
            waiting = guarded.difference(map(name_of, own))
            bounds = (*self._recipe.constraints, *limits, *self._too_new(cutoff))
            files = {
                "in": wanted,
                "yanked": ("#", *(f"{name}=={version}" for name, version in self._yanked.items())),
                "limits": ("#", *(line for line in bounds if name_of(line) not in waiting)),
                "preferred": preferred,
                "provided": self._provided,
                "forced": ("#", *forced, *self._own.stand_ins(folder, waiting)),
            }
            texts = {f"{name}.txt": "\n".join(lines).encode() for name, lines in files.items()}
            self._uv.backend.write(folder, texts)
            env = self._uv.index_variables(self._used, self._leases, self._files_offered())
            project, logins = self._own.write(folder, own, likely)
            dated = date_flags(cutoff, self._exempt | self._untimed)
            done = self._uv([*command, *project, *dated], env | logins, indexes=self._used)
            lines = [versions.get(name_of(line), line) for line in _lines(done)]
            done = replace(done, stdout="".join(f"{line}\n" for line in lines))
            if needed := waiting.intersection(map(name_of, lines)):
                own += sorted(needed)
                continue
            met = {name_of(line) for line in _lines(done) if exact_version(line)}
            hinted = re.findall(r"`([\w.-]+)` was found on", done.stderr)
            offered = self._mixed and self._offer({*met, *map(name_of, hinted)})
            # Under a date, uv drops an index's files that have no time, and keeps a page's.
            dropped = re.findall(r"`([^`]+?)-\d[^`]*` is missing an upload date", done.stderr)
            linked = (
                n for n in met if self._offered.get(n) or self._listings.linked(n, self._used)
            )
            untimed = (
                {*map(name_of, dropped), *linked} - self._exempt - self._untimed
                if cutoff
                else set()
            )
            if not untimed and not offered and not self._admit_yanked(done):
                return done
            self._untimed |= untimed

    def _overrides(
        self, cutoff: str | None, likely: Mapping[str, Version]
    ) -> tuple[list[str], dict[str, str]]:
        """Return the overrides for uv, and the pins that those which name a file stand for."""
        python, forced, versions = self._python.version, [], {}
        for line in self._recipe.forced:
            if self._own.among([line]):
                marker = Requirement(line).marker
                if not marker or holds(str(marker), python):
                    version, line = self._own.as_file(
                        line, python, cutoff, likely.get(name_of(line))
                    )
                    versions[name_of(line)] = f"{name_of(line)}=={version}"
            forced.append(line)
        return forced, versions

    def _admit_yanked(self, done: Completed) -> bool:
        """Pin the yanked releases that a resolution failed for, since uv takes them no other way.

        A release and its compiled companion are often yanked together. Return True if any is new.
        """
        named = [] if done.ok else _YANKED.findall(done.stderr)
        versions = ((name_of(name), as_version(text)) for name, text in named)
        new = dict(sorted((n, v) for n, v in versions if v and n not in self._yanked))
        self._yanked |= new
        return bool(new)

    def _too_new(self, cutoff: str | None) -> Iterator[str]:
        for name in sorted(self._untimed - self._exempt) if cutoff else ():
            for release in self._listings.current(name, self._used):
                if release.uploads and timestamp(release.uploads[0]) >= str(cutoff):
                    yield f"{name}!={release.version}"

    def _offer(self, names: Iterable[str]) -> bool:
        """Show uv the files of these packages that it would miss. Return True if any is new."""
        new = {
            name: self._listings.beyond_first(
                name, self._used, list(filter(None, [self._exact.get(name)]))
            )
            for name in names
            if name not in self._offered
        }
        self._offered |= new
        return any(new.values())

    def _files_offered(self) -> tuple[File, ...]:
        return tuple(file for files in self._offered.values() for file in files)


def _no_page(page: str) -> str:
    return f"there is no page or folder at {redact(page)}"


def _lines(done: Completed) -> tuple[str, ...]:
    lines = map(str.strip, done.stdout.splitlines())
    return tuple(line for line in lines if line and not line.startswith("#"))


def _widened(date: str) -> str:
    return f"dependencies do not resolve as of the release's date, so they are those of {date}"
