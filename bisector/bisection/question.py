"""Defines what a bisection is asked."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from bisector.errors import UsageError

if TYPE_CHECKING:
    from bisector.bisection.settings.config import Configs
    from bisector.packages.ends.entries import Given
    from bisector.variables import Variables

_EARLIEST_ZONE, _LATEST_ZONE = timedelta(hours=14), timedelta(hours=12)


@dataclass(frozen=True)
class Day:
    end: datetime
    whole: bool = False  # a bare date, which may mean any moment of that day

    @property
    def start(self) -> datetime:
        return self.end - timedelta(days=1) if self.whole else self.end

    @property
    def span(self) -> tuple[datetime, datetime]:
        """Return the first and the last moment that it may mean, in any time zone."""
        if not self.whole:
            return self.end, self.end
        return self.start - _EARLIEST_ZONE, self.end + _LATEST_ZONE


@dataclass(frozen=True)
class Question:
    package: str | None = None
    good: str | None = None
    bad: str | None = None
    versions: str | None = None
    commits: bool = False
    repo: str | None = None
    subdirectory: str | None = None
    build: str | None = None
    good_date: Day | None = None
    bad_date: Day | None = None
    good_env: "Given | None" = None
    bad_env: "Given | None" = None
    good_vars: "Variables | None" = None
    bad_vars: "Variables | None" = None
    good_args: tuple[str, ...] | None = None
    bad_args: tuple[str, ...] | None = None
    configs: "Configs | None" = None
    folder: Path | None = None  # where the paths of a case with `configs` start
    lender: Path | None = None  # the user's own environment, if only settings differ
    images: tuple[str, ...] = ()
    original: Path | None = None  # the user's own environment, of which `bad_env` is a listing
    installed: str | None = None  # the version of `package` there, which may be Python

    @property
    def is_bare(self) -> bool:
        """Say whether nothing but the case was given."""
        return self == Question()

    @property
    def changes_the_case(self) -> bool:
        """Say whether the ends have arguments or a configuration of their own."""
        return self.good_args is not None or self.bad_args is not None or bool(self.configs)

    @property
    def has_settings(self) -> bool:
        return bool(self.good_vars or self.bad_vars or self.changes_the_case)

    @property
    def lacks_good_end(self) -> bool:
        """Say whether a bad end was given alone, so that the search looks for a good one."""
        return bool(self.bad or self.bad_env) and not (
            self.good or self.good_env or self.has_settings
        )

    @property
    def kind(self) -> str:
        """Return the kind of search.

        Refuse a question that mixes two kinds or lacks half of one.
        """
        if self.installed:
            return "pythons" if (self.package or "").lower() == "python" else "releases"
        ends = self.good is not None or self.bad is not None
        asked = {
            "dates": self.good_date or self.bad_date,
            "freezes": self.good_env or self.bad_env or self.has_settings,
            "images": self.images,
            "versions": ends or self.versions or self.commits or self.repo,
        }
        kinds = [kind for kind, given in asked.items() if given]
        if len(kinds) > 1 or (ends and self.versions):
            raise UsageError(
                "these flags ask for two kinds of search. Give only one of --good and --bad, "
                "--versions, the dates, the environments and settings, or --images."
            )
        if self.bad_date and not self.good_date:
            raise UsageError("--bad-date needs --good-date, a day on which the case worked.")
        if self.good_env and not self.bad_env:
            raise UsageError("--good-env needs a bad end. Activate it, or give --bad-env.")
        if bool(self.good_vars) != bool(self.bad_vars):
            raise UsageError("--good-vars and --bad-vars go together. Give both.")
        if (self.good_args is None) != (self.bad_args is None):
            raise UsageError("--good-args and --bad-args go together. Give both; one may be ''.")
        if len(self.images) != len(set(self.images)) or len(self.images) == 1:
            raise UsageError("--images needs two or more different images, oldest first: A,B,C.")
        if self.repo and not self.commits:
            if self.good is None:
                raise UsageError(
                    "--repo needs --good REF. To search releases first, add --commits."
                )
            return "commits"
        if self.has_settings and not self.good_env:
            return "settings" if self.changes_the_case else "variables"
        if kinds and kinds != ["versions"]:
            return kinds[0]
        return "pythons" if (self.package or "").lower() == "python" else "releases"
