"""A scheduled job, night after night."""

import pytest

from tests.support.index import CASE, CRASH, FINE, OTHER

NIGHT = "run", "m.yaml", "--fail-on", "new", "--bisect-new"


@pytest.mark.heavy
def test_quiet_then_a_new_release_breaks_then_nothing_new(tool, index):
    index.series([OTHER, FINE, FINE])  # 1.0 fails on purpose, and is never news
    tool.matrix({"case": CASE}, packages={"lib": ">=1"})
    tool(*NIGHT)

    index.add("lib", "1.3", CRASH)
    tool(*NIGHT, code=1)
    report = tool("report", "--format", "markdown").stdout
    news = report.partition("## Grid")[0]
    assert "1.3" in news and "KeyError" in news and "OSError" not in news

    tool(*NIGHT)


@pytest.mark.slow
def test_news_is_bisected_over_the_releases_that_the_matrix_leaps(tool, index):
    index.series([FINE])
    tool.matrix({"case": CASE}, packages={"lib": "latest"})
    tool(*NIGHT)
    for minor, code in enumerate([FINE, FINE, CRASH, CRASH, CRASH], 1):
        index.add("lib", f"1.{minor}", code)
    [found] = tool.json(*NIGHT, code=1)["findings"]
    assert (found["last_good"], found["first_bad"]) == ("1.2", "1.3")


@pytest.mark.slow
def test_news_in_an_old_release_is_bisected_over_the_lock(tool, index):
    index.add("lib", "1.0", "from dep import work", requires=["dep", "bystander"])
    index.series([FINE], "dep")
    index.series([FINE], "bystander")
    tool.matrix({"case": CASE}, packages={"lib": "1.0"}, deps="latest")
    tool(*NIGHT)
    index.add("bystander", "1.1")
    for minor, code in enumerate([FINE, CRASH, CRASH], 1):
        index.add("dep", f"1.{minor}", code)
    [found] = tool.json(*NIGHT, code=1)["findings"]
    assert found["culprits"] == [{"package": "dep", "last_good": "1.1", "first_bad": "1.2"}]


def test_an_old_flake_that_the_baseline_missed_raises_no_alarm(tool, index, tmp_path):
    index.series([FINE])
    script = f"""
        with open({str(tmp_path / "count")!r}, "a+") as count:
            count.write("x")
            assert count.tell() % 4 != 2
    """
    tool.matrix({"case": script}, packages={"lib": "1.0"})
    tool(*NIGHT)
    [cell] = tool.cells(*NIGHT[1:])
    assert cell["counts"]["crash"] and cell["counts"]["pass"]
