"""This one loop runs the trials, for every search and for `shrink`.

A search is a generator. It reads the log, yields a `TrialRequest` for what it wants next, and
returns its answer. It never runs a trial itself, so the limits, the progress and the best answer so
far are handled here for all of them.
"""

import math
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from bisector.bisection.boundary import Boundary
from bisector.bisection.evidence import Record
from bisector.bisection.log import TrialLog
from bisector.clock import budget_clock
from bisector.findings import Stage
from bisector.threads import run_all
from bisector.trials.executor import Limits

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    """Says where a search stands."""

    stage: Stage
    guess: str  # such as "it looks like 2.1.0 (90%)"
    seconds_left: float | None = None
    best_so_far: Callable[[], Boundary] | None = None  # its answer, should it have to stop now


@dataclass(frozen=True)
class TrialRequest:
    """Asks for one trial of each record, side by side.

    A record gets no trial if its build fails or stored trials are found for it. The search then
    sees that result, and may ask again.
    """

    records: Sequence[Record]
    limits: Callable[[Record], Limits | None]
    full: bool = False  # it may run to the case's whole limit, so it says nothing of usual times
    # It is fit for a proof: it has a cache of its own, and a commit is built in a clean tree.
    clean: bool = False
    build_next: Sequence[Record] = ()  # these are built while the trials run
    progress: Progress | None = None


Search = Generator[TrialRequest, None, T]


class OutOfTrials(Exception):
    """The limit on trials or on time is reached."""


class TrialLoop:
    def __init__(
        self, log: TrialLog, max_trials: int | None = None, deadline: float | None = None
    ) -> None:
        """Set the limits. `deadline` is compared with `budget_clock.now()`.

        Stored trials do not use up `max_trials`.
        """
        self.log = log
        self.max_trials = max_trials
        self.deadline = deadline
        self.progress: Progress | None = None  # of the search that is under way, or was stopped

    @property
    def seconds_left(self) -> float:
        """Return the time until the deadline, which is infinite if there is none."""
        return math.inf if self.deadline is None else self.deadline - budget_clock.now()

    @property
    def is_spent(self) -> bool:
        late = self.seconds_left < 0
        return late or (self.max_trials is not None and self.log.fresh_trials >= self.max_trials)

    def run(self, search: Search[T]) -> T:
        """Run the trials that the search asks for, until it answers. May raise `OutOfTrials`."""
        self.progress = None
        while True:
            try:
                request = next(search)
            except StopIteration as end:
                self.progress = None
                answer: T = end.value
                return answer
            self.progress = request.progress or self.progress
            if self.is_spent:
                raise OutOfTrials
            if request.progress:
                self.log.listener.remaining(request.progress.seconds_left)
                self.log.listener.search(request.progress.stage, request.progress.guess)
            self._serve(request)

    def _serve(self, request: TrialRequest) -> None:
        log, with_news = self.log, set[Record]()

        def build(record: Record) -> None:
            if (request.clean and log.rebuild(record)) or log.prepare(record):
                with_news.add(record)

        unbuilt = [r for r in dict.fromkeys(request.records) if request.clean or not r.environment]
        run_all([partial(build, record) for record in unbuilt], log.width)
        due = [r for r in request.records if r not in with_news and not r.obstacle]
        if self.max_trials is not None:
            due = due[: self.max_trials - log.fresh_trials]
        if not due:
            return
        for record in due if request.clean else ():
            log.caches.give_own(record)
        for record in request.build_next:
            log.prepare_ahead(record)
        start, before = time.monotonic(), len(log.observations)
        log.run(due, request.limits)
        if not request.full:
            trials = [seen.trial for seen in log.observations[before:]]
            log.costs.ran(trials, time.monotonic() - start)
