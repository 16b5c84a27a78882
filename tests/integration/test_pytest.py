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
def test_a_command_that_pytest_refuses_is_a_usage_error(tool, words, said):
    tool.write("test_it.py", "def test_a(): pass")
    assert said in tool.error("bisect", *ENDS, "--", "pytest", "test_it.py", *words)


@pytest.mark.parametrize("flags", [["--match", "test_b"], ["--match", "late"]])
def test_the_hunted_tests_pass_counts_whatever_else_fails(tool, flags):
    tests = (
        "def test_a(): assert lib.N < 1, ('late' and 'early')\ndef test_b(): assert lib.N < 3, "
        "'late'"
    )
    found = search(tool, tests, "-v", "--assert=plain", "-r", "N", flags=flags)
    assert found["first_bad"] == "1.3" and "test_b" in found["signature"]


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
