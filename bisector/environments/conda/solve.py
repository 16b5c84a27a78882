"""Resolves the conda part of a recipe to exact builds."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from bisector.errors import Broken, retrying
from bisector.hiding.replace import redact
from bisector.model import Recipe
from bisector.packages.conda.channels import Build, Channels, call
from bisector.packages.conda.settings import name_of_channel
from bisector.packages.conda.specs import ANY_CHANNEL, Spec, has_build, spec_of
from bisector.packages.index import timestamp
from bisector.text import names, one_line

# How far a date may give way, when nothing that old can be installed with the pins.
_WIDENINGS = timedelta(0), timedelta(days=31), timedelta(days=366)
_FIRST_WEEK = timedelta(days=7)
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
# A build for another Python lies where this one never looks, so no force can make the two fit.
_NEVER_FORCED = "python", "python_abi"


@dataclass(frozen=True)
class Solution:
    builds: tuple[Build, ...]
    cutoff: str | None = None
    notes: tuple[str, ...] = ()
    settled: bool = True  # the same recipe will always resolve to this

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(build.spec.line for build in self.builds)

    @property
    def packages(self) -> dict[str, str]:
        return {build.spec.name: str(build.version) for build in self.builds}

    @property
    def python(self) -> str:
        version = next(build.version for build in self.builds if build.package == "python")
        return ".".join(map(str, version.release[:3]))


def _specs(lines: Iterable[str]) -> list[Spec]:
    return [spec for line in lines if (spec := spec_of(line))]


class Solver:
    def __init__(self, channels: Channels, recipe: Recipe, machine: Sequence[Any]) -> None:
        """`machine` has the virtual packages, such as `__glibc`, of where the case runs."""
        self._channels, self._recipe, self._machine = channels, recipe, machine
        forced = {spec.package: spec for spec in _specs(recipe.forced)}
        wanted = _specs((*recipe.pins, *recipe.requirements))
        self._wanted = list(dict.fromkeys(forced.get(spec.package, spec) for spec in wanted))
        self._forced = forced.keys() - _NEVER_FORCED
        self._limits = [s for s in _specs(recipe.constraints) if s.package not in forced]
        self._preferred = _specs(recipe.preferred)
        every = [*self._wanted, *self._limits, *self._preferred]
        self._names = channels.in_use(recipe.indexes.channels, every)
        self._needed = {name_of_channel(s.channel) for s in self._wanted} - {ANY_CHANNEL}
        for channel in self._needed:
            channels.fetch(channel, {spec.package for spec in every if spec.channel == channel})

    def solve(self, cutoff: str | None) -> Solution:
        """Resolve as of the `cutoff`, or of a conda pin's release if that is later."""
        exact = self._exact
        if "python" in exact and all(spec.package in exact for spec in self._wanted):
            lacking = [s for b in exact.values() for s in b.depends if s.package not in exact]
            if self._recipe.deps != "frozen":
                self._check(exact)
            if self._recipe.deps == "frozen" or not lacking:
                return Solution(_in_order(exact.values()), cutoff)
        failures = []
        for python in self._pythons():
            first = self._cutoff(cutoff, python)
            for moment in self._moments(first):
                # Packages that are free to move give way, before anything is installed by force.
                for forced in ((), self._forced) if self._forced else [()]:
                    try:
                        return self._solution(python, moment, first, forced)
                    except Broken as error:
                        failures.append(error)
        raise failures[-1]

    @cached_property
    def _exact(self) -> dict[str, Build]:
        found: dict[str, Build] = {}
        for spec in (spec for spec in self._wanted if has_build(spec.version)):
            if not (build := self._channels.exactly(spec, self._names)):
                where = names(self._names) if spec.channel == ANY_CHANNEL else spec.channel
                raise Broken(f"{spec} is not on {name_of_channel(where)}")
            if found.setdefault(spec.package, build).version != build.version:
                raise Broken(f"two builds of {spec.package} are asked for")
        return found

    def _check(self, exact: Mapping[str, Build]) -> None:
        """Raise `Broken` if the builds contradict each other, or what is asked for."""
        asked = [("the case", spec) for spec in (*self._wanted, *self._limits)]
        for build in exact.values():
            limits = (*build.depends, *build.constrains)
            asked += [(str(build.spec), s) for s in limits if s.package not in self._forced]
        for asker, spec in asked:
            if (other := exact.get(spec.package)) and not spec.allows(other.version):
                raise Broken(f"{asker} needs {spec}, and not {other.version}")

    def _pythons(self) -> Iterator[Spec | None]:
        if any(spec.package == "python" for spec in self._wanted):
            own = next((s.version for s in self._preferred if s.package == "python"), None)
            is_free = not any(spec.limit for spec in self._wanted if spec.package == "python")
            if own and is_free:
                yield Spec(ANY_CHANNEL, "python", f"={own.major}.{own.minor}")
            yield None
            return
        for request in self._recipe.python:
            if not re.fullmatch(r"[\d.]+", request):
                raise Broken("conda's packages need conda's Python. Name it by its version")
            yield Spec(ANY_CHANNEL, "python", f"={request}")

    def _cutoff(self, given: str | None, python: Spec | None) -> datetime | None:
        moments = [datetime.fromisoformat(given)] if given else []
        if self._recipe.deps != "release-date":
            return max(moments, default=None)
        pythons = self._allowed(python) if python else []
        for pin in _specs(self._recipe.pins):
            if not (builds := self._allowed(pin)):
                raise Broken(f"{pin} is not on {names(self._names)}")
            fitting = [build for build in builds if _suits(build, pythons[-1:])] or builds
            if times := sorted(build.uploaded for build in fitting if build.uploaded):
                moments.append(max(time for time in times if time - times[0] <= _FIRST_WEEK))
        if moments:  # the Python may be younger than the release
            moments += sorted(build.uploaded for build in pythons if build.uploaded)[:1]
        return max(moments).replace(microsecond=0) + timedelta(seconds=1) if moments else None

    def _allowed(self, spec: Spec) -> list[Build]:
        builds = self._channels.builds(spec, self._names)
        return [build for build in builds if spec.match.matches(build.record)]

    def _moments(self, first: datetime | None) -> list[datetime | None]:
        if first and self._recipe.deps == "release-date":
            return [*(first + widening for widening in _WIDENINGS), None]
        return [first]

    def _solution(
        self,
        python: Spec | None,
        moment: datetime | None,
        first: datetime | None,
        forced: Collection[str],
    ) -> Solution:
        import rattler
        from rattler.exceptions import SolverError

        channels = self._channels
        usable = channels.reachable(self._names, self._needed)
        wanted = [*self._wanted, *filter(None, [python])]
        # The date chooses among builds. One that is named has been chosen already.
        named = (s for s in (*self._limits, *self._preferred) if has_build(s.version))
        kept = {b.package: b for s in named if (b := channels.exactly(s, usable))}
        kept = {name: build for name, build in kept.items() if name not in self._exact}
        originals = {str(b.record.url): b for b in (*kept.values(), *self._exact.values())}

        def work() -> Any:
            return rattler.solve(
                [url for channel in usable for url in channels.urls(channel)],
                [self._for_rattler(spec) for spec in wanted],
                gateway=channels.gateway,
                locked_packages=[_freed(build, forced) for build in kept.values()],
                pinned_packages=[_freed(build, forced) for build in self._exact.values()],
                virtual_packages=self._machine,
                channel_priority=rattler.ChannelPriority.Flexible,
                exclude_newer=moment,
                timestamp_policy="allow-missing",
                constraints=[spec.match for spec in self._limits],
            )

        try:
            records = retrying(lambda: call(work, "solve conda's packages"))
        except SolverError as error:
            cause = re.sub(r"[\s\u2500-\u257f]+", " ", str(error).partition("because of: ")[2])
            reason = f"conda's packages do not resolve: {one_line(redact(cause), 300)}"
            raise Broken(reason, redact(str(error))) from error
        builds = [originals.get(str(record.url)) or channels.build_of(record) for record in records]
        cutoff = timestamp(moment) if moment else None
        notes = []
        if moment != first:
            when = cutoff[:10] if cutoff else "today"
            notes.append(
                f"conda's packages do not resolve as of their date, and are those of {when}"
            )
        is_fixed = bool(moment) and usable == self._names
        return Solution(_in_order(builds), cutoff, tuple(notes), is_fixed)

    def _for_rattler(self, spec: Spec) -> Any:
        """Hold a package to its channel, where that is named and another could supply it."""
        import rattler

        if spec.channel != ANY_CHANNEL and spec.package not in self._exact and self._names[1:]:
            urls = self._channels.urls(name_of_channel(spec.channel))
            if len(urls) == 1:
                return rattler.MatchSpec(f"{urls[0]}::{spec}")
        return spec.match


def _in_order(builds: Iterable[Build]) -> tuple[Build, ...]:
    return tuple(sorted(builds, key=lambda build: build.package))


def _suits(build: Build, pythons: Sequence[Build]) -> bool:
    limits = [spec for spec in build.depends if spec.package == "python"]
    return all(spec.allows(python.version) for spec in limits for python in pythons)


def _freed(build: Build, forced: Collection[str]) -> Any:
    """Return a copy of a build's record that no date, machine or forced package can rule out."""
    import rattler

    own = build.record
    record = rattler.RepoDataRecord(own, own.file_name, own.url, own.channel)
    record.depends = [s.package if s.package in forced else str(s) for s in build.depends]
    record.constrains = [str(spec) for spec in build.constrains if spec.package not in forced]
    record.timestamp = record.indexed_timestamp = _LONG_AGO
    return record
