"""Tracks how long healthy trials take, which says when one is probably hung."""

from dataclasses import dataclass

from bisector.model import Case
from bisector.outcomes import Trial
from bisector.trials.executor import Limits


def _usual(healthy: float) -> float:
    # A first import can take three times as long as the next.
    return 3 * healthy + 1


def _clearly_longer(healthy: float) -> float:
    # Looser than `_usual`, so that a pass a little slower than the last retracts nothing.
    return 2 * healthy + 0.5


@dataclass(frozen=True)
class Pace:
    """Remembers the slowest pass so far."""

    seconds: float = 0.0
    silence: float = 0.0

    def including(self, passed: Trial) -> "Pace":
        return Pace(max(self.seconds, passed.seconds), max(self.silence, passed.longest_silence))

    def limits(self, case: Case, full: bool) -> Limits | None:
        """Shorten the case's limits to save time, or lengthen them where passes come near."""

        def fitted(limit: float, healthy: float) -> float:
            if full:
                return limit if _clearly_longer(healthy) <= limit else _usual(healthy)
            return min(limit, _usual(healthy)) if healthy < limit else _usual(healthy)

        timeout = fitted(case.timeout, self.seconds)
        idle = case.idle_timeout and fitted(case.idle_timeout, self.silence)
        if not full and not idle and _usual(self.silence) < timeout:
            idle = _usual(self.silence)
        return (
            None if (timeout, idle) == (case.timeout, case.idle_timeout) else Limits(timeout, idle)
        )

    def outlasted_by(self, trial: Trial) -> bool:
        return trial.seconds >= _clearly_longer(
            self.seconds
        ) or trial.longest_silence >= _clearly_longer(self.silence)

    def passed_by(self, trial: Trial) -> bool:
        return trial.seconds > self.seconds or trial.longest_silence > self.silence
