"""pytest as the case. It comes from this environment, repacked onto the loopback index."""

import pytest

from tests.support.index import FINE
from tests.support.tool import fields

ENDS = "--package", "lib", "--good", "1.0", "--bad", "1.3", "--with", "pytest"


@pytest.fixture(autouse=True)
def releases(index):
    index.add_installed("pytest")
    index.series([f"N = {number}\n{FINE}" for number in range(4)])


def search(tool, tests, *words, flags=(), **options):
    tool.write("test_it.py", f"import lib, pytest\n{tests}")
    return tool.json("bisect", *ENDS, *flags, "--", "pytest", "test_it.py", *words, **options)


@pytest.mark.slow
def test_a_skipped_test_is_no_pass_even_beside_one_that_passes(tool):
    tests = (
        "def test_a(): pass\n@pytest.mark.skipif(lib.N == 1, reason='')\ndef test_b(): assert "
        "not lib.N"
    )
    assert search(tool, tests)["suspects"] == ["1.1", "1.2"]
    found = search(tool, "def test_a():\n    assert lib.N < 3\n    pytest.skip()", code=1)
    assert found["status"] == "inconclusive" and "every test was skipped" in found["notes"][0]


@pytest.mark.parametrize(
    ("words", "said"),
    [(["-k", "absent"], "finds no test"), (["--absent"], "unrecognized arguments: --absent")],
)
@pytest.mark.slow
def test_a_command_that_pytest_refuses_is_a_usage_error(tool, words, said):
    tool.write("test_it.py", "def test_a(): pass")
    assert said in tool.error("bisect", *ENDS, "--", "pytest", "test_it.py", *words)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--match", "test_b"], ["--match", "late"]])
def test_the_hunted_tests_pass_counts_whatever_else_fails(tool, flags):
    tests = (
        "def test_a(): assert lib.N < 1, ('late' and 'early')\ndef test_b(): assert lib.N < 3, "
        "'late'"
    )
    found = search(tool, tests, "-v", "--assert=plain", "-r", "N", flags=flags)
    assert found["first_bad"] == "1.3" and "test_b" in found["signature"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("conftest", "title"),
    [
        ("def pytest_collection_modifyitems(): [0, 0][lib.N]", "IndexError in pytest_collection"),
        ("[0, 0][lib.N]", "IndexError in <module>"),
    ],
)
def test_a_failure_of_pytest_itself_is_signed_by_its_exception(tool, conftest, title):
    tool.write("conftest.py", f"import lib\n{conftest}")
    found = search(tool, "def test_a(): pass", flags=["--file", "conftest.py"])
    assert fields(found, "first_bad") == ("1.2",) and found["signature"].startswith(title)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "command"),
    [
        (".", "pytest tests/unit/test_x.py::test_a"),
        ("tests/unit", "python -m pytest test_x.py"),
        (".", "pytest"),
    ],
)
def test_its_configuration_conftests_and_plugins_come_along(tool, index, folder, command):
    index.add("lib", "1.4", "import warnings\ndef work(): warnings.warn('soon gone')")
    entry = {"pytest_mine-1.0.dist-info/entry_points.txt": "[pytest11]\nmine = pytest_mine\n"}
    index.add(
        "pytest-mine",
        "1.0",
        "def pytest_addoption(parser): parser.addoption('--mine')",
        "2025-01-01",
        files=entry,
    )
    tool.write(
        "setup.cfg",
        "[tool:pytest]\nfilterwarnings = error\nrequired_plugins = pytest-mine\naddopts = "
        "--mine=1\ntestpaths = tests",
    )
    tool.write("conftest.py", "pytest_plugins = ['my_fixtures']")
    tool.write("my_fixtures.py", "import pytest\n@pytest.fixture\ndef ready(): pass")
    tool.write("tests/unit/sample.txt", "")
    tool.write(
        "tests/unit/test_x.py",
        "import lib\ndef test_a(ready, request):\n    "
        "request.path.with_name('sample.txt').read_text(), lib.work()",
    )
    tool.folder /= folder
    found = tool.json("bisect", "--package=lib", "--good=1.3", "--bad=1.4", "--", *command.split())
    assert found["first_bad"] == "1.4" and found["signature"].startswith("UserWarning")


@pytest.mark.slow
def test_a_missing_fixture_gets_advice(tool):
    found = search(tool, "def test_a(mocker): pass", code=1)
    assert found["status"] == "always_bad" and "fixture 'mocker'" in found["notes"][-1]
