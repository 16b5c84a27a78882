"""Bisecting releases on a generated index."""

import json
import signal

import pytest

from tests.support.index import CASE, CRASH, FINE, HANG, OTHER
from tests.support.tool import fields, wait_for

BOUNDARY = "status", "last_good", "first_bad"


def ends(good, bad):
    return "--package", "lib", "--good", good, "--bad", bad


def flaky(share, counter):
    """Fails in this share of its trials, in an order that a seed fixes."""
    return f"""
        import os, random
        def work():
            with open({str(counter)!r}, "ab") as file:
                file.write(b".")
                file.flush()
                if random.Random(file.tell()).random() < {share}:
                    raise KeyError("weights")
    """


@pytest.mark.heavy
def test_the_first_bad_release_is_found_in_few_trials_and_then_only_proven(tool, index):
    index.series([FINE] * 21 + [CRASH] * 11)
    found = tool.bisect(CASE, *ends("1.0", "1.31"))
    assert fields(found, *BOUNDARY, "failure_rate") == ("found", "1.20", "1.21", 1.0)
    assert found["signature"] == "KeyError in work: 'weights'"
    assert found["confidence"] >= 0.99 and found["trials"] <= 17 and found["environments"] <= 10
    summary = tool("bisect", "--case", "case.py", *ends("1.0", "1.31"))
    assert "building" not in summary.stderr and summary.stderr.count("] pass") == 3
    for part in ("1.20", "2020-07-29", "KeyError in work", "lib.py", "bisector bisect --case"):
        assert part in summary.stdout


@pytest.mark.slow
def test_a_matrix_supplies_everything_but_the_cases_name(tool, index):
    index.series([CRASH, CRASH, FINE, FINE])
    tool.write("case.py", CASE)
    tool.write("matrices/m.yaml", "packages: {lib: 1.x}\ncases: {mine: {script: ../case.py}}")
    assert fields(tool.json("bisect", "--case", "mine"), "status", "first_fixed") == (
        "found",
        "1.2",
    )


@pytest.mark.slow
def test_a_command_can_be_bisected(tool, index):
    index.series([FINE, FINE, CRASH])
    found = tool.json("bisect", *ends("1.0", "1.2"), "--", "python", "-c", CASE)
    assert found["first_bad"] == "1.2"


@pytest.mark.heavy
def test_a_flaky_failure_is_found_with_its_rate(tool, index, tmp_path):
    index.series([FINE] * 9 + [flaky(0.3, tmp_path / "counter")] * 7)
    found = tool.bisect(CASE, *ends("1.0", "1.15"), "--jobs", 1)
    assert fields(found, *BOUNDARY) == ("found", "1.8", "1.9")
    assert 0.1 < found["failure_rate"] < 0.6


@pytest.mark.slow
def test_a_background_rate_does_not_move_the_boundary(tool, index, tmp_path):
    counter = tmp_path / "counter"
    index.series([flaky(0.05, counter)] * 5 + [flaky(0.6, counter)] * 3)
    found = tool.bisect(CASE, *ends("1.0", "1.7"), "--jobs", 1)
    assert fields(found, *BOUNDARY) == ("found", "1.4", "1.5")


def test_other_failures_and_unbuildable_releases_are_no_evidence(tool, index):
    index.series([FINE, OTHER, None, OTHER, None, FINE, CRASH, None, CRASH])
    assert fields(tool.bisect(CASE, *ends("1.0", "1.8")), *BOUNDARY) == ("found", "1.5", "1.6")


@pytest.mark.slow
def test_untestable_releases_at_the_boundary_give_every_suspect(tool, index):
    index.series([FINE, FINE, None, OTHER, CRASH, CRASH])
    found = tool.bisect(CASE, *ends("1.0", "1.5"))
    assert fields(found, *BOUNDARY, "suspects") == ("range", "1.1", None, ["1.2", "1.3", "1.4"])


@pytest.mark.heavy
def test_a_changed_symptom_is_no_fix(tool, index):
    index.series([CRASH, CRASH, OTHER, OTHER, FINE, FINE])
    found = tool.bisect(CASE, *ends("1.5", "1.0"))
    assert fields(found, "status", "first_fixed") == ("found", "1.4")
    assert "At 1.2 the symptom changes" in " ".join(found["notes"])


@pytest.mark.slow
def test_two_passing_ends_say_what_was_ruled_out_and_what_to_try(tool, index):
    index.series([FINE] * 3)
    found = tool.bisect(CASE, *ends("1.0", "1.2"), code=1)
    assert fields(found, *BOUNDARY) == ("not_reproduced", None, None)
    assert found["ruled_out_rate"] < 0.1
    assert "Between the ends" in found["notes"][0] and "--deps latest" in found["notes"][-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "kind"),
    [(CASE, "KeyError"), ("import absent", "ModuleNotFoundError"), ("def (", "SyntaxError")],
)
def test_what_fails_everywhere_is_shown_and_not_bisected(tool, index, script, kind):
    index.series([CRASH] * 8)
    found = tool.bisect(script, *ends("1.0", "1.7"), code=1)
    assert fields(found, "status", "first_bad", "environments") == ("always_bad", None, 2)
    assert found["signature"].startswith(kind)


@pytest.mark.slow
@pytest.mark.parametrize("end", [("--good", "1.0"), ("--bad", "1.19")])
def test_a_missing_end_is_found_by_widening(tool, index, end):
    index.series([FINE] * 11 + [CRASH] * 9)
    assert tool.bisect(CASE, "--package", "lib", *end)["first_bad"] == "1.11"


@pytest.mark.heavy
def test_versions_finds_one_yanked_release_and_each_other_window(tool, index):
    segfault = "import ctypes\ndef work():\n    ctypes.string_at(0)"
    for number, code in enumerate([FINE, FINE, segfault, FINE, CRASH, CRASH, FINE]):
        index.add("lib", f"1.{number}", code, yanked=code == segfault)
    asked = "--package", "lib", "--versions", ">=1.0"
    found = tool.bisect(CASE, *asked)
    assert fields(found, *BOUNDARY, "first_fixed") == ("found", "1.1", "1.2", "1.3")
    assert [window["first_bad"] for window in found["windows"]] == ["1.2", "1.4"]
    for narrower in (("--match", "weights"), ("--match", "KeyError", "--symptom", "crash")):
        chosen = tool.bisect(CASE, *asked, *narrower)
        assert fields(chosen, "first_bad", "first_fixed") == ("1.4", "1.6")


def test_versions_with_nothing_older_that_passes(tool, index):
    index.series([None, CRASH, CRASH, FINE])
    found = tool.bisect(CASE, "--package", "lib", "--versions", "1.x")
    assert fields(found, *BOUNDARY, "first_fixed") == ("found", None, "1.1", "1.3")


@pytest.mark.slow
def test_a_hang_over_64_releases_is_waited_out_once(tool, index):
    index.series([FINE] * 37 + [HANG] * 27)
    found = tool.bisect(CASE, *ends("1.0", "1.63"), "--timeout", "8s")
    assert fields(found, *BOUNDARY) == ("found", "1.36", "1.37")
    assert found["signature"] == "hang in work (sleeping)"
    hangs = [trial for trial in tool.stored_trials() if trial["outcome"] == "hang"]
    assert sum(not trial["cut_short"] for trial in hangs) == 1 < len(hangs)


SLOW = HANG.replace("600", "2.5")


@pytest.mark.heavy
def test_a_release_that_is_only_slower_is_not_blamed(tool, index):
    index.series([FINE, FINE, SLOW, SLOW, HANG])
    found = tool.bisect(CASE, *ends("1.0", "1.4"), "--timeout", "5s")
    assert fields(found, *BOUNDARY) == ("found", "1.3", "1.4")


@pytest.mark.slow
def test_a_slow_bad_end_is_no_failure(tool, index):
    index.series([FINE, SLOW])
    for trials, status in ((3, "inconclusive"), (9, "not_reproduced")):
        words = *ends("1.0", "1.1"), "--timeout", "5s", "--max-trials", trials
        assert fields(tool.bisect(CASE, *words, code=1), "status", "signature") == (status, None)


def test_what_else_changed_at_the_boundary_is_listed(tool, index):
    index.add("dep", "1.0", day="2019-01-01")
    index.add("dep", "2.0", day="2020-01-05")
    index.series([FINE, CRASH], requires=["dep"])
    assert tool.bisect(CASE, *ends("1.0", "1.1"))["differences"] == ["dep 1.0 -> 2.0"]


def test_a_platform_that_changes_at_the_boundary_is_ruled_out(tool, index):
    index.series([FINE, FINE, CRASH, CRASH])
    exclude = [{"platform": "old", "lib": ">=1.2"}, {"platform": "new", "lib": "<1.2"}]
    keys = {"packages": {"lib": "1.x"}, "platforms": {"old": {}, "new": {}}, "exclude": exclude}
    found = tool.json("bisect", "--matrix", tool.matrix({"case": CASE}, **keys))
    assert fields(found, "first_bad", "differences") == ("1.2", ["platform old -> new"])
    assert found["proof"]["differs"] == ["lib"]


def test_nightlies_come_in_with_one_as_an_end_and_are_dated_by_name(tool, index):
    index.add("dep", "1.0", day="2023-12-01")
    index.add("dep", "2.0", day="2024-06-01")
    for day in range(1, 7):
        code = CRASH if day >= 4 else FINE
        index.add("lib", f"2.0.dev2024010{day}", code, day=False, requires=["dep"])
    found = tool.bisect(CASE, *ends("2.0.dev20240101", "2.0.dev20240106"))
    assert found["first_bad"] == "2.0.dev20240104"
    assert "dep==1.0" in tool.everything_kept() and "dep==2.0" not in tool.everything_kept()


@pytest.mark.heavy
def test_an_interrupted_search_resumes_and_counts_no_trial_twice(tool, index, tmp_path):
    index.series([FINE] * 11 + [CRASH] * 5)
    tool.write("case.py", f"import time\ntime.sleep(0.3)\n{CASE}")
    words = "--case", "case.py", *ends("1.0", "1.15")
    process = tool.start("bisect", *words, "--json")
    wait_for(lambda: len(tool.stored_trials()) >= 3)
    process.send_signal(signal.SIGINT)
    assert json.loads(process.communicate()[0])["status"] == "inconclusive"
    assert process.returncode == 130
    taken = len(tool.stored_trials())
    found = tool.json("bisect", *words)
    assert fields(found, "first_bad", "reused_trials") == ("1.11", taken)
    assert found["trials"] == len({trial["id"] for trial in tool.stored_trials()})
    assert tool.json("bisect", *words)["reused_trials"] == found["trials"]


@pytest.mark.slow
def test_an_edited_case_reuses_no_trial(tool, index):
    index.series([FINE, CRASH])
    tool.bisect(CASE, *ends("1.0", "1.1"))
    assert tool.bisect("pass", *ends("1.0", "1.1"), code=1)["status"] == "not_reproduced"


def test_too_few_trials_name_no_culprit(tool, index):
    index.series([FINE] * 8 + [CRASH] * 8)
    found = tool.bisect(CASE, *ends("1.0", "1.15"), "--max-trials", 3, code=1)
    assert fields(found, "status", "first_bad", "trials") == ("inconclusive", None, 3)


def test_a_gpu_bug_on_a_cpu_is_only_a_control(tool, index):
    index.series([FINE] * 4)
    keys = {"packages": {"lib": "1.x"}, "platforms": {"cpu": {}, "gpu": {"accelerator": "rocm"}}}
    matrix = tool.matrix({"case": CASE}, {"accelerator": "rocm"}, **keys)
    found = tool.json("bisect", "--matrix", matrix, code=1, env={"ROCR_VISIBLE_DEVICES": "99"})
    assert fields(found, "status", "environments") == ("not_reproduced", 1)
    assert found["progress"].startswith("case needs ROCm")
    assert "The bug cannot show here" in " ".join(found["notes"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--case", "mien"), "'mine'"),
        (("--case", "twice"), "--matrix"),
        (("--case", "mine", "--package", "libb"), "Did you mean 'lib'"),
        (("--case", "mine", "--good", "1.7"), "nearest are 1.0, 1.1, 1.2"),
        (("--case", "mine", "--good", "1.1", "--bad", "1.1"), "both"),
        (("--case", "mine", "--versions", ">=3"), "nearest"),
        (("--case", "mine", "--good", "1.0", "--versions", "1.x"), "two kinds"),
        (("--case", "mine", "--match", "("), "regular expression"),
        (("--case", "mine", "--confidence", "99"), "0.99"),
        (("--case", "absent.py", "--package", "lib"), "absent.py"),
    ],
)
def test_bad_arguments(tool, index, words, said):
    index.series([FINE] * 3)
    tool.write("matrices/a.yaml", "packages: {lib: 1.x}\ncases: {mine: &c {command: x}, twice: *c}")
    tool.write("matrices/b.yaml", "cases: {twice: {command: x}}")
    assert said in tool.error("bisect", *words)


def test_an_old_release_whose_version_only_conda_could_read_is_passed_over(tool, index):
    index.series([FINE, CRASH])
    index.add_sdist("lib", "0.7.0d", {"setup.py": ""})
    answer = tool.bisect(CASE, "--package", "lib", "--good", "1.0", "--bad", "1.1")
    assert answer["first_bad"] == "1.1"
