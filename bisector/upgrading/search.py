"""The rounds of an upgrade: try the newest, hold back what breaks it, and go on until it passes."""

from collections.abc import Callable, Sequence
from itertools import count

from bisector import text
from bisector.errors import Broken
from bisector.identity import Identity
from bisector.outcomes import Signature
from bisector.packages.lock import Lock
from bisector.packages.requirement import name_of, satisfied
from bisector.upgrading.alone import hold_alone
from bisector.upgrading.apart import truer_hold
from bisector.upgrading.baseline import Baseline
from bisector.upgrading.bench import Attempt, Undecided
from bisector.upgrading.holds import Hold, pins_of, tightest
from bisector.upgrading.probing import Prober
from bisector.upgrading.proof import PAIRS, Proof
from bisector.upgrading.readings import State
from bisector.upgrading.regressions import Obstacle, Regression, Verdict
from bisector.upgrading.space import failed_release, versions_of
from bisector.upgrading.together import Together
from bisector.upgrading.triage import Triage

# A quick suite gets more closing trials, which may catch a failure that comes only now and then.
_MOST_CLOSING_TRIALS, _CLOSING_SECONDS = 10, 10.0

Newest = Callable[[Sequence[str]], Lock]  # within these pins; it may raise `Broken`


class Upgrader:
    """Runs the rounds. Its attributes say how far it has come, should it have to stop."""

    def __init__(self, prober: Prober, good: Attempt, newest: Newest, repeat: int = 1) -> None:
        self.good = good
        self.first: Lock | None = None  # the newest, with nothing held
        self.final: Attempt | None = None
        self.baseline: Baseline | None = None
        self.triage = Triage(prober.bench, good)
        self.holds: list[Hold] = []
        self.proofs: list[Proof] = []
        self.open: list[Regression] = []
        self.later: list[Hold] = []  # failures past a hold, which the failure before them hides
        self.closing_trials = 0
        self._prober, self._space, self._bench = prober, prober.space, prober.bench
        self._listener = prober.bench.log.listener
        self._newest = newest
        self._repeat = max(repeat, PAIRS)
        self._refuted: set[str] = set()  # by title, as are those that were lifted
        self._lifted: set[str] = set()
        self._told_apart: set[str] = set()
        self._low = good.lock

    def run(self) -> None:
        """Go on until `final` is proven. May raise `Undecided` or `OutOfTrials`."""
        self.baseline = Baseline(self._bench, self.good)
        assert self.good.environment
        # An environment that pip left in conflict is no place for the resolver to go back to.
        self._low = self._space.near(self.good.lock) or self.good.lock
        while not self.final:
            newest = self._installable()
            self.open = self.triage.regressions(newest)
            if self.open:
                self._explain(newest)
            elif not self._lift_one():
                self._close(newest)

    def _installable(self) -> Attempt:
        """Return the newest environment within the holds, after holding what does not install."""
        while True:
            attempt, obstacle = self._try_newest(self.holds)
            if attempt and not obstacle:
                return attempt
            pin, good = failed_release(obstacle), versions_of(self._low)
            if pin and pin.version and pin.version != good.get(pin.name):
                self._space.uninstallable[pin] = None
                hold: Hold | None = Hold(pin.name, good.get(pin.name), pin.version)
            elif attempt:
                hunted = Obstacle(Signature(obstacle, "broken"), Identity())
                hold = hold_alone(self._prober, self._low, attempt, hunted)
            else:
                hold = None
            if not hold or hold.title in {*self._refuted, *(each.title for each in self.holds)}:
                raise Undecided(f"The newest environment cannot be installed: {obstacle}.")
            hold.regressions, hold.obstacle = [], obstacle
            self.holds = [h for h in self.holds if not (h.obstacle and h.name == hold.name)]
            self._add([hold])

    def _try_newest(self, holds: Sequence[Hold]) -> tuple[Attempt | None, str]:
        """Return the newest environment within these holds, and why it cannot run, if so."""
        pins = pins_of(holds)
        try:
            lock = self._newest(pins)
        except Broken as error:
            return None, error.reason
        if not self.first:
            self.first = lock
            moved = self.good.lock.diff(lock)
            self._listener.note(
                f"{text.count(len(moved), 'package')} to move: {text.names(moved)}."
            )
        label = f"the newest with {text.names(pins, 4)}" if pins else "the newest"
        attempt = self._prober.attempt(lock, label)
        self._bench.ensure(attempt)
        return attempt, attempt.obstacle or ""

    def _explain(self, failing: Attempt) -> None:
        """Add at least one hold for the failures that are open."""
        pins, is_safe = pins_of(self.holds), False
        evidence = [each for each in self._bench.resolved if _is_within(each.lock, pins)]

        def tell(still_open: int, probe: Attempt) -> None:
            nonlocal is_safe
            self._tell(failing, still_open)
            if not is_safe and all(each.verdict(probe) is Verdict.GOOD for each in self.open):
                is_safe = True
                self._bench.ensure(probe)  # so that Ctrl-C has something to hand over

        self._tell(failing, len(self.open))
        found = Together(self._prober, self._low, failing, evidence, tell).holds(self.open)
        if not (found := [hold for hold in found if hold.title not in self._refuted]):
            if not (alone := hold_alone(self._prober, self._low, failing, self.open[0])):
                raise Undecided(
                    "No package's version explains the failure. If the ends differ in more, "
                    "`bisector bisect --good-env END --bad-env END` looks at all of it."
                )
            alone.is_unproven = alone.title in self._refuted
            found = [alone]
        self._add(found)
        if pins_of(self.holds) == pins:
            raise Undecided("No hold keeps the resolver away from the release that fails.")

    def _tell(self, failing: Attempt, still_open: int) -> None:
        known = {each.test for hold in self.holds for each in hold.regressions}
        solved = len(known.union(each.test for each in self.open)) - still_open
        waiting = failing.whole[0].failures.keys() - self.triage.sorted.keys()
        left = len(waiting.difference(each.test for each in self.open))
        self._listener.tally(f"failing tests: {still_open} open, {solved} solved, {left} left")

    def _add(self, found: Sequence[Hold]) -> None:
        for hold in found:
            if same := next((each for each in self.holds if each.title == hold.title), None):
                same.regressions += hold.regressions
                continue
            why = hold.obstacle or hold.regressions[0].signature.title
            self.holds.append(hold)
            self._listener.note(f"Holding {hold.pin}: {why}")
        tests = {hold: {each.test for each in hold.regressions} for hold in self.holds}
        for hold in self.holds:
            if any(o.name != hold.name and tests[o] & tests[hold] for o in self.holds):
                hold.may_be_needless = True

    def _lift_one(self) -> bool:
        """Free a package whose tests pass at its newest, now that the others are held."""
        for hold in tightest(self.holds):
            if hold.may_be_needless and hold.regressions and hold.title not in self._lifted:
                hold.may_be_needless = False
                others = [each for each in self.holds if each.name != hold.name]
                if attempt := self._try_newest(others)[0]:
                    self._prober.judge(attempt, hold.regressions)
                    if all(each.verdict(attempt) is Verdict.GOOD for each in hold.regressions):
                        self._lifted.add(hold.title)
                        self.holds = others
                        self._listener.note(f"{hold.pin} is not needed.")
                        return True
        return False

    def _close(self, newest: Attempt) -> None:
        """Take the closing trials and the proofs. Set `final`, unless they show a fault."""
        proofs = [Proof(self._prober, newest, hold) for hold in self.holds if not hold.is_unproven]
        if any(map(self._pass_on, proofs)):
            return
        self._listener.tally("no test fails; taking the closing trials")
        self._bench.build_ahead(p.bad for p in proofs if p.bad and not p.hold.obstacle)
        seconds = 0.0
        for trials in count(1):
            if not (closing := self._bench.fresh(newest)):
                raise Undecided(f"The final environment cannot run: {newest.obstacle}.")
            seconds += closing.trial.seconds
            if self.triage.regressions(newest):
                return
            for proof in (each for each in proofs if each.holds is None):
                proof.step(closing)
                if proof.holds is False and self._withdraw(proof.hold):
                    return
            is_quick = trials < _MOST_CLOSING_TRIALS and seconds < _CLOSING_SECONDS
            if trials >= self._repeat and not is_quick and None not in (p.holds for p in proofs):
                break
        self._check_coverage(newest)
        self.proofs = [proof for proof in proofs if proof.holds]
        self.final, self.closing_trials = newest, trials

    def _pass_on(self, proof: Proof) -> bool:
        """Move a hold to the package that its own brings with it, if that is the cause."""
        hold = proof.hold
        if not proof.bad or hold.obstacle or hold.sides or hold.title in self._told_apart:
            return False
        self._told_apart.add(hold.title)
        truer = truer_hold(self._prober, hold, proof.good, proof.bad)
        if not truer or truer.title in self._refuted:
            return False
        self.holds.remove(hold)
        self._listener.note(f"{hold.title} only brings the cause with it.")
        self._add([truer])
        return True

    def _withdraw(self, hold: Hold) -> bool:
        """Drop a hold that its proof refuted. Return True if that frees its package."""
        was_tightest = hold in tightest(self.holds)
        self.holds.remove(hold)
        self._refuted.add(hold.title)
        if was_tightest:
            self._listener.note(f"Fresh trials do not bear out {hold.pin}, so it is dropped.")
            self._bench.forget_earlier_runs()
        else:
            self.later.append(hold)
        return was_tightest

    def _check_coverage(self, newest: Attempt) -> None:
        """Make sure that the suite did not pass for want of running."""
        assert self.baseline
        if all(reading.trial.untested for reading in newest.whole):
            why = newest.whole[-1].trial.untested
            raise Undecided(f"With {newest.label}, the command tests nothing: {why}.")
        if hidden := self.baseline.lost(newest, State.HIDDEN):
            raise Undecided(
                f"With {newest.label}, a failure that the good end has too keeps "
                f"{text.count(len(hidden), 'test')} from running, such as {hidden[0]}. Mend or "
                "deselect what already fails."
            )


def _is_within(lock: Lock, pins: Sequence[str]) -> bool:
    installed = {name: str(version) for name, version in versions_of(lock).items()}
    return all(name_of(pin) not in installed or satisfied(pin, installed) for pin in pins)
