"""Large matrices, floods of output and a busy machine."""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.speed.measure import seconds, seconds_and_megabytes, show
from bisector.packages.ends.entries import Given
from bisector.packages.ends.shapes import read_end
from tests.support.tool import Tool


def scale(folder):
    """1,000 cells and 10,000, each a real trial."""
    tool, taken = Tool(folder), []
    for size in (1_000, 10_000):
        matrix = tool.matrix({"empty": ""}, env={"A": [*range(100)], "B": [*range(size // 100)]})
        time, memory = seconds_and_megabytes(tool, "run", matrix)
        taken.append(time)
        show(f"{size:,} cells", time, "s")
        show(f"{size:,} cells: memory", memory, "MB", at_most=300)
    assert [trial["outcome"] for trial in tool.stored_trials()] == ["pass"] * 11_000
    show("10,000 cells over 1,000", taken[1] / taken[0], "times", at_most=12)


def lock(folder):
    """Reading a uv.lock of 2,000 packages, each with five files and two dependencies."""
    text = 'version = 1\nrequires-python = ">=3.9"\n'
    for n in range(2001):
        source = 'registry = "https://index.example/simple"' if n else 'virtual = "."'
        needs = ", ".join(f'{{ name = "p{m}" }}' for m in (2 * n + 1, 2 * n + 2) if m <= 2000)
        wheel = f'{{ url = "https://index.example/p{n}.whl", hash = "sha256:{n:064}", size = 1 }}'
        text += f'[[package]]\nname = "p{n}"\nversion = "1.0"\nsource = {{ {source} }}\n'
        text += f"dependencies = [{needs}]\nwheels = [{', '.join([wheel] * 5)}]\n"
    given = Given("uv.lock", Path(folder, "uv.lock"), text, lambda _: None)
    show("wall time", seconds(read_end, given), "s", at_most=1)
    assert len(read_end(given).pins) == 2000


def flood(folder):
    """A case that prints a gigabyte."""
    tool = Tool(folder)
    script = "import os\nfor _ in range(2**14):\n    os.write(1, (b'x' * 63 + b'\\n') * 2**10)"
    time, memory = seconds_and_megabytes(tool, "run", tool.matrix({"flood": script}))
    show("wall time", time, "s")
    show("memory", memory, "MB", at_most=200)
    show("log", next(tool.folder.glob(".bisector/*/logs/*")).stat().st_size / 2**20, "MB")


def busy(folder):
    """200 trials of a healthy case, limited to three times its quiet duration, under load."""
    tool, cases = Tool(folder), {"healthy": "sum(n * n for n in range(1_500_000))"}
    tool("run", tool.matrix(cases), "--repeat", 5, "--jobs", 1)
    quiet = median(trial["seconds"] for trial in tool.stored_trials())
    spin = [sys.executable, "-c", "while True: pass"]
    # A session each, since Linux shares the cores out among sessions first.
    load = [subprocess.Popen(spin, start_new_session=True) for _ in range(3 * os.cpu_count())]
    try:
        [cell] = tool.cells(tool.matrix(cases, {"timeout": f"{3 * quiet:.3f}"}), "--repeat", 200)
    finally:
        for process in load:
            process.kill()
    show("quiet duration", quiet, "s")
    show("trials past the limit", sum(t["seconds"] > 3 * quiet for t in tool.stored_trials()))
    show("trials that did not pass", 200 - cell["counts"].get("pass", 0), at_most=0)
