"""What a search takes from the user's shell and command."""

import pytest

from bisector.commands.inherited import inherited
from bisector.errors import UsageError
from bisector.matrix.file.interpreter import redirected

SETTINGS = {
    "OMP_NUM_THREADS": "4",
    "PYTHONWARNINGS": "error::DeprecationWarning",
    "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
    "ATEN_CPU_CAPABILITY": "avx512f",
    "TOKENIZERS_PARALLELISM": "false",
    "BYPASS_CHECKS": "1",
    "MODEL_ID": "org/Llama-3.1-8B",
    "USE_CACHE": "0",
    "ENDPOINT": "http://localhost:8000/v1",
}
OF_THE_HOST = {"DATA_DIR": "/tmp/run7f3k9q2z", "LD_PRELOAD": "libfoo.so", "LANG": "de_DE.UTF-8"}
LEFT_OUT = {
    "PYTHONPATH": "src",
    "UV_INDEX_URL": "http://localhost",
    "CONDA_PREFIX": "/opt/conda",
    "HF_HOME": "/data/hf",
    "PGPASSWORD": "postgres",
    "KAGGLE_KEY": "abc",
    "DATABASE_URL": "postgres://user:word@host/db",
    "CONNECTION": "Server=db;Password=word",
    "INNOCENT": "ghp_16C7e42F292c6912E7710c838347Ae178B4a",
    "KITTY_WINDOW_ID": "3",
    "GPG_TTY": "/dev/pts/1",
    "SLURM_JOB_ID": "17",
    "BASH_FUNC_module%%": "() { :; }",
}


def test_settings_are_inherited_but_not_secrets_nor_what_chooses_packages():
    shell = SETTINGS | OF_THE_HOST | LEFT_OUT
    assert inherited(shell, in_container=False) == sorted(SETTINGS | OF_THE_HOST)
    assert inherited(shell, in_container=True) == sorted(SETTINGS)
    assert "USE_CACHE" not in inherited(shell, in_container=False, but=["USE_CACHE"])


@pytest.mark.parametrize(
    "typed, run",
    [
        ("python3 a.py", "python3 a.py"),
        ("python3.9 a.py", "python a.py"),
        ("/usr/bin/python3 a.py", "python a.py"),
        ("timeout 5 venv/bin/python a.py", "timeout 5 python a.py"),
        ("venv/bin/pytest -x", "pytest -x"),
        ("uv run a.py", "python a.py"),
        ("poetry run pytest", "pytest"),
        ("pytest -k python3.9", "pytest -k python3.9"),
    ],
)
def test_a_command_is_pointed_at_the_candidates_python(tmp_path, typed, run):
    (tmp_path / "venv/bin").mkdir(parents=True)
    (tmp_path / "venv/pyvenv.cfg").touch()
    (tmp_path / "venv/bin/pytest").write_text(f"#!{tmp_path}/venv/bin/python\n")
    found = redirected(typed.split(), tmp_path)
    assert found.command == tuple(run.split())
    assert found.environment == (tmp_path / "venv" if "venv" in typed else None)


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", ". .venv/bin/activate && pytest"],
        ["bash", "-c", "cd x; /opt/env/bin/python a.py"],
        ["conda", "run", "-n", "env", "pytest"],
        ["tox", "-e", "py"],
    ],
)
def test_a_command_that_cannot_be_pointed_there_is_refused(tmp_path, command):
    with pytest.raises(UsageError, match="no candidate would be tested"):
        redirected(command, tmp_path)
