"""Causes at their exact versions and the way out, through the command and the real resolver."""

import json
import os

import pytest

from tests.support.index import CASE, CRASH, FINE
from tests.support.tool import fields

ENDS = "--package", "lib", "--good", "1.0", "--bad", "1.3"


def causes(found):
    return [fields(cause, "name", "good", "bad") for cause in found["causes"]]


def between(tool, good, bad, *words, script=CASE, **options):
    ends = "--good-env", tool.write("good", good), "--bad-env", tool.write("bad", bad)
    return tool.bisect(script, *ends, *words, **options)


def checking(version, code):
    """Return a library that refuses any core but its own."""
    return f"import core\nassert core.V == '{version}', 'wrong core'\n{code}"


def test_the_answer_ends_with_a_pin_that_an_installer_can_follow(tool, index):
    for minor, code in enumerate([FINE, FINE, CRASH, CRASH]):
        index.add("lib", f"1.{minor}", code, yanked=minor == 1)
    found = tool.bisect(CASE, *ENDS)
    assert fields(found, "pins", "other_failures") == (["lib<1.2"], [])
    pin, next_step = tool("report").stdout.split("the bad end passed.")
    assert "lib<1.2" in pin and next_step.strip().startswith("`bisector workaround`")
    for kind in ("markdown", "html", "junit"):
        assert "the bad end passed" in tool("report", "--format", kind).stdout


def test_packages_in_step_are_narrowed_in_step_and_named_in_progress(tool, index):
    for minor in range(5):
        index.add("core", f"1.{minor}", f"V = '1.{minor}'")
        code = checking(f"1.{minor}", CRASH if minor >= 2 else FINE)
        index.add("lib", f"1.{minor}", code, requires=[f"core==1.{minor}"])
    for name in "abc":
        index.add(name, "1.0")
    good, bad = (f"a==1.0\nb==1.0\nc==1.0\nlib=={v}\ncore=={v}" for v in ("1.0", "1.4"))
    found = between(tool, good, bad)
    assert causes(found) == [("core", "1.1", "1.2"), ("lib", "1.1", "1.2")]
    assert fields(found, "status", "pins") == ("found", ["lib<1.2", "core<1.2"])
    assert "5 packages, with lib 1.4," in found["progress"] and ", ..." not in found["progress"]


def test_a_release_that_only_the_good_side_allows_can_be_the_cause(tool, index):
    """lib 2.0 is innocent, though it is the first to need a core that has the bug."""
    for version, code in (("1.0", FINE), ("1.1", FINE), ("1.2", CRASH), ("2.0", CRASH)):
        index.add("core", version, f"{code}V = '{version[0]}'")
    for major in "12":
        code = checking(major, "from core import work")
        index.add("lib", f"{major}.0", code, requires=[f"core=={major}.*"])
    found = between(tool, "lib==1.0\ncore==1.0", "lib==2.0\ncore==2.0")
    assert (causes(found), found["pins"]) == ([("core", "1.1", "1.2")], ["core<1.2"])
    assert "Undoing the cause also took lib 1.0." in found["notes"]


def test_a_new_dependency_that_a_release_brings_is_no_cause(tool, index):
    index.add("extra", "1.0", day="2019-01-01")
    index.add("lib", "1.0")
    index.add("lib", "1.1", CRASH, requires=["extra"])
    found = between(tool, "lib==1.0", "lib==1.1\nextra==1.0")
    assert (causes(found), found["proof"]["differs"]) == ([("lib", "1.0", "1.1")], ["lib"])


def test_a_yanked_release_is_tried_with_its_yanked_companion(tool, index):
    for minor, code in enumerate([FINE, FINE, CRASH, CRASH]):
        version, yanked = f"1.{minor}", minor == 2
        index.add("core", version, yanked=yanked)
        index.add("lib", version, code, yanked=yanked, requires=[f"core>={version},<={version}"])
    assert tool.bisect(CASE, *ENDS)["first_bad"] == "1.2"


def test_the_tests_that_still_fail_are_listed_without_pytests_frames(tool, index):
    index.add_installed("pytest")
    for name in ("one", "two"):
        index.series([FINE, CRASH], name)
    tool.write("test_a.py", "import one, two\ndef test_1(): one.work()\ndef test_2(): two.work()")
    good, bad = (tool.write(v, f"one=={v}\ntwo=={v}") for v in ("1.0", "1.1"))
    found = tool.json("bisect", "--good-env", good, "--bad-env", bad, "--", "pytest", "test_a.py")
    assert (causes(found), found["pins"]) == ([("one", "1.0", "1.1")], None)
    assert found["other_failures"] == [
        {"signature": "KeyError in work: 'weights'", "tests": ["test_a.py::test_2"]}
    ]
    assert "test_1" in found["stack"] and "pluggy" not in found["stack"]
    shown = tool("report", "--format", "html").stdout.partition("<summary>Stack")[2][:2000]
    assert "File &#34;one.py&#34;" in shown


def test_a_range_says_what_failed_differently(tool, index):
    index.series([FINE, "raise OSError", CRASH, CRASH])
    assert tool.bisect(CASE, *ENDS)["summary"].endswith("2 suspects; some failed differently")


def variables(tool, script, good, bad, *words, **options):
    ends = "--good-vars", tool.write("good.env", good), "--bad-vars", tool.write("bad.env", bad)
    return tool.bisect(f"import os\nget = os.environ.get\n{script}", *ends, *words, **options)


def test_two_variables_that_fail_together_are_found_shrunk_and_exported(tool):
    good, bad = "PATH=/a\nA=0\nZ=on\nN=1", "PATH=/b\nA=1\nN=2"
    found = variables(tool, "print('start')\nassert get('A') != '1' or get('Z')", good, bad)
    assert causes(found) == [("A", "0", "1"), ("Z", "on", None)] and found["environments"] == 1
    assert found["summary"].endswith("caused by A=1 together with Z being unset")
    assert "not copied: PATH" in " ".join(found["notes"])
    assert "start" not in tool("shrink", "--output", "small.py").stdout
    tool("export", "--output", "out")
    assert "Z=on" in (tool.folder / "out/run-good.sh").read_text()


@pytest.mark.parametrize("value", ["付犯惦床".encode(), "café".encode("cp1252")])
def test_a_variable_reaches_the_case_byte_for_byte(tool, value):
    script = f"assert os.environb[b'NAME'] != {value!r}"
    assert variables(tool, script, "NAME=a", b"NAME=" + value)["status"] == "found"
    tool("export", "--output", "out")
    assert b"NAME=" + value in (tool.folder / "out/run.sh").read_bytes()


def test_a_variable_and_a_release_that_fail_together(tool, index):
    fast = "import os\ndef work():\n    assert not os.environ.get('FAST')"
    index.series([FINE, FINE, fast, fast])
    ends = "--good-env", tool.write("good", "lib==1.0"), "--bad-env", tool.write("bad", "lib==1.3")
    found = variables(tool, CASE, "", "FAST=1", *ends)
    assert causes(found) == [("FAST", None, "1"), ("lib", "1.1", "1.2")]
    assert found["pins"] == ["lib<1.2"]


def test_a_secret_variable_is_named_and_never_shown(tool):
    secrets = [os.urandom(12).hex() + "a1b2" for _ in range(2)]
    bad = f"MY_LOGIN={secrets[0]}\nOTHER={secrets[1]}"
    found = variables(tool, "assert not get('MY_LOGIN'), get('OTHER')", "", bad)
    assert causes(found) == [("MY_LOGIN", None, "***")]
    assert not any(secret in json.dumps(found) + tool.everything_kept() for secret in secrets)


def test_variables_that_are_the_same_are_refused(tool):
    ends = "--good-vars", tool.write("a", "HOME=/a"), "--bad-vars", tool.write("b", "HOME=/b")
    assert "set the same variables" in tool.error("bisect", *ends, "--", "true")
    assert "go together" in tool.error("bisect", *ends[:2], "--", "true")


@pytest.mark.mirror
@pytest.mark.heavy
def test_a_python_that_only_lets_a_new_dependency_in_is_no_cause(tool, index):
    index.series([FINE] * 3 + [CRASH] * 2, "dep")
    needs = ["dep", "dep<1.1; python_version < '3.12'"]
    index.add("lib", "1.0", "from dep import work", requires=needs)
    words = "--package=python", "--versions=>=3.11.9,<=3.12.0", "--with=lib", "--deps=latest"
    found = tool.bisect(CASE, *words)
    assert (causes(found), found["pins"]) == ([("dep", "1.2", "1.3")], ["dep<1.3"])
