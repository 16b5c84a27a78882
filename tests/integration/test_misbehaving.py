"""Scripts that hang, crash or only look as if they do, on each backend and under srun."""

import json
import os
from functools import cache
from pathlib import Path

import pytest

from tests.support.tool import BARE_IMAGE, SCRIPTS, Tool, processes_with

FOLDER = SCRIPTS / "misbehaving"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
ELSEWHERE = [
    pytest.param("docker", marks=pytest.mark.docker),
    pytest.param("apptainer", marks=[pytest.mark.docker, pytest.mark.slow]),
    pytest.param("srun", marks=[pytest.mark.slurm, pytest.mark.slow]),
]
pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("docker")]


@pytest.fixture(scope="module")
def results(request, tmp_path_factory):
    @cache
    def run(backend):
        contained = backend == "docker"
        kept = request.getfixturevalue("docker_cache") if contained else None
        tool = Tool(tmp_path_factory.mktemp(backend), kept)
        cases = {
            name: {
                "script": str(FOLDER / f"{name}.py"),
                "timeout": "10s",
                "idle-timeout": "3s",
                "memory": expected.get("memory"),
                # The tasks of a job share its folder, so one would find what the other wrote.
                "srun": f"--nodes {1 if 'cwd' in name else 2}" if backend == "srun" else None,
                "repeat": 3 if "writes" in name else 1,
            }
            for name, expected in EXPECTED.items()
        }
        matrix = {"platforms": {"cpu": {"image": BARE_IMAGE}}, "cases": cases}
        tool.write("m.yaml", json.dumps(matrix))
        flags = ["--backend", backend]
        if backend == "apptainer":
            image, cache = request.getfixturevalue("sandbox")
            flags += ["--image", image]
            tool.env |= {"BISECTOR_CACHE_DIR": str(cache), "PATH": os.environ["PATH"]}
        elif backend == "srun":
            flags = ["--backend", "local"]
            tool.env |= request.getfixturevalue("controller").variables
        cells = tool.cells("m.yaml", *flags, "--jobs", 3, env={"PYTHONOPTIMIZE": "1"})
        survivors = [p for name in EXPECTED for p in processes_with(f"python {name}.py")]
        assert survivors + processes_with("/bin/sleep 55") == []
        return {cell["case"]: cell for cell in cells}

    return run


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("backend", ["local", *ELSEWHERE])
def test_outcome_and_cause(results, backend, name):
    cell, expected = results(backend)[name], EXPECTED[name]
    assert cell["backend"] == ("local" if backend == "srun" else backend)
    if name == "pass_writes_site_packages" and cell["exception"] == "OSError":
        assert cell["signatures"] == {cell["signature"]: 3}  # read-only, which is right too
        return
    assert list(cell["counts"]) == [expected["outcome"]], cell["signature"]
    for key in ("signal", "exception", "exit_code"):
        assert cell[key] == expected.get(key)
    assert cell["out_of_memory"] == expected.get("out_of_memory", False)
    assert expected.get("warning", "") in " ".join(cell["warnings"])
    if cell["outcome"] != "pass":
        assert expected.get("function", "") in cell["signature"]
        assert expected.get("function", "") in (cell["stack"] or "")
        assert expected.get("native_function", "") in (cell["stack"] or "")
    assert Path(cell["log"]).stat().st_size < 2 * 2**20


@pytest.mark.parametrize("backend", ELSEWHERE)
@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - {"pass_writes_site_packages"}))
def test_each_gives_the_local_signature(results, backend, name):
    assert results(backend)[name]["signature"] == results("local")[name]["signature"]


def test_every_script_has_an_expectation():
    assert {path.stem for path in FOLDER.glob("*.py")} == set(EXPECTED)
