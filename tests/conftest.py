import os
import signal
import subprocess
from contextlib import closing

import pytest

from bisector.hiding import known
from tests.support.channel import Channel
from tests.support.index import Index
from tests.support.needs import lacking
from tests.support.programs import from_conda_forge
from tests.support.slurm import Slurm
from tests.support.tool import BARE_IMAGE, Tool


def pytest_addoption(parser):
    choices = "quick", "heavy", "slow", "all"
    parser.addoption("--tier", choices=choices, default="quick", help="which tests to run")


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, and several tests press it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def tier(item):
    marks = {mark.name for mark in item.iter_markers()}
    if "slow" in marks or ("mirror" in marks and "heavy" not in marks):
        return "slow"
    return "heavy" if marks & {"heavy", "docker", "browser", "slurm"} else "quick"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if (chosen := config.getoption("--tier")) != "all":
        config.hook.pytest_deselected(items=[item for item in items if tier(item) != chosen])
        items[:] = [item for item in items if tier(item) == chosen]
    for item in items:
        if item.get_closest_marker("docker"):
            # One process, so that they share a volume and can count its containers.
            item.add_marker(pytest.mark.xdist_group("docker"))


@pytest.fixture(autouse=True)
def _results_stay_in_the_test(monkeypatch):
    monkeypatch.delenv("BISECTOR_RESULTS_DIR", raising=False)


@pytest.fixture(autouse=True)
def _no_secret_outlives_a_test(monkeypatch):
    monkeypatch.setattr(known, "_known", known.Known())


@pytest.fixture
def index(tmp_path):
    served = Index(tmp_path / "index")
    yield served
    served.close()


@pytest.fixture
def second(tmp_path):
    """Another index."""
    served = Index(tmp_path / "second")
    yield served
    served.close()


@pytest.fixture
def channel(tmp_path):
    served = Channel(tmp_path / "channels" / "main")
    yield served
    served.close()


@pytest.fixture
def tool(tmp_path, index):
    return Tool(tmp_path, index=index)


@pytest.fixture(scope="session")
def docker_cache(tmp_path_factory):
    """A cache whose volume keeps one Python for every test that uses the engine."""
    asked = ["docker", "image", "inspect", BARE_IMAGE]
    try:
        subprocess.run(asked, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        lacking(f"no Docker engine with {BARE_IMAGE}; make it with `nox -s test_image`")
    owner = Tool(tmp_path_factory.mktemp("docker"))
    yield owner.cache
    owner("cache", "prune")


@pytest.fixture
def contained(tmp_path, index, docker_cache):
    return Tool(tmp_path, docker_cache, index)


@pytest.fixture(scope="session")
def controller(tmp_path_factory):
    with closing(Slurm(tmp_path_factory.mktemp("slurm"))) as cluster:
        yield cluster


@pytest.fixture
def slurm(controller, tool):
    """Two nodes that `tool` can reach. The test must leave nothing in their queue."""
    tool.env |= controller.variables
    yield controller
    left = controller.jobs()
    controller.reset()
    assert left == []


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory, docker_cache):
    """The test image as a folder that Apptainer runs, and a cache that keeps one Python for it."""
    folder = tmp_path_factory.mktemp("apptainer")
    program = from_conda_forge("apptainer", folder / "program")
    os.environ["PATH"] += f":{program.parent}"
    command = program, "--quiet", "build", "--disable-cache", "--sandbox", folder / "image"
    subprocess.run([*command, f"docker-daemon:{BARE_IMAGE}"], check=True)
    return folder / "image", folder / "cache"


@pytest.fixture
def in_apptainer(tmp_path, index, sandbox):
    made = Tool(tmp_path, sandbox[1], index)
    made.flags = "--backend", "apptainer", "--image", sandbox[0]
    return made


@pytest.fixture(params=["local", pytest.param("docker", marks=pytest.mark.docker)])
def either(request, tmp_path, index):
    """The tool, on each backend in turn."""
    if request.param == "local":
        return Tool(tmp_path, index=index)
    made = request.getfixturevalue("contained")
    made.flags = "--backend", "docker", "--image", BARE_IMAGE
    return made
