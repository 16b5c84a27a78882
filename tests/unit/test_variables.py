"""Reading lists of variables as people save them."""

import os
import subprocess

import pytest

from bisector.errors import UsageError
from bisector.hiding.replace import redact
from bisector.variables import Variables, comparable, read_variables

AWKWARD = {
    "PLAIN": "1",
    "EMPTY": "",
    "SPACED": "--a=1 --b #2",
    "QUOTED": """it's "$HOME" \\n `x`""",
    "LINES": "one\ntwo\tcafé",
}


@pytest.mark.parametrize(
    ("shell", "command"),
    [("bash", "env"), ("bash", "env -0"), ("bash", "export"), ("sh", "cat /proc/$$/environ")],
)
def test_what_a_shell_prints_is_read_exactly(shell, command):
    env = {"PATH": os.defpath, "HOME": "/", "LANG": "C.UTF-8", **AWKWARD}
    printed = subprocess.check_output([shell, "-c", command], env=env, encoding="utf-8")
    assert read_variables(printed, "vars").values.items() >= AWKWARD.items()


@pytest.mark.parametrize(
    "saved",
    [
        "A=1\nB=two words\n",
        "# mine\r\nexport A=1  # why\r\n\r\nB='two words'\r\n",
        'A = "1"\nB="two words"',
        'declare -x A="1" \rdeclare -x B="two words" \r',
        "```\n$ env\nA=1\nB=two words\n```\n",
        "export A='1'\nexport B='two words'\nexport OLDPWD\n",
    ],
)
def test_a_dotenv_file_is_read_as_it_is_typed(saved):
    assert read_variables(saved, "vars").values == {"A": "1", "B": "two words"}


@pytest.mark.parametrize("line", ["numpy 1.26", "A: 1", "B='open"])
def test_a_line_that_sets_nothing_is_named(line):
    with pytest.raises(UsageError, match=r"vars:3: .*NAME=VALUE"):
        read_variables(f"A=1\n\n{line}\n", "vars")


def test_what_belongs_to_a_machine_is_not_copied(tmp_path):
    good = {"PATH": "/a", "HF_HOME": "/home/nobody/hf", "DATA_DIR": str(tmp_path), "MINE": "0"}
    bad = {"PATH": "/b", "DATA_DIR": "/", "ROUTE": "/v1/models", "MINE": "1"}
    sides, left_out = comparable(Variables("", good), Variables("", bad), ["MINE"])
    assert sides == [{"DATA_DIR": str(tmp_path)}, {"DATA_DIR": "/", "ROUTE": "/v1/models"}]
    assert left_out == ["HF_HOME", "PATH"]


@pytest.mark.parametrize(
    ("line", "hidden"),
    [
        ("PGPASSWORD=sunshine", True),
        ("KAGGLE_KEY=abcdefabcdef", True),
        ("ANYTHING=x9Qk2LmZ81bvT0", True),
        ("MXNET_ENGINE_TYPE=ThreadedEnginePerDevice", False),
        ("PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True,max_split_size_mb:128", False),
        ("TOKENIZERS_PARALLELISM=enabled", False),
    ],
)
def test_a_value_is_hidden_unless_it_is_plainly_harmless(line, hidden):
    [value] = read_variables(line, "vars").values.values()
    assert (redact(value) != value) == hidden


def test_a_terminals_padding_is_dropped_and_one_values_own_space_is_kept():
    padded = read_variables("PATH=/bin  \nHOME=/  \nA=1  \n   \n", "vars")
    assert padded.values["A"] == "1"
    assert read_variables("PATH=/bin\nHOME=/\nA=1 \n", "vars").values["A"] == "1 "
