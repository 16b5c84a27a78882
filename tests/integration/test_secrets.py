"""No secret reaches what is stored, printed or exported, and hiding one changes no result."""

import hashlib
import os
import random
import subprocess
import sys

import pytest

from tests.support.index import CASE, CRASH, FINE
from tests.support.needs import need
from tests.support.secrets import random_name, random_secret
from tests.support.tool import BIN, outcomes, wait_for

ENDS = "--package", "lib", "--good", "1.0", "--bad", "1.1"
SECRET = "x9Qk2LmZ81bvT0aWp4"
TOKEN = "hf_" + "Ab3dE6gH9j" * 4


def holding(secrets, *folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return [str(path) for path in files if any(s.encode() in path.read_bytes() for s in secrets)]


def by_hand(tool, command, **variables):
    env = tool.env | {"UV_CACHE_DIR": str(tool.cache / "uv"), "PATH": f"{BIN}:{tool.env['PATH']}"}
    done = subprocess.run(
        ["sh", "-c", command], cwd=tool.folder, env=env | variables, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 6))]
)
def test_random_secrets_show_nowhere_and_the_export_still_reproduces(tool, index, seed):
    chance = random.Random(seed)
    shell = {random_name(chance): random_secret(chance) for _ in range(8)}
    names, values = list(shell), list(shell.values())
    dotenv = chance.randbytes(12).hex()
    tool.write(".env", f"{(own := random_name(chance))}={dotenv}\nLEVEL=debug\n")
    # It shows the bug only if each value reaches it unchanged.
    seen = [*values[:3], values[3], values[4], f"--x={values[5]}", values[6], dotenv]
    expected = hashlib.sha256(repr(seen).encode()).hexdigest()
    tool.write(
        "case.py",
        f"""
        import hashlib, json, os, sys, urllib.parse, lib
        seen = [*map(os.environ.get, {[*names[:3], "SET"]}), *sys.argv[1:], {values[6]!r}]
        seen.append(open(".env").read().split()[0].partition("=")[2])
        print(seen, json.dumps(seen), *seen, *map(urllib.parse.quote, seen))
        for kept in ("out.txt", os.path.expanduser("~/.cache/huggingface/settings")):
            os.makedirs(os.path.dirname(os.path.abspath(kept)), exist_ok=True)
            open(kept, "w").write(seen[0])
        if hashlib.sha256(repr(seen).encode()).hexdigest() == "{expected}":
            lib.work(*seen)
        """,
    )
    index.series(["def work(*seen): pass", "def work(*seen): raise KeyError(seen)"])
    flags = [*(f"--pass-env={name}" for name in names[:3]), f"--env=SET={values[3]}"]
    flags += ["--file=.env", "--artifact=out.txt"]
    found = tool("bisect", *ENDS, *flags, "--", "python", "case.py", *seen[4:6], env=shell)
    assert "first bad is lib 1.1" in found.stdout
    later = [
        ("export", "--output", "out/repro"),
        ("show", "case", "--full"),
        ("report", "--format", "json"),
        ("report", "--output", "out/report.html"),
    ]
    # These run in another shell, so only what was stored protects the secrets.
    said = "".join(done.stdout + done.stderr for done in [found, *(tool(*w) for w in later)])
    secrets = [part for value in [*values, dotenv] for part in (value[:12], value[-12:])]
    assert [secret for secret in secrets if secret in said] == []
    kept = tool.folder / ".bisector", tool.folder / "out", tool.cache / "writable"
    assert holding(secrets, *kept) == []

    status, output = by_hand(tool, "sh out/repro/run.sh")
    assert status == 125 and all(name in output for name in [*names[3:6], own])
    status, output = by_hand(tool, "sh out/repro/run.sh", **shell, **{own: dotenv})
    assert status == 1 and "KeyError" in output


@pytest.mark.heavy
def test_shrink_and_shell_fill_references_or_name_what_is_missing(tool, index):
    check = f"if (hash(tuple(one.encode())), two[-2:]) == ({hash(tuple(SECRET.encode()))}, '9j')"
    index.series(["def work(*_): pass", f"def work(one, two):\n    {check}: raise KeyError"])
    tool.write("case.py", f"import lib, sys\nx = 1\nlib.work(sys.argv[1], {TOKEN!r})\n")
    tool("bisect", *ENDS, "--", "python", "case.py", SECRET, env={"ACME": SECRET})
    assert "ACME in the case's command" in tool.error("shrink", "--output", "out/small.py")
    assert "not stored: ACME" in tool("shell", "case", input="exit").stderr
    opened = tool("shell", "case", input='python case.py "$ACME"', env={"ACME": SECRET}, code=1)
    assert 'python case.py "${ACME}"' in opened.stderr and "KeyError" in opened.stderr

    done = tool.json("shrink", "--output", "out/small.py", env={"ACME": SECRET})
    assert done["complete"] and "variable SECRET_1" in done["needs"]
    assert holding([SECRET, TOKEN], tool.folder / "out", tool.folder / ".bisector") == []
    assert "KeyError" in by_hand(tool, done["command"], ACME=SECRET, SECRET_1=TOKEN)[1]


@pytest.mark.heavy
def test_output_is_compared_with_nothing_hidden(tool, index):
    """The releases differ only in what is hidden. The second search may use stored trials."""
    prints = "def work(): print('at', '{}'.join(['https://me:', '@host']))"
    index.series([prints.format("one"), prints.format("two")])
    for _ in range(2):
        found = tool.bisect(CASE, *ENDS, "--symptom", "output")
        assert (found["status"], found["first_bad"]) == ("found", "1.1")


def test_a_login_leaves_the_caches_and_a_download_stays(either):
    either.write(
        "pyproject.toml", "[project]\nname = 'mine'\nversion = '1'\n[tool.uv]\npackage = false"
    )
    script = """
        import os
        top = os.path.expanduser("~/.cache/huggingface")
        os.makedirs(top + "/hub", exist_ok=True)
        open(top + "/token", "w").write("from a browser")
        open(top + "/hub/other.ini", "w").write("key = hf_" + "Ab3dE6gH9j" * 4)
        open(top + "/hub/model", "w").write("weights")
        open("login.txt", "w").write(os.environ["ACME"])
    """
    settings = {"pass-env": ["ACME"], "project": ".", "repeat": 2}
    cells = either.cells(either.matrix({"case": script}, settings), env={"ACME": SECRET})
    assert outcomes(cells) == ["pass"]
    listing = "import os\nprint('has', *sorted(n for *_, ns in os.walk(os.path.expanduser("
    listing += "'~/.cache/huggingface/')) for n in ns), '.')"
    assert holding([SECRET], either.cache) == []
    with open(either.cell(listing)["log"]) as log:
        assert "has model ." in log.read()


def test_what_git_ignores_is_exported_only_if_it_is_named(tool, index):
    index.series([FINE, CRASH])
    subprocess.run([need("git"), "init", "-q"], cwd=tool.folder, check=True)
    tool.write(".gitignore", "*.pem\n*.csv\ncase.py\n")
    for name in ("conf/key.pem", "conf/plain.txt", "conf/named.csv", "rows.csv"):
        tool.write(name, name)
    settings = {"files": ["conf", "conf/named.csv", "*.csv"]}
    tool("run", tool.matrix({"case": CASE}, settings, packages={"lib": "1.1"}))
    said = " ".join(tool("export", "--output", "out").stdout.split())
    case = tool.folder / "out/case"
    exported = {str(path.relative_to(case)) for path in case.rglob("*") if path.is_file()}
    assert exported == {"case.py", "conf/plain.txt", "conf/named.csv"}
    assert "since git ignores them: conf/key.pem, rows.csv" in said


def test_stacks_hides_the_secrets_of_the_jobs_own_shell(tool):
    tool.write("train.py", "import time\nopen('ready', 'w').close()\ntime.sleep(600)")
    words = ["--db", SECRET, "--password", "sunshine", TOKEN, "--epochs", "3"]
    with subprocess.Popen(
        [sys.executable, "train.py", *words], cwd=tool.folder, env=os.environ | {"ACME": SECRET}
    ) as job:
        try:
            wait_for((tool.folder / "ready").exists)
            said = tool("stacks", job.pid, "--full").stdout
        finally:
            job.kill()
    assert "--epochs 3" in said and "ACME" in said
    assert not any(secret in said for secret in (SECRET, "sunshine", TOKEN))
