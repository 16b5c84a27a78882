"""A stored cell, made fit to run again."""

import os
from dataclasses import replace
from pathlib import Path

from bisector.errors import UsageError
from bisector.hiding.references import HIDDEN, referenced
from bisector.hiding.replace import without_any_login
from bisector.model import Cell, Image
from bisector.packages.lock import lock_of
from bisector.paths import tree_stamp
from bisector.reports.view.entries import Entry
from bisector.results.hidden import (
    needed_by_files,
    restored_cell,
    variables_in,
    variables_in_file,
    with_texts,
)
from bisector.text import names


def revived(entry: Entry, *, is_checked: bool = True) -> Cell:
    """Return the cell in the same image, with the same versions, and with its secrets put back.

    If `is_checked`, it is refused when its command, its script or an index lacks a secret. A
    variable that lacks one is left unset, and `missing_note` names it.
    """
    cell, environment = restored_cell(entry.cell), entry.environment
    case, recipe, platform = cell.case, cell.recipe, cell.platform
    if environment and environment.image and not (platform.image and platform.image.name):
        platform = replace(platform, image=Image(environment.image_digest))
    locked = lock_of(environment).released().requirements if environment else ()
    recipe = replace(recipe, constraints=(*recipe.constraints, *locked))
    recipe = with_texts(recipe, without_any_login)
    if is_checked:
        _refuse_missing("the case's command", variables_in(case))
        _refuse_missing("the case's files", needed_by_files(case))
        _refuse_missing("what it installs", variables_in([recipe, platform]))
    if case.project:
        if not os.path.isdir(case.project):
            raise UsageError(f"the case's project, {case.project}, is gone. Put it back there.")
        case = replace(case, project_stamp=tree_stamp(Path(case.project), case.whole_folder))
        recipe = replace(recipe, worktree_stamp=recipe.worktree and case.project_stamp)
    env = {name: _variable(name, value) for name, value in cell.env.items()}
    return replace(cell, case=case, recipe=recipe, platform=platform, env=env)


def missing_note(entry: Entry) -> str | None:
    """Return a sentence that names the variables that the cell had, and that this shell lacks."""
    cell = restored_cell(entry.cell)
    in_files = [name for file in cell.case.files for name in variables_in_file(file.content)]
    passed = [name[1:] for trial in entry.trials for name in trial.inputs if name[0] == "$"]
    every = [*variables_in(cell), *in_files, *(name for name in passed if name not in os.environ)]
    if not (missing := list(dict.fromkeys(every))):
        return None
    return (
        f"Missing from this shell, and not stored: {names(missing, 20)}. Set what the case needs."
    )


def _variable(name: str, value: str | None) -> str | None:
    if value and referenced(value):
        return None
    # Earlier releases stored no reference.
    return os.environ.get(name, value) if value and HIDDEN in value else value


def _refuse_missing(place: str, missing: list[str]) -> None:
    if missing:
        raise UsageError(
            f"the value of {names(missing, 20)} in {place} is not stored, and is missing from this "
            "shell. Set it and try again; `bisector show --json` and the run's inputs/ show where "
            "it stands."
        )
