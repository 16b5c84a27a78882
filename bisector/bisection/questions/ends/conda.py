"""Turns the conda packages that an end lists into exact builds, and says where it departs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from bisector.errors import CannotRun, InfrastructureError, UsageError
from bisector.model import Cell, Indexes, Recipe
from bisector.packages.conda.channels import Build, Channels, Unreachable
from bisector.packages.conda.specs import ANY_CHANNEL, PYTHON, Spec, has_build, spec_of
from bisector.packages.index import timestamp
from bisector.packages.lock import Lock, Lost, Pin
from bisector.text import names
from bisector.trials.executor import Executor


class CondaCopier:
    def __init__(self, channels: Channels, executor: Executor, cell: Cell) -> None:
        self.lost: list[Lost] = []  # the builds that no end gets
        self._channels, self._executor, self._cell = channels, executor, cell
        self._said: dict[str, dict[str, None]] = defaultdict(dict)

    @property
    def notes(self) -> Iterator[str]:
        return (f"{text}: {names(list(items), 12)}." for text, items in self._said.items())

    def copy(self, end: Lock, name: str) -> Lock:
        """Return the end with one build for each of its conda packages, and for all they need."""
        if not (specs := end.conda):
            return end
        channels = self._channels.in_use(end.indexes.channels)
        self._read_ahead(specs)
        wanted = [own for spec in specs if (own := self._available(spec, end, name, channels))]
        rest = end.without(spec.name for spec in specs)
        typed = tuple(end.indexes.channels)
        usable = [
            c for c in typed if self._channels.in_use([c])[0] not in self._channels.unreachable
        ]
        rest = replace(rest, indexes=replace(end.indexes, channels=tuple(usable)))
        for channel in self._channels.unreachable.keys() & set(channels):
            self._channels.pass_over(channel)
        if not wanted:
            return rest
        if end.python and PYTHON not in (spec.name for spec in wanted):
            python = Spec(ANY_CHANNEL, "python", f"={end.python}")
            wanted.append(python if self._matching(python, channels) else _loosened(python))
        return self._solved(rest, wanted, name)

    def _read_ahead(self, specs: Sequence[Spec]) -> None:
        for channel in {spec.channel for spec in specs} - {ANY_CHANNEL}:
            with suppress(Unreachable):
                own = [spec.package for spec in specs if spec.channel == channel]
                self._channels.fetch(channel, own)

    def _matching(self, spec: Spec, channels: Sequence[str]) -> list[Build]:
        """Return the builds that a spec allows, from the first channel that has any."""
        for channel in channels if spec.channel == ANY_CHANNEL else [spec.channel]:
            with suppress(Unreachable):
                builds = self._channels.builds(replace(spec, channel=channel), ())
                if allowed := [build for build in builds if spec.match.matches(build.record)]:
                    return allowed
        return []

    def _available(self, spec: Spec, end: Lock, name: str, channels: Sequence[str]) -> Spec | None:
        """Return the spec, or what must stand in for it. None means that it is left out."""
        if found := self._matching(spec, channels):
            if not has_build(spec.version):
                return spec
            if (checksum := end.conda_hashes.get(spec.name)) and not any(
                checksum in build.checksums for build in found
            ):
                raise UsageError(
                    f"{name}: the file of {spec} differs from the hash that it was locked with. "
                    "Find out why it was replaced, and if you trust it, lock it again."
                )
            return found[0].spec
        possible = channels if spec.channel == ANY_CHANNEL else [spec.channel]
        errors = [e for channel in possible if (e := self._channels.unreachable.get(channel))]
        if errors and not end.partial:
            raise InfrastructureError(
                f"{name} needs {spec}, but bisector {errors[0]} To search wheels in place of "
                "conda's packages, give the output of `pip list`."
            )
        self.lost.append(Lost(spec.name, spec.line, name))
        version = spec.version and spec.version.public
        other = Spec(ANY_CHANNEL, spec.package, f"=={version}")
        if version and not errors and self._matching(other, channels):
            text = "No channel has these builds now, so another of the same version stands in"
            self._said[text][str(spec)] = None
            return other
        if spec.name == PYTHON and version:
            self._said["No channel has this Python, so another patch stands in"][str(spec)] = None
            return _loosened(other)
        self._said["Left out, as no channel that can be reached has it"][str(spec)] = None
        return None

    def _solved(self, rest: Lock, wanted: Sequence[Spec], name: str) -> Lock:
        """Add the wanted packages, with what they leave open solved as of the newest of them."""
        channels = self._channels.in_use(rest.indexes.channels, wanted)
        moments = [moment for spec in wanted if (moment := self._listed_on(spec, channels))]
        cutoff = timestamp(max(moments) + timedelta(seconds=1)) if moments else None
        lines = tuple(spec.line for spec in wanted)
        exact = tuple(spec.line for spec in wanted if has_build(spec.version))
        # An environment may contradict what its channel says today, and is built as it is.
        recipe = Recipe(
            self._cell.recipe.python,
            requirements=lines,
            indexes=Indexes(channels=rest.indexes.channels),
            cutoff=cutoff,
            forced=exact,
        )
        try:
            solved = self._executor.resolve(replace(self._cell, recipe=recipe))
        except CannotRun as error:
            raise UsageError(
                f"{name} cannot be built here: {error.reason}. Give an export with builds from a "
                "Linux machine, or the output of `pip list`."
            ) from error
        chosen = [pin for pin in solved.pins.values() if pin.line not in exact]
        if chosen:
            when = f"as of its newest package, {cutoff[:10]}" if cutoff else "as of today"
            said = self._said[f"The builds that a listing does not name are a guess, solved {when}"]
            said |= {_shown(pin): None for pin in chosen}
        return replace(rest.plus(solved.pins.values()), python=solved.python)

    def _listed_on(self, spec: Spec, channels: Sequence[str]) -> datetime | None:
        """Return the earliest moment at which a listing could have had this row."""
        text = spec.limit.lstrip("= ").partition("=")[0]
        builds = [b for b in self._matching(spec, channels) if b.version.public == text]
        return min((build.uploaded for build in builds if build.uploaded), default=None)


def _loosened(python: Spec) -> Spec:
    minor = ".".join(python.limit.lstrip("=").split(".")[:2])
    return replace(python, limit=f"={minor}")


def _shown(pin: Pin) -> str:
    return str(spec_of(pin.line)).replace("==", " ")
