"""From a release to the commit, in a package with compiled parts."""

import shutil
import socket
import subprocess
from functools import partial

import pytest

from tests.integration.test_shrink import by_hand
from tests.support.compiled import NO_COMPILER, CompiledProject, extension
from tests.support.index import CASE
from tests.support.tool import fields, wait_for

slow, heavy = pytest.mark.slow, pytest.mark.heavy
RELEASES = "--package", "lib", "--good", "1.0", "--bad", "1.1", "--commits"
CALL = "from . import _fast; _fast.value()"
SEGFAULT = "*(volatile int *)0 = 1"


@pytest.fixture
def make(tmp_path, index):
    return partial(CompiledProject, tmp_path / "repo", index)


def in_python(n):
    return f"{CALL}; assert N < 21"


def in_c(n):
    return extension(SEGFAULT if n >= 16 else "")


def search(tool, project, *words, **options):
    return tool.bisect(CASE, *RELEASES, "--repo", project.repo, *words, **options)


def said(answer):
    return " ".join(answer["notes"])


@heavy
def test_a_python_commit_is_found_proven_and_exported_with_no_compiler(tool, make):
    project = make(in_python, before=NO_COMPILER).with_both_ends()
    answer = search(tool, project)
    assert fields(answer, "commit", "compiles") == (project.commits[21], 0)
    assert answer["causes"][0]["good"] == project.commits[20]
    assert "over the binaries of lib 1.0" in said(answer)
    tool("export", "--output", "out")
    assert [by_hand(tool, "sh", f"out/run{s}.sh").returncode for s in ("", "-good")] == [1, 0]


@pytest.mark.docker
@slow
def test_in_a_container(contained, make):
    project = make(in_python, before=NO_COMPILER).with_both_ends()
    answer = search(contained, project, "--backend", "docker", "--image", "bisector-test:bare")
    assert answer["commit"] == project.commits[21]


@heavy
def test_where_nothing_builds_a_native_bug_ends_at_the_compiled_commits(tool, make):
    project = make(lambda n: CALL, in_c, before=NO_COMPILER).with_both_ends()
    answer = search(tool, project)
    assert fields(answer, "first_bad", "commit") == ("1.1", None)
    assert set(answer["suspect_commits"]) == set(project.commits[8::8])
    assert answer["compiles"] <= 5 and "--build" in said(answer)


@slow
def test_only_commits_that_change_compiled_code_are_built(tool, make):
    project = make(lambda n: CALL, in_c).with_both_ends()
    answer = search(tool, project)
    assert answer["commit"] == project.commits[16] and answer["compiles"] <= 5


@slow
def test_a_silent_fall_back_on_python_is_no_evidence(tool, make):
    """The old extension needs a module that later commits remove, and the bug is in the new one."""

    def python(n):
        return "try: from . import _fast\n    except ImportError: return\n    _fast.value()"

    def c(n):
        needs = 'if (!PyImport_ImportModule("lib.old")) return NULL' if n < 8 else ""
        return extension(SEGFAULT if n >= 24 else "", setup=needs)

    more = {0: {"python/lib/old.py": "pass\n"}, 8: {"python/lib/old.py": "raise ImportError\n"}}
    project = make(python, c, before=NO_COMPILER, more=more).with_both_ends()
    answer = search(tool, project)
    assert answer["commit"] is None and project.commits[24] in answer["suspect_commits"]
    assert "over lib 1.0, the case gives no evidence" in answer["progress"]


@slow
@pytest.mark.parametrize("before", ["", NO_COMPILER])
def test_a_failure_that_needs_both_is_not_put_on_the_earlier_python_commit(tool, make, before):
    project = make(lambda n: CALL if n >= 5 else "pass", in_c, before=before).with_both_ends()
    answer = search(tool, project)
    assert answer["commit"] == (None if before else project.commits[16])
    assert not before or project.commits[16] in answer["suspect_commits"]


@slow
def test_a_fix_keeps_what_the_build_wrote_into_a_file(tool, make):
    def stamped(files):
        return {"lib/core.py": files["lib/core.py"] + "BUILT = True\n"}

    padding = {0: {f"python/lib/m{n}.py": "pass\n" for n in range(8)}}
    project = make(lambda n: "assert BUILT and N > 12", before=NO_COMPILER, more=padding)
    project.with_both_ends(edit=stamped)
    words = "--package", "lib", "--bad", "1.0", "--good", "1.1", "--commits", "--repo", project.repo
    assert tool.bisect(CASE, *words)["commit"] == project.commits[13]


@slow
def test_a_nightly_names_a_commit_beside_the_main_line(tool, make):
    project = make(in_python, before=NO_COMPILER)
    for version, n in (("1.0", 0), ("1.1", 32)):
        subject = f"2026-01-01 nightly release ({project.commits[n]})"
        own = project.repo.git("commit-tree", "-m", subject, f"{project.commits[n]}^{{tree}}")
        project.repo.git("branch", f"nightly-{n}", own)
        project.release(version, n, tag=False, names=own)
    assert search(tool, project)["commit"] == project.commits[21]


@slow
def test_a_release_with_no_tag_and_no_hash_is_known_by_its_files(tool, make):
    project = make(in_python, before=NO_COMPILER).with_both_ends(tag=False, day="2026-05-30")
    assert search(tool, project)["commit"] == project.commits[21]


@slow
def test_two_commits_of_a_bare_repository_use_the_nearest_wheels(tool, make, tmp_path):
    project = make(in_python, before=NO_COMPILER).with_both_ends()
    project.repo.git("clone", "--quiet", "--bare", ".", bare := tmp_path / "bare.git")
    ends = "--good", project.commits[3], "--bad", project.commits[30]
    answer = tool.bisect(CASE, "--repo", bare, *ends)
    assert fields(answer, "first_bad", "last_good") == (project.commits[21], project.commits[20])
    assert answer["compiles"] == 0


@slow
def test_a_commit_that_only_needs_newer_binaries_is_not_blamed(tool, make):
    def python(n):
        return f"from . import _fast; _fast.{'added' if n > 8 else 'value'}(); assert N < 27"

    project = make(python, lambda n: extension(name="added" if n else "value"), NO_COMPILER)
    project.release("1.0", 0)
    answer = tool.bisect(CASE, "--repo", project.repo, "--good", "v1.0", code=1)
    assert fields(answer, "status", "commit") == ("inconclusive", None)
    assert "for lack of its own binaries" in said(answer)


@slow
def test_a_namesake_on_the_index_is_never_installed(tool, make, tmp_path):
    def strange(files):
        ran = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
        return {"lib/__init__.py": ran, "lib/core.py": ran}

    project = make(in_python).with_both_ends(edit=strange)
    answer = tool.bisect(CASE, "--repo", project.repo, "--good", "v1.0")
    assert answer["commit"] == project.commits[21] and answer["compiles"]
    assert not (tmp_path / "ran").exists()


@slow
def test_an_index_of_each_commits_wheel(tool, make, second, tmp_path):
    project = make(lambda n: CALL, in_c, before=NO_COMPILER, size=19)
    project.index = second
    for n, commit in enumerate(project.commits):
        if n != 7:  # its build failed
            project.release(f"0.{n}", n, tag=False)
            (place := tmp_path / "wheels" / commit / "lib").mkdir(parents=True)
            shutil.move(next(second.folder.glob("*.whl")), place)
    sources = {"lib": {"wheel-index": f"{(tmp_path / 'wheels').as_uri()}/{{commit}}"}}
    matrix = tool.matrix({"case": CASE}, packages={"lib": "latest"}, sources=sources)
    ends = "--repo", project.repo, "--good", project.commits[0]
    answer = tool.json("bisect", "--matrix", matrix, "--case", "case", "--package", "lib", *ends)
    assert fields(answer, "commit", "compiles") == (project.commits[16], 0)


@slow
def test_only_the_files_of_the_range_are_fetched(tool, make, tmp_path):
    more = {0: {"docs/large.md": "long ago"}, 1: {"docs/large.md": "since"}}
    project = make(in_python, before=NO_COMPILER, more=more)
    project.release("1.0", 4).release("1.1", 32)
    project.repo.git("config", "uploadpack.allowFilter", "true")
    project.repo.git("config", "uploadpack.allowAnySHA1InWant", "true")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = "git", "daemon", "--export-all", "--listen=127.0.0.1", f"--port={port}"
    url = f"git://127.0.0.1:{port}/repo"
    with subprocess.Popen([*serve, f"--base-path={tmp_path}"]) as daemon:
        try:
            wait_for(lambda: not subprocess.run(["git", "ls-remote", "-q", url]).returncode)
            answer = tool.bisect(CASE, *RELEASES, "--repo", url)
        finally:
            daemon.terminate()
    assert answer["commit"] == project.commits[21]
    [mirror] = tool.cache.glob("repositories/*/.git")
    listing = ["git", "--git-dir", mirror, "cat-file", "--batch-all-objects", "--batch-check"]
    old = project.repo.git("rev-parse", f"{project.commits[0]}:docs/large.md")
    assert old not in subprocess.check_output(listing, text=True)


@slow
def test_the_answer_links_the_pull_request(tool, make):
    project = make(lambda n: "pass", before=NO_COMPILER, size=3)
    files = {"python/lib/core.py": "def work():\n    assert False\n", "before.py": NO_COMPILER}
    project.repo._count = 1
    project.commits.append(project.repo.commit(files=files, subject="Check the shape (#4711)"))
    project.repo.git("remote", "add", "origin", "https://github.com/owner/lib.git")
    details = search(tool, project.with_both_ends())["commit_details"]
    assert details["pull_request"] == "https://github.com/owner/lib/pull/4711"


@slow
def test_a_package_that_refuses_other_binaries_is_not_hunted_for_that(tool, make):
    check = "from . import _fast, version\nassert {!r} == version.V\n"
    inits = {n: check.format(v) + "from .core import work\n" for n, v in ((0, "a"), (32, "b"))}
    project = make(in_python, more={n: {"python/lib/__init__.py": t} for n, t in inits.items()})
    for version, n, mark in (("1.0", 0, "a"), ("1.1", 32, "b")):
        project.release(version, n, edit=lambda _, mark=mark: {"lib/version.py": f"V = {mark!r}"})
    ends = "--good", project.commits[0], "--bad", project.commits[25]
    answer = tool.bisect(CASE, "--repo", project.repo, *ends)
    assert fields(answer, "commit", "compiles") == (project.commits[21], 0)


@slow
def test_a_build_that_leaves_out_the_extension_is_no_evidence(tool, make):
    optional = "import subprocess; subprocess.check_call = lambda command: None"
    body = f"try: {CALL}\n    except ImportError: pass"
    project = make(lambda n: body, in_c, before=optional).with_both_ends()
    answer = search(tool, project)
    assert answer["commit"] is None and project.commits[16] in answer["suspect_commits"]
    assert "left out the compiled parts" in said(answer)
