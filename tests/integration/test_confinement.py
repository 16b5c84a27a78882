"""What `shrink` keeps its edits from doing, and from handing over."""

import subprocess
import sys

import pytest

from tests.integration.test_shrink import bisected, shrink
from tests.support.index import CASE

pytestmark = pytest.mark.heavy


@pytest.fixture
def bystander():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        yield process
        process.kill()


def test_an_edit_reaches_no_server_and_no_other_process(tool, index, second, bystander):
    script = f"""
        import os, urllib.request, lib
        dry = []
        dry.append(1)
        if not dry:
            try:
                urllib.request.urlopen({second.url!r} + "/deleted/")
            except OSError:
                pass
            os.kill({bystander.pid}, 9)
        lib.work()
    """
    bisected(tool, index, script)
    assert "lib.work()" in shrink(tool)["code"]
    assert second.requests == [] and bystander.poll() is None


def test_the_script_that_is_handed_over_tries_nothing_new(either, index, tmp_path):
    saved = either.write("checkpoint.bin", "weights")
    lib = f"""
        import os
        def work(resume=False):
            try:
                resume or os.unlink({str(saved)!r})
            except OSError:
                pass
            assert IS_GOOD
    """
    good, bad = (lib.replace("IS_GOOD", value) for value in ("True", "False"))
    bisected(either, index, "import lib\nprint(1)\nlib.work(resume=True)\n", good=good, bad=bad)
    assert shrink(either)["code"] == "import lib\nlib.work(resume=True)\n"
    assert saved.read_text() == "weights"


def test_a_case_that_needs_a_server_says_which_flag_allows_it(tool, index, second):
    script = f"import urllib.request\nurllib.request.urlopen({second.url!r} + '/')\n{CASE}"
    bisected(tool, index, script)
    second.requests.clear()
    assert "--allow network" in tool.error("shrink", "--output", "small.py", code=1)
    assert second.requests == []
    assert shrink(tool, "--allow", "network")["lines"] == 2


@pytest.mark.slow
def test_a_case_has_a_loopback_of_its_own(tool, index):
    script = """
        import socket, lib
        server = socket.create_server(("localhost", 0))
        socket.create_connection(server.getsockname())
        lib.work()
    """
    bisected(tool, index, script)
    assert shrink(tool)["lines"] == 2


def test_an_argument_that_hides_a_changed_default_is_kept(tool, index):
    lib = "def work(strict={}, verbose=False):\n    assert not (strict and {})\n"
    script = "import lib\nlib.work(strict=True, verbose=True)\n"
    bisected(tool, index, script, good=lib.format(False, False), bad=lib.format(True, True))
    assert shrink(tool)["code"] == "import lib\nlib.work(strict=True)\n"


@pytest.mark.slow
def test_its_own_output_is_replaced_until_the_user_edits_it(tool, index):
    bisected(tool, index, f"print(1)\n{CASE}")
    shrink(tool), shrink(tool)
    small = tool.folder / "small.py"
    small.write_text(edited := small.read_text() + "# my note\n")
    assert "never overwritten" in tool.error("shrink", "--output", "small.py")
    assert small.read_text() == edited
