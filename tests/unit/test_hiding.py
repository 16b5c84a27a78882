"""Which values are hidden, and that hiding can be undone exactly."""

import ast
import base64
import json
import os
import random
import string
import uuid
from urllib.parse import quote

import pytest

from bisector.hiding.harmless import is_harmless
from bisector.hiding.known import known
from bisector.hiding.references import filled, referenced
from bisector.hiding.replace import redact, with_references
from bisector.model import Case, CaseFile, Cell, Platform, Recipe
from bisector.results.hidden import hidden_cell, restored_cell
from bisector.shrinking.lookups import with_lookups
from tests.support.secrets import random_name, random_secret

SECRET = "x9Qk2LmZ81bvT0aWp4"
TOKEN = "hf_" + "Ab3dE6gH9j" * 4


@pytest.mark.parametrize(
    "line",
    [
        "MODE=x9Qk2",
        "SEED=12345678901",
        "DTYPE=bfloat16",
        "ARCH=resnet50",
        "MODEL=meta-llama/Llama-3.1-8B-Instruct",
        "LANGUAGE=en_US.UTF-8",
        "DB_PASSWORD=password",
        "TOKEN_URL=https://login.example.com/oauth",
        "EOS_TOKEN=endoftext",
        f"GOOGLE_APPLICATION_CREDENTIALS={__file__}",
        f"OUT={os.path.dirname(__file__)}/not/yet/made",
        "CUBLAS_WORKSPACE_CONFIG=:4096:8",
        "XLA_FLAGS=--xla_gpu_enable_triton_gemm=false --xla_dump_to=q7x9z2k1",
        "PYTORCH_VERSION=2.5.0a0+872d972e41.nv24.08",
        "GITHUB_SHA=" + "0a1b2c3d4e" * 4,
        "UV_DEFAULT_INDEX=http://127.0.0.1:40123/simple",
    ],
)
def test_what_is_harmless_is_shown(line):
    assert is_harmless(*line.split("=", 1))


@pytest.mark.parametrize(
    "line",
    [
        "PGPASSWORD=correct-horse-battery",
        "MYSQL_PWD=hunter2",
        "GATE=Marmalade77",
        "MAILPW=sunflower",
        "BANK_PIN=48151623",
        "DOOR=correct horse battery staple",
        "ANYTHING=Summer2024!",
        "APP=qzkx-wjvb-pfgh-zxqm",
        f"NCCL_UPLOAD={TOKEN}",
        "TF_VAR_db=x9Qk2LmZ81bvT0",
        "AWS=/x9Qk2LmZ81bvT0/aWp4x9Qk2LmZ81",
        f"ID={uuid.UUID(int=0x5F3A9C7E1B2D4E6F8A0B1C2D3E4F5A6B)}",
    ],
)
def test_anything_else_is_hidden(line):
    assert not is_harmless(*line.split("=", 1))


def test_random_secrets_are_hidden_in_every_spelling_and_put_back_exactly(monkeypatch):
    chance = random.Random(23)
    for _ in range(150):
        name, secret = random_name(chance), random_secret(chance)
        monkeypatch.setenv(name, secret)
        known().note_variable(name, secret)
        spellings = [secret, quote(secret, ""), json.dumps(secret)[1:-1], repr(secret)[1:-1]]
        spellings.append(base64.b64encode(secret.encode()).decode().rstrip("="))
        around = "".join(chance.choices(string.ascii_letters + " ='\n", k=12))
        text = around + around.join(spellings) + around
        for hidden in (redact(text), with_references(text)):
            assert not any(spelling in hidden for spelling in spellings), (name, secret)
            assert name in referenced(hidden) and redact(hidden) == hidden
            assert filled(hidden, known().values()) == text
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"assert '{SECRET[:9]}...{SECRET[-8:]}' == ''", "assert '***...***' == ''"),
        (f"python a.py --password={SECRET[::-1]} -v", "python a.py --password=*** -v"),
        (f"Authorization: Bearer {SECRET[::-1]}", "Authorization: Bearer ***"),
        (f"login({TOKEN!r})", "login('***')"),
        ("postgres://me:sunshine@db/x", "postgres://***@db/x"),
        (f"https://me:{SECRET}@host/simple", "https://me:***env.MINE***@host/simple"),
        (f"https://host/a?sig={SECRET[::-1]}&b=1", "https://host/a?sig=***&b=1"),
    ],
)
def test_shapes_and_fragments_are_hidden(monkeypatch, text, shown):
    monkeypatch.setenv("MINE", SECRET)
    assert redact(text) == shown


@pytest.mark.parametrize(
    "code",
    [
        "parse('abfss://container@account.example/path')",
        "clone('ssh://deploy@host/repo'), parse('https://user:pass@host/')",
        "connect(password=word, sunshine=1, test_login_token_here=2)",
        "get(f'https://{user}:{password}@host/?token={token}&key=name')",
        "get('https://%s:%s@host/?password=' % login + word)",
        "parser.add_argument('--token', help='--token required')",
        "print('***ERROR***', '${HOME}', 'hf_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx')",
    ],
)
def test_code_without_a_secret_is_stored_as_it_is(code):
    given = {"DB_PASSWORD": "password", "PGPASSWORD": "sunshine", "TOKEN": "test_login_token_here"}
    known().note_variables(given)
    case = Case("a", ("python", "a.py"), (CaseFile("a.py", code.encode()),))
    assert hidden_cell(Cell(case, Platform(), Recipe(("3.11",)))).case == case


def test_two_secrets_of_one_variable_stay_apart():
    cells = [
        Cell(Case("a", ("true",)), Platform(), Recipe(("3.11",)), env={"API_KEY": value})
        for value in (SECRET, SECRET[::-1])
    ]
    hidden = [hidden_cell(cell).env["API_KEY"] for cell in cells]
    assert hidden == ["***env.API_KEY***", "***env.API_KEY_2***"]


def test_what_is_under_test_is_shown_though_the_shell_holds_it(monkeypatch):
    commit = "0a1b2c3d4e" * 4
    monkeypatch.setenv("BROKEN_AT", commit[:12])
    assert redact(f"first bad is {commit}") != f"first bad is {commit}"
    known().keep_public([commit])
    assert redact(f"first bad is {commit}") == f"first bad is {commit}"


def test_a_files_secret_comes_back_from_the_original_unless_that_has_changed(tmp_path):
    path = tmp_path / "a.py"
    path.write_text(f"login({TOKEN!r})\nwork()\n")
    case = Case("a", ("python", "a.py"), (CaseFile("a.py", path.read_bytes(), False, str(path)),))
    stored = hidden_cell(Cell(case, Platform(), Recipe(("3.11",))))
    assert stored.case.script.content == b"login('***env.SECRET_1***')\nwork()\n"
    assert restored_cell(stored).case == case
    path.write_text(f"login({TOKEN!r})\nmore()\nwork()\n")
    assert restored_cell(stored).case == stored.case


def test_a_shrunk_script_reads_its_secrets_from_the_environment(monkeypatch):
    monkeypatch.setenv("MINE", SECRET)
    source = f"# header\n\nn = 1\nseen = ['{SECRET}', b'a{SECRET}', f'{{n:02}}/{SECRET}/x']\n"
    written, names = with_lookups(source), {}
    assert written.startswith("# header\n\nimport os\n") and SECRET not in written
    ast.parse(written, feature_version=(3, 7))
    exec(written, names)
    assert names["seen"] == [SECRET, f"a{SECRET}".encode(), f"01/{SECRET}/x"]
