"""Every shape of an environment's description, as real tools write it and people paste it."""

import json
import random
from pathlib import Path

import pytest

from bisector.errors import UsageError
from bisector.packages.conda.specs import conda_version
from bisector.packages.ends.entries import Given
from bisector.packages.ends.shapes import read_end

# Written by uv 0.13, pip 26, Poetry 2.5, PDM 2.25 and Pipenv 2026, less the files' addresses.
LOCKS = Path(__file__).parents[1] / "locks"
BOTH = {"my-lib": "1.2.0", "other": "3.1"}
STAMP = "2026-01-05T10:11:12.1234567Z "
LISTINGS = {
    "pip freeze": [
        "My_Lib==1.2.0\nother==3.1\n",
        "$ pip freeze\nMy.Lib==1.2.0\r\nother==3.1\r\nold==1 ; python_version < '3.8'\r\n$ ",
        "It fails:\n```py\nimport x\ny == 1\n```\nwith\n```\nmy-lib==1.2.0\nother==3.1\n```\nHelp!",
        "> my-lib==1.2.0\n> other==3.1\n",
        "PS C:\\me> pip freeze\nmy-lib==1.2.0\nother==3.1\nPS C:\\me>",
    ],
    "pip list": [
        "Package Version\n------- -------\nmy_lib  1.2.0\nother   3.1\n\n[notice] A new pip\n",
        "".join(
            f"{STAMP}{line}\n"
            for line in ("Run it", "Package Version", "my-lib 1.2.0", "other 3.1", "took 3 s")
        ),
        "my-lib\xa0\xa01.2.0\nother\t3.1\n",
        "| Package | Version |\n|---|---|\n| my-lib | 1.2.0 |\n| other | 3.1 |",
        json.dumps([{"name": n, "version": v} for n, v in BOTH.items()]) + "\n[notice] x",
    ],
    "poetry show": ["my-lib 1.2.0 Does a thing\ngone (!) 1.0 Is not there\nother 3.1 And more\n"],
    "conda list": [
        "# packages in environment at /x:\n#\n# Name Version Build Channel\nmy-lib 1.2.0 "
        "py311h1_0 conda-forge\nother 3.1 pypi_0 pypi\nzlib 1.3 h4_1\n_mutex 0.1 main\n",
        "# platform: linux-64\nmy-lib=1.2.0=py_0\nother=3.1=pypi_0\nzlib=1.3=h4_1\n",
        "@EXPLICIT\nhttps://c.example/noarch/my-lib-1.2.0-py_0.conda#ab12\n"
        "https://c.example/linux-64/other-3.1-py311_0.tar.bz2\n",
        "c/noarch::my-lib-1.2.0-py_0\nc/linux-64::other-3.1-py311_0\n",
        'List of packages in environment: "/x"\n\n  Name Version Build Channel\n'
        "\u2500\u2500\u2500\n  my-lib 1.2.0 py_0 c\n  other 3.1 py_0 c\n",
        json.dumps([{"name": n, "version": v, "build_string": "py_0"} for n, v in BOTH.items()]),
    ],
    "conda env export": [
        "name: x\ndependencies:\n  - c::my-lib=1.2.0=py_0\n  - other=3.0=py_0\n  - zlib=1.3=h_1\n"
        "  - pip:\n      - other==3.1\nprefix: /x\n",
        "```yaml\ndependencies:\n- my-lib=1.2.0\n- other==3.1\n```",
    ],
    "collect_env": [
        "OS: Linux\n[pip3] my-lib==1.2.0\n[pip3] other==3.1\n[conda] Could not collect\n",
        "[pip] Could not collect\n[conda] my-lib 1.2.0 py_0 c\n[conda] other 3.1 pypi_0 pypi\n",
    ],
    "show_versions()": [
        ">>> x.show_versions()\nINSTALLED VERSIONS\n---\npython : 3.11.4.final.0\npython-bits : 64"
        "\nOS-release : 22.1.0\nmy_lib : 1.2.0\nnumba : None\nother.etree : 3.1\n",
        "- `my-lib` version: 1.2.0\n- Python version: 3.11.4\n- Other version (GPU?): 3.1 (True)",
    ],
    "install log": [
        f"{STAMP}Requirement already satisfied: other>=1 in /x (from y) (3.1)\n"
        f"{STAMP}Successfully installed gone-1.0 my_lib-1.1.0\n"
        f"{STAMP}  Successfully uninstalled gone-1.0\n"
        f"{STAMP}\x1b[32mSuccessfully installed my-lib-1.2.0\x1b[0m\n",
        f"job\tstep\t{STAMP} - my-lib==1.1\njob\tstep\t{STAMP} + my-lib==1.2.0\n + other==3.1\n",
        "#8 1.25 Successfully installed my-lib-1.2.0 other-3.1\n",
        "  - Installing my-lib (1.2.0)\n  - Updating other (3.0 -> 3.1)\n",
    ],
}
SAMPLES = [(shape, text) for shape, texts in LISTINGS.items() for text in texts]


def read(text, python="3.11.7", beside=None, folder=Path("/nowhere"), **more):
    files = beside or {}
    return read_end(Given("end", folder / "end", text, lambda p: files.get(p.name), python, **more))


def versions(lock):
    return {name: lock.label(name) for name in lock.pins}


def imported(lock):
    """The versions of the two packages, whether conda or pip has them. pip's go on top."""
    own = {spec.package: spec.limit.lstrip("=").partition("=")[0] for spec in lock.conda}
    return {n: v for n, v in (own | versions(lock)).items() if n in BOTH or not lock.conda}


def lock_file(name, **options):
    beside = {"pyproject.toml": (LOCKS / "project.toml").read_text()}
    return read((LOCKS / name).read_text(), beside=beside, **options)


@pytest.mark.parametrize("name", ["uv.lock", "pylock.toml", "poetry.lock", "Pipfile.lock"])
def test_a_lock_pasted_into_a_report(name):
    text = (LOCKS / name).read_text()
    assert versions(read(f"My lock:\n```toml\n{text}\n```\nThanks")) == versions(read(text))


def test_a_pipfile_lock_in_any_order():
    backwards = dict(reversed(json.loads((LOCKS / "Pipfile.lock").read_text()).items()))
    assert versions(read(json.dumps(backwards))) == versions(lock_file("Pipfile.lock"))


@pytest.mark.parametrize(("shape", "text"), SAMPLES)
def test_each_listing(shape, text):
    lock = read(text)
    assert (lock.shape, imported(lock), lock.lost) == (shape, BOTH, ())


@pytest.mark.parametrize(
    ("text", "python"),
    [
        ("python 3.10.4 h1_cpython\nlib 1.0 py_0", "3.10.4"),
        ("Python version: 3.9.1 (main)\n[pip3] lib==1.0", "3.9.1"),
        ("Using CPython 3.12.3\n + lib==1.0", "3.12.3"),
        ("Requirement already satisfied: lib in /v/lib/python3.8/site-packages (1.0)", "3.8"),
        ("lib==1.0", None),
    ],
)
def test_the_python_of_a_listing(text, python):
    assert read(text).python == python


def test_what_conda_says_of_each_package():
    lock = read("lib 1.0 py_0\nother 1.0 pypi_0 pypi\ntzdata 2024c h1_0 c\ntzdata 2024.1 pypi_0")
    lines = "c::tzdata==2024c=h1_0", "conda::lib==1.0=py_0", "other==1.0", "tzdata==2024.1"
    assert (lock.requirements, lock.indexes.channels) == (lines, ("defaults", "c"))


@pytest.mark.parametrize(
    ("typed", "allowed", "refused"),
    [
        ("lib=1.24", "1.24.3=h_0", "1.240=h_0"),
        ("lib==1.24", "1.24.0=h_0", "1.24.3=h_0"),
        ("lib 1.24 py311*", "1.24=py311h_0", "1.24=py310h_0"),
        ("lib=*=*openmp*", "0.3=openmp_h_1", "0.3=pthreads_h_1"),
        ("c::lib>=1.1.1k,<2", "1.1.1w=h_0", "1.1.1d=h_0"),
    ],
)
def test_a_spec_means_what_it_means_to_conda(typed, allowed, refused):
    [spec] = read(f"dependencies:\n  - {typed}\n").conda
    assert spec.allows(conda_version(allowed)) and not spec.allows(conda_version(refused))


@pytest.mark.parametrize(
    ("text", "name", "released"),
    [
        ("lib @ file:///croot/lib_1700/work", "lib", True),
        ("lib @ file:///home/me/mine", "lib", False),
        ("# Editable install with no version control (lib==1.0)\n-e /home/me/x", "lib", False),
        ("-e c:\\me\\lib", "lib", False),
        ("Package Version Editable project location\nlib 1.0 /home/me/x", "lib", False),
        ("lib===1.1build1", "lib", False),
    ],
)
def test_a_version_that_cannot_be_told_keeps_its_name(text, name, released):
    lock = read(text)
    assert not lock.pins and [(x.name, x.released) for x in lock.lost] == [(name, released)]


@pytest.mark.parametrize("name", ["uv.lock", "pylock.uv.toml", "poetry.lock", "pdm.lock"])
def test_real_locks_follow_markers(name):
    new, old = (versions(lock_file(name, python=python)) for python in ("3.11.7", "3.9.2"))
    assert (new["flask"], new["werkzeug"]) == ("2.2.2", "3.0.3")
    assert "pytest" in new and not {"pywin32", "colorama", "pyyaml"} & new.keys()
    assert "importlib-metadata" in old.keys() - new.keys() and old["click"] == "8.1.8"


@pytest.mark.parametrize("name", ["uv.lock", "poetry.lock", "pdm.lock"])
def test_extras_are_taken_when_asked_for(name):
    assert "pyyaml" in lock_file(name, extras={"yaml"}).pins


@pytest.mark.parametrize("name", ["uv.lock", "poetry.lock"])
def test_only_default_groups_are_taken(name):
    assert "six" not in lock_file(name).pins


@pytest.mark.parametrize("name", ["uv.lock", "pylock.toml", "poetry.lock", "Pipfile.lock"])
def test_a_locks_own_project(name, tmp_path):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "Pipfile").touch()
    lock = lock_file(name, folder=tmp_path)
    assert (lock.project, lock.label("werkzeug"), lock.label("shop")) == (tmp_path, "3.0.3", None)


@pytest.mark.parametrize(
    "text",
    [
        'version = 1\n[[package]]\nname = "app"\nsource = { virtual = "." }\n'
        'dependencies = [{ name = "lib" }]\n[[package]]\nname = "lib"\nversion = "1"\n'
        'source = { git = "https://git.example/r?subdirectory=sub&rev=main#abc" }',
        'lock-version = "1.0"\n[[packages]]\nname = "lib"\nvcs = { type = "git", '
        'url = "https://git.example/r", commit-id = "abc", subdirectory = "sub" }',
        '[[package]]\nname = "lib"\nversion = "1"\n[package.source]\ntype = "git"\nsubdirectory = '
        '"sub"\nurl = "https://git.example/r"\nresolved_reference = "abc"\n[metadata]',
        '[metadata]\nlock_version = "4.5"\n[[package]]\nname = "lib"\nrevision = "abc"\n'
        'git = "https://git.example/r"\nsubdirectory = "sub"',
        '{"_meta": {"pipfile-spec": 6, "requires": {}}, "default": {"lib": '
        '{"git": "https://git.example/r", "ref": "abc", "subdirectory": "sub"}}}',
    ],
)
def test_git_sources(text):
    assert read(text).requirements == ("lib @ git+https://git.example/r@abc#subdirectory=sub",)


def test_an_old_poetry_lock_has_markers_only_on_its_edges():
    text = (
        '[[package]]\nname = "lib"\nversion = "1.0"\n[package.dependencies]\n'
        'win = {version = "*", markers = "sys_platform == \\"win32\\""}\nother = "*"\n'
        '[[package]]\nname = "win"\nversion = "1.0"\n[[package]]\nname = "other"\nversion = "2.0"\n'
        '[metadata]\nlock-version = "2.0"'
    )
    assert versions(read(text)) == {"lib": "1.0", "other": "2.0"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Dear all,\nit does not work.", "no shape .* conda list"),
        ("hello", "no shape"),
        ('version = 2\n[[package]]\nname = "x"', "format, 2, is newer"),
        ('lock-version = "2.0"\n[[packages]]', "newer"),
        ('version = 1\n[[package]]\nname = "x"', "damaged: it lacks 'source'"),
        ('version = 1\n[[package]]\nname = "x', "damaged"),
        ("a==1\n<<<<<<< HEAD\nb==1", "end:2: .* conflict"),
        ("Package Version\na 1.0\nb\nc 1.0", "end:3"),
        ("a 1.0 py_0\nb\nc 1.0 py_0", "end:2"),
        ("```\na==1\n```\n```\na==2\n```", "2 listings"),
        ("dependencies:\n  - a=1\n - [", "end:3"),
    ],
)
def test_bad_input_is_named(text, said):
    with pytest.raises(UsageError, match=said):
        read(text)


def test_damaged_input_gives_a_lock_or_a_message():
    draw, refused = random.Random(14), 0
    texts = [text for _, text in SAMPLES] + [p.read_text() for p in sorted(LOCKS.glob("*lock*"))]
    for text in texts * 25:
        for _ in range(draw.randint(1, 3)):
            at, lines = draw.randrange(len(text) + 1), text.splitlines(keepends=True)
            junk = draw.choice([*"\"'[]{}=:@#-\n\0 \\", "null", "1", "-r x\n", "\u00e9", "[]"])
            text = draw.choice(
                [
                    text[:at],
                    text[:at] + junk + text[at + draw.randrange(9) :],
                    "".join(line for line in lines if draw.random() > 1 / len(lines)),
                    text + draw.choice(texts),
                ]
            )
        try:
            lock = read(text)
        except UsageError:
            refused += 1
        else:
            assert all("\n" not in pin.line for pin in lock.pins.values())
    assert 0 < refused < len(texts) * 25


@pytest.mark.parametrize("blank", ["\n", " \r\n"])
@pytest.mark.parametrize("shape", list(LISTINGS))
def test_a_listing_among_60_000_blank_lines(shape, blank):
    assert imported(read(blank * 30_000 + LISTINGS[shape][0] + blank * 30_000)) == BOTH
