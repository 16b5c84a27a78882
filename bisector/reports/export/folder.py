"""Writing the folder of an exported cell."""

import re
from importlib.resources import files
from pathlib import Path

from bisector.errors import UsageError
from bisector.model import Cell, Trial
from bisector.reports.export.issue import issue_text
from bisector.reports.export.plan import Plan
from bisector.reports.export.scripts import dockerfile, run_script
from bisector.reports.inert import inert
from bisector.reports.view.entries import Entry
from bisector.text import note_credentials, one_line, redact


def export_cell(entry: Entry, trial: Trial | None, output: Path | None) -> tuple[Path, list[str]]:
    """The folder that was written, and sentences on what it cannot reproduce."""
    case, environment = entry.cell.case, entry.environment
    if trial is None or not trial.outcome.ran or environment is None:
        why = f" ({trial.outcome}: {trial.reason})" if trial and trial.reason else ""
        raise UsageError(
            inert(one_line(f"cell {entry.number} did not run to an outcome{why}", 400))
            + ", so there is nothing to reproduce. Choose a cell that passed, hung or crashed."
        )
    _note_secrets(entry.cell)
    plan = Plan(entry, trial, environment)
    folder = output or Path(re.sub(r"[^\w-]+", "_", case.name).strip("-_")[:100] + "-repro")
    if any(Path(file.path).is_absolute() or ".." in Path(file.path).parts for file in case.files):
        raise UsageError(f"{entry.run.path} names a file outside its case's folder. Run again.")
    texts = {
        "run.sh": run_script(plan),
        "watch.py": (files("bisector.reports.export") / "watch.py").read_text("utf-8"),
        "requirements.txt": plan.lock,
        "Dockerfile": dockerfile(plan),
        ".dockerignore": ".venv\n",
        "ISSUE.md": issue_text(plan),
        "log.txt": entry.read_log(trial),
    }
    try:
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty. Remove it, or give --output another folder.")
        (folder / "case").mkdir(parents=True)
        for name, text in texts.items():
            _write(folder / name, redact(text).encode("utf-8", "replace"), name == "run.sh")
        for file in case.files:
            _write(folder / "case" / file.path, file.content, file.executable)
    except OSError as error:
        raise UsageError(
            f"cannot write {folder}: {error.strerror}. Give --output a folder that you can write."
        ) from error
    return folder, plan.limits


def _note_secrets(cell: Cell) -> None:
    """The folder is made to be published, so it does not count on the store to have hidden all."""
    image = cell.platform.image
    sources = [source.env for source in cell.recipe.sources]
    others = [item for env in (*sources, image.build_args if image else {}) for item in env.items()]
    for name, value in [*cell.env.items(), *others]:
        note_credentials(name, value or "")


def _write(path: Path, content: bytes, executable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if executable:
        path.chmod(0o755)
