"""Find a report's distinct failures, and give each a letter and the conditions where it shows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase

from bisector.identity import by_bug
from bisector.outcomes import Signature, Trial, signature_of
from bisector.reports.view.entries import Entry
from bisector.reports.view.explain import Explainer, FailurePattern, ObservedCell
from bisector.results.summary import rate_text
from bisector.text import count


@dataclass(frozen=True)
class Showing:
    """A showing is one failure in one case."""

    case: str
    cells: dict[Entry, list[Trial]]  # the trials that failed in this way
    explanation: FailurePattern

    @property
    def example(self) -> tuple[Entry, Trial]:
        entry, trials = next(iter(self.cells.items()))
        return entry, trials[0]

    @property
    def text(self) -> str:
        parts = [count(len(self.cells), "cell")]
        if self.explanation.text:
            parts.append(self.explanation.text)
        text = ", ".join(parts)
        if flaky := [entry for entry in self.cells if entry.summary.flaky]:
            failed = sum(len(self.cells[entry]) for entry in flaky)
            rate = rate_text(failed, sum(entry.summary.ran for entry in flaky))
            text += f"; flaky in {count(len(flaky), 'cell')}: {rate}"
        return text


@dataclass(frozen=True, eq=False)
class Failure:
    letter: str
    signature: Signature
    variants: list[str] = field(default_factory=list)  # other titles of the same bug
    showings: list[Showing] = field(default_factory=list)


def find_failures(entries: Sequence[Entry]) -> dict[Signature, Failure]:
    """Map each signature to its failure. Failures are lettered in the order of the cells."""
    cases: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.summary.ran:
            cases[entry.cell.case.name].append(entry)
    failed = {id(same[0]): (e, same) for e in entries for same in e.summary.failures}
    # Only within a case is a like failure in a caller evidence of one bug.
    titles = {
        id(trial): known.title
        for own in cases.values()
        for known, trials in by_bug(same[0] for e in own for same in e.summary.failures).items()
        for trial in trials
    }
    failures: dict[Signature, Failure] = {}
    by_title: dict[str, Failure] = {}
    cells: dict[Failure, dict[str, dict[Entry, list[Trial]]]] = {}
    for key, (entry, trials) in failed.items():
        signature = signature_of(trials[0])
        if not (failure := by_title.get(signature.title)):
            if failure := by_title.get(titles[key]):
                failure.variants.append(signature.title)
            else:
                failure = Failure(_letter(len(cells)), signature)
                cells[failure] = defaultdict(dict)
        failures[signature] = by_title[signature.title] = failure
        cells[failure][entry.cell.case.name].setdefault(entry, []).extend(trials)

    failing = {case for shown in cells.values() for case in shown}
    explainers = {case: _explainer(cases[case]) for case in failing}
    index = {entry: at for case in failing for at, entry in enumerate(cases[case])}
    for failure, shown in cells.items():
        for case, found in shown.items():
            times = {index[entry]: len(trials) for entry, trials in found.items()}
            failure.showings.append(Showing(case, found, explainers[case].explain(times)))
    return failures


def _explainer(entries: list[Entry]) -> Explainer:
    trials = [entry.summary.trial for entry in entries if entry.summary.trial]
    hardware = {"gpu": [t.gpu for t in trials], "driver": [t.driver for t in trials]}
    # One GPU beside the CPU says nothing that the platform does not.
    varied = {axis: values for axis, values in hardware.items() if len({*values} - {None}) > 1}
    points = []
    for index, entry in enumerate(entries):
        axes = entry.axes | {axis: values[index] or "none" for axis, values in varied.items()}
        if entry.cell.python == "auto" and entry.python:
            axes["python"] = ".".join(entry.python.split(".")[:2])
        points.append(ObservedCell(axes, entry.summary.passed, entry.summary.ran))
    packages = {name for entry in entries for name in entry.cell.packages}
    return Explainer(points, {*packages, "python", "driver"})


def _letter(index: int) -> str:
    rest, last = divmod(index, len(ascii_uppercase))
    return (_letter(rest - 1) if rest else "") + ascii_uppercase[last]
