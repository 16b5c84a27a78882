"""Tries remedies, the cheapest first, and keeps those that are proven.

Every step is a generator that asks the trial loop for trials. A step that is run again takes no
trial twice, since judges go by the trials that a remedy already has.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from bisector.bisection.evidence import Record
from bisector.bisection.loop import Search
from bisector.errors import InfrastructureError
from bisector.packages.index import Listings
from bisector.packages.lock import lock_of
from bisector.progress import Listener
from bisector.text import count, names
from bisector.trials.confinement import confined_hint
from bisector.trials.executor import UNCONFINED
from bisector.trials.variables import passed_on
from bisector.workarounds import releases
from bisector.workarounds.catalogue import Catalogue
from bisector.workarounds.confined import new_harm
from bisector.workarounds.judges.base import (
    Judge,
    Look,
    has_passed_wholly,
    usual_seconds,
    what_it_does,
)
from bisector.workarounds.luck import error_rate_of
from bisector.workarounds.record import Cure, Setting
from bisector.workarounds.remedies import Remedy, shown_value
from bisector.workarounds.variables import Guesses, guesses, in_groups
from bisector.workarounds.work import WorkCheck

# Where no release is known to work, each of the nearest this many is tried.
_MOST_SCANNED = 40
_MOST_OBJECTIONS = 5
_READ_OF_A_LOG = 50_000  # characters, from its end
Side = Sequence[Setting]


@dataclass(frozen=True)
class Wishes:
    """Holds what the user, or an earlier search, adds to the failure itself."""

    catalogue: Catalogue
    remedies: Sequence[Remedy] = ()
    blamed: Sequence[str] = ()  # packages


class CureSearch:
    def __init__(
        self,
        judge: Judge,
        wishes: Wishes,
        listings: Listings,
        listener: Listener,
        found: Callable[[Cure], object],
    ) -> None:
        """Set up a search for a judge that has seen its symptom. Each cure is given to `found`."""
        self._judge, self._bench, self._wishes = judge, judge.bench, wishes
        self._listings, self._listener, self._found = listings, listener, found
        self._cures: dict[Remedy, Cure] = {}
        self._proofs = 0
        self._being_proven: Remedy | None = None
        self._refused: set[Remedy] = set()
        self._objections: list[str] = []
        self._notes: list[str] = []
        self._work = WorkCheck(judge)
        self._guesses = Guesses()
        self._named: Sequence[Remedy] = ()
        self._sides: dict[str, list[Side]] = {}
        self._looks: dict[Setting, Look] = {}

    def run(self) -> Search[None]:
        if self._judge.kind != "broken":  # no switch of the case's reaches an install
            yield from self._prepare_switches()
        yield from self._everything()
        while not self._cures and self._judge.be_more_patient():
            self._looks.clear()
            yield from self._everything()
        if self._cures and self._judge.be_more_patient():
            yield from self._named_switches()
            yield from self._groups(self._guesses.likely)
            yield from self._next_to_cures()

    def _everything(self) -> Search[None]:
        bench, example = self._bench, self._judge.example
        yield from self._named_switches()
        yield from self._groups(self._guesses.likely)
        assert example and bench.uncured.environment
        packages = releases.suspects(
            example, bench.uncured.environment, bench.cell.recipe, self._wishes.blamed
        )
        yield from self._releases(packages.named)
        if not any(remedy.is_switch for remedy in self._cures):
            yield from self._groups(self._guesses.unlikely)
            yield from self._groups(self._guesses.likely, crosswise=True)
        yield from self._releases(packages.needed)
        yield from self._scan(packages.named)
        if all(remedy.is_switch for remedy in self._cures):
            yield from self._scan(packages.needed)
        if not self._cures:
            yield from self._releases(packages.others)

    # Any remedy

    def _look(self, remedy: Remedy) -> Search[Look]:
        if remedy in self._cures:
            return Look.WORKS
        look = yield from self._judge.look(self._bench.record(remedy))
        return Look.OTHER if look is Look.WORKS and remedy in self._refused else look

    def _is_cure(self, remedy: Remedy) -> Search[bool]:
        """Try a remedy and, if it seems to work, prove it."""
        if remedy in self._cures or (yield from self._look(remedy)) is not Look.WORKS:
            return remedy in self._cures
        record = self._bench.record(remedy)
        self._refused.add(remedy)
        if remedy.is_switch and (objection := (yield from self._objection(remedy, record))):
            self._objections.append(f"{remedy.title} is no workaround: with it, {objection}.")
            self._listener.note(self._objections[-1])
            return False
        self._proofs += 1
        self._being_proven = remedy
        tally = yield from self._judge.prove(record, error_rate_of(self._proofs))
        self._being_proven = None
        if not tally:
            return False
        self._refused.remove(remedy)
        cure = Cure(
            tuple(replace(setting, value=shown_value(setting)) for setting in remedy.settings),
            remedy.title,
            remedy.line,
            tally,
            usual_seconds(record.trials),
            record.number,
        )
        if not remedy.is_switch:
            assert self._bench.uncured.environment and record.environment
            cure = releases.with_install_line(
                cure, self._bench.uncured.environment, record.environment
            )
        else:
            cure = replace(cure, caution=" ".join(self._cautions(remedy, record)) or None)
        self._cures[remedy] = cure
        self._found(cure)
        return True

    # Variables and arguments

    def _prepare_switches(self) -> Search[None]:
        """Choose the switches, unless the failure does not show in the way that they must run."""
        bench, judge, wishes = self._bench, self._judge, self._wishes
        if not (yield from judge.shows(control := bench.confined_control())):
            self._notes.append(f"No variable or argument was tried, since {_why_not(control)}")
            self._listener.note(self._notes[-1])
            return
        yield from self._work.learn()
        assert bench.uncured.environment
        given = passed_on(bench.cell) | bench.cell.env
        own = {name: value for name, value in given.items() if value is not None}
        installed, switches = bench.uncured.environment.packages, self._work.uncured.switches
        assert judge.example
        shown = (seen for seen in bench.uncured.seen if seen.trial.id == judge.example.id)
        log = "".join(seen.read_log()[-_READ_OF_A_LOG:] for seen in shown)
        self._guesses = guesses(
            wishes.catalogue, judge.kind, installed, switches.values(), own, log
        )
        self._named = wishes.remedies

    def _objection(self, remedy: Remedy, record: Record) -> Search[str | None]:
        harm = new_harm(self._bench.control(record).trials, record.trials)
        if harm and remedy not in self._named:
            return f"the case tries to {names(harm, 3)}. If that is as it should be, --try it"
        return (yield from self._work.objection(record))

    def _cautions(self, remedy: Remedy, record: Record) -> Iterator[str]:
        for setting in remedy.settings:
            if setting.kind == "variable":
                yield from filter(None, [self._wishes.catalogue.caution(setting)])
        if harm := new_harm(self._bench.control(record).trials, record.trials):
            yield f"With it the case also tries to {names(harm, 3)}."

    def _named_switches(self) -> Search[None]:
        """Try each of the user's guesses alone, and then the variables among them together."""
        useless: list[Setting] = []
        for remedy in self._named:
            is_cure = yield from self._is_cure(remedy)
            if not is_cure and not remedy.words and remedy not in self._refused:
                useless += remedy.settings
        for group in in_groups(useless):
            yield from self._among(group)

    def _groups(self, settings: Sequence[Setting], crosswise: bool = False) -> Search[None]:
        for group in in_groups(settings, crosswise):
            cured = {s.name for remedy in self._cures for s in remedy.settings if not remedy.words}
            if untried := [setting for setting in group if setting.name not in cured]:
                yield from self._among(untried)

    def _among(self, group: Sequence[Setting]) -> Search[bool]:
        """Find the cures within a group. Return True if some part of it explains its passes."""
        remedy = Remedy.of(group)
        if len(group) == 1:
            return (yield from self._is_cure(remedy)) or remedy in self._refused
        look = yield from self._look(remedy)
        if look is Look.SAME:
            return False
        middle = len(group) // 2
        halves = (yield from self._among(group[:middle])), (yield from self._among(group[middle:]))
        if any(halves) or look is not Look.WORKS:
            return any(halves)
        needed = list(group)
        for setting in group:
            fewer = [each for each in needed if each != setting]
            if fewer and (yield from self._look(Remedy.of(fewer))) is Look.WORKS:
                needed = fewer
        yield from self._is_cure(Remedy.of(needed))
        return True

    # Releases

    def _sides_of(self, packages: Iterable[str]) -> Iterator[Side]:
        for package in packages:
            if package not in self._sides:
                self._sides[package] = self._listed(package)
            yield from self._sides[package]

    def _listed(self, package: str) -> list[Side]:
        environment, indexes = self._bench.uncured.environment, self._bench.cell.recipe.indexes
        assert environment
        indexes = replace(indexes, assigned=(*indexes.assigned, *environment.own_indexes))
        try:
            listed = self._listings.releases(lock_of(environment).pins[package].package, indexes)
        except InfrastructureError as error:
            self._notes.append(f"No other release of {package} was tried: {error}")
            return []
        return list(releases.sides_of(package, listed, environment))

    def _looks_on(self, side: Side) -> dict[int, Look]:
        return {at: self._looks[each] for at, each in enumerate(side) if each in self._looks}

    def _releases(self, packages: Sequence[str]) -> Search[None]:
        """Find a release that works on each side of each package, and then the nearest one."""
        for side in self._sides_of(packages):
            yield from self._locate(side)
        for side in self._sides_of(packages):
            if (found := releases.nearest_working(self._looks_on(side))) is not None:
                yield from self._first_cure(side[:found])

    def _locate(self, side: Side) -> Search[None]:
        while True:
            looks = self._looks_on(side)
            probe = releases.next_probe(looks, len(side), side[0].kind == "downgrade")
            if probe is not None:
                self._looks[side[probe]] = yield from self._look(Remedy.of([side[probe]]))
                continue
            found = releases.nearest_working(looks)
            if found is None or (yield from self._first_cure([side[found]])):
                return

    def _scan(self, packages: Sequence[str]) -> Search[None]:
        """Try each near release on the sides with no cure, since a fix may have lasted only one."""
        for side in self._sides_of(packages):
            if releases.nearest_working(self._looks_on(side)) is None:
                yield from self._first_cure(side[:_MOST_SCANNED])

    def _next_to_cures(self) -> Search[None]:
        """Try again the release before each that cures, in case it was only slow."""
        for side in self._sides_of(list(self._sides)):
            found = releases.nearest_working(self._looks_on(side))
            while found and (yield from self._first_cure([side[found - 1]])):
                found -= 1

    def _first_cure(self, settings: Side) -> Search[bool]:
        for setting in settings:
            is_cure = yield from self._is_cure(remedy := Remedy.of([setting]))
            self._looks[setting] = yield from self._look(remedy)
            if is_cure:
                return True
        return False

    # The answer, at any moment

    def cures(self) -> list[Cure]:
        """Return the cures in the order of finding them, with only the nearest of each side."""
        kept = {remedy: cure for remedy, cure in self._cures.items() if remedy.is_switch}
        tried = set(self._bench.tried())
        for side in (side for sides in self._sides.values() for side in sides):
            remedies = [Remedy.of([setting]) for setting in side]
            for at, remedy in enumerate(remedies):
                if cure := self._cures.get(remedy):
                    kept[remedy] = replace(cure, nearer_untried=len(set(remedies[:at]) - tried))
                    break
        cures = [kept[remedy] for remedy in self._cures if remedy in kept]
        cures = [cure for cure in cures if not any(releases.takes(cure, other) for other in cures)]
        times = [cure.seconds for cure in cures]
        for record in filter(None, [self._judge.good, self._bench.uncured]):
            if passes := list(filter(has_passed_wholly, record.trials)):
                times.append(usual_seconds(passes))
        fastest = max(min(times, default=0.0), 1e-6)
        return [replace(cure, time_ratio=round(cure.seconds / fastest, 2)) for cure in cures]

    def tried(self) -> Iterator[str]:
        remedies = self._bench.tried()
        settings = {setting for remedy in remedies for setting in remedy.settings}
        if variables := {setting.name for setting in settings if setting.kind == "variable"}:
            yield count(len(variables), "variable")
        if arguments := [remedy for remedy in remedies if remedy.words]:
            yield f"{count(len(arguments), 'set')} of arguments"
        for package in self._sides:
            if own := [s for s in settings if s.is_release and s.name == package]:
                yield f"{count(len(own), 'release')} of {package}"

    def notes(self) -> Iterator[str]:
        yield from self._objections[:_MOST_OBJECTIONS]
        yield from self._notes
        if self._being_proven:
            yield f"{self._being_proven.title} had passed so far, but its proof was not finished."
        has_switch = any(remedy.is_switch for remedy in self._cures)
        if has_switch and self._work.is_blind:
            yield (
                "No failing line of the case's own could be watched. Check that it still does its "
                "work with a variable or an argument."
            )
        named = {setting.name for remedy in self._named for setting in remedy.settings}
        withheld = [
            f"{names(own, 6)} ({reason})"
            for reason, listed in self._guesses.withheld.items()
            if (own := [name for name in listed if name not in named])
        ]
        if withheld and not has_switch:
            yield f"These are tried only if --try names them: {'; '.join(withheld)}."
        yield from self._judge.notes()


def _why_not(control: Record) -> str:
    """Say why the symptom does not show in confined trials, and what would help."""
    if control.obstacle == UNCONFINED:
        return (
            f"{UNCONFINED}, and a guess can make a case do what it never did. Give --yes to try "
            "them anyway, or use --backend docker."
        )
    tried = [each for trial in control.trials[-1:] for each in trial.attempts]
    hint = confined_hint(tried) if tried else "Give it what it needs with --allow."
    return f"in a confined trial the case {what_it_does(control)}. {hint}"
