"""The project's tasks. Plain `nox` runs lint and the tests; `nox -l` lists the rest."""

import os
import shutil
import subprocess
import tempfile
from itertools import takewhile
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|venv"
nox.options.sessions = ["lint", "tests"]

TEST_IMAGE = "bisector-test:bare"
NIGHTS_KEPT = 15  # tonight, and the history strip


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, types and the import rules."""
    session.install("-e", ".[lint]")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")


def _pytest(session: nox.Session, tier: str) -> None:
    session.install("-e", ".[cluster,test]")
    # Many tests wait on a timeout, so two cores keep three of them busy.
    workers = f"--numprocesses={min((os.cpu_count() or 1) + 1, 8)}"
    session.run("pytest", f"--tier={tier}", workers, "--dist=loadgroup", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the quick tests, which need no framework, engine or browser. Arguments go to pytest."""
    _pytest(session, "quick")


@nox.session(requires=["test_image"])
def heavy_tests(session: nox.Session) -> None:
    """Run the tests that need Docker, Slurm, Apptainer or Chromium, and two releases of dgl."""
    _pytest(session, "heavy")


@nox.session(requires=["test_image"])
def slow_tests(session: nox.Session) -> None:
    """Run the long tests, and those of real packages."""
    _pytest(session, "slow")


@nox.session(venv_backend="venv")
def pack_gpu_tests(session: nox.Session) -> None:
    """Put tests/gpu and all that it needs in dist/gpu-tests. The argument is the Python there."""
    python, pack = (session.posargs or ["3.11"])[0], Path("dist/gpu-tests")
    shutil.rmtree(pack, ignore_errors=True)
    session.install("uv", ".")
    wanted = Path(session.create_tmp(), "wanted.txt")
    wanted.write_text("pytest\npytest-xdist\npsutil\n")
    pins = wanted.with_name("pins.txt")
    # py-rattler only fetches Pythons, and is half of the size.
    target = "--python-version", python, "--no-emit-package", "py-rattler"
    session.run("uv", "pip", "compile", "-q", *target, "pyproject.toml", wanted, "-o", pins)
    glibc = [f"--platform=manylinux_2_{n}_{os.uname().machine}" for n in range(17, 32)]
    glibc += [f"--platform=manylinux2014_{os.uname().machine}", *target[:2], "--only-binary=:all:"]
    session.run("pip", "download", "-q", "--no-deps", *glibc, "-r", pins, "-d", pack / "wheels")
    session.run("uv", "build", "-q", "--wheel", "--out-dir", pack / "wheels")
    session.run("python", "-m", "tests.gpu.fetch_sdist", "torch-cluster", "1.6.3", pack)
    for folder in ("tests/gpu", "tests/support", "repro_cases"):
        shutil.copytree(folder, pack / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("tests/conftest.py", "pyproject.toml"):
        shutil.copy(file, pack / file)
    shutil.move(pack / "tests/gpu/run.sh", pack)
    size = sum(file.stat().st_size for file in pack.rglob("*")) / 10**6
    (session.log if size < 60 else session.error)(f"{pack} holds {size:.0f} MB, of at most 60")


@nox.session
def record_facts(session: nox.Session) -> None:
    """Write tests/facts again, after a change to what the supervisor reports."""
    session.install("-e", ".")
    session.run("python", "-m", "tests.support.facts")


@nox.session(python=False)
def test_image(session: nox.Session) -> None:
    """Make a bare Debian image with debootstrap, so that the Docker tests need no registry."""
    if not subprocess.run(["docker", "inspect", TEST_IMAGE], capture_output=True).returncode:
        return
    script = f"""
        trap 'rm -rf "$0"' EXIT
        debootstrap --variant=minbase bookworm "$0" >/dev/null
        rm -f "$0"/var/cache/apt/archives/*.deb
        tar -C "$0" -c . | docker import --change 'LABEL bisector=test-image' - {TEST_IMAGE}
    """
    root = ["sudo"] if os.geteuid() else []
    folder = Path(tempfile.gettempdir(), f"bisector-image-{os.urandom(4).hex()}")
    session.run(*root, "bash", "-eo", "pipefail", "-c", script, folder, external=True, log=False)


@nox.session
def regressions(session: nox.Session) -> None:
    """Bisect twelve real regressions in small packages, and check each known answer."""
    session.install("-e", ".[test]")
    session.run("pytest", "tests/mirror/test_regressions.py", "-v", "--tier=all", *session.posargs)


@nox.session
def nightly(session: nox.Session) -> None:
    """Run matrices against their last runs, bisect what is new, and fail only for that.

    Arguments: matrix files (by default all), then flags for `bisector run`.
    """
    session.install(".")
    named = list(takewhile(lambda word: not word.startswith("-"), session.posargs))
    home = Path(os.environ.get("BISECTOR_RESULTS_DIR") or ".bisector")
    failed = [
        str(matrix)
        for matrix in list(map(Path, named)) or sorted(Path("matrices").glob("*.yaml"))
        if not _night(session, matrix, session.posargs[len(named) :], home)
    ]
    if size := os.environ.get("KEEP_CACHE"):
        session.run("bisector", "cache", "prune", "--to", size)
    if failed:
        session.error(f"news or trouble in {', '.join(failed)}; see {home / 'reports'}")


def _night(session: nox.Session, matrix: Path, flags: list[str], home: Path) -> bool:
    runs, report = home / "nightly" / matrix.stem, home / "reports" / matrix.stem
    env = {"BISECTOR_RESULTS_DIR": str(runs)}
    earlier = sorted(runs.glob("*/"))
    for old in earlier[: 1 - NIGHTS_KEPT]:
        shutil.rmtree(old)
    for suffix in ("html", "md", "xml"):
        Path(f"{report}.{suffix}").unlink(missing_ok=True)
    try:
        session.run("bisector", "run", matrix, "--fail-on=new", "--bisect-new", *flags, env=env)
        quiet = True
    except nox.command.CommandFailed:
        quiet = False
    # Trouble before the first trial leaves no run, and last night's must not stand in for it.
    if set(runs.glob("*/")) - set(earlier):
        for suffix in ("html", "md", "xml"):
            session.run("bisector", "report", "--output", f"{report}.{suffix}", env=env)
        if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            with open(summary, "ab") as file:
                file.write(Path(f"{report}.md").read_bytes())
    return quiet


@nox.session
def schema(session: nox.Session) -> None:
    """Write docs/matrix.schema.json again, after a change to the matrix keys."""
    session.install("-e", ".")
    with open("docs/matrix.schema.json", "w") as file:
        session.run("python", "-m", "bisector.matrix.file.json_schema", stdout=file, stderr=None)


@nox.session
def benchmark(session: nox.Session) -> None:
    """Time bisector beside nox, tox-uv, a loop, git bisect and asv. Arguments name the parts."""
    session.install(".[test]", "nox", "tox", "tox-uv", "asv", "virtualenv")
    session.run("python", "-m", "benchmarks.speed", *session.posargs)


@nox.session
def benchmark_reports(session: nox.Session) -> None:
    """Time the reports of a 10,000-cell run."""
    session.install("-e", ".[test]")
    session.run("python", "-m", "benchmarks.report_rendering", *session.posargs)


@nox.session
def simulate(session: nox.Session) -> None:
    """Measure the search's accuracy and cost on simulated failures."""
    session.install("-e", ".")
    session.run("python", "-m", "benchmarks.search_simulation", *session.posargs)


@nox.session
def simulate_cures(session: nox.Session) -> None:
    """Measure how often luck cures a flaky failure. The argument is how many runs."""
    session.install("-e", ".")
    session.run("python", "-m", "benchmarks.cure_simulation", *session.posargs)


@nox.session
def simulate_changes(session: nox.Session) -> None:
    """The same for slowdowns and metrics, on simulated machines. The argument is how many runs."""
    session.install("-e", ".")
    session.run("python", "-m", "benchmarks.change_simulation", *session.posargs)
