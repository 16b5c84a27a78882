"""A stored cell, made fit to run again."""

import os
from dataclasses import replace
from pathlib import Path

from bisector.errors import UsageError
from bisector.model import Cell, Image
from bisector.packages.lock import lock_of
from bisector.paths import tree_stamp
from bisector.reports.view.entries import Entry
from bisector.text import HIDDEN, without_login


def revived(entry: Entry) -> Cell:
    """In the same image, with the same versions, and with your own values for hidden secrets."""
    cell, environment = entry.cell, entry.environment
    case, recipe, platform = cell.case, cell.recipe, cell.platform
    if environment and environment.image and not (platform.image and platform.image.name):
        platform = replace(platform, image=Image(environment.image_digest))
    locked = lock_of(environment).released().requirements if environment else ()
    recipe = replace(
        recipe,
        constraints=(*recipe.constraints, *locked),
        indexes=recipe.indexes.each(without_login),
    )
    if case.project:
        if not os.path.isdir(case.project):
            raise UsageError(f"the case's project, {case.project}, is gone. Put it back there.")
        case = replace(case, project_stamp=tree_stamp(Path(case.project), case.whole_folder))
        recipe = replace(recipe, worktree_stamp=recipe.worktree and case.project_stamp)
    env = {n: os.environ.get(n, t) if t and HIDDEN in t else t for n, t in cell.env.items()}
    return replace(cell, case=case, recipe=recipe, platform=platform, env=env)
