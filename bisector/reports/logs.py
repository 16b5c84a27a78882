"""Cut log excerpts for a report that must stay small however many cells it has."""

from collections.abc import Sequence

from bisector.reports.inert import excerpt
from bisector.reports.view.entries import Entry

LONGEST = 64_000
SHORTEST = 600
ALL_EXCERPTS = 6_000_000
ALL_READING = 400_000_000


def log_excerpts(entries: Sequence[Entry]) -> dict[Entry, str]:
    """Return the cells' log excerpts within a fixed total size.

    Failed and broken cells come first. A cell for which no room is left is missing from the result.
    """
    wrong = [e for e in entries if e.summary.failures or e.summary.outcome == "broken"]
    rest = [e for e in entries if not e.summary.failures and e.summary.outcome != "broken"]
    excerpts: dict[Entry, str] = {}
    room, reading = ALL_EXCERPTS, ALL_READING
    for group in (wrong, rest):
        for done, entry in enumerate(group):
            if room <= 0 or reading <= 0:
                return excerpts
            log = entry.read_log(entry.summary.trial or next(iter(entry.trials), None))
            share = max(SHORTEST, min(LONGEST, room // (len(group) - done)))
            excerpts[entry] = excerpt(log, share)
            room, reading = room - len(excerpts[entry]), reading - len(log)
    return excerpts
