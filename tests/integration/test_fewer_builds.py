"""Searches that the failure steers, and builds that commits share."""

import signal

import pytest

from tests.support.index import CASE, CRASH, FINE, HANG, project_files
from tests.support.repos import Repo, layered_history
from tests.support.tool import fields


def search(tool, repo, commits, script=CASE):
    return tool.bisect(script, "--repo", repo, "--good", commits[0])


@pytest.mark.parametrize(
    ("culprit", "most"), [(150, 6), pytest.param(151, 13, marks=pytest.mark.slow)]
)
def test_commits_that_touch_the_failing_file_come_first(tool, tmp_path, culprit, most):
    repo, commits = layered_history(tmp_path / "r", 256, culprit, {30, 150, 220}, culprit == 150)
    found = search(tool, repo, commits)
    assert found["commit"] == commits[culprit] and found["environments"] <= most
    assert "so far" in found["progress"] and commits[0] not in found["progress"]


@pytest.mark.slow
def test_a_name_in_the_error_points_at_the_commit_that_removed_it(tool, tmp_path):
    changes = [{"lib.py": f"{'work = int' * (n < 77)}\n# {n}\n"} for n in range(128)]
    repo = Repo(tmp_path / "repo")
    commits = repo.import_history([project_files() | changes[0], *changes[1:]])
    found = search(tool, repo, commits)
    assert fields(found, "commit", "environments") == (commits[77], 4)


@pytest.mark.parametrize("reads", [False, True])
@pytest.mark.slow
def test_commits_with_the_same_wheel_share_an_environment_and_trials(tool, tmp_path, reads):
    repo = Repo(tmp_path / "repo")
    # The file that every commit edits looks like the one on the stack, but is not installed.
    changes = [{"old/lib.py": f"# {n}", "lib.py": CRASH if n >= 21 else FINE} for n in range(64)]
    commits = repo.import_history([project_files() | changes[0], *changes[1:]])
    found = search(tool, repo, commits, f"{'# BISECTOR_SOURCE_DIR' * reads}\n{CASE}")
    assert found["commit"] == commits[21] and found["environments"] > 5
    assert len(list(tool.cache.glob("**/environments/*/bin"))) == 2
    tried = [c for c in found["stages"][0]["candidates"] if c["passes"] or c["failures"]]
    assert len(tried) == found["environments"] if reads else len(tried) <= 5
    for side, commit in (("good", commits[20]), ("bad", commits[21])):
        assert found["proof"][side]["trials"] >= 2
        assert commit in (tool.folder / found["proof"][side]["lock"]).read_text()


def test_a_package_in_the_traceback_is_tried_first(tool, index):
    others = [f"p{n}" for n in range(12)]
    for name in others:
        index.series([FINE] * 2, name)
    index.series([FINE, CRASH], "p5x")
    for side, version in (("good", "1.0"), ("bad", "1.1")):
        tool.write(f"{side}.txt", "".join(f"{name}=={version}\n" for name in (*others, "p5x")))
    script = f"import {', '.join(others)}, p5x\np5x.work()"
    found = tool.bisect(script, "--good-env", "good.txt", "--bad-env", "bad.txt")
    assert [c["package"] for c in found["culprits"]] == ["p5x"]
    assert found["environments"] == 4  # both ends, the culprit alone, and the bad end without it


@pytest.mark.slow
def test_ctrl_c_gives_the_best_answer_so_far_and_the_way_on(tool, index):
    index.series([FINE] * 5 + [HANG] * 3)
    tool.write("case.py", CASE)
    words = [
        "bisect",
        "--case",
        "case.py",
        "--package",
        "lib",
        "--good",
        "1.0",
        "--bad",
        "1.7",
        "--timeout",
        "60s",
    ]
    with tool.start(*words) as process:
        next(line for line in process.stderr if "it looks like 1.5" in line and "left" in line)
        process.send_signal(signal.SIGINT)
        said = " ".join(process.communicate()[0].split())
    assert process.returncode == 130
    assert "not proven: it looks like 1.5" in said and "run the same command again" in said
