"""Signatures of real programs, and the tool installed as a user would."""

import subprocess

import pytest

from tests.support.needs import need
from tests.support.tool import BIN, ROOT, Tool

pytestmark = pytest.mark.mirror


@pytest.fixture
def tool(tmp_path):
    return Tool(tmp_path)


def test_a_real_spinning_hang_has_one_signature(tool):
    script = (ROOT / "repro_cases" / "markdown_comment_loop.py").read_text()
    matrix = tool.matrix({"loop": script}, {"timeout": "1s"}, packages={"markdown": "3.8.2"})
    [cell] = tool.cells(matrix, "--repeat", 20)
    assert cell["counts"] == {"hang": 20}
    assert list(cell["signatures"].values()) == [20]


@pytest.mark.heavy
def test_bugs_under_pytest_keep_their_own_signatures(tool):
    tool.write(
        "suite/parts.py",
        """
        import ctypes, threading
        def load(): raise KeyError("weights")
        def step(): [][0]
        def poke(): ctypes.string_at(0)
        def stall(): threading.Event().wait()
        """,
    )
    tool.write(
        "suite/test_it.py",
        "import os, parts\ndef test_it(): getattr(parts, os.environ['BUG'])()",
    )
    tool.write(
        "m.yaml",
        """
        requirements: [pytest]
        env: {BUG: [load, step, poke, stall]}
        cases: {a: {files: suite, command: pytest suite, timeout: 5s}}
        """,
    )
    load, step, poke, stall = (cell["signature"] for cell in tool.cells("m.yaml"))
    assert load.startswith("KeyError in load") and step.startswith("IndexError in step")
    assert poke.startswith("SIGSEGV in ")
    assert stall.startswith("hang in stall")


@pytest.mark.parametrize("form", [pytest.param("wheel", marks=pytest.mark.heavy), "git"])
def test_init_and_run_work_outside_the_checkout(tool, tmp_path, form):
    def run(*words):
        done = subprocess.run(words, cwd=tool.folder, env=tool.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    if form == "wheel":
        run(BIN / "uv", "build", "--wheel", "--out-dir", tmp_path / "dist", ROOT)
        [source] = (tmp_path / "dist").glob("*.whl")
    else:
        need("git")
        source = f"git+{ROOT.as_uri()}"
    run(BIN / "uv", "venv", "--python", BIN / "python", tmp_path / "venv")
    run(BIN / "uv", "pip", "install", "--python", tmp_path / "venv", source)
    installed = tmp_path / "venv" / "bin" / "bisector"
    run(installed, "init", "--workflow")
    shown = run(installed, "run", "matrices/example.yaml")
    assert "pass" in shown and "crash" in shown
    assert "<dialog" in run(installed, "report", "--format", "html")
    script = (
        "import bisector; print(*{c.outcome for c in bisector.run('matrices/example.yaml').cells})"
    )
    assert sorted(run(installed.with_name("python"), "-c", script).split()) == ["crash", "pass"]
    assert list(tmp_path.glob("venv/lib/*/site-packages/bisector/py.typed"))
    assert "schedule:" in (tool.folder / ".github/workflows/bisector.yml").read_text()


def test_a_tokenizer_is_downloaded_only_for_the_search_and_its_proofs(tool):
    script = """
        import pathlib, tokenizers
        hub = pathlib.Path.home() / ".cache/huggingface/hub"
        print("had it:", any(hub.glob("*/snapshots/*/tokenizer.json")))
        loaded = tokenizers.Tokenizer.from_pretrained("distilbert/distilbert-base-uncased")
        loaded.encode_batch_fast(["hello"])
    """
    ends = "--package=tokenizers", "--bad=0.15.0", "--good=0.21.0"
    assert tool.bisect(script, *ends, "--pass-env=HF_*")["first_fixed"] == "0.20.0"
    # Once for the search, then for each side of two proofs and for the trial with the cause undone.
    assert 3 <= tool.everything_kept().count("had it: False") <= 6
