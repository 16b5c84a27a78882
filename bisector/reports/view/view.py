"""Build the view of a run, or of several merged runs, that every format renders."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from bisector.outcomes import Outcome, Signature, Trial, signature_of
from bisector.reports.view.answers import Answer
from bisector.reports.view.changes import Shift, find_shifts
from bisector.reports.view.cures import CureReport, cure_reports
from bisector.reports.view.entries import Entry, merge
from bisector.reports.view.failures import Failure, find_failures
from bisector.reports.view.history import Tick, ticks
from bisector.reports.view.layout import Table, lay_out
from bisector.reports.view.upgrade import UpgradeAnswer
from bisector.results.runs import Run, read_record
from bisector.text import count
from bisector.upgrades import RECORD, Upgrade

NOT_RUN = "not run"
CONTROL = "A control lacks the hardware that its bug needs, so its pass does not mean fixed."


@dataclass(frozen=True)
class Remark:
    """A remark is a reason or a warning that several cells have in common."""

    kind: str  # "broken", "skipped" or "warning"
    text: str
    entries: list[Entry]

    @property
    def where(self) -> str:
        first = self.entries[0]
        if len(self.entries) == 1:
            return f"{first.cell.case.name} ({first.label})"
        parts = [count(len(self.entries), "cell")]
        if len({entry.cell.case.name for entry in self.entries}) == 1:
            parts.append(first.cell.case.name)
        for axis in (*first.cell.packages, "python", "platform"):
            values = list(dict.fromkeys(entry.axes.get(axis) for entry in self.entries))
            if len(values) <= 3 and not {None, "auto"}.intersection(values):
                parts.append(f"{axis} {' and '.join(map(str, values))}")
        return ", ".join(parts)


@dataclass(frozen=True)
class View:
    runs: list[Run]
    entries: list[Entry]
    baseline: Run | None
    earlier: list[Run]

    @cached_property
    def tables(self) -> list[Table]:
        return lay_out(self.entries)

    @cached_property
    def _failure_of(self) -> dict[Signature, Failure]:
        return find_failures([entry for table in self.tables for entry in table.entries])

    @cached_property
    def failures(self) -> list[Failure]:
        return list(dict.fromkeys(self._failure_of.values()))

    @cached_property
    def changes(self) -> list[Shift]:
        return find_shifts(self.entries, self.baseline) if self.baseline else []

    @property
    def news(self) -> list[Shift]:
        return [change for change in self.changes if change.is_news]

    @cached_property
    def answers(self) -> list[Answer]:
        return [Answer(finding, run) for run in self.runs for finding in run.findings]

    @cached_property
    def workarounds(self) -> list[CureReport]:
        return cure_reports(self.runs)

    @cached_property
    def upgrade(self) -> UpgradeAnswer | None:
        """Return the answer of `bisector upgrade`, if that made the run."""
        if len(self.runs) > 1 or (run := self.runs[0]).info.kind != "upgrade":
            return None
        return UpgradeAnswer(read_record(run.path, RECORD, Upgrade) or Upgrade("inconclusive"), run)

    @cached_property
    def history(self) -> dict[str, list[Tick]]:
        """Return each case's ticks: those of its earlier runs, then that of this one."""
        earlier = [(run.info.started, run.cells) for run in self.earlier]
        strips = ticks([*earlier, (self.started, [entry.stored for entry in self.entries])])
        cases = dict.fromkeys(e.cell.case.name for e in self.entries if e.summary.trial)
        return {case: strips[case] for case in cases}

    @cached_property
    def counts(self) -> dict[str, int]:
        """Count the cells by outcome."""
        seen = Counter(str(entry.summary.outcome or NOT_RUN) for entry in self.entries)
        return {name: seen[name] for name in (*map(str, Outcome), NOT_RUN) if seen[name]}

    @cached_property
    def remarks(self) -> list[Remark]:
        found: dict[tuple[str, str], dict[Entry, None]] = defaultdict(dict)
        for entry in self.entries:
            for trial in entry.trials:
                if not trial.outcome.ran:
                    found[trial.outcome.value, trial.reason or "no reason was kept"][entry] = None
                for warning in trial.warnings:
                    found["warning", warning][entry] = None
            if entry.without_image:
                found["warning", entry.without_image][entry] = None
            if environment := entry.environment:
                for note in environment.notes:
                    found["warning", note][entry] = None
        remarks = [Remark(kind, text, list(entries)) for (kind, text), entries in found.items()]
        # Reports cut long lists short, and these bear on every cell of a platform.
        first = {entry.without_image for entry in self.entries}
        return sorted(remarks, key=lambda remark: (remark.kind, remark.text not in first))

    @cached_property
    def gaps(self) -> list[str]:
        """List the reasons why the report is incomplete, if it is."""
        gaps = [*_unfinished(self.runs), *_missing_shards(self.runs)]
        if waiting := self.counts.get(NOT_RUN):
            gaps.append(f"{waiting:,} of {count(len(self.entries), 'cell')} did not run.")
        return gaps

    @property
    def started(self) -> str:
        return min(run.info.started for run in self.runs)

    @property
    def title(self) -> str:
        names = [run.info.matrix or "" for run in self.runs if run.info.kind == "run"]
        cases = [answer.finding.case for answer in self.answers]
        cases += [report.record.case for report in self.workarounds]
        cases = [f"upgrade of {self.upgrade.record.case}"] if self.upgrade else cases
        return ", ".join(dict.fromkeys(filter(None, names or cases))) or self.runs[0].path.name

    @property
    def tally(self) -> str:
        outcomes = ", ".join(f"{number:,} {name}" for name, number in self.counts.items())
        return f"{count(len(self.entries), 'cell')}: {outcomes or 'none ran'}"

    @property
    def verdict(self) -> str | None:
        """Say in one line how the run compares with its baseline."""
        if not self.baseline:
            return None
        lead = "News" if self.news else "Nothing new"
        kinds = Counter(change.kind for change in self.changes)
        listed = ", ".join(f"{kind} in {count(n, 'cell')}" for kind, n in kinds.items())
        text = f"{lead} since {moment(self.baseline.info.started)}{': ' if listed else ''}{listed}."
        if self.changes and self.baseline.info.shard:
            text += " The baseline lacks a shard, so some of this may be old."
        return text

    @property
    def has_controls(self) -> bool:
        return any(entry.cell.control and entry.summary.ran for entry in self.entries)

    def idle(self, table: Table) -> str | None:
        """Return the words that replace a table in which nothing was tried."""
        entries = table.entries
        marks = {self.mark(entry) for entry in entries}
        if len(entries) > 1 and marks in ({"skipped"}, {NOT_RUN}):
            return f"all {count(len(entries), 'cell')} {marks.pop()}"
        return None

    def letter(self, trial: Trial | None) -> str | None:
        failed = trial and trial.outcome.failed and self._failure_of.get(signature_of(trial))
        return failed.letter if failed else None

    def mark(self, entry: Entry | None) -> str:
        """Return what a grid shows for a cell, such as `pass`, `crash:A` or `hang:B+C 3/10`."""
        if entry is None:
            return ""
        summary = entry.summary
        if summary.outcome is None:
            return "still running" if summary.still_running else NOT_RUN
        if not summary.failures:
            return summary.outcome.value
        letters = list(dict.fromkeys(self.letter(same[0]) or "?" for same in summary.failures))
        text = f"{summary.outcome}:{'+'.join(letters[:2])}"
        if len(letters) > 2:
            text += "+"
        return f"{text} {summary.failed}/{summary.ran}" if summary.flaky else text


def build_view(
    runs: Sequence[Run], baseline: Run | None = None, history: Iterable[Run] = ()
) -> View:
    # A run named twice, or copied, must not count its trials twice.
    distinct = list({(run.path.resolve().name, run.info.started): run for run in runs}.values())
    return View(distinct, merge(distinct), baseline, list(history))


def moment(timestamp: str) -> str:
    return f"{timestamp[:16].replace('T', ' ')} UTC"


def _unfinished(runs: list[Run]) -> Iterator[str]:
    for run in runs:
        name = "The run" if len(runs) == 1 else f"Run {run.path.name}"
        if run.info.state == "interrupted":
            yield f"{name} was interrupted."
        elif run.info.state == "running":
            yield f"{name} was killed, or is still going."
        elif run.info.state != "finished":
            yield f"{name} stopped: {run.info.error or 'no cause was kept.'}"


def _missing_shards(runs: list[Run]) -> Iterator[str]:
    plans: dict[tuple[str | None, int], set[int]] = defaultdict(set)
    for run in runs:
        if run.info.shard:
            plans[run.info.plan, run.info.shard[1]].add(run.info.shard[0])
    missed = False
    for (_, total), have in plans.items():
        if absent := total - len(have):
            missed = True
            numbers = [str(n) for n in range(1, min(total, len(have) + 20) + 1) if n not in have]
            listed = ", ".join(numbers) + (", ..." if absent > len(numbers) else "")
            yield (
                f"Shard {listed} of {total} is missing."
                if absent == 1
                else f"Shards {listed} of {total} are missing."
            )
    if missed and len(plans) > 1:
        yield "These shards were not all cut from the same cells."
