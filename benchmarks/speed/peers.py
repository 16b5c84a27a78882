"""One matrix of a real package, under bisector and under the tools that people use today."""

import os
import shutil
from pathlib import Path
from statistics import median

from benchmarks.speed.measure import run, seconds, show
from tests.support.tool import BIN, Tool

RELEASES = "3.3.6 3.3.7 3.4.1 3.4.3 3.4.4 3.5 3.5.1 3.5.2 3.6 3.7 3.8 3.8.1"
CASES = {
    "emphasis": "import markdown\nassert '<em>' in markdown.markdown('*a*')",
    "table": "import markdown\nassert '<td>' in markdown.markdown('a|b\\n-|-\\n1|2', "
    "extensions=['tables'])",
    "lists": "import markdown\nassert markdown.markdown('- a\\n' * 50).count('<li>') == 50",
}
# Each peer makes one environment a release, and runs all three cases in it.
NOXFILE = f"""
import nox
@nox.session(venv_backend="uv")
@nox.parametrize("release", {RELEASES.split()})
def cases(session, release):
    session.install(f"markdown=={{release}}")
    for case in {list(CASES)}:
        session.run("python", f"{{case}}.py")
"""
TOX = "\n".join(
    [
        f"[tox]\nenv_list = {','.join(f'r{n}' for n in range(12))}",
        "[testenv]\nskip_install = true\ncommands =",
        *(f"    python {case}.py" for case in CASES),
        *(f"[testenv:r{n}]\ndeps = markdown=={r}" for n, r in enumerate(RELEASES.split())),
    ]
)
LOOP = f"""
for release in {RELEASES}; do
    [ -d .loop/$release ] ||
        {{ uv venv -q .loop/$release && uv pip install -q -p .loop/$release markdown==$release; }}
    for case in {" ".join(CASES)}; do timeout 60 .loop/$release/bin/python $case.py; done
done
"""
JOBS = os.cpu_count()
RUNNERS = {
    "bisector": ["bisector", "run", "m.yaml", "--fail-on=crash", "--fail-on=broken"],
    "bisector --jobs 1": ["bisector", "run", "m.yaml", "--jobs=1"],
    "nox": ["nox"],
    "nox -R": ["nox", "-R"],
    f"nox -R -j {JOBS}": ["nox", "-R", "--allow-parallel", "-j", str(JOBS)],
    "tox-uv": ["tox"],
    "tox-uv -p": ["tox", "-p", "auto"],
    "shell loop": ["sh", "-ec", LOOP],
}


def matrix(folder):
    """12 releases of markdown by 3 cases: cold, with every cache empty, then warm."""
    cold, warm = ({name: [] for name in RUNNERS} for _ in range(2))
    for _ in range(3):  # in rounds, so that a slow minute on the network hits every tool
        for name, words in RUNNERS.items():
            tool = Tool(Path(folder, "round"))
            tool.matrix(CASES, packages={"markdown": RELEASES.split()})
            tool.write("noxfile.py", NOXFILE)
            tool.write("tox.ini", TOX)
            env = tool.env | {"UV_CACHE_DIR": str(tool.cache / "peer")}
            env["PATH"] = f"{BIN}:{env['PATH']}"
            for times in (cold, warm):
                times[name].append(seconds(run, *words, cwd=tool.folder, env=env))
            shutil.rmtree(tool.folder.parent)
    for state, times, most in (("cold", cold, 1), ("warm", warm, 0.8)):
        for name in RUNNERS:
            show(f"{state}: {name}", median(times[name]), "s")
        for name in list(RUNNERS)[2:]:
            ratio, target = median(times["bisector"]) / median(times[name]), name == "tox-uv -p"
            show(f"{state}: bisector over {name}", ratio, "times", at_most=most if target else None)
