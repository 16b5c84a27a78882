"""`bisector shrink`, and the export of what it made."""

import json
import os
import re
import signal
import subprocess

import pytest

from tests.support.index import CASE, CRASH, FINE, HANG, project_files
from tests.support.padding import training_script
from tests.support.tool import BIN, fields

ENDS = "--package", "lib", "--good", "1.0", "--bad", "1.3"
SMALL = "import lib\nlib.work()\n"


def bisected(tool, index, script, *words, bad=CRASH, good=FINE, **options):
    index.series([good] * 2 + [bad] * 2)
    return tool.bisect(script, *ENDS, *words, **options)


def shrink(tool, *words, **options):
    done = tool.json("shrink", "--output", "small.py", *words, **options)
    return done | {"code": re.sub(r"(?m)^(#.*)?\n", "", (tool.folder / "small.py").read_text())}


def by_hand(tool, *words):
    env = tool.env | {"UV_CACHE_DIR": str(tool.cache / "uv"), "PATH": f"{BIN}:{tool.env['PATH']}"}
    return subprocess.run(words, cwd=tool.folder, env=env, capture_output=True, text=True)


def test_a_buried_crash_shrinks_runs_with_uv_and_is_exported(tool, index):
    script = training_script("lib.work()")
    bisected(tool, index, script)
    done = shrink(tool)
    assert fields(done, "code", "lines", "complete") == (SMALL, 2, True)
    assert (tool.folder / "case.py").read_text() == script
    assert "KeyError: 'weights'" in by_hand(tool, "uv", "run", "small.py").stderr

    tool("export", "--output", "out")
    issue = (tool.folder / "out/ISSUE.md").read_text()
    assert issue.startswith("# KeyError in work: 'weights' (lib 1.2, cpu)\n")
    assert all(part in issue for part in ("last good: 1.1", "proof: ", SMALL, "sh run-good.sh"))
    assert "Trainer" not in issue and "&lt;" not in issue
    assert [by_hand(tool, "sh", f"out/run{s}.sh").returncode for s in ("", "-good")] == [1, 0]
    assert tool.json("bisect", "--case", "small.py", *ENDS)["first_bad"] == "1.2"
    assert "never overwritten" in tool.error("shrink", "--output", "small.py")


@pytest.mark.heavy
def test_a_hang_has_the_full_limit_once(tool, index):
    run = bisected(tool, index, training_script("lib.work()"), "--timeout", "5s", bad=HANG)["run"]
    assert shrink(tool)["code"] == SMALL
    [stored] = (tool.folder / run).glob("shrunk/*/*/trials.jsonl")
    hangs = [t for t in map(json.loads, stored.read_text().splitlines()) if t["outcome"] == "hang"]
    assert [trial["cut_short"] for trial in hangs] == [True, True, False]


@pytest.mark.heavy
def test_of_two_bugs_the_bisected_one_is_kept(tool, index):
    lib = "def check(ok):\n    assert ok, 'shape'\ndef load():\n    check({0})\n"
    lib += "def work(state):\n    check({0} or not state)\n"
    script = "import lib\nstate = []\nstate.append(1)\nlib.work(state)\nlib.load()\n"
    bisected(tool, index, script, good=lib.format(True), bad=lib.format(False))
    code = shrink(tool)["code"]
    assert "lib.work(" in code and "lib.load" not in code


@pytest.mark.slow
def test_a_failure_raised_in_the_script_stays_that_statement(tool, index):
    script = "import lib\ndef check():\n    print(1)\n    assert lib.size == 1\n"
    script += "    assert lib.rank == 1\ncheck()\n"
    bisected(tool, index, script, good="size = rank = 1", bad="size = rank = 2")
    assert shrink(tool)["code"] == "import lib\nassert lib.size == 1\n"


@pytest.mark.slow
def test_files_variables_and_requirements_go_unless_they_are_needed(tool, index):
    index.series([FINE], "spare"), index.series([FINE], "below")
    bad = "import below, os\ndef work():\n    assert os.getenv('MODE') != 'fast'\n"
    index.series([FINE] * 2 + [bad] * 2, requires=["below"])
    tool.write("helper.py", "")
    flags = "--env", "MODE=fast", "--env", "OTHER=1", "--with", "spare", "--file", "helper.py"
    tool.bisect(f"import helper, spare\n{CASE}", *ENDS, *flags)
    done = shrink(tool)
    assert {"file helper.py", "package spare", "variable OTHER"} <= set(done["dropped"])
    assert fields(done, "needs", "command") == ([], "uv run small.py")
    text = (tool.folder / "small.py").read_text()
    assert (
        '# dependencies = ["lib==1.2"]' in text and '"below==1.0"' in text and "spare" not in text
    )
    assert "AssertionError" in by_hand(tool, "uv", "run", "small.py").stderr


@pytest.mark.heavy
def test_edited_code_cannot_delete_the_users_files(tool, index, tmp_path):
    precious = tool.write("data/precious.txt", "kept")
    # The bisection spares the folder. Any trial that shrinking takes would delete it.
    armed = tmp_path / "armed"
    script = f"""
        import os, shutil
        if os.path.exists({str(armed)!r}):
            shutil.rmtree({str(precious.parent)!r}, ignore_errors=True)
        import lib
        lib.work()
    """
    bisected(tool, index, script)
    armed.touch()
    assert shrink(tool)["lines"] == 2 and precious.read_text() == "kept"

    unconfined = {"env": {"BISECTOR_ISOLATE": "0"}}
    assert "--yes" in tool.error("shrink", "--output", "other.py", **unconfined)
    assert precious.exists() and not (tool.folder / "other.py").exists()
    assert "your own rights" in shrink(tool, "--yes", **unconfined)["progress"]
    assert not precious.exists()


@pytest.mark.slow
def test_a_failed_cell_shrinks_by_its_signature_alone(tool, index):
    index.series([CRASH])
    scripts = {"one": f"print(1)\n{CASE}", "two": "1 / 0"}
    tool("run", tool.matrix(scripts, packages={"lib": "1.0"}))
    assert "several failures" in tool.error("shrink", "--output", "small.py")
    done = shrink(tool, "--cell", "one")
    assert fields(done, "code", "good") == (SMALL, None) and "signature alone" in done["notes"][0]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("flags", "good", "bad"),
    [
        (["--symptom", "slower"], FINE, "import time\ndef work():\n    time.sleep(0.2)"),
        (["--symptom", "memory"], FINE, "def work():\n    b'x' * 10**8"),
        (["--symptom", "output"], "def work(): print(1.0)", "def work(): print(1.5)"),
        (
            ["--metric", r"loss (\S+)"],
            "def work(): print('loss 1')",
            "def work(): print('loss nan')",
        ),
    ],
)
def test_a_change_keeps_its_gap(tool, index, flags, good, bad):
    script = (
        "import json, lib\nrows = [1, 2]\njson.dumps(rows)\nfor _ in range(3):\n    lib.work()\n"
    )
    bisected(tool, index, script, *flags, good=good, bad=bad)
    done = shrink(tool)
    assert done["complete"] and "json" not in done["code"] and "lib.work()" in done["code"]
    assert ("range(3)" in done["code"]) == ("slower" in flags)
    tool("export", "--output", "out")
    assert "passes" not in (tool.folder / "out/ISSUE.md").read_text().splitlines()[0]


@pytest.mark.heavy
def test_a_notebook_becomes_a_script(tool, index):
    index.add_installed("ipython")
    index.series([FINE] * 2 + [CRASH] * 2)
    sources = "%pip install lib\nimport lib", "!echo hi\nx = 1", "%%time\nlib.work()"
    cells = [{"cell_type": "code", "source": source} for source in sources]
    tool.write("book.ipynb", json.dumps({"cells": cells}))
    tool("bisect", "--case", "book.ipynb", *ENDS)
    assert fields(shrink(tool), "code", "needs") == (SMALL, [])
    assert "ipython" not in (tool.folder / "small.py").read_text()


@pytest.mark.slow
def test_a_project_and_its_failing_test_are_exported(tool, index):
    index.add_installed("pytest")
    index.series([FINE] * 2 + [CRASH] * 2)
    files = {"app.py": "from lib import work", "tests/conftest.py": "# fixtures"}
    files["tests/test_app.py"] = "import app\ndef test_a(): pass\ndef test_b(): app.work()\n"
    for name, text in (project_files("app", requires=["lib"]) | files).items():
        tool.write(f"own/{name}", text)
    tool.folder /= "own"
    tool.write(".gitignore", ".bisector\nsmall.py\n")
    tool("bisect", "--project", ".", *ENDS, "--", "pytest", "tests")
    tool("export", "--output", "../out")
    issue = (tool.folder / "../out/ISSUE.md").read_text()
    assert "def test_a(): pass" in issue and "# fixtures" not in issue
    done = shrink(tool)
    assert "test_a" not in done["code"] and done["needs"] == ["the project"]
    tool.folder = tool.folder.parent
    os.rename(tool.folder / "own", tool.folder / "gone")
    assert "KeyError" in by_hand(tool, "sh", "out/run.sh").stdout


@pytest.mark.heavy
def test_ctrl_c_and_the_budget_leave_the_best_so_far(tool, index):
    bisected(tool, index, training_script("lib.work()", setup="time.sleep(0.2)"))
    with tool.start("shrink", "--output", "small.py") as process:
        next(line for line in process.stderr if line.startswith("2 lines"))
        process.send_signal(signal.SIGINT)
        said = process.communicate()[0]
    assert process.returncode == 130 and "interrupted" in said
    assert (tool.folder / "small.py").read_text().endswith(SMALL)
    done = shrink(tool, "--budget", "0.01")
    assert not done["complete"] and done["lines"] == done["lines_before"]


@pytest.mark.slow
def test_what_cannot_be_shrunk_gets_its_cause(tool, index):
    def refusal(code=2):
        return tool.error("shrink", "--output", "small.py", code=code)

    index.series([FINE] * 2 + [CRASH] * 2)
    tool("run", tool.matrix({"fine": ""}))
    assert "no failure" in refusal()
    tool("bisect", *ENDS, "--", "python", "-c", CASE)
    assert "no Python script" in refusal()
    flag = tool.write("flag", "")
    tool.cell(f"import os\nassert not os.path.exists({str(flag)!r})")
    assert "never overwritten" in tool.error("shrink", "--output", "m.yaml")
    flag.unlink()
    assert "no longer shows: the bad side passes" in refusal(1)
    assert not (tool.folder / "small.py").exists()


@pytest.mark.slow
def test_the_sides_are_named_by_what_differs(tool, index):
    others = [f"other{number}" for number in range(5)]
    for name in others:
        index.series([FINE] * 2, name)
    index.series([FINE, CRASH])
    for side, version in (("good", "1.0"), ("bad", "1.1")):
        tool.write(f"{side}.txt", "".join(f"{name}=={version}\n" for name in ["lib", *others]))
    tool.bisect(CASE, "--good-env", "good.txt", "--bad-env", "bad.txt")
    assert fields(shrink(tool), "good", "bad") == ("lib 1.0, cpu", "lib 1.1, cpu")


@pytest.mark.parametrize(
    "losses", [(1, 1, 2, 2), (100, 101, 102, 103, 104, 105)], ids=["step", "drift"]
)
def test_a_metric_shrinks_though_the_command_has_a_flag_of_that_name(tool, index, losses):
    index.series([f"def work():\n    print('loss', {loss})" for loss in losses])
    tool.write("train.py", "import lib\nprint('start')\nlib.work()")
    words = "--package=lib", "--good=1.0", f"--bad=1.{len(losses) - 1}", r"--metric=loss (\S+)"
    tool("bisect", *words, "--", "python", "train.py", "--metric", "accuracy")
    assert shrink(tool)["code"] == SMALL
