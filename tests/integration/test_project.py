"""The case, run as its owner runs it."""

import json
import os
from pathlib import Path

import pytest

from tests.support.index import CASE, CRASH, FINE, project_files
from tests.support.repos import Repo
from tests.support.tool import fields, outcomes

ENDS = "--package", "lib", "--good", "1.0", "--bad", "1.1"
# Packs a package folder, from the top or from src/.
PACK = """
import glob
for path in glob.glob("mine/*.py") + glob.glob("src/mine/*.py"):
    files[path.removeprefix("src/")] = open(path).read()
files["mine/compiled.py"] = ""
"""


def state(folder):
    return {p: p.lstat().st_mtime_ns for p in folder.rglob("*") if ".bisector" not in p.parts}


def project(tool, tmp_path, layout, codes):
    repo = Repo(tmp_path / "mine")
    tool.folder = repo.folder
    base = {**project_files("mine", requires=["lib"]), "lib.py": None, "before.py": PACK}
    base |= {
        "conftest.py": "",
        "pytest.ini": f"[pytest]\nfilterwarnings = error\npythonpath = {layout or '.'}",
    }
    return repo, [repo.commit(files={**base, f"{layout}mine/__init__.py": code}) for code in codes]


@pytest.mark.heavy
@pytest.mark.parametrize("layout", ["", pytest.param("src/", marks=pytest.mark.slow)])
def test_an_uncommitted_test_finds_the_guilty_release_and_the_guilty_commit(
    either, index, tmp_path, layout
):
    index.add_installed("pytest")
    index.series([FINE, "import warnings\ndef work(): warnings.warn('soon gone')"])
    calls = "import lib, mine.compiled\ndef work(): lib.work()"
    repo, commits = project(either, tmp_path, layout, [FINE, FINE, calls, f"{calls}\n"])
    either.write(f"{layout}mine/tests/test_new.py", "import mine\ndef test_a(): mine.work()")
    before, command = state(repo.folder), ("--project", ".", "--", "pytest", f"{layout}mine/tests")
    assert either.json("bisect", *ENDS, *command)["first_bad"] == "1.1"
    found = either.json("bisect", "--repo=.", "--good", commits[0], "--deps=latest", *command)
    assert fields(found, "commit", "culprits") == (commits[2], [])
    assert state(repo.folder) == before
    assert repo.git("status", "--short") == f"?? {layout}mine/tests/"


def test_a_tree_is_copied_once_and_put_back_after_each_trial(either, tmp_path):
    either.write("requirements.txt", "")
    either.write("weights.bin", os.urandom(100 * 2**20))
    (
        either.write("settings", "as saved"),
        either.write("ignored", ""),
        either.write(".gitignore", "ignored"),
    )
    Repo.git(either, "init", "--quiet")
    script = """
        import os
        print(os.stat("weights.bin").st_ctime_ns)
        assert open("settings").read() == "as saved" and not {"ignored", "out"} & set(os.listdir())
        open("settings", "w").write("changed!"), os.makedirs("out/deep"), os.remove(".gitignore")
    """
    cell = either.cell(script, "--repeat", 3, "--jobs", 1, project=".", memory="50MB")
    assert cell["counts"] == {"pass": 3}
    assert len({log.read_text() for log in either.folder.glob(".bisector/*/logs/*")}) == 1


def test_a_project_that_does_not_build_says_why_once(tool, index, tmp_path):
    index.series([FINE] * 2)
    project(tool, tmp_path, "", [FINE])
    tool.write("before.py", "raise OSError('nvcc is missing')")
    done = tool("bisect", *ENDS, "--project=.", "--", "true", code=2)
    assert (done.stdout + done.stderr).count("OSError: nvcc is missing") == 1
    assert "nvcc is missing" in Path(done.stderr.rpartition("log: ")[2].strip()).read_text()


def test_settings_are_flags(tool, index):
    index.series([FINE, CRASH])
    tool.write("set/rows", "1")
    script = """
        import os, lib
        open("out.log", "w").write(os.environ["A"] + os.environ["USE_B"] + open("rows/rows").read())
        lib.work()
    """
    flags = (
        "--env=A=a=",
        "--pass-env=USE_*",
        "--pass-env=NO_SUCH*",
        "--data=rows=set",
        "--artifact=*.log",
    )
    found = tool.bisect(
        script, *ENDS, *flags, "--memory=1GB", "--idle-timeout=1m", env={"USE_B": "b"}
    )
    assert found["first_bad"] == "1.1" and "NO_SUCH* matches no variable" in found["progress"]
    assert {path.read_text() for path in tool.folder.glob(".bisector/**/out.log")} == {"a=b1"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--env=FAST"], "NAME=VALUE"),
        (["--env=A B=1"], "--env"),
        (["--data=set"], "NAME=PATH"),
        (["--data=a/b=."], "--data"),
        (["--data=a=absent"], "absent"),
        (["--memory=4"], "--memory: '4' is not a size"),
        (["--project=absent"], "does not exist"),
        (["--project=."], "not a project"),
        (["--caches=/etc"], "below HOME"),
        (["--case=r.ipynb"], "notebook for R"),
        (["--case=cut.ipynb"], "not a notebook"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_built(tool, index, flags, said):
    tool.write("case.py", CASE), tool.write("cut.ipynb", '{"cells": [')
    tool.write("r.ipynb", json.dumps({"cells": [], "metadata": {"kernelspec": {"language": "R"}}}))
    assert said in tool.error("bisect", "--case=case.py", *ENDS, *flags)
    assert not index.requests


@pytest.mark.parametrize(
    ("name", "script"),
    [("case.py", "import os\nos.environ.get('MY_TOKEN')"), ("case.sh", 'test "${MY_TOKEN:-}" ||:')],
)
def test_a_withheld_variable_is_named_and_its_value_is_not(tool, index, name, script):
    index.series([FINE] * 2)
    tool.write(name, script)
    env = {"MY_TOKEN": "very-private", "UNASKED_TOKEN": "1", "PYTHONPATH": "/nowhere"}
    found = tool.json("bisect", "--case", name, *ENDS, "--max-trials=4", env=env, code=1)
    notes = " ".join(found["notes"])
    assert "--pass-env MY_TOKEN" in notes and "PYTHONPATH" in notes and "UNASKED" not in notes
    assert "very-private" not in tool.everything_kept()


def test_certificates_and_proxies_reach_a_case_with_a_network(either):
    bundle = either.write("bundle.pem", "# none")
    script = (
        "import os\nassert open(os.environ['CURL_CA_BUNDLE']).read() == '# none' and "
        "os.environ['no_proxy']"
    )
    env = {"CURL_CA_BUNDLE": str(bundle), "no_proxy": "127.0.0.1"}
    assert either.cell(script, env=env, network=True)["outcome"] == "pass"


FILLS = """
    import os
    for folder in (".cache/huggingface", ".nv", ".mine", ".other"):
        path = os.path.expanduser(f"~/{folder}/filled")
        if not os.path.exists(path):
            os.makedirs(path)
            print(folder)
"""


@pytest.mark.slow
def test_downloads_last_for_the_case_and_kernels_for_the_environment(either, index):
    index.add("lib", "1.0", f"# {os.urandom(4).hex()}"), index.add("lib", "1.1")

    def filled(caches):
        matrix = either.matrix({"a": FILLS}, {"caches": caches}, packages={"lib": "1.x"})
        return [Path(cell["log"]).read_text().split() for cell in either.cells(matrix, "-j1")]

    every = [".cache/huggingface", ".nv", ".mine", ".other"]
    assert filled([".mine"]) == [every, [".nv", ".other"]]
    assert filled([".mine"]) == [[".other"]] * 2
    assert filled(False) == [every] * 2


def test_caches_count_toward_the_disk_budget(tool):
    script = (
        "import os\nopen(os.path.expanduser('~/.cache/torch/model'), 'wb').write(os.urandom(2**24))"
    )
    tool.cell(script, "--disk-budget=8MB")
    assert tool.json("cache")["stores"][0]["bytes"] < 2**23


@pytest.mark.slow
def test_a_cache_that_a_bad_release_spoiled_is_not_the_machine(tool, index):
    index.series([f"N = {number}" for number in range(8)])
    script = """
        import os, lib
        model = os.path.expanduser("~/.cache/torch/model")
        if lib.N >= 5:
            os.makedirs(model, exist_ok=True)
        assert not os.path.exists(model)
    """
    found = tool.bisect(script, "--package=lib", "--good=1.0", "--bad=1.7")
    assert found["first_bad"] == "1.5" and "empty caches" in " ".join(found["notes"])


def test_a_first_download_that_outlasts_the_limit_is_no_hang(tool):
    script = """
        import os, time
        with open(os.path.expanduser("~/.cache/torch/model"), "ab", 0) as file:
            while file.tell() < 30:
                file.write(b"."), time.sleep(0.05)
    """
    assert tool.cell(script, timeout="1.2s")["outcome"] == "pass"


def notebook(tool, *sources):
    cells = [
        {"cell_type": "code", "metadata": {}, "source": text.splitlines(True)} for text in sources
    ]
    tool.write(
        "book.ipynb",
        json.dumps({"nbformat": 4, "cells": [{"cell_type": "markdown", "source": ""}, *cells]}),
    )


@pytest.mark.slow
def test_a_notebook_is_a_case_and_a_failure_names_its_cell(either, index):
    index.add_installed("ipython")
    index.series([FINE, CRASH]), index.add("extra", "1.0", day="2019-01-01")
    notebook(
        either,
        "%pip install -q lib==1.0 extra\nimport lib, extra",
        "x = !echo hi\nassert x == ['hi']",
        "%time lib.work()",
    )
    found = either.json("bisect", "--case=book.ipynb", *ENDS)
    assert fields(found, "first_bad", "signature") == (
        "1.1",
        "KeyError in work: 'weights' [cell 3]",
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "title"),
    [
        (
            "try: {}[1]\nexcept KeyError: get_ipython().showtraceback()",
            "KeyError in <module>: N [cell 2]",
        ),
        (
            "%no_such_magic",
            "UsageError in run_line_magic: Line magic function `%no_such_magic` not found. [cell "
            "2]",
        ),
        ("import time\ndef wait(): time.sleep(99)\nwait()", "hang in wait (sleeping) [cell 2]"),
        ("import sys\nsys.exit(0)", None),
    ],
)
def test_whatever_ipython_shows_as_a_failure_is_one(tool, index, source, title):
    index.add_installed("ipython")
    notebook(tool, "import asyncio\nawait asyncio.sleep(0)", source)
    tool.write("m.yaml", "cases: {a: {script: book.ipynb, timeout: 4s}}")
    assert tool.cells("m.yaml")[0]["signature"] == title


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("import ssl\nraise ssl.SSLError('[SSL: CERTIFICATE_VERIFY_FAILED]')", "SSL_CERT_FILE"),
        ("import absent.part", "imports absent"),
        ("open('rows.csv')", "--data"),
    ],
)
def test_a_failure_at_both_ends_gets_its_likely_cause(tool, index, script, said):
    index.series([FINE] * 2)
    found = tool.bisect(script, *ENDS, code=1)
    assert found["status"] == "always_bad" and said in found["notes"][-1]
    assert "good end" not in " ".join(found["notes"])
    assert set(outcomes(tool.stored_trials())) == {"crash"}
