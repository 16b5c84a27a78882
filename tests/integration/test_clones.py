"""Repositories as people have them cloned."""

import hashlib
import os
import shutil

import pytest

from tests.support.index import CASE, CRASH, FINE, project_files
from tests.support.repos import Repo
from tests.support.tool import fields

DESCRIBE = """
import subprocess
tag = subprocess.check_output("git describe --tags --abbrev=0".split(), text=True).strip()
assert not subprocess.check_output("git status --porcelain -uno".split())
project["version"] = tag[1:]
"""


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


def search(tool, folder, script=CASE, *words, **options):
    return tool.bisect(script, "--repo", folder, "--good=HEAD~2", "--bad=HEAD", *words, **options)


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_a_partial_clone_is_searched_and_left_as_it_is(either, repo, tmp_path, kind):
    commits = [repo.commit(code) for code in (FINE, CRASH, CRASH + "#")]
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "-q", f"--filter={kind}", repo.folder.as_uri(), clone := tmp_path / "clone")
    before = snapshot(clone)
    assert search(either, clone)["commit"] == commits[1]
    assert snapshot(clone) == before


@pytest.mark.slow
def test_the_version_comes_from_git_and_a_large_history_is_not_copied(either, repo, tmp_path):
    (repo.folder / "large").write_bytes(os.urandom(2**23))
    repo.commit()
    repo.git("tag", "--annotate", "--message=3.1", "v3.1")
    commits = [repo.commit(c, {"large": None, "before.py": DESCRIBE}) for c in (FINE, CRASH, None)]
    repo.git("worktree", "add", "-q", "--detach", linked := tmp_path / "linked")
    script = f"from importlib.metadata import version\nassert version('lib') == '3.1'\n{CASE}"
    assert search(either, linked, script)["commit"] == commits[1]
    [cell] = either.cells(either.matrix({"case": script}, {"project": str(linked)}))
    assert cell["exception"] == "KeyError"
    kept = (either.cache / "repositories").rglob("*")
    assert sum(path.stat().st_size for path in kept) < 2**21


@pytest.mark.slow
@pytest.mark.parametrize("offline", [False, True])
def test_a_relative_submodule_is_found_beside_the_origin(tool, tmp_path, offline):
    inner, outer = Repo(tmp_path / "forge" / "inner"), Repo(tmp_path / "forge" / "outer")
    inner.commit()
    outer.git("submodule", "add", "-q", "../inner", "inner")
    copy = {"before.py": "import shutil; shutil.copy('inner/lib.py', 'lib.py')"}
    commits = []
    for code in (FINE, CRASH, None):
        inner.commit(code)
        outer.git("submodule", "update", "-q", "--remote")
        commits.append(outer.commit(files=copy))
    outer.git("clone", "-q", *["--recursive"] * offline, outer, clone := tmp_path / "clone")
    if offline:
        shutil.rmtree(tmp_path / "forge")
    assert search(tool, clone)["commit"] == commits[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "stored"), [("data", False), ("lib_w.py", True), ("lib_w.py", False)]
)
def test_files_in_git_lfs(tool, repo, name, stored):
    oid = hashlib.sha256(content := b"WEIGHTS = 1\n").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"
    files = {".gitattributes": f"{name} filter=lfs", name: pointer}
    commits = [repo.commit(code, files) for code in (FINE, CRASH, None)]
    if stored:
        (store := repo.folder / ".git/lfs/objects" / oid[:2] / oid[2:4]).mkdir(parents=True)
        (store / oid).write_bytes(content)
    config = tool.write(
        "gitconfig", '[filter "lfs"]\nrequired = true\nprocess = git-lfs filter-process'
    )
    needed = name.endswith(".py")
    options = {"env": {"GIT_CONFIG_GLOBAL": str(config)}, "code": 3 * (needed and not stored)}
    answer = search(tool, repo, CASE + "import lib_w" * needed, **options)
    assert answer["commit"] == (None if options["code"] else commits[1])
    assert ("Git LFS lacks" in answer["progress"]) != stored


def test_a_repository_is_checked_before_the_first_trial(tool, index):
    index.series([FINE, CRASH])
    tool.write("case.py", CASE)
    words = "--case=case.py", "--package=lib", "--commits", "--repo=absent"
    assert "no repository" in tool.error("bisect", *words)
    assert tool.stored_trials() == []


def test_when_the_commits_cannot_be_built_the_release_is_still_told(tool, index, repo):
    index.series([FINE, CRASH])
    for tag in ("v1.0", "v1.1"):
        repo.commit(files={"before.py": "raise OSError('No space left on device')"})
        repo.git("tag", tag)
    answer = tool.bisect(CASE, "--package=lib", "--commits", "--repo", repo, code=3)
    assert fields(answer, "first_bad", "commit", "complete") == ("1.1", None, False)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mine", "lib"])
def test_a_matrixs_pin_gives_way_only_to_its_own_commits(tool, index, repo, name):
    index.series([FINE, CRASH])
    own = project_files(name) | {"lib.py": None}
    commits = [repo.commit(files=own | {f"{name}.py": code}) for code in (FINE, CRASH, CRASH)]
    matrix = tool.matrix({"case": f"{CASE}import {name}\n{name}.work()"}, packages={"lib": "1.0"})
    answer = tool.json("bisect", "--matrix", matrix, "--repo", repo, "--good", commits[0])
    assert (answer["commit"], "lib 1.0" in answer["held"]) == (commits[1], name == "mine")
