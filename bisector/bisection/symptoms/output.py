"""This oracle compares standard output with the good end's."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from bisector.bisection.boundary import Boundary
from bisector.bisection.evidence import Observation, Reading, Record, Verdict
from bisector.bisection.search.step import Status
from bisector.bisection.symptoms.measures import RelativeOracle
from bisector.bisection.symptoms.texts import PrintedOutput, Reference
from bisector.errors import UsageError
from bisector.findings import Step
from bisector.model import Environment
from bisector.outcomes import Outcome
from bisector.text import count, one_line
from bisector.trials.executor import STDERR_MARK, Limits

_GOOD_RUNS = 3
_MOST_LINES = 8  # of a step


def printed_output(log: str, environment: Environment) -> PrintedOutput:
    versions = {**environment.packages, "python": environment.python}
    return PrintedOutput(log.partition(STDERR_MARK)[0], versions)


class OutputOracle(RelativeOracle):
    noun = "output"
    most_rounds = 3
    bad_title = "the output differs"

    def __init__(self, tolerance: float | None) -> None:
        super().__init__(tolerance)
        self._good: Record | None = None
        self._settled = False
        self._outputs: dict[Observation, PrintedOutput] = {}
        self._known: tuple[object, Reference] | None = None
        self._differences: dict[Observation, list[tuple[str, str]]] = {}

    def limits(self, record: Record, full: bool) -> Limits:
        return Limits(self.timeout(record), stdout_apart=True)

    def _passes(self, record: Record) -> list[Observation]:
        passes = [
            s for s in record.seen if s.trial.outcome is Outcome.PASS and not s.trial.untested
        ]
        for seen in passes:
            if seen not in self._outputs and (environment := record.environment):
                self._outputs[seen] = printed_output(seen.read_log(), environment)
        return passes

    @property
    def reference(self) -> Reference | None:
        if not (passes := self._passes(self._good) if self._good else []):
            return None
        if not self._known or self._known[0] != passes:
            runs = [self._outputs[seen] for seen in passes]
            self._known, self._differences = (passes, Reference(runs, self.tolerance or 0)), {}
        return self._known[1]

    def differences(self, seen: Observation) -> list[tuple[str, str]]:
        reference = self.reference
        if reference and seen not in self._differences:
            self._differences[seen] = reference.differences(self._outputs[seen])
        return self._differences.get(seen, [])

    def read(self, record: Record) -> Reading:
        self._passes(record)
        return super().read(record)

    def judge(self, seen: Observation) -> Verdict:
        if seen not in self._outputs:
            return Verdict.SKIP
        return Verdict.BAD if self.differences(seen) else Verdict.GOOD

    def study(self, records: Mapping[int, Record], last: int) -> int | None:
        """Run the good end first, and again after each new difference, which may be a clock."""
        if not self._settled:
            unfit = {
                i for i, r in records.items() if (r.obstacle or r.seen) and not self._passes(r)
            }
            first = next((i for i in range(last) if i not in unfit), None)
            self._good = None if first is None else records.get(first)
            if not self._good:
                return first
        own = next((i for i, record in records.items() if record is self._good), None)
        if own is None or not self._good or self._good.obstacle:
            return None
        passes, firsts = self._passes(self._good), dict[tuple[str, ...], int]()
        for seen in sorted(
            (s for r in records.values() for s in self._passes(r)), key=lambda s: s.order
        ):
            if lines := tuple(line for line, _ in self.differences(seen)):
                firsts.setdefault(lines, seen.order)
        due = len(passes) < _GOOD_RUNS or any(
            at > self._good.seen[-1].order for at in firsts.values()
        )
        if due and len(self._good.seen) < 3 * len(passes) + _GOOD_RUNS:
            return own
        # A line that varies in part may still show the change in the rest.
        compared = last in records and self._passes(records[last]) and not self._settled
        if compared and not firsts and (reference := self.reference) and reference.is_all_noise:
            raise _nothing_to_compare(reference.ignored)
        return None

    def learn_reference(self, records: Mapping[int, Record], last: int) -> int | None:
        return self.study(records, last)

    def hunt(self, target: object) -> bool:
        self._settled = True
        return True

    def conclude(self, boundary: Boundary) -> Boundary:
        first = next(iter(boundary.readings.values()), None)
        if boundary.status is Status.NOT_REPRODUCED and first and not first.runs:
            # The output was compared with that of a later candidate than the good end.
            return boundary.undecided()
        if boundary.good and boundary.bad:
            self._settled = True
            seen = next(
                s for s, verdict in boundary.readings[boundary.bad].judged if verdict.is_bad
            )
            lines = self.differences(seen)[:_MOST_LINES]
            before, after = ("\n".join(one_line(pair[side]) for pair in lines) for side in (0, 1))
            step = Step(boundary.good.label, boundary.bad.label, before, after)
            boundary = replace(boundary, steps=(step,))
        return boundary.noting(*self._limits_of_comparison())

    def beyond(self, record: Record) -> "OutputOracle":
        later = OutputOracle(self.tolerance)
        later._good, later._settled = record, True
        return later

    def _limits_of_comparison(self) -> Iterator[str]:
        if (reference := self.reference) and (ignored := reference.ignored):
            yield (
                f"What varies between runs of the good end was ignored, in "
                f"{count(len(ignored), 'line')} such as: {one_line(ignored[0], 100)}"
            )
        if any("bytes of output left out]" in output.text for output in self._outputs.values()):
            yield "The output is over 1 MB, so only its start and its end were compared."


def _nothing_to_compare(ignored: list[str]) -> UsageError:
    if not ignored:
        return UsageError(
            "the case prints nothing to standard output at either end. Print its results there."
        )
    return UsageError(
        "every line of the output differs between two runs of the good end, as in "
        f"'{one_line(ignored[0], 80)}'. Fix the case's seed, give --tolerance, or hunt one noisy "
        "number with --metric."
    )
