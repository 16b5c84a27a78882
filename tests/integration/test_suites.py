"""Suites in which more than the hunted test is red, skipped or run again. It breaks at 1.2."""

import pytest

from tests.support.index import CRASH, FINE, HANG
from tests.support.tool import Tool, fields

ENDS = "--package", "lib", "--good", "1.0", "--bad", "1.3"
OLD = "def test_a(): raise OSError('no database')\n"
NEW = "def test_b(): lib.work()\n"
SEGFAULT = "import ctypes\ndef work():\n    ctypes.string_at(0)\n"
SPIN = "def a(): pass\ndef b(): pass\ndef work():\n    while True: a(), b()\n"
SOMETIMES = (
    "import os\ndef work():\n    if not os.path.exists('tried'):\n"
    "        open('tried', 'w')\n        raise KeyError('weights')\n"
)
slow = pytest.mark.slow


def publish(index, bad=CRASH):
    index.series([f"N = {n}\n{bad if n >= 2 else FINE}" for n in range(4)])


def under_pytest(tool, tests, *words, flags=(), **options):
    tool.write("test_it.py", f"import lib, pytest\n{tests}")
    files = [f"--file={path.name}" for path in tool.folder.glob("test_*.py")]
    return tool.json("bisect", *ENDS, *files, *flags, "--", "pytest", *words, **options)


def under_unittest(tool, body, *command, **options):
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    main = "if __name__ == '__main__': unittest.main(exit=False)"
    tool.write("test_it.py", f"import lib, unittest\nclass T(unittest.TestCase):\n{lines}{main}")
    return tool.json("bisect", *ENDS, "--file", "test_it.py", "--", "python", *command, **options)


@pytest.mark.parametrize(
    ("tests", "words", "flags"),
    [
        (OLD + NEW, ["-x"], []),
        pytest.param(OLD + NEW, [], ["--symptom", "crash"], marks=slow),
        pytest.param(OLD + NEW, ["-x"], ["--match", "weights"], marks=slow),
        pytest.param(OLD + NEW, ["-n2", "-x"], ["--with", "pytest-xdist"], marks=slow),
        pytest.param(
            f"@pytest.mark.parametrize('n', range(300))\ndef test_a(n): [][n]\n{NEW}",
            [],
            [],
            marks=slow,
        ),
        pytest.param(
            f"{OLD}@pytest.mark.parametrize('v', ['abcd'[lib.N]])\ndef test_b(v): lib.work()",
            [],
            [],
            marks=slow,
        ),
        pytest.param(
            "def test_b(subtests):\n    for step in ({}.popitem, lib.work):\n"
            "        with subtests.test(step.__name__): step()",
            [],
            [],
            marks=slow,
        ),
    ],
)
def test_a_new_failure_is_hunted_beside_old_ones(tool, index, tests, words, flags):
    index.add_installed("pytest-xdist")
    publish(index)
    found = under_pytest(tool, tests, *words, flags=flags)
    assert fields(found, "status", "first_bad", "pins") == ("found", "1.2", None)
    assert found["signature"].startswith("KeyError in work") and "weights" in found["stack"]
    assert found["other_failures"]


@slow
def test_a_module_that_never_loads_hides_nothing(tool, index):
    index.add_installed("pytest")
    publish(index)
    tool.write("test_broken.py", "import absent")
    assert under_pytest(tool, NEW)["first_bad"] == "1.2"


@slow
def test_a_module_that_stops_loading_is_hunted_beside_an_old_failure(tool, index):
    index.add_installed("pytest")
    publish(index)
    tool.write("test_old.py", OLD)
    assert under_pytest(tool, "lib.work()\ndef test_b(): pass")["first_bad"] == "1.2"


@slow
@pytest.mark.parametrize(
    ("bad", "words", "title"),
    [(SEGFAULT, [], "SIGSEGV"), (SEGFAULT, ["-n1"], "SIGSEGV"), (HANG, [], "hang in work")],
)
def test_a_signal_or_a_hang_belongs_to_its_test(tool, index, bad, words, title):
    index.add_installed("pytest-xdist")
    publish(index, bad)
    flags = "--timeout", "8", "--with", "pytest-xdist"
    found = under_pytest(tool, OLD + NEW, *words, flags=flags)
    assert found["first_bad"] == "1.2" and found["signature"].startswith(title)


@slow
@pytest.mark.parametrize(
    "hidden", ["if lib.N != 2:\n    " + NEW, "@pytest.mark.xfail(lib.N == 2, reason='')\n" + NEW]
)
def test_a_test_that_is_absent_or_expected_to_fail_has_not_passed(tool, index, hidden):
    index.add_installed("pytest")
    publish(index)
    assert under_pytest(tool, f"def test_a(): pass\n{hidden}")["suspects"] == ["1.2", "1.3"]


@slow
def test_the_failures_of_a_suite_inside_a_test_do_not_count(tool, index):
    index.add_installed("pytest")
    publish(index)
    inner = (
        "def test_a(tmp_path):\n    (tmp_path / 'test_in.py').write_text('def test(): 1 / 0')\n"
        "    assert pytest.main([str(tmp_path)]) == 1\n"
    )
    assert fields(under_pytest(tool, inner + NEW), "first_bad", "pins") == ("1.2", ["lib<1.2"])


@slow
def test_a_scan_and_a_smaller_script_follow_the_new_failure(tool, index):
    index.add_installed("pytest")
    publish(index)
    tool.write("test_it.py", f"import lib\n{OLD}{NEW}")
    words = "--package", "lib", "--versions", ">=1", "--", "pytest", "test_it.py"
    assert tool.json("bisect", *words)["first_bad"] == "1.2"
    tool("shrink", "--yes", "--output", "small.py")
    small = (tool.folder / "small.py").read_text()
    assert "lib.work()" in small and "database" not in small


@pytest.mark.parametrize(
    "command",
    [("-m", "unittest", "-f", "test_it"), pytest.param(("test_it.py",), marks=slow)],
)
def test_unittest_is_read_in_full(tool, index, command):
    publish(index)
    found = under_unittest(
        tool, (OLD + NEW).replace("()", "(self)", 1).replace("b()", "b(self)"), *command
    )
    assert fields(found, "first_bad", "signature") == (
        "1.2",
        "KeyError in work: 'weights' [test_b]",
    )


@pytest.mark.parametrize(
    "mark",
    [
        "@unittest.skipIf(lib.N == 2, '')",
        pytest.param("@(unittest.expectedFailure if lib.N == 2 else lambda f: f)", marks=slow),
    ],
)
def test_what_unittest_skips_has_not_passed(tool, index, mark):
    publish(index)
    body = f"def test_a(self): pass\n{mark}\ndef test_b(self): lib.work()"
    assert under_unittest(tool, body, "-m", "unittest")["suspects"] == ["1.2", "1.3"]


@slow
@pytest.mark.parametrize(
    "body",
    [
        "def test_a(self):\n  for n in 0, 1:\n    with self.subTest(n): 1 / n, lib.work()",
        "@classmethod\ndef setUpClass(cls): lib.work()\ndef test_a(self): 1 / 0",
    ],
)
def test_a_subtest_or_a_class_is_hunted_by_itself(tool, index, body):
    publish(index)
    assert under_unittest(tool, body, "-m", "unittest")["first_bad"] == "1.2"


def test_a_package_that_no_trial_imported_is_named(tool, index):
    publish(index)
    found = tool.bisect("def main():\n    import lib", *ENDS, code=1)
    assert any("No trial imported lib" in note for note in found["notes"])


@pytest.mark.mirror
@pytest.mark.parametrize(
    ("plugin", "words", "bad", "title"),
    [
        ("pytest-rerunfailures", ["--reruns=2"], SOMETIMES, "KeyError in work"),
        ("flaky", ["--force-flaky"], SOMETIMES, "KeyError in work"),
        ("pytest-retry", ["--retries=2"], SOMETIMES, "KeyError in work"),
        ("pytest-timeout", ["--timeout=0.5"], SPIN, "hang in test_b"),
        ("pytest-timeout", ["--timeout=6", "--timeout-method=thread"], HANG, "hang in test_b"),
    ],
)
def test_a_plugin_hides_no_failure_and_no_hang(tmp_path, index, plugin, words, bad, title):
    publish(index, bad)
    flags = ["--with", plugin, "--deps", "latest", "--extra-index-url", index.url]
    flags += ["--symptom", "hang"] if "hang" in title else []
    found = under_pytest(Tool(tmp_path), NEW, *words, flags=flags)
    assert found["first_bad"] == "1.2" and found["signature"].startswith(title)
