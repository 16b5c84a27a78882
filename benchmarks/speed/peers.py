"""Matrices of real packages, under bisector and under the tools that people use today."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.speed.measure import run, seconds, show
from tests.support.tool import BIN, Tool

JOBS = os.cpu_count()
ROUNDS = 3
TOX_IN_PARALLEL = "tox-uv -p"


@dataclass(frozen=True)
class Workload:
    """Each peer makes one environment a release, and runs all of the cases in it."""

    package: str
    releases: list[str]
    cases: dict[str, str]
    # Left open, the peers would take today's dependencies, and bisector those of each release.
    pins: tuple[str, ...] = ()

    def noxfile(self):
        return f"""
import nox
@nox.session(venv_backend="uv")
@nox.parametrize("release", {self.releases})
def cases(session, release):
    session.install(f"{self.package}=={{release}}", *{self.pins})
    for case in {list(self.cases)}:
        session.run("python", f"{{case}}.py")
"""

    def tox_ini(self):
        numbered = list(enumerate(self.releases))
        lines = [
            f"[tox]\nenv_list = {','.join(f'r{number}' for number, _ in numbered)}",
            "[testenv]\nskip_install = true\ncommands =",
            *(f"    python {case}.py" for case in self.cases),
        ]
        for number, release in numbered:
            lines.append(f"[testenv:r{number}]\ndeps =")
            lines += [f"    {pin}" for pin in (f"{self.package}=={release}", *self.pins)]
        return "\n".join(lines)

    def shell_loop(self):
        return f"""
for release in {" ".join(self.releases)}; do
    [ -d .loop/$release ] || {{
        uv venv -q .loop/$release &&
            uv pip install -q -p .loop/$release {self.package}==$release {" ".join(self.pins)}
    }}
    for case in {" ".join(self.cases)}; do timeout 60 .loop/$release/bin/python $case.py; done
done
"""

    def commands(self):
        return {
            "bisector": ["bisector", "run", "m.yaml", "--fail-on=crash", "--fail-on=broken"],
            "bisector --jobs 1": ["bisector", "run", "m.yaml", "--jobs=1"],
            "nox": ["nox"],
            "nox -R": ["nox", "-R"],
            f"nox -R -j {JOBS}": ["nox", "-R", "--allow-parallel", "-j", str(JOBS)],
            "tox-uv": ["tox"],
            TOX_IN_PARALLEL: ["tox", "-p", "auto"],
            "shell loop": ["sh", "-ec", self.shell_loop()],
        }


MARKDOWN = Workload(
    "markdown",
    "3.3.6 3.3.7 3.4.1 3.4.3 3.4.4 3.5 3.5.1 3.5.2 3.6 3.7 3.8 3.8.1".split(),  # noqa: SIM905
    {
        "emphasis": "import markdown\nassert '<em>' in markdown.markdown('*a*')",
        "table": "import markdown\nassert '<td>' in markdown.markdown('a|b\\n-|-\\n1|2', "
        "extensions=['tables'])",
        "lists": "import markdown\nassert markdown.markdown('- a\\n' * 50).count('<li>') == 50",
    },
)
_FRAME = "import pandas as pd\nframe = pd.DataFrame({'key': [1, 1, 2], 'value': [1, 2, 3]})\n"
PANDAS = Workload(
    "pandas",
    ["1.5.3", "2.0.3", "2.1.4", "2.2.0", "2.2.3", "2.3.3"],
    {
        "groups": _FRAME + "assert list(frame.groupby('key')['value'].sum()) == [3, 3]",
        "merge": _FRAME + "assert len(frame.merge(frame, on='key')) == 5",
        "text": _FRAME + "assert frame.to_csv(index=False).startswith('key,value')",
    },
    ("numpy==1.26.4", "python-dateutil==2.9.0.post0", "pytz==2025.2", "tzdata==2025.2"),
)


def matrix(folder):
    """Run 12 releases of markdown by 3 cases: cold, with every cache empty, then warm."""
    _compare(folder, MARKDOWN, MARKDOWN.commands(), most_cold=1, most_warm=0.8)


def pandas(folder):
    """Run 6 releases of pandas by 3 cases: cold, with every cache empty, then warm."""
    commands = PANDAS.commands()
    chosen = {name: commands[name] for name in ("bisector", TOX_IN_PARALLEL)}
    _compare(folder, PANDAS, chosen, most_cold=1, most_warm=1)


def _compare(folder, workload, commands, most_cold, most_warm):
    cold = {name: [] for name in commands}
    warm = {name: [] for name in commands}
    for _ in range(ROUNDS):  # in rounds, so that a slow minute on the network hits every tool
        for name, words in commands.items():
            tool = Tool(Path(folder, "round"))
            packages = {workload.package: workload.releases}
            tool.matrix(workload.cases, packages=packages, requirements=workload.pins)
            tool.write("noxfile.py", workload.noxfile())
            tool.write("tox.ini", workload.tox_ini())
            env = tool.env | {"UV_CACHE_DIR": str(tool.cache / "peer")}
            env["PATH"] = f"{BIN}:{env['PATH']}"
            for times in (cold, warm):
                times[name].append(seconds(run, *words, cwd=tool.folder, env=env))
            shutil.rmtree(tool.folder.parent)
    peers = [name for name in commands if not name.startswith("bisector")]
    for state, times, most in (("cold", cold, most_cold), ("warm", warm, most_warm)):
        for name in commands:
            show(f"{state}: {name}", median(times[name]), "s")
        for name in peers:
            ratio = median(times["bisector"]) / median(times[name])
            target = most if name == TOX_IN_PARALLEL else None
            show(f"{state}: bisector over {name}", ratio, "times", at_most=target)
