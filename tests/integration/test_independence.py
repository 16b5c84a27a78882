"""No trial is judged by what another did, and the cause that is named is the live one."""

import signal
import uuid

import pytest

from tests.support.index import CASE, CRASH, FINE, project_files
from tests.support.repos import Repo
from tests.support.tool import fields, outcomes, wait_for

DOWNLOADS = """
    import os, lib
    model = os.path.expanduser("~/.cache/huggingface/model")
    if not os.path.exists(model):
        assert lib.N < 2, "no such address"
        open(model, "w").close()
"""
ENDS = "--package=lib", "--good=1.0", "--bad=1.3"


def kept_models(tool):
    return list(tool.cache.glob("*/writable/*/.cache/huggingface/model"))


def test_a_broken_download_is_found_and_the_empty_caches_are_removed(tool, index):
    index.series([f"N = {number}" for number in range(4)])
    assert tool.bisect(DOWNLOADS, *ENDS)["first_bad"] == "1.2"
    assert len(kept_models(tool)) == 1


@pytest.mark.slow
def test_a_broken_download_is_news_in_a_matrix(either, index):
    index.series(["N = 0", "N = 1"])
    name = f"a{uuid.uuid4().hex[:8]}"  # other tests share the engine's volume
    matrix = either.matrix({name: DOWNLOADS}, packages={"lib": "1.x"})
    assert outcomes(either.cells(matrix, "--fail-on=new")) == ["pass"] * 2
    index.add("lib", "1.2", "N = 2")
    assert outcomes(either.cells(matrix, "--fail-on=new", code=1)) == ["pass", "pass", "crash"]
    entries = [entry for store in either.json("cache")["stores"] for entry in store["entries"]]
    assert sum(entry["label"] == f"what {name} downloaded" for entry in entries) == 1


@pytest.mark.slow
def test_the_caches_of_a_killed_search_go_with_the_next(tool, index):
    index.series([f"N = {number}" for number in range(4)])
    tool.write("case.py", f"{DOWNLOADS}    __import__('time').sleep(0.3)\n")
    with tool.start("bisect", "--case=case.py", *ENDS) as process:
        wait_for(lambda: len(kept_models(tool)) > 1)
        process.send_signal(signal.SIGKILL)
    assert tool.json("bisect", "--case=case.py", *ENDS)["first_bad"] == "1.2"
    assert len(kept_models(tool)) == 1


@pytest.mark.slow
def test_cells_that_share_a_path_do_not_crash(tool, index, tmp_path):
    index.series([f"N = {number}" for number in range(4)])
    script = f"""
        import lib, pathlib, time
        path = pathlib.Path({str(tmp_path / "checkpoint")!r})
        path.write_text(str(lib.N))
        time.sleep(1)
        assert path.read_text() == str(lib.N)
    """
    cells = tool.cells(tool.matrix({"a": script}, packages={"lib": "1.x"}), "--jobs=2")
    assert [cell["counts"] for cell in cells] == [{"pass": 1}] * 4
    assert "never alone" in tool("report").stdout


def history(folder, marks):
    """Return a repository and its commits, of which those marked x crash."""
    repo = Repo(folder)
    changes = [{"lib.py": CRASH if m == "x" else FINE, "n": str(n)} for n, m in enumerate(marks)]
    return repo, repo.import_history([project_files() | changes[0], *changes[1:]])


def test_the_second_landing_of_a_reverted_commit_is_named(tool, tmp_path):
    repo, commits = history(tmp_path / "r", "..xxxxxxxxx..xxx")
    found = tool.bisect(CASE, "--repo", repo, "--good", commits[0])
    assert fields(found, "status", "commit") == ("found", commits[13])


@pytest.mark.slow
def test_a_commit_between_two_that_pass_is_found(tool, tmp_path):
    repo, commits = history(tmp_path / "r", "....xxx.........")
    found = tool.bisect(CASE, "--repo", repo, "--good", commits[0])
    assert fields(found, "commit", "first_fixed") == (commits[4], commits[7])
