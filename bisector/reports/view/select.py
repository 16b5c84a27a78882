"""Choose one stored cell, in the same way for `show`, `export` and `shell`."""

from collections.abc import Sequence

from packaging.utils import canonicalize_name

from bisector.errors import UsageError, did_you_mean
from bisector.outcomes import Trial
from bisector.packages.versions import as_version
from bisector.reports.inert import inert
from bisector.reports.view.cures import original_run, stored_workarounds
from bisector.reports.view.entries import Entry
from bisector.reports.view.explain import in_order
from bisector.reports.view.view import build_view
from bisector.results.runs import Run
from bisector.text import count, one_line

MOST_LISTED = 15


def pick(
    run: Run,
    cell: str | None = None,
    case: str | None = None,
    settings: Sequence[str] | None = None,
    platform: str | None = None,
) -> tuple[Entry, Trial | None]:
    """Return the cell, and the trial that represents it or the failure that was named.

    `cell` is a number, a failure's letter or a case's name; `settings` are AXIS=VALUE.
    """
    is_bare = cell is None and not (case or settings or platform)
    if is_bare and (original := original_run(run)):
        return pick(original[0], None if original[0].info.kind == "bisect" else str(original[1]))
    entries = [Entry(((run, number),)) for number in range(len(run.cells))]
    if not entries:
        raise UsageError(f"{run.path} has no cells: it stopped early. Choose another with --run.")
    trials = {entry: entry.summary.trial for entry in entries}
    cases = list(dict.fromkeys(entry.cell.case.name for entry in entries))
    any_will_do = False
    if cell is not None and cell.isdecimal():
        if len(cell) > 12 or int(cell) >= len(entries):
            raise UsageError(
                f"{run.path} has no cell {cell}. Its cells are 0 to {len(entries) - 1}."
            )
        entries = [entries[int(cell)]]
    elif cell is not None:
        failures = {failure.letter: failure for failure in build_view([run]).failures}
        if cell in cases and cell not in failures:
            entries = [entry for entry in entries if entry.cell.case.name == cell]
        elif failure := failures.get(cell.upper()):
            trials = {e: found[0] for s in failure.showings for e, found in s.cells.items()}
            entries, any_will_do = list(trials), True
        else:
            raise UsageError(
                f"'{cell}' is no cell number, failure letter or case in {run.path}. "
                + did_you_mean(cell, [*failures, *cases])
            )

    if case is not None:
        entries = _having(entries, "case", case)
    if platform is not None:
        entries = _having(entries, "platform", platform)
    for setting in settings or ():
        axis, equals, value = setting.partition("=")
        if not axis or not equals:
            raise UsageError(f"--set {setting}: write it as AXIS=VALUE, such as python=3.11.")
        entries = _having(entries, axis, value)

    grid = [entry for entry in entries if not run.cells[entry.number].searched]
    if not grid:
        # A bisection's natural cell is the one whose failure it reports.
        cures = stored_workarounds(run)
        logs = {cures and cures.log, *(finding.log for finding in run.findings)} - {None}
        for entry in entries:
            for trial in entry.trials:
                if trial.log in logs:
                    return entry, trial
    entries = grid or entries
    ran = [entry for entry in entries if entry.summary.ran]
    if len(ran) == 1 or len(entries) == 1 or any_will_do:
        chosen = (ran or entries)[0]
        return chosen, trials[chosen]
    raise _ambiguous(run, entries)


def _having(entries: list[Entry], axis: str, wanted: str) -> list[Entry]:
    values = {entry: _values(entry) for entry in entries}
    names = list(dict.fromkeys(name for own in values.values() for name in own))
    spelled = [name for name in names if canonicalize_name(name) == canonicalize_name(axis)]
    if not spelled:
        raise UsageError(f"--set: these cells have no axis '{axis}'. {did_you_mean(axis, names)}")
    axis = axis if axis in spelled else spelled[0]
    if found := [entry for entry in entries if wanted in values[entry].get(axis, ())]:
        return found
    if found := [e for e in entries if any(_like(v, wanted) for v in values[e].get(axis, ()))]:
        return found
    known = in_order(own[axis][0] for own in values.values() if axis in own)
    raise UsageError(f"no such cell has {axis} '{wanted}'. {did_you_mean(wanted, known)}")


def _values(entry: Entry) -> dict[str, list[str]]:
    """Return the ways to spell the cell's value on each axis."""
    cell = entry.cell
    values = {name: ["null", "unset"] if v is None else [v] for name, v in cell.env.items()}
    values |= {name.partition("[")[0]: [version] for name, version in cell.packages.items()}
    values |= {name: [version] for name, version in cell.packages.items()}
    actual = [entry.python, entry.python.rpartition(".")[0]] if entry.python else []
    pythons = [*actual, cell.python]
    return values | {"python": pythons, "platform": [cell.platform.name], "case": [cell.case.name]}


def _like(value: str, wanted: str) -> bool:
    if (version := as_version(wanted)) and version == as_version(value):
        return True
    return len(wanted) >= 7 and len(value) == 40 and value.startswith(wanted)  # a commit


def _ambiguous(run: Run, entries: list[Entry]) -> UsageError:
    failing_first = sorted(entries, key=lambda e: (not e.summary.failures, not e.summary.ran))
    lines = [
        f"{e.number:>5}  {e.summary.outcome or 'not run':<8}"
        + one_line(f"{e.cell.case.name} ({e.label})")
        for e in failing_first[:MOST_LISTED]
    ]
    if len(entries) > MOST_LISTED:
        lines.append(f"       and {len(entries) - MOST_LISTED:,} more")
    return UsageError(
        f"{count(len(entries), 'cell')} of {run.path.name} match. Give a number or a failure's "
        "letter, or narrow them with --case, --platform and --set AXIS=VALUE:\n"
        + inert("\n".join(lines))
    )
