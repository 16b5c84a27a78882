"""Finding the dependency that did it, by dates and by freeze files."""

import pytest

from tests.support.index import CASE, CRASH, FINE
from tests.support.tool import fields

USES_DEP = "from dep import work"
DEP = {"package": "dep", "last_good": "1.2", "first_bad": "1.3"}


@pytest.fixture
def stack(index):
    """`lib` stands still, while `dep` breaks in 1.3 on 2020-01-31 and `noise` moves beside it."""
    index.add("lib", "1.0", USES_DEP, day="2019-06-01", requires=["dep", "noise"])
    index.series([FINE] * 3 + [CRASH] * 3, "dep")
    index.series([FINE] * 6, "noise")


def freezes(tool, good, bad, script=CASE, **options):
    tool.write("good.txt", good)
    tool.write("bad.txt", bad)
    return tool.bisect(script, "--good-env", "good.txt", "--bad-env", "bad.txt", **options)


@pytest.mark.slow
@pytest.mark.usefixtures("stack")
def test_dates_name_the_package_and_release(tool):
    found = tool.bisect(CASE, "--with", "lib", "--good-date", "2020-01-02", "--bad-date=2020-03-01")
    assert fields(found, "status", "culprits") == ("found", [DEP])
    assert found["first_bad"].startswith("2020-01-31")


@pytest.mark.usefixtures("stack")
def test_dates_that_resolve_alike_blame_nothing(tool):
    found = tool.bisect(CASE, "--with", "lib", "--good-date", "2021-01-01", code=1)
    assert fields(found, "status", "culprits") == ("inconclusive", [])


@pytest.mark.slow
@pytest.mark.usefixtures("stack")
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.upper().replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("# mine\n" + text.replace("\n", " \\\n  --hash=sha256:00 # x\n")).encode(),
    ],
)
def test_freeze_files_name_the_package_and_release(tool, saved):
    good, bad = "lib==1.0\ndep==1.0\nnoise==1.0\n", "lib==1.0\ndep==1.5\nnoise==1.5\n"
    assert freezes(tool, saved(good), saved(bad))["culprits"] == [DEP]


@pytest.mark.usefixtures("stack")
def test_what_cannot_be_reproduced_is_named(tool):
    lost = "-e /home/me/mine\nold @ file:///tmp/build/old_1612/work\n"
    found = freezes(tool, f"lib==1.0\ndep==1.2\n{lost}", f"lib==1.0\ndep==1.3\n{lost}")
    assert found["culprits"] == [DEP]
    assert all(line in " ".join(found["notes"]) for line in lost.splitlines())


@pytest.mark.heavy
def test_a_pair_that_fails_only_together_among_24(tool, index):
    names = [f"p{number:02}" for number in range(24)]
    for name in names:
        index.series([f"new = {number >= 2}" for number in range(4)], name)
    good, bad = ("".join(f"{name}=={v}\n" for name in names) for v in ("1.0", "1.3"))
    found = freezes(tool, good, bad, "import p05, p17\nassert not (p05.new and p17.new)")
    pair = [{"package": name, "last_good": "1.1", "first_bad": "1.2"} for name in ("p05", "p17")]
    assert found["culprits"] == pair and found["environments"] <= 40
    assert found["confidence"] >= 0.99


def test_a_mixture_that_cannot_be_installed_is_a_skip(tool, index):
    for version, code in (("1.0", FINE), ("2.0", CRASH)):
        index.add("a", version, requires=[f"b=={version}"])
        index.add("b", version)
        index.add("lib", version, code)
    found = freezes(tool, "a==1.0\nb==1.0\nlib==1.0", "a==2.0\nb==2.0\nlib==2.0")
    assert found["culprits"] == [{"package": "lib", "last_good": "1.0", "first_bad": "2.0"}]


def test_a_local_build_and_an_added_package(tool, index):
    index.add("lib", "1.0+cu117", "def work():\n    pass")
    index.add("plugin", "1.0")
    script = "import importlib.util\nassert not importlib.util.find_spec('plugin')"
    found = freezes(tool, "lib==1.0+cu117", "lib==1.0+cu117\nplugin==1.0", script)
    assert found["culprits"] == [{"package": "plugin", "last_good": None, "first_bad": "1.0"}]


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ("Lib==1.0.0  # the same", "identical"),
        ("lib==1.0\n-e ./mine", "cannot be reproduced"),
        ("lib==1.0\nlib==1.1", "bad.txt:2"),
        ("lib==1.0\nother=1.0", "bad.txt:2"),
        ("", "no package"),
    ],
)
def test_bad_freeze_files(tool, bad, said):
    tool.write("good.txt", "lib==1.0")
    tool.write("bad.txt", bad)
    assert said in tool.error("bisect", "--good-env=good.txt", "--bad-env=bad.txt", "--", "true")
