"""Slower, bigger or different, through the command. Every step is far above any machine's noise."""

import pytest

from tests.support.index import CASE, CRASH
from tests.support.repos import Repo
from tests.support.tool import fields

LIB = "--package", "lib", "--good", "1.0"
LOSS = "--metric", r"loss (\S+)"


def doing(*lines):
    return [line and f"import os, sys, time\ndef work():\n    {line}\n" for line in lines]


def losses(*values):
    return doing(*(f"print('loss 9'); print('loss {value}')" for value in values))


def search(tool, index, codes, *words, **options):
    index.series(codes)
    return tool.bisect(CASE, *LIB, "--bad", f"1.{len(codes) - 1}", *words, **options)


def steps(found):
    return [(step["first_bad"], step["before"], step["after"]) for step in found["steps"]]


def test_every_step_of_a_metric_is_reported_and_drawn(tool, index):
    codes = losses(10, 12, 12, 20, 20)
    codes[2] = CRASH  # no evidence, so the second step could be at either of two
    found = search(tool, index, codes, *LOSS)
    assert fields(found, "status", "suspects") == ("range", ["1.2", "1.3"])
    assert steps(found) == [("1.1", 10, 12), ("1.3", 12, 20)]
    assert [step["share"] for step in found["steps"]] == [0.2, 0.8]
    assert "12 -> 20 (+67%, 80% of the whole change)" in tool("report").stdout
    assert tool("report", "--format", "html").stdout.count('<g class="step">') == 2


@pytest.mark.parametrize(
    ("values", "after"),
    [
        ((1, 1, "nan"), "nan"),
        pytest.param((1, 1, "-inf"), "-inf", marks=pytest.mark.slow),
        pytest.param((0, 0, -2), -2, marks=pytest.mark.slow),
        pytest.param((1, 1, 1 + 2**-50), 1 + 2**-50, marks=pytest.mark.slow),
    ],
)
@pytest.mark.heavy
def test_any_number_is_a_value(tool, index, values, after):
    found = search(tool, index, losses(*values), *LOSS)
    assert (found["first_bad"], steps(found)) == ("1.2", [("1.2", values[0], after)])
    assert found["proof"]["bad"]["failures"] == found["proof"]["bad"]["trials"] >= 4


@pytest.mark.heavy
def test_a_drift_is_a_range_and_a_tolerance_hides_it(tool, index):
    found = search(tool, index, losses(*range(100, 107)), *LOSS)
    assert fields(found, "status", "first_bad", "steps") == ("range", None, [])
    found = tool.bisect(CASE, *LIB, "--bad", "1.6", *LOSS, "--tolerance", "10%", code=1)
    assert found["status"] == "not_reproduced" and found["ruled_out_change"] == pytest.approx(0.1)


@pytest.mark.heavy
@pytest.mark.parametrize("words", [LOSS, ("--symptom", "output")])
def test_a_spike_came_and_went(tool, index, words):
    index.series(losses(1, 1, 5, 1, 1))
    found = tool.bisect(CASE, "--package", "lib", "--versions", ">=1", *words)
    assert fields(found, "last_good", "first_bad", "first_fixed") == ("1.1", "1.2", "1.3")


@pytest.mark.heavy
@pytest.mark.parametrize("words", [LOSS, ("--symptom", "output")])
def test_a_dependency_is_blamed_by_release_by_date_and_by_lock(tool, index, words):
    index.series(losses(1, 1, 2, 2), "dep")
    index.series(["from dep import work"] * 4, requires=["dep"])
    good, bad = tool.write("good", "lib==1.0\ndep==1.0"), tool.write("bad", "lib==1.3\ndep==1.3")
    for question in (
        LIB,
        ("--with", "lib", "--good-date", "2020-01-03"),
        ("--good-env", good, "--bad-env", bad),
    ):
        found = tool.bisect(CASE, *question, *words)
        assert found["culprits"] == [{"package": "dep", "last_good": "1.1", "first_bad": "1.2"}]
        assert found["steps"] and found["proof"]["differs"] == ["dep"]


@pytest.mark.heavy
def test_a_wait_is_found_in_wall_time_and_never_cut_short(tool, tmp_path):
    repo = Repo(tmp_path / "repo")
    commits = [repo.commit(code) for code in doing(*["time.sleep(0.2)"] * 2, "time.sleep(1.2)")]
    words = "--repo", repo, "--good", commits[0], "--symptom", "slower", "--timeout", "1"
    assert fields(tool.bisect(CASE, *words), "commit", "measure") == (commits[2], "wall time")


@pytest.mark.heavy
def test_memory_is_that_of_all_processes(either, index):
    forks = "[os.fork() or (b'x' * 40_000_000, time.sleep(0.3), os._exit(0)) for _ in range({0})]"
    codes = doing(*(f"{forks}; [os.wait() for _ in range({{0}})]".format(n) for n in (1, 1, 3)))
    index.series(codes)
    found = either.bisect(CASE, *LIB, "--bad", "1.2", "--symptom", "memory")
    [(first_bad, before, after)] = steps(found)
    assert first_bad == "1.2" and 70e6 < after - before < 95e6


def test_a_run_records_cpu_time_and_memory_of_the_case_alone(tool):
    tool.write("large.bin", "x" * 60_000_000)
    scripts = {"idle": "import time; time.sleep(0.3)", "large": "x = b'x' * 200_000_000"}
    idle, large = tool.cells(tool.matrix(scripts, {"files": ["large.bin"]}))
    assert idle["peak_memory"] < 30e6 and 200e6 < large["peak_memory"] < 230e6
    assert 0 < idle["cpu_seconds"] < idle["seconds"]


def test_output_is_standard_output_less_what_varies(tool, index):
    line = "print(time.time(), 'loss', {}); print({}, file=sys.stderr); print(__file__)"
    codes = doing(*(line.format(loss, n) for n, loss in enumerate((0.25, 0.25, 0.251, 0.5))))
    found = search(tool, index, codes, "--symptom", "output")
    assert found["first_bad"] == "1.2"
    assert [(label, after.split()[-1]) for label, _, after in steps(found)] == [
        ("1.2", "0.251"),
        ("1.3", "0.5"),
    ]


@pytest.mark.parametrize(
    ("line", "words", "said"),
    [
        ("print('done')", LOSS, "matches nothing"),
        ("print('loss high')", LOSS, "captures 'high', which is no number"),
        ("pass", ("--metric", "loss"), "has no group"),
        ("pass", ("--tolerance", "1e-3"), "needs --metric"),
        ("pass", (*LOSS, "--tolerance", "-1"), "not a relative change"),
        ("print('at', time.time())", ("--symptom", "output"), "every line"),
    ],
)
@pytest.mark.slow
def test_what_cannot_be_compared_is_refused(tool, index, line, words, said):
    index.series(doing(line, line))
    tool.write("case.py", CASE)
    assert said in tool.error("bisect", "--case", "case.py", *LIB, "--bad", "1.1", *words)
    assert len(tool.stored_trials()) < 10
