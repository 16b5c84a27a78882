"""Histories in memory, so that the real searches and oracles can be tested with no process.

`lib` needs every other package. A world's `behave` is given the installed minor versions, as in
`{"lib": 3, "dep": 0}`, with the case's variables, and says how a trial ends.
"""

import os
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from packaging.version import Version

from bisector.bisection.answer import answer
from bisector.bisection.bisector import Bisector, Effort
from bisector.bisection.finding import finding
from bisector.bisection.log import RunStorage, TrialLog
from bisector.bisection.loop import TrialLoop
from bisector.bisection.question import Question
from bisector.bisection.symptoms.failure import FailureOracle
from bisector.errors import Broken
from bisector.findings import Symptom
from bisector.model import Case, Cell, Environment, Platform, Recipe, Source
from bisector.outcomes import Outcome, Result, Signature, Trial
from bisector.packages.index import Release
from bisector.packages.lock import Lock
from bisector.packages.pages import File
from bisector.progress import Listener
from bisector.results.store import RunInfo, RunWriter, now
from bisector.text import digest
from bisector.trials.executor import Prepared
from bisector.workarounds.catalogue import Catalogue
from bisector.workarounds.search import CureSearch, Wishes
from bisector.workarounds.start import Start, first_that_shows, judges_for

START = datetime(2020, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class End:
    signature: Signature | None = None
    seconds: float = 0.1
    log: str = ""
    memory: int = 10**7
    place: str = "work"  # where it is, if it reaches its limit


def crash(kind="KeyError", place="work", detail="", **more):
    return End(Signature(f"{kind} in {place}: {detail}".rstrip(": "), kind, place, detail, **more))


PASS, BUG, OTHER, HANG = End(), crash(), crash("OSError"), End(seconds=1e9)


def minors(lines):
    return {name: pin.version.minor for name, pin in Lock.of(lines).pins.items() if pin.version}


class World:
    """It is the subject, the index and the executor."""

    width, looks_ahead, is_control, packages = 1, False, False, ("lib",)

    def __init__(self, folder, behave, size=8, broken=lambda installed: False, **days):
        """`days` gives, for each other package, the day of each release. lib's are 10 apart."""
        self.folder, self.behave, self.broken = folder, behave, broken
        self.case, self.listings, self.deps = Case("case", ("python",)), self, None
        self.taken = []
        self.in_step = {}  # a package, and the one that it needs at its own version
        self._built = set()
        self._releases = {
            name: [self._release(name, minor, day) for minor, day in enumerate(own)]
            for name, own in {"lib": range(0, 10 * size, 10), **days}.items()
        }

    def bisect(self, oracle=None, effort=None, **asked):
        last = self._releases["lib"][-1].version
        question = Question(**(asked or {"good": "1.0", "bad": str(last)}))
        writer = RunWriter(RunInfo("bisect", now()), self.folder)
        oracle, effort = oracle or FailureOracle(), effort or Effort()
        bisector = Bisector(self, oracle, effort, self, writer, Listener())
        return finding(answer(question, bisector, lambda _: None), bisector)

    def cures(self, variables, version="1.3"):
        """Search for workarounds, with a catalogue of these variables."""
        storage = RunStorage(RunWriter(RunInfo("workaround", now()), self.folder))
        loop = TrialLoop(
            TrialLog(self, storage, Listener(), overlaps=False, pools_identical_builds=False)
        )
        cell = self.with_release("lib", self._releases["lib"][Version(version).minor], ())
        judge = loop.run(first_that_shows(judges_for(Start([cell], Symptom()), loop)))
        if not judge:
            return []
        catalogue = Catalogue(variables={name: {"values": ["1"]} for name in variables})
        search = CureSearch(judge, Wishes(catalogue), self, Listener(), lambda cure: None)
        loop.run(search.run())
        return [cure.title for cure in search.cures()]

    @staticmethod
    def _release(name, minor, day):
        uploaded = (START + timedelta(days=day)).isoformat()
        return Release(
            Version(f"1.{minor}"), (File(f"{name}-1.{minor}-py3-none-any.whl", "", uploaded),)
        )

    def releases(self, name, *_):
        return self._releases[name]

    searchable = releases

    def source(self, package):
        return Source(package)

    def range_of(self, package):
        return []

    def cell(self, without=None, among=()):
        recipe = Recipe(("3.11",), tools=("lib",), deps=self.deps or "release-date")
        return Cell(self.case, Platform(), recipe)

    def with_release(self, package, release, among):
        cell = self.cell()
        recipe = replace(cell.recipe, pins=(f"{package}=={release.version}",))
        return replace(cell, recipe=recipe, packages={package: str(release.version)})

    def announce(self, cells):
        pass

    def is_built(self, cell):
        return digest(cell.recipe) in self._built

    def resolve(self, cell):
        recipe = cell.recipe
        chosen = minors([*recipe.constraints, *recipe.requirements, *recipe.pins])
        cutoff = recipe.cutoff and datetime.fromisoformat(recipe.cutoff)
        if recipe.deps == "release-date" and recipe.pins:
            cutoff = max(
                self._releases[n][minor].cutoff for n, minor in minors(recipe.pins).items()
            )
        for leader, follower in self.in_step.items():
            if leader in chosen and chosen.setdefault(follower, chosen[leader]) != chosen[leader]:
                if follower not in minors(recipe.forced):
                    raise Broken(f"{leader} needs another {follower}")
            elif follower in chosen and follower not in minors(recipe.forced):
                chosen.setdefault(leader, chosen[follower])
        if recipe.preferred and not self.broken(minors(recipe.preferred) | chosen):
            chosen = minors(recipe.preferred) | chosen
        for name, releases in self._releases.items():
            dated = [r for r in releases if not cutoff or r.uploads[0] < cutoff] or releases[:1]
            chosen.setdefault(name, dated[-1].version.minor)
        if self.broken(chosen):
            raise Broken("it does not resolve")
        return Lock.of(f"{name}==1.{minor}" for name, minor in sorted(chosen.items()))

    def prepare(self, cell):
        lock = self.resolve(cell)
        self._built.add(digest(cell.recipe))
        text, packages = "\n".join(lock.requirements), {n: lock.label(n) for n in lock.pins}
        requires = {one: [f"{other}=={packages[one]}"] for one, other in self.in_step.items()}
        environment = Environment(
            digest(text), "3.11.0", "installed", packages, text, requires=requires
        )
        return Prepared(environment, digest(text, cell.env))

    def run(self, cell, cut=None):
        prepared, case = self.prepare(cell), cell.case
        installed = {name: int(text[2:]) for name, text in prepared.environment.packages.items()}
        end, limit = self.behave(installed | cell.env), cut.timeout if cut else case.timeout
        outcome = Outcome.CRASH if end.signature else Outcome.PASS
        if end.seconds > limit:
            hang = Signature(f"hang in {end.place}", "hang", end.place)
            outcome, end = Outcome.HANG, End(hang, limit)
        trial = Trial(
            os.urandom(8).hex(),
            outcome,
            now(),
            end.seconds,
            end.signature,
            cut_short=outcome is Outcome.HANG and limit < case.timeout,
            longest_silence=end.seconds,
            cpu_seconds=end.seconds,
            peak_memory=end.memory,
            sample=prepared.sample,
            environment=prepared.environment.key,
        )
        self.taken.append((installed["lib"], trial))
        return Result(trial, end.log, environment=prepared.environment)
