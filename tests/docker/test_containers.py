"""Trials and builds on the real engine, in an image that has no Python."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import suppress

import pytest

from tests.support.images import docker, made_image
from tests.support.index import CASE, CRASH, FINE, HANG
from tests.support.repos import extension_project
from tests.support.tool import BARE_IMAGE, ROOT, fields, outcomes, processes_with, wait_for

pytestmark = pytest.mark.docker
IN_IMAGE = "--backend", "docker", "--image", BARE_IMAGE
ONE_THEN_STUCK = {"a": "pass", "contained_sleeper": "import time\ntime.sleep(600)"}


def containers(tool):
    volume = tool.json("cache")["stores"][1]["place"]
    return docker("ps", "--all", "--quiet", "--filter", f"volume={volume}").split()


def test_the_grid_is_the_local_one_and_names_its_image(contained, index):
    index.series([FINE, CRASH, None, HANG])
    matrix = contained.matrix({"case": CASE}, {"timeout": "2s"}, packages={"lib": "1.x"})
    cells = contained.cells(matrix, *IN_IMAGE)
    assert outcomes(cells) == ["pass", "crash", "broken", "hang"]
    assert {cell["backend"] for cell in cells} == {"docker"}
    assert "With native frames" in cells[3]["stack"]
    assert docker("image", "inspect", "--format={{.Id}}", BARE_IMAGE) in contained.everything_kept()
    assert "building lib==1.0" not in contained("run", matrix, *IN_IMAGE).stderr
    assert containers(contained) == []


def test_a_trial_is_confined(contained, index):
    index.series([FINE])
    index.login = "me:s3cr3t-t0ken"
    script = """
        import os, shutil, socket, lib
        assert [name for _, name in socket.if_nameindex() if name.startswith("eth")] == []
        assert os.statvfs(lib.__file__).f_flag & os.ST_RDONLY
        assert shutil.disk_usage("/dev/shm").total > 2**30
        assert "init" in open("/proc/1/cmdline").read()
        assert "CapEff:\\t0000000000080000" in open("/proc/self/status").read()  # SYS_PTRACE alone
        assert "s3cr3t" not in str(os.environ) and not os.path.exists("/lent")
        assert open("data/rows").read() == "1"
        open("out.log", "w").write("kept")
    """
    contained.write("set/rows", "1")
    settings = {"data": {"data": "set"}, "artifacts": ["*.log"]}
    env = {"UV_DEFAULT_INDEX": index.url.replace("//", f"//{index.login}@")}
    matrix = contained.matrix({"case": script}, settings, packages={"lib": "1.0"})
    [cell] = contained.cells(matrix, *IN_IMAGE, env=env)
    assert cell["outcome"] == "pass", cell["signature"]
    assert [path.read_text() for path in contained.folder.glob(".bisector/**/out.log")] == ["kept"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_container_outlives_the_tool(contained, number):
    matrix = contained.matrix(ONE_THEN_STUCK)
    process = contained.start("run", matrix, *IN_IMAGE, "--jobs", 1)
    wait_for(lambda: processes_with("python contained_sleeper.py"))
    process.send_signal(number)
    process.communicate()
    wait_for(lambda: not containers(contained), 30)
    assert outcomes(contained.stored_trials()) == ["pass"]


@pytest.mark.slow
def test_a_dockerfile_is_built_once_and_again_when_it_changes(contained):
    contained.write("Dockerfile", "ARG BASE_IMAGE=absent\nFROM $BASE_IMAGE\nCOPY mark /mark\n")
    platforms = {"cpu": {"dockerfile": "Dockerfile", "needs-image": True}}
    matrix = contained.matrix({"case": "assert open('/mark').read() == '1'"}, platforms=platforms)
    words = "run", matrix, "--build-arg", f"BASE_IMAGE={BARE_IMAGE}"
    for mark, builds, outcome in (
        ("1", True, "pass"),
        (None, False, "pass"),
        ("22", True, "crash"),
    ):
        if mark:
            contained.write("mark", mark)
        done = contained.json(*words)
        assert ("Step 1/" in done["progress"], outcomes(done["cells"])) == (builds, [outcome])
    assert outcomes(contained.cells(matrix, code=3)) == ["skipped"]


@pytest.mark.slow
def test_a_build_needs_no_credential_helper_and_a_trial_knows_its_own_name(contained):
    name, tag = BARE_IMAGE.split(":")
    contained.write("Dockerfile", f"ARG NAME={name} TAG={tag}\nFROM $NAME:$TAG\nENV A=b")
    config = contained.write("docker/config.json", '{"credsStore": "absent"}')
    script = "import socket\nassert socket.gethostbyname(socket.gethostname()) == '127.0.0.1'"
    matrix = contained.matrix({"case": script}, platforms={"cpu": {"dockerfile": "Dockerfile"}})
    cells = contained.cells(matrix, "--backend=docker", env={"DOCKER_CONFIG": str(config.parent)})
    assert outcomes(cells) == ["pass"]
    contained.write("Dockerfile", f"FROM {BARE_IMAGE}\nRUN --mount=type=cache,target=/c true")
    assert "uses RUN --mount" in contained.error("run", matrix)


@pytest.mark.slow
def test_two_ranks_of_torchrun_pass_with_no_network(contained):
    del contained.env["UV_DEFAULT_INDEX"]
    script = """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        dist.all_reduce(total := torch.ones(1))
        assert total.item() == 2
    """
    contained.write("ranks.py", script)
    case = {"command": "torchrun --standalone --nproc_per_node=2 ranks.py", "timeout": "2 min"}
    contained.write("m.yaml", json.dumps({"packages": {"torch": "1.12.1"}, "cases": {"a": case}}))
    assert outcomes(contained.cells("m.yaml", *IN_IMAGE)) == ["pass"]


@pytest.mark.slow
def test_the_shipped_cpu_image_goes_from_releases_to_a_c_commit(contained, index, tmp_path):
    culprit = extension_project(tmp_path / "repo", index)
    platforms = {"cpu": {"dockerfile": str(ROOT / "Dockerfiles" / "cpu.Dockerfile")}}
    matrix = contained.matrix({"case": CASE}, packages={"lib": "1.x"}, platforms=platforms)
    words = "--backend", "docker", "--build-arg", f"BASE_IMAGE={BARE_IMAGE}"
    found = contained.json("bisect", "--matrix", matrix, "--commits", *words)
    assert fields(found, "first_bad", "commit") == ("1.2", culprit)
    assert {trial["backend"] for trial in contained.stored_trials()} == {"docker"}


def test_a_search_over_images_shows_what_differs(contained):
    entry = "Package: libfoo\\nStatus: install ok installed\\nVersion: {}\\nArchitecture: all\\n"
    steps = [
        f"RUN echo {n} > /level && printf '\\n{entry.format(n)}' >> /var/lib/dpkg/status"
        for n in range(4)
    ]
    with made_image(*steps) as images:
        script = "assert int(open('/level').read()) < 2"
        found = contained.bisect(script, "--images", ",".join(images))
    assert fields(found, "status", "last_good", "first_bad") == ("found", images[1], images[2])
    assert found["differences"] == ["libfoo 1 -> 2"]


@pytest.mark.slow
def test_the_images_own_python_lends_its_packages(contained):
    install = "RUN apt-get update && apt-get install -y --no-install-recommends python3-six"
    matrix = contained.matrix({"case": "import six"}, python="system")
    with made_image(install) as [image]:
        assert outcomes(contained.cells(matrix, "--image", image)) == ["pass"]
    [cell] = contained.cells(matrix, *IN_IMAGE, code=3)
    assert cell["outcome"] == "broken" and "finds no Python" in cell["reason"]


def test_images_that_cannot_serve_give_one_message_and_no_crash(contained):
    matrix = contained.matrix({"case": "pass"})
    musl = "RUN touch /lib/ld-musl-x86_64.so.1 && rm /lib64/ld-linux*"
    with made_image(musl) as [image]:
        assert "musl" in contained.error("run", matrix, "--image", image, code=3)
    said = contained.error("run", matrix, "--backend=docker", "--image=absent:1", code=3)
    assert "absent:1 is not on the engine" in said
    contained.write("Dockerfile", f"FROM {BARE_IMAGE}\nRUN echo the cause && false\n")
    matrix = contained.matrix({"case": "pass"}, platforms={"cpu": {"dockerfile": "Dockerfile"}})
    said = contained.error("run", matrix, code=3)
    assert "Dockerfile does not build" in said and "the cause" in said
    assert contained.stored_trials() == []


class Relay:
    """Stands between the tool and the engine, so that a test can take the engine away."""

    def __init__(self, path):
        self.sockets = [socket.socket(socket.AF_UNIX)]
        self.sockets[0].bind(str(path))
        self.sockets[0].listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                pair = [self.sockets[0].accept()[0], socket.socket(socket.AF_UNIX)]
                pair[1].connect("/var/run/docker.sock")
                self.sockets += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def close(self):
        for each in self.sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


@pytest.mark.slow
def test_an_engine_that_dies_is_no_crash_and_loses_no_trial(contained, tmp_path_factory):
    path = tmp_path_factory.mktemp("relay") / "s"
    relay = Relay(path)
    matrix = contained.matrix(ONE_THEN_STUCK)
    env = {"DOCKER_HOST": f"unix://{path}"}
    process = contained.start("run", matrix, *IN_IMAGE, "--jobs", 1, "--json", env=env)
    wait_for(lambda: processes_with("python contained_sleeper.py"))
    relay.close()
    stdout, stderr = process.communicate()
    assert (process.returncode, outcomes(json.loads(stdout)["cells"])) == (3, ["pass"])
    assert stderr.count("lost the Docker engine") == 1 and "Traceback" not in stderr
    wait_for(lambda: not containers(contained), 30)


def test_a_socket_without_permission_gets_its_remedy(contained, tmp_path_factory):
    path = tmp_path_factory.mktemp("closed") / "s"
    with socket.socket(socket.AF_UNIX) as listening:
        listening.bind(str(path))
        path.chmod(0)
        # Root may open any file, unless it gives that right up.
        drop = ["setpriv", "--bounding-set=-dac_override"] * (path.stat().st_uid == 0)
        env = {"DOCKER_HOST": f"unix://{path}"}
        matrix = contained.matrix({"case": "pass"})
        said = contained.error("run", matrix, *IN_IMAGE, code=3, env=env, wrapper=drop)
    assert "no permission" in said and "'docker' group" in said


@pytest.mark.slow
def test_an_exported_cell_reproduces_with_docker_build(contained, index, tmp_path):
    index.series([CRASH])
    [cell] = contained.cells(contained.matrix({"case": CASE}, packages={"lib": "1.0"}), *IN_IMAGE)
    out, name = tmp_path / "out", f"bisector-test:{os.urandom(4).hex()}"
    contained("export", "--output", out)
    if bundle := os.environ.get("SSL_CERT_FILE"):
        (out / "certs").mkdir()
        shutil.copy(bundle, out / "certs")
    mirror = f"--build-arg=UV_DEFAULT_INDEX={index.url}"
    docker("build", "--quiet", "--force-rm", "--network=host", mirror, "--tag", name, out)
    try:
        command = ["docker", "run", "--rm", "--init", "--network=none", name]
        done = subprocess.run(command, capture_output=True, text=True)
    finally:
        docker("image", "rm", name)
    assert cell["signature"] == "KeyError in work: 'weights'"
    said = done.stdout + done.stderr
    assert done.returncode == 1 and "in work" in said and "KeyError: 'weights'" in said


@pytest.mark.slow
def test_pruning_removes_only_what_this_cache_made(tool, contained):
    contained.cells(contained.matrix({"case": "pass"}), *IN_IMAGE)
    others = docker("volume", "ls", "--quiet"), docker("images", "--quiet")
    tool.write("Dockerfile", f"FROM {BARE_IMAGE}\nRUN touch /mine\n")
    platforms = {"cpu": {"dockerfile": "Dockerfile"}}
    tool("run", tool.matrix({"case": "pass"}, python="system", platforms=platforms), code=3)
    assert len(tool.json("cache")["images"]) == 1
    tool("cache", "prune")
    assert (docker("volume", "ls", "--quiet"), docker("images", "--quiet")) == others


@pytest.mark.parametrize("backend", ["auto", "docker"])
def test_a_dry_run_plans_for_an_image_that_is_not_built_yet(contained, backend):
    contained.write("Dockerfile", f"FROM {BARE_IMAGE}\nRUN false")
    platforms = {"cpu": {"dockerfile": "Dockerfile", "needs-image": True}}
    matrix = contained.matrix({"case": "pass"}, platforms=platforms)
    done = contained("run", matrix, "--dry-run", "--backend", backend)
    assert done.stdout.startswith("to build  case") and "locally" not in done.stderr


@pytest.mark.slow
def test_a_case_shrinks_in_its_container(contained, index):
    index.series([FINE, CRASH])
    ends = "--package", "lib", "--good", "1.0", "--bad", "1.1"
    contained.bisect("import lib, os\nos.getcwd()\nlib.work()\n", *ends, *IN_IMAGE)
    done = contained.json("shrink", "--output", "small.py", env={"BISECTOR_ISOLATE": "0"})
    assert (contained.folder / "small.py").read_text().endswith("\nimport lib\nlib.work()\n")
    assert done["complete"] and BARE_IMAGE in " ".join(done["notes"])
