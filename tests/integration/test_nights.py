"""A scheduled job, night after night."""

import subprocess

import pytest
import yaml

from tests.integration.test_gpus import SMI, with_smi
from tests.support.index import CASE, CRASH, FINE, OTHER, project_files
from tests.support.tool import BIN, ROOT

NIGHT = "run", "m.yaml", "--fail-on", "new", "--bisect-new"


@pytest.mark.heavy
def test_quiet_then_a_new_release_breaks_then_nothing_new(tool, index):
    index.series([OTHER, FINE, FINE])  # 1.0 fails on purpose, and is never news
    tool.matrix({"case": CASE}, packages={"lib": ">=1"})
    tool(*NIGHT)

    index.add("lib", "1.3", CRASH)
    tool(*NIGHT, code=1)
    report = tool("report", "--format", "markdown").stdout
    news = report.partition("## Grid")[0]
    assert "1.3" in news and "KeyError" in news and "OSError" not in news

    tool(*NIGHT)


@pytest.mark.slow
def test_news_is_bisected_over_the_releases_that_the_matrix_leaps(tool, index):
    index.series([FINE])
    tool.matrix({"case": CASE}, packages={"lib": "latest"})
    tool(*NIGHT)
    for minor, code in enumerate([FINE, FINE, CRASH, CRASH, CRASH], 1):
        index.add("lib", f"1.{minor}", code)
    [found] = tool.json(*NIGHT, code=1)["findings"]
    assert (found["last_good"], found["first_bad"]) == ("1.2", "1.3")


@pytest.mark.slow
def test_news_in_an_old_release_is_bisected_over_the_lock(tool, index):
    index.add("lib", "1.0", "from dep import work", requires=["dep", "bystander"])
    index.series([FINE], "dep")
    index.series([FINE], "bystander")
    tool.matrix({"case": CASE}, packages={"lib": "1.0"}, deps="latest")
    tool(*NIGHT)
    index.add("bystander", "1.1")
    for minor, code in enumerate([FINE, CRASH, CRASH], 1):
        index.add("dep", f"1.{minor}", code)
    [found] = tool.json(*NIGHT, code=1)["findings"]
    assert found["culprits"] == [{"package": "dep", "last_good": "1.1", "first_bad": "1.2"}]


def test_an_old_flake_that_the_baseline_missed_raises_no_alarm(tool, index, tmp_path):
    index.series([FINE])
    script = f"""
        with open({str(tmp_path / "count")!r}, "a+") as count:
            count.write("x")
            assert count.tell() % 4 != 2
    """
    tool.matrix({"case": script}, packages={"lib": "1.0"})
    tool(*NIGHT)
    [cell] = tool.cells(*NIGHT[1:])
    assert cell["counts"]["crash"] and cell["counts"]["pass"]


def lost(tool):
    """Run a night that must fail, and return the news of its report."""
    tool(*NIGHT, code=1)
    return tool("report", "--format", "markdown").stdout.partition("## Grid")[0]


@pytest.mark.heavy
def test_a_new_release_that_does_not_install_is_news_once(tool, index):
    index.series([FINE])
    tool.matrix({"case": CASE}, packages={"lib": ">=1"})
    tool(*NIGHT)
    index.add("lib", "1.1", requires=["nowhere"])
    assert "1.1" in lost(tool)
    tool(*NIGHT)


@pytest.mark.slow
def test_a_cached_wheel_does_not_hide_an_sdist_that_no_longer_builds(tool, index):
    index.series([FINE], "builder")
    files = project_files()
    files["pyproject.toml"] = files["pyproject.toml"].replace("[]", '["builder"]')
    files["backend.py"] += "\nimport builder\nbuilder.work()\n"
    index.add_sdist("lib", "1.0", {**files, "lib.py": FINE})
    tool.matrix({"case": CASE}, packages={"lib": "1.0"}, deps="latest")
    tool(*NIGHT), tool(*NIGHT)
    index.add("builder", "1.1", CRASH)
    assert "only a cached wheel still installs" in lost(tool)


@pytest.mark.slow
def test_a_release_that_crashes_the_gpu_probe_is_news(tool, index):
    index.series([FINE])
    with_smi(tool, SMI).write("probe.py", CASE)
    platforms = {"cpu": {}, "cuda": {"accelerator": "cuda", "probe": "probe.py"}}
    tool.matrix({"case": "1/0"}, packages={"lib": ">=1"}, platforms=platforms)
    tool(*NIGHT)
    index.add("lib", "1.1", CRASH)
    assert "cuda" in lost(tool)


@pytest.mark.heavy
def test_a_gpu_that_is_gone_is_news(tool):
    platforms = {"cpu": {}, "cuda": {"accelerator": "cuda"}}
    with_smi(tool, SMI).matrix({"case": "1/0"}, platforms=platforms)
    tool(*NIGHT)
    (tool.folder / "bin/nvidia-smi").unlink()
    assert "cuda" in lost(tool)


@pytest.mark.heavy
def test_a_platform_that_ran_without_its_image_says_so_in_every_report(tool):
    platforms = {"old": {"image": "ubuntu:18.04"}}
    tool("run", tool.matrix({"case": "pass"}, platforms=platforms), "--backend", "local")
    for kind in ("text", "markdown", "html", "junit", "json"):
        assert "without its image" in " ".join(tool("report", "--format", kind).stdout.split())


@pytest.mark.slow
def test_the_written_workflow_never_publishes_last_nights_summary(tool, index):
    index.series([FINE])
    tool("init", "--workflow")
    for example in (tool.folder / "matrices").glob("*.yaml"):
        example.unlink()
    tool.write("case.py", CASE)
    tool.write("matrices/m.yaml", "packages: {lib: '>=1'}\ncases: {case: {script: ../case.py}}\n")
    workflow = yaml.safe_load((tool.folder / ".github/workflows/bisector.yml").read_text())
    [job] = workflow["jobs"].values()
    [script] = [step["run"] for step in job["steps"] if "--fail-on" in step.get("run", "")]

    def night():
        summary = tool.write("summary.md", "")
        env = tool.env | {"GITHUB_STEP_SUMMARY": str(summary), "PATH": f"{BIN}:{tool.env['PATH']}"}
        done = subprocess.run(["bash", "-e", "-c", script], cwd=tool.folder, env=env)
        return done.returncode, summary.read_text()

    code, summary = night()
    assert code == 0 and "## Grid" in summary
    index.status = 401
    code, summary = night()
    assert code == 3 and "Nothing ran tonight" in summary and "## Grid" not in summary


def test_the_nightly_workflow_has_a_job_for_each_shipped_matrix():
    workflow = yaml.safe_load((ROOT / ".github/workflows/nightly.yml").read_text())
    jobs = workflow["jobs"]["hosted"]["strategy"]["matrix"]
    names = [*jobs["name"], *(job["name"] for job in jobs["include"])]
    assert sorted(names) == sorted(path.stem for path in (ROOT / "matrices").glob("*.yaml"))
