"""Settings mean what their own tools' docs say, and trouble on the way is never a verdict."""

import json
import ssl
import subprocess

import pytest

from tests.support.index import CASE, CRASH, FINE
from tests.support.needs import need
from tests.support.repos import Repo
from tests.support.tool import grid, outcomes

pytestmark = pytest.mark.slow


def every_release(tool, **options):
    return tool.cells(tool.matrix({"case": CASE}, packages={"lib": ">=1"}), **options)


def uv_settings(tool, text):
    del tool.env["UV_DEFAULT_INDEX"]
    tool.env["UV_CONFIG_FILE"] = str(tool.write("settings/uv.toml", text))


@pytest.mark.heavy
def test_with_pip_no_index_no_index_is_asked(tool, index, second):
    index.series([CRASH, CRASH])
    second.series([FINE])
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(second.folder)}
    assert grid(every_release(tool, env=env)) == {("case", "1.0"): "pass"}
    assert index.requests == []


def test_a_flat_index_is_a_folder_of_files(tool, index, second):
    second.series([FINE, CRASH])
    uv_settings(
        tool,
        f"""
        [[index]]
        url = "{second.folder}"
        format = "flat"
        [[index]]
        url = "{index.url}"
        default = true
        """,
    )
    assert outcomes(every_release(tool)) == ["pass", "crash"]


def test_an_ignored_error_code_passes_on_to_the_next_index(tool, index, second):
    index.series([FINE, CRASH])
    second.status = 403
    uv_settings(
        tool,
        f"""
        [[index]]
        url = "{second.url}"
        ignore-error-codes = [403]
        [[index]]
        url = "{index.url}"
        default = true
        """,
    )
    assert outcomes(every_release(tool)) == ["pass", "crash"]


def test_an_authority_in_ssl_cert_dir_is_trusted(tool, index, tmp_path):
    need("openssl")
    (authorities := tmp_path / "authorities").mkdir()
    authority, own = authorities / "company.pem", tmp_path / "own.pem"
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    for words in (
        ["-subj", "/CN=company", "-keyout", "company.key", "-out", authority],
        [
            *("-subj", "/CN=index", "-keyout", "own.key", "-out", own),
            *("-CA", authority, "-CAkey", "company.key"),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:false"),
        ],
    ):
        subprocess.run([*make, *words], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own, tmp_path / "own.key")
    index.series([FINE])
    tool.env["UV_DEFAULT_INDEX"] = index.use_tls(context)
    matrix = tool.matrix({"case": CASE}, packages={"lib": ">=1"})
    assert "SSL_CERT_DIR" in tool.error("run", matrix, code=3)
    assert outcomes(tool.cells(matrix, env={"SSL_CERT_DIR": str(authorities)})) == ["pass"]


def test_an_index_that_asks_for_a_wait_gets_it(tool, index):
    index.series([FINE])
    index.busy_seconds = 6  # longer than the pauses between ordinary retries
    assert outcomes(every_release(tool)) == ["pass"]
    assert len(index.requests) < 12


def test_a_pipfiles_source_is_filled_from_the_shell(tool, index, second):
    second.series([FINE, CRASH])
    second.login = "ada:p@ss-w0rd"
    source = {"name": "own", "url": second.url.replace("://", "://ada:${INDEX_LOGIN}@")}
    for name, version in (("good", "1.0"), ("bad", "1.1")):
        lock = {
            "_meta": {"pipfile-spec": 6, "sources": [source], "requires": {}},
            "default": {"lib": {"version": f"=={version}", "index": "own"}},
        }
        tool.write(f"{name}/Pipfile.lock", json.dumps(lock))
    ends = "--good-env", "good/Pipfile.lock", "--bad-env", "bad/Pipfile.lock"
    [cause] = tool.bisect(CASE, *ends, env={"INDEX_LOGIN": "p@ss-w0rd"})["causes"]
    assert cause["bad"] == "1.1" and "w0rd" not in tool.everything_kept()
    assert "INDEX_LOGIN" in tool.error("bisect", "--case", "case.py", *ends)


def test_the_users_git_settings_in_variables_are_kept(tool, tmp_path):
    repo = Repo(tmp_path / "lib")
    repo.commit(FINE)
    env = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{repo.folder.as_uri()}.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://127.0.0.1:9/lib.git",
    }
    matrix = tool.matrix({"case": CASE}, requirements=["lib @ git+https://127.0.0.1:9/lib.git"])
    assert outcomes(tool.cells(matrix, env=env)) == ["pass"]


@pytest.mark.parametrize("trouble", ["missing wheel", "page for a wheel", "page for a listing"])
def test_what_does_not_arrive_is_not_broken(tool, index, trouble):
    index.add("lib", "1.0", requires=["dep"])
    index.series([FINE, FINE], "dep")
    [wheel] = index.folder.glob("dep-1.1*")
    content, page = wheel.read_bytes(), b"<html><body>Sign in to go on</body></html>"
    if trouble == "missing wheel":
        wheel.unlink()
    elif trouble == "page for a wheel":
        wheel.write_bytes(page)
    else:
        index.pages["/simple/dep/"] = page
    matrix = tool.matrix({"case": CASE}, packages={"lib": "1.0"}, deps="latest")
    assert "proxy" in tool.error("run", matrix, code=3)
    assert tool.stored_trials() == []
    wheel.write_bytes(content), index.pages.clear()
    assert outcomes(tool.cells(matrix)) == ["pass"]
