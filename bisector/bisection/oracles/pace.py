"""How long healthy trials take, which says when one is probably hung."""

from dataclasses import dataclass

from bisector.model import Case, Trial
from bisector.trials.executor import Cut


@dataclass(frozen=True)
class Pace:
    """The slowest pass so far."""

    seconds: float = 0.0
    silence: float = 0.0

    def including(self, passed: Trial) -> "Pace":
        return Pace(max(self.seconds, passed.seconds), max(self.silence, passed.longest_silence))

    def cut(self, case: Case) -> Cut | None:
        # A first import can take three times as long as the next.
        timeout = min(case.timeout, 3 * self.seconds + 1)
        idle = min(case.idle_timeout or case.timeout, 3 * self.silence + 1)
        if idle >= timeout:
            return Cut(timeout, case.idle_timeout) if timeout < case.timeout else None
        return Cut(timeout, idle)

    def outlasted_by(self, trial: Trial) -> bool:
        # Looser than `cut`, so that a pass a little slower than the last retracts nothing.
        return (
            trial.seconds >= 2 * self.seconds + 0.5
            or trial.longest_silence >= 2 * self.silence + 0.5
        )
