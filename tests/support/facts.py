"""What the supervisor reported of each misbehaving script. Run as a module, it records them."""

import ast
import json
import os
import pprint
import re
import tempfile
from pathlib import Path
from unittest import mock

import bisector
from bisector.trials import runner

FACTS = Path(__file__).parents[1] / "facts"
SCRIPTS = Path(__file__).parents[1] / "scripts" / "misbehaving"
EXPECTED = json.loads((SCRIPTS / "expected.json").read_text())


def read(name):
    return ast.literal_eval((FACTS / f"{name}.txt").read_text())


def _portable(facts):
    """Small, and with no path of the machine that recorded it."""
    facts["log"] = facts["log"][-1500:]
    for process in facts["processes"]:
        process["dumps"] = process["dumps"][:6]
        lines = process["trace"].splitlines(keepends=True)
        process["trace"] = b"" if process["dumps"] else b"".join(lines[:1] + lines[1:][-12:])
    text = pprint.pformat(facts, width=10**4).replace(str(Path(facts["stdlib"]).parents[1]), "/usr")
    text = text.replace(os.environ["BISECTOR_CACHE_DIR"], "/cache")
    return re.sub(r"/tmp/python-build[\w.]*", "/build", text) + "\n"


def record():
    classify = runner.classify

    def keeping(blank, case, facts, log, gpu_lines):
        (FACTS / f"{case.name}.txt").write_text(_portable(ast.literal_eval(repr(facts))))
        return classify(blank, case, facts, log, gpu_lines)

    limits = {"timeout": "10s", "idle-timeout": "3s"}
    cases = {
        name: {"script": str(SCRIPTS / f"{name}.py"), "memory": known.get("memory"), **limits}
        for name, known in EXPECTED.items()
    }
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(runner, "classify", keeping):
        os.environ.update(BISECTOR_CACHE_DIR=f"{folder}/cache", BISECTOR_RESULTS_DIR=folder)
        Path(folder, "m.yaml").write_text(json.dumps({"cases": cases}))
        for cell in bisector.run(Path(folder, "m.yaml")).cells:
            print(cell.case, cell.outcome, cell.signature)


if __name__ == "__main__":
    record()
