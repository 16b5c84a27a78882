"""Write the folder of an exported cell."""

import os
import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from bisector.errors import UsageError
from bisector.model import Cell
from bisector.reports.export.issue import issue_text
from bisector.reports.export.plan import Plan
from bisector.reports.export.scripts import dockerfile, run_script
from bisector.reports.inert import inert
from bisector.reports.view.pairs import Pair
from bisector.text import note_credentials, one_line, redact, redact_bytes

MOST_PROJECT_BYTES = 500 * 2**20


def export_pair(pair: Pair, output: Path | None, shrunk: bool) -> tuple[Path, list[str]]:
    """Write the folder. Return its path, and sentences on what it cannot reproduce."""
    shown = (shrunk and pair.shrunk()) or pair
    entry, trial = shown.bad, shown.trial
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
    other = shown.good
    good = (
        Plan(other, other.summary.trial, other.environment, "-good")
        if other and other.summary.trial and other.environment
        else None
    )
    copied = {name: Path(case.project or "", name) for name in plan.project_files}
    if sum(path.lstat().st_size for path in copied.values()) > MOST_PROJECT_BYTES:
        raise UsageError(
            f"the project at {case.project} is over the limit of {MOST_PROJECT_BYTES >> 20} MB. "
            "Run `bisector shrink` first, or have git ignore its large files."
        )
    limits = [*plan.limits, *_good_limits(plan, good)]
    texts = {
        "run.sh": run_script(plan),
        "watch.py": (files("bisector.reports.export") / "watch.py").read_text("utf-8"),
        "requirements.txt": plan.lock,
        "Dockerfile": dockerfile(plan),
        ".dockerignore": ".venv*\n",
        "ISSUE.md": issue_text(plan, good, pair, limits),
        "log.txt": entry.read_log(trial),
    }
    if good:
        texts |= {"run-good.sh": run_script(good), "requirements-good.txt": good.lock}
    try:
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty. Remove it, or give --output another folder.")
        (folder / "case").mkdir(parents=True)
        for name, text in texts.items():
            _write(folder / name, redact(text).encode("utf-8", "replace"), name.endswith(".sh"))
        for name, path in copied.items():
            # A link may lead out of the project, to something that is not meant to be published.
            if path.is_file() and path.resolve().is_relative_to(Path(case.project or "").resolve()):
                content = redact_bytes(path.read_bytes())
                _write(folder / "case" / name, content, os.access(path, os.X_OK))
        for file in case.files:
            _write(folder / "case" / file.path, file.content, file.executable)
    except OSError as error:
        raise UsageError(
            f"cannot write {folder}: {error.strerror}. Give --output a folder that you can write."
        ) from error
    return folder, limits


def _good_limits(plan: Plan, good: Plan | None) -> Iterator[str]:
    if good and good.environment.image != plan.environment.image:
        yield f"The good side ran in another image, {good.environment.image}. Run its script there."
    if good:
        yield from (limit for limit in good.limits if limit not in plan.limits)


def _note_secrets(cell: Cell) -> None:
    """Register the cell's secrets for redaction.

    The folder is made to be published, so it does not rely on the store to have hidden them all.
    """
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
