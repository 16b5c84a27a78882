"""Write the folder of an exported cell."""

import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from bisector.errors import UsageError
from bisector.hiding.replace import redact_for_store
from bisector.reports.export.issue import issue_text
from bisector.reports.export.plan import Plan
from bisector.reports.export.scripts import dockerfile, run_script
from bisector.reports.inert import inert
from bisector.reports.view.pairs import Pair
from bisector.text import one_line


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
    limits = [*plan.limits, *_good_limits(plan, good)]
    texts = {
        "run.sh": run_script(plan),
        "watch.py": (files("bisector.reports.export") / "watch.py").read_text("utf-8"),
        "requirements.txt": plan.lock,
        "Dockerfile": dockerfile(plan),
        ".dockerignore": ".venv*\n",
        "ISSUE.md": redact_for_store(issue_text(plan, good, pair, limits)),
        "log.txt": redact_for_store(entry.read_log(trial)),
    }
    if good:
        texts |= {"run-good.sh": run_script(good), "requirements-good.txt": good.lock}
    for side in (side for side in (plan, good) if side and side.conda_list):
        program = files(__package__).joinpath("conda_program.py").read_text("utf-8")
        texts |= {f"conda{side.suffix}.txt": side.conda_list, "conda_program.py": program}
    try:
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty. Remove it, or give --output another folder.")
        (folder / "case").mkdir(parents=True)
        for name, text in texts.items():
            # A script sets variables, and their values may hold bytes that are not valid UTF-8.
            is_script = name.endswith(".sh")
            errors = "surrogateescape" if is_script else "replace"
            _write(folder / name, text.encode("utf-8", errors), is_script)
        for file in plan.files.values():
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


def _write(path: Path, content: bytes, executable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if executable:
        path.chmod(0o755)
