"""`bisector run` on a loopback index."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support import backend
from tests.support.index import CASE, CRASH, FINE, HANG, project_files
from tests.support.tool import fields, grid, outcomes


@pytest.mark.heavy
def test_the_grid_has_every_outcome_and_a_second_run_builds_nothing(tool, index):
    index.series([FINE, CRASH, None, HANG])
    matrix = tool.matrix({"case": CASE}, {"timeout": "1s"}, packages={"lib": ">=1.0"})
    first = tool.json("run", matrix)
    assert outcomes(first["cells"]) == ["pass", "crash", "broken", "hang"]
    _, crashed, broken, hung = first["cells"]
    assert fields(crashed, "exception", "signal", "exit_code") == ("KeyError", None, None)
    assert crashed["signature"] == "KeyError in work: 'weights'"
    assert "lib==1.1" in Path(crashed["lock"]).read_text()
    assert "nowhere" in broken["reason"] and "\n" not in broken["reason"]
    assert "nowhere" in Path(broken["log"]).read_text()
    assert hung["signature"] == "hang in work (sleeping)"
    second = tool("run", matrix)
    assert "building" in first["progress"] and "building" not in second.stderr
    assert "crash:A" in second.stdout or "crash:B" in second.stdout
    assert max(map(len, second.stdout.splitlines())) <= 80
    assert "\x1b" not in second.stdout + second.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "code"), [("crash", 1), ("hang", 0), ("broken", 0), ("new", 0)])
def test_fail_on(tool, flag, code):
    tool("run", tool.matrix({"case": "1/0"}), "--fail-on", flag, code=code)


def test_a_new_release_appears_by_itself_and_a_dry_run_builds_nothing(tool, index):
    index.series([FINE])
    matrix = tool.matrix({"case": CASE}, packages={"lib": "1.x"})
    tool("run", matrix)
    index.add("lib", "1.1", yanked=True)
    index.add("lib", "1.2rc1")
    index.add("lib", "1.3", tag="py3-none-win_amd64")
    cells = tool.cells(matrix, "--dry-run")
    seen = [(cell["packages"]["lib"], cell["built"], cell["yanked"]) for cell in cells]
    assert seen == [("1.0", True, []), ("1.1", False, ["lib"])]
    assert "1 environment to build" in tool("run", matrix, "--dry-run").stdout
    assert outcomes(tool.cells(matrix)) == ["pass", "pass"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("deps", "version"), [("release-date", "1.0"), ("latest", "3.0"), ("2021-06-01", "2.0")]
)
def test_dependencies_are_those_of_their_date(tool, index, deps, version):
    for number, day in enumerate(["2020-01-01", "2021-01-01", "2022-01-01"], 1):
        index.add("dep", f"{number}.0", day=day)
    index.add("lib", "1.0", day="2020-06-01", requires=["dep"])
    [cell] = tool.cells(tool.matrix({"case": CASE}, packages={"lib": "1.0"}, deps=deps))
    assert f"dep=={version}" in Path(cell["lock"]).read_text()


def test_a_dependency_without_upload_times_is_still_installed(tool, index):
    index.add("dep", "1.0", day=False)
    index.add("lib", "1.0", requires=["dep"])
    assert outcomes(tool.cells(tool.matrix({"a": "import dep"}, packages={"lib": "1.0"}))) == [
        "pass"
    ]


def test_a_parent_project_and_uv_variables_change_nothing(tool, index):
    index.series([FINE, CRASH])
    tool.write("pyproject.toml", '[tool.uv]\noverride-dependencies = ["lib==1.0"]\n')
    override = tool.write("override.txt", "lib==1.0\n")
    matrix = tool.matrix({"case": CASE}, packages={"lib": "1.1"})
    assert outcomes(tool.cells(matrix, env={"UV_OVERRIDE": str(override)})) == ["crash"]


@pytest.mark.slow
def test_a_warm_run_with_exact_pins_needs_no_network(tool, index):
    index.add("dep", "1.0")
    index.series([FINE, FINE], requires=["dep"])
    matrix = tool.matrix({"case": CASE}, packages={"lib": ["1.0", "1.1"]})
    tool("run", matrix)
    index.requests.clear()
    assert outcomes(tool.cells(matrix)) == ["pass", "pass"]
    assert index.requests == ["/simple/lib/"]  # a private index may have replaced the file
    index.close()
    assert outcomes(tool.cells(matrix)) == ["pass", "pass"]


def test_variables_axes_exclusions_and_set(tool):
    script = """
        import os
        assert os.environ["BISECTOR_DEVICE"] == "cpu" and os.environ["LENT"] == "yes"
        assert "UNASKED" not in os.environ
        assert os.environ.get("WORKERS") != "1"
    """
    keys = {"env": {"WORKERS": [0, 1, 2, None]}, "exclude": [{"WORKERS": 2}], "pass_env": ["LENT"]}
    matrix, host = tool.matrix({"case": script}, **keys), {"LENT": "yes", "UNASKED": "1"}
    seen = [(cell["env"]["WORKERS"], cell["outcome"]) for cell in tool.cells(matrix, env=host)]
    assert seen == [("0", "pass"), ("1", "crash"), (None, "pass")]
    assert outcomes(tool.cells(matrix, "--set", "WORKERS=1", env=host)) == ["crash"]


def test_a_repeated_cell_shows_its_failure_and_every_count(tool, tmp_path):
    script = f"""
        with open({str(tmp_path / "count")!r}, "a") as file:
            file.write("x")
            assert file.tell() % 3
    """
    cell = tool.cell(script, "--repeat", 6, "--jobs", 1)
    assert fields(cell, "outcome", "counts") == ("crash", {"pass": 4, "crash": 2})


def test_files_data_artifacts_and_script_metadata(tool, index):
    index.add("dep", "1.0")
    tool.write("train/model.py", "SIZE = 3\n")
    tool.write("mnist/labels", "123")
    script = """
        # /// script
        # dependencies = ["dep"]
        # ///
        import dep
        from train.model import SIZE
        open("out.log", "w").write(open("digits/labels").read() * SIZE)
    """
    cell = tool.cell(script, files=["train"], data={"digits": "mnist"}, artifacts=["*.log"])
    assert [Path(path).read_text() for path in cell["artifacts"]] == ["123123123"]


@pytest.mark.slow
def test_local_projects_wheel_folders_and_requirement_files(tool, index):
    index.add("dep", "1.0")
    for name, text in {**project_files("mine"), "mine.py": "VALUE = 1"}.items():
        tool.write(f"mine/{name}", text)
    tool.write("needs.txt", b"\xef\xbb\xbfDep==1.0  # why\r\n./mine\r\n")
    (tool.folder / "wheels").mkdir()
    backend.write_wheel(tool.folder / "wheels", "lib", "1.0", {"lib.py": FINE})
    keys = {"packages": {"lib": "latest"}, "requirements": ["-r needs.txt"], "find-links": "wheels"}
    matrix = tool.matrix({"case": f"{CASE}import dep, mine\nassert mine.VALUE == 1"}, **keys)
    assert outcomes(tool.cells(matrix)) == ["pass"]
    tool.write("mine/mine.py", "VALUE = 22")
    assert tool.cells(matrix)[0]["exception"] == "AssertionError"
    backend.write_wheel(tool.folder / "wheels", "lib", "1.0", {"lib.py": CRASH})
    assert tool.cells(matrix)[0]["exception"] == "KeyError"


def test_packages_vary_by_platform_and_a_missing_variant_is_broken(tool, index):
    index.series([FINE, FINE])
    index.add("lib-fast", "1.0", files={"lib.py": CRASH})
    index.add("lib", "1.1+vendor", CRASH)
    platforms = {
        "renamed": {"install": {"lib": "lib-fast"}},
        "vendor": {"install": {"lib": "lib=={lib}+vendor"}},
    }
    cells = tool.cells(tool.matrix({"case": CASE}, packages={"lib": "1.x"}, platforms=platforms))
    assert outcomes(cells) == ["crash", "broken", "broken", "crash"]


def test_a_companion_is_compiled_once_against_each_release(tool, index):
    index.series(["VERSION = 0", "VERSION = 1"])
    for tool_name in ("setuptools", "wheel"):
        index.add(tool_name, "1.0", day="2019-01-01")
    record = "import lib\nopen('addon.py', 'w').write(f'AGAINST = {lib.VERSION}')"
    index.add_sdist("addon", "2.0", {"before.py": record}, day="2019-01-01")
    keys = {"packages": {"lib": "1.x"}, "requirements": ["addon"], "from-source": ["addon"]}
    matrix = tool.matrix({"case": "import addon, lib\nassert addon.AGAINST == lib.VERSION"}, **keys)
    first, second = tool.json("run", matrix), tool.json("run", matrix)
    assert outcomes(first["cells"]) == outcomes(second["cells"]) == ["pass", "pass"]
    assert (first["progress"].count("compiling"), second["progress"].count("compiling")) == (2, 0)


def test_the_systems_python_lends_its_packages(tool, index):
    index.series([FINE])
    matrix = tool.matrix({"case": f"{CASE}import pytest"}, packages={"lib": "1.0"}, python="system")
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    assert outcomes(tool.cells(matrix, env={"PATH": path})) == ["pass"]


def test_a_program_that_only_the_host_has_is_not_run(tool):
    tool.write("m.yaml", "cases: {a: {command: pytest}, b: {command: [python, -c, pass]}}")
    cells = tool.cells("m.yaml", env={"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"})
    assert outcomes(cells) == ["broken", "pass"]


@pytest.mark.slow
@pytest.mark.parametrize("isolate", ["1", "0"])
def test_a_case_that_edits_its_environment_changes_no_other_trial(tool, index, isolate):
    index.add("dep", "1.0")
    index.series([FINE, FINE], requires=["dep"])
    vandal = """
        import contextlib, dep
        dep.work()
        with contextlib.suppress(OSError):
            open(dep.__file__, "r+").write("def work(): raise KeyError\\n#" + " " * 9)
    """
    matrix = tool.matrix({"a": vandal, "b": "import dep\ndep.work()"}, packages={"lib": "1.x"})
    for _ in range(2):
        cells = tool.cells(matrix, "--repeat", 2, env={"BISECTOR_ISOLATE": isolate})
        assert [cell["counts"] for cell in cells] == [{"pass": 2}] * 4


def test_two_runs_share_one_cache(tool, index):
    index.series([FINE, CRASH, FINE])
    matrix = tool.matrix({"case": CASE}, packages={"lib": "1.x"})
    for process in [tool.start("run", matrix, "--json") for _ in range(2)]:
        assert outcomes(json.loads(process.communicate()[0])["cells"]) == ["pass", "crash", "pass"]
    assert len(list(tool.cache.glob("local/environments/*"))) == 3


def test_with_no_engine_auto_says_once_that_it_runs_locally(tool, tmp_path):
    platforms = {
        "a": {"image": "one"},
        "b": {"image": "two"},
        "c": {"image": "three", "needs-image": True},
    }
    matrix = tool.matrix({"case": "pass"}, platforms=platforms)
    nowhere = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    result = tool.json("run", matrix, env=nowhere)
    assert outcomes(result["cells"]) == ["pass", "pass", "skipped"]
    assert result["progress"].count("Running locally") == 1
    assert "no Docker engine" in tool.error(
        "run", matrix, "--backend", "docker", env=nowhere, code=3
    )


@pytest.mark.heavy
def test_three_shards_give_the_single_machine_grid(tool, index):
    index.series([FINE, CRASH, FINE, None, CRASH])
    matrix = tool.matrix({"a": CASE, "b": "import lib"}, packages={"lib": "1.x"})
    shards = [tool.json("run", matrix, "--shard", f"{n}/3", code=None) for n in (1, 2, 3)]
    releases = [{cell["packages"]["lib"] for cell in shard["cells"]} for shard in shards]
    assert sum(map(len, releases)) == 5
    runs = [shard["run"] for shard in shards]
    merged = json.loads(tool("report", *runs, "--format", "json").stdout)
    assert merged["complete"] and grid(merged["cells"]) == grid(tool.cells(matrix))
    partial = json.loads(tool("report", *runs[:2], "--format", "json").stdout)
    assert not partial["complete"] and "3" in partial["incomplete"][0]


@pytest.mark.heavy
def test_a_shell_opens_in_the_cells_environment_even_after_pruning(tool, index):
    index.series([FINE, CRASH])
    tool("run", tool.matrix({"case": CASE}, packages={"lib": "1.x"}))
    for _ in range(2):
        done = tool("shell", "A", input="python case.py; exit 7", env={"SHELL": "sh"}, code=7)
        assert "KeyError: 'weights'" in done.stderr
        tool("cache", "prune")
        assert tool.json("cache")["stores"][0]["entries"] == []


def test_doctor_gives_a_remedy_for_whatever_is_missing(tool, tmp_path):
    nowhere = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    checks = tool.json("doctor", env=nowhere)["checks"]
    assert {"uv", "cache", "index", "docker", "cuda", "rocm"} <= {check["name"] for check in checks}
    assert all(check["remedy"] for check in checks if check["state"] != "ok")
    blocked = {"BISECTOR_CACHE_DIR": str(tool.write("file", "") / "cache")}
    assert "BISECTOR_CACHE_DIR" in tool("doctor", env=nowhere | blocked, code=3).stdout


def test_environments_built_at_once_hold_one_copy_of_a_wheel(tool, index):
    index.caching = "no-cache"
    index.add("large", "1.0", files={"weights.bin": os.urandom(30 * 2**20)})
    index.series([FINE] * 4, requires=["large"])
    tool.cells(tool.matrix({"case": CASE}, packages={"lib": "1.x"}), "--jobs", 4)
    copies = [path.stat().st_ino for path in tool.cache.rglob("weights.bin")]
    assert len(copies) > 4 and len(set(copies)) == 1


def test_odd_files_in_a_wheel_do_not_break_its_cell(tool, index):
    odd = {
        f"__pycache__/lib.{sys.implementation.cache_tag}.pyc": "stale",
        "python2/old.py": "print 'x'",
        "blocked/__pycache__": "a file",
        "blocked/module.py": "",
    }
    index.add("lib", "1.0", files=odd)
    assert outcomes(tool.cells(tool.matrix({"case": CASE}, packages={"lib": "1.0"}))) == ["pass"]
