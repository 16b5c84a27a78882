"""`bisector init`."""

import json
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from bisector.errors import UsageError
from bisector.text import redact

_EXAMPLE = {"matrices/example.yaml": "example.yaml", "repro_cases/example.py": "example.py.txt"}
_WORKFLOW = {".github/workflows/bisector.yml": "workflow.yml"}


def write_examples(workflow: bool) -> Iterator[str]:
    """Says what it writes."""
    has_matrix = any(Path("matrices").glob("*.y*ml"))
    wanted = (_WORKFLOW if has_matrix else _EXAMPLE | _WORKFLOW) if workflow else _EXAMPLE
    if taken := [name for name in wanted if Path(name).exists()]:
        raise UsageError(
            f"{taken[0]} exists already, and is left as it is. Move it to start afresh."
        )
    origin = _origin() if workflow else ""
    for name, template in wanted.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        text = (files("bisector.commands") / "templates" / template).read_text("utf-8")
        Path(name).write_text(text.replace("ORIGIN", origin), "utf-8")
        yield f"Wrote {name}"
    if workflow and not origin:
        yield "Set the repository variable BISECTOR to what pip installs bisector from."
    if "matrices/example.yaml" in wanted:
        yield "Try it: bisector run matrices/example.yaml"


def _origin() -> str:
    """The git address that this copy was installed from, if a CI runner can use it too."""
    from importlib.metadata import distribution

    origin = json.loads(distribution("bisector").read_text("direct_url.json") or "{}")
    url, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    public = commit and url.startswith("https://") and redact(url) == url and "'" not in url
    return f"git+{url}@{commit}" if public else ""
