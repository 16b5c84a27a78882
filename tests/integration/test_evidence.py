"""Trials that look like evidence and are not, with real processes."""

import os
import sys
from pathlib import Path

import pytest

from tests.support.index import CASE, CRASH, FINE
from tests.support.repos import UNBUILDABLE, Repo
from tests.support.tool import fields, outcomes

ENDS = "--package", "lib", "--good", "1.0", "--bad", "1.3"
NUMBERED = [f"N = {number}\n{FINE}" for number in range(4)]


def said(found):
    return " ".join(found["notes"])


def test_the_proof_is_in_the_json_and_in_every_report(tool, index):
    index.series([FINE, FINE, CRASH, CRASH])
    proof = tool.bisect(CASE, *ENDS)["proof"]
    assert [Path(proof[side]["lock"]).read_text() for side in ("good", "bad")] == [
        "lib==1.1\n",
        "lib==1.2\n",
    ]
    assert (
        proof["good"]["failures"] == 0
        and proof["bad"]["failures"] >= 2
        and proof["differs"] == ["lib"]
    )
    for name in ("text", "markdown", "html", "junit"):
        assert "alternating trials" in tool("report", "--format", name).stdout


@pytest.mark.slow
def test_an_edited_helper_outside_the_case_is_noticed(tool, index):
    index.series(NUMBERED)
    script = tool.write("away/repro.py", "import lib, helper\nassert lib.N < helper.LIMIT")
    for limit in ("1", "3  # edited"):
        tool.write("away/helper.py", f"LIMIT = {limit}")
        found = tool.json("bisect", *ENDS, "--", "python", script)
    assert found["first_bad"] == "1.3" and "earlier runs were dropped" in said(found)


@pytest.mark.slow
@pytest.mark.parametrize("stale", [True, False])
def test_a_kept_tree_is_built_again_for_the_proof(tool, index, tmp_path, stale):
    index.add("setuptools", "1.0", day="2019-01-01"), index.add("wheel", "1.0", day="2019-01-01")
    repo = Repo(tmp_path / "repo")
    code = [
        f"N = {n}\ndef work():\n    import lib_made\n    assert lib_made.N < 4" for n in range(6)
    ]
    commits = [repo.commit(text) for text in code]
    build = f"{'test -e lib_made.py || ' * stale}cp lib.py lib_made.py; python -c "
    build += "'import backend, os; backend.build_wheel(os.environ[\"BISECTOR_WHEEL_DIR\"])'"
    found = tool.bisect(CASE, "--repo", repo, "--good", commits[0], "--build", build)
    assert (found["commit"], "clean one" in said(found)) == (commits[4], stale)
    assert found["rebuilds"] == (1 if stale else 2)


@pytest.mark.slow
def test_trials_that_share_a_file_fail_no_release(tool, index, tmp_path):
    index.series([FINE] * 4)
    script = f"""
        import os, time
        os.mkdir({str(tmp_path / "busy")!r})
        time.sleep(0.25)
        os.rmdir({str(tmp_path / "busy")!r})
    """
    found = tool.bisect(script, *ENDS, "--jobs", 2, "--max-trials", 30, code=1)
    assert found["status"] == "not_reproduced" and "one at a time" in said(found)


def test_a_fix_is_reported_for_each_release_line(tool, index):
    days = {
        "1.2.8": "01-01",
        "1.3.0": "02-01",
        "1.3.1": "03-01",
        "1.2.9": "03-02",
        "1.3.2": "04-01",
    }
    for version, day in days.items():
        index.add("lib", version, CRASH if day < "03" else FINE, day=f"2020-{day}")
    found = tool.bisect(CASE, "--package", "lib", "--good", "1.3.2", "--bad", "1.2.8")
    assert [line["first_fixed"] for line in found["lines"]] == ["1.2.9", "1.3.1"]
    assert "fixed in lib 1.2.9 and 1.3.1" in found["summary"]


def test_a_backported_fix_does_not_make_the_next_line_the_culprit(tool, index):
    for version, month, code in [
        ("1.0.0", 1, FINE),
        ("1.0.1", 2, CRASH),
        ("1.1.0", 3, CRASH),
        ("1.0.2", 4, FINE),
    ]:
        index.add("lib", version, code, day=f"2020-0{month}-01")
    asked = "--package", "lib", "--bad", "1.1.0"
    assert tool.bisect(CASE, *asked)["first_bad"] == "1.0.1"
    found = tool.bisect(CASE, *asked, "--good", "1.0.2", code=1)
    assert found["status"] == "inconclusive" and "already fails" in said(found)


TWO_CLASSES = """
    import ctypes, time
    class Conv:
        def forward(self):
            if {n} == 2: {fault}
    class Attn:
        def forward(self):
            if {n} == 3: {fault}
    def work():
        Conv().forward(), Attn().forward()
"""


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["raise NotImplementedError", "ctypes.string_at(0)"])
def test_one_method_name_in_two_classes_is_two_bugs(tool, index, fault):
    index.series([TWO_CLASSES.format(n=n, fault=fault) for n in range(4)])
    found = tool.bisect(CASE, *ENDS)
    assert found["suspects"] == ["1.2", "1.3"] and "in lib.Conv" in said(found)


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        "def close(a): assert not a, 'far'\nclose(lib.N == 2)\nclose(lib.N == 3)",
        "if lib.N > 1: raise RuntimeError(f'CUDA error: {lib.N}00')",
        "print(['', '', 'no data', 'loss is nan'][lib.N])\nraise SystemExit(lib.N > 1)",
    ],
)
def test_lines_codes_and_last_words_tell_bugs_apart(tool, index, script):
    index.series(NUMBERED)
    assert tool.bisect(f"import lib\n{script}", *ENDS)["suspects"] == ["1.2", "1.3"]


def test_a_function_that_moved_is_the_same_bug(tool, index):
    for n, home in enumerate(["old", "old", "old", "new"]):
        files = {
            "lib/__init__.py": f"from .{home} import work",
            f"lib/{home}.py": CRASH if n else FINE,
        }
        index.add("lib", f"1.{n}", files=files)
    assert tool.bisect(CASE, *ENDS)["first_bad"] == "1.1"


def test_match_does_not_read_quoted_source_and_shows_both_failures(tool, index):
    index.series(NUMBERED)
    script = (
        "import lib\nassert [1, {}.get, 0, 0][lib.N] and (lib.N != 1 or {}[1]), 'wrong ' + "
        "'ab'[lib.N % 2]"
    )
    found = tool.bisect(script, *ENDS, "--match", "wrong")
    assert fields(found, "suspects", "bad_end_signature") == (
        ["1.1", "1.2"],
        "AssertionError in <module>: wrong b",
    )


def test_match_on_a_warning_and_an_exception_in_a_thread_are_explained(tool, index):
    index.series([FINE] * 4)
    script = (
        "import threading, warnings\nwarnings.warn('soon "
        "gone')\nthreading.Thread(target=[].pop).start()"
    )
    found = tool.bisect(script, *ENDS, "--match", "soon gone", "--max-trials", 4, code=1)
    assert "only trials that pass" in said(found) and "IndexError in thread" in said(found)


def test_exit_125_cannot_test_but_is_a_crash_in_a_run(tool, index):
    index.series(NUMBERED)
    script = "import lib\nraise SystemExit([0, 125, 1, 1][lib.N])"
    assert tool.bisect(script, *ENDS)["suspects"] == ["1.1", "1.2"]
    assert tool.cell("raise SystemExit(125)")["outcome"] == "crash"


def test_a_file_that_hides_the_package_is_named(tool, index):
    index.series([FINE, FINE, CRASH, CRASH], files={"tests/__init__.py": ""})
    tool.write("tests/__init__.py", "")
    assert tool.bisect(f"import tests\n{CASE}", *ENDS, "--file", "tests")["first_bad"] == "1.2"
    tool.write("lib.py", FINE)
    assert "lib.py hides the installed lib" in tool.error(
        "bisect", "--case=case.py", *ENDS, "--file=lib.py"
    )


@pytest.mark.slow
def test_a_tool_that_a_script_takes_from_the_host_tests_nothing(tool, index):
    index.series([FINE, FINE, CRASH, CRASH])
    tool.write("bin/trainer", f"#!{sys.executable}\nprint('trained')").chmod(0o755)
    tool.write("run.sh", "python -c 'import lib'\ntrainer")
    env = {"PATH": f"{tool.folder}/bin:{os.environ['PATH']}"}
    found = tool.json("bisect", "--case", "run.sh", *ENDS, env=env, code=1)
    assert found["status"] == "inconclusive" and "machine's own 'trainer'" in said(found)
    called = f"import subprocess\nassert subprocess.getoutput('trainer') == 'trained'\n{CASE}"
    assert tool.bisect(called, *ENDS, env=env)["first_bad"] == "1.2"


def test_an_unbuildable_merge_base_keeps_its_warning(tool, tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit(CRASH), repo.commit(files=UNBUILDABLE)
    repo.git("switch", "--quiet", "--create", "release")
    repo.commit(FINE)
    repo.git("switch", "--quiet", "main")
    repo.commit()
    found = tool.bisect(CASE, "--repo", repo, "--good", "release", "--bad", "main")
    assert found["status"] == "range" and "on the branch of" in said(found)


@pytest.mark.slow
def test_a_culprit_in_a_merged_history_that_shares_no_commit(tool, tmp_path):
    repo = Repo(tmp_path / "repo")
    first = repo.commit()
    repo.git("switch", "--quiet", "--create", "copy")
    repo.git("checkout", "--quiet", "--orphan", "other")
    culprit = [repo.commit(), repo.commit(files={"lib_bug.py": ""}), repo.commit()][1]
    repo.git("switch", "--quiet", "main")
    repo.git("merge", "--quiet", "--no-edit", "--allow-unrelated-histories", "other")
    script = "import importlib.util\nassert not importlib.util.find_spec('lib_bug')"
    assert tool.bisect(script, "--repo", repo, "--good", first)["commit"] == culprit


@pytest.mark.slow
def test_build_variables_are_part_of_an_environment(tool, index):
    record = "import os\nopen('lib.py', 'w').write(f'FLAGS = {os.environ.get(\"CFLAGS\")!r}')"
    index.add_sdist("lib", "1.0", {"before.py": record})
    matrix = tool.matrix({"a": "import lib\nassert lib.FLAGS != '-O3'"}, packages={"lib": "1.0"})
    runs = [tool.cells(matrix, env={"CFLAGS": flags}) for flags in ("", "-O3", "-O1")]
    assert list(map(outcomes, runs)) == [["pass"], ["crash"], ["pass"]]


def test_a_changed_variable_or_data_shows_against_the_baseline(tool):
    tool.write("far/rows", "1")
    tool.write("set/index", "").with_name("part").symlink_to(tool.folder / "far")
    script = "assert open('data/part/rows').read() == '1'"
    matrix = tool.matrix({"a": script}, {"data": {"data": "set"}, "pass-env": ["MODE"]})
    tool("run", matrix, env={"MODE": "first-mode"})
    tool.write("far/rows", "22")
    [change] = tool.json("run", matrix, "--baseline=latest", env={"MODE": "other-mode"})["changes"]
    assert [text.partition(" (")[0] for text in change["differences"]] == ["data data", "$MODE"]
    assert "other-mode" not in tool.everything_kept()
