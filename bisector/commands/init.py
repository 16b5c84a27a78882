"""`bisector init`."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from bisector.errors import UsageError
from bisector.hiding.replace import redact

_EXAMPLE = {"matrices/example.yaml": "example.yaml", "repro_cases/example.py": "example.py.txt"}
_WORKFLOW = {".github/workflows/bisector.yml": "workflow.yml"}
_WEEKLY = {".github/workflows/bisector-upgrade.yml": "weekly.yml"}


def write_examples(workflow: bool) -> Iterator[str]:
    """Write an example, and the nightly workflow if it is wanted. Yield what to tell the user."""
    has_matrix = any(Path("matrices").glob("*.y*ml"))
    wanted = (_WORKFLOW if has_matrix else _EXAMPLE | _WORKFLOW) if workflow else _EXAMPLE
    yield from _write(wanted)
    if "matrices/example.yaml" in wanted:
        yield "Try it: bisector run matrices/example.yaml"


def write_weekly(command: Sequence[str]) -> Iterator[str]:
    """Write the workflow that proposes an upgrade each week. Yield what to tell the user."""
    if not Path("uv.lock").is_file():
        raise UsageError(
            "there is no uv.lock in this folder, and the weekly workflow updates no other lock. "
            "Run this at the top of a repository that uv locks."
        )
    line = shlex.join(command or ["pytest"])
    if not line.isprintable() or "${{" in line or redact(line) != line:
        raise UsageError(
            "the command holds a secret, a line break or ${{, which cannot stand in a workflow. "
            "Put it in a script, and name that."
        )
    yield from _write(_WEEKLY, line)
    yield f"Try it: bisector upgrade -- {line}"


def _write(templates: Mapping[str, str], command: str = "") -> Iterator[str]:
    if taken := [name for name in templates if Path(name).exists()]:
        raise UsageError(
            f"{taken[0]} exists already, and is left as it is. Move it to start afresh."
        )
    has_workflow = any(name.startswith(".github") for name in templates)
    origin = _origin() if has_workflow else ""
    for name, template in templates.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        text = (files("bisector.commands") / "templates" / template).read_text("utf-8")
        Path(name).write_text(text.replace("ORIGIN", origin).replace("COMMAND", command), "utf-8")
        yield f"Wrote {name}"
    if has_workflow and not origin:
        yield "Set the repository variable BISECTOR to what pip installs bisector from."


def _origin() -> str:
    """Return the git address that this copy was installed from, if a CI runner can use it too."""
    from importlib.metadata import distribution

    origin = json.loads(distribution("bisector").read_text("direct_url.json") or "{}")
    url, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    public = commit and url.startswith("https://") and redact(url) == url and "'" not in url
    return f"git+{url}@{commit}" if public else ""
