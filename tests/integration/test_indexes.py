"""Indexes as companies and vendors run them."""

import shutil

import pytest

from tests.support.index import CASE, CRASH, FINE
from tests.support.tool import fields, grid, outcomes

ENDS = "--package=lib", "--good=1.0", "--bad=1.1"
DATES = "--with=lib", "--good-date=2020-01-05", "--bad-date=2020-03-01"


def copy_without_times(index, to):
    for name, files in index.files.items():
        for file in files:
            shutil.copy(index.folder / file["filename"], to.folder)
            to.list(name, file["filename"], day=False)


def test_with_no_upload_times_it_says_that_dependencies_are_todays(tool, index):
    index.series([FINE, FINE], name="dep", day=False)
    index.series([FINE, CRASH], requires=["dep"], day=False)
    answer = tool.bisect(CASE, *ENDS)
    assert "no upload time for lib" in answer["progress"].partition("[1]")[0]
    assert any("dependencies are today's" in note for note in answer["notes"])
    assert "no upload times for dep, lib" in tool.error("bisect", "--case=case.py", *DATES)


def test_one_undated_dependency_is_named(tool, index):
    index.add("dep", "1.0", day=False)
    index.series([FINE], requires=["dep"])
    done = tool("run", tool.matrix({"case": CASE}, packages={"lib": "1.0"}))
    assert "no upload time for dep" in done.stderr
    assert "no upload time for dep" in done.stdout


@pytest.mark.slow
def test_dates_come_from_another_index_with_the_same_files(tool, index, second):
    index.series([FINE, FINE, CRASH, CRASH], name="dep")
    index.add("lib", "1.0", "from dep import work", requires=["dep"], day="2020-01-02")
    copy_without_times(index, second)
    answer = tool.bisect(CASE, *DATES, "--index-url", second.url)
    assert answer["culprits"] == [{"package": "dep", "last_good": "1.1", "first_bad": "1.2"}]
    assert not any(path.startswith("/files") for path in index.requests)


def test_a_build_takes_its_releases_date_and_no_plain_release_hides_it(tool, index, second):
    index.series([FINE, CRASH], name="dep")
    index.add("lib", "1.0", CRASH, day="2020-01-02")
    second.add("lib", "1.0+cpu", "from dep import work", requires=["dep"], day=False)
    for keys in (
        {"extra-index-urls": [second.url]},
        {"index-url": second.url, "extra-index-urls": [index.url]},
    ):
        matrix = tool.matrix({"case": CASE}, packages={"lib": "1.0+cpu"}, **keys)
        assert outcomes(tool.cells(matrix)) == ["pass"]


def test_a_find_links_page_is_dated_too(tool, index, second):
    index.series([FINE, CRASH], name="dep")
    index.add("lib", "1.0", "from dep import work", requires=["dep"], day="2020-01-02")
    second.add("dep", "1.1+cpu", CRASH)
    matrix = tool.matrix({"case": CASE}, packages={"lib": "1.0"}, find_links=[str(second.folder)])
    assert outcomes(tool.cells(matrix)) == ["pass"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "deps", "day"), [("2.0.dev0", "release-date", False), ("2.0", "latest", None)]
)
def test_a_file_that_changes_under_its_name_is_a_new_environment(tool, index, version, deps, day):
    matrix = tool.matrix({"case": CASE}, packages={"lib": version}, deps=deps)
    index.add("dep", "1.0", CRASH, day="2019-01-01")
    index.add("lib", version, day=day)
    assert outcomes(tool.cells(matrix)) == ["pass"]
    index.add(
        "lib", version, "from dep import work", requires=["dep"], day=day is None and "2021-01-01"
    )
    assert "lib (its file)" in tool("run", matrix, "--fail-on=new", code=1).stdout
    assert "building" not in tool("run", matrix).stderr


def test_indexes_merge_or_hide_as_their_own_tool_has_it(tool, index, second):
    index.series([FINE] * 3)
    second.add("lib", "1.0", CRASH)
    matrix = tool.matrix({"case": CASE}, packages={"lib": "1.x"})
    uvs = {"UV_INDEX": second.url}
    hidden = tool.json("run", matrix, env=uvs)
    assert outcomes(hidden["cells"]) == ["crash"]
    assert "hides 2 releases of lib" in hidden["progress"]
    for env in (
        {"PIP_EXTRA_INDEX_URL": second.url},
        uvs | {"UV_INDEX_STRATEGY": "unsafe-first-match"},
    ):
        assert outcomes(tool.cells(matrix, env=env)) == ["crash", "pass", "pass"]


def test_a_matrixs_index_stays_safe_beside_pips(tool, index, second, tmp_path):
    own = tmp_path / "own" / "private"
    own.mkdir(parents=True)
    second.add("private", "1.0", requires=["dep>=1.1"])
    wheel = shutil.move(second.folder / second.files.pop("private")[0]["filename"], own)
    (own / "index.html").write_text(f'<a href="{wheel}">private</a>')
    index.add("private", "9.0", CRASH)
    index.series([CRASH, FINE], name="dep")
    second.add("dep", "1.0", CRASH)
    script = "import dep, private\nprivate.work()\ndep.work()"
    keys = {"requirements": ["private"], "extra-index-urls": [str(own.parent)]}
    cells = tool.cells(
        tool.matrix({"case": script}, **keys), env={"PIP_EXTRA_INDEX_URL": second.url}
    )
    assert outcomes(cells) == ["pass"]


def test_a_login_from_the_keyring_and_a_new_token_builds_nothing(either, index):
    index.series([FINE])
    keyring = either.write("bin/keyring", '#!/bin/sh\n[ "$1 $3" = "get me" ] && echo "$THE_WORD"')
    keyring.chmod(0o755)
    env = {
        "UV_DEFAULT_INDEX": index.url.replace("://", "://me@"),
        "UV_KEYRING_PROVIDER": "subprocess",
        "PATH": f"{keyring.parent}:{either.env['PATH']}",
    }
    matrix = either.matrix({"case": CASE}, packages={"lib": "1.x"})
    for word, builds in (("first-w0rd", True), ("second-w0rd", False)):
        index.login = f"me:{word}"
        done = either.json("run", matrix, env=env | {"THE_WORD": word})
        assert (outcomes(done["cells"]), "building" in done["progress"]) == (["pass"], builds)
    assert "w0rd" not in either.everything_kept()


def test_a_missing_vendor_page_breaks_only_the_cells_that_need_it(tool, index, second):
    index.series([FINE, FINE])
    second.add("addon", "1.0")
    (index.folder / "1.0.html").write_text(
        '<a href="%s">addon</a>'
        % (second.url.replace("simple", "files/") + second.files["addon"][0]["filename"])
    )
    page = index.url.replace("simple", "files/{lib}.html")
    matrix = tool.matrix({"a": CASE, "b": CASE}, packages={"lib": "1.x"}, find_links=[page])
    text = (tool.folder / matrix).read_text()
    tool.write(matrix, text.replace('"b.py"', '"b.py", "requirements": ["addon"]'))
    cells = tool.cells(matrix)
    assert [key for key, outcome in grid(cells).items() if outcome != "pass"] == [("b", "1.1")]
    assert "there is no page" in cells[3]["reason"]


def test_a_shared_environment_has_each_recipes_own_date(tool, index):
    index.add("lib", "1.0")
    for day in ("2021-01-01", "2022-02-02"):
        tool("run", tool.matrix({"case": CASE}, requirements=["lib"], deps=day))
    tool("export", "--output=out")
    assert "--exclude-newer 2022-02-03" in (tool.folder / "out" / "run.sh").read_text()


@pytest.mark.slow
def test_a_culprit_that_is_built_from_source_is_found_by_date(tool, index):
    for name in ("setuptools", "wheel"):
        index.add(name, "1.0", day="2019-01-01")
    for number, code in enumerate([FINE, FINE, CRASH]):
        index.add_sdist("lib", f"1.{number}", {"lib.py": code})
    matrix = tool.matrix({"case": CASE}, from_source=["lib"])
    answer = tool.json("bisect", "--matrix", matrix, *DATES)
    assert answer["culprits"] == [{"package": "lib", "last_good": "1.1", "first_bad": "1.2"}]


def test_the_searched_package_is_not_held(tool, index):
    index.series([FINE, CRASH])
    answer = tool.bisect(CASE, "--package=lib", "--bad=1.1")
    assert fields(answer, "first_bad", "held") == ("1.1", "python 3.11, platform cpu")


def test_doctor_checks_each_of_the_users_indexes(tool, index, second):
    index.add("lib", "1.0")
    second.add("lib", "1.0", day=False)
    index.login = second.login = "me:s3cr3t-w0rd"
    urls = [url.replace("://", "://me:s3cr3t-w0rd@") for url in (index.url, second.url)]
    env = {
        "UV_DEFAULT_INDEX": urls[0],
        "UV_INDEX": f"{urls[1]} {second.url} http://127.0.0.1:1/simple",
    }
    checks = tool.json("doctor", env=env | {"PIP_FIND_LINKS": ""})["checks"]
    assert [c["found"].partition(" ")[2] for c in checks if c["name"] == "index"] == [
        "answers, accepts the login, but gives no upload times",
        "refuses the login",
        "does not answer",
        "answers, accepts the login and gives upload times",
    ]


def test_a_conda_mirror_is_asked_in_place_of_the_channel(tool, index):
    matrix = tool.matrix({"case": "pass"}, python="3.6.1")
    mirror = index.url.replace("simple", "mirror")
    assert mirror in tool.error("run", matrix, env={"BISECTOR_CONDA_MIRROR": mirror}, code=3)
    assert any("repodata" in path for path in index.requests)
