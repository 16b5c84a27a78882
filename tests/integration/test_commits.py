"""Bisecting the commits of generated repositories."""

import subprocess

import pytest

from tests.support.index import CASE, CRASH, FINE, HANG
from tests.support.repos import UNBUILDABLE, Repo, extension_project
from tests.support.tool import fields


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


def search(tool, repo, good, bad="main", *words, script=CASE, **options):
    return tool.bisect(script, "--repo", repo, "--good", good, "--bad", bad, *words, **options)


@pytest.mark.slow
def test_200_commits_of_one_version_with_20_that_do_not_build(tool, repo):
    spoiled = {*range(95, 105), *range(120, 127), 50, 150, 175}
    commits = [
        repo.commit(HANG if n == 131 else None, UNBUILDABLE if n in spoiled else None)
        for n in range(200)
    ]
    repo.git("switch", "--quiet", "--create", "mine", commits[7])
    repo.git("remote", "add", "origin", "git@github.com:owner/lib.git")
    (repo.folder / "lib.py").write_text("unsaved work")
    (repo.folder / "untracked").write_text("")

    def state():
        return {path: path.stat().st_mtime_ns for path in repo.folder.rglob("*")}

    before = state()
    found = search(tool, repo, commits[0], "main", "--timeout", "4s")
    assert fields(found, "status", "commit", "last_good") == ("found", commits[131], commits[130])
    assert state() == before
    summary = tool("report").stdout
    link = f"https://github.com/owner/lib/commit/{commits[131]}"
    assert all(part in summary for part in ("Change 132", "Generated", "lib.py", link))


@pytest.mark.heavy
def test_a_culprit_inside_a_merged_branch(tool, repo):
    first = repo.commit()
    repo.git("switch", "--quiet", "--create", "side")
    culprit = [repo.commit(), repo.commit(CRASH), repo.commit()][1]
    repo.git("switch", "--quiet", "main")
    repo.commit()
    merge = repo.merge("side")
    repo.commit()
    found = search(tool, repo, first)
    assert found["commit"] == culprit and merge[:12] in " ".join(found["notes"])


@pytest.mark.slow
def test_two_sides_that_fail_only_together_blame_the_merge(tool, repo):
    first = repo.commit(files={"a": "", "b": ""})
    repo.git("switch", "--quiet", "--create", "side")
    repo.commit(files={"a": "1"})
    repo.git("switch", "--quiet", "main")
    repo.commit(files={"b": "1"})
    merge = repo.merge("side")
    script = "import os\nos.chdir(os.environ['BISECTOR_SOURCE_DIR'])\n"
    script += "assert not (open('a').read() and open('b').read())"
    found = search(tool, repo, first, script=script)
    assert found["commit"] == merge and "only the two together" in " ".join(found["notes"])


@pytest.mark.heavy
def test_unbuildable_commits_at_the_boundary_give_a_range(tool, repo):
    first, _ = repo.commit(), repo.commit()
    suspects = [repo.commit(files=UNBUILDABLE), repo.commit(CRASH, UNBUILDABLE), repo.commit()]
    repo.commit()
    found = search(tool, repo, first)
    assert fields(found, "status", "suspects", "commit") == ("range", suspects, None)


def test_a_good_end_newer_than_the_bad_finds_the_fix(tool, repo):
    first, _, fix, _ = repo.commit(CRASH), repo.commit(), repo.commit(FINE), repo.commit()
    assert fields(search(tool, repo, "HEAD", first), "commit", "first_fixed") == (fix, fix)


@pytest.mark.slow
def test_a_subdirectory_a_submodule_and_a_case_in_the_checkout(tool, tmp_path):
    vendored = Repo(tmp_path / "vendored")
    vendored.commit(files={"limit": "1"})
    repo = Repo(tmp_path / "repo", prefix="python")
    repo.git("submodule", "--quiet", "add", vendored, "vendored")
    check = "import os\nassert open(os.path.dirname(__file__) + '/../vendored/limit').read() == '1'"
    first = repo.commit(files={"check.py": check})
    repo.commit()
    vendored.commit(files={"limit": "2"})
    repo.git("submodule", "--quiet", "update", "--remote")
    culprit, _ = repo.commit(), repo.commit()
    command = "--", "python", "$BISECTOR_SOURCE_DIR/python/check.py"
    assert tool.json("bisect", "--repo", repo, "--good", first, *command)["commit"] == culprit


@pytest.mark.slow
def test_a_build_command_keeps_its_tree_and_has_its_own_timeout(tool, repo, index, tmp_path):
    index.add("maker", "1.0")
    first, culprit = repo.commit(), repo.commit(CRASH)
    repo.commit(files={"before.py": "import time\ntime.sleep(600)"})
    repo.commit()
    tally = tmp_path / "tally"
    pack = "import maker, backend, os; backend.build_wheel(os.environ['BISECTOR_WHEEL_DIR'])"
    source = {
        "build": f'echo . >> built; wc -l < built >> {tally}; python -c "{pack}"',
        "requirements": ["maker"],
        "timeout": "5s",
    }
    matrix = tool.matrix({"case": CASE}, packages={"lib": "*"}, sources={"lib": source})
    found = tool.json("bisect", "--matrix", matrix, "--repo", repo, "--good", first)
    assert found["commit"] == culprit
    assert max(map(int, tally.read_text().split())) > 1


def release(repo, index, version, code, tag=None, **more):
    if tag is not False:
        repo.git("tag", tag or f"v{version}")
    index.add(
        "lib", version, code, headers=[f"Project-URL: Source, {repo.folder.as_uri()}"], **more
    )


def to_commit(tool, *words):
    return tool.bisect(CASE, "--package", "lib", "--versions", "*", "--commits", *words)


@pytest.mark.heavy
def test_from_releases_to_the_commit_of_a_c_extension(tool, index, tmp_path):
    culprit = extension_project(tmp_path / "repo", index)
    found = tool.bisect(CASE, "--package", "lib", "--good", "1.0", "--bad", "1.3", "--commits")
    assert fields(found, "status", "first_bad", "commit") == ("found", "1.2", culprit)
    assert found["signature"].startswith("SIGSEGV")


@pytest.mark.slow
def test_a_good_tag_on_a_release_branch(tool, repo, index):
    repo.commit()
    repo.git("switch", "--quiet", "--create", "maintenance")
    repo.commit()
    release(repo, index, "1.0", FINE, "lib-1_0")
    repo.git("switch", "--quiet", "main")
    culprit = [repo.commit(), repo.commit(CRASH), repo.commit()][1]
    release(repo, index, "1.1", CRASH, "release/1.1.0")
    assert to_commit(tool)["commit"] == culprit


@pytest.mark.slow
def test_when_only_the_wheel_is_bad_the_search_stops_at_the_release(tool, repo, index):
    for version, code in (("1.0", FINE), ("1.1", CRASH)):
        repo.commit()
        release(repo, index, version, code)
    found = to_commit(tool)
    assert fields(found, "status", "first_bad", "commit") == ("found", "1.1", None)
    assert "packaging differs" in " ".join(found["notes"])


@pytest.mark.slow
def test_a_nightly_without_a_tag_names_its_commit(tool, repo, index):
    commits = [repo.commit(), repo.commit(), repo.commit(CRASH), repo.commit()]
    for day, code, commit in ((1, FINE, commits[0]), (2, CRASH, commits[-1])):
        release(repo, index, f"2.dev2024010{day}", f"{code}built_from = '{commit}'", tag=False)
    sources = {"lib": {"commit-attribute": "lib.built_from"}}
    matrix = tool.matrix({"case": CASE}, packages={"lib": ">=2.dev0"}, sources=sources)
    assert tool.json("bisect", "--matrix", matrix, "--commits")["commit"] == commits[2]


@pytest.mark.slow
def test_bad_refs_and_repositories(tool, repo, tmp_path):
    first, _, _ = repo.commit(), repo.commit(), repo.commit()
    repo.git("tag", "v1.0", first)
    other = repo.git("commit-tree", "-m", "Unrelated", "HEAD^{tree}")
    repo.git("branch", "unrelated", other)
    shallow = tmp_path / "shallow"
    subprocess.check_call(["git", "clone", "--quiet", "--depth=1", repo.folder.as_uri(), shallow])
    tool.write("case.py", CASE)
    for place, good, said in [
        (repo, "v1.1", "Did you mean 'v1.0'"),
        (repo, "unrelated", "unrelated"),
        (repo, "--upload-pack=x", "starts with '-'"),
        (repo, "main", "both"),
        (shallow, first, "git fetch --unshallow"),
        (tmp_path / "absent", "v1.0", "no repository"),
        (tool.folder, "v1.0", "no repository"),
    ]:
        assert said in tool.error("bisect", "--case", "case.py", "--repo", place, f"--good={good}")


def test_a_token_in_a_repositorys_url_is_never_shown(tool, index):
    url = index.url.replace("//", "//me:s3cr3t-t0ken@") + "/lib.git"
    done = tool("bisect", "--repo", url, "--good", "v1", "--", "true", code=2)
    kept = "".join(path.read_text() for path in tool.cache.rglob("config"))
    assert "lib.git" in done.stderr and "s3cr3t" not in done.stdout + done.stderr + kept
