"""Searches of releases with one end known, and of dates that are whole days."""

import pytest

from tests.support.index import CASE, CRASH, FINE
from tests.support.tool import fields

pytestmark = pytest.mark.slow


def from_end(tool, *flags, **options):
    answer = tool.bisect(CASE, "--package", "lib", *flags, **options)
    return {**answer, "said": " ".join(answer["notes"])}


def test_a_bad_end_gives_where_the_failure_came_and_where_it_went(tool, index):
    index.series([FINE, FINE, CRASH, CRASH, CRASH, FINE, FINE])
    assert fields(from_end(tool, "--bad=1.3"), "first_bad", "first_fixed") == ("1.2", "1.5")


def test_a_failure_that_is_still_there_is_said_not_to_be_fixed(tool, index):
    index.series([FINE, CRASH, CRASH, CRASH])
    answer = from_end(tool, "--bad=1.2")
    assert answer["first_bad"] == "1.1" and "not fixed as of 1.3" in answer["said"]


def test_a_failure_of_every_older_release_is_followed_to_its_fix(tool, index):
    index.series([CRASH] * 6 + [FINE])
    answer = from_end(tool, "--bad=1.5")
    assert fields(answer, "status", "first_bad", "first_fixed") == ("found", None, "1.6")
    assert "none passed: 1.0, 1.1, 1.3, 1.4" in answer["said"]


def test_a_good_end_with_no_newer_failure_looks_below(tool, index):
    index.series([CRASH, CRASH, FINE, FINE])
    assert from_end(tool, "--good=1.3")["first_fixed"] == "1.2"


def test_other_packages_are_questioned_before_anything_is_compiled(tool, index):
    index.series([FINE, FINE, CRASH, CRASH], name="dep")
    index.add_sdist("lib", "0.1", {"setup.py": "raise SystemExit"}, day="2020-02-10")
    for number in range(3):
        day = f"2020-03-0{number + 1}"
        index.add("lib", f"1.{number}", "from dep import work", day=day, requires=["dep"])
    assert [cause["bad"] for cause in from_end(tool, "--bad=1.2")["causes"]] == ["1.2"]
    assert not any("lib-0.1" in request for request in index.requests)


def test_the_bad_day_may_have_had_its_fix_before_midnight(tool, index):
    for version, code, moment in (
        ("1.0", FINE, "2020-01-01T09:00:00"),
        ("1.1", CRASH, "2020-02-01T09:00:00"),
        ("1.2", FINE, "2020-02-01T17:00:00"),
    ):
        index.add("lib", version, code, day=moment)
    days = "--good-date", "2020-01-15", "--bad-date", "2020-02-01"
    assert [cause["bad"] for cause in tool.bisect(CASE, "--with=lib", *days)["causes"]] == ["1.1"]
