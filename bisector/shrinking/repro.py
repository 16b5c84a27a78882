"""Represent a case as it shrinks: its script's text, and the parts that have been dropped."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from bisector.model import CaseFile, Cell
from bisector.packages.conda.specs import is_conda
from bisector.packages.requirement import name_of


class PartKind(StrEnum):
    COMMAND = "the command's other words"
    PROJECT = "the project"
    FILE = "file"
    DATA = "data"
    VARIABLE = "variable"
    PASSED = "passed variable"
    PACKAGE = "package"
    FOLDER = "local package"


class Part(NamedTuple):
    kind: PartKind
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}".strip()


@dataclass(frozen=True)
class Repro:
    source: str
    dropped: frozenset[Part] = frozenset()

    def without(self, parts: Iterable[Part]) -> "Repro":
        return replace(self, dropped=self.dropped.union(parts))

    @property
    def lines(self) -> int:
        return sum(line.strip()[:1] not in ("", "#") for line in self.source.splitlines())

    def cell(self, whole: Cell) -> Cell:
        """Return the shrunk form of `whole`, which is one side's cell with nothing dropped."""
        case, recipe, script = whole.case, whole.recipe, whole.case.script
        assert script

        def kept(kind: PartKind, name: str = "") -> bool:
            return Part(kind, name) not in self.dropped

        def wanted(lines: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(line for line in lines if kept(PartKind.PACKAGE, name_of(line)))

        others = (f for f in case.files if f is not script and kept(PartKind.FILE, f.path))
        case = replace(
            case,
            command=case.command if kept(PartKind.COMMAND) else plain_command(whole),
            files=(CaseFile(script.path, self.source.encode(), script.executable), *others),
            data={name: path for name, path in case.data.items() if kept(PartKind.DATA, name)},
            pass_env=tuple(name for name in case.pass_env if kept(PartKind.PASSED, name)),
            artifacts=(),
        )
        recipe = replace(
            recipe,
            pins=wanted(recipe.pins),
            requirements=wanted(recipe.requirements),
            tools=wanted(recipe.tools),
            projects=tuple(path for path in recipe.projects if kept(PartKind.FOLDER, path)),
            sources=tuple(
                s for s in recipe.sources if s.commit or kept(PartKind.PACKAGE, s.package)
            ),
        )
        if not kept(PartKind.PROJECT):
            case = replace(case, project=None, project_stamp=None)
            recipe = replace(recipe, worktree=None, worktree_stamp=None)
        env = {name: text for name, text in whole.env.items() if kept(PartKind.VARIABLE, name)}
        axes = tuple(name for name in whole.env_axes if name in env)
        return replace(whole, case=case, recipe=recipe, env=env, env_axes=axes)


def plain_command(cell: Cell) -> tuple[str, ...]:
    assert cell.case.script
    path = posixpath.relpath(cell.case.script.path, cell.case.workdir or ".")
    return "python", f"./{path}" if path.startswith("-") else path


def asked_for(cell: Cell) -> list[str]:
    """Return what the cell asks uv for. A conda environment stays whole."""
    recipe = cell.recipe
    lines = *recipe.pins, *recipe.requirements, *recipe.tools
    return [line for line in lines if not is_conda(line)]


def parts_of(cell: Cell) -> list[Part]:
    """List every part of the cell that might be dropped."""
    case = cell.case
    names = {
        PartKind.COMMAND: [""] if case.command != plain_command(cell) else [],
        PartKind.PROJECT: [""] if case.project else [],
        PartKind.FILE: [file.path for file in case.files if file is not case.script],
        PartKind.DATA: list(case.data),
        PartKind.VARIABLE: list(cell.env),
        PartKind.PASSED: list(case.pass_env),
        PartKind.FOLDER: list(cell.recipe.projects),
        PartKind.PACKAGE: list(dict.fromkeys(map(name_of, asked_for(cell)))),
    }
    return [Part(kind, name) for kind, own in names.items() for name in own]
