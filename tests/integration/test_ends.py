"""Searches between locks, folders and listings, and of installs that broke."""

import subprocess
import sys

import pytest

from tests.support.index import CASE, CRASH, FINE, project_files
from tests.support.repos import Repo
from tests.support.tool import BIN, fields

DEP = {"package": "dep", "last_good": "1.2", "first_bad": "1.3"}


@pytest.fixture
def stack(index):
    """`dep` breaks in 1.3, at noon on 2020-01-31."""
    index.add("lib", "1.0", "from dep import work", day="2019-06-01", requires=["dep", "noise"])
    index.series([FINE] * 3 + [CRASH] * 2, "dep")
    index.series([FINE] * 5, "noise")


def between(tool, good, bad, *words, script=CASE, **options):
    ends = "--good-env", tool.write("good", good), "--bad-env", tool.write("bad", bad)
    return tool.bisect(script, *ends, *words, **options)


def uv(tool, *words):
    subprocess.run([BIN / "uv", "-q", *words], cwd=tool.folder, env=tool.env, check=True)


def said(found):
    return " ".join(found["notes"])


@pytest.mark.usefixtures("stack")
def test_a_lock_at_two_revisions_brings_its_project_and_index(tool, index):
    index.login = "me:s3cr3t-word"
    del tool.env["UV_DEFAULT_INDEX"]
    repo, files = Repo(tool.folder), project_files("app", requires=["lib"])
    files["pyproject.toml"] += '[project]\nname = "app"\nversion = "1.0"\ndependencies = ["lib"]\n'
    files |= {"app.py": "from lib import work", ".gitignore": "cache\nresults\n.bisector"}
    url = index.url.replace("://", f"://{index.login}@")
    for name, text in files.items():
        tool.write(name, text)
    for flags in (["--exclude-newer", "2020-01-05"], ["--upgrade"]):
        uv(tool, "lock", "--no-cache", "--python", sys.executable, "--default-index", url, *flags)
        tool.write("uv.lock", (tool.folder / "uv.lock").read_text().replace(index.url, url))
        repo.git("add", "-A")
        repo.git("commit", "-m", "Lock")
    ends = "--good-env", "HEAD~1:uv.lock", "--bad-env", "uv.lock"
    found = tool.json("bisect", *ends, "--", "python", "-c", "import app; app.work()")
    assert found["culprits"] == [DEP]
    assert "s3cr3t" not in str(found) + tool.everything_kept()
    for end, cause in (("nope:uv.lock", "no revision 'nope'"), ("HEAD:x.lock", "has no file")):
        assert cause in tool.error("bisect", "--good-env", end, *ends[2:], "--", "true")


@pytest.mark.usefixtures("stack")
def test_an_environment_against_a_pasted_conda_list(tool):
    uv(tool, "venv", "old", "--python", sys.executable)
    uv(tool, "pip", "install", "--no-cache", "-p", "old", "lib", "dep==1.2", "noise==1.0")
    rows = "lib 1.0 pypi_0 pypi\ndep 1.3 pypi_0 pypi\nnoise 1.0 pypi_0 pypi"
    listing = tool.write("bad", f"```\n$ conda list\n{rows}\n```\n")
    found = tool.bisect(CASE, "--good-env", "old", "--bad-env", listing)
    assert found["culprits"] == [DEP]
    ends = "--good-env", "old/bin", "--bad-env", listing
    assert "not a virtual or conda environment" in tool.error("bisect", *ends, "--", "true")


@pytest.mark.usefixtures("stack")
@pytest.mark.parametrize(
    "bad",
    [
        "lib @ file:///croot/lib_17/work\ndep==1.3\nnoise==1.0",
        "noise==1.4",  # dep is as of this release
        "[pip3] dep==1.3",
    ],
)
@pytest.mark.slow
def test_what_an_end_does_not_pin_is_resolved_and_never_removed(tool, bad):
    found = between(tool, "lib==1.0\ndep==1.2\nnoise==1.0", bad)
    assert found["culprits"] == [DEP] and "is a guess" in said(found)


@pytest.mark.usefixtures("stack")
def test_what_cannot_be_copied_is_said(tool, index):
    index.add("win", "1.0", tag="py3-none-win_amd64")
    same = "lib==1.0+cu118\nwin==1.0\nprivate==1.0\nnoise==1.0\n"
    found = between(tool, f"{same}dep==1.2", f"{same}dep==1.3")
    assert found["culprits"] == [DEP]
    for words in ("another system: win", "not have it: private==1.0", "lib==1.0+cu118"):
        assert words in said(found)


@pytest.mark.parametrize("fragile", [False, True])
@pytest.mark.heavy
def test_packages_in_step_are_forced_apart_and_no_mixture_is_broken(tool, index, fragile):
    for version, code in (("1.0", FINE), ("1.1", FINE), ("1.2", CRASH), ("1.3", CRASH)):
        index.add("core", version, f"{code}V = '{version}'")
        check = f"import core\nassert core.V == '{version}'\n" * fragile
        for name in ("lib", "extra"):
            index.add(name, version, f"{check}from core import work", requires=[f"core=={version}"])
    good, bad = (f"lib=={v}\nextra=={v}" for v in ("1.0", "1.3"))
    found = between(tool, good, bad)
    assert "broken" not in {trial["outcome"] for trial in tool.stored_trials()}
    if fragile:  # the forced mixtures fail in another way, which is no evidence
        assert [c["package"] for c in found["culprits"]] == ["core", "lib"]
        assert "could not be tested apart" in said(found)
    else:
        assert found["culprits"] == [{"package": "core", "last_good": "1.1", "first_bad": "1.2"}]
        assert "moves in step with" in said(found) and "lib 1.0 asks for core==1.0" in said(found)


@pytest.mark.mirror
def test_two_pythons_are_one_more_suspect(tool, index):
    index.series([FINE, FINE])
    good, bad = "Python version: 3.10\n[pip3] lib==1.0", "Python version: 3.12\n[pip3] lib==1.1"
    [culprit] = between(tool, good, bad, script="import lib, distutils")["culprits"]
    assert (culprit["package"], culprit["first_bad"][:4]) == ("python", "3.12")


@pytest.mark.usefixtures("stack")
@pytest.mark.parametrize("bad", ["2020-01-31", "2020-02-01"])
@pytest.mark.slow
def test_the_good_day_may_be_that_of_the_release(tool, bad):
    found = tool.bisect(CASE, "--with", "lib", "--good-date", "2020-01-31", "--bad-date", bad)
    assert found["culprits"] == [DEP]


@pytest.fixture
def sdist(index):
    """`lib` is built with `tool`, whose 1.2, of 2020-01-21, cannot build it."""
    index.series([FINE, FINE, CRASH, CRASH], "tool")
    project = project_files()["pyproject.toml"].replace("[]", '["tool"]')
    files = {"pyproject.toml": project, "before.py": "import tool; tool.work()", "lib.py": FINE}
    index.add_sdist("lib", "1.0", files, day="2019-01-01")


@pytest.mark.slow
@pytest.mark.usefixtures("sdist")
def test_a_build_tool_that_broke_the_install_by_date(tool):
    words = "--with", "lib", "--good-date", "2020-01-03", "--bad-date", "2020-03-01"
    assert "--symptom broken" in said(tool.json("bisect", *words, "--", "true", code=1))
    found = tool.json("bisect", *words, "--symptom", "broken")
    assert found["culprits"] == [{"package": "tool", "last_good": "1.1", "first_bad": "1.2"}]
    assert "KeyError" in found["signature"] and found["proof"]["differs"] == ["tool (build)"]
    for kind in ("html", "markdown", "junit"):
        assert "tool 1.2" in tool("report", "--format", kind).stdout


@pytest.mark.usefixtures("sdist")
@pytest.mark.heavy
def test_a_build_tool_that_broke_the_install_by_release(tool):
    words = "--package", "tool", "--good", "1.0", "--bad", "1.3", "--with", "lib"
    found = tool.json("bisect", *words, "--symptom", "broken")
    assert fields(found, "status", "first_bad") == ("found", "1.2")
