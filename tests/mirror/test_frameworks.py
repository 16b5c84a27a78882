"""Real dgl and torch. The tests share one cache, so torch is downloaded once."""

import shutil

import pytest

from tests.reports.browser import drive
from tests.support.padding import training_script
from tests.support.tool import BARE_IMAGE, ROOT, Tool, grid

pytestmark = [pytest.mark.mirror, pytest.mark.xdist_group("torch")]
TORCH = {"packages": {"torch": "1.13.1"}}
MATRIX = ROOT / "matrices" / "dgl.yaml"
RELEASES = ["1.0.0", "1.0.1", "1.0.4", "1.1.0", "1.1.1", "1.1.2", "1.1.3"]
CRASHES = {
    "dgl_loader_fork": [],
    "dgl_adj_scipy_fmt": RELEASES[3:],
    "dgl_worker_init_fn": RELEASES[:3],
    "dgl_minmax_inf": RELEASES[:5],
    "dgl_subgraph_keep_ids": RELEASES[:5],
}
KNOWN = {
    (case, release): "crash" if release in bad else "pass"
    for case, bad in CRASHES.items()
    for release in RELEASES
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    tool = Tool(tmp_path_factory.mktemp("frameworks"))
    yield tool
    shutil.rmtree(tool.cache)


@pytest.fixture(scope="module")
def dgl_cells(shared):
    return shared.cells(MATRIX, "--backend", "local")


@pytest.fixture
def tool(tmp_path, shared):
    return Tool(tmp_path, shared.cache)


def on_cpu(cells):
    return grid([cell for cell in cells if cell["platform"] == "cpu"], "dgl")


def test_the_dgl_grid_is_the_known_one(dgl_cells):
    assert on_cpu(dgl_cells) == KNOWN
    assert {c["outcome"] for c in dgl_cells if c["case"] == "dgl_tcmalloc_spmm"} == {"skipped"}
    assert len({c["signature"] for c in dgl_cells if c["outcome"] == "crash"}) == 4


@pytest.mark.heavy
@pytest.mark.browser
def test_two_dgl_releases_and_their_report_in_a_browser(tool):
    two = "1.0.4", "1.1.0"
    cells = tool.cells(MATRIX, "--backend", "local", *(f"--set=dgl={release}" for release in two))
    assert on_cpu(cells) == {key: outcome for key, outcome in KNOWN.items() if key[1] in two}
    tool("report", "--output", "report.html")
    drive(tool.folder / "report.html")


@pytest.mark.browser
def test_the_dgl_report_works_in_a_browser(shared, dgl_cells):
    shared("report", "--output", "report.html")
    drive(shared.folder / "report.html")


def test_two_bugs_under_torchrun_have_two_signatures(tool):
    tool.write("parts.py", "def load(): raise KeyError('weights')\ndef step(): [][0]")
    tool.write(
        "train.py",
        """
        import os, torch, torch.distributed as dist, parts
        dist.init_process_group("gloo")
        if dist.get_rank() == int(os.environ["FAILING_RANK"]):
            getattr(parts, os.environ["BUG"])()
        dist.all_reduce(torch.ones(1))
        """,
    )
    tool.write(
        "m.yaml",
        """
        packages: {torch: 1.13.1}
        env: {BUG: [load, step], FAILING_RANK: [0, 1]}
        cases:
          train:
            files: parts.py
            # On Python 3.11 this torchrun cannot read its own defaults for the last two.
            command: torchrun --standalone --nproc_per_node 2 --redirects 1 --tee 1 train.py
        """,
    )
    cells = tool.cells("m.yaml")
    assert {(cell["env"]["BUG"], cell["signature"].partition(":")[0]) for cell in cells} == {
        ("load", "KeyError in load"),
        ("step", "IndexError in step"),
    }


@pytest.mark.slow
@pytest.mark.docker
def test_the_dgl_grid_in_docker_and_a_data_loader_with_large_batches(tmp_path, docker_cache):
    tool = Tool(tmp_path, docker_cache)
    flags = "--backend", "docker", "--build-arg", f"BASE_IMAGE={BARE_IMAGE}"
    assert on_cpu(tool.cells(MATRIX, "--platform", "cpu", *flags)) == KNOWN
    script = """
        import torch
        rows = torch.utils.data.TensorDataset(torch.ones(1, 2**20).expand(256, -1))
        loader = torch.utils.data.DataLoader(rows, batch_size=32, num_workers=2)  # 128 MB each
        assert sum(len(batch) for batch, in loader) == 256
    """
    [cell] = tool.cells(tool.matrix({"loader": script}, **TORCH), "--image", BARE_IMAGE)
    assert (cell["outcome"], cell["backend"]) == ("pass", "docker")


def test_a_training_script_shrinks_to_its_dgl_bug(tool):
    setup = "self.graph = dgl.graph(([0, 1], [1, 2]))"
    script = training_script('self.graph.adj(scipy_fmt="csr")', 150, "import dgl", setup)
    ends = "--package", "dgl", "--good", "1.0.4", "--bad", "1.1.0"
    tool.bisect(script, *ends, "--with", "torch==1.13.1", "--with", "packaging")
    done = tool.json("shrink", "--output", "small.py")
    assert done["lines"] <= 8 and "scipy_fmt" in done["signature"]
