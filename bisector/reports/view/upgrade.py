"""Put the answer of an upgrade into one table and a few sentences."""

import re
from dataclasses import dataclass
from pathlib import Path

from bisector.packages.requirement import name_of
from bisector.results.runs import Run
from bisector.text import count, names
from bisector.upgrades import Breakage, Upgrade


@dataclass(frozen=True)
class HoldRow:
    package: str
    held_at: str
    first_bad: str
    tests: tuple[str, ...]  # or a few words, if no test is at fault
    changelog: str | None


@dataclass(frozen=True)
class UpgradeAnswer:
    record: Upgrade
    run: Run

    columns = "package", "held at", "first bad", "tests", "changelog"

    @property
    def lock(self) -> Path | None:
        return self.run.path.absolute() / self.record.lock if self.record.lock else None

    @property
    def headline(self) -> str:
        record, moved = self.record, count(len(self.moves), "package")
        if record.status == "inconclusive":
            how = "interrupted" if self.run.info.state == "interrupted" else "inconclusive"
            return f"Upgrade {how}" + (f": so far {moved} can move" if self.moves else "")
        if record.status == "clean":
            return f"Upgrade {moved}: nothing breaks" if self.moves else "Nothing to upgrade"
        return f"Upgrade {moved}, and hold back {len(record.pins)}"

    @property
    def rows(self) -> list[HoldRow]:
        return [
            HoldRow(
                (name := name_of(failure.pin)),
                self.record.versions.get(name, "not installed"),
                failure.causes[0].bad or "",
                failure.tests or ("(the install)" if failure.is_install else "(the command)",),
                # A run may come from someone else.
                failure.changelog
                if re.fullmatch(r"https?://\S+", failure.changelog or "")
                else None,
            )
            for failure in self.record.failures
        ]

    @property
    def moves(self) -> list[tuple[str, str, str]]:
        """List each package that changes, with its old version and its new."""
        before, after = self.record.before, self.record.versions
        changed = (
            name for name in sorted({*before, *after}) if before.get(name) != after.get(name)
        )
        moves = [(name, before.get(name, "new"), after.get(name, "removed")) for name in changed]
        return moves if after else []

    def facts(self, failure: Breakage) -> list[tuple[str, str]]:
        facts = [("failure", failure.signature), ("proof", failure.proof)]
        others = [
            f"{c.name} {c.good or 'absent'} -> {c.bad or 'absent'}" for c in failure.causes[1:]
        ]
        return [*facts, ("with it", names(others, 8))] if others else facts

    @property
    def lists(self) -> list[tuple[str, list[str]]]:
        """List what blames nobody or has no proven cause, each kind under its title."""
        record, held = self.record, {row.package for row in self.rows}
        behind = [
            f"{name} {version} (the newest is {record.newest[name]})"
            for name, version in record.versions.items()
            if record.failures and name not in held and record.newest.get(name, version) != version
        ]
        unexplained = [
            each.signature + (f" ({names(each.tests, 3)})" if each.tests else "")
            for each in record.unexplained
        ]
        lists = {
            "No proven cause": unexplained,
            "Set by what is held": behind,
            "Holds that are no longer needed": list(record.lifted),
            "Already failing": list(record.already_failing),
            "Flaky": list(record.flaky),
            "Newly skipped": list(record.newly_skipped),
        }
        return [(title, items) for title, items in lists.items() if items]

    @property
    def notes(self) -> list[str]:
        return list(self.record.notes)

    @property
    def evidence(self) -> str:
        record = self.record
        total = f"{count(record.trials, 'trial')} in {count(record.environments, 'environment')}"
        total += f" ({record.reused_trials:,} from earlier runs)" if record.reused_trials else ""
        if not record.closing_trials or record.status == "inconclusive":
            return f"{total}."
        excused = ", apart from the tests listed," if record.already_failing or record.flaky else ""
        return (
            f"The whole suite{excused} passed {count(record.closing_trials, 'closing trial')} on "
            f"Python {record.python}. In all, {total}."
        )

    @property
    def next_step(self) -> str | None:
        record = self.record
        if record.status == "inconclusive":
            return "Nothing was written." if "--write" in self.run.info.command else None
        if record.written:
            return f"Wrote {' and '.join(record.written)}."
        is_due = (self.moves or record.pins or record.lifted) and not record.apply
        asked = "--write" in self.run.info.command
        return "Add --write to record this in the project." if is_due and not asked else None
