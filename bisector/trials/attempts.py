"""Compare what trials tried to do outside themselves.

An attempt is a verb and its object, as in "delete /data/checkpoint" or "connect to 10.0.0.5:80".
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from itertools import pairwise

from bisector.outcomes import Trial


class UsualAttempts:
    """Learns what the user's own case tries, so that a changed case can be held to that."""

    def __init__(self) -> None:
        self._runs: dict[Hashable, list[frozenset[str]]] = defaultdict(list)
        self._known: set[str] = set()
        self._prefixes: tuple[str, ...] = ()

    def learn(self, trial: Trial, side: Hashable = None) -> None:
        """Add a confined trial of the user's own case. Two of a side show which names vary."""
        self._runs[side].append(frozenset(trial.attempts))
        self._known.update(trial.attempts)
        self._prefixes = tuple({p for runs in self._runs.values() for p in _varying(runs)})

    def new_in(self, trial: Trial) -> list[str]:
        """Return what the trial tried that the user's own case did not."""
        return [
            attempt
            for attempt in trial.attempts
            if attempt not in self._known and not attempt.startswith(self._prefixes)
        ]


def _varying(runs: list[frozenset[str]]) -> Iterable[str]:
    """Yield how the attempts start whose object has a new name in each run, as a temporary file's.

    Each such attempt is paired with the most similar one of another run.
    """
    counts = Counter(attempt for run in runs for attempt in run)
    single = sorted((a, number) for number, run in enumerate(runs) for a in run if counts[a] == 1)
    shared: dict[str, str] = defaultdict(str)
    for (one, run), (other, other_run) in pairwise(single):
        if run != other_run:
            prefix = os.path.commonprefix([one, other])
            for attempt in (one, other):
                shared[attempt] = max(shared[attempt], prefix, key=len)
    for prefix in shared.values():
        # Two random names, or two times, may well start with the same characters.
        start = re.sub(r"[^\W_]*$", "", prefix)
        # Only a name in a folder or a port of a host can vary, and never the whole object.
        if re.search(r"[^ ][/:]", start):
            yield start
