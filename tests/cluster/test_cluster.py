"""Dask, with a real scheduler and real workers on loopback."""

import json
import signal
import subprocess

import psutil
import pytest

from tests.support.index import CASE, CRASH, FINE, HANG
from tests.support.repos import Repo
from tests.support.tool import BIN, fields, grid, outcomes, processes_with, wait_for


class Cluster:
    def __init__(self, tool, folder):
        self._tool, self._folder, self.processes = tool, folder, []
        file = folder / "scheduler.json"
        self._start(
            "scheduler", "--port=0", "--scheduler-file", file, "--dashboard-address=127.0.0.1:0"
        )
        wait_for(lambda: file.exists() and file.read_text().strip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def _start(self, *words, **variables):
        log = self._folder / f"{len(self.processes)}.log"
        with log.open("w") as output:
            self.processes.append(
                subprocess.Popen(
                    [BIN / "dask", *words, "--host=127.0.0.1", "--no-dashboard"],
                    cwd=self._folder,
                    env=self._tool.env | variables,
                    stdout=output,
                    stderr=output,
                )
            )
        return log

    def worker(self, *words):
        """Each has a cache of its own, and knows nothing of the test's index."""
        cache = str(self._folder / f"cache-{len(self.processes)}")
        variables = {"BISECTOR_CACHE_DIR": cache, "UV_DEFAULT_INDEX": "http://127.0.0.1:9/simple"}
        log = self._start("worker", self.address, "--nthreads=1", *words, **variables)
        wait_for(lambda: "Registered to" in log.read_text())
        return self.processes[-1]

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                for each in [*psutil.Process(process.pid).children(), process]:
                    each.kill()
            process.wait()


@pytest.fixture
def cluster(tool, tmp_path):
    started = Cluster(tool, tmp_path)
    yield started
    started.close()


@pytest.mark.slow
def test_two_workers_with_one_killed_give_the_single_machine_grid(tool, index, cluster):
    index.series([FINE, CRASH, None, FINE, HANG, FINE])
    scripts = {"a": f"import time\ntime.sleep(0.5)\n{CASE}", "b": "import lib"}
    matrix = tool.matrix(scripts, {"timeout": "2s"}, packages={"lib": "1.x"})
    doomed, _ = cluster.worker("--no-nanny"), cluster.worker()
    process = tool.start("run", matrix, "--scheduler", cluster.address, "--json")
    wait_for(tool.stored_trials)
    watched = psutil.Process(doomed.pid)
    wait_for(lambda: set(watched.children(True)) & set(processes_with("python a.py")))
    doomed.kill()
    stdout, stderr = process.communicate()
    cells = json.loads(stdout)["cells"]
    assert process.returncode == 0 and "Lost the worker" in stderr
    assert [sum(cell["counts"].values()) for cell in cells] == [1] * 12
    alone = tool.cells(matrix)
    assert grid(cells) == grid(alone)
    assert [cell["signature"] for cell in cells] == [cell["signature"] for cell in alone]


@pytest.mark.heavy
def test_a_flaky_bisection_takes_independent_samples(tool, index, cluster):
    coin = """
        import os
        def work():
            print(os.urandom(8).hex())
            assert os.urandom(1)[0] % 4 == 0
    """
    index.series([FINE, FINE, coin, coin])
    cluster.worker(), cluster.worker()
    words = "--package", "lib", "--good", "1.0", "--bad", "1.3", "--confidence", "0.99999"
    found = tool.bisect(CASE, *words, "--scheduler", cluster.address)
    assert fields(found, "status", "first_bad") == ("found", "1.2")
    firsts = [log.read_text()[:16] for log in tool.folder.glob(".bisector/*/logs/*")]
    tokens = list(filter(None, firsts))
    assert len(set(tokens)) == len(tokens) > 1


@pytest.mark.slow
def test_files_and_repositories_travel_and_a_gpu_cell_is_skipped(tool, index, cluster, tmp_path):
    cluster.worker()
    tool.write("set/rows", "1")
    script = "import os\nassert 'cache-1' in os.path.realpath('data') and open('data/rows').read()"
    platforms = {"cpu": {}, "gpu": {"accelerator": "cuda"}}
    matrix = tool.matrix({"case": script}, {"data": {"data": "set"}}, platforms=platforms)
    cells = tool.cells(matrix, "--scheduler", cluster.address)
    assert outcomes(cells) == ["pass", "skipped"] and "--resources cuda=1" in cells[1]["reason"]
    repo = Repo(tmp_path / "repo")
    first, culprit, _ = repo.commit(), repo.commit(CRASH), repo.commit()
    found = tool.bisect(CASE, "--repo", repo, "--good", first, "--scheduler", cluster.address)
    assert found["commit"] == culprit


@pytest.mark.slow
def test_an_interrupt_stops_the_workers_trial(tool, cluster):
    cluster.worker()
    matrix = tool.matrix({"remote_sleeper": "import time\ntime.sleep(600)"})
    process = tool.start("run", matrix, "--scheduler", cluster.address)
    wait_for(lambda: processes_with("python remote_sleeper.py"))
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 130
    wait_for(lambda: not processes_with("python remote_sleeper.py"), 20)


@pytest.mark.slow
def test_no_worker_and_no_scheduler(tool, cluster):
    words = "run", tool.matrix({"case": "pass"}), "--scheduler", cluster.address
    assert "no worker is connected" in tool.error(*words, code=3)
    cluster.close()
    assert "no Dask scheduler answers" in tool.error(*words, code=3)
