"""This oracle compares standard output with the good end's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bisector.bisection.boundary import Boundary
from bisector.bisection.evidence import Observation, Reading, Record, Verdict
from bisector.bisection.loop import TrialRequest
from bisector.bisection.search.step import Status
from bisector.bisection.symptoms.measures import LEFT_OUT, RelativeOracle
from bisector.bisection.symptoms.texts import Difference, PrintedOutput, Reference
from bisector.errors import UsageError
from bisector.findings import Step
from bisector.model import Environment
from bisector.outcomes import Outcome
from bisector.supervisor.output import COMPARED_BYTES
from bisector.text import count, one_line, printable, size_text
from bisector.trials.executor import STDERR_MARK, Limits

_GOOD_RUNS = 3
_MOST_LINES = 8  # of a step


def printed_output(log: str, environment: Environment) -> PrintedOutput:
    versions = {**environment.packages, "python": environment.python}
    printed = log.partition(STDERR_MARK)[0]
    if len(printed) > COMPARED_BYTES / 4 and LEFT_OUT.search(printed):
        raise UsageError(
            f"the case prints over {size_text(COMPARED_BYTES)}, which is too much to compare. "
            "Print less, or a checksum of the results."
        )
    return PrintedOutput(printed, versions)


class OutputOracle(RelativeOracle):
    noun = "output"
    most_rounds = 3
    bad_title = "the output differs"

    def __init__(self, tolerance: float | None) -> None:
        super().__init__(tolerance)
        self._good: Record | None = None
        self._settled = False
        self._earlier: OutputOracle | None = None  # the first, if this one hunts a further change
        self._outputs: dict[Observation, PrintedOutput] = {}
        self._known: tuple[object, Reference] | None = None
        self._differences: dict[Observation, list[Difference]] = {}

    def limits(self, record: Record, full: bool) -> Limits:
        return Limits(self.timeout(record), stdout_apart=True)

    def request(self, records: Sequence[Record], full: bool = False, **more: Any) -> TrialRequest:
        """Run the good end instead if that is due. A later search may not have it on its path."""
        if self._good and self._good not in records and self._is_good_end_due():
            return super().request([self._good], progress=more.get("progress"))
        return super().request(records, full, **more)

    def _is_good_end_due(self) -> bool:
        """Say whether the good end must run again: a new difference may only be a clock's."""
        good = self._good
        if not good or good.obstacle:
            return False
        passes = self._passes(good)
        if len(good.seen) >= 3 * len(passes) + _GOOD_RUNS:
            return False
        if len(passes) < _GOOD_RUNS:
            return True
        before, since = set[tuple[str, ...]](), set[tuple[str, ...]]()
        for seen in self._outputs:
            known = before if seen.order < passes[-1].order else since
            known.update(self.changes(seen))
        return not since <= before

    def _passes(self, record: Record) -> list[Observation]:
        passes = [
            s for s in record.seen if s.trial.outcome is Outcome.PASS and not s.trial.untested
        ]
        for seen in passes:
            if seen not in self._outputs and (environment := record.environment):
                self._outputs[seen] = output = printed_output(seen.read_log(), environment)
                if self._known and self._known[1].learn_versions(output):
                    self._differences = {}
        return passes

    @property
    def reference(self) -> Reference | None:
        if not (passes := self._passes(self._good) if self._good else []):
            return None
        if not self._known or self._known[0] != passes:
            runs = [self._outputs[seen] for seen in passes]
            self._known, self._differences = (passes, Reference(runs, self.tolerance or 0)), {}
            for output in self._outputs.values():
                self._known[1].learn_versions(output)
        return self._known[1]

    def differences(self, seen: Observation) -> list[Difference]:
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
        if not self._good or not self.differences(seen):
            return Verdict.GOOD
        # With no run of the good end before it, a clock may be all that differs.
        is_first = seen.order < self._passes(self._good)[0].order
        return Verdict.UNDECIDED if is_first else Verdict.BAD

    def looks_bad(self, record: Record) -> bool:
        differing = [seen for seen in self._passes(record) if self.differences(seen)]
        if not (earlier := self._earlier) or not self._good:
            return bool(differing)
        # The first good end has had more runs, and so knows better what varies.
        known = [earlier.changes(seen) for seen in earlier._passes(self._good)]
        return any(
            earlier.changes(seen) not in known
            for seen in earlier._passes(record)
            if seen in differing
        )

    def changes(self, seen: Observation) -> set[tuple[str, ...]]:
        return {each.changed for each in self.differences(seen)}

    def study(self, records: Mapping[int, Record], last: int) -> int | None:
        """Run the good end first, and again whenever that is due."""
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
        differs = [self.differences(s) for r in records.values() for s in self._passes(r)]
        if self._is_good_end_due():
            return own
        # A line that varies in part may still show the change in the rest.
        compared = last in records and self._passes(records[last]) and not self._settled
        if (
            compared
            and not any(differs)
            and (reference := self.reference)
            and reference.is_all_noise
        ):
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
            before = "\n".join(_shown(line.before) for line in lines)
            after = "\n".join(_shown(line.after) for line in lines)
            step = Step(boundary.good.label, boundary.bad.label, before, after)
            boundary = replace(boundary, steps=(step,))
        if (reference := self.reference) and (ignored := reference.ignored):
            return boundary.noting(
                f"What varies between runs of the good end was ignored, in "
                f"{count(len(ignored), 'line')} such as: {one_line(ignored[0], 100)}"
            )
        return boundary

    def beyond(self, record: Record) -> "OutputOracle":
        later = OutputOracle(self.tolerance)
        later._good, later._settled, later._earlier = record, True, self._earlier or self
        return later


def _shown(line: str) -> str:
    """Shorten a line. Its spaces stay, since they may be what changed."""
    return printable(line if len(line) <= 200 else f"{line[:197]}...")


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
