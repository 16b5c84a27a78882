"""A project's packages come from where its owner takes them, and in the files that it locked."""

import hashlib
import json
import subprocess
import sys
from dataclasses import replace

import pytest

from bisector.backends.local import uv_binary
from bisector.errors import Broken
from bisector.model import Indexes, OwnIndex, Recipe, Rules
from tests.support.building import builder_in
from tests.support.index import CRASH, FINE, project_files
from tests.support.repos import Repo
from tests.support.tool import fields

NAMESAKE = "raise SystemExit('the namesake ran')"
ENDS = "--package", "lib", "--good", "1.0", "--bad", "1.2"


def pyproject(name, requires, more=""):
    files = project_files(name, requires=requires)
    own = f'[project]\nname = "{name}"\nversion = "1.0"\ndependencies = {json.dumps(requires)}\n'
    return files | {"pyproject.toml": files["pyproject.toml"] + own + more}


def explicit(package, index):
    source = f'[tool.uv.sources]\n{package} = {{ index = "own" }}\n'
    return f'{source}[[tool.uv.index]]\nname = "own"\nurl = "{index.url}"\nexplicit = true\n'


def uv(tool, *words):
    env = tool.env | {"UV_CACHE_DIR": str(tool.cache / "owners")}
    command = [uv_binary(), *words, "--python", sys.executable]
    subprocess.run(command, cwd=tool.folder, env=env, check=True, capture_output=True)


def causes(answer):
    return [(cause["name"], cause["bad"]) for cause in answer["causes"]]


def test_an_own_index_serves_its_package_and_no_other(tmp_path, index, second, monkeypatch):
    index.add("own", "9.0", NAMESAKE), index.add("lib", "1.0", requires=["own<2"])
    second.series([FINE], "own"), second.add("own", "2.0"), second.add("lib", "9.0", NAMESAKE)
    second.login = "me:secret-word"
    url = second.url.replace("://", "://me:secret-word@")
    indexes = Indexes(index.url, assigned=(OwnIndex("own", url), OwnIndex("unused", url)))
    recipe = Recipe((sys.executable,), requirements=("lib",), indexes=indexes)
    with builder_in(tmp_path, monkeypatch) as builder:
        for forced, version in (((), "1.0"), (("own==2.0",), "2.0"), (("own>1",), "2.0")):
            with builder.prepare(replace(recipe, forced=forced)) as ready:
                assert ready.environment.lock == f"lib==1.0\nown=={version}\n"
                assert ready.environment.own_indexes == (OwnIndex("own", second.url),)
    assert not any("own" in path or "unused" in path for path in index.requests)
    assert not any("lib" in path for path in second.requests)


def test_a_file_that_differs_from_its_hash_is_refused(tmp_path, index, monkeypatch):
    def locked():
        digest = hashlib.sha256(next(index.folder.glob("lib-*")).read_bytes()).hexdigest()
        return replace(plain, hashes=(f"lib==1.0 --hash=sha256:{digest}",))

    plain = Recipe((sys.executable,), requirements=("lib==1.0",), indexes=Indexes(index.url))
    index.add("lib", "1.0")
    before = locked()
    index.add("lib", "1.0", CRASH)
    with builder_in(tmp_path, monkeypatch) as builder:
        for recipe in (plain, locked()):
            with builder.prepare(recipe) as ready:
                assert ready.environment.packages == {"lib": "1.0"}
        with pytest.raises(Broken, match=r"lib==1\.0 differs from the hash"):
            builder.prepare(before).__enter__()


def test_every_kind_of_source_and_a_searched_package_on_its_own_index(
    tool, index, second, tmp_path
):
    names = ["lib", "bygit", "bypath", "byurl", "member", "limited", "overridden"]
    for name in names[:5]:
        index.add(name, "9.0", NAMESAKE, day="2019-01-01")
    for name in names[5:]:
        for version in ("1.0", "2.0"):
            index.add(name, version, f"assert {version} == 1", day="2019-01-01")
    second.series([FINE, CRASH, CRASH]), second.add("byurl", "1.0")
    repo = Repo(tmp_path / "bygit")
    repo.commit(files=project_files("bygit") | {"bygit.py": FINE})
    sources = f"""
        [tool.uv]
        constraint-dependencies = ["limited<2", "lib>=1.2"]
        override-dependencies = ["overridden==1.0"]
        workspace.members = ["packages/*"]
        [tool.uv.sources]
        lib = [{{ index = "nowhere", marker = "os_name == 'nt'" }}, {{ index = "own" }}]
        bygit = {{ git = "{repo.folder.as_uri()}", branch = "main" }}
        bypath = {{ path = "../bypath" }}
        byurl = {{ url = "{second.url[:-6]}files/byurl-1.0-py3-none-any.whl" }}
        member = {{ workspace = true }}
        [[tool.uv.index]]
        name = "own"
        url = "{second.url}"
        explicit = true
    """
    requires = ["lib", "bygit", "byurl", "member", "limited", "overridden>=2"]
    folders = {
        "": pyproject("mine", requires, sources),
        "packages/member/": pyproject("member", ["bypath"]) | {"member.py": FINE},
        "../bypath/": pyproject("bypath", []) | {"bypath.py": FINE},
    }
    for folder, files in folders.items():
        for name, text in files.items():
            tool.write(folder + name, text)
    found = tool.bisect(f"import {', '.join(names)}\nlib.work()", *ENDS, "--project=.")
    assert causes(found) == [("lib", "1.1")]
    assert not any(name in path for name in names[:5] for path in index.requests)


@pytest.mark.slow
def test_a_script_has_sources_and_a_lock_and_is_exported_with_them(tool, index, second):
    index.add("own", "9.0", NAMESAKE), second.add("own", "1.0", day="2019-01-01")
    index.series([FINE, CRASH, CRASH])
    block = ["/// script", 'dependencies = ["lib", "own"]', *explicit("own", second).splitlines()]
    script = "".join(f"# {line}\n" for line in [*block, "///"]) + "import own, lib\nlib.work()"
    assert tool.bisect(script, *ENDS)["first_bad"] == "1.1"
    uv(tool, "lock", "--script", "case.py", "--exclude-newer", "2020-01-05")
    (tool.folder / "case.py.lock").rename(tool.folder / "old.lock")
    uv(tool, "lock", "--script", "case.py")
    found = tool.bisect(script, "--good-env", "old.lock", "--bad-env", "case.py.lock")
    assert causes(found) == [("lib", "1.1")]
    tool("export", "--output", "out")
    assert "KeyError" in run_export(tool, "run.sh", 1)
    tool("shrink", "--output", "small.py")
    with pytest.raises(subprocess.CalledProcessError) as failed:
        env = tool.env | {"UV_CACHE_DIR": str(tool.cache / "owners")}
        subprocess.run(
            [uv_binary(), "run", "small.py"],
            cwd=tool.folder,
            env=env,
            check=True,
            capture_output=True,
        )
    assert b"KeyError" in failed.value.stderr
    assert not any("own" in path for path in index.requests)


def run_export(tool, script, code):
    env = tool.env | {"UV_CACHE_DIR": str(tool.cache / "owners"), "PYTHON": sys.executable}
    env["PATH"] = f"{sys.prefix}/bin:{env['PATH']}"
    done = subprocess.run(["sh", f"out/{script}"], cwd=tool.folder, env=env, capture_output=True)
    output = (done.stdout + done.stderr).decode()
    assert done.returncode == code, output
    return output


def in_repo(tool, tmp_path):
    repo = Repo(tmp_path / "mine")
    tool.folder = repo.folder
    return repo


def search(tool, good, *command):
    return tool.json("bisect", "--project=.", "--repo=.", "--good", good, "--", *command)


def test_a_commit_that_bumps_the_lock_is_blamed_with_the_release(either, index, second, tmp_path):
    index.add("lib", "9.0", NAMESAKE), second.series([FINE, FINE, CRASH, CRASH])
    repo = in_repo(either, tmp_path)
    files = pyproject("mine", ["lib"], explicit("lib", second))
    repo.commit(files=files | {"lib.py": None, "mine.py": "from lib import work"})
    uv(either, "lock", "--exclude-newer", "2020-01-05")
    commits = [repo.commit(), repo.commit()]
    uv(either, "lock", "--upgrade")
    commits += [repo.commit(), repo.commit()]
    found = search(either, commits[0], "python", "-c", "import mine; mine.work()")
    assert fields(found, "status", "commit", "pins") == ("found", commits[2], ["lib<1.2"])
    assert causes(found) == [("lib", "1.2")]


def test_an_application_runs_in_each_commits_files_with_the_trees_tests(either, index, tmp_path):
    index.series(["RATE = 1", "RATE = 2"])
    repo = in_repo(either, tmp_path)
    no_package = dict.fromkeys([*project_files(), "lib.py"])
    app = {"app.py": "import lib\nrate = lib.RATE * int(open('rate').read())", "rate": "1"}
    first = no_package | app | {"requirements.txt": "lib==1.0", "tests/old.py": ""}
    commits = [repo.commit(files=first), repo.commit(files={"tests/old.py": None})]
    commits += [
        repo.commit(files={"rate": "9"}),
        repo.commit(files={"requirements.txt": "lib==1.1"}),
    ]
    either.write("helper.py", "import os\nassert os.listdir('tests') == ['limit']")
    either.write("tests/limit", "5")
    script = "import app, helper; assert app.rate < int(open('tests/limit').read())"
    found = search(either, commits[0], "python", "-c", script)
    assert fields(found, "status", "commit", "culprits") == ("found", commits[2], [])
    if not either.flags:
        either("export", "--output", "out")
        assert "AssertionError" in run_export(either, "run.sh", 1)
        run_export(either, "run-good.sh", 0)


@pytest.mark.slow
def test_a_workspaces_members_and_extras_come_from_the_commit(tool, index, tmp_path):
    index.add("core", "9.0", NAMESAKE), index.add("extra", "1.0")
    repo = in_repo(tool, tmp_path)
    root = '[tool.uv.workspace]\nmembers = ["packages/*"]\n[tool.uv.sources]\ncore.workspace = true'
    app = pyproject("app", ["core"], 'optional-dependencies.more = ["extra"]')
    app["project.json"] = json.dumps(
        {"name": "app", "version": "1.0", "requires": ["core", "extra; extra == 'more'"]}
    )
    members = {"app": app | {"app.py": "from core import work"}, "core": pyproject("core", [])}
    files = {f"packages/{m}/{name}": text for m in members for name, text in members[m].items()}
    files |= dict.fromkeys([*project_files(), "lib.py"]) | {"pyproject.toml": root}
    commits = [
        repo.commit(files=files | {"packages/core/core.py": code})
        for code in (FINE, FINE, CRASH, CRASH)
    ]
    case = "--", "python", "-c", "import app, extra; app.work()"
    found = tool.json(
        "bisect", "--project=packages/app[more]", "--repo=.", "--good", commits[0], *case
    )
    assert fields(found, "status", "commit") == ("found", commits[2])
    assert causes(found) == [("app", commits[2])]
    assert not any("core" in path for path in index.requests)


@pytest.mark.slow
def test_a_build_tool_and_a_vendored_wheel_are_the_commits_own(tool, index, second, tmp_path):
    for name in ("plugin", "vendored"):
        index.add(name, "9.0", NAMESAKE)
    second.add("plugin", "1.0"), second.series([FINE, CRASH], "vendored")
    repo, commits = in_repo(tool, tmp_path), []
    for version in ("1.0", "1.0", "1.1"):
        wheel = f"vendored-{version}-py3-none-any.whl"
        tool.write(f"wheels/{wheel}", (second.folder / wheel).read_bytes())
        sources = explicit("plugin", second).replace(
            "\n", f'\nvendored.path = "wheels/{wheel}"\n', 1
        )
        files = pyproject("mine", ["vendored"], sources) | {"before.py": "import plugin"}
        files["pyproject.toml"] = files["pyproject.toml"].replace("= []", '= ["plugin"]', 1)
        commits.append(repo.commit(files=files))
    found = search(tool, commits[0], "python", "-c", "import vendored; vendored.work()")
    assert found["commit"] == commits[2]
    assert not any("plugin" in path or "vendored" in path for path in index.requests)


@pytest.mark.slow
def test_a_search_stops_at_a_file_that_is_not_the_locks(tool, index):
    index.series([FINE, CRASH])
    for name, version in (("good.txt", "1.0"), ("bad.txt", "1.1")):
        digest = hashlib.sha256(next(index.folder.glob(f"lib-{version}-*")).read_bytes())
        tool.write(name, f"lib=={version} \\\n    --hash=sha256:{digest.hexdigest()}\n")
    index.add("lib", "1.1", f"{CRASH}# replaced")
    tool.write("case.py", "import lib\nlib.work()")
    done = tool("bisect", "--case=case.py", "--good-env=good.txt", "--bad-env=bad.txt", code=None)
    assert done.returncode and "differs from the hash" in " ".join(
        (done.stdout + done.stderr).split()
    )


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.1", "1.1rc1"])
def test_a_commits_lock_keeps_a_yanked_release_or_a_pre_release(tool, index, tmp_path, version):
    index.add("lib", "1.0"), index.add("lib", version, CRASH), index.add("lib", "1.2")
    index.files["lib"][1]["yanked"] = version == "1.1"
    repo = in_repo(tool, tmp_path)
    files = pyproject("mine", ["lib"]) | {"lib.py": None, "mine.py": "from lib import work"}
    commits = [
        repo.commit(files=files | {"requirements.txt": f"lib=={each}"})
        for each in ("1.0", "1.0", version)
    ]
    found = tool.bisect("import mine\nmine.work()", "--repo=.", "--good", commits[0])
    assert (found["commit"], causes(found)) == (commits[2], [("lib", version)])


@pytest.mark.slow
def test_a_package_in_a_subfolder_runs_with_the_commits_configuration(tool, tmp_path):
    repo = in_repo(tool, tmp_path)
    repo.prefix = "python"
    files = {"../requirements.txt": "", "../rate": "1"}
    commits = [repo.commit(files=files), repo.commit(files={"../rate": "9"}), repo.commit()]
    found = search(tool, commits[0], "python", "-c", "import lib; assert open('rate').read() < '5'")
    assert (found["commit"], causes(found)) == (commits[1], [("lib", commits[1])])


@pytest.mark.slow
def test_the_sources_of_a_local_folder_or_repository_count(tool, index, second, tmp_path):
    index.add("own", "9.0", NAMESAKE), second.add("own", "1.0"), index.series([FINE, CRASH, CRASH])
    repo = Repo(tmp_path / "other")
    files = pyproject("other", ["own"], explicit("own", second))
    commits = [repo.commit(files=files | {"other.py": code}) for code in (FINE, CRASH)]
    found = tool.bisect("import own, other\nother.work()", "--repo", repo, "--good", commits[0])
    assert found["commit"] == commits[1]
    assert tool.bisect("import own, lib\nlib.work()", *ENDS, "--with", repo)["first_bad"] == "1.1"
    assert not any("own" in path for path in index.requests)


@pytest.mark.slow
def test_a_package_that_moved_to_another_index_between_two_locks(tool, index, second):
    index.series([FINE, FINE]), index.add("lib", "9.0", NAMESAKE, day="2021-01-01")
    second.add("lib", "1.2", CRASH), second.add("lib", "1.3", CRASH)
    for more, flags in (("", ["--exclude-newer=2020-01-05"]), (explicit("lib", second), ["-U"])):
        own = '[project]\nname = "mine"\nversion = "1"\ndependencies = ["lib"]\n'
        tool.write("pyproject.toml", own + more)
        uv(tool, "lock", *flags)
        tool.write("bad.lock" if more else "good.lock", (tool.folder / "uv.lock").read_text())
    found = tool.bisect("import lib\nlib.work()", "--good-env=good.lock", "--bad-env=bad.lock")
    assert (found["causes"][0]["good"], causes(found)) == ("1.1", [("lib", "1.2")])


@pytest.mark.slow
def test_one_version_in_two_files_is_a_suspect(tool, index, second):
    for served, code in ((index, FINE), (second, CRASH)):
        served.add("lib", "1.0", code)
        digest = hashlib.sha256(next(served.folder.glob("lib-*")).read_bytes()).hexdigest()
        served.files["lib"][0]["hashes"] = {"sha256": digest}
    for more in ("", explicit("lib", second)):
        own = '[project]\nname = "mine"\nversion = "1"\ndependencies = ["lib"]\n'
        tool.write("pyproject.toml", own + more)
        uv(tool, "lock")
        tool.write("bad.lock" if more else "good.lock", (tool.folder / "uv.lock").read_text())
    found = tool.bisect("import lib\nlib.work()", "--good-env=good.lock", "--bad-env=bad.lock")
    assert causes(found) == [("lib", f"{second.url[:-6]}files/lib-1.0-py3-none-any.whl")]


def test_a_source_that_nothing_needs_is_never_looked_for(tmp_path, index, monkeypatch):
    index.add("lib", "1.0")
    absent = f"docs @ {(tmp_path / 'absent').as_uri()}", f"far @ git+{tmp_path.as_uri()}@main"
    recipe = Recipe(
        (sys.executable,), ("lib==1.0",), indexes=Indexes(index.url), rules=Rules(absent)
    )
    with builder_in(tmp_path, monkeypatch) as builder:
        assert builder.resolve(recipe).lines == ("lib==1.0",)
