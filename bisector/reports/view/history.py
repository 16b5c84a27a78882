"""Summarise how each case fared in earlier runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from bisector.errors import UsageError
from bisector.results.runs import Run, StoredCell, list_runs, read_info, read_run
from bisector.results.summary import summarize

MOST_RUNS = 14
# Reading is most of what a report costs, so a huge matrix gets a shorter strip.
MOST_CELLS = 15_000


@dataclass(frozen=True)
class Tick:
    """A tick holds the outcomes of one case in one run."""

    started: str
    counts: dict[str, int]  # cells, by outcome

    @property
    def failed(self) -> int:
        return self.counts.get("crash", 0) + self.counts.get("hang", 0)

    @property
    def worst(self) -> str:
        return next(o for o in ("crash", "hang", "pass", "broken", "skipped") if o in self.counts)

    @property
    def text(self) -> str:
        return ", ".join(f"{number:,} {outcome}" for outcome, number in self.counts.items())


def ticks(runs: Iterable[tuple[str, Iterable[StoredCell]]]) -> dict[str, list[Tick]]:
    """Return each case's ticks, oldest first, given the start time and the cells of each run."""
    strips: dict[str, list[Tick]] = defaultdict(list)
    for started, cells in runs:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for stored in cells:
            if not stored.searched and (outcome := summarize(stored.trials).outcome):
                counts[stored.cell.case.name][outcome.value] += 1
        for case, seen in counts.items():
            strips[case].append(Tick(started, dict(seen)))
    return {case: sorted(strip, key=lambda tick: tick.started) for case, strip in strips.items()}


def earlier_runs(runs: Sequence[Run]) -> Iterator[Run]:
    """Yield the latest earlier runs of the same matrices or cases that are stored beside these."""
    began = min(run.info.started for run in runs)
    matrices = {run.info.matrix for run in runs} - {None}
    cases = {case for run in runs for case in run.info.cases}
    paths = {path for parent in {run.path.parent for run in runs} for path in list_runs(parent)}
    taken = cells = 0
    for path in sorted(paths, key=lambda path: path.name, reverse=True):
        try:
            info = read_info(path)
            related = info.matrix in matrices or cases.intersection(info.cases)
            if info.kind != "run" or info.started >= began or not related:
                continue
            run = read_run(path)
        except UsageError:
            continue  # a damaged neighbour must not cost this run its report
        yield run
        taken, cells = taken + 1, cells + len(run.cells)
        if taken == MOST_RUNS or cells + len(run.cells) > MOST_CELLS:
            return
