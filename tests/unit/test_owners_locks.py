"""Locks and logs are read as the tools that wrote them would read them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from bisector.backends.local import uv_binary
from bisector.errors import UsageError
from bisector.model import OwnIndex
from bisector.packages.ends.entries import Given
from bisector.packages.ends.shapes import read_end
from bisector.packages.origins import read_origins
from bisector.packages.poetry import admits
from bisector.packages.projects import Files, Pyproject

TABLE = "$ pip list\nPackage Version\n------- -------\n"


def read(text, python="3.11.7", beside=None, **more):
    files = beside or {}
    return read_end(
        Given("end", Path("/no/end"), text, lambda p: files.get(p.name), python, **more)
    )


def versions(lock):
    return {name: lock.label(name) for name in lock.pins}


def test_conflicting_extras_and_groups_are_read_as_uv_exports_them(tmp_path, index, second):
    def uv(*words):
        env = {"UV_DEFAULT_INDEX": index.url, "UV_CACHE_DIR": str(tmp_path / "cache")}
        command = [uv_binary(), *words, "--python", sys.executable]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    index.add("tensor", "1.0", requires=["cuda"]), second.add("tensor", "1.0+cpu")
    index.add("cuda", "1.0"), index.add("vision", "1.0", requires=["tensor", "old"])
    index.series(["", ""], "old")
    (tmp_path / "pyproject.toml").write_text(f"""
        dependency-groups = {{ dev = ["old<1.1"], new = ["old>=1.1"] }}
        [project]
        name = "my-app"
        version = "1"
        requires-python = ">=3.11"
        dependencies = ["vision"]
        optional-dependencies = {{ cpu = ["tensor"], gpu = ["tensor"], all = ["my-app[cpu]"] }}
        [tool.uv]
        conflicts = [
            [{{ extra = "cpu" }}, {{ extra = "gpu" }}], [{{ group = "dev" }}, {{ group = "new" }}]
        ]
        sources.tensor = [{{ index = "cpu", extra = "cpu" }}]
        index = [{{ name = "cpu", url = "{second.url}", explicit = true }}]
    """)
    uv("lock")
    text = (tmp_path / "uv.lock").read_text()
    beside = {"pyproject.toml": (tmp_path / "pyproject.toml").read_text()}
    seen = set()
    for extras in ([], ["cpu"], ["gpu"], ["all"]):
        exported = uv("export", "--frozen", *(f"--extra={extra}" for extra in extras))
        lock = read(text, beside=beside, extras=extras)
        assert versions(lock) == dict(re.findall(r"(?m)^(\S+)==(\S+)", exported))
        assert lock.indexes.extra_index_urls == (index.url,)
        seen.update(own for own in lock.indexes.assigned if own.package == "tensor")
    assert seen == {OwnIndex("tensor", index.url), OwnIndex("tensor", second.url)}
    with pytest.raises(UsageError, match="cpu and gpu are declared to conflict"):
        read(text, extras=["cpu", "gpu"])


@pytest.mark.parametrize(("python", "version"), [("3.9.2", "1.0"), ("3.12.1", "2.0")])
def test_a_scripts_lock_forks_by_python(python, version):
    forks = "".join(
        f'[[package]]\nname = "lib"\nversion = "{number}"\nsource.registry = "a://b"\n'
        f"resolution-markers = [\"python_full_version {sign} '3.10'\"]\n"
        for number, sign in (("1.0", "<"), ("2.0", ">="))
    )
    text = f'version = 1\n[manifest]\nrequirements = [{{ name = "lib" }}]\n{forks}'
    assert versions(read(text, python)) == {"lib": version}


OLD_POETRY = """
[[package]]
name = "user"
version = "1.0"
[package.dependencies]
lib = [
    {version = ">=2", markers = "sys_platform == \\"darwin\\""},
    {version = "^1.0", extras = ["fast"], markers = "sys_platform != \\"darwin\\""},
]
[[package]]
name = "lib"
version = "1.5"
dependencies = { speed = { version = "*", optional = true } }
extras = { fast = ["speed (>=1)"] }
[[package]]
name = "lib"
version = "2.0"
[[package]]
name = "speed"
version = "1.0"
[[package]]
name = "direct"
version = "1.0"
[[package]]
name = "direct"
version = "2.0"
[[package]]
name = "win"
version = "1.0"
[metadata]
lock-version = "2.0"
"""
POETRY_PROJECT = """
[tool.poetry.dependencies]
python = "^3.9"
user = "*"
direct = [{ version = "~1.0", python = "<3.11" }, { version = "^2", python = "^3.11" }]
win = { version = "*", platform = "win32" }
"""


@pytest.mark.parametrize(("python", "direct"), [("3.10.4", "1.0"), ("3.11.7", "2.0")])
def test_poetrys_two_versions_are_chosen_by_their_markers(python, direct):
    lock = read(OLD_POETRY, python, {"pyproject.toml": POETRY_PROJECT})
    assert versions(lock) == {"user": "1.0", "lib": "1.5", "speed": "1.0", "direct": direct}


@pytest.mark.parametrize(
    ("constraint", "inside", "outside"),
    [("^0.2.1", "0.2.9", "0.3"), ("~1.2", "1.2.9", "1.3"), ("1.* || >=3, <4", "3.1", "2.0")],
)
def test_poetrys_constraints(constraint, inside, outside):
    assert admits(constraint, inside) and not admits(constraint, outside)


PACKAGE = '[[package]]\nname = "lib"\nversion = "1.0"\n'
FILES = 'files = [{ file = "WHEEL", hash = "sha256:ab" }]\n'
HASHED = [
    f'version = 1\nmanifest.requirements = [{{ name = "lib" }}]\n{PACKAGE}'
    'source.registry = "a://b"\n'
    'wheels = [{ url = "a://b/WHEEL", hash = "sha256:ab" }]',
    'lock-version = "1.0"\n[[packages]]\nname = "lib"\nversion = "1.0"\n'
    'wheels = [{ name = "WHEEL", hashes = { sha256 = "ab" } }]',
    f"{PACKAGE}{FILES}[metadata]",
    f'{PACKAGE}{FILES}[metadata]\nlock_version = "4.5"',
    '{"_meta": {"pipfile-spec": 6, "requires": {}}, '
    '"default": {"lib": {"version": "==1.0", "hashes": ["sha256:ab"]}}}',
    "lib==1.0 \\\n    --hash=sha256:ab\n    # via app",
]


@pytest.mark.parametrize("text", HASHED)
def test_each_lock_keeps_the_hashes_of_files_for_this_machine(text):
    text = text.replace('ab"', f'{"ab" * 32}"').replace("ab\n", f"{'ab' * 32}\n")
    lock = read(text.replace("WHEEL", "lib-1.0-py3-none-any.whl"))
    assert (lock.hashes, lock.unhashed) == ((f"lib==1.0 --hash=sha256:{'ab' * 32}",), ())
    if "WHEEL" in text:
        foreign = read(text.replace("WHEEL", "lib-1.0-cp39-cp39-win_amd64.whl"))
        assert (foreign.hashes, foreign.unhashed) == ((), ("lib",))


def test_poetrys_sources(tmp_path, monkeypatch):
    monkeypatch.setenv("POETRY_HTTP_BASIC_OWN_USERNAME", "me")
    (tmp_path / "near").mkdir()
    (tmp_path / "pyproject.toml").write_text("""
        [tool.poetry]
        name = "app"
        source = [
            { name = "own", url = "https://own.example", priority = "explicit" },
            { name = "more", url = "https://more.example", priority = "supplemental" },
        ]
        [tool.poetry.dependencies]
        lib = [{ version = "1", platform = "darwin" }, { source = "own", platform = "linux" }]
        near = { path = "near", extras = ["x"] }
        far = { git = "git@git.example:me/far", tag = "v1" }
    """)
    origins = read_origins(Pyproject.at(Files(), tmp_path), (), "3.11", lambda: "")
    assert origins.indexes.assigned == (OwnIndex("lib", "https://me:@own.example"),)
    assert origins.indexes.extra_index_urls == ("https://more.example",)
    assert origins.paths == {"near": tmp_path / "near"}
    assert origins.rules.overrides == (
        f"near[x] @ {(tmp_path / 'near').as_uri()}",
        "far @ git+ssh://git@git.example/me/far@v1",
    )


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ('{ index = "p" }', "names the index 'p'"),
        ("{ workspace = true }", "no member"),
        ("1", "not valid"),
    ],
)
def test_a_wrong_source_is_named(tmp_path, source, said):
    text = f'[project]\nname = "app"\ndependencies = ["lib"]\n[tool.uv.sources]\nlib = {source}'
    (tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(UsageError, match=said):
        read_origins(Pyproject.at(Files(), tmp_path), (), "3.11", lambda: "")


@pytest.mark.parametrize(
    "log",
    [
        f"{TABLE}a 1.0\nb 1.0\nSuccessfully uninstalled b-1.0\nSuccessfully installed b-2.0\n",
        f"{TABLE}system 1.0\n\nSuccessfully installed a-0.9\n{TABLE}a 1.0\nb 2.0\n",
        f"{TABLE}a 1.0\nb 1.0\nnoise\n{TABLE}a 1.0\nb 2.0\n",
        f"{TABLE}a 1.0\nb 2.0\nc 1\nUninstalled 1 package in 2ms\n - c==1.0\n",
        f"{TABLE}a 1.0\nb 2.0\n$ pip list -o\nPackage Version Latest Type\nb 2.0 3.0 wheel\n",
        f"{TABLE}a 1.0\nb 1.0\n$ pip install -qU b\n$ pip freeze\na==1.0\nb==2.0\n",
        "[pip3] a==1.0\n\n[pip3] b==2.0\n\n[conda] b 1.0 pypi_0 pypi\n",
        "[pip3] a==1.0\n[pip3] b==1.0\nSuccessfully installed b-2.0\n",
        "$ pip freeze\na==1.0\nb==1.0\n$ pip install -U b\nSuccessfully installed b-2.0\n",
        "Successfully installed b-1.0\n$ ./upgrade -q\n$ pip freeze\na==1.0\nb==2.0\nok\nb==3\n",
        "# packages in environment at /x:\na 1.0 pypi_0\nb 1.0 pypi_0\n + b==2.0\n",
        "Successfully installed a-1.0 b-1.0\n```\nsome text\n```\nSuccessfully installed b-2.0\n",
        "Successfully installed a-1.0 b-1.0\n```\nSuccessfully installed b-2.0\n",
        "- Installing a (1.0)\n- Installing b (2.0)\n- Installing c (1.0)\n- Removing c (1.0)\n",
        "Successfully installed a-1.0 b-2.0\n  Running command pip subprocess to install build "
        "dependencies\n  Successfully installed b-9 c-1\n  Installing build dependencies: done",
    ],
)
def test_a_log_is_read_to_its_end(log):
    assert versions(read(log)) == {"a": "1.0", "b": "2.0"}
