"""Exported folders, really run: by `sh` and uv, on wheels and repositories made here."""

import os
import platform
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import uv

from bisector.errors import UsageError
from bisector.model import Case, CaseFile, Image, Indexes, Platform, Recipe, Source
from tests.reports.commands import call
from tests.reports.stored import FINDING, HOSTILE, cell, trial, trials, write_run
from tests.support.needs import need

BACKEND = """
import os, shutil
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    import tool, base
    name = os.environ["WHEEL"]
    shutil.copy(name, wheel_directory)
    return name
"""


def wheel(folder, name, version, code=""):
    folder.mkdir(parents=True, exist_ok=True)
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", code)
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    return path


def script(code, command=("python", "case.py"), **more):
    return Case("adj", command, (CaseFile("case.py", code.encode()),), **more)


def export(tmp_path, made, own=None, lock="", **more):
    cells = [(made, own or trials("crash"))]
    run = write_run(tmp_path, cells, lock=lock, python=platform.python_version(), **more)
    folder = tmp_path / "the repro"
    call("export", "--run", run.path, "--output", folder)
    return folder


def reproduce(folder, *words, **variables):
    env = {
        "PATH": f"{Path(uv.find_uv_bin()).parent}:{os.environ['PATH']}",
        "HOME": str(folder.parent),
        "UV_OFFLINE": "1",
        **variables,
    }
    done = subprocess.run(
        ["sh", folder / "run.sh", *words], env=env, capture_output=True, text=True, timeout=120
    )
    return done.returncode, done.stdout + done.stderr


def test_a_crash_is_reproduced_with_the_locked_version_and_variables(tmp_path):
    wheel(tmp_path / "wheels", "lib", "1.0", "def adj(*seen): raise KeyError(seen)")
    wheel(tmp_path / "wheels", "lib", "2.0", "def adj(*seen): pass")
    code = "import lib, os; lib.adj(*map(os.getenv, ['MODE', 'GONE', 'BISECTOR_DEVICE']))"
    recipe = Recipe(("3.11",), indexes=Indexes(find_links=(str(tmp_path / "wheels"),)))
    made = cell(spec=script(code), env={"MODE": "$(exit 9) `x`\n", "GONE": None}, recipe=recipe)
    folder = export(tmp_path, made, lock="lib==1.0\n")
    status, output = reproduce(folder, GONE="1")
    assert status == 1
    assert r"KeyError: ('$(exit 9) `x`\n', None, 'cpu')" in output

    (tmp_path / "wheels").rename(tmp_path / "gone")
    assert reproduce(folder)[0] == 1
    (folder / "requirements.txt").write_text("lib==2.0\n")
    assert reproduce(folder)[0] == 125
    (tmp_path / "gone").rename(tmp_path / "wheels")
    assert reproduce(folder)[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize("limits", [{"timeout": 3.0}, {"timeout": 600.0, "idle_timeout": 3.0}])
def test_a_hang_shows_its_stack_and_leaves_no_process(tmp_path, limits):
    code = (
        "import subprocess, time\n"
        "def stuck(): time.sleep(600)\n"
        "print('worker', subprocess.Popen(['sleep', '600'], start_new_session=True).pid)\n"
        "stuck()\n"
    )
    status, output = reproduce(export(tmp_path, cell(spec=script(code, **limits)), trials("hang")))
    assert status == 124
    assert "in stuck" in output
    worker = int(output.partition("worker ")[2].split()[0])
    assert not psutil.pid_exists(worker) or psutil.Process(worker).status() == "zombie"


@pytest.mark.parametrize(
    ("code", "status", "words"),
    [
        ("import os; os.abort()", 134, "crash: SIGABRT"),
        ("raise SystemExit(124)", 1, "crash: exit code 124"),
        ("import time; kept = b'x' * 2**27; time.sleep(600)", 137, "crash: out of memory"),
    ],
)
def test_the_end_is_named(tmp_path, code, status, words):
    got, output = reproduce(export(tmp_path, cell(spec=script(code, memory=2**26))))
    assert got == status
    assert words in output


def test_a_flaky_case_is_repeated_in_fresh_folders_until_it_fails(tmp_path):
    code = (
        "import os; open('fresh', 'x')\n"
        "print('.', file=open('state/count', 'a'), flush=True)\n"
        "assert os.path.getsize('state/count') < 6"
    )
    made = cell(spec=script(code, data={"state": "/elsewhere"}))
    folder = export(tmp_path, made, trials("pass", "crash"))
    status, output = reproduce(folder)
    assert status == 125
    assert "data/state" in output
    (folder / "data/state").mkdir(parents=True)
    assert "AssertionError\nTrial 3 of 7: crash" in reproduce(folder)[1]


@pytest.mark.parametrize(
    "build", [None, 'python -c "import tool" && cp "$WHEEL" "$BISECTOR_WHEEL_DIR"']
)
def test_a_commit_is_checked_out_and_built(tmp_path, build):
    repository, wheels = tmp_path / "repository", tmp_path / "wheels"
    for name in ("tool", "base", "setuptools", "wheel"):
        wheel(wheels, name, "1.0")
    project = repository / "python"
    built = wheel(project, "lib", "0.1", "raise KeyError('at the commit')")
    (project / "backend.py").write_text(BACKEND)
    (project / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    (repository / "bench.py").write_text("import lib")
    git = [need("git"), "-C", repository, "-c", "user.name=a", "-c", "user.email=a@example.invalid"]
    for words in ("init -q", "add .", "commit -qm bad", "rm -q bench.py", "commit -qm later"):
        subprocess.run([*git, *words.split()], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD~"], text=True).strip()

    source = Source("lib", str(repository), commit, "python", build, False, ("tool",))
    source = replace(source, env={"WHEEL": built.name})
    recipe = Recipe(("3.11",), sources=(source,), indexes=Indexes(find_links=(str(wheels),)))
    made = cell(spec=Case("adj", ("python", "$BISECTOR_SOURCE_DIR/bench.py")), recipe=recipe)
    lock = f"base==1.0\nlib @ git+{repository.as_uri()}@{commit}\n"
    folder = export(tmp_path, made, lock=lock, cutoff="2024-01-01T00:00:00+00:00")
    status, output = reproduce(folder)
    assert "KeyError: 'at the commit'" in output
    assert status == 1
    assert "only on the original machine" in (folder / "ISSUE.md").read_text()


def test_the_system_pythons_packages_are_used(tmp_path):
    folder = export(tmp_path, cell(spec=script("import psutil")), provider="system")
    assert reproduce(folder)[0] == 0


def test_credentials_never_appear(tmp_path):
    url = "https://me:hunter2-url@127.0.0.1:9"
    image = Image(dockerfile="ARG GIT_TOKEN\nFROM x", build_args={"GIT_TOKEN": "hunter2-arg"})
    made = cell(
        spec=script("import os; assert os.environ['HF_TOKEN'] == 'mine'"),
        env={"HF_TOKEN": "hunter2-env"},
        platform=Platform(image=image),
        recipe=Recipe(("3.11",), indexes=Indexes(f"{url}/simple", (f"{url}/extra",))),
    )
    folder = export(tmp_path, made, log=f"{url} hunter2-env")
    assert [p.name for p in folder.rglob("*") if p.is_file() and "hunter2" in p.read_text()] == []
    assert "--default-index=https://127.0.0.1:9/simple" in (folder / "run.sh").read_text()
    assert "needs credentials" in (folder / "ISSUE.md").read_text()
    assert reproduce(folder)[0] == 125
    assert reproduce(folder, HF_TOKEN="mine")[0] == 0


def test_hostile_names_and_output_stay_text(tmp_path):
    made = cell(spec=replace(script("pass"), name="x\nexit 7"))
    folder = export(tmp_path, made, [trial("crash", HOSTILE + "\nexit 8", stack=HOSTILE)])
    assert reproduce(folder)[0] == 0
    assert "\n::" not in (folder / "ISSUE.md").read_text()


def test_the_dockerfile_builds_on_the_platforms_own(tmp_path):
    own = 'ARG BASE_IMAGE=debian\nFROM ${BASE_IMAGE}\nARG EXTRA=""\nRUN apt-get install ${EXTRA}'
    image = Image(dockerfile=own, build_args={"EXTRA": "one two"})
    folder = export(tmp_path, cell(platform=Platform("cu117", "cuda", image)))
    dockerfile = (folder / "Dockerfile").read_text()
    assert own.replace('""', '"one two"') in dockerfile
    assert "--gpus all" in dockerfile
    assert "BISECTOR_DEVICE=cuda" in (folder / "run.sh").read_text()


def test_the_issue_has_the_case_the_stack_the_boundary_and_the_limits(tmp_path):
    lock = "lib==1.0\nmine @ file:///home/me/mine\n"
    folder = export(tmp_path, cell("adj_scipy_fmt"), lock=lock, findings=[FINDING])
    issue = (folder / "ISSUE.md").read_text()
    assert issue.startswith("# TypeError in adj (lib 1.0, cpu)")
    for part in ("import lib", "self.matrix", "first bad is lib 1.1.0", lock):
        assert part in issue
    assert "cannot be reproduced elsewhere" in issue
    assert "\nARG BASE_IMAGE=debian:" in (folder / "Dockerfile").read_text()


def test_a_cell_that_did_not_run_is_refused(tmp_path):
    with pytest.raises(UsageError, match="broken: no wheel"):
        export(tmp_path, cell(), [trial("broken", reason="no wheel")])


def test_nothing_is_overwritten(tmp_path):
    export(tmp_path, cell())
    with pytest.raises(UsageError, match="is not empty"):
        export(tmp_path, cell())
