"""`bisector upgrade`, in a project that uv locks and with plain listings."""

import json
import signal
import subprocess

import pytest
import yaml

from tests.support.index import CRASH, FINE, HANG, OTHER
from tests.support.repos import Repo
from tests.support.tool import BIN, fields, wait_for

PYPROJECT = """\
[project]
name = "app"
version = "1"
requires-python = ">=3.11"
dependencies = [{}]  # what the app needs

[dependency-groups]
dev = ["pytest"]
"""
SEGFAULT = "import ctypes\ndef work():\n    ctypes.string_at(0)\n"


def suite(*names):
    return "".join(f"def test_{name}():\n    import {name}\n    {name}.work()\n" for name in names)


def shell(tool, script, **variables):
    env = tool.env | {"UV_CACHE_DIR": str(tool.cache / "uv"), "PATH": f"{BIN}:{tool.env['PATH']}"}
    words = "bash", "-e", "-c", script
    done = subprocess.run(
        words, cwd=tool.folder, env=env | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def locked(tool, index, **releases):
    """Make a uv project with a test for each package, locked at the first releases."""
    index.add_installed("pytest")
    index.caching = "no-cache"
    for name, codes in releases.items():
        index.series(codes[:1], name)
    tool.write("pyproject.toml", PYPROJECT.format(", ".join(f'"{name}"' for name in releases)))
    tool.write("tests/test_app.py", suite(*releases))
    tool.write(".gitignore", ".venv\n.bisector\n__pycache__\n")
    shell(tool, "uv lock")
    for name, codes in releases.items():
        for minor, code in enumerate(codes[1:], 1):
            index.add(name, f"1.{minor}", code)


def listed(tool, index, **releases):
    index.add_installed("pytest")
    for name, codes in releases.items():
        index.series(codes, name)
    tool.write("requirements.txt", "".join(f"{name}==1.0\n" for name in releases))
    tool.write("test_app.py", suite(*releases))


def upgrade(tool, *words, **options):
    return tool.json("upgrade", *tool.flags, *words, "--", "pytest", **options)


def causes(answer):
    return {f["causes"][0]["name"]: f["causes"][0]["bad"] for f in answer["failures"]}


@pytest.mark.heavy
def test_each_cause_is_held_written_and_later_lifted(tool, index):
    locked(tool, index, a=[FINE, FINE, CRASH, CRASH], b=[FINE, OTHER], c=[FINE, CRASH, FINE])
    settings = tool.folder / "pyproject.toml"
    before = settings.read_text(), (tool.folder / "uv.lock").read_text()
    answer = upgrade(tool)
    assert (answer["status"], causes(answer)) == ("held_back", {"a": "1.2", "b": "1.1"})
    assert fields(answer["versions"], "a", "b", "c") == ("1.1", "1.0", "1.2")
    assert before == (settings.read_text(), (tool.folder / "uv.lock").read_text())
    for kind in ("text", "markdown", "html", "junit"):
        assert "test_a" in tool("report", "--format", kind).stdout

    again = upgrade(tool, "--write")
    assert again["reused_trials"] == answer["trials"]
    assert '"a<1.2",  # bisector: 1.2 breaks tests/test_app.py::test_a' in settings.read_text()
    assert "# what the app needs" in settings.read_text()
    assert "3 passed" in shell(tool, "uv run --locked pytest")

    index.add("a", "1.4")
    later = upgrade(tool, "--write")
    assert fields(later, "lifted", "pins") == (["a<1.2"], ["b<1.1"])
    assert "a<1.2" not in settings.read_text() and later["versions"]["a"] == "1.4"


@pytest.mark.slow
def test_a_crash_a_hang_and_an_install_each_hide_the_next(tool, index):
    listed(tool, index, a=[FINE, SEGFAULT], b=[FINE, FINE, HANG], c=[FINE, CRASH], d=[FINE])
    index.add_sdist("d", "1.1", {"before.py": "raise SystemExit('it does not build')"})
    tool.write("constraints.txt", "# ours\nother<3")
    answer = upgrade(tool, "--timeout", "5s", "--write")
    assert causes(answer) == {"a": "1.1", "b": "1.2", "c": "1.1", "d": "1.1"}
    lines = (tool.folder / "constraints.txt").read_text().splitlines()
    assert lines[:2] == ["# ours", "other<3"]
    assert sorted(line.split()[0] for line in lines[2:]) == ["a<1.1", "b<1.2", "c<1.1", "d<1.1"]


@pytest.mark.slow
def test_a_dependency_is_held_and_not_the_package_that_brought_it(either, index):
    listed(either, index, top=["from below import work"])
    index.series([FINE, FINE, CRASH], "below")
    index.add("top", "1.1", "from below import work", requires=["below"])
    either.write("requirements.txt", "top==1.0\nbelow==1.0\n")
    answer = upgrade(either)
    assert (answer["pins"], answer["versions"]["top"]) == (["below<1.2"], "1.1")


@pytest.mark.heavy
@pytest.mark.parametrize("guilty", ["top", "below"])
def test_of_two_that_move_in_step_the_cause_is_held(tool, index, guilty):
    index.add_installed("pytest")
    index.series([FINE, FINE, *[CRASH if guilty == "below" else FINE] * 2], "below")
    for version, needs in (("1.0", "1.0"), ("1.1", "1.3")):
        code = CRASH if (guilty, version) == ("top", "1.1") else "from below import work"
        index.add("top", version, code, requires=[f"below=={needs}"])
    tool.write("requirements.txt", "top==1.0\nbelow==1.0\n")
    tool.write("test_app.py", suite("top"))
    answer = upgrade(tool)
    assert causes(answer) == {"top": {"top": "1.1"}, "below": {"below": "1.2"}}[guilty]
    assert fields(answer["versions"], "top", "below") == ("1.0", "1.0")


@pytest.mark.slow
def test_red_flaky_and_skipped_tests_blame_nobody(tool, index, tmp_path):
    listed(tool, index, a=[FINE, "def work():\n    import pytest\n    pytest.skip()\n"])
    more = f"""
        def test_red():
            assert False
        def test_flaky():
            with open({str(tmp_path / "count")!r}, "a+") as count:
                count.write("x")
                assert count.tell() % 3 != 2
    """
    tool.write("test_more.py", more)
    answer = upgrade(tool)
    assert fields(answer, "pins", "already_failing", "flaky", "newly_skipped") == (
        [],
        ["test_more.py::test_red"],
        ["test_more.py::test_flaky"],
        ["test_app.py::test_a"],
    )


@pytest.mark.slow
def test_any_command_is_one_test_and_the_bad_end_says_how_far_to_go(tool, index):
    listed(tool, index, a=[FINE, FINE, CRASH], b=[FINE, CRASH, CRASH])
    tool.write("far.txt", "a==1.1\nb==1.2\n")
    command = "--", "python", "-c", "import a, b; a.work(); b.work()"
    answer = tool.json("upgrade", "--bad-env", "far.txt", *command)
    assert fields(answer, "pins", "versions") == (["b<1.1"], {"a": "1.1", "b": "1.0"})


@pytest.mark.slow
def test_a_good_end_that_does_not_work_writes_nothing(tool, index):
    listed(tool, index, a=[CRASH, CRASH])
    words = "upgrade", "--write", "--", "python", "-c", "import a; a.work()"
    assert tool.json(*words, code=1)["status"] == "inconclusive"
    assert not (tool.folder / "constraints.txt").exists()


@pytest.mark.slow
def test_ctrl_c_gives_the_best_so_far_and_the_same_command_goes_on(tool, index):
    listed(tool, index, a=[FINE] * 5 + [CRASH] * 4, b=[FINE] * 3 + [CRASH] * 6)
    with tool.start("upgrade", "--json", "--write", "--", "pytest") as process:
        wait_for(lambda: len(tool.stored_trials()) >= 8)
        process.send_signal(signal.SIGINT)
        stopped = json.loads(process.communicate()[0])
    assert (process.returncode, stopped["status"]) == (130, "inconclusive")
    assert int(stopped["versions"]["a"][2:]) < 5 and int(stopped["versions"]["b"][2:]) < 3
    assert not (tool.folder / "constraints.txt").exists()
    answer = upgrade(tool)
    assert causes(answer) == {"a": "1.5", "b": "1.3"} and answer["reused_trials"] >= 8


@pytest.mark.slow
def test_another_tools_lock_gets_that_tools_commands(tool, index):
    listed(tool, index, a=[FINE, CRASH])
    (tool.folder / "requirements.txt").unlink()
    meta = {"pipfile-spec": 6, "sources": [], "requires": {}}
    lock = {"_meta": meta, "default": {"a": {"version": "==1.0"}}}
    path = tool.write("Pipfile.lock", json.dumps(lock))
    answer = upgrade(tool, "--write")
    assert answer["apply"] == ["pipenv install 'a<1.1'", "pipenv update"]
    assert json.loads(path.read_text()) == lock


@pytest.mark.slow
def test_bisect_points_here_when_other_failures_remain(tool, index):
    listed(tool, index, a=[FINE, CRASH], b=[FINE, OTHER])
    tool.write("new.txt", "a==1.1\nb==1.1\n")
    ends = "--good-env", "requirements.txt", "--bad-env", "new.txt"
    said = tool("bisect", *ends, "--", "pytest", "test_app.py").stdout
    assert "`bisector upgrade`" in " ".join(said.split())


@pytest.mark.slow
def test_the_weekly_workflow_proposes_the_lock_and_spares_a_persons_commit(tool, index, tmp_path):
    locked(tool, index, a=[FINE, FINE, CRASH])
    tool("init", "--weekly", "--", "pytest", "-k", "not slow")
    workflow = yaml.safe_load((tool.folder / ".github/workflows/bisector-upgrade.yml").read_text())
    find, propose = (
        [step["run"] for step in job["steps"] if "run" in step][-1]
        for job in workflow["jobs"].values()
    )
    repo, remote = Repo(tool.folder), tmp_path / "remote.git"
    repo.git("add", "--all"), repo.git("commit", "--quiet", "--message", "Start")
    repo.git("clone", "--quiet", "--bare", ".", remote), repo.git("remote", "add", "origin", remote)
    # GitHub's own command only records how it was called.
    calls = tmp_path / "calls"
    gh = f'gh() {{ echo "$*" >> {calls}; [ "$2" != list ] || echo "$OPEN"; }}\n'
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    runner |= {"GITHUB_REF_NAME": "main", "OPEN": ""}

    shell(tool, find, **runner)
    assert "| a | 1.1 | 1.2 |" in (tmp_path / "proposal/body.md").read_text()
    repo.git("checkout", "--quiet", ".")
    shell(tool, gh + propose, **runner)
    assert "pr create --head bisector/upgrade --base main --title Upgrade" in calls.read_text()
    assert "a<1.2" in repo.git("show", "origin/bisector/upgrade:pyproject.toml")

    repo.git("commit", "--quiet", "--allow-empty", "--message", "Mend a test")
    repo.git("push", "--quiet", "origin", "HEAD:bisector/upgrade")
    repo.git("reset", "--quiet", "--hard", "HEAD~2")
    with pytest.raises(AssertionError, match="left as it is"):
        shell(tool, gh + propose, **runner | {"OPEN": "7"})
    assert repo.git("log", "-1", "--format=%s", "origin/bisector/upgrade") == "Mend a test"


def test_without_a_lock_it_says_what_to_give(tool):
    (tool.folder / ".git").mkdir()
    assert "--good-env" in tool.error("upgrade", "--", "pytest")
    assert "no uv.lock" in tool.error("init", "--weekly")
    tool.write("uv.lock", "")
    assert "cannot stand" in tool.error("init", "--weekly", "--", "echo", "${{ secrets.X }}")
