"""What `upgrade` and `workaround` take to hand over a way out."""

import random
import time
from contextlib import closing
from pathlib import Path

from benchmarks.speed.measure import run, show
from tests.support.index import CASE, FINE, Index
from tests.support.tool import BIN, Tool

PROJECT = """
    [project]
    name = "weekly"
    version = "1"
    requires-python = ">=3.11"
    dependencies = [
        "click", "httpx", "jinja2", "numpy", "pandas", "pydantic", "pyyaml", "rich",
        "scikit-learn", "tenacity", "tqdm",
    ]
    [dependency-groups]
    dev = ["pytest"]
"""
# By the package at fault: its first bad release, and the body of the test that it breaks.
BROKEN = {
    "pandas": ("3.0.0", "import pandas; pandas.Series([2.0, None]).fillna(method='ffill')"),
    "scikit-learn": (
        "1.6.0",
        "from sklearn import metrics; metrics.mean_squared_error([1], [3], squared=False)",
    ),
    "httpx": (
        "0.28.0",
        "import httpx; assert httpx.Request('PUT', '/', json=[1, 2]).content == b'[1, 2]'",
    ),
    "click": ("8.2.0", "import click.testing; click.testing.CliRunner(mix_stderr=False)"),
}
HEALTHY = "jinja2", "numpy", "pydantic", "rich.text", "tenacity", "tqdm", "yaml"


def _causes(upgrade):
    return {each["causes"][0]["name"]: each["causes"][0]["bad"] for each in upgrade["failures"]}


def weekly(folder):
    """Eleven real dependencies, locked in November 2024. Four releases since then break a test."""
    tool = Tool(folder)
    tool.write("pyproject.toml", PROJECT)
    tool.write(".gitignore", ".bisector\n")
    bodies = {name.replace("-", "_"): body for name, (_, body) in BROKEN.items()}
    bodies |= {name.partition(".")[0]: f"import {name}" for name in HEALTHY}
    tool.write("test_all.py", "".join(f"def test_{n}():\n    {b}\n" for n, b in bodies.items()))
    lock = BIN / "uv", "lock", "--python", "3.11"
    run(*lock, "--exclude-newer", "2024-11-01", cwd=tool.folder)
    together = tool.json("upgrade", "--", "pytest")
    assert _causes(together) == {name: release for name, (release, _) in BROKEN.items()}
    show("one upgrade: environments", together["environments"], at_most=20)
    show("one upgrade: trials", together["trials"])

    tool.write("before/uv.lock", (tool.folder / "uv.lock").read_bytes())
    run(*lock, "--upgrade", cwd=tool.folder)
    ends, apart = ("--good-env", "before/uv.lock", "--bad-env", "uv.lock", "--fresh"), []
    for name, (release, _) in BROKEN.items():
        test = f"test_all.py::test_{name.replace('-', '_')}"
        apart.append(tool.json("bisect", *ends, "--", "pytest", test))
        assert [(cause["name"], cause["bad"]) for cause in apart[-1]["causes"]] == [(name, release)]
    show("four searches: environments", sum(each["environments"] for each in apart))
    show("four searches: trials", sum(each["trials"] for each in apart))


def many_causes(folder):
    """300 generated packages of 8 releases, all imported, of which 10 each break a test."""
    for label, raises in (("in the traceback", True), ("only a wrong value", False)):
        chance, place = random.Random(0), Path(folder, str(raises))
        names = [f"p{number}" for number in range(300)]
        first_bad = {name: chance.randrange(1, 8) for name in chance.sample(names, 10)}
        good = "def work():\n    return 1\n"
        bad = "def work():\n    raise KeyError\n" if raises else "def work():\n    return 2\n"
        with closing(Index(place / "index")) as index:
            index.add_installed("pytest")
            for name in names:
                index.series([good if n < first_bad.get(name, 8) else bad for n in range(8)], name)
            tool = Tool(place, index=index)
            tool.write("requirements.txt", "".join(f"{name}==1.0\n" for name in names))
            # No test's name or failing line says which package it uses.
            tests = f"import pytest\nimport {', '.join(names)}\nWORK = [{', '.join(names)}]\n"
            tests += "@pytest.mark.parametrize('n', range(300))\ndef test(n):\n"
            tool.write("test_all.py", tests + "    value = WORK[n].work()\n    assert value == 1\n")
            found = tool.json("upgrade", "--", "pytest")
        assert _causes(found) == {name: f"1.{minor}" for name, minor in first_bad.items()}
        show(f"{label}: environments", found["environments"], at_most=40)
        show(f"{label}: trials", found["trials"])


def first_cure(folder):
    """A case of one second, whose native code fails unless a variable of the catalogue is set."""
    code = """
        import ctypes, time
        def work():
            time.sleep(1)
            assert ctypes.CDLL(None).getenv(b"OPENBLAS_NUM_THREADS")
    """
    with closing(Index(Path(folder, "index"))) as index:
        index.series([code] * 8 + [FINE])
        tool = Tool(folder, index=index)
        tool("run", tool.matrix({"case": CASE}, packages={"lib": "1.4"}))
        started = time.perf_counter()
        with tool.start("workaround") as process:
            lines = (line for line in process.stderr if "export OPENBLAS_NUM_THREADS=1" in line)
            assert next(lines, None)
            show("until the cure is shown", time.perf_counter() - started, "s", at_most=60)
            process.terminate()
            process.communicate()
