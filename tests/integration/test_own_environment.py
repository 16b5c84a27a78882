"""Searches that start from the environment in which the user's failure lives."""

import os
import subprocess
import sys

import pytest

from bisector.environments.originals import can_cover
from tests.support.index import CASE, CRASH, FINE, OTHER
from tests.support.tool import BIN, fields


def activate(tool, index, *requirements):
    folder = tool.folder / ".venv"
    uv = [BIN / "uv", "--no-config", "--no-cache", "-q"]
    subprocess.run([*uv, "venv", folder, "--python", sys.executable], check=True)
    for requirement in requirements:
        install = ["pip", "install", "--no-deps", "--python", folder, requirement]
        subprocess.run([*uv, *install, "--default-index", index.url], check=True)
    tool.env |= {"VIRTUAL_ENV": str(folder), "PATH": f"{folder}/bin:{os.environ['PATH']}"}
    return next(folder.glob("lib/*/site-packages"))


def causes(answer):
    return [(cause["name"], cause["bad"]) for cause in answer["causes"]]


def notes(answer):
    return " ".join(answer["notes"])


def bare(tool, script=CASE, **options):
    tool.write("train.py", script)
    return tool.json("bisect", "--", "python", "train.py", **options)


@pytest.mark.parametrize("isolate", ["1", pytest.param("0", marks=pytest.mark.heavy)])
def test_a_bare_command_sees_its_folder_harms_nothing_and_names_the_cause(tool, index, isolate):
    index.series([FINE, FINE, FINE, CRASH, CRASH, CRASH])
    index.series([FINE] * 6, name="other")
    site = activate(tool, index, "lib", "other")
    subprocess.run(["git", "init", "-q"], cwd=tool.folder, check=True)
    tool.write(".gitignore", "data\n")
    tool.write("data/rows.csv", "1,2")
    tool.write("helper.py", "")
    script = """
        import os, shutil, helper, lib, other
        assert open("data/rows.csv").read() == "1,2"
        shutil.rmtree("data")
        open("checkpoint", "x").close()
        open(os.path.join(os.path.dirname(lib.__file__), "litter.txt"), "w").close()
        lib.work()
    """
    answer = bare(tool, script, env={"BISECTOR_ISOLATE": isolate})
    assert causes(answer) == [("lib", "1.3")] and answer["pins"] == ["lib<1.3"]
    assert "your own environment" in answer["progress"]
    assert (tool.folder / "data/rows.csv").exists()
    assert not (tool.folder / "checkpoint").exists() and not (site / "litter.txt").exists()


@pytest.mark.slow
def test_the_folder_is_protected_by_its_whole_path_too(tool, index):
    if not can_cover(str(tool.folder)):
        pytest.skip("mount namespaces are forbidden")
    index.series([FINE, CRASH])
    activate(tool, index, "lib")
    kept = tool.write("model.pt", "weights")
    answer = bare(tool, f"import os\nos.remove({str(kept)!r})\n{CASE}")
    assert causes(answer) == [("lib", "1.1")] and kept.read_text() == "weights"


@pytest.mark.heavy
def test_the_activated_environment_keeps_its_old_and_optional_packages(tool, index):
    uses = "import importlib.util as u\ndef work():\n    assert not u.find_spec('extra')"
    index.series([FINE, FINE, uses, uses])
    index.series([FINE] * 3, name="extra")
    index.add("plugin", "1.0", requires=["lib>=1.3"])
    activate(tool, index, "lib==1.3", "extra==1.0", "plugin")
    ends = "--package", "lib", "--good", "1.0", "--bad", "1.3"
    answer = tool.bisect(CASE, *ends)
    assert fields(answer, "status", "first_bad") == ("found", "1.2")
    assert tool.bisect(CASE, *ends, "--deps=latest", "--max-trials=6", code=1)["first_bad"] is None


def test_an_edited_file_is_named_and_no_release_is_blamed(tool, index):
    index.series([FINE, CRASH])
    site = activate(tool, index, "lib")
    (site / "lib.py").write_text(OTHER)
    answer = bare(tool, code=1)
    assert fields(answer, "status", "causes") == ("inconclusive", [])
    assert "were edited: lib.py" in notes(answer) and "unrelated" in notes(answer)


@pytest.mark.slow
def test_a_copy_that_fails_where_its_original_passes_proves_nothing(tool, index):
    index.series([FINE, CRASH])
    site = activate(tool, index, "lib")
    (site / "sitecustomize.py").write_text("import lib\nlib.work = int\n")
    answer = tool.bisect(CASE, "--package", "lib", "--good", "1.0", "--bad", "1.1", code=1)
    assert answer["status"] == "inconclusive" and "no package: sitecustomize.py" in notes(answer)


@pytest.mark.slow
def test_going_back_looks_closer_where_the_case_stops_running(tool, index):
    index.series([OTHER] * 14 + [FINE] + [CRASH] * 15)
    tool.write("bad.txt", "lib==1.29\n")
    assert causes(tool.bisect(CASE, "--bad-env", "bad.txt")) == [("lib", "1.15")]


@pytest.mark.slow
def test_a_package_that_is_too_old_is_a_cause_too(tool, index):
    index.series([CRASH, CRASH, CRASH, FINE, FINE])
    activate(tool, index, "lib==1.1")
    assert bare(tool)["pins"] == ["lib>=1.3"]


@pytest.mark.slow
def test_a_bare_command_that_passes_is_not_reproduced(tool, index):
    index.series([FINE] * 3)
    activate(tool, index, "lib")
    assert bare(tool, code=1)["status"] == "not_reproduced"


@pytest.mark.heavy
@pytest.mark.parametrize("first, second", [("aa", "zz"), ("zz", "aa")])
def test_wheels_that_write_the_same_files_are_tried_in_both_orders(tool, index, first, second):
    index.add(first, "1.0", files={"lib.py": FINE + "# plain"})
    for version, code in (("1.0", FINE), ("1.1", CRASH)):
        index.add(second, version, files={"lib.py": code})
        tool.write(f"{version}.txt", f"{first}==1.0\n{second}=={version}\n")
    answer = tool.bisect(CASE, "--good-env", "1.0.txt", "--bad-env", "1.1.txt")
    assert causes(answer) == [(second, "1.1")]
    assert f"{first} and {second} write the same files" in notes(answer)


@pytest.mark.heavy
def test_a_command_that_names_its_own_python_still_tests_each_candidate(tool, index):
    index.series([FINE, CRASH, CRASH])
    activate(tool, index, "lib")
    tool.env["PATH"] = os.environ["PATH"]
    del tool.env["VIRTUAL_ENV"]
    tool.write("train.py", CASE)
    assert causes(tool.json("bisect", "--", ".venv/bin/python", "train.py")) == [("lib", "1.1")]


def test_the_shells_variables_reach_the_case_and_are_not_stored(tool, index):
    index.series([FINE, CRASH])
    script = """
        import os, lib
        assert not {"DB_PASSWORD", "PYTHONPATH", "PLAIN_NAME"} & set(os.environ)
        if len(os.environ["FAST_PATH"]) == 10:
            lib.work()
    """
    shell = {"FAST_PATH": "vectorised", "DB_PASSWORD": "letmein", "PYTHONPATH": "/nowhere"}
    shell |= {"PLAIN_NAME": "k9Xw2Lq7Zp4Rt8Vb"}
    ends = "--package", "lib", "--good", "1.0", "--bad", "1.1"
    assert tool.bisect(script, *ends, env=shell | {"WINDOWID": "1"})["first_bad"] == "1.1"
    assert "FAST_PATH" in tool.everything_kept() and "vectorised" not in tool.everything_kept()
    terminal = {"WINDOWID": "2", "TERM_SESSION_ID": "w0t1", "SSH_TTY": "/dev/pts/9"}
    assert tool.bisect(script, *ends, env=shell | terminal)["reused_trials"]


@pytest.mark.slow
def test_a_red_test_that_stops_the_suite_does_not_hide_the_good_end(tool, index):
    index.series([FINE, FINE, CRASH, CRASH])
    activate(tool, index, "lib")
    suite = """
        import unittest, lib
        class Suite(unittest.TestCase):
            def test_a(self): raise OSError("no database")
            def test_b(self): lib.work()
    """
    tool.write("test_x.py", suite)
    assert causes(tool.json("bisect", "--", "python", "-m", "unittest", "-f")) == [("lib", "1.2")]


@pytest.mark.slow
def test_an_export_holds_only_the_modules_that_the_case_imports(tool, index):
    index.series([FINE, CRASH])
    activate(tool, index, "lib")
    tool.write("steps/__init__.py", "from . import first")
    tool.write("steps/first.py", CASE)
    tool.write("notes.txt", "private")
    bare(tool, "import steps")
    tool("export", "--output", "../repro")
    case = tool.folder.parent / "repro/case"
    files = {str(path.relative_to(case)) for path in case.rglob("*") if path.is_file()}
    assert files == {"train.py", "steps/__init__.py", "steps/first.py"}


@pytest.mark.mirror
@pytest.mark.parametrize("flags", [(), ("--package=lib", "--good=1.0", "--bad=1.3")])
def test_a_good_end_that_needs_an_older_python_gets_one(tool, index, flags):
    index.series([FINE, CRASH], tag=f"cp3{sys.version_info.minor - 1}-none-any")
    index.add("lib", "1.2", CRASH), index.add("lib", "1.3", CRASH)
    activate(tool, index, "lib")
    answer = tool.bisect(CASE, *flags)
    assert causes(answer) == [("lib", "1.1")] and "The search ran on Python" in notes(answer)


@pytest.mark.slow
@pytest.mark.parametrize(
    "symptom, change", [("output", "print(2)"), ("memory", "print(1); kept = b'x' * 10**8")]
)
def test_a_bare_command_finds_a_changed_value_too(tool, index, symptom, change):
    index.series(["print(1)"] * 3 + [change] * 3)
    activate(tool, index, "lib")
    answer = tool.bisect("import lib, time\ntime.sleep(0.1)", "--symptom", symptom)
    assert causes(answer) == [("lib", "1.3")]


@pytest.mark.slow
def test_a_matrix_whose_command_names_a_python_still_tests_each_release(tool, index):
    index.series([FINE, CRASH])
    activate(tool, index, "lib")
    tool.write("train.py", CASE)
    tool.write("m.yaml", "packages: {lib: 1.x}\ncases: {a: {command: .venv/bin/python train.py}}")
    assert [cell["outcome"] for cell in tool.cells("m.yaml")] == ["pass", "crash"]


@pytest.mark.mirror
@pytest.mark.parametrize("named", [False, True])
def test_a_new_python_is_not_hidden_by_an_ancient_release_that_passes(tool, index, named):
    minor = sys.version_info.minor
    index.series(
        [FINE] * 3 + [f"import sys\ndef work(): assert sys.version_info[1] < {minor}"] * 30
    )
    activate(tool, index, "lib")
    flags = ("--package=python", f"--good=3.{minor - 1}", f"--bad=3.{minor}") if named else ()
    assert causes(tool.bisect(CASE, *flags)) == [("python", f"3.{minor}.0")]
