"""`bisector workaround`."""

import pytest

from tests.support.index import CASE, CRASH, FINE, OTHER

SWITCH = "import os\ndef work():\n    assert os.environ.get({!r}, '1') == '0'\n"
NATIVE = """
    import ctypes
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    def work():
        assert getenv(b{!r}) == b{!r}
"""


def workaround(tool, *words, script=CASE, version="1.0", **options):
    tool.write("case.py", script)
    asked = "--case", "case.py", "--with", f"lib=={version}"
    return tool.json("workaround", *tool.flags, *asked, *words, **options)


def cures(answer):
    return {(cure["kind"], cure["name"], cure["value"]) for cure in answer["workarounds"]}


@pytest.mark.heavy
def test_it_goes_on_from_a_search_to_the_nearest_releases_and_is_exported(tool, index):
    index.series([FINE, FINE, OTHER, CRASH, CRASH, CRASH, FINE, FINE])
    tool.write("case.py", CASE)
    tool("run", tool.matrix({"case": CASE}, packages={"lib": "1.4"}))
    answer = tool.json("workaround")
    assert cures(answer) == {("downgrade", "lib", "1.1"), ("upgrade", "lib", "1.6")}
    assert min(cure["time_ratio"] for cure in answer["workarounds"]) == 1
    for kind in ("text", "markdown", "html"):
        assert "pip install lib==1.6" in tool("report", "--format", kind).stdout
    tool("export", "--output", "out")
    assert "pip install lib==1.6" in (tool.folder / "out/ISSUE.md").read_text()


@pytest.mark.slow
def test_a_switch_that_the_library_asks_for(either, index):
    index.series([SWITCH.format("LIB_NEW_ENGINE")])
    [cure] = workaround(either)["workarounds"]
    assert cure["line"] == "export LIB_NEW_ENGINE=0"


@pytest.mark.slow
def test_the_users_catalogue_knows_what_native_code_reads(tool, index):
    index.series([NATIVE.format("OWN_ENGINE", "naive")])
    assert workaround(tool, code=1)["workarounds"] == []
    tool.write("own.toml", '[variables]\nOWN_ENGINE = { values = ["fast", "naive"] }\n')
    found = cures(workaround(tool, "--catalogue", "own.toml"))
    assert found == {("variable", "OWN_ENGINE", "naive")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("KMP_DUPLICATE_LIB_OK", "TRUE", NATIVE.format("KMP_DUPLICATE_LIB_OK", "TRUE")),
        ("LIB_VERIFY", "0", SWITCH.format("LIB_VERIFY")),
    ],
)
def test_an_unsafe_variable_is_tried_only_when_it_is_named(tool, index, name, value, code):
    index.series([code])
    assert name in " ".join(workaround(tool, code=1)["notes"])
    [cure] = workaround(tool, "--try", f"{name}={value}")["workarounds"]
    assert cure["name"] == name and cure["caution"]


@pytest.mark.heavy
@pytest.mark.parametrize("ending", ["", "import sys\nsys.settrace(None)\n"])
def test_skipping_the_work_is_no_cure(tool, index, ending):
    index.series([CRASH])
    script = "import lib, os, sys\ntry:\n    if not os.getenv('QUICK'):\n        lib.work()\n"
    script += "finally:\n" + "".join(f"    {line}\n" for line in [*ending.splitlines(), "pass"])
    answer = workaround(tool, "--try", "QUICK=1", script=script, code=1)
    assert "line 4 of case.py no longer runs" in " ".join(answer["notes"])


@pytest.mark.slow
def test_an_argument_and_an_unset_variable(tool, index):
    code = "import os, sys\ndef work():\n    assert '0' in sys.argv or not os.getenv('LEVEL')\n"
    index.series([code])
    answer = workaround(tool, "--env", "LEVEL=3", "--try-args", "--workers 0")
    assert {cure[:2] for cure in cures(answer)} == {
        ("variable", "LEVEL"),
        ("argument", "--workers"),
    }


@pytest.mark.slow
def test_a_dependency_past_an_exact_pin_comes_with_its_override(tool, index):
    index.series([CRASH, CRASH, CRASH, FINE, FINE], "dep")
    index.add("lib", "1.0", "from dep import work", requires=["dep==1.1"])
    [cure] = workaround(tool)["workarounds"]
    assert cure["line"] == "pip install --no-deps dep==1.3" and cure["overrides"]


@pytest.mark.slow
def test_a_guess_reaches_no_server(tool, index, second):
    code = f"""
        import os, urllib.request
        def work():
            if os.getenv("LIB_FOR_REAL") == "1":
                try:
                    urllib.request.urlopen({second.url!r} + "/")
                except OSError:
                    return
            raise KeyError
    """
    index.series([code])
    assert workaround(tool, code=1)["workarounds"] == [] == second.requests


@pytest.mark.slow
def test_a_slowdown_is_cured_from_its_search(tool, index):
    slow = (
        "import os, time\ndef work():\n    os.getenv('LIB_OLD_PATH_ON') == '1' or time.sleep(0.4)\n"
    )
    index.series([FINE, slow])
    ends = "--package", "lib", "--good", "1.0", "--bad", "1.1"
    tool.write("case.py", CASE)
    said = tool("bisect", "--case", "case.py", *ends, "--symptom", "slower").stdout
    assert "`bisector workaround`" in said
    assert cures(tool.json("workaround")) == {
        ("variable", "LIB_OLD_PATH_ON", "1"),
        ("downgrade", "lib", "1.0"),
    }


@pytest.mark.slow
def test_a_case_that_passes_needs_no_cure(tool, index):
    index.series([FINE])
    answer = workaround(tool, code=1)
    assert (answer["signature"], answer["workarounds"]) == (None, [])
