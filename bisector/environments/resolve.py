"""From what was asked to exact versions, as of a date."""

import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from bisector.backends.base import Completed
from bisector.environments.interpreters import Interpreter
from bisector.environments.uv import Uv, broken
from bisector.errors import Broken
from bisector.model import Recipe
from bisector.packages.index import Listings, describe, find_release, timestamp
from bisector.packages.requirement import exact_version, name_of, satisfied

# How far a release's date may give way, when nothing that old can be installed with it.
_WIDENINGS = (timedelta(days=31), timedelta(days=366))


@dataclass(frozen=True)
class Resolution:
    lines: tuple[str, ...]
    cutoff: str | None = None
    notes: tuple[str, ...] = ()


def cutoff_for(recipe: Recipe, listings: Listings) -> str | None:
    """Also checks that each pin exists, since uv's message would not say where it looked."""
    cutoffs = [datetime.fromisoformat(recipe.cutoff)] if recipe.cutoff else []
    for pin in recipe.pins:
        if not (version := exact_version(pin)):
            continue
        release = find_release(listings.releases(name_of(pin), recipe.indexes, [version]), version)
        if not release:
            raise Broken(f"{pin} is not on {describe(recipe.indexes)}")
        if recipe.deps == "release-date" and release.cutoff:
            cutoffs.append(release.cutoff)
    return timestamp(max(cutoffs)) if cutoffs else None


def date_flags(cutoff: str | None, exempt: Iterable[str]) -> list[str]:
    exemptions = [f"--exclude-newer-package={name}=false" for name in sorted(set(exempt))]
    return [f"--exclude-newer={cutoff}", *exemptions] if cutoff else []


class Resolver:
    def __init__(
        self, uv: Uv, recipe: Recipe, python: Interpreter, wanted: list[str], leases: ExitStack
    ) -> None:
        self._uv = uv
        self._recipe = recipe
        self._python = python
        self._leases = leases
        # With `python: system`, what is there is used as it is, unless another version is asked.
        self._wanted = [line for line in wanted if not satisfied(line, python.packages)]
        self._tools = [line for line in recipe.tools if not satisfied(line, python.packages)]
        self._provided = sorted(
            python.packages.keys() - set(map(name_of, [*self._wanted, *self._tools]))
        )
        # The date chooses among releases. An exact pin has chosen already.
        chosen = (*self._wanted, *recipe.constraints)
        self._exempt = {name_of(line) for line in chosen if exact_version(line)}

    def resolve(self, cutoff: str | None) -> Resolution:
        """The tools are fitted to the rest. Those of an old day might not read the tests."""
        main = self._dated(self._wanted, cutoff)
        if not (
            tools := [line for line in self._tools if name_of(line) not in map(name_of, main.lines)]
        ):
            return main
        self._exempt |= set(map(name_of, main.lines))
        chosen = cutoff if self._recipe.deps == "date" else None
        done = self._compile(self._inputs(tools, main.lines), chosen, deps=True)
        if done.ok:
            return replace(
                main,
                lines=tuple(
                    sorted({name_of(line): line for line in (*_lines(done), *main.lines)}.values())
                ),
            )
        if self._recipe.deps == "frozen":
            raise broken("resolving", done)
        self._exempt = {
            name_of(line)
            for line in (*self._wanted, *self._recipe.constraints)
            if exact_version(line)
        }
        return self._dated([*self._wanted, *tools], cutoff)

    def _inputs(self, wanted: Sequence[str], limits: Sequence[str] = ()) -> str:
        folder = self._uv.cache.scratch(self._leases)
        files = {
            "in": wanted,
            "limits": ("#", *self._recipe.constraints, *limits),
            "provided": self._provided,
        }
        self._uv.backend.write(
            folder, {f"{name}.txt": "\n".join(lines).encode() for name, lines in files.items()}
        )
        return folder

    def _dated(self, wanted: Sequence[str], cutoff: str | None) -> Resolution:
        if not wanted:
            return Resolution(())
        folder = self._inputs(wanted)
        first = self._compile(folder, cutoff)
        if first.ok:
            return Resolution(_lines(first), cutoff)
        if cutoff and self._recipe.deps == "release-date":
            undated = self._compile(folder, None)
            if undated.ok:
                for widening in _WIDENINGS:
                    later = timestamp(datetime.fromisoformat(cutoff) + widening)
                    if (done := self._compile(folder, later)).ok:
                        return Resolution(_lines(done), later, (_widened(later[:10]),))
                return Resolution(_lines(undated), None, (_widened("today"),))
            first = undated
        raise broken("resolving", first)

    def _compile(self, folder: str, cutoff: str | None, deps: bool = False) -> Completed:
        command = ["pip", "compile", f"{folder}/in.txt", "--python", self._python.path]
        command += ["--no-header", "--no-annotate"]
        command += ["--no-deps"] if self._recipe.deps == "frozen" and not deps else []
        command += ["--constraints", f"{folder}/limits.txt"]
        command += ["--excludes", f"{folder}/provided.txt"] if self._provided else []
        env = self._uv.index_variables(self._recipe.indexes, self._leases)
        while True:
            done = self._uv([*command, *date_flags(cutoff, self._exempt)], env)
            # uv drops files that have no upload time, where a date can say nothing about them.
            files = re.findall(r"`([^`]+?)-\d[^`]*` is missing an upload date", done.stderr)
            undated = set(map(name_of, files)) - self._exempt
            if not undated:
                return done
            self._exempt |= undated


def _lines(done: Completed) -> tuple[str, ...]:
    lines = map(str.strip, done.stdout.splitlines())
    return tuple(line for line in lines if line and not line.startswith("#"))


def _widened(date: str) -> str:
    return f"dependencies do not resolve as of the release's date, so they are those of {date}"
