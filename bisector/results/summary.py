"""Summarises a cell's trials."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from bisector.identity import by_bug
from bisector.outcomes import Outcome, Trial


@dataclass(frozen=True)
class Summary:
    trial: Trial | None  # the one that stands for the cell; None if no trial ended
    counts: dict[str, int]  # by outcome
    failures: list[list[Trial]]  # the failed trials, a list for each bug, commonest first
    still_running: int = 0  # trials that were cut short, and so have no outcome

    @property
    def outcome(self) -> Outcome | None:
        return self.trial.outcome if self.trial else None

    @property
    def passed(self) -> int:
        return self.counts.get(Outcome.PASS, 0)

    @property
    def failed(self) -> int:
        return sum(map(len, self.failures))

    @property
    def ran(self) -> int:
        return self.passed + self.failed

    @property
    def flaky(self) -> bool:
        return bool(self.passed and self.failures)


def summarize(trials: Sequence[Trial]) -> Summary:
    """Summarise a cell by its commonest failure if any trial failed, or else by a pass if any."""
    ended = [trial for trial in trials if not trial.cut_short]
    counts = Counter(trial.outcome.value for trial in ended)
    failures = list(by_bug(ended).values())
    failures.sort(key=lambda same: (-len(same), -counts[same[0].outcome.value]))
    shown = failures[0] if failures else [t for t in ended if t.outcome.ran] or ended[-1:]
    return Summary(shown[0] if shown else None, dict(counts), failures, len(trials) - len(ended))


def rate_interval(failed: int, ran: int) -> tuple[float, float]:
    """Return Wilson's 95% interval, which stays valid for few trials and for rates near 0 or 1."""
    z = 1.96
    centre = failed + z * z / 2
    spread = z * math.sqrt(failed * (ran - failed) / ran + z * z / 4)
    return max(0.0, (centre - spread) / (ran + z * z)), min(1.0, (centre + spread) / (ran + z * z))


def rate_text(failed: int, ran: int) -> str:
    low, high = rate_interval(failed, ran)
    return (
        f"{failed:,} of {ran:,} trials "
        f"({percent(failed / ran)}; 95% interval {percent(low)} to {percent(high)})"
    )


def percent(share: float) -> str:
    """Format a share as a percentage. Only exactly 0 or 1 is shown as 0% or 100%."""
    if 0 < share < 0.01:
        return f"{share:.1%}" if share >= 0.001 else "under 0.1%"
    if 0.99 < share < 1:
        return f"{math.floor(share * 1000) / 10}%"
    return f"{share:.0%}"
