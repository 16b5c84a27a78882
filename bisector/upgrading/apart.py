"""Tells which of the packages that move in step is a failure's cause.

A wrapper may require exactly the library that it was built for, so that every environment which
resolves has both old or both new. Only here are versions installed past what metadata allows. Such
a mixture counts if it passes or fails in the same way, and any other failure is no evidence.
"""

from collections.abc import Sequence

from packaging.version import Version

from bisector.packages.lock import Lock
from bisector.packages.requirement import name_of
from bisector.upgrading.bench import Attempt
from bisector.upgrading.holds import Hold
from bisector.upgrading.probing import Prober
from bisector.upgrading.regressions import Regression, Verdict, judge
from bisector.upgrading.space import versions_of


def truer_hold(prober: Prober, hold: Hold, good: Attempt, bad: Attempt) -> Hold | None:
    """Return a hold of another package, if the held one only brings the cause with it."""
    lows, highs = versions_of(good.lock), versions_of(bad.lock)
    moved = [
        name for name in highs if name != hold.name and lows.get(name) not in (None, highs[name])
    ]
    if not moved or hold.name not in lows:
        return None
    sides = _Sides(prober, hold.regressions, good, bad)
    if not sides.clear(hold.name):
        return None
    *askers, last = _askers_first(moved, bad)
    return sides.narrow(next((name for name in askers if not sides.clear(name)), last))


def _askers_first(moved: Sequence[str], attempt: Attempt) -> list[str]:
    requires = attempt.environment.requires if attempt.environment else {}
    asked = [name_of(line) for name in moved for line in set(requires.get(name, ()))]
    return sorted(moved, key=asked.count)


class _Sides:
    """Keeps an environment that passes and one that fails, and brings the two together."""

    def __init__(
        self, prober: Prober, regressions: Sequence[Regression], good: Attempt, bad: Attempt
    ) -> None:
        self._prober, self._regressions = prober, regressions
        self._good, self._bad = good, bad

    def clear(self, name: str) -> bool:
        """Say whether the two sides could be made to agree in this package."""
        before, after = (versions_of(side.lock)[name] for side in (self._good, self._bad))
        if verdict := self._try(self._bad.lock, name, before):
            return verdict is Verdict.BAD
        return self._try(self._good.lock, name, after) is Verdict.GOOD

    def narrow(self, name: str) -> Hold:
        before, after = (versions_of(side.lock)[name] for side in (self._good, self._bad))
        between = self._prober.space.releases(name, before, after)[:-1]
        while between:
            middle = len(between) // 2
            verdict = self._try(self._bad.lock, name, between[middle])
            if verdict is Verdict.GOOD:
                between = between[middle + 1 :]
            elif verdict is Verdict.BAD:
                between = between[:middle]
            else:
                del between[middle]
        good, bad = (versions_of(side.lock)[name] for side in (self._good, self._bad))
        return Hold(name, good, bad, list(self._regressions), sides=(self._good, self._bad))

    def _try(self, lock: Lock, name: str, version: Version) -> Verdict | None:
        """Judge the lock with this version, which then becomes the side that it agrees with."""
        mixture = lock.plus([lock.pins[name].at(version)])
        attempt = self._prober.forced(mixture, f"{name} {version} by force")
        judge(self._prober.bench, attempt, self._regressions)
        verdicts = {each.verdict(attempt) for each in self._regressions}
        if verdicts == {Verdict.GOOD}:
            self._good = attempt
            return Verdict.GOOD
        if verdicts == {Verdict.BAD}:
            self._bad = attempt
            return Verdict.BAD
        return None
