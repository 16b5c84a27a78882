"""Arguments and configuration as the suspects of `bisect`."""

import json

import pytest

from tests.support.index import CRASH, FINE

PARSER = """
    import argparse
    parser = argparse.ArgumentParser()
    for flag in ("--lr", "--workers"):
        parser.add_argument(flag)
    parser.add_argument("--amp", action="store_true")
    parser.add_argument("--dry-run", action="store_true")
    given = parser.parse_args()
"""


def causes(answer):
    return {(cause["kind"], cause["name"], cause["bad"]) for cause in answer["causes"]}


@pytest.mark.heavy
def test_two_arguments_that_fail_only_together(tool):
    script = PARSER + "    assert not (given.amp and given.workers == '4')\n"
    sides = "--good-args", "--lr 0.1 --workers 0", "--bad-args", "--amp --workers 4 --lr=0.2"
    assert {cause[1] for cause in causes(tool.bisect(script, *sides))} == {"--amp", "--workers"}


@pytest.mark.slow
def test_a_mixture_without_the_dry_run_deletes_nothing(tool):
    kept = tool.write("checkpoint", "weights")
    script = f"""{PARSER}
    import contextlib, os
    if not given.dry_run and given.lr == "2":
        with contextlib.suppress(OSError):
            os.unlink({str(kept)!r})
    assert not (given.lr == "2" and given.amp)
    """
    sides = "--good-args", "--lr 1", "--bad-args", "--lr 2 --amp --dry-run"
    tool.bisect(script, *sides, code=None)
    assert kept.exists()


@pytest.mark.heavy
def test_a_key_of_a_configuration_together_with_a_package(tool, index):
    index.series([FINE, CRASH])
    for name, n in (("old", 0), ("run", 1)):
        tool.write(f"{name}.json", json.dumps({"seed": n, "loader": {"workers": n, "size": n}}))
        tool.write(f"{name}.txt", f"lib==1.{n}\n")
    before = (tool.folder / "run.json").read_text()
    script = "import json, lib\njson.load(open('run.json'))['loader']['workers'] and lib.work()\n"
    configs = "--good-config", "old.json", "--bad-config", "run.json"
    answer = tool.bisect(script, *configs, "--good-env", "old.txt", "--bad-env", "run.txt")
    assert causes(answer) == {("config", "loader.workers", "1"), ("package", "lib", "1.1")}
    assert (tool.folder / "run.json").read_text() == before
