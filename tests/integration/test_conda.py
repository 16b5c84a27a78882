"""Environments of conda's own packages, from generated channels."""

import json
import subprocess
import sys

import pytest

from tests.integration.test_shrink import by_hand
from tests.support.channel import NATIVE_CASE, PYTHON, SUBDIR, Channel
from tests.support.index import CASE, CRASH, FINE
from tests.support.programs import from_conda_forge
from tests.support.tool import fields, outcomes

ENDS = "--good-env", "good.yml", "--bad-env", "bad.yml"
slow, heavy = pytest.mark.slow, pytest.mark.heavy


def causes(answer):
    return [fields(cause, "kind", "name", "good", "bad") for cause in answer["causes"]]


def ends(tool, channel, good, bad, **more):
    tool.write("good.yml", channel.export(*good, **more))
    tool.write("bad.yml", channel.export(*bad, **more))


@pytest.fixture
def library(channel):
    """A native library whose second build of 1.1 breaks, and a bystander."""
    for spec in ("1.0=h0_0", "1.1=h0_0"):
        channel.native(f"libnative={spec}")
    for spec in ("1.1=h0_1", "1.2=h0_0", "1.3=h0_0"):
        channel.native(f"libnative={spec}", "broken")
    channel.add("zlib=1.0=h0_0"), channel.add("zlib=2024c=h0_0")
    return ["libnative=1.0=h0_0", "zlib=1.0=h0_0"], ["libnative=1.3=h0_0", "zlib=2024c=h0_0"]


BROKEN_BUILD = [("conda", "libnative", "1.1=h0_0", "1.1=h0_1")]


@heavy
def test_a_native_package_is_narrowed_to_its_build_shrunk_and_exported(tool, channel, library):
    ends(tool, channel, *library)
    answer = tool.bisect(NATIVE_CASE + "    print(1)\n", *ENDS)
    assert causes(answer) == BROKEN_BUILD
    assert answer["pins"] == [f"{channel.url}::libnative==1.1=h0_0"]
    assert tool.json("shrink", "--output", "small.py")["command"] == "python small.py"
    tool("export", "--output", "out")
    assert "libnative-1.1-h0_1.tar.bz2#" in (tool.folder / "out/conda.txt").read_text()
    assert "broken" in tool("shell", input='cat "$CONDA_PREFIX/lib/native"').stdout


@pytest.mark.mirror
def test_the_export_needs_only_uv(tool, channel, library):
    ends(tool, channel, *library)
    tool.bisect(NATIVE_CASE, *ENDS)
    tool("export", "--output", "out")
    del tool.env["UV_DEFAULT_INDEX"]
    assert [by_hand(tool, "sh", f"out/run{s}.sh").returncode for s in ("", "-good")] == [1, 0]


def explicit(channel, specs):
    return "@EXPLICIT\n" + "".join(f"{url}#{sha}\n" for url, sha in channel.urls(*specs).items())


def listing(channel, specs):
    rows = [f"{spec.replace('=', '  ')}  {channel.url}\n" for spec in (PYTHON, *specs)]
    return "# packages in environment at /x:\n#\n# Name Version Build Channel\n" + "".join(rows)


def pixi_lock(channel, specs):
    urls = channel.urls(*specs)
    packages = {SUBDIR: [{"conda": url} for url in urls]}
    default = {"channels": [{"url": f"{channel.url}/"}], "packages": packages}
    details = [{"conda": url, "sha256": sha} for url, sha in urls.items()]
    lock = {"version": 6, "environments": {"default": default}, "packages": details}
    return "".join(f"{key}: {json.dumps(value)}\n" for key, value in lock.items())


def conda_lock(channel, specs):
    packages = [
        {"manager": "conda", "platform": SUBDIR, "url": url, "hash": {"sha256": sha}}
        for url, sha in channel.urls(*specs).items()
    ]
    metadata = {"channels": [{"url": channel.url}], "platforms": [SUBDIR]}
    return f"version: 1\nmetadata: {json.dumps(metadata)}\npackage: {json.dumps(packages)}\n"


def without_builds(channel, specs):
    return channel.export(*(spec.rpartition("=")[0] for spec in specs))


@slow
@pytest.mark.parametrize("shape", [explicit, listing, pixi_lock, conda_lock, without_builds])
def test_each_shape_of_end(tool, channel, library, shape):
    for name, specs in zip(("good.yml", "bad.yml"), library, strict=True):
        tool.write(name, shape(channel, specs))
    assert causes(tool.bisect(NATIVE_CASE, *ENDS)) == BROKEN_BUILD


@slow
def test_two_prefixes_and_the_activated_one(tool, channel, library, tmp_path):
    micromamba = from_conda_forge("micromamba", tmp_path / "program")
    for name, specs in zip(("good", "bad"), library, strict=True):
        create = micromamba, "create", "-qy", "-r", tmp_path / "root", "-p", tmp_path / name
        listed = tool.write(f"{name}.txt", explicit(channel, specs))
        subprocess.run([*create, "--file", listed], check=True, env=tool.env)
    prefixes = "--good-env", tmp_path / "good", "--bad-env", tmp_path / "bad"
    case = NATIVE_CASE.replace('os.environ["CONDA_PREFIX"]', "ROOT")
    case = '    import os\n    ROOT = os.path.dirname(os.environ["LD_LIBRARY_PATH"])\n' + case
    env = {"CONDA_PREFIX": str(tmp_path / "bad"), "LD_LIBRARY_PATH": f"{tmp_path}/bad/lib"}
    env["PATH"] = f"{tmp_path}/bad/bin:{tool.env['PATH']}"
    assert causes(tool.bisect(case, *prefixes, env=env)) == BROKEN_BUILD
    assert causes(tool.json("bisect", "--", "python", "case.py", env=env)) == BROKEN_BUILD


@heavy
def test_a_release_search_a_matrix_and_dates(tool, channel, library):
    package = f"{channel.url}::libnative"
    answer = tool.bisect(NATIVE_CASE, "--package", package, "--good", "1.0", "--bad", "1.3")
    assert causes(answer) == BROKEN_BUILD and not answer["culprits"]
    matrix = tool.matrix({"case": NATIVE_CASE}, packages={package: ["1.1=h0_0", ">=1.2"]})
    assert outcomes(tool.cells(matrix)) == ["pass", "crash", "crash"]
    dates = "--good-date", "2020-01-05", "--bad-date", "2020-03-01"
    assert causes(tool.bisect(NATIVE_CASE, "--with", package, *dates)) == BROKEN_BUILD


@slow
def test_with_one_end_or_none(tool, channel, library):
    package = "--package", f"{channel.url}::libnative"
    for asked in (("--bad", "1.3"), ("--good", "1.0"), ("--versions", ">=1")):
        assert causes(tool.bisect(NATIVE_CASE, *package, *asked)) == BROKEN_BUILD
    assert "no release '9'" in tool.error("bisect", "--case", "case.py", *package, "--bad", "9")


@slow
def test_dependencies_are_those_of_the_releases_date(tool, channel, library):
    channel.module("lib=1.0=py_0", FINE, depends=["libnative"], day=1)
    channel.module("lib=1.1=py_0", FINE, depends=["libnative"], day=50)
    asked = "--package", f"{channel.url}::lib", "--good", "1.0", "--bad", "1.1"
    assert causes(tool.bisect(NATIVE_CASE, *asked)) == BROKEN_BUILD


@slow
def test_variants_move_together(tool, channel):
    sides = []
    for kind, state in (("open", "fine"), ("other", "broken")):
        channel.add(f"lib{kind}=1.0=h0_0")
        limits = {"depends": [f"lib{kind}"], "constrains": [f"liblapack 3.9 1_{kind}"]}
        channel.native(f"libblas=3.9=1_{kind}", state, **limits)
        channel.add(f"liblapack=3.9=1_{kind}", depends=[f"libblas 3.9 1_{kind}"])
        sides.append([f"lib{kind}=1.0=h0_0", f"libblas=3.9=1_{kind}", f"liblapack=3.9=1_{kind}"])
    ends(tool, channel, *sides)
    answer = tool.bisect(NATIVE_CASE, *ENDS)
    assert causes(answer) == [("conda", "libblas", "3.9=1_open", "3.9=1_other")]
    assert "moves in step with" in " ".join(answer["notes"])


@heavy
def test_a_conda_end_faces_a_pip_one(tool, channel, index):
    index.series([FINE])
    channel.add("libz=1.0=h0_0")
    channel.module("py-lib=1.0=py_0", CRASH, dist="lib", depends=["libz"])
    tool.write("good.yml", "lib==1.0\n")
    tool.write("bad.yml", channel.export("py-lib=1.0=py_0", "libz=1.0=h0_0"))
    answer = tool.bisect(CASE, *ENDS)
    assert ("conda", "py-lib", None, "1.0=py_0") in causes(answer)
    assert "It fails with conda's build of py-lib, and not with pip's lib." in answer["notes"]
    shown = " ".join(tool("report").stdout.split())
    assert "Remove conda's py-lib 1.0=py_0, and install pip's lib 1.0." in shown


@slow
def test_a_variant_with_its_own_build_numbers_is_never_mixed_in(tool, channel):
    for version, state in (("1.0", "fine"), ("1.1", "broken"), ("1.2", "broken")):
        channel.native(f"libnative={version}=mpi_openmpi_h0_0", state)
        channel.native(f"libnative={version}=nompi_h0_100", state)
    ends(tool, channel, ["libnative=1.0=nompi_h0_100"], ["libnative=1.2=nompi_h0_100"])
    found = causes(tool.bisect(NATIVE_CASE, *ENDS))
    assert found == [("conda", "libnative", "1.0=nompi_h0_100", "1.1=nompi_h0_100")]


@slow
def test_undoing_takes_a_release_that_the_rest_was_built_for(tool, channel):
    for version, state in (("1.0", "fine"), ("1.1", "fine"), ("1.2", "broken")):
        channel.native(f"libnative={version}=h0_0", state)
    channel.add("wrapper=1.0=h0_0", depends=["libnative 1.0"])
    channel.add("wrapper=2.0=h0_0", depends=["libnative 1.2"])
    good, bad = (
        ["libnative=1.0=h0_0", "wrapper=1.0=h0_0"],
        ["libnative=1.2=h0_0", "wrapper=2.0=h0_0"],
    )
    ends(tool, channel, good, bad)
    answer = tool.bisect(NATIVE_CASE, *ENDS)
    assert answer["pins"] == [f"{channel.url}::libnative<1.2"]
    assert "only as an override" not in " ".join(answer["notes"])


@slow
def test_the_pip_part_goes_on_top_and_names_are_never_guessed(tool, channel, index):
    channel.module("dep=1.0=py_0", FINE), channel.add("zlib=1.0=h0_0")
    index.series([CRASH], "dep"), index.series([CRASH], "zlib")
    index.series(["from dep import work"] * 2 + [CRASH] * 2, requires=["dep"])
    for name, version in (("good.yml", "1.0"), ("bad.yml", "1.3")):
        tool.write(name, channel.export("dep=1.0=py_0", "zlib=1.0=h0_0", pip=[f"lib=={version}"]))
    assert causes(tool.bisect(CASE, *ENDS)) == [("package", "lib", "1.1", "1.2")]
    assert not [path for path in index.requests if "zlib" in path or "dep-" in path]


@slow
def test_activation_and_post_link_scripts_run(tool, channel):
    for number, mode in enumerate(("slow", "fast")):
        files = {
            "etc/conda/activate.d/engine.sh": f'export ENGINE="$CONDA_PREFIX/{mode}"',
            "bin/.engine-post-link.sh": 'touch "$PREFIX/slow"',
        }
        channel.add(f"engine=1.{number}=h0_0", files)
    ends(tool, channel, ["engine=1.0=h0_0"], ["engine=1.1=h0_0"])
    case = "import os\nassert os.path.exists(os.environ['ENGINE'])\n"
    assert causes(tool.bisect(case, *ENDS)) == [("conda", "engine", "1.0=h0_0", "1.1=h0_0")]


@slow
def test_a_build_that_is_gone_is_named(tool, channel, library):
    ends(tool, channel, ["libnative=1.0=h0_7", "gone=1=h0_0"], ["libnative=1.3=h0_0"])
    notes = " ".join(tool.bisect(NATIVE_CASE, *ENDS)["notes"])
    assert "same version stands in: libnative==1.0=h0_7" in notes and "gone==1=h0_0" in notes
    ends(tool, channel, ["libnative=1.0=h0_7"], ["libnative=1.0=h0_8"])
    said = tool.error("bisect", "--case", "case.py", *ENDS)
    assert "cannot be reproduced" in said and "identical" not in said


@slow
def test_a_locks_hash_is_checked(tool, channel, library):
    for name, specs in zip(("good.yml", "bad.yml"), library, strict=True):
        tool.write(name, pixi_lock(channel, specs))
    channel.native("libnative=1.3=h0_0", "replaced")
    tool.write("case.py", NATIVE_CASE)
    assert "differs from the hash" in tool.error("bisect", "--case", "case.py", *ENDS)


@slow
def test_an_unreachable_channel_is_passed_over_unless_it_is_needed(tool, channel, library):
    ends(tool, channel, *library, channels=["defaults", channel.url])
    answer = tool.bisect(NATIVE_CASE, *ENDS)
    assert causes(answer) == BROKEN_BUILD
    assert "The channel defaults cannot be reached, and is passed over." in answer["notes"]
    tool.write("bad.yml", channel.export("mkl=1=h0_0", channels=["defaults", channel.url]))
    assert "needs mkl" in tool.error("bisect", "--case", "case.py", *ENDS, code=3)


@slow
def test_the_users_settings_give_a_mirror_and_its_login(tool, channel, library):
    channel.login = b"ada:x9Qk2LmZ81bvT0"
    server = channel.url.rpartition("/")[0].replace("://", "://ada:${LOGIN}@")
    settings = tool.write("condarc", f"channel_alias: {server}\n")
    ends(tool, channel, *library, channels=["main"])
    env = {"CONDARC": str(settings), "LOGIN": "x9Qk2LmZ81bvT0"}
    answer = tool.bisect(NATIVE_CASE, *ENDS, env=env)
    assert answer["pins"] == ["main::libnative==1.1=h0_0"]
    assert "x9Qk2" not in tool.everything_kept() + answer["progress"]


@slow
def test_two_channels_builds_of_one_package(tool, channel, library, tmp_path):
    other = Channel(tmp_path / "others" / "main")
    other.native("libnative=1.0=h9_0", "broken")
    tool.write("good.yml", channel.export("libnative=1.0=h0_0"))
    tool.write("bad.yml", channel.export("libnative=1.0=h9_0", channels=[channel.url, other.url]))
    answer = tool.bisect(NATIVE_CASE, *ENDS)
    other.close()
    assert causes(answer) == [("conda", "libnative", "1.0=h0_0", "1.0=h9_0")]


@heavy
def test_upgrade_and_workaround(tool, channel, library):
    tool.write("case.py", NATIVE_CASE)
    tool.write("pixi.lock", pixi_lock(channel, library[0]))
    tool.write("pixi.toml", '[dependencies]\nlibnative = "*"\nzlib = ">=1"\n')
    answer = tool.json("upgrade", "--", "python", "case.py")
    assert causes(answer["failures"][0]) == BROKEN_BUILD
    assert answer["versions"]["conda::zlib"] == "2024c=h0_0"
    assert answer["apply"] == ["pixi add libnative==1.1=h0_0", "pixi update"]
    tool.write("bad.yml", channel.export(*library[1]))
    [cure] = tool.json("workaround", "--case", "case.py", "--bad-env", "bad.yml")["workarounds"]
    assert cure["line"] == f"conda install {channel.url}::libnative==1.1=h0_0"


@slow
def test_the_cache_forgets_conda_like_any_other(tool, channel, library):
    tool.cells(tool.matrix({"case": NATIVE_CASE}, packages={f"{channel.url}::libnative": ">=1"}))
    assert list(tool.cache.rglob("native"))
    tool("cache", "prune")
    assert not list(tool.cache.rglob("native"))


def test_a_user_with_no_conda_never_loads_rattler(tool, index):
    index.series([FINE, CRASH])
    (
        tool.write("case.py", CASE),
        tool.write("good.yml", "lib==1.0"),
        tool.write("bad.yml", "lib==1.1"),
    )
    done = tool("bisect", "--case", "case.py", *ENDS, wrapper=[sys.executable, "-X", "importtime"])
    assert "bisector.packages.ends" in done.stderr and "rattler" not in done.stderr


@pytest.mark.mirror
def test_two_builds_of_a_real_library(either):
    case = "import sqlite3\nsqlite3.connect(':memory:').execute('select \"text\"')\n"
    asked = "--package", "conda-forge::libsqlite", "--good", "3.49.1=hee588c1_2"
    answer = either.bisect(case, *asked, "--bad", "3.49.1=hee588c1_1")
    assert causes(answer) == [("conda", "libsqlite", "3.49.1=hee588c1_2", "3.49.1=hee588c1_1")]
