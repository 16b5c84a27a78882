"""Finds the environment in which the user's failure lives, and starts the search from it."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from bisector.bisection.question import Question
from bisector.commands.requests import BisectRequest
from bisector.environments.interpreters import distributions
from bisector.errors import UsageError
from bisector.matrix.file.interpreter import is_environment, redirected
from bisector.packages.conda.specs import is_conda
from bisector.packages.requirement import name_of
from bisector.packages.versions import as_version

_METADATA = "lib*/python3*/site-packages/*-info"


def with_own_environment(question: Question, request: BisectRequest, has_matrix: bool) -> Question:
    """Return the question with the user's environment in it, where that is the bad end."""
    is_here = not (request.in_container or request.scheduler)
    if question.bad_env:
        folder = question.bad_env.path.absolute()
        can_run = is_here and not has_matrix and (folder / "bin/python").is_file()
        return replace(question, original=folder) if can_run else question
    if has_matrix or not is_here:
        return question
    named = None
    if request.python != "system":
        named = redirected(request.command, Path.cwd()).environment
    if question.is_bare or question.good_env:
        folder_found = named or activated() or _environment_on_path()
        return _starting_from(question, folder_found) if folder_found else question
    if question.changes_the_case and not (request.deps or request.python or request.project):
        own = named or activated() or _environment_on_path()
        return replace(question, lender=own if own and (own / "bin/python").is_file() else None)
    if (
        question.kind not in ("releases", "pythons")
        or question.versions
        or request.deps
        or request.python
    ):
        return question
    if not question.package or not (own := named or activated()):
        return question
    if not (version := _version_in(own, question.package)) or request.symptom == "broken":
        return question
    if question.kind == "pythons":
        is_bad = question.bad and f"{version}.".startswith(f"{question.bad}.")
        return replace(_starting_from(question, own), installed=version) if is_bad else question
    is_good = _is_version(question.good, version)
    if _is_version(question.bad, version) or (question.bad is None and not is_good):
        return replace(_starting_from(question, own), installed=version)
    return question


def activated() -> Path | None:
    """Return the virtual or conda environment whose Python the user's shell would run."""
    named = [os.environ.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    on_path = shutil.which("python")
    folders = [Path(on_path).parent.parent] if on_path else []
    folders += [Path(folder) for folder in named if folder]
    return next((folder.absolute() for folder in folders if is_environment(folder)), None)


def interpreter_of(folder: Path) -> str:
    return os.path.realpath(folder / "bin/python")


def _environment_on_path() -> Path | None:
    """Return the folder of a Python that has its packages installed into itself, as images do."""
    if not (python := shutil.which("python")):
        return None
    command = [python, "-I", "-S", "-c", "import sys; print(sys.prefix)"]
    folder = Path(subprocess.run(command, capture_output=True, text=True).stdout.strip())
    return folder if folder.is_absolute() and any(folder.glob(_METADATA)) else None


def _starting_from(question: Question, folder: Path) -> Question:
    from bisector.commands.ends import open_end

    if not (folder / "bin/python").is_file():
        raise UsageError(
            f"the environment {folder} has lost its Python. Make it again, or name another with "
            "--bad-env."
        )
    return replace(question, bad_env=open_end(str(folder), None), original=folder)


def _version_in(folder: Path, package: str) -> str | None:
    """Return the package's version in the environment, if it is there as a release."""
    from bisector.commands.ends import open_end
    from bisector.packages.ends.shapes import read_end

    name = name_of(package)
    if (
        name != "python"
        and not is_conda(name)
        and name not in distributions([path.name for path in folder.glob(_METADATA)])
    ):
        return None
    given = open_end(str(folder), None)
    assert given
    end = read_end(given)
    if name == "python":
        return end.python
    pin = end.pins.get(name)
    return str(pin.version) if pin and pin.version else None


def _is_version(typed: str | None, installed: str) -> bool:
    """Say whether a version that the user typed means the installed one, with or without +cu121."""
    asked, held = as_version(typed or ""), as_version(installed)
    return bool(asked and held and asked in (held, as_version(held.public)))
