"""Learns, as a search goes, how long builds and trials take here."""

import math
from collections.abc import Sequence
from statistics import fmean, median

from bisector.outcomes import Trial

_RECENT = 8
# Shorter trials gain too little from running side by side to pay for the extra builds.
_LONG_TRIAL = 1.0
# A build takes disk as well as time, and waits for others in its tree or on the network.
_BUILD_WEIGHT = 2


class Costs:
    def __init__(self) -> None:
        self._builds: list[float] = []
        self._trials: list[float] = []
        self._busy: list[float] = []
        self._queued = False

    def built(self, seconds: float) -> None:
        self._builds.append(seconds)

    def ran(self, trials: Sequence[Trial], seconds: float) -> None:
        """Note that these trials were started together, and took so long."""
        if not trials:
            return
        self._trials.append(seconds)
        self._busy += [(t.cpu_seconds or 0) / max(t.seconds, 0.01) for t in trials if not t.failed]
        # They may have run one after another, as when they wait for one GPU.
        own = [trial.seconds for trial in trials]
        if min(own) > _LONG_TRIAL and seconds > max(own) + 0.8 * min(own) + 1:
            self._queued = True

    @property
    def build(self) -> float:
        """Return the seconds that a build takes.

        The first build fills the caches, so it is left out once there are later ones.
        """
        return median((self._builds[1:] or self._builds or [0])[-_RECENT:])

    @property
    def trial(self) -> float:
        return fmean(self._trials[-_RECENT:] or [0])

    @property
    def ratio(self) -> float:
        """Return how many trials take as long as one build."""
        return self.build / self.trial if self.trial and self._builds else 0.25

    def at_once(self, cores: int) -> int:
        """Return how many new candidates to try side by side, for the most information a second."""
        if self._queued or self.trial < _LONG_TRIAL:
            return 1
        room = max(1, round(cores / max([1.0, *self._busy[-_RECENT:]])))
        build = _BUILD_WEIGHT * self.build
        return max(
            range(1, min(room, 7) + 1),
            key=lambda n: math.log(n + 1) / (n * build + self.trial),
        )
