"""Arrange cells as tables of cases by versions."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from bisector.reports.view.entries import Entry
from bisector.reports.view.explain import in_order
from bisector.text import count


@dataclass(frozen=True)
class Column:
    value: str
    yanked: bool = False
    through: str | None = None  # the last value, where like neighbours are folded into one


@dataclass(frozen=True)
class Row:
    case: str
    detail: str  # the other axes that vary within the case
    control: bool
    entries: list[Entry | None]  # one for each column


@dataclass(frozen=True)
class Table:
    title: str  # the platform, and what is the same in every cell
    axis: str
    columns: list[Column]
    rows: list[Row]

    @property
    def entries(self) -> list[Entry]:
        return [entry for row in self.rows for entry in row.entries if entry]

    def shortened(self, mark: Callable[[Entry | None], str], most: int) -> tuple["Table", str]:
        """Return a table of at most `most` rows, and a phrase for what was left out.

        Rows in which every cell passes are dropped first.
        """
        if len(self.rows) <= most:
            return self, ""
        rows = [r for r in self.rows if any(mark(e) not in ("pass", "") for e in r.entries)]
        hidden = []
        if passing := len(self.rows) - len(rows):
            hidden.append(f"{count(passing, 'row')} where every cell passes")
        if len(rows) > most:
            hidden.append(count(len(rows) - most, "other row" if passing else "row"))
        return Table(self.title, self.axis, self.columns, rows[:most]), " and ".join(hidden)

    def folded(self, mark: Callable[[Entry | None], str]) -> "Table":
        """Return a table in which neighbouring columns with the same marks are merged into one."""

        def reading(at: int) -> object:
            return self.columns[at].yanked, [mark(row.entries[at]) for row in self.rows]

        spans = [list(span) for _, span in groupby(range(len(self.columns)), reading)]
        columns = [
            Column(first.value, first.yanked, last.value if last is not first else None)
            for first, last in ((self.columns[s[0]], self.columns[s[-1]]) for s in spans)
        ]
        rows = [
            Row(r.case, r.detail, r.control, [r.entries[s[0]] for s in spans]) for r in self.rows
        ]
        return Table(self.title, self.axis, columns, rows)


def lay_out(entries: Sequence[Entry]) -> list[Table]:
    """Build a table for each platform, and for each matrix where several are merged."""
    groups: dict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry.cell.platform.name, *entry.cell.packages].append(entry)
    return [_table(group) for group in groups.values()]


def _table(entries: list[Entry]) -> Table:
    packages = list(entries[0].cell.packages)
    values = _values(entries)
    axis = max([*packages, "python"], key=lambda name: len(values[name]))
    if len(values[axis]) == 1 and not packages:
        everywhere = [name for name in values if all(name in e.axes for e in entries)]
        axis = max(everywhere, key=lambda name: (len(values[name]), name == "platform"))
    yanked = {entry.axes[axis] for entry in entries if axis in entry.cell.yanked}
    columns = [Column(value, value in yanked) for value in values[axis]]

    def said(entry: Entry, name: str) -> str:
        text = f"{name}{'=' if name in entry.cell.env_axes else ' '}{entry.axes[name]}"
        return f"{text} (yanked)" if name in entry.cell.yanked else text

    held = [name for name in packages if name != axis and len(values[name]) == 1]
    title = [entries[0].cell.platform.name, *(said(entries[0], name) for name in held)]
    pythons = in_order(filter(None, (entry.python for entry in entries)))
    if len(values["python"]) == 1 and pythons:
        title.append(f"python {' and '.join(pythons)}")
    gpus = {t.gpu for entry in entries if (t := entry.summary.trial) and t.gpu}
    if len(gpus) == 1:
        title.extend(gpus)

    cases: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        cases[entry.cell.case.name].append(entry)
    rows = []
    shared = {axis, "platform", *(name for name in (*packages, "python") if len(values[name]) == 1)}
    for case, own in cases.items():
        ranks = {
            name: {value: rank for rank, value in enumerate(seen)}
            for name, seen in _values(own).items()
            if name not in shared
        }
        lines: dict[tuple[int, ...], dict[str, Entry]] = defaultdict(dict)
        for entry in own:
            place = tuple(ranks[n][entry.axes[n]] if n in entry.axes else -1 for n in ranks)
            lines[place][entry.axes[axis]] = entry
        for _, line in sorted(lines.items()):
            first = next(iter(line.values()))
            detail = ", ".join(said(first, name) for name in ranks if name in first.axes)
            rows.append(Row(case, detail, first.cell.control, [line.get(c.value) for c in columns]))
    return Table(", ".join(title), axis, columns, rows)


def _values(entries: list[Entry]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        for name, value in entry.axes.items():
            values[name].append(value)
    return {name: in_order(seen) for name, seen in values.items()}
