"""Drops the failures of a matrix that come only from running trials side by side.

One cell of each signature is run alone. A pass there may be luck, so the cell and its neighbours
then run in rounds: together, and one by one. If the crowd does not matter, a flaky failure is as
likely in either half of a round. One failure alone ends the check, and keeps them all.
"""

from collections.abc import Iterator, Sequence

from bisector.commands.cells import Grid
from bisector.identity import by_bug, same_title
from bisector.outcomes import Trial, signature_of
from bisector.results.compare import fisher

_BEYOND_CHANCE = 0.01
_MOST_ROUNDS = 15
_ROUNDS_TO_RECUR = 4
Failure = tuple[int, Trial]  # with its cell's number


class Crowding:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._checked: set[str] = set()  # the ids of failures

    def check(self) -> None:
        """Check each signature that has not been checked, or seen in a trial that ran alone."""
        grid = self._grid
        for failures in list(self._signatures()):
            ids = {trial.id for _, trial in failures}
            is_settled = ids & self._checked or not all(map(grid.beside.get, ids))
            self._checked |= ids
            # A cell that passed too is the least likely to have a bug of its own.
            number, trial = min(failures, key=lambda f: all(t.failed for t in grid.trials(f[0])))
            if not is_settled and self._needs_a_crowd(number, trial):
                grid.width = 1
                grid.retake(
                    failures,
                    f"{grid.cell(number).case.name} failed beside other trials, and never alone "
                    f"({signature_of(trial).title}): they may share a file, a port or a GPU. "
                    "Those failures were dropped, and their trials ran again one at a time.",
                )

    def _signatures(self) -> Iterator[list[Failure]]:
        """Yield each case's failures by their title, and by the case's lines that led there."""
        for numbers in self._grid.by_case():
            failed = {t.id: (n, t) for n in numbers for t in self._grid.trials(n) if t.failed}
            for same in by_bug(trial for _, trial in failed.values()).values():
                by_lines: dict[tuple[str, ...], list[Failure]] = {}
                for trial in same:
                    by_lines.setdefault(signature_of(trial).calls, []).append(failed[trial.id])
                yield from by_lines.values()

    def _needs_a_crowd(self, number: int, failed: Trial) -> bool:
        """Say whether the failure recurs beside other trials beyond chance, and never alone."""
        grid = self._grid
        neighbours = grid.beside[failed.id]
        name = grid.cell(number).case.name
        # Of the many that may have come and gone, the same case's are the likeliest to clash.
        nearest = sorted(neighbours, key=lambda other: grid.cell(other).case.name != name)
        crowd = [number, *nearest[: max(1, grid.widest - 1)]]
        of_the_case = [each for each in crowd if grid.cell(each).case.name == name]

        def shows(numbers: Sequence[int], how: str) -> bool:
            trials = zip(numbers, grid.check(numbers, how), strict=True)
            return any(each in of_the_case and _is_same(trial, failed) for each, trial in trials)

        recurrences = 0
        for rounds in range(1, _MOST_ROUNDS + 1):
            if any(shows([each], "alone") for each in of_the_case):
                return False
            # Which of them loses a race may depend on which starts first.
            recurrences += shows(crowd if rounds % 2 else crowd[::-1], "beside others")
            if fisher(recurrences, rounds, 0, rounds) < _BEYOND_CHANCE:
                return True
            if not recurrences and rounds >= _ROUNDS_TO_RECUR:
                break
        return False


def _is_same(trial: Trial, failed: Trial) -> bool:
    one, other = signature_of(trial), signature_of(failed)
    return trial.failed and same_title(one, other) and one.calls == other.calls
